"""Targets, definitions and their identity. Data only: nothing here reads or writes."""
