"""The tables of a Targets store, their migrations, and engines to reach them."""
