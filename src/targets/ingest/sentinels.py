"""The values that a user declares to stand for null."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from targets.columns import Attribute, Column
from targets.errors import TargetsError
from targets.expressions.comparison import is_member
from targets.ingest.guessing import column_named

Sentinels = dict[str, tuple[Any, ...]]
_EVERY_COLUMN = "*"


def declared_nulls(attributes: Mapping[str, Attribute], given: Mapping[str, Any], earlier: Sentinels) -> Sentinels:
    nulls = {name: list(values) for name, values in earlier.items()}
    for name, listed in given.items():
        listed = sorted(listed, key=repr) if isinstance(listed, set | frozenset) else listed
        values = [each.item() if isinstance(each, np.generic) else each for each in np.ravel(np.array(listed, object))]
        if name == _EVERY_COLUMN and name not in attributes:
            for attribute in (each for each in attributes.values() if each.type.dtype != "bool"):
                fitting = [value for value in values if attribute.type.is_text or _number(value) is not None]
                nulls.setdefault(attribute.name, []).extend(_sentinels(attribute, fitting))
        else:
            name = column_named(name, attributes, "nulls")
            nulls.setdefault(name, []).extend(_sentinels(attributes[name], values))
    return {name: tuple(dict.fromkeys(values)) for name, values in sorted(nulls.items()) if values or name in given}


def masked(column: Column, sentinels: tuple[Any, ...]) -> Column:
    keep = is_member(column, sentinels, want=False)
    if column.type.is_text:
        return Column(column.type, column.values.take(Column.of(np.arange(len(column)), keep).to_arrow()))
    return Column.of(column.values, keep)


def _sentinels(attribute: Attribute, values: list[Any]) -> list[Any]:
    if attribute.type.is_text:
        return [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values]
    if attribute.type.dtype == "bool":
        values = [{"true": True, "false": False}.get(str(value).lower(), value) for value in values]
    numbers = list(map(_number, values))
    if None in numbers:
        wrong = values[numbers.index(None)]
        raise TargetsError(f"{attribute.name!r} holds {attribute.type}, so its null cannot be {wrong!r}")
    return [number for number in numbers if number == number]


def _number(value: Any) -> float | None:
    if isinstance(value, int | float):
        return value
    try:
        return int(value) if str(value).lstrip("+-").isdecimal() else float(value)
    except (TypeError, ValueError):
        return None
