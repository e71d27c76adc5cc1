"""How files spell the frames, equinoxes and epochs of positions."""

import re

# With "ra" or "dec" after it, this marks the position in a FITS file or VOTable, which may hold several.
ROLE_UTYPE = "targets:"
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


def role_in_utype(utype: object) -> str | None:
    found = re.fullmatch(f"{ROLE_UTYPE}(ra|dec)", str(utype))
    return found[1] if found else None


def _year(given: object) -> str | None:
    found = re.fullmatch(r"([BJ]?)(\d{4}(\.\d*)?)", str(given).strip().upper())
    return f"{found[1]}{float(found[2]):.10g}" if found else None


def _prefixed(year: str | None, prefix: str) -> str | None:
    return prefix + year if year and year[0].isdigit() else year
