"""What writers say above the rows: units in each format's spelling, and the Target's recipe."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pyarrow as pa

from targets.formats.arrays import (
    declarations,
    described,
)

_PLAIN_UNITS = ("deg", "rad", "arcmin", "arcsec", "mas", "mag", "pc", "kpc", "Mpc", "yr", "d", "s", "Jy", "K")


def recipe_lines(schema: pa.Schema) -> list[str]:
    return str((schema.metadata or {}).get(b"recipe", b"").decode()).splitlines()


def printable(text: str) -> str:
    """In printable ASCII, with anything else as its Python escape."""
    return re.sub("[^ -~]", lambda found: found[0].encode("unicode_escape").decode(), text)


def parsed_unit(text: str, dialects: Iterable[str] = ("generic", "cds")) -> Any:
    """None if astropy does not know it."""
    from astropy import units

    with warnings.catch_warnings(action="ignore"):
        for dialect in dialects:
            with suppress(ValueError, TypeError):
                return units.Unit(text, format=dialect)
    return None


@lru_cache(maxsize=1024)
def spelled_unit(text: str, dialect: str) -> str:
    """As one of astropy's unit formats has it. A unit that astropy or the format does not know stays as it is."""
    if text in _PLAIN_UNITS or (unit := parsed_unit(text)) is None:  # the first saves importing astropy
        return text
    for spelling in (text, text.replace(" / ", "/")):
        if parsed_unit(spelling, [dialect]) == unit:
            return spelling
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, TypeError):
        return str(unit.to_string(dialect)) or text
    return text


def in_dialect(field: pa.Field, dialect: str) -> pa.Field:
    known = declarations(field)
    unit = spelled_unit(known["unit"], dialect) if "unit" in known else None
    return described(field.name, field.type, **known | {"unit": unit})
