"""Making new rows agree with the catalog that they are appended to."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from targets.columns import Attribute, Column, Type, promote, same_unit
from targets.errors import TargetsError
from targets.ingest.guessing import column_named
from targets.ingest.roles import ROLES
from targets.model.catalogs import Ingested
from targets.model.segments import INPUT_ROW


def conformed(attributes: dict[str, Attribute], catalog: Ingested) -> dict[str, Attribute]:
    """The catalog's attributes, in the new rows' types where some type holds both without loss."""
    old = _original_columns(catalog)
    if differing := sorted(old.keys() ^ attributes.keys()):
        side = "the new rows lack" if differing[0] in old else "the catalog lacks"
        raise TargetsError(f"cannot append: {side} the column {differing[0]!r}")
    result = {}
    for name, was in old.items():
        new = attributes[name]
        if new.unit and was.unit and not same_unit(new.unit, was.unit):
            raise TargetsError(f"cannot append: {name!r} is in {was.unit} in the catalog, and in {new.unit} here")
        result[name] = replace(was, name=name, type=new.type if _widens(was.type, new.type) else was.type)
    return result


def fitted(column: Column, attribute: Attribute) -> Column:
    """In the catalog's type, if every value has it exactly: a CSV file's types are only guesses."""
    type_ = attribute.type
    if column.null_rows().all():
        return Column.nulls(len(column), type_)
    refusal = TargetsError(f"cannot append: {attribute.name!r} is {type_} in the catalog, and {column.type} here")
    if type_.is_text or column.type.is_text or type_.width != column.type.width:
        raise refusal
    try:
        return Column.from_arrow(column.to_arrow().cast(type_.to_arrow(), safe=True))
    except pa.ArrowInvalid:
        raise refusal from None


def roles(
    catalog: Ingested, given: Mapping[str, str | None], attributes: dict[str, Attribute]
) -> dict[str, str | None]:
    names = {attribute.name: name for name, attribute in _original_columns(catalog).items()}
    kept = {role: names.get(catalog.roles.get(role, "")) for role in ROLES}
    for role, column in given.items():
        if role in kept and kept[role] != (column and column_named(column, attributes, f"the role {role}")):
            raise TargetsError(f"cannot append: in the catalog, the role {role} is with {kept[role] or 'no column'}")
    return {**given, **kept}


def repeats_earlier(catalog: Ingested) -> bool:
    """Whether its last segment has the values of an earlier one, as after a script was run twice."""
    *earlier, last = ([each.content for each in segment.columns if each.listed] for segment in catalog.segments)
    return last in earlier


def _widens(old: Type, new: Type) -> bool:
    if old.is_text or new.is_text or old.width != new.width:
        return old == new
    if old.is_float != new.is_float:
        return "int64" not in old.dtype + new.dtype
    return promote([old, new]).dtype != "uint64" or "i" not in (old.dtype[0], new.dtype[0])


def _original_columns(catalog: Ingested) -> dict[str, Attribute]:
    """The first input's columns, by the names that they had there."""
    segment = catalog.segments[0]
    ours = {INPUT_ROW, *(role.attribute.name for role in segment.roles if role.converted)}
    columns = (column for column in segment.columns if column.attribute.name not in ours)
    return {each.original_name or each.attribute.name: catalog.attribute(each.attribute.name) for each in columns}
