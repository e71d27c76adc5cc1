"""The canonical encoding of Targets, definitions and segments: their id is its hash, and the store keeps its text."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, TypeVar

from targets.columns import Attribute, Type
from targets.expressions.tree import Call, Literal, Name, Ref
from targets.memo import cached_property
from targets.snapshots import Snapshot

Record = TypeVar("Record", bound=type)
_JSON = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False, check_circular=False)
_RECORDS: dict[str, type] = {each.__name__: each for each in (Attribute, Type, Literal, Name, Ref, Snapshot)}


def record(cls: Record) -> Record:
    """Mark a dataclass as storable. Its name and its fields' names are then part of the store's format."""
    _RECORDS[cls.__name__] = cls
    return cls


class Node:
    """Something with an id, which others refer to by that id."""

    family: ClassVar[str]

    @cached_property
    def document(self) -> str:
        return canonical(_fields(self))

    @cached_property
    def id(self) -> str:
        return digest(self.document)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def canonical(encoded: Any) -> str:
    return _JSON.encode(encoded)


def encode(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return {"float": repr(value)}
    if isinstance(value, tuple):
        return list(map(encode, value))
    if isinstance(value, Node):
        return {value.family: value.id}
    if isinstance(value, Call):
        # Only the planner's copies, which are never saved, can be tangled.
        return {"digest": value.digest.hex()} if value.is_tangled else _written_out(value)
    return _fields(value)


def decode(encoded: Any, load: Callable[[str, str], Node]) -> Any:
    """`load` gives the node for a family and an id."""

    def visit(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(map(visit, item))
        if not isinstance(item, dict):
            return item
        ((tag, body),) = item.items()
        if tag == "float":
            return float(body)
        if tag == "Call":
            return Call(body[0], tuple(map(visit, body[1:])))
        if tag in _RECORDS:
            return _RECORDS[tag](**{name: visit(field) for name, field in body.items()})
        return load(tag, body)

    return visit(encoded)


def _written_out(expr: Any) -> Any:
    return {"Call": [expr.op, *map(_written_out, expr.args)]} if isinstance(expr, Call) else _fields(expr)


def _fields(value: Any) -> Any:
    # Fields at their default are left out, so that a later field with a default changes no id.
    kept = {}
    for name, default in _defaults(type(value)):  # type: ignore[arg-type]
        if type(given := getattr(value, name)) is not type(default) or given != default:
            kept[name] = encode(given)
    return {type(value).__name__: kept}


@cache
def _defaults(cls: Any) -> list[tuple[str, Any]]:
    return [(field.name, field.default) for field in dataclasses.fields(cls)]
