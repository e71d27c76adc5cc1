"""Rewrites of a copy of the graph. Each keeps its meaning; `planner.PASSES` gives their order."""
