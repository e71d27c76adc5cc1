"""Comparisons of formulas, as flat ADQL with an allowance for rounding:

    g - r > 0.3    ->    g - r + 1E-5 * ABS(g) + 1E-5 * ABS(r) >= 0.3

The bounds that databases get nest brackets deeply, and DaCHS takes seconds to parse even this example in that form.
Without CASE, a service must test `b != 0` before `a / b`; one that does not reports an error, and loses no row.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from targets.expressions.tree import Call, Expr, Literal, Ref
from targets.outside.translation.bounds import UnableError

_SHARE = "1E-5"  # more than rounding to float32 at each of the nodes
_MOST_NODES, _MOST_SIZES = 40, 12
_TAME, _MOST_DIGITS = 30, 250  # powers of ten, up or down: in a column, and in any result
_SUM, _PRODUCT, _ATOM = range(3)


@dataclass(frozen=True)
class _Estimate:
    text: str
    level: int
    digits: float
    # Factors such as " * ABS(g)". Their sum bounds the value, and a small share of it the error. Without them, the
    # error is a small share of the value itself, so that its sign is sure.
    parts: tuple[str, ...] = ()
    is_double: bool = True
    is_positive: bool = False  # or zero

    def at(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"

    @property
    def size(self) -> str:
        return self.at(_ATOM) if self.is_positive else f"ABS({self.text})"

    @property
    def sizes(self) -> tuple[str, ...]:
        return self.parts or (f" * {self.size}",)


class Arithmetic:
    """For one comparison."""

    def __init__(self, column: Callable[[Ref], str]) -> None:
        self._column = column
        self._doubts: dict[str, None] = {}  # values that could overflow or underflow are left to us
        self._domains: dict[str, None] = {}

    def compared(self, op: str, left: Expr, right: Expr) -> str:
        """Holds for every row that passes."""
        if op == "!=" or left.size + right.size > _MOST_NODES:
            raise UnableError
        a, b = self._estimate(left), self._estimate(right)
        sizes = a.sizes + (() if isinstance(right, Literal) else b.sizes)
        tests = [
            f"{a.text}{''.join(f' {sign} {_SHARE}{size}' for size in sizes)} {side}= {b.text}"
            for side, sign in (">+", "<-")
            if op[0] in (side, "=")
        ]
        return f"({' OR '.join([*self._doubts, ' AND '.join([*self._domains, *tests])])})"

    def _estimate(self, expr: Expr) -> _Estimate:
        if expr.type.width or not (expr.type.is_float or expr.type.is_integer):
            raise UnableError
        found = self._unchecked(expr)
        if found.digits > _MOST_DIGITS or len(found.parts) > _MOST_SIZES:
            raise UnableError
        return found

    def _unchecked(self, expr: Expr) -> _Estimate:
        match expr:
            case Literal(int() | float() as value) if (digits := abs(math.log10(abs(value) or 1))) < 100:
                text = repr(float(value) + 0.0).upper()
                return _Estimate(text, _SUM if value < 0 else _ATOM, digits, is_positive=value >= 0)
            case Ref() if expr.type.is_integer:  # there is no CAST
                return _Estimate(f"1E0 * {self._column(expr)}", _PRODUCT, 20)
            case Ref():
                name = self._column(expr)
                self._doubts[f"{name} != 0 AND ABS({name}) NOT BETWEEN 1E-{_TAME} AND 1E{_TAME}"] = None
                return _Estimate(name, _ATOM, _TAME, is_double=expr.type.dtype == "float64")
            case Call("power", (x, Literal(2))):
                return self._estimate(Call("*", (x, x)))
            case Call("hypot", sides):
                return self._estimate(Call("sqrt", (Call("+", tuple(Call("*", (x, x)) for x in sides)),)))
            case Call("+" | "-" | "*" | "/" as op, (left, right)):
                return self._combined(op, self._estimate(left), self._estimate(right))
            case Call(op, (x,)):
                return self._function(op, self._estimate(x))
        raise UnableError

    def _combined(self, op: str, a: _Estimate, b: _Estimate) -> _Estimate:
        is_positive = op != "-" and a.is_positive and b.is_positive
        if op in "+-":
            parts = () if is_positive and not (a.parts or b.parts) else a.sizes + b.sizes
            text, digits = f"{a.text} {op} {b.at(_PRODUCT)}", max(a.digits, b.digits) + 17
            return _Estimate(text, _SUM, digits, parts, a.is_double or b.is_double, is_positive)
        if op == "/":
            self._require(b, "!=")
        factors = b.sizes if op == "*" else (f" / {b.size}",)
        parts = tuple(x + y for x in a.sizes for y in factors) if a.parts or b.parts else ()
        text = f"{'' if a.is_double or b.is_double else '1E0 * '}{a.at(_PRODUCT)} {op} {b.at(_ATOM)}"
        return _Estimate(text, _PRODUCT, a.digits + b.digits, parts, is_positive=is_positive or a == b)

    def _function(self, op: str, a: _Estimate) -> _Estimate:
        text = f"{op.upper()}({a.text})"
        match op:
            case "as double":
                return a
            case "neg":
                return replace(a, text=f"-{a.at(_ATOM)}", level=_SUM, is_positive=False)
            case "abs":
                return replace(a, text=text, level=_ATOM, is_positive=True)
            case "sqrt":
                self._require(a, ">=")
                return _Estimate(text, _ATOM, a.digits / 2, is_positive=True)
            case "log" | "log10":
                self._require(a, ">")
                return _Estimate(text, _ATOM, 17, (f" * ABS({text})", ""))
        raise UnableError

    def _require(self, value: _Estimate, op: str) -> None:
        if value.parts:
            raise UnableError
        if not (op == ">=" and value.is_positive) and not (
            value.text[0].isdigit() and value.level == _ATOM and float(value.text)
        ):
            self._domains[f"{value.text} {op} 0"] = None
