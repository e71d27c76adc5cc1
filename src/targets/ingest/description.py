"""What an input holds, once the user's roles, units and nulls are applied."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from typing import Any

import pyarrow as pa

from targets.columns import INTEGER, Attribute, Column
from targets.errors import TargetsError
from targets.formats import Reading
from targets.formats.arrays import declarations
from targets.ingest import appending
from targets.ingest.angles import Angle
from targets.ingest.frames import ICRS, Frame, frame_in_name, year_of
from targets.ingest.guessing import column_named
from targets.ingest.positions import POSITION, Candidates, Extent, Position, check_degrees
from targets.ingest.roles import ROLES, Roles, assign_roles
from targets.ingest.sentinels import declared_nulls, masked
from targets.model.catalogs import Ingested
from targets.model.segments import INPUT_ROW, Role

_INPUT_ROW = Attribute(INPUT_ROW, INTEGER, None, "meta.record", "The row's place in the input, counted from 0")
_SET_ASIDE = "_input"


@dataclass(frozen=True)
class Options:
    roles: Mapping[str, Any]
    units: Mapping[str, Any]
    nulls: Mapping[str, Any]
    epoch: Any = None
    frame: str | None = None


@dataclass(frozen=True)
class Planned:
    """A column of the segment, and where it comes from."""

    attribute: Attribute
    place: int  # among `Description.columns`, which `input_row` follows
    role: str | None = None  # to convert it for
    listed: bool = True
    original_name: str | None = None


class Description:
    def __init__(
        self, reading: Reading, first_rows: Callable[[], pa.RecordBatch], options: Options, extended: Ingested | None
    ) -> None:
        """`extended` is the catalog that these rows are appended to."""
        attributes = {field.name: Attribute.from_field(field) for field in reading.schema}
        self._extended = extended
        for name, unit in options.units.items():
            name = column_named(name, attributes, "a unit")
            attributes[name] = replace(attributes[name], unit=None if unit is None else str(unit))
        self.attributes = appending.conformed(attributes, extended) if extended else attributes
        self.nulls = declared_nulls(
            self.attributes, options.nulls, dict(extended.nulls) if extended else {}, reading.untyped
        )
        declared = {field.name: declarations(field) for field in reading.schema}
        candidates = Candidates(attributes, declared, cache(lambda: self._inputs([first_rows()])))
        frame = None if options.frame is None else Frame.named(options.frame)
        self.epoch = self._given_epoch(options.epoch)
        if extended:
            self.roles = self._roles_as_before(extended, options.roles, candidates, frame)
        else:
            self.roles = assign_roles(attributes, options.roles, candidates, frame)
        if position := self.roles.position:
            if self.epoch is None and not (extended and not isinstance(extended.epoch, float)):
                self.epoch = position.epoch
            year = extended.epoch if extended else self.epoch
            self.roles.position = replace(position, epoch=year if isinstance(year, float) else None)
        if extended and self.epoch not in (None, extended.epoch):
            raise TargetsError(
                f"cannot append: the catalog's epoch is {extended.epoch}, and that of the new rows {self.epoch}; "
                "give each row's in a column"
            )
        self.wraps_ra = False  # known to leave 0 to 360
        self._worked_out = [role for role, each in self.roles.assigned.items() if each.worked_out]

    @property
    def scaled_roles(self) -> set[str]:
        """Those that are converted whatever their values."""
        scaled = {role for role, each in self.roles.assigned.items() if each.factor != 1 or each.worked_out}
        return scaled | {"ra"} if self.wraps_ra else scaled

    def place_of(self, role: str) -> int:
        """Among `columns`."""
        if role in self._worked_out:
            return len(self.attributes) + self._worked_out.index(role)
        return list(self.attributes).index(self.roles.assigned[role].column)

    def columns(self, batches: list[pa.RecordBatch], first_row: int | None = None) -> dict[int, Column]:
        """By place: the input's columns, then a position that had to be worked out.

        With `first_row`, a position that cannot be read is an error.
        """
        inputs, position = self._inputs(batches), self.roles.position
        worked_out = map(Column.of, position.in_icrs(inputs, first_row)) if position and self._worked_out else ()
        return dict(enumerate([*inputs.values(), *worked_out]))

    def settle_extent(self, extent: Extent) -> None:
        if ra := self.roles.assigned.get("ra"):
            self.wraps_ra |= extent.ra[0] < 0 or extent.ra[1] * ra.factor >= 360
        if self.roles.position and self.roles.position.frame == ICRS and not self._extended:
            check_degrees(self.roles.position, extent)

    def _inputs(self, batches: list[pa.RecordBatch]) -> dict[str, Column]:
        columns = {}
        for name in self.attributes:
            arrays = [batch.column(name) for batch in batches]
            column = Column.from_arrow(pa.concat_arrays(arrays) if len(arrays) > 1 else arrays[0])
            if column.type != self.attributes[name].type:
                column = appending.fitted(column, self.attributes[name])
            columns[name] = masked(column, self.nulls[name]) if name in self.nulls else column
        return columns

    def _given_epoch(self, given: Any) -> float | str | None:
        """A year, or the column that holds it."""
        if isinstance(given, str) and (given in self.attributes or year_of(given) is None):
            name = column_named(given, self.attributes, "the epoch")
            if not (self.attributes[name].type.is_float or self.attributes[name].type.is_integer):
                raise TargetsError(f"the epoch's column holds years, and {name!r} holds {self.attributes[name].type}")
            return name
        given = year_of(given) if isinstance(given, str) else given
        if given is not None and not (isinstance(given, Real) and 1000 <= float(given) <= 3000):
            raise TargetsError(f"epoch is a year, such as 2016.0, or the name of a column, not {given!r}")
        return None if given is None else float(given)

    def _roles_as_before(
        self, catalog: Ingested, given: Mapping[str, Any], candidates: Candidates, frame: Frame | None
    ) -> Roles:
        """New rows are read as the catalog's were, whatever their own values suggest."""
        before = {role.attribute.name: role for role in catalog.segments[0].roles}
        single = {
            role: name for role, name in given.items() if not (role in POSITION and isinstance(name, list | tuple))
        }
        kept = appending.roles(catalog, single, self.attributes)
        if "ra" not in before:
            return assign_roles(self.attributes, kept, candidates, None)
        names = [str(kept[role]) for role in POSITION]
        old = Frame.named(before["ra"].frame or "icrs")
        if (new := frame or next(filter(None, map(candidates.frames.get, names)), old)) != old:
            raise TargetsError(f"cannot append: the catalog's positions were given in {old}, and these are in {new}")
        angles = {
            role: Angle(role, self.attributes[name], before[role].form, before[role].parts)
            for role, name in zip(POSITION, names, strict=True)
        }
        return assign_roles(self.attributes, kept, candidates, None, Position(angles, old, candidates.epoch_of(names)))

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
                planned.append(Planned(self._role_attribute(name, True), self.place_of(name), name))
            own_role = next((role for role, each in assigned.items() if each.column == name), None)
            if own_role and own_role not in converted:
                usual = ROLES[own_role]
                attribute = replace(attribute, unit=attribute.unit or usual.unit, ucd=attribute.ucd or usual.ucd)
            original_name = name if name in taken else None
            planned.append(Planned(replace(attribute, name=names[name]), places[name], original_name=original_name))
        converted = converted | {each.role for each in planned if each.role}
        for role in (role for role in assigned if role in converted and role not in self.attributes):
            shown = role in POSITION and self._hides_its_frame()
            planned.append(Planned(self._role_attribute(role, True), self.place_of(role), role, listed=shown))
        planned.append(Planned(_INPUT_ROW, len(places) + len(self._worked_out), listed=False))
        listed = {each.attribute.name: each.attribute for each in planned}
        roles = (
            Role(listed.get(role) or self._role_attribute(role, False), names[each.column], role in converted)
            for role, each in assigned.items()
        )
        return planned, tuple(map(self._with_origin, roles))

    def _hides_its_frame(self) -> bool:
        """Whether a file written from the position's own columns would pass for ICRS."""
        position = self.roles.position
        return bool(position and position.frame not in (ICRS, frame_in_name(self.roles.assigned["ra"].column)))

    def _with_origin(self, role: Role) -> Role:
        if not (position := self.roles.position) or not (angle := position.angles.get(role.attribute.name)):
            return role
        frame = None if position.frame == ICRS else str(position.frame)
        return replace(role, form=angle.form, parts=angle.parts, frame=frame)

    def _role_attribute(self, role: str, converted: bool) -> Attribute:
        return (
            ROLES[role]
            if converted
            else replace(ROLES[role], type=self.attributes[self.roles.assigned[role].column].type)
        )


def _free(name: str, used: Mapping[str, Attribute]) -> str:
    return _free(name + _SET_ASIDE, used) if name in used else name
