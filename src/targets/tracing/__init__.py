"""Following lineage above the engine: which values caveats touch, and why a value is what it is."""
