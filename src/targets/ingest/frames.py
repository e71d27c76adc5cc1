"""The coordinate system that a column is in, and the way from it to ICRS."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from targets.columns import Array, Attribute
from targets.errors import TargetsError
from targets.ingest.units import plain_unit

_SYSTEMS = {
    "icrs": "ICRS",
    "fk5": "FK5",
    "fk4": "FK4",
    "fk4noeterms": "FK4NoETerms",
    "galactic": "Galactic",
    "supergalactic": "Supergalactic",
    "ecliptic": "Ecliptic",
}
_SPELLINGS = {"icrf": "icrs", "eqfk5": "fk5", "eqfk4": "fk4", "fk4noe": "fk4noeterms", "eclfk5": "ecliptic"}
_EQUINOXES = {"fk5": "J2000", "fk4": "B1950", "fk4noeterms": "B1950", "ecliptic": "J2000"}
_BY_UCD = {"galactic": "pos.gal", "supergalactic": "pos.supergal|pos_sg", "ecliptic": "pos.ec"}
_GALACTIC_NAME = r"(gal|galactic)(l|b|lon|long|longitude|lat|latitude)|g(lon|lat).*|[lb]ii|coord\dgal.*"
_FAMOUS_EPOCHS = (1991.25, 2015, 2015.5, 2016, 2017.5)  # of Hipparcos and Gaia
_OLD_YEARS = "1950|1900|1875|1855"
# A year with J, other than these, is as often an epoch: Gaia's J2015.5.
OLD_EQUINOX = rf"b\d{{4}}|j?(?:{_OLD_YEARS})(?!\d)|fk4"
_MENTION = r"equinox\W*([bj]?\d{4}(?:\.\d+)?)|\b(icr[sf]|j?2000|b\d{4}|fk4)\b"
_PLAIN_WORDS = (
    r"([\W\d]|\b(right|ascension|declination|ra|dec?|(hour|degree|(arc)?(minute|second))s?|deg|arcmin|arcsec"
    r"|sign|decimal|position|epoch|of|the|for|at|in|[bj](?=\d))(?![a-z]))*"
)
_EPOCH = r"\bep(och)?\W*[bj]?\d{4}"


@dataclass(frozen=True)
class Frame:
    system: str
    equinox: str | None = None

    @staticmethod
    def of(system: str | None, equinox: str | None = None) -> "Frame":
        """With one of the two missing, as the FITS standard has it: FK4 goes with years before 1984."""
        year = year_of(equinox)
        if equinox and year is None:
            return Frame(f"{system or ''} {equinox}".strip())
        letter = (equinox or " ")[0].upper()
        if not system:
            system = "fk4" if letter == "B" or (letter != "J" and year is not None and year < 1984) else "fk5"
        system = plain_name(system)
        system = _SPELLINGS.get(system, system)
        if system not in _EQUINOXES:
            return Frame(system)
        usual = _EQUINOXES[system]
        found = Frame(system, usual if year is None else f"{letter if letter in 'BJ' else usual[0]}{year:.10g}")
        # They differ by 0.03 arcsec at most, and catalogs in ICRS are commonly labelled J2000.
        return ICRS if found == Frame("fk5", "J2000") else found

    @staticmethod
    def named(text: object) -> "Frame":
        """From such as "galactic", "B1950" or "FK5 J1975"."""
        words = re.fullmatch(r"(?i)\s*([a-z]{2}[\w-]*?)?(?:(?:^|\s+)([bj]?\d{4}(?:\.\d*)?))?\s*", str(text))
        if not words or not any(words.groups()) or not (frame := Frame.of(*words.groups())).is_known:
            raise TargetsError(
                f"frame is 'icrs', 'galactic', 'supergalactic', 'ecliptic', or such as 'B1950' or 'FK5 J1975', "
                f"not {text!r}"
            )
        return frame

    @property
    def is_known(self) -> bool:
        return self.system in _SYSTEMS

    @property
    def is_equatorial(self) -> bool:
        return self.system not in _BY_UCD

    def to_icrs(self, longitude: Array, latitude: Array, epoch: float | None) -> tuple[Array, Array]:
        """In degrees. FK4 turns slowly, so it needs the year of observation, which is else that of its equinox."""
        from astropy.coordinates import SkyCoord
        from astropy.time import Time

        details = {"equinox": self.equinox} if self.equinox else {}
        if epoch is not None and self.system.startswith("fk4"):
            details["obstime"] = Time(epoch, format="byear")
        system = "barycentricmeanecliptic" if self.system == "ecliptic" else self.system
        ra, dec = np.full((2, len(longitude)), np.nan)
        placed = ~np.isnan(longitude + latitude)
        icrs = SkyCoord(longitude[placed], latitude[placed], unit="deg", frame=system, **details).icrs.spherical
        ra[placed], dec[placed] = icrs.lon.deg, icrs.lat.deg
        return ra, dec

    def __str__(self) -> str:
        return f"{_SYSTEMS.get(self.system, self.system)} {self.equinox or ''}".strip()


ICRS, GALACTIC = Frame("icrs"), Frame("galactic")


def year_of(text: str | None) -> float | None:
    found = re.fullmatch(r"(?i)\s*[bj]?\s*([12]\d{3}(?:\.\d*)?)\s*", text or "")
    return float(found[1]) if found else None


def frame_in_name(name: str) -> Frame | None:
    plain = plain_name(name)
    if re.fullmatch(_GALACTIC_NAME, plain):
        return GALACTIC
    found = re.search(f"icrs|j?2000|{OLD_EQUINOX}", plain)
    return _mentioned(found[0]) if found else None


def declared_frame(attribute: Attribute, declared: Mapping[str, str]) -> Frame | None:
    """What is said of this column comes before the file's frame, which may be meant for other columns."""
    for system, start in _BY_UCD.items():
        if re.match(start, (attribute.ucd or "").lower()):
            return Frame.of(system, declared.get("equinox"))
    if attribute.name.lower() in ("l", "b") and plain_unit(attribute.unit) in ("deg", "rad"):
        return GALACTIC  # without the unit, `b` is as likely a magnitude or an axis
    own = frame_in_name(attribute.name) or _frame_in_words((attribute.description or "").lower())
    if "frame" not in declared and "equinox" not in declared:
        return own
    frame = Frame.of(declared.get("frame"), declared.get("equinox"))
    if frame.system == "fk5" and year_of(frame.equinox) in _FAMOUS_EPOCHS:
        frame = Frame(f"equinox {frame.equinox}, which may be meant as an epoch")
    # The file's words are the more exact where they agree: 1950 may be J1950.
    agrees = own is None or not own.is_known or (own.equinox and year_of(own.equinox) == year_of(frame.equinox))
    return frame if agrees else own


def _frame_in_words(text: str) -> Frame | None:
    if found := re.search(_MENTION, re.sub(_EPOCH, "", text)):
        return _mentioned(found[1] or found[2])
    if not (found := re.search(rf"\b[bj]?({_OLD_YEARS})\b", text)):
        return None
    # A bare year, or "epoch 1950", used to mean the equinox. Among other words it may date a plate or a paper.
    return _mentioned(found[0]) if re.fullmatch(_PLAIN_WORDS, text) else Frame(text)


def _mentioned(word: str) -> Frame:
    return Frame.of(None, word) if year_of(word) else Frame.of(word)


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
