"""One coordinate of a position: how it is written, and its values in degrees."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from targets.columns import FLOAT, Array, Attribute, Column
from targets.errors import TargetsError
from targets.ingest import sexagesimal
from targets.ingest.guessing import unit_in_name
from targets.ingest.sample import Sample
from targets.ingest.splits import Parts, joined
from targets.ingest.units import DMS, HMS, factor, plain_unit, refusal, role_factor

# The forms of a column that holds both angles. A plain number in it is in degrees.
_PAIR_IN_HOURS, _PAIR_IN_DEGREES = f"{HMS} {DMS}", f"{DMS} {DMS}"
_RUBINS = ("coord_ra", "coord_dec")


@dataclass(frozen=True)
class Angle:
    role: str
    attribute: Attribute
    form: str | None = None  # its unit, where it is text or where its name or its values had to tell
    parts: Parts = ()

    @property
    def is_plain(self) -> bool:
        """Whether a factor is all that it needs."""
        return not (self.parts or self.attribute.type.is_text)

    @property
    def is_assumed_in_degrees(self) -> bool:
        return not (self.parts or plain_unit(self.attribute.unit)) and self.form in (None, "deg")

    @property
    def factor(self) -> float:
        if self.form is None:
            return role_factor(self.attribute, self.role, "deg")
        return {HMS: 15, "h": 15, DMS: 1}.get(self.form) or factor(self.form, "deg") or 1

    @property
    def _is_half(self) -> bool:
        return self.form in (_PAIR_IN_HOURS, _PAIR_IN_DEGREES)

    def degrees(self, columns: Mapping[str, Column], first_row: int | None) -> Array:
        """A faulty cell is an error if the rows' numbers are known, and else NaN."""
        name = self.attribute.name
        with np.errstate(invalid="ignore"):
            if self.parts:
                degrees, faults = joined(self.parts, columns, self.role == "dec")
            elif self._is_half:
                degrees, faults = self._from_pair(columns[name])
            elif self.attribute.type.is_text:
                degrees, faults = self._from_text(columns[name])
            else:
                degrees, faults = columns[name].cast(FLOAT).values * self.factor, []
        limit = limit_of(self.role)
        faults.append((name, np.abs(degrees) > limit, f"which puts it outside -{limit} to {limit} deg"))
        for column, rows, cause in faults:
            if rows.any() and first_row is not None:
                row = int(rows.argmax())
                cell = columns[column].take(slice(row, row + 1)).to_arrow()[0].as_py()
                raise TargetsError(
                    f"{column!r} has the role {self.role}, and row {first_row + row} (from 0) holds {cell!r:.60}, "
                    f"{cause}; declare it with nulls= if it stands for no value, or set units= or roles="
                )
            degrees[rows] = np.nan
        return degrees

    def _from_pair(self, column: Column) -> tuple[Array, list[tuple[str, Array, str]]]:
        values, kinds = sexagesimal.read_angles(sexagesimal.half_of_pair(column.values, self.role))
        hours = kinds == sexagesimal.HOURS
        unreadable = (kinds == sexagesimal.UNREADABLE) | (hours & (self.role == "dec"))
        hours |= (kinds == sexagesimal.UNMARKED) & (self.role == "ra" and self.form == _PAIR_IN_HOURS)
        return np.where(hours, values * 15, values), [(self.attribute.name, unreadable, "which is no pair of angles")]

    def _from_text(self, column: Column) -> tuple[Array, list[tuple[str, Array, str]]]:
        name, (values, kinds) = self.attribute.name, sexagesimal.read_angles(column.values)
        scales = np.full(sexagesimal.DEGREES + 1, float(self.factor))
        scales[[sexagesimal.HOURS, sexagesimal.DEGREES]] = 15, 1
        unreadable, doubtful = kinds == sexagesimal.UNREADABLE, np.zeros(len(kinds), bool)
        if self.role == "dec":
            unreadable |= kinds == sexagesimal.HOURS
        if self.form not in (HMS, DMS):
            doubtful = kinds == sexagesimal.UNMARKED
        elif self.form == HMS:
            doubtful = (kinds == sexagesimal.UNMARKED) & (values > 24)
            doubtful |= (kinds == sexagesimal.NUMBER) & (plain_unit(self.attribute.unit) not in (HMS, "h"))
        unlike = "which may be in hours or in degrees, since other rows are written otherwise"
        return values * scales[kinds], [(name, unreadable, "which is no angle"), (name, doubtful, unlike)]


def limit_of(role: str) -> int:
    return 360 if role == "ra" else 90


def half_of(role: str, attribute: Attribute, *, hours: bool) -> Angle:
    """One of the two angles in a column of text."""
    if not attribute.type.is_text:
        raise refusal(attribute, role, "only text can hold both ra and dec; name a column for each")
    return Angle(role, attribute, _PAIR_IN_HOURS if hours else _PAIR_IN_DEGREES)


def angle_of(role: str, attribute: Attribute, sample: Sample, *, hours: bool, guessed: bool) -> Angle:
    """`hours` says that sexagesimal text is in hours by custom, as right ascension is."""
    unit = plain_unit(attribute.unit)
    told = None if unit else unit_in_name(attribute.name)
    if attribute.type.is_text:
        return Angle(
            role, attribute, _text_form(role, attribute, told or unit, sample()[attribute.name], hours, guessed)
        )
    role_factor(attribute, role, "deg")
    if told in (HMS, DMS):
        raise refusal(attribute, role, f"it holds numbers, and its name says {told}; see units=")
    if not unit and attribute.name in _RUBINS and _fit_radians(sample):
        told = "rad"  # in Rubin's own tables; its data releases have degrees under the same names
    return Angle(role, attribute, told)


def _fit_radians(sample: Sample) -> bool:
    columns = [sample().get(name) for name in _RUBINS]
    return all(
        each is not None and each.type.is_float and not (np.abs(each.values) > limit).any()
        for each, limit in zip(columns, (2 * np.pi, np.pi / 2), strict=True)
    )


def _text_form(role: str, attribute: Attribute, unit: str, sample: Column, hours: bool, guessed: bool) -> str:
    values, kinds = sexagesimal.read_angles(sample.values)
    counts = np.bincount(kinds, minlength=sexagesimal.DEGREES + 1)
    readable = counts[sexagesimal.NUMBER :].sum()
    if guessed and readable <= counts[sexagesimal.UNREADABLE] and not sample.null_rows().all():
        raise refusal(attribute, role, "it holds text, and not angles")
    if unit in (HMS, "h"):
        if role == "dec":
            raise refusal(attribute, role, f"its unit {attribute.unit!r} is that of a right ascension; see units=")
        return HMS
    if unit != DMS and factor(unit, "deg") not in (None, 1):
        return unit
    if unit == DMS or not hours:
        return DMS
    unmarked = values[kinds == sexagesimal.UNMARKED]
    if not len(unmarked):
        return "deg" if unit == "deg" or counts[sexagesimal.NUMBER] else HMS
    if np.median(np.abs(unmarked)) > 24:
        return DMS
    if unit == "deg":
        cure = f"say which with units={{{attribute.name!r}: {HMS!r}}} or {DMS!r}"
        raise refusal(attribute, role, f"it is written like hours, and its unit is {attribute.unit!r}; {cure}")
    return HMS
