"""From an input to a segment: roles, declared nulls, and the sort into sky order."""
