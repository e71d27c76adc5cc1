"""Expressions in a source's query language: with our meaning, or else as a criterion that lets more rows pass.

A backend subclasses `Dialect`, and asks `Translator(dialect)` for a statement's `criterion`, `value`s and `ordering`.
"""

from targets.outside.translation.conditions import ALL, NONE, Condition, Translator
from targets.outside.translation.dialect import SQL, STANDARD, Dialect

__all__ = ["ALL", "NONE", "SQL", "STANDARD", "Condition", "Dialect", "Translator"]
