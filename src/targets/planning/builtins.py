"""The definitions that every catalog with the right roles has. They read roles and each other, never a column."""

from collections.abc import Mapping
from functools import cache

from targets.columns import FLOAT, INTEGER, Attribute
from targets.errors import TargetsError
from targets.expressions.parser import parse
from targets.expressions.tree import Call, Name, substitute
from targets.model.definitions import NEIGHBOURS, Builtin, Calculator, Definition, Formula
from targets.model.parameters import Required, Value

DEFAULT_COSMOLOGY = "Planck18"
ABSOLUTE = "abs_"
# Each needs one of its roles
ROLES = {
    "comoving_distance": ("redshift",),
    "luminosity_distance": ("redshift",),
    "distance_modulus": ("redshift", "parallax"),
    "distance": ("parallax",),
    "gal_l": ("ra",),
    "gal_b": ("ra",),
    "neighbour_count": ("ra",),
    "neighbour_distance": ("ra",),
}
NEIGHBOUR_RADIUS = "neighbour_radius_arcsec"
_NEIGHBOURLY: dict[str, tuple[Attribute, dict[str, Value]]] = {
    "neighbour_count": (
        Attribute("neighbour_count", INTEGER, None, "meta.number", "Other sources within the radius"),
        {},
    ),
    "neighbour_distance": (
        Attribute(
            "neighbour_distance", FLOAT, "arcsec", "pos.angDistance", "To the nth nearest source within the radius"
        ),
        {"neighbour_rank": 1},
    ),
}
_MODULUS = Attribute("distance_modulus", FLOAT, "mag", "phot.mag.distMod", "Distance modulus")
# With both roles, this stands above the modulus that `distance_from` picks.
CHOSEN_MODULUS = Formula(
    provides=(_MODULUS,), defaults=(("distance_from", Required()),), expression=Name("distance_modulus", "builtin")
)


def available(roles: Mapping[str, str]) -> list[str]:
    return [name for name, needed in ROLES.items() if any(role in roles for role in needed)]


def role_for(name: str, roles: Mapping[str, str], distance_from: Value) -> str:
    """The role that a built-in is derived from in this catalog."""
    held = [role for role in ROLES[name] if role in roles]
    if not held:
        wanted = " or ".join(ROLES[name])
        example = dict.fromkeys(("ra", "dec") if wanted == "ra" else ROLES[name][:1], "COLUMN")
        raise TargetsError(f"{name!r} needs the role {wanted}, which no column has; ingest with roles={example}")
    if name != "distance_modulus" or (distance_from is None and len(held) == 1):
        return held[0]
    choices = " or ".join(map(repr, held))
    if distance_from is None:
        raise TargetsError(f"this catalog has redshifts and parallaxes; set the parameter distance_from to {choices}")
    if distance_from not in held:
        raise TargetsError(f"distance_from can be {choices} for this catalog, not {distance_from!r}")
    return str(distance_from)


@cache
def definition(name: str, role: str) -> Definition:
    if name in _NEIGHBOURLY:
        attribute, own = _NEIGHBOURLY[name]
        return Calculator(
            name=name,
            code=Builtin(name),
            provides=(attribute,),
            defaults=((NEIGHBOUR_RADIUS, Required()), *own.items()),
            inputs=(),
            positional=(NEIGHBOURS,),
            keywords=tuple(own),
            scope="neighbours",
            radius_arcsec=NEIGHBOUR_RADIUS,
        )
    if role == "ra":
        longitude = Attribute("gal_l", FLOAT, "deg", "pos.galactic.lon", "Galactic longitude")
        latitude = Attribute("gal_b", FLOAT, "deg", "pos.galactic.lat", "Galactic latitude")
        return _calculator("galactic", (longitude, latitude), ("ra", "dec"))
    if role == "redshift":
        words = name.replace("_", " ").capitalize()
        attribute = _MODULUS if name == _MODULUS.name else Attribute(name, FLOAT, "Mpc", "pos.distance", words)
        return _calculator(name, (attribute,), ("redshift",), cosmology=DEFAULT_COSMOLOGY)
    if name == "distance":
        attribute = Attribute(name, FLOAT, "pc", "pos.distance", "The inverse of the parallax less its zero point")
        text = "CASE WHEN parallax - parallax_zero_point_mas > 0 THEN 1000 / (parallax - parallax_zero_point_mas) END"
        return _formula(attribute, text, Name("parallax", "role"), parallax_zero_point_mas=0.0)
    return _formula(_MODULUS, "5 * log10(distance) - 5", Name("distance", "builtin"))


def absolute_magnitude(magnitude: Attribute) -> Formula:
    unit = (magnitude.unit or "mag").strip("'\" ").lower()
    if unit not in ("mag", "mags", "magnitude", "magnitudes", "mag(ab)", "mag(st)", "abmag", "stmag", "vegamag"):
        raise TargetsError(
            f"{ABSOLUTE}{magnitude.name} needs a magnitude, and {magnitude.name!r} is in {magnitude.unit}"
        )
    description = f"Absolute magnitude, {magnitude.name} - distance_modulus, with no extinction or K-correction"
    return Formula(
        provides=(Attribute(ABSOLUTE + magnitude.name, unit="mag", ucd="phys.magAbs", description=description),),
        expression=Call("-", (Name(magnitude.name, "quoted"), Name("distance_modulus", "builtin"))),
    )


def _calculator(name: str, provides: tuple[Attribute, ...], roles: tuple[str, ...], **defaults: Value) -> Calculator:
    return Calculator(
        name=name,
        code=Builtin(name),
        provides=provides,
        defaults=tuple(defaults.items()),
        inputs=tuple((role, Name(role, "role")) for role in roles),
        positional=roles,
        keywords=tuple(defaults),
    )


def _formula(attribute: Attribute, text: str, reads: Name, **defaults: Value) -> Formula:
    expression = substitute(parse(text), lambda leaf: reads if leaf == Name(reads.text) else leaf)
    return Formula(provides=(attribute,), defaults=tuple(defaults.items()), expression=expression)
