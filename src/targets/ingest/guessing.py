"""Knowing a column by its UCD or by an unmistakable name."""

import re
from collections.abc import Callable, Mapping

from targets.columns import Attribute
from targets.errors import TargetsError, suggestion
from targets.ingest.frames import OLD_EQUINOX, plain_name
from targets.ingest.units import DMS, HMS

_UCDS = {
    "ra": r"pos\.eq\.ra|pos_eq_ra(_main)?",
    "dec": r"pos\.eq\.dec|pos_eq_dec(_main)?",
    "glon": r"pos\.galactic\.lon|pos_gal_lon",
    "glat": r"pos\.galactic\.lat|pos_gal_lat",
    "redshift": r"src\.redshift(\.phot)?|redshift(_hc|_phot)?",
    "parallax": r"pos\.parallax(\.trig)?|pos_parlx(_trig)?",
    "parallax_error": r"stat\.error;pos\.parallax(\.trig)?",
    "pmra": r"pos\.pm;pos\.eq\.ra|pos_eq_pmra",
    "pmdec": r"pos\.pm;pos\.eq\.dec|pos_eq_pmdec",
}
# A heading such as "Decl. (J2000)" or "RA [hours]"
_EQUINOX = rf"(?:icrs|j?2000|{OLD_EQUINOX})?"
_UNITS = {"deg": "deg|degrees?", "rad": "rad|radians?", "h": "h|hrs?|hours?", HMS: "hms|hhmmss+", DMS: "dms|ddmmss+"}
_STEMS = {"ra": "ra|rightascension", "dec": "de|decl?|declination"}
_HEADINGS = {role: f"(?:{stem}){_EQUINOX}({'|'.join(_UNITS.values())})?{_EQUINOX}" for role, stem in _STEMS.items()}
# Without case or punctuation, best first. Never `z`: in SDSS that is a magnitude.
_NAMES = {
    "ra": "ra raicrs raj2000 ra2000 radeg alphaj2000 alphawinj2000 rightascension "
    "coordra ramean raj raj2000deg rarad rahms rahours rahour rahr rah "
    f"{_HEADINGS['ra']} targetra",
    "dec": "dec deicrs decicrs dej2000 decj2000 dec2000 dedeg decdeg deltaj2000 deltawinj2000 declination decl de "
    "coorddec decmean decj de2000 dej2000deg decj2000deg decrad derad decdms dedms decd "
    f"{_HEADINGS['dec']} targetdec",
    "glon": "glon glondeg gall gallon gallong galacticlongitude lii",
    "glat": "glat glatdeg galb gallat galacticlatitude bii",
    "redshift": "redshift redshiftz",
    "parallax": "parallax plx",
    "parallax_error": "parallaxerror parallaxerr eplx plxerr",
    "pmra": "pmra pmracosdec",
    "pmdec": "pmdec pmde",
}


def unit_in_name(name: str) -> str | None:
    """That of a position, unless it is degrees."""
    found = re.fullmatch("|".join(_HEADINGS.values()), plain_name(name))
    word = (found[1] or found[2] or "") if found else ""
    return next((unit for unit, words in _UNITS.items() if unit != "deg" and re.fullmatch(words, word)), None)


def column_named(name: str, attributes: Mapping[str, Attribute], purpose: str) -> str:
    alike = [known for known in attributes if known.casefold() == str(name).casefold()]
    if name in alike or len(alike) == 1:
        return name if name in alike else alike[0]
    raise TargetsError(f"no column {name!r} for {purpose}{suggestion(str(name), attributes)}")


def guess(meaning: str, attributes: list[Attribute], spelled: Callable[[str], str] = plain_name) -> Attribute | None:
    """The one column with this meaning, if any. `spelled` gives a column's name as the lists above would have it."""

    names = list(map(re.compile, _NAMES[meaning].split()))

    def by_name(candidates: list[Attribute]) -> list[Attribute]:
        spellings = [(spelled(each.name), each) for each in candidates]
        named = ([each for own, each in spellings if name.fullmatch(own)] for name in names)
        best = next(filter(None, named), [])
        return [each for each in best if each.name == meaning] or best

    ucd = re.compile(f"({_UCDS[meaning]})(;meta.main)?")
    found = [each for each in attributes if ucd.fullmatch((each.ucd or "").lower().replace(" ", ""))]
    found = [each for each in found if not each.type.is_text] or found
    found = [each for each in found if "main" in (each.ucd or "").lower()] or found
    found = by_name(found) or found or by_name([a for a in attributes if not a.type.is_text]) or by_name(attributes)
    if len(found) > 1:
        role = {"glon": "ra", "glat": "dec"}.get(meaning, meaning)
        raise TargetsError(f"{' or '.join(repr(a.name) for a in found)} could have the role {role}; choose in roles")
    return found[0] if found else None
