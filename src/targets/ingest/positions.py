"""Which two angles are the position, in which frame, and at which epoch."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from targets.columns import Array, Attribute, Column
from targets.errors import TargetsError
from targets.ingest import sexagesimal
from targets.ingest.angles import Angle, angle_of, half_of
from targets.ingest.frames import GALACTIC, ICRS, OLD_EQUINOX, Frame, declared_frame, plain_name, year_of
from targets.ingest.guessing import column_named, guess
from targets.ingest.sample import Sample
from targets.ingest.splits import NORTH, Parts, listed_parts, spelled_whole, splits

POSITION = ("ra", "dec")
# These count only where the frame is known otherwise.
_SHORT_NAMES = dict.fromkeys(("l", "lon", "long", "longitude"), "glon") | dict.fromkeys(
    ("b", "lat", "latitude"), "glat"
)
# Of a column with both angles. SIMBAD's is such as "coord1 (ICRS,J2000/2000)".
_PAIR_NAME = r"(radec|coord(s|inates?)?|position)(icrs|j?2000|b1950)?|coord\d(icrs.*|fk5j20002000|fk4b19501950)"


@dataclass(frozen=True)
class Position:
    angles: dict[str, Angle]
    frame: Frame
    epoch: float | None = None

    @property
    def is_plain(self) -> bool:
        """Whether each role is one column, times a factor."""
        return self.frame == ICRS and all(angle.is_plain for angle in self.angles.values())

    def in_icrs(self, columns: Mapping[str, Column], first_row: int | None) -> tuple[Array, Array]:
        longitude, latitude = (angle.degrees(columns, first_row) for angle in self.angles.values())
        return (longitude, latitude) if self.frame == ICRS else self.frame.to_icrs(longitude, latitude, self.epoch)


class Candidates:
    """The columns of an input, as far as they may hold a position."""

    def __init__(
        self,
        attributes: Mapping[str, Attribute],
        declared: Mapping[str, Mapping[str, str]],
        sample: Sample,
    ) -> None:
        """`declared` is what the file says of each column, and `sample` holds the first rows."""
        self._attributes, self._declared, self._sample = attributes, declared, sample
        self._splits = splits(attributes, sample)
        self.frames = {name: declared_frame(each, declared[name]) for name, each in attributes.items()}

    def position(
        self, given: Mapping[str, Any], taken: set[str], frame: Frame | None, notes: list[str]
    ) -> Position | None:
        """`given` are the user's roles, and `taken` the columns that have others. A doubtful guess becomes a note."""
        chosen = {role: self._chosen(role, given[role], frame) for role in POSITION if given.get(role) is not None}
        names = {role: name for role, (name, _) in chosen.items()}
        wanted = [role for role in POSITION if role not in given]
        try:
            names |= self._guessed(names, wanted, taken, frame)
            if len(names) == len(POSITION):
                return self._position({role: chosen.get(role) or (names[role], ()) for role in POSITION}, wanted, frame)
        except TargetsError as doubt:
            if chosen or frame:
                raise
            notes.append(str(doubt))
        if chosen:
            partner = next(role for role in POSITION if role not in names)
            raise TargetsError(f"a position needs the role {partner} as well; name its column in roles")
        if frame:
            raise TargetsError(f"no columns seem to hold positions in {frame}; name them in roles, as ra and dec")
        return None

    def epoch_of(self, names: list[str]) -> float | None:
        return next(filter(None, (year_of(self._declared[name].get("epoch")) for name in names)), None)

    def _chosen(self, role: str, given: Any, frame: Frame | None) -> tuple[str, Parts]:
        listed = isinstance(given, list | tuple) and len(given) > 0
        names = [
            name if listed and name == NORTH else column_named(name, self._attributes, f"the role {role}")
            for name in (given if listed else [given])
        ]
        if len(names) == 1 and names != [NORTH]:
            return names[0], ()
        hours = role == "ra" and (frame or self.frames.get(names[0]) or ICRS).is_equatorial
        parts = listed_parts(names, self._attributes, self._sample, hours)
        return next(name for name, worth in parts if worth), parts

    def _guessed(
        self, names: dict[str, str], wanted: list[str], taken: set[str], given: Frame | None
    ) -> dict[str, str]:
        """A whole position from the first frame that has one."""
        if len(names) + len(wanted) < len(POSITION) or not wanted:
            return {}
        marked = {role: [name for name, each in self._declared.items() if each.get("role") == role] for role in wanted}
        if not (names or given) and all(len(each) == 1 for each in marked.values()):
            return {role: each[0] for role, each in marked.items()}
        finer = {name for lead, parts in self._splits.items() for name, _ in parts if name != lead}
        free = [each for name, each in self._attributes.items() if name not in finer | taken | set(names.values())]
        for frame in self._frames_to_try([self.frames[name] for name in names.values()], given):
            pool = [each for each in free if self.frames[each.name] in (frame, None)]
            meanings = dict(zip(POSITION, POSITION if frame.is_equatorial else ("glon", "glat"), strict=True))
            found = {role: guess(meanings[role], pool, lambda name: self._spelled(name, given)) for role in wanted}
            if all(found.values()):
                return {role: each.name for role, each in found.items() if each}
        pairs = (each.name for each in free if not names and self._holds_pairs(each))
        return dict.fromkeys(POSITION, pair) if (pair := next(pairs, None)) else {}

    def _holds_pairs(self, attribute: Attribute) -> bool:
        """By its name and its first rows. Two plain numbers may be anything, unless the name tells."""
        name = plain_name(attribute.name)
        if not (attribute.type.is_text and re.fullmatch(_PAIR_NAME, name)):
            return False
        cells = self._sample()[attribute.name].values
        (_, ra), (_, dec) = (sexagesimal.read_angles(sexagesimal.half_of_pair(cells, role)) for role in POSITION)
        least = sexagesimal.NUMBER if self.frames[attribute.name] or name == "radec" else sexagesimal.UNMARKED
        return bool(((ra >= least) & (dec >= least)).sum() > (ra != sexagesimal.BLANK).sum() / 2)

    def _frames_to_try(self, settled: list[Frame | None], given: Frame | None) -> Iterator[Frame]:
        declared = dict.fromkeys(each for each in self.frames.values() if each and each.is_equatorial)
        newest_first = sorted(declared, key=lambda each: -(year_of(each.equinox) or 0))
        for frame in dict.fromkeys(filter(None, settled if any(settled) else [given, ICRS, *newest_first, GALACTIC])):
            if given is None or frame == given or (frame.is_equatorial and given.is_equatorial):
                yield frame

    def _spelled(self, name: str, given: Frame | None) -> str:
        if name in self._splits:
            return spelled_whole(name)
        plain = re.sub(OLD_EQUINOX, "j2000", plain_name(name))
        return _SHORT_NAMES.get(plain, plain) if given or self.frames[name] == GALACTIC else plain

    def _position(self, chosen: dict[str, tuple[str, Parts]], guessed: list[str], given: Frame | None) -> Position:
        first, second = names = [name for name, _ in chosen.values()]
        if self.frames[first] and self.frames[second] and self.frames[first] != self.frames[second] and not given:
            raise TargetsError(
                f"{first!r} is in {self.frames[first]} and {second!r} in {self.frames[second]}; "
                "name a pair in roles, or set frame="
            )
        frame = given or self.frames[first] or self.frames[second] or (GALACTIC if names == ["l", "b"] else ICRS)
        if not (given or self.frames[first] or self.frames[second] or "role" in self._declared[first]):
            self._require_j2000(first)
        if not frame.is_known:
            raise TargetsError(f"cannot tell the frame of {first!r} from {str(frame)!r}; set frame=, such as to 'icrs'")
        angles = {}
        for role, (name, parts) in chosen.items():
            attribute, hours = self._attributes[name], role == "ra" and frame.is_equatorial
            if first == second:
                angles[role] = half_of(role, attribute, hours=frame.is_equatorial)
            elif parts := parts or self._splits.get(name, ()):
                angles[role] = Angle(role, attribute, parts=parts)
            else:
                angles[role] = angle_of(role, attribute, self._sample, hours=hours, guessed=role in guessed)
        return Position(angles, frame, self.epoch_of(names))

    def _require_j2000(self, position: str) -> None:
        """Lists of targets give each row its own equinox."""
        for name in (name for name in self._attributes if name.lower() == "equinox"):
            cells = self._sample()[name].to_arrow().to_pylist()
            if other := next((cell for cell in cells if year_of(str(cell)) not in (None, 2000)), None):
                raise TargetsError(
                    f"{position!r} may not be in ICRS, since {name!r} holds {other!r}; "
                    "set frame=, and ingest the rows of each equinox apart"
                )


