"""What an input holds, once the user's roles, units and nulls are applied."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from targets.columns import INTEGER, Attribute, Column, promote
from targets.errors import TargetsError
from targets.expressions.comparison import is_member
from targets.ingest.roles import ROLES, Roles, assign_roles, column_named
from targets.model.catalogs import Ingested
from targets.model.segments import INPUT_ROW, Role, StoredColumn

_INPUT_ROW = Attribute(INPUT_ROW, INTEGER, None, "meta.record", "The row's place in the input, counted from 0")
_SET_ASIDE = "_input"


@dataclass(frozen=True)
class Options:
    roles: Mapping[str, str | None]
    units: Mapping[str, Any]
    nulls: Mapping[str, Any]


@dataclass(frozen=True)
class Planned:
    """A column of the segment, and where it comes from."""

    attribute: Attribute
    place: int  # among the input's columns, which `input_row` follows
    role: str | None = None  # to convert it for
    listed: bool = True
    original_name: str | None = None


class Description:
    def __init__(self, schema: pa.Schema, options: Options, extended: Ingested | None) -> None:
        """`extended` is the catalog that these rows are appended to."""
        attributes = {field.name: Attribute.from_field(field) for field in schema}
        self._extended = extended
        given = dict(options.roles)
        if extended:
            attributes = self._conformed(attributes, extended)
            given = {**dict.fromkeys(ROLES), **_original_roles(extended), **given}
        for name, unit in options.units.items():
            name = column_named(name, attributes, "a unit")
            attributes[name] = replace(attributes[name], unit=str(unit))
        self.attributes = attributes
        self.roles: Roles = assign_roles(attributes, given)
        self._sentinels = {
            (column := column_named(name, attributes, "nulls")): _sentinels(attributes[column], values)
            for name, values in options.nulls.items()
        }

    def epoch(self, given: Any) -> float | str | None:
        """A year, or the column that holds it."""
        if isinstance(given, str):
            name = column_named(given, self.attributes, "the epoch")
            if not (self.attributes[name].type.is_float or self.attributes[name].type.is_integer):
                raise TargetsError(f"the epoch's column holds years, and {name!r} holds {self.attributes[name].type}")
            return name
        if given is not None and not (isinstance(given, Real) and 1000 <= float(given) <= 3000):
            raise TargetsError(f"epoch is a year, such as 2016.0, or the name of a column, not {given!r}")
        return None if given is None else float(given)

    def columns(self, batches: list[pa.RecordBatch]) -> dict[str, Column]:
        columns = {}
        for name in self.attributes:
            arrays = [batch.column(name) for batch in batches]
            column = Column.from_arrow(pa.concat_arrays(arrays) if len(arrays) > 1 else arrays[0])
            columns[name] = _masked(column, self._sentinels[name]) if name in self._sentinels else column
        return columns

    def plan(self, converted: set[str]) -> tuple[list[Planned], tuple[Role, ...]]:
        """`converted` names the roles whose columns turned out not to serve as they stand."""
        assigned, places = self.roles.assigned, {name: place for place, name in enumerate(self.attributes)}
        if self._extended:
            converted = converted | {role.attribute.name for role in self._extended.segments[0].roles if role.converted}
        taken = [INPUT_ROW, *(role for role in assigned if role in converted or assigned[role].column != role)]
        names = {name: _free(name + _SET_ASIDE, self.attributes) if name in taken else name for name in places}
        planned = []
        for name, attribute in self.attributes.items():
            if name in assigned and name in taken:  # the role takes over the name and the place in the list
                planned.append(Planned(self._role_attribute(name, True), places[assigned[name].column], name))
            own_role = next((role for role, each in assigned.items() if each.column == name), None)
            if own_role and own_role not in converted:
                usual = ROLES[own_role]
                attribute = replace(attribute, unit=attribute.unit or usual.unit, ucd=attribute.ucd or usual.ucd)
            original_name = name if name in taken else None
            planned.append(Planned(replace(attribute, name=names[name]), places[name], original_name=original_name))
        converted = converted | {each.role for each in planned if each.role}
        for role in (role for role in assigned if role in converted and role not in self.attributes):
            planned.append(Planned(self._role_attribute(role, True), places[assigned[role].column], role, listed=False))
        planned.append(Planned(_INPUT_ROW, len(places), listed=False))
        listed = {each.attribute.name: each.attribute for each in planned}
        roles = (
            Role(listed.get(role) or self._role_attribute(role, False), names[each.column], role in converted)
            for role, each in assigned.items()
        )
        return planned, tuple(roles)

    def _role_attribute(self, role: str, converted: bool) -> Attribute:
        return (
            ROLES[role]
            if converted
            else replace(ROLES[role], type=self.attributes[self.roles.assigned[role].column].type)
        )

    @staticmethod
    def _conformed(attributes: dict[str, Attribute], catalog: Ingested) -> dict[str, Attribute]:
        """In the catalog's order, and with its units where the input has none."""
        old = _original_columns(catalog)
        if differing := sorted(old.keys() ^ attributes.keys()):
            side = "the new rows lack" if differing[0] in old else "the catalog lacks"
            raise TargetsError(f"cannot append: {side} the column {differing[0]!r}")
        for name, stored in old.items():
            was, new = stored.attribute, attributes[name]
            if new.unit and was.unit and new.unit.replace(" ", "") != was.unit.replace(" ", ""):
                raise TargetsError(f"cannot append: {name!r} is in {was.unit} in the catalog, and in {new.unit} here")
            lossy = {was.type.is_float, new.type.is_float} == {
                True,
                False,
            } and "int64" in was.type.dtype + new.type.dtype
            if lossy or was.type.is_text != new.type.is_text or was.type.width != new.type.width:
                raise TargetsError(f"cannot append: {name!r} is {was.type} in the catalog, and {new.type} here")
            if {was.type.dtype[0], new.type.dtype[0]} == {"i", "u"} and promote([was.type, new.type]).dtype == "uint64":
                raise TargetsError(f"cannot append: no type holds both {was.type} and {new.type}, for {name!r}")
        return {name: replace(s.attribute, name=name, type=attributes[name].type) for name, s in old.items()}


