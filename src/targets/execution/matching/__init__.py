"""Pairing sources: matches, joins, and the neighbours that calculators read."""
