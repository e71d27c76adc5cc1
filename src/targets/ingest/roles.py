"""Which columns hold positions, redshifts, parallaxes and proper motions, and how to bring them to our units."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from targets.columns import FLOAT, Attribute, Column
from targets.errors import TargetsError, suggestion

ROLES = {
    "ra": Attribute("ra", FLOAT, "deg", "pos.eq.ra;meta.main", "Right ascension (ICRS)"),
    "dec": Attribute("dec", FLOAT, "deg", "pos.eq.dec;meta.main", "Declination (ICRS)"),
    "redshift": Attribute("redshift", FLOAT, None, "src.redshift", "Redshift"),
    "parallax": Attribute("parallax", FLOAT, "mas", "pos.parallax", "Parallax"),
    "parallax_error": Attribute("parallax_error", FLOAT, "mas", "stat.error;pos.parallax", "Error of the parallax"),
    "pmra": Attribute("pmra", FLOAT, "mas / yr", "pos.pm;pos.eq.ra", "Proper motion in RA, times cos(dec)"),
    "pmdec": Attribute("pmdec", FLOAT, "mas / yr", "pos.pm;pos.eq.dec", "Proper motion in Dec"),
}
_UCDS = {
    "ra": r"pos\.eq\.ra|pos_eq_ra(_main)?",
    "dec": r"pos\.eq\.dec|pos_eq_dec(_main)?",
    "redshift": r"src\.redshift(\.phot)?|redshift(_hc|_phot)?",
    "parallax": r"pos\.parallax(\.trig)?|pos_parlx(_trig)?",
    "parallax_error": r"stat\.error;pos\.parallax(\.trig)?",
    "pmra": r"pos\.pm;pos\.eq\.ra|pos_eq_pmra",
    "pmdec": r"pos\.pm;pos\.eq\.dec|pos_eq_pmdec",
}
# Without case or punctuation, best first. Never `z`: in SDSS that is a magnitude.
_NAMES = {
    "ra": "ra raicrs raj2000 ra2000 radeg alphaj2000 alphawinj2000 rightascension",
    "dec": "dec deicrs decicrs dej2000 decj2000 dec2000 dedeg decdeg deltaj2000 deltawinj2000 declination decl de",
    "redshift": "redshift",
    "parallax": "parallax plx",
    "parallax_error": "parallaxerror parallaxerr eplx plxerr",
    "pmra": "pmra pmracosdec",
    "pmdec": "pmdec pmde",
}
_SPELLINGS = {"degree": "deg", "degrees": "deg", "radian": "rad", "radians": "rad", "masyr-1": "mas/yr"}
_SPELLINGS |= {"mas.yr**-1": "mas/yr", "mas.yr-1": "mas/yr", "mas/year": "mas/yr", "-": "", "---": "", "none": ""}
_HOURS = ("h", "hr", "hour", "hours")


@dataclass(frozen=True)
class Assignment:
    column: str
    factor: float  # to the role's unit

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


def assign_roles(attributes: Mapping[str, Attribute], given: Mapping[str, str | None]) -> Roles:
    """From `given`, else from UCDs, else from unmistakable names. None in `given` means that no column has it."""
    for role in given.keys() - ROLES.keys():
        raise TargetsError(f"no role {role!r}{suggestion(str(role), ROLES)}")
    roles = Roles()
    chosen = {
        role: column_named(name, attributes, f"the role {role}") for role, name in given.items() if name is not None
    }
    for role in ROLES:
        if role in chosen:
            roles.assigned[role] = _assignment(role, attributes[chosen[role]])
        elif role not in given:
            free = [attribute for attribute in attributes.values() if attribute.name not in chosen.values()]
            try:
                if guess := _guess(role, free):
                    roles.assigned[role] = _assignment(role, guess)
            except TargetsError as doubt:
                roles.notes.append(str(doubt))
    for role, partner in (("ra", "dec"), ("dec", "ra")):
        if role in roles.assigned and partner not in roles.assigned:
            if role in chosen:
                raise TargetsError(f"a position needs the role {partner} as well; name its column in roles")
            del roles.assigned[role]
    return roles


def column_named(name: str, attributes: Mapping[str, Attribute], purpose: str) -> str:
    alike = [known for known in attributes if known.casefold() == str(name).casefold()]
    if name in alike or len(alike) == 1:
        return name if name in alike else alike[0]
    raise TargetsError(f"no column {name!r} for {purpose}{suggestion(str(name), attributes)}")


def _guess(role: str, attributes: list[Attribute]) -> Attribute | None:
    names = _NAMES[role].split()
    usable = [each for each in attributes if not re.search("19[05]0|fk4", each.name.lower())]

    def by_name(candidates: list[Attribute]) -> list[Attribute]:
        named = ([a for a in candidates if re.sub(r"[\W_]", "", a.name.lower()) == name] for name in names)
        best = next(filter(None, named), [])
        return [each for each in best if each.name == role] or best

    found = [a for a in usable if re.fullmatch(f"({_UCDS[role]})(;meta.main)?", (a.ucd or "").lower().replace(" ", ""))]
    found = [each for each in found if not each.type.is_text] or found
    found = [each for each in found if "main" in (each.ucd or "").lower()] or found
    found = by_name(found) or found or by_name([a for a in usable if not a.type.is_text]) or by_name(usable)
    if len(found) > 1:
        raise TargetsError(f"{' or '.join(repr(a.name) for a in found)} could have the role {role}; choose in roles")
    return found[0] if found else None


def _assignment(role: str, attribute: Attribute) -> Assignment:
    wanted, refusal = ROLES[role].unit or "", f"{attribute.name!r} cannot have the role {role}"
    if attribute.type.width is not None or not (attribute.type.is_float or attribute.type.is_integer):
        raise TargetsError(f"{refusal}: it holds {attribute.type}, and not one number a row")
    plain = (attribute.unit or "").replace(" ", "").lower()
    plain = _SPELLINGS.get(plain, plain)
    if plain in ("", wanted.replace(" ", "")):
        return Assignment(attribute.name, 1)
    if role == "ra" and plain in _HOURS:
        return Assignment(attribute.name, 15)
    from astropy import units

    for spelling, dialect in ((attribute.unit, "generic"), (attribute.unit, "cds"), (plain, "generic")):
        unit = units.Unit(spelling, format=dialect, parse_strict="silent")
        if unit.is_equivalent(wanted):
            return Assignment(attribute.name, float(unit.to(wanted)))
    if plain == "redshift" == role:
        return Assignment(attribute.name, 1)
    raise TargetsError(f"{refusal}: its unit {attribute.unit!r} does not convert to {wanted or 'a number'}; see units=")
