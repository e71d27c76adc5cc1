"""Bounds on a value that a source works out a little differently from us, such as a logarithm.

    mag - 5 * log10(d) < 3    ->    mag - 5 * (log10(d) + a little) < 3

Rounding keeps order, so arithmetic on bounds gives bounds. They use two calls that exist only here:

loosened(x, share)      x, moved up by a share of its size, or down for a negative share
unless(condition, x)    x; but a row that meets the condition is fetched, whatever the criterion says
"""

import math

from targets.columns import FLOAT
from targets.expressions.tree import Call, Expr, Literal, walk

TAME = 1e60  # five factors up to this size, or down to its inverse, stay within a double's range
_TOLERANCE = 1e-11  # some 100,000 times the error of a mathematical library
_RISING = ("sqrt", "exp", "log", "log2", "log10", "asin", "atan")
_INEXACT = {*_RISING, "acos", "sin", "cos", "tan", "cot", "sinh", "cosh", "tanh", "atan2", "hypot", "power"} - {"sqrt"}
_ROUNDED = ("+", "-", "*", "/", "sqrt", "degrees", "radians", "as double")
_DOMAINS = {"sqrt": [0.0], "log": [0.0], "log2": [0.0], "log10": [0.0], "asin": [-1.0, 1.0], "acos": [-1.0, 1.0]}
_MOST_NODES = 300


class UnableError(Exception):
    """The source cannot do it."""


class Bounds:
    def __init__(self, rounding: float) -> None:
        self._rounding = rounding
        self._found: dict[Expr, tuple[Expr, Expr]] = {}

    def is_exact(self, expr: Expr) -> bool:
        """Whether the source's arithmetic gives our bits."""
        return not any(isinstance(each, Call) and self._error(each) for each in walk([expr]))

    def of(self, expr: Expr) -> tuple[Expr, Expr]:
        """Where our value is not null, neither are these at the source, and it lies between them."""
        if self.is_exact(expr):
            return expr, expr
        if not isinstance(expr, Call) or expr.size > _MOST_NODES or expr.type.width:
            raise UnableError
        if expr not in self._found:
            low, high = self._before_rounding(expr)
            if error := self._error(expr):
                low, high = Call("loosened", (low, Literal(-error))), Call("loosened", (high, Literal(error)))
            self._found[expr] = low, high
        return self._found[expr]

    def _error(self, call: Call) -> float:
        if call.op in _INEXACT or (call.op in ("round", "truncate") and len(call.args) == 2):
            return max(_TOLERANCE, self._rounding)
        return self._rounding if call.op in _ROUNDED and call.type.is_float else 0.0

    def _before_rounding(self, call: Call) -> tuple[Expr, Expr]:
        op = call.op
        match op, call.args:
            case "power", (Literal(int() | float() as base), exponent) if 0 < base < math.inf and base != 1:
                return self.of(Call("exp", (Call("*", (exponent, Literal(math.log(base)))),)))
            case "round" | "truncate", (x, Literal(int() as places)) if 0 <= places < 16:
                (low, high), step = self.of(x), Literal(10.0**-places)
                return Call("-", (low, step)), Call("+", (high, step))
        lows, highs = zip(*map(self.of, call.args), strict=True)
        if lows == highs:
            return call, call
        if op in ("*", "/"):
            return _product(op, lows, highs)
        if op == "-":
            return Call(op, (lows[0], highs[1])), Call(op, (highs[0], lows[1]))
        if op == "abs" or (op == "power" and isinstance(lows[1], Literal) and lows[1].value in (2, 4)):
            return _even(op, lows, highs)
        if op in ("sin", "cos"):  # their slope is at most 1
            value, reach = Call(op, lows), Call("-", (highs[0], lows[0]))
            return Call("-", (value, reach)), Call("+", (value, reach))
        low, high = Call(op, lows), Call(op, highs)
        for edge in _DOMAINS.get(op, ()):
            low, high = (_unless_across(edge, lows[0], highs[0], each) for each in (low, high))
        if op in ("neg", "acos"):
            return high, low
        if op in (*_RISING, "+", "floor", "ceiling", "sign", "least", "greatest", "degrees", "radians", "as double"):
            return low, high
        if op in ("round", "truncate", "as integer") and len(lows) == 1:
            return low, high
        if op == "case" and lows[:-1:2] == highs[:-1:2]:
            return low, high
        raise UnableError


def _unless_across(edge: float, low: Expr, high: Expr, value: Expr) -> Expr:
    return Call("unless", (Call("and", (Call("<=", (low, Literal(edge))), Call(">=", (high, Literal(edge))))), value))


def _even(op: str, lows: tuple[Expr, ...], highs: tuple[Expr, ...]) -> tuple[Expr, Expr]:
    middle, reach = Call("abs", lows[:1]), Call("*", (Call("-", (highs[0], lows[0])), Literal(2.0)))
    low, high = (Call(sign, (_tame(middle), reach)) for sign in "-+")
    if op == "abs":
        return low, high
    return _unless_across(0.0, low, high, Call(op, (low, *lows[1:]))), Call(op, (high, *lows[1:]))


def _product(op: str, lows: tuple[Expr, ...], highs: tuple[Expr, ...]) -> tuple[Expr, Expr]:
    for factor in lows if op == "*" else lows[1:]:
        if isinstance(factor, Literal) and isinstance(factor.value, int | float) and math.isfinite(factor.value):
            low, high = Call(op, lows), Call(op, highs)
            return (low, high) if factor.value >= 0 else (high, low)
    sides = [dict.fromkeys(pair) for pair in zip(lows, highs, strict=True)]
    corners = tuple(Call(op, (_tame(a), _tame(b))) for a in sides[0] for b in sides[1])
    low, high = Call("least", corners), Call("greatest", corners)
    if op == "/" and len(sides[1]) == 2:
        return _unless_across(0.0, lows[1], highs[1], low), _unless_across(0.0, lows[1], highs[1], high)
    return low, high


def _tame(value: Expr) -> Expr:
    """A bound of 0 times infinity would be null, where the product is not."""
    double = value if value.type == FLOAT else Call("as double", (value,))
    return (
        double
        if isinstance(value, Literal)
        else Call("unless", (Call(">", (Call("abs", (double,)), Literal(TAME))), double))
    )
