"""Expressions as text, for people: in explanations, messages and labels."""

import re
import sys

from targets.expressions import membership
from targets.expressions.signatures import BRANCH, COMPARISONS, LEFT, MEMBERSHIPS, RIGHT
from targets.expressions.tree import Call, Expr, Literal, Name, Ref

_LEVELS = [("or",), ("and",), ("not",), (*COMPARISONS, "like", "ilike", "in", "is null")]
_LEVELS += [("|",), ("^",), ("&",), ("<<", ">>"), ("+", "-", "||"), ("*", "/"), ("neg", "~")]
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops}
_PREFIXES = {"not": "NOT ", "neg": "-", "~": "~"}
_SHAPES = {"cone": "CIRCLE", "polygon": "POLYGON"}
_MOST_NODES, _MOST_ARGUMENTS = 120, 12


def render(root: Expr, whole: bool = False) -> str:
    """Very large expressions are cut short with an ellipsis. With `whole` none is, and regions are as ADQL has them."""
    budget, most = (sys.maxsize, sys.maxsize) if whole else (_MOST_NODES, _MOST_ARGUMENTS)

    prefix = ""  # of the match whose right side is being shown

    def show(expr: Expr, context: int = 0) -> str:
        nonlocal budget, prefix
        budget -= 1
        if not isinstance(expr, Call):
            return _leaf(expr, prefix)
        if expr.op == RIGHT:
            outer, prefix = prefix, prefix + str(*expr.options or ())
            text, prefix = show(expr.args[0], context), outer
            return text
        if budget < 0:
            return "..."
        level = _PRECEDENCE.get(expr.op)
        if level is None:
            return function(expr)
        first, rest = show(expr.args[0], level), expr.args[1:]
        if expr.op in _PREFIXES:
            text = _PREFIXES[expr.op] + first
        elif expr.op == "is null":
            text = f"{first} IS NULL"
        elif expr.op == "in":
            text = f"{first} IN ({', '.join(several(rest))})"
        else:
            text = f" {expr.op.upper()} ".join([first, *several(rest, level + 1)])
        return f"({text})" if level < context else text

    def several(args: tuple[Expr, ...], context: int = 0) -> list[str]:
        return [show(arg, context) for arg in args[:most]] + ["..."] * (len(args) > most)

    def function(call: Call) -> str:
        if call.op in (LEFT, BRANCH) and len(shown := {show(arg, len(_LEVELS)) for arg in call.args[:most]}) == 1:
            return shown.pop()
        if call.op in MEMBERSHIPS:
            return membership.summary(call)
        if whole and call.op in _SHAPES:
            x, y, *numbers = several(call.args)
            return f"CONTAINS(POINT({x}, {y}), {_SHAPES[call.op]}({', '.join(numbers)}))"
        if call.op == "[]":
            return f"{show(call.args[0], len(_LEVELS))}[{show(call.args[1])}]"
        if call.op == "case":
            *branches, otherwise = map(show, call.args)
            whens = " ".join(f"WHEN {a} THEN {b}" for a, b in zip(branches[::2], branches[1::2], strict=True))
            return f"CASE {whens} ELSE {otherwise} END"
        if call.op.startswith("as "):
            return f"CAST({show(call.args[0])} {call.op.upper()})"
        return f"{call.op}({', '.join(several(call.args))})"

    return show(root)


def name_of(expr: Expr) -> str | None:
    """If it is just an attribute; of a match's right side, with the prefix."""
    match expr:
        case Ref(name=name):
            return name
        case Call("right", (inner, Literal(prefix))) if found := name_of(inner):
            return f"{prefix}{found}"
        case Call("left" | "branch", (first, *_)):
            return name_of(first)
    return None


def _leaf(expr: Expr, prefix: str) -> str:
    match expr:
        case Name(text=name) | Ref(name=name):
            name = prefix + name.lstrip("\0")  # the mark of the engine's own attributes
            return name if re.fullmatch(r"[^\W\d]\w*", name) else '"' + name.replace('"', '""') + '"'
        case Literal(str() as text):
            return "'" + text.replace("'", "''") + "'"
        case Literal(None):
            return "NULL"
        case Literal(value):
            return str(value).upper() if isinstance(value, bool) else str(value)
    raise AssertionError(expr)
