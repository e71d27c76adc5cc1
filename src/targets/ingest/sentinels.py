"""The values that a user declares to stand for null."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from targets.columns import Attribute, Column
from targets.errors import TargetsError
from targets.expressions.comparison import is_member
from targets.ingest.guessing import column_named
from targets.model.catalogs import Ingested

Sentinels = dict[str, tuple[Any, ...]]
_EVERY_COLUMN = "*"


def null_words(given: Mapping[str, Any], extended: Ingested | None, column: str) -> list[str]:
    """Those that a text file's reader should not take as a sign of text, unless the catalog has text there."""
    if extended and column in extended.scope and extended.attribute(column).type.is_text:
        return []
    declared = (*given.items(), *(extended.nulls if extended else ()))
    own = (listed for name, listed in declared if str(name).casefold() in (column.casefold(), _EVERY_COLUMN))
    return [value for listed in own for value in _values(listed) if _is_word(value)]


def declared_nulls(
    attributes: Mapping[str, Attribute], given: Mapping[str, Any], earlier: Sentinels, untyped: Collection[str]
) -> Sentinels:
    """`untyped` are the columns of a text file that may have had words among their numbers."""
    nulls = {name: list(values) for name, values in earlier.items()}
    for key, listed in given.items():
        is_general = key == _EVERY_COLUMN and key not in attributes
        everywhere = (name for name, attribute in attributes.items() if attribute.type.dtype != "bool")
        for name in everywhere if is_general else [column_named(key, attributes, "nulls")]:
            attribute = attributes[name]
            values = [_in_type(attribute, value) for value in _values(listed)]
            unfit = [] if attribute.type.is_text else [each for each in values if _number(each) is None]
            unfit = [each for each in unfit if not (name in untyped and _is_word(each))]
            if unfit and not is_general:
                raise TargetsError(f"{name!r} holds {attribute.type}, so its null cannot be {unfit[0]!r}")
            if (values := [each for each in values if each == each and each not in unfit]) or not is_general:
                nulls.setdefault(name, []).extend(values)
    return {name: tuple(dict.fromkeys(values)) for name, values in sorted(nulls.items())}


def masked(column: Column, sentinels: tuple[Any, ...]) -> Column:
    if column.type.is_text:
        keep = is_member(column, sentinels, want=False)
        return Column(column.type, column.values.take(Column.of(np.arange(len(column)), keep).to_arrow()))
    numbers = tuple(each for each in sentinels if not isinstance(each, str))
    return Column.of(column.values, is_member(column, numbers, want=False))


def _values(listed: Any) -> list[Any]:
    listed = sorted(listed, key=repr) if isinstance(listed, set | frozenset) else listed
    return [each.item() if isinstance(each, np.generic) else each for each in np.ravel(np.array(listed, object))]


def _in_type(attribute: Attribute, value: Any) -> Any:
    if attribute.type.is_text:
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if attribute.type.dtype == "bool":
        value = {"true": True, "false": False}.get(str(value).lower(), value)
    return value if (number := _number(value)) is None else number


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and _number(value) is None


def _number(value: Any) -> float | None:
    if isinstance(value, int | float):
        return value
    try:
        return int(value) if str(value).lstrip("+-").isdecimal() else float(value)
    except (TypeError, ValueError):
        return None