@dataclass(frozen=True)
class Extent:
    """The least and greatest value of each angle, taken as degrees."""

    rows: int = 0
    ra: tuple[float, float] = (np.nan, np.nan)
    dec: tuple[float, float] = (np.nan, np.nan)

    @staticmethod
    def of(ra: Array, dec: Array) -> "Extent":
        return Extent(len(ra), _ends(ra), _ends(dec))

    @staticmethod
    def around(parts: list["Extent"]) -> "Extent":
        rows = sum(each.rows for each in parts)
        return Extent(rows, _ends([each.ra for each in parts]), _ends([each.dec for each in parts]))


def _ends(values: Any) -> tuple[float, float]:
    return float(np.fmin.reduce(values, None, initial=np.nan)), float(np.fmax.reduce(values, None, initial=np.nan))


def check_degrees(position: Position, extent: Extent) -> None:
    """Numbers without a unit are degrees, unless they lie as hours or radians would."""
    ra, dec = position.angles.values()
    if extent.rows < 20 or not ra.is_assumed_in_degrees:
        return
    (low, high), (south, north), name = extent.ra, extent.dec, ra.attribute.name
    said = f"{name!r} has no unit, and runs only from {low:.4g} to {high:.4g}"
    if low >= 0 and high <= 24 and high - low > 3 and north - south > 45:
        raise TargetsError(f"{said}, like hours; say which it is with units={{{name!r}: 'h'}} or 'deg'")
    fills_a_turn = high - low > 6 and ((low >= 0 and high <= 6.2832) or max(-low, high) <= 3.1416)
    if fills_a_turn and dec.is_assumed_in_degrees and max(-south, north) <= 1.5708:
        cure = f"units={{{name!r}: 'rad', {dec.attribute.name!r}: 'rad'}} or 'deg'"
        raise TargetsError(f"{said}, like radians; say which it is with {cure}")
