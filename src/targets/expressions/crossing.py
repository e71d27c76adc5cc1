"""The calls that reach from a combined catalog into the catalogs that it is made of. They are in the stored format.

left(e)              e for the left source of a match; null where there is none
right(e, prefix)     the same on the right; the prefix is for showing it
branch(e, f, ...)    for a source that stems from the first member, e there; from the second, f; and so on.
                     The members of an outer match are its left side, and then its right for the unmatched.
"""

from targets.columns import FLOAT, NULL, Type
from targets.expressions.signatures import BRANCH, CROSSINGS, LEFT, RIGHT
from targets.expressions.tree import Call, Expr, Literal, Ref

__all__ = ["BRANCH", "LEFT", "RIGHT", "inside", "is_crossing", "lowered"]


class _NotLowerError(Exception):
    pass


def is_crossing(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.op in CROSSINGS


def inside(expr: Expr) -> Expr:
    """What a chain of crossings leads to; for a branch, in the first member that has it."""
    while is_crossing(expr):
        expr = next((arg for arg in expr.args if arg.type != NULL), expr.args[0])
    return expr


def lowered(
    expr: Expr, *, side: str | None = None, member: int | None = None, absent: str | None = None, exact: bool = True
) -> Expr | None:
    """The same as an expression on one side or member alone, or None if it reads anything else.

    The `absent` side is known to be null. Without `exact`, a member's values keep their own type.
    """
    done: dict[Expr, Expr] = {}

    def visit(each: Expr) -> Expr:
        if each not in done:
            done[each] = lower(each)
        return done[each]

    def lower(each: Expr) -> Expr:
        if isinstance(each, Ref):
            raise _NotLowerError
        if not isinstance(each, Call):
            return each
        if each.op == side:
            return each.args[0]
        if each.op == absent:
            return Literal(None)
        if each.op == BRANCH and member is not None:
            return _widened(each.args[member], each.type) if exact else each.args[member]
        if each.op in CROSSINGS:
            raise _NotLowerError
        return Call(each.op, tuple(map(visit, each.args)))

    try:
        return visit(expr)
    except _NotLowerError:
        return None


def _widened(expr: Expr, type_: Type) -> Expr:
    """A literal is rounded for a float32, so the type is part of a criterion's meaning."""
    if expr.type in (type_, NULL) or (expr.type.is_integer and type_.is_integer):
        return expr
    if type_ != FLOAT:
        raise _NotLowerError
    return Call("as double", (expr,))
