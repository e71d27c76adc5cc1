"""The public classes. They build Targets, and delegate."""
