"""How files spell the frames, equinoxes and epochs of positions."""

import re

import pyarrow as pa

from targets.formats.arrays import declarations, with_declarations

_FRAMES = {
    "eq_fk5": "fk5",
    "eq_fk4": "fk4",
    "fk4-no-e": "fk4noeterms",
    "ecl_fk5": "ecliptic",
    "ecl_fk4": "ecliptic",
    "galactic_ii": "galactic",
    "super_galactic": "supergalactic",
}


def declared_frame(system: object = None, equinox: object = None, epoch: object = None) -> dict[str, str]:
    """Field metadata from what FITS, VOTable or astropy says. An equinox alone implies a frame, as in FITS."""
    name, since, when = str(system or "").strip().lower(), _year(equinox), _year(epoch)
    if name == "ecl_fk4":
        since = since or "B1950"
    if since and not name:
        name = "fk4" if float(since.lstrip("BJ")) < 1984 and not since.startswith("J") else "fk5"
    frame = _FRAMES.get(name, name)
    if frame == "icrs" or frame.endswith("galactic"):
        since = None
    prefix = "B" if "fk4" in name else "J"
    known = {"frame": frame, "equinox": _prefixed(since, prefix), "epoch": _prefixed(when, prefix)}
    return {key: value for key, value in known.items() if value}


def with_table_frame(field: pa.Field, frame: dict[str, str]) -> pa.Field:
    """A frame that is declared for a whole table goes to the columns that do not speak of another."""
    said = f"{field.name} {declarations(field).get('ucd', '')}".lower()
    if "fk4" in frame.get("frame", "") or frame.get("equinox", "J2000") != "J2000":
        if re.search("2000|icrs", said):
            return field
    elif re.search("19[05]0|fk4", said):
        return field
    is_equatorial = re.match("icrs|fk", frame.get("frame", "icrs"))
    others = r"pos[._](super)?gal|pos[._]ec|^[ge]l(on|at)|^[lb] " if is_equatorial else r"pos[._]eq|^_?(ra|de)"
    return field if re.search(others, said) else with_declarations(field, **frame)


def _year(given: object) -> str | None:
    found = re.fullmatch(r"([BJ]?)(\d{4}(\.\d*)?)", str(given).strip().upper())
    return f"{found[1]}{float(found[2]):.10g}" if found else None


def _prefixed(year: str | None, prefix: str) -> str | None:
    return prefix + year if year and year[0].isdigit() else year
