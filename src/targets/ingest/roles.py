"""Which columns hold positions, redshifts, parallaxes and proper motions, and how to bring them to our units."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from targets.columns import FLOAT, Attribute, Column
from targets.errors import TargetsError, suggestion
from targets.ingest.frames import ICRS, Frame
from targets.ingest.guessing import column_named, guess
from targets.ingest.positions import POSITION, Candidates, Position
from targets.ingest.units import refusal, role_factor

ROLES = {
    "ra": Attribute("ra", FLOAT, "deg", "pos.eq.ra;meta.main", "Right ascension (ICRS)"),
    "dec": Attribute("dec", FLOAT, "deg", "pos.eq.dec;meta.main", "Declination (ICRS)"),
    "redshift": Attribute("redshift", FLOAT, None, "src.redshift", "Redshift"),
    "parallax": Attribute("parallax", FLOAT, "mas", "pos.parallax", "Parallax"),
    "parallax_error": Attribute("parallax_error", FLOAT, "mas", "stat.error;pos.parallax", "Error of the parallax"),
    "pmra": Attribute("pmra", FLOAT, "mas / yr", "pos.pm;pos.eq.ra", "Proper motion in RA, times cos(dec)"),
    "pmdec": Attribute("pmdec", FLOAT, "mas / yr", "pos.pm;pos.eq.dec", "Proper motion in Dec"),
}


@dataclass(frozen=True)
class Assignment:
    column: str
    factor: float  # to the role's unit
    worked_out: bool = False  # from text, several columns or another frame, as the rows are read

    def convert(self, role: str, column: Column) -> Column:
        """The column itself where it is right as it stands."""
        if self.factor != 1:
            column = Column.of(column.cast(FLOAT).values * self.factor)
        if role == "ra" and (
            np.fmin.reduce(column.values, initial=0) < 0 or np.fmax.reduce(column.values, initial=0) >= 360
        ):
            values = column.cast(FLOAT).values
            with np.errstate(invalid="ignore"):
                return Column.of(np.where(np.abs(values) <= 360, values % 360 % 360, values))
        return column


@dataclass
class Roles:
    assigned: dict[str, Assignment] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    position: Position | None = None


def assign_roles(
    attributes: Mapping[str, Attribute],
    given: Mapping[str, Any],
    candidates: Candidates,
    frame: Frame | None,
    settled: Position | None = None,
) -> Roles:
    """From `given`, else from UCDs, else from unmistakable names. None in `given` means that no column has it.

    `settled` is the position of a catalog that these rows are appended to.
    """
    for role in given.keys() - ROLES.keys():
        raise TargetsError(f"no role {role!r}{suggestion(str(role), ROLES)}")
    others = [role for role in ROLES if role not in POSITION]
    chosen = {
        role: column_named(given[role], attributes, f"the role {role}")
        for role in others
        if given.get(role) is not None
    }
    roles, taken = Roles(), set(chosen.values())
    roles.position = position = settled or candidates.position(given, taken, frame, roles.notes)
    for role, angle in position.angles.items() if position else ():
        plain = position is not None and position.is_plain
        roles.assigned[role] = Assignment(angle.attribute.name, angle.factor if plain else 1, not plain)
        taken.add(angle.attribute.name)
    free = [each for name, each in attributes.items() if name not in taken and not re.search("(?i)19[05]0|fk4", name)]
    for role in others:
        if role in chosen:
            roles.assigned[role] = _assignment(role, attributes[chosen[role]])
        elif role not in given:
            try:
                if found := guess(role, free):
                    own = frame or candidates.frames[found.name] or (position.frame if position else None)
                    _require_icrs(role, found, own)
                    roles.assigned[role] = _assignment(role, found)
            except TargetsError as doubt:
                roles.notes.append(str(doubt))
    return roles


def _require_icrs(role: str, attribute: Attribute, frame: Frame | None) -> None:
    if role in ("pmra", "pmdec") and frame and frame.is_equatorial and frame != ICRS:
        raise refusal(attribute, role, f"it seems to be in {frame}, and only positions are converted to ICRS")


def _assignment(role: str, attribute: Attribute) -> Assignment:
    return Assignment(attribute.name, role_factor(attribute, role, ROLES[role].unit or ""))
