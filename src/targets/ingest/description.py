"""What an input holds, once the user's roles, units and nulls are applied."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from targets.columns import INTEGER, Attribute, Column
from targets.errors import TargetsError
from targets.expressions.comparison import is_member
from targets.ingest import appending
from targets.ingest.roles import ROLES, Roles, assign_roles, column_named
from targets.model.catalogs import Ingested
from targets.model.segments import INPUT_ROW, Role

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
        for name, unit in options.units.items():
            name = column_named(name, attributes, "a unit")
            attributes[name] = replace(attributes[name], unit=None if unit is None else str(unit))
        given, nulls = dict(options.roles), dict(extended.nulls) if extended else {}
        if extended:
            attributes = appending.conformed(attributes, extended)
            given = appending.roles(extended, given, attributes)
        self.attributes = attributes
        self.roles: Roles = assign_roles(attributes, given)
        for name, values in options.nulls.items():
            name = column_named(name, attributes, "nulls")
            nulls[name] = (*nulls.get(name, ()), *_sentinels(attributes[name], values))
        self.nulls = {name: tuple(dict.fromkeys(values)) for name, values in sorted(nulls.items())}

    @property
    def scaled_roles(self) -> set[str]:
        return {role for role, each in self.roles.assigned.items() if each.factor != 1}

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
            if column.type != self.attributes[name].type:
                column = appending.fitted(column, self.attributes[name])
            columns[name] = _masked(column, self.nulls[name]) if name in self.nulls else column
        return columns

    def plan(self, converted: set[str]) -> tuple[list[Planned], tuple[Role, ...]]:
        """`converted` names the roles whose columns turned out not to serve as they stand."""
        assigned, places = self.roles.assigned, {name: place for place, name in enumerate(self.attributes)}
        if self._extended:
            before = {role.attribute.name for role in self._extended.segments[0].roles if role.converted}
            if "ra" in converted - before and assigned["ra"].column == "ra":
                self.roles.notes.append("the new rows' 'ra' is brought into 0 to 360, as the catalog's is")
            converted = converted | before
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


def _masked(column: Column, sentinels: tuple[Any, ...]) -> Column:
    keep = is_member(column, sentinels, want=False)
    if column.type.is_text:
        return Column(column.type, column.values.take(Column.of(np.arange(len(column)), keep).to_arrow()))
    return Column.of(column.values, keep)
