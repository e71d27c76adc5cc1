"""Criteria in ADQL 2.0, for a service whose database is unknown.

Only comparisons of integers and doubles are taken to be exact. A column that arrives as float32 may be stored with
more digits, and text may be stored with blanks around it, which reading a VOTable removes.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from targets.expressions.comparison import OPPOSITE, in_type
from targets.expressions.signatures import COMPARISONS
from targets.expressions.tree import Call, Expr, Literal, Ref, refs, substitute, walk
from targets.outside.adql_names import text_literal
from targets.outside.tap_tables import Layout
from targets.outside.translation import STANDARD, Condition, Dialect, Translator
from targets.outside.translation.conditions import joined
from targets.sky.regions import Cone

_HUGE = 1e38  # NaN lies beyond it, or fails every comparison
_FEW = 50  # options of IN that are each given a test
_MARGINS = {"float32": 1e-4, "float64": 1e-5}  # degrees
# Others may be escapes or wildcards, or stand for a character that the service cannot send.
_ODD = re.compile(r"[^ -~]|[\\\[?]")
_TOTAL = (*COMPARISONS, "and", "or", "not", "in", "is null", "+", "-", "neg", "abs")  # null only for a null argument


class Adql(Dialect):
    spellings = STANDARD | {"as double": "({0} * 1.0E0)"}  # there is no CAST
    checks_range = True
    rounding = 1e-6
    longest = 200_000

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def column(self, ref: Ref) -> str | None:
        """ADQL has no way to test a boolean."""
        is_plain = ref.type.dtype != "bool" and not ref.type.width and ref.name not in self._layout.opaque
        return self._layout.spelled(ref.name) if is_plain else None

    def literal(self, value: Any, dtype: str) -> str | None:
        if isinstance(value, str):
            return None if _ODD.search(value) else text_literal(value)
        return repr(value).upper() if value == 0 or 1e-120 < abs(value) < 1e120 else None  # the range of Oracle

    def cone(self, x: Expr, y: Expr, cone: Cone) -> str | None:
        if not (isinstance(x, Ref) and isinstance(y, Ref) and x.type.is_float and y.type.is_float):
            return None
        radius = cone.radius + max(_MARGINS[x.type.dtype], _MARGINS[y.type.dtype])
        circle = ", ".join(repr(round(float(each), 9)).upper() for each in (cone.ra, cone.dec, radius))
        text = f"CONTAINS(POINT('ICRS', {self.column(x)}, {self.column(y)}), CIRCLE('ICRS', {circle})) = 1"
        return text if radius < 90 else None  # pgSphere takes no larger one


class AdqlTranslator(Translator):
    def __init__(self, layout: Layout) -> None:
        super().__init__(Adql(layout))

    def criterion(self, expr: Expr | None) -> Condition:
        return super().criterion(expr and substitute(expr, lambda leaf: leaf, _with_conversions))

    def doubt(self, expr: Expr) -> str | None:
        """Never null, and true for every row that fails the criterion. None unless it is about plain numbers."""
        calls, columns = (each for each in walk([expr]) if isinstance(each, Call)), dict.fromkeys(refs([expr]))
        if any(call.op not in _TOTAL for call in calls) or any(ref.type.is_text for ref in columns):
            return None
        if any(isinstance(each, Literal) and each.value in (None, np.inf, -np.inf) for each in walk([expr])):
            return None
        found = self.criterion(Call("or", (*(Call("is null", (ref,)) for ref in columns), Call("not", (expr,)))))
        return found.text if found.is_narrowed else None

    def _test(self, expr: Expr, want: bool, strict: bool) -> Condition:
        match expr:
            case Call(op, (Literal(), Ref())) if op in COMPARISONS:
                pass  # it comes back mirrored
            case Call(op, (Ref() as ref, *_)) if ref.type.is_text and expr.options is not None:
                return self._of_stored_text(op, self.term(ref).text, expr.options, want)
            case Call("is null", (Ref() as ref,)) if ref.type.is_float and not ref.type.width and want:
                name = self.term(ref).text
                return _wider(f"{name} IS NULL", f"NOT ({name} BETWEEN -{_HUGE:.0E} AND {_HUGE:.0E})")
            case Call(op, (Ref() as ref, Literal(int() | float() as value))) if op in COMPARISONS and _is_single(ref):
                return self._of_single(op if want else OPPOSITE[op], ref, value)
            case Call("in", (Ref() as ref, *options)) if _is_single(ref):
                tests = tuple(_with_conversions("=", (ref, option)) for option in options)
                return self._where(Call("or", tests), want) if len(tests) <= _FEW else _wider()
            case Call(_, args) if any(arg.type.is_text for arg in args):
                return _wider()
        return super()._test(expr, want, strict)

    def _of_single(self, op: str, ref: Ref, value: float) -> Condition:
        """Holds for every number that rounds to a float32 that passes."""
        exact_op, near = in_type(op, value, "float32")
        if exact_op in (None, "!=") or abs(near) > _HUGE:
            return replace(self._is_null(ref, False), is_exact=False)
        name, edges = self.term(ref).text, []
        for side, way in (("<", np.inf), (">", -np.inf)):
            if exact_op in (side, f"{side}=", "="):
                edge = near if exact_op == side else float(np.nextafter(np.float32(near), np.float32(way)))
                edges.append(Condition(f"{name} {side} {self.literal(edge)}", is_exact=False))
        return joined("AND", edges)

    def _of_stored_text(self, op: str, name: str, options: Sequence[Any], want: bool) -> Condition:
        if op == "is null" and want:
            return _wider(f"{name} IS NULL", f"{name} = ''", f"{name} LIKE ' %'")
        if (op, want) not in (("=", True), ("!=", False), ("in", True), ("like", True)):
            return _wider(f"{name} IS NOT NULL")
        texts = [each.replace("_", "%") if op == "like" else each for each in options if each is not None]
        tests = []
        if len(texts) > _FEW and (plain := [each for each in texts if not _ODD.search(each)]):
            texts = list(filter(_ODD.search, texts))
            tests = [f"{name} IN ({', '.join(map(text_literal, plain))})", f"{name} LIKE ' %'", f"{name} LIKE '% '"]
        for pattern in (_ODD.sub("%", each) for each in texts):
            padded = [f"{pattern} %"] * (pattern[-1:] != "%") + [f" %{pattern}%"] * (pattern[:1] != "%")
            tests += [f"{name} LIKE {text_literal(re.sub('%+', '%', each))}" for each in (pattern, *padded)]
        return _wider(*tests) if tests else joined("OR", [])


def _wider(*alternatives: str) -> Condition:
    """Without any, it holds for every row."""
    return replace(joined("OR" if alternatives else "AND", list(map(Condition, alternatives))), is_exact=False)


def _is_single(expr: Expr) -> bool:
    return isinstance(expr, Ref) and expr.type.dtype == "float32" and not expr.type.width


def _with_conversions(op: str, args: tuple[Expr, ...]) -> Expr:
    """A column's conversion to a double is spelled out where it may round, so that the bounds allow for that."""
    call = Call(op, args)
    if op in COMPARISONS and not any(isinstance(arg, Literal) for arg in args):
        return Call(op, tuple(Call("as double", (arg,)) if _is_single(arg) else arg for arg in args))
    if call.type.dtype == "float64" and op not in ("distance", "as double"):
        rounds = (_is_single(arg) or (isinstance(arg, Ref) and arg.type.dtype == "int64") for arg in args)
        return Call(op, tuple(Call("as double", (arg,)) if it else arg for arg, it in zip(args, rounds, strict=True)))
    return call
