"""Targets beside its peers, through its public API. Run `python -m benchmarks --help`."""
