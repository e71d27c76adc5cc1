"""Tables that stay where they are: what a backend must do, and those that come with Targets."""
