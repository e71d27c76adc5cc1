"""Turning a parsed expression into a checked one: names resolved, types checked, constants folded."""

from collections.abc import Callable
from typing import NoReturn

from targets.columns import Rows
from targets.errors import TargetsError
from targets.expressions import geometry
from targets.expressions.evaluation import Evaluator
from targets.expressions.functions import element_place
from targets.expressions.placing import healpix_order
from targets.expressions.signatures import REGIONS
from targets.expressions.text import render
from targets.expressions.tree import Call, Expr, Literal, Name, Ref, constants, substitute

MOST_PATTERN_CHARACTERS = 1000


def bind(parsed: Expr, resolve: Callable[[Name], Expr]) -> Expr:
    return substitute(parsed, lambda leaf: resolve(leaf) if isinstance(leaf, Name) else leaf, _checked)


def untangled(expr: Expr) -> Expr:
    """For all that is saved."""
    if expr.is_tangled:
        raise TargetsError("BETWEEN, NULLIF, IN and CASE repeat too much here; define the parts as attributes")
    return expr


def require_condition(criterion: Expr) -> Expr:
    if not criterion.type.is_open and str(criterion.type) != "bool":
        raise TargetsError(f"the criterion {render(criterion)} is {criterion.type}; compare it, as in x != 0")
    return criterion


def _checked(op: str, args: tuple[Expr, ...]) -> Expr:
    if op == "in" and constants(args[1:]) is None:
        return _checked("or", tuple(_checked("=", (args[0], option)) for option in args[1:]))
    call = Call(op, args)
    _ = call.type
    if op == "[]":
        element_place(call, args[0].type.width)
    elif op in ("like", "ilike"):
        if not isinstance(args[1], Literal):
            raise TargetsError(f"in {render(call)}: the pattern is text in single quotes, such as 'NGC%'")
        if len(str(args[1].value)) > MOST_PATTERN_CHARACTERS:
            raise TargetsError(f"a pattern may have {MOST_PATTERN_CHARACTERS:,} characters; compare long text with =")
    elif op == "healpix_index":
        healpix_order(call)
    elif op in REGIONS:
        return geometry.simplify(call)
    if constants(args) is None:
        return call
    value = Evaluator(_no_attributes).values(call, Rows.between(0, 1)).to_arrow()[0].as_py()
    return call if isinstance(value, list) else Literal(value)


def _no_attributes(ref: Ref, rows: Rows) -> NoReturn:
    raise AssertionError(ref)
