"""Criteria in ADQL 2.0, for a service whose database is unknown.

Only comparisons of integers and doubles are taken to be exact. A column that arrives as float32 may be stored with
more digits, and text may be stored with blanks around it, which reading a VOTable removes.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from targets.columns import FLOAT
from targets.expressions.comparison import OPPOSITE, in_type
from targets.expressions.signatures import COMPARISONS
from targets.expressions.tree import Call, Expr, Literal, Ref, conjuncts, refs, walk
from targets.outside.adql_arithmetic import Arithmetic
from targets.outside.adql_names import text_literal
from targets.outside.tap_tables import Layout
from targets.outside.translation import Condition, Dialect, Translator, regions
from targets.outside.translation.conditions import joined
from targets.outside.translation.terms import able
from targets.sky.regions import Cone

_HUGE = 1e38  # NaN lies beyond it, or fails every comparison
_FEW = 50  # options of IN that are each given a test
_MARGINS = {"float32": 1e-4, "float64": 1e-5}  # degrees
# Others may be escapes or wildcards, or stand for a character that the service cannot send.
_ODD = re.compile(r"[^ -~]|[\\\[?]")
_TOTAL = (*COMPARISONS, "and", "or", "not", "in", "is null", "+", "-", "*", "neg", "abs")  # on finite numbers


class Adql(Dialect):
    spellings: ClassVar[Mapping[str, str]] = {}  # formulas go through `Arithmetic`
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
        return self.circle(x, y, cone, is_inside=True)

    def circle(self, x: Expr, y: Expr, cone: Cone, is_inside: bool) -> str | None:
        """With a margin for the service's own formula."""
        if not (isinstance(x, Ref) and isinstance(y, Ref) and x.type.is_float and y.type.is_float):
            return None
        radius = cone.radius + max(_MARGINS[x.type.dtype], _MARGINS[y.type.dtype]) * (1 if is_inside else -1)
        circle = ", ".join(repr(round(float(each), 9)).upper() for each in (cone.ra % 360, cone.dec, radius))
        text = f"CONTAINS(POINT('ICRS', {self.column(x)}, {self.column(y)}), CIRCLE('ICRS', {circle})) = {is_inside:d}"
        return text if 0 < radius < 90 else None  # pgSphere takes no larger one


class AdqlTranslator(Translator):
    dialect: Adql

    def __init__(self, layout: Layout) -> None:
        super().__init__(Adql(layout))

    def doubt(self, expr: Expr) -> str | None:
        """Of the rows that the criterion's text lets pass, true for all that may fail, and false for the others."""
        if any(each.type.is_text or each.type.is_open for each in walk([expr])):
            return None
        # A comparison that goes by itself lets no null pass. Any other part could pass by being neither true nor false.
        parts = [part for part in conjuncts(expr) if isinstance(part, Call)]
        mixed = [part for part in parts if not (part.op in COMPARISONS and self.criterion(part).is_narrowed)]
        if any(isinstance(each, Call) and each.op not in _TOTAL for each in walk(mixed)):
            return None
        found = self.criterion(Call("or", (*(Call("is null", (ref,)) for ref in refs([expr])), Call("not", (expr,)))))
        return found.text if found.is_narrowed else None

    def _test(self, expr: Expr, want: bool, strict: bool) -> Condition:
        match expr:
            case Call(op, (Literal(), _)) if op in COMPARISONS:
                pass  # it comes back mirrored
            case Call(op, (Ref() as ref, *_)) if ref.type.is_text and expr.options is not None:
                return self._of_stored_text(op, self.term(ref).text, expr.options, want)
            case Call("is null", (Ref() as ref,)) if ref.type.is_float and not ref.type.width and want:
                name = self.term(ref).text
                return _wider(f"{name} IS NULL", f"NOT ({name} BETWEEN -{_HUGE:.0E} AND {_HUGE:.0E})")
            case Call(op, (Ref() as ref, Literal(int() | float() as value))) if op in COMPARISONS and _is_single(ref):
                return self._of_single(op if want else OPPOSITE[op], ref, value)
            case Call("in", (Ref() as ref, *options)) if _is_single(ref):
                tests = tuple(Call("=", (ref, option)) for option in options)
                return self._where(Call("or", tests), want) if len(tests) <= _FEW else _wider()
            case Call(_, args) if any(arg.type.is_text for arg in args):
                return _wider()
            case Call(op, (left, right)) if op in COMPARISONS and not _is_plain(left, right):
                if not regions.covering(expr, want):
                    arithmetic = Arithmetic(lambda ref: self.term(ref).text)
                    return _wider(arithmetic.compared(op if want else OPPOSITE[op], left, right))
        return super()._test(expr, want, strict)

    def _outside(self, x: Expr, y: Expr, cone: Cone) -> Condition:
        return _wider(able(self.dialect.circle(x, y, cone, is_inside=False)))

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


def _is_plain(left: Expr, right: Expr) -> bool:
    """Whether comparing them takes no arithmetic."""
    is_alike = isinstance(right, Ref) and (
        left.type == right.type == FLOAT or (left.type.is_integer and right.type.is_integer)
    )
    return isinstance(left, Ref) and (isinstance(right, Literal) or is_alike)