def _original_columns(catalog: Ingested) -> dict[str, StoredColumn]:
    """The first input's columns, by the names that they had there."""
    segment = catalog.segments[0]
    ours = {INPUT_ROW, *(role.attribute.name for role in segment.roles if role.converted)}
    columns = (column for column in segment.columns if column.attribute.name not in ours)
    return {column.original_name or column.attribute.name: column for column in columns}


def _original_roles(catalog: Ingested) -> dict[str, str]:
    names = {column.attribute.name: name for name, column in _original_columns(catalog).items()}
    return {role: names[source] for role, source in catalog.roles.items()}


def _free(name: str, used: Mapping[str, Attribute]) -> str:
    return _free(name + _SET_ASIDE, used) if name in used else name


def _sentinels(attribute: Attribute, given: Any) -> list[Any]:
    values = [each.item() if isinstance(each, np.generic) else each for each in np.ravel(np.array(given, object))]
    if attribute.type.is_text:
        return [str(value) for value in values]
    try:
        numbers = [value if isinstance(value, int | float) else _number(value) for value in values]
    except (TypeError, ValueError):
        raise TargetsError(f"{attribute.name!r} holds {attribute.type}, so its null cannot be {given!r}") from None
    return [number for number in numbers if number == number]


def _number(text: str) -> float:
    return int(text) if str(text).lstrip("+-").isdecimal() else float(text)


def _masked(column: Column, sentinels: list[Any]) -> Column:
    keep = is_member(column, tuple(sentinels), want=False)
    if column.type.is_text:
        return Column(column.type, column.values.take(Column.of(np.arange(len(column)), keep).to_arrow()))
    return Column.of(column.values, keep)
