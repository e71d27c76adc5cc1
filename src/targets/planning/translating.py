"""Expressions on an attached catalog, in terms of the source's own columns."""

from functools import lru_cache

import pyarrow as pa

from targets.columns import FLOAT
from targets.expressions.signatures import COMPARISONS
from targets.expressions.tree import Call, Expr, Literal, Ref, conjunction, refs, substitute
from targets.model.attached import Attached
from targets.model.segments import INPUT_ROW
from targets.outside.protocol import Outline

TRUE, FALSE = Literal(True), Literal(False)
_STRICT = (*COMPARISONS, "in", "like", "ilike", "cone", "polygon")  # null where an argument is
_MOST_REMEMBERED = 16  # a request asks for each of its criteria several times


class Translator:
    def __init__(self, attached: Attached) -> None:
        self._attached, self._masked = attached, dict(attached.nulls)
        self.outline = Outline(pa.schema(each.to_field() for each in attached.originals.values()))
        self.key = self.outline.column(attached.key)
        self.exact = lru_cache(_MOST_REMEMBERED)(self._exact)

    def _exact(self, expr: Expr) -> Expr | None:
        """None if it reads anything that only exists here."""
        leaves = {ref: self._column(ref) for ref in refs([expr])}
        if None in leaves.values() or any(ref.name in self._masked for ref in refs(filter(None, leaves.values()))):
            return None
        return substitute(expr, lambda leaf: leaves.get(leaf) or leaf)  # type: ignore[call-overload]

    def wider(self, criterion: Expr, want: bool = True) -> Expr:
        """True for all the rows that make the criterion `want`."""
        if found := self.exact(criterion):
            return found if want else Call("not", (found,))
        match criterion:
            case Call("not", (inner,)):
                return self.wider(inner, not want)
            case Call("and" | "or" as op, parts):
                return (every if (op == "and") == want else either)([self.wider(part, want) for part in parts])
            case Call() if cones := self._around(criterion, want):
                return cones
            case Call(op, args) if op in _STRICT and not any(arg.args for arg in args):
                unmasked = [self._column(arg) if isinstance(arg, Ref) else arg for arg in args]
                if len(known := tuple(filter(None, unmasked))) == len(args):
                    return Call(op, known) if want else Call("not", (Call(op, known),))
        return TRUE

    def _around(self, call: Call, want: bool) -> Expr | None:
        """Cones that hold a region, since they do not mind from where the source counts RA."""
        from targets.outside.translation.regions import MARGIN, covering  # it loads the translation to SQL

        match covering(call, want):
            case Ref() as x, Ref() as y, cones if (ra := self._column(x, may_turn=True)) and (dec := self._column(y)):
                circles = ((cone.ra, cone.dec, min(cone.radius + MARGIN, 180.0)) for cone in cones)
                return either([Call("cone", (ra, dec, *(Literal(float(n)) for n in each))) for each in circles])
        return None

    def _column(self, ref: Ref, may_turn: bool = False) -> Expr | None:
        """But for declared nulls; with `may_turn`, also but for whole turns."""
        attached = self._attached
        if ref.owner != attached:
            return None
        if original := attached.original(ref.name):
            return self.outline.column(original.name)
        if ref.name == INPUT_ROW:
            return self.key if self.key.type.is_integer and self.key.type.dtype != "uint64" else None
        if (factor := dict(attached.factors).get(ref.name)) is None or (ref.name == "ra" and not may_turn):
            return None
        column = self.outline.column(attached.made_from(ref.name)[0])
        double = column if column.type == FLOAT else Call("as double", (column,))
        return double if factor == 1 else Call("*", (double, Literal(float(factor))))


def every(parts: list[Expr]) -> Expr:
    return FALSE if FALSE in parts else conjunction([each for each in dict.fromkeys(parts) if each != TRUE] or [TRUE])


def either(parts: list[Expr]) -> Expr:
    parts = [each for each in dict.fromkeys(parts) if each != FALSE] or [FALSE]
    return TRUE if TRUE in parts else parts[0] if len(parts) == 1 else Call("or", tuple(parts))
