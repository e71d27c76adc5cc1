"""Angles that are split over columns, as at CDS: RAh, RAm, RAs and DE-, DEd, DEm, DEs."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pyarrow.compute as pc

from targets.columns import FLOAT, Array, Attribute, Column
from targets.errors import TargetsError
from targets.formats.arrays import is_true
from targets.ingest.sample import Sample
from targets.ingest.sexagesimal import NUMBER, UNREADABLE, read_angles
from targets.ingest.units import plain_unit

# Each column, with the degrees that one of its units is worth. The sign comes first, and is worth 0.
Parts: TypeAlias = tuple[tuple[str, float], ...]
NORTH = "+"  # in place of a sign's column

_STEMS = {"ra": "rah", "de": "decd", "dec": "decd", "glon": "glon", "glat": "glat"}
_HOURS, _DEGREES = ("h", "hh", "hr", "hrs", "hour", "hours"), ("d", "dd", "deg", "degrees")
_SIGNS = ("-", "+", "sign", "sgn")
_MINUTES = dict.fromkeys(("m", "mm", "min", "am", "arcmin"), 1 / 60) | {"dm": 1 / 600}
_SECONDS = dict.fromkeys(("s", "ss", "sec", "as", "arcsec"), 1 / 3600) | {"ds": 1 / 36e3, "cs": 1 / 36e4}
_SECONDS |= {"ms": 1 / 36e5}
_ENDINGS = "|".join(map(re.escape, (*_HOURS, *_DEGREES, *_SIGNS, *_MINUTES, *_SECONDS, "max")))
_NAME = re.compile(rf"({'|'.join(_STEMS)})([bj]?\d{{4}})?({_ENDINGS})([bj]?\d{{4}})?")


def _pieces(name: str) -> tuple[str, str, str] | None:
    """What the column is part of, its equinox, and which part it is."""
    found = _NAME.fullmatch(re.sub(r"[\s_.()]|-(?=[a-z])", "", name.lower()))
    return (_STEMS[found[1]], found[2] or found[4] or "", found[3]) if found else None


def spelled_whole(name: str) -> str:
    """The name under which the split angle that starts with this column is looked for."""
    return (_pieces(name) or ("",))[0]


def splits(attributes: Mapping[str, Attribute], sample: Sample) -> dict[str, Parts]:
    """By the column of hours or degrees."""
    families: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name, attribute in attributes.items():
        if (pieces := _pieces(name)) and attribute.type.width is None:
            families[pieces[:2]].setdefault(pieces[2], name)
    found = {}
    for (stem, _), family in families.items():
        sign, lead, minutes, seconds = (
            next((ending for ending in endings if ending in family), "")
            for endings in (_SIGNS, _HOURS + _DEGREES, _MINUTES, _SECONDS)
        )
        if minutes == "min" and "max" in family:  # a range
            minutes = ""
        if not lead or not (minutes or sign) or (lead in _HOURS and stem != "rah"):
            continue
        leads = numbers(sample()[family[lead]])[0]
        if minutes and lead == "deg" and (leads % 1 > 0).any():  # whole in itself
            continue
        scale = 15 if lead in _HOURS else 1
        shares = {sign: 0, lead: 1, minutes: _MINUTES.get(minutes, 0), minutes and seconds: _SECONDS.get(seconds, 0)}
        found[family[lead]] = tuple(
            (family[ending], float(scale * share)) for ending, share in shares.items() if ending
        )
    return found


def listed_parts(names: list[str], attributes: Mapping[str, Attribute], sample: Sample, hours: bool) -> Parts:
    """From a user's list: a sign or none, hours or degrees, then minutes and seconds."""
    first = names[0]
    signed = len(names) == 4 or first == NORTH or first.lower().endswith(_SIGNS)
    signed = signed or (attributes[first].type.is_text and bool(np.isnan(numbers(sample()[first])[0]).all()))
    sign, rest = (names[:1], names[1:]) if signed else ([], names)
    if not 1 <= len(rest) <= 3 or any(name == NORTH or attributes[name].type.width for name in rest):
        raise TargetsError(f"{names} is not a list of columns for a sign if any, hours or degrees, minutes and seconds")
    scale = 15 if hours and plain_unit(attributes[rest[0]].unit) != "deg" else 1
    return (*((name, 0.0) for name in sign), *((name, scale / 60**place) for place, name in enumerate(rest)))


def numbers(column: Column) -> tuple[Array, Array]:
    """Its values, and which cells are not numbers. A leading zero makes a CSV column text, which keeps -00 too."""
    if not column.type.is_text:
        return column.cast(FLOAT).values, np.zeros(len(column), bool)
    values, kinds = read_angles(column.values)
    return values, (kinds == UNREADABLE) | (kinds > NUMBER)


def joined(
    parts: Parts, columns: Mapping[str, Column], is_latitude: bool
) -> tuple[Array, list[tuple[str, Array, str]]]:
    """Degrees, and the faults: a column, its faulty rows, and the cause. Minutes or seconds may be left out."""
    sign = parts[0][0] if parts[0][1] == 0 else None
    (lead, scale), *finer = parts[sign is not None :]
    leading, unreadable = numbers(columns[lead])
    total, negative, faults = np.abs(leading) * scale, np.signbit(leading), [(lead, unreadable, "which is no number")]
    above, above_worth, fractional = lead, scale, leading % 1 > 0
    for name, worth in finer:
        values, unreadable = numbers(columns[name])
        size = np.nan_to_num(np.abs(values), posinf=np.inf) * worth
        faults += [(name, unreadable | (size > above_worth * (1 + 1e-9)), "which is not from 0 to 60")]
        faults += [(above, fractional & (size > 0), f"which is not whole, though {name!r} follows it")]
        total, negative = total + size, negative | np.signbit(values) & ~np.isnan(values)
        above, above_worth, fractional = name, worth, values % 1 > 0
    if sign is None and is_latitude and columns[lead].type.is_integer:
        doubtful = (leading == 0) & (total > 0)
        if not (doubtful & negative).any():  # else the file puts the sign on the first part that is not 0
            cure = f"roles={{'dec': {[NORTH, *(name for name, _ in parts)]}}}"
            faults += [(lead, doubtful, f"which as an integer has lost its sign (if it is north, give {cure})")]
    elif sign not in (None, NORTH):
        negative = negative | _is_minus(columns[sign])
    return np.where(negative, -total, total), faults


def _is_minus(signs: Column) -> Array:
    if not signs.type.is_text:
        return np.asarray(signs.cast(FLOAT).values < 0)
    return is_true(pc.match_substring_regex(signs.values, "^[\\s']*[-\u2212\u2013sS]"))
