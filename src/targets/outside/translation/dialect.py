"""How a query language spells things, and what it can do. What a dialect leaves out is done here, after the fetch."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from targets.expressions.tree import Expr, Ref
from targets.sky.regions import Cone

# What every ADQL service has. The operands are doubles, but for those of + - * neg abs, which may be 64-bit integers.
STANDARD = {
    **{op: f"({{0}} {op} {{1}})" for op in "+-*/"},
    **{name: f"{name.upper()}({{0}})" for name in ("abs", "floor", "ceiling", "sqrt", "exp", "log", "log10")},
    **{name: f"{name.upper()}({{0}})" for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    "neg": "(- {0})",
    "atan2": "ATAN2({0}, {1})",
    "power": "POWER({0}, {1})",
}
# A dialect may add any of these, and:
#   "widen"        an integer of any size, as one of 64 bits. Without it, there is no arithmetic on integers
#   "as double"    an integer or a float32, as a double
#   "as integer"   a whole double, as an integer
#   "fmod", "^"    the remainder of doubles; the exclusive or of integers
#   "is number"    the condition that a value is not NaN
#   "without nan"  the value, or null for NaN
#   "in order"     text that compares by code point
#   "not ascii"    the condition that text holds other characters. "lower" and "upper" need it, and get only ASCII
SQL = STANDARD | {
    **{op: f"({{0}} {op} {{1}})" for op in ("&", "|", "||", ">>", "<<")},
    "~": "(~ {0})",
    "mod": "({0} % {1})",
    "log": "LN({0})",
    "truncate": "TRUNC({0})",
    "round": "(TRUNC({0}) + CASE WHEN ABS({0} - TRUNC({0})) >= 0.5 THEN SIGN({0}) ELSE 0 END)",
    "as integer": "CAST({0} AS bigint)",
    "coalesce": "COALESCE({0}, {1})",
    "nulls last": "{0} NULLS LAST",
}


class Dialect:
    """The defaults promise little. A method that gives None says that the source cannot do it."""

    spellings: ClassVar[Mapping[str, str]] = STANDARD
    has_case = False  # without it, a guard such as `b <> 0 AND a / b > 1` relies on being tested first
    holds_nan = True  # in floats, where it may be greater than every number
    checks_range = False  # whether to guard against errors for floats that overflow or underflow
    rounding = 0.0  # by how much, relatively, one operation on floats may differ from IEEE's on doubles
    exact_text = False  # otherwise = and LIKE may ignore case or padding, and so find more
    longest = 1_000_000  # characters in a criterion

    def column(self, ref: Ref) -> str | None:
        """Its value; a boolean as 0 or 1."""
        raise NotImplementedError

    def bare(self, ref: Ref) -> str | None:
        """A column of numbers or booleans as an index has it, to compare with a `literal` of the column's type.

        If this differs from `column`, what is to count as null may be greater than every number.
        """
        return self.column(ref)

    def element(self, vector: Ref, place: int) -> str | None:
        """Counted from 0."""
        return None

    def literal(self, value: Any, dtype: str) -> str | None:
        """Text, or a number that the type holds exactly. It may be infinite."""
        if isinstance(value, str):
            return None if "\0" in value else "'" + value.replace("'", "''") + "'"
        return None if math.isinf(value) else repr(value)

    def member(self, subject: str, values: Sequence[Any], dtype: str) -> str | None:
        spelled = [self.literal(value, dtype) for value in values]
        return None if None in spelled else f"{subject} IN ({', '.join(map(str, spelled))})"

    def like(self, subject: str, pattern: str) -> str | None:
        """Our pattern has no escape character, and case counts."""
        spelled = None if "\\" in pattern else self.literal(pattern, "text")
        return spelled and f"{subject} LIKE {spelled}"

    def cone(self, x: Expr, y: Expr, cone: Cone) -> str | None:
        """The source's own test, if it has an index for it. The cone has been widened for rounding."""
        return None

    def accepts(self, text: str) -> bool:
        """Whether a condition or a value is within the source's limits."""
        return len(text) <= self.longest
