"""Criteria and expressions: parsing, typing, evaluating, and judging whole blocks from their statistics."""
