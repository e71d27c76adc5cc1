"""Processing a transient graph, chunk by chunk, on all cores."""
