"""The type of a column of text cells, decided on all of its values."""

from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from targets.columns.literals import text_array
from targets.formats.arrays import TEXT, from_numpy, holds, is_null, null_where, scalar, text_bytes, to_numpy

# In a column that holds nothing else, these may be flags.
_MARKS = ("~", "...")
# These mean null only among numbers or booleans: in a column of names, "NA" is a name.
NULL_WORDS = (
    "null",
    "NULL",
    "Null",
    "nan",
    "NaN",
    "NAN",
    "None",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "\\N",
    "--",
    "---",
    *_MARKS,
    "#DIV/0!",
    "#NUM!",
    "#VALUE!",
)
_LONGEST_NULL = scalar(max(map(len, NULL_WORDS)))
_TRUE = ("true", "True", "TRUE")
_BOOLEANS = (*_TRUE, "false", "False", "FALSE")
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity|nan))$"
_COMMA_NUMBER = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
# Separators of thousands that the decimal mark after them, or their being no ordinary space, shows to be such.
_GROUPED = {
    ",": r"^[+-]?[1-9]\d{0,2}(,\d{3})+\.\d+$",
    ".": r"^[+-]?[1-9]\d{0,2}(\.\d{3})+,\d+$",
    "\xa0": "^[+-]?[1-9]\\d{0,2}(\xa0\\d{3})+([.,]\\d+)?$",
}
_FORTRAN = r"^([+-]?\d*\.\d*)[dD]([+-]\d+)$"
_ZERO_FRACTION = r"\.0*$"
_EXACT_IN_FLOAT = 2**53
_PROBE = 8  # cells that are tried first, since a cast or a match that fails on many is slow
# No number, boolean or null word starts with one of these.
_STARTS_A_WORD = np.isin(np.arange(256), list(b"ABCDEGHJKLMOPQRSUVWXYZabcdeghjklmopqrsuvwxyz[("))


@dataclass
class Evidence:
    """What a column's cells have shown so far. The strings are examples, for messages."""

    cells: int = 0
    booleans: int = 0
    words: int = 0
    word: str | None = None
    padded: str | None = None  # such as 007
    comma: str | None = None  # such as 1,5 or 1,500
    comma_is_decimal: bool = False  # some comma cannot be one between thousands
    point_is_decimal: bool = False  # likewise
    has_marks: bool = False
    has_points: bool = False
    has_floats: bool = False
    has_fractions: bool = False  # some float is not written like 12.0
    integers: tuple[int, int] = (0, 0)  # the lowest and the highest
    whole_floats: tuple[int, int] = (0, 0)

    def add(self, text: pa.Array) -> None:
        text = as_numbers(text).drop_null()
        self.cells += len(text)
        digits = pc.ascii_ltrim(text, "+-")
        whole = pc.and_(
            pc.ascii_is_decimal(digits), pc.less(pc.subtract(*map(pc.binary_length, (text, digits))), scalar(2))
        )
        if whole.true_count:
            self._add_integers(text.filter(whole), digits.filter(whole))
            text = text.filter(pc.invert(whole))
        if len(text) and not self._add_floats(text):
            self._add_others(text)

    def add_parsed(self, text: pa.Array, numbers: pa.Array) -> None:
        """As `add`, but for `cells` and points. Given their values, only a few cells need a look."""
        if numbers.type != pa.float64():
            self.add(_telling_integers(text, numbers))
            return
        values = to_numpy(numbers)
        whole = values == np.floor(values)
        if np.count_nonzero(whole) < len(text) - text.null_count:
            self.has_floats = self.has_fractions = True
        if whole.any():
            self.add(text.filter(from_numpy(whole)).unique())

    def merge(self, later: "Evidence") -> None:
        for name in (field.name for field in fields(self)):
            own, other = getattr(self, name), getattr(later, name)
            if isinstance(own, tuple):
                setattr(self, name, (min(own + other), max(own + other)))
            else:
                setattr(self, name, own + other if type(own) is int else own or other)

    def _add_integers(self, text: pa.Array, digits: pa.Array) -> None:
        zero = pc.starts_with(digits, "0")
        self.padded = self.padded or _first(text, pc.and_(zero, pc.greater(pc.binary_length(digits), scalar(1))))
        # As an integer, the degrees of a declination of -0 30 00 would lose their sign.
        if pc.starts_with(text.filter(zero), "-").true_count:
            self.has_floats = self.has_fractions = True
        self.integers = _extremes(text, self.integers)

    def _add_floats(self, text: pa.Array) -> bool:
        if self.word:  # A cast that fails is slow.
            return False
        try:
            text[:_PROBE].cast(pa.float64())
            text.cast(pa.float64())
        except pa.ArrowInvalid:
            return False
        self.has_floats = True
        self.add_points(text)
        self.has_fractions = self.has_fractions or not _all_match(text, r"^[+-]?\d+" + _ZERO_FRACTION)
        if not self.has_fractions:
            self.whole_floats = _extremes(pc.replace_substring_regex(text, _ZERO_FRACTION, ""), self.whole_floats)
        return True

    def add_points(self, numbers: pa.Array) -> None:
        if not self.point_is_decimal and holds(numbers, "."):
            self.has_points, self.point_is_decimal = True, not _all_match(numbers, _THOUSANDS + r"|^[^.]*$")

    def _add_others(self, text: pa.Array) -> None:
        number, comma = (pc.match_substring_regex(text, pattern) for pattern in (_NUMBER, _COMMA_NUMBER))
        boolean = _among(text, _BOOLEANS)
        word = pc.invert(pc.or_(pc.or_(number, comma), boolean))
        if number.true_count:
            self.has_floats = self.has_fractions = True
            self.add_points(text.filter(number))
        self.comma = self.comma or _first(text, comma)
        self.comma_is_decimal |= not _all_match(text.filter(comma), _THOUSANDS)
        self.booleans += boolean.true_count
        self.words += word.true_count
        self.word = self.word or _first(text, word)

    def verdict(self, decimal_comma: bool = False) -> tuple[pa.DataType, str | None]:
        """The type that loses nothing, and why it is text if the column looks like numbers."""
        if not self.cells:
            return TEXT if self.has_marks else pa.null(), None
        if self.booleans == self.cells:
            return pa.bool_(), None
        if self.word or self.booleans:
            mostly_numbers = 2 * (self.words + self.booleans) <= self.cells
            return TEXT, _because(f"{self.word or 'true or false'!r} is not a number") if mostly_numbers else None
        if self.comma and not decimal_comma:
            return TEXT, _because(f"the comma in {self.comma!r} may not be a decimal mark")
        if self.padded:
            return TEXT, _because(f"{self.padded!r} would lose its leading zeros as a number")
        return self._number_type()

    def _number_type(self) -> tuple[pa.DataType, str | None]:
        whole = (*self.integers, *self.whole_floats)
        # Ids written like 1237653651835781245.0 are integers too, where float64 would round them.
        needs_integer = not self.has_floats or (not self.has_fractions and max(map(abs, whole)) > _EXACT_IN_FLOAT)
        if needs_integer and not self.comma and (kind := _integer_type(*whole)):
            return kind, None
        if abs(extreme := max(self.integers, key=abs)) <= _EXACT_IN_FLOAT:
            return pa.float64(), None
        return TEXT, _because(f"no numeric type holds {extreme} and the other values exactly")


def examined(text: pa.Array, declared: pa.DataType, watch_points: bool) -> tuple[Evidence, pa.Array]:
    """The evidence of some cells, and their values in the type that it gives; or their text, if it gives none.

    Most cells can change no verdict, so only those that may are looked at closely. Without `watch_points`,
    `point_is_decimal` may miss a point.
    """
    if declared == TEXT:
        return Evidence(cells=len(text) - text.null_count), text
    cells, evidence, numbers = text, Evidence(), _plain_numbers(text)
    if numbers is None and (cells := as_numbers(text)) is not text:
        numbers = _plain_numbers(cells)
    if numbers is None:
        words = _STARTS_A_WORD[_edge_bytes(cells, last=False)] & ~is_null(cells)
        words[words.argmax()] = False  # The first is the example.
        evidence.add(cells.filter(from_numpy(~words)))
        evidence.words += int(words.sum())
    else:
        evidence.add_parsed(cells, numbers)
        if watch_points and evidence.has_floats:
            evidence.add_points(cells)
    evidence.cells = len(cells) - cells.null_count
    evidence.has_marks = declared == pa.null() and not evidence.cells and _among(text, _MARKS).true_count > 0
    if declared != pa.null():
        evidence.padded = None
        evidence.word = evidence.word or _first(cells, _among(cells, _BOOLEANS)) if evidence.booleans else evidence.word
    if declared == pa.float64():
        evidence.has_floats, evidence.has_fractions, evidence.integers = True, True, (0, 0)
    kind, _ = evidence.verdict()
    if numbers is not None and numbers.type == kind:
        return evidence, numbers
    return evidence, text if kind == pa.null() else parsed(text, kind)


def _plain_numbers(cells: pa.Array) -> pa.Array | None:
    """The values, if Arrow reads every cell as a decimal number."""
    probe = cells[: 64 * _PROBE].drop_null()[:_PROBE]
    integral = not (holds(probe, ".") or _may_be_other_than_integers(cells))
    for kind in (pa.int64(), pa.uint64(), pa.float64())[0 if integral else 2 :]:
        try:
            probe.cast(kind)
            numbers = cells.cast(kind)
        except pa.ArrowInvalid:
            continue
        return None if kind == pa.float64() and _has_nan(numbers) else numbers
    return None


def _has_nan(numbers: pa.Array) -> bool:
    return bool(pc.is_nan(numbers).true_count)


def _may_be_other_than_integers(cells: pa.Array) -> bool:
    """Letters count too, since Arrow would take 0x1F for an integer."""
    return bool(np.frombuffer(text_bytes(cells), np.uint8).max(initial=0) > ord("9")) or holds(cells, ".")


def _telling_integers(cells: pa.Array, numbers: pa.Array) -> pa.Array:
    """A few of the cells, which give the same evidence as all."""
    extremes = [each for each in pc.min_max(numbers).as_py().values() if each is not None]
    zeros = from_numpy(_edge_bytes(cells, last=False) == ord("0"))
    if extremes and extremes[0] <= 0:
        zeros = pc.or_(zeros, pc.starts_with(cells, "-0"))
    return pa.concat_arrays([text_array(map(str, extremes)), cells.filter(zeros).unique()])


def _edge_bytes(text: pa.Array, last: bool) -> NDArray[np.uint8]:
    """The first or last byte of each cell. That of an empty cell is a neighbour's."""
    offsets = np.frombuffer(text.buffers()[1], np.int64)[text.offset : text.offset + len(text) + 1]
    codes = np.frombuffer(text.buffers()[2] or b"\0", np.uint8)
    return codes.take(offsets[1:] - 1 if last else offsets[:-1], mode="clip")


def parsed(text: pa.Array, kind: pa.DataType, decimal_comma: bool = False) -> pa.Array:
    """The cells in the type that their evidence gave."""
    if kind == TEXT:
        return text
    if kind == pa.null():
        return pa.nulls(len(text))
    text = as_numbers(text)
    if kind == pa.bool_():
        return null_where(_among(text, _TRUE), text.is_null())
    if pa.types.is_integer(kind):
        if holds(text, "."):
            text = pc.replace_substring_regex(text, _ZERO_FRACTION, "")
        return (pc.ascii_ltrim(text, "+") if holds(text, "+") else text).cast(kind)
    return (pc.replace_substring(text, ",", ".") if decimal_comma else text).cast(kind)


def _because(reason: str) -> str:
    return f"is read as text, because {reason}"


def as_numbers(text: pa.Array) -> pa.Array:
    """The cells without null words, and with typographic minus signs, thousands and Fortran's exponents made plain."""
    codes = np.frombuffer(text_bytes(text), np.uint8)
    if not len(codes):
        return text
    if (highest := codes.max()) > 127 and pc.starts_with(text, "\N{MINUS SIGN}").true_count:
        text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    if highest > ord("9") and np.isin(codes[1:][codes[:-1] | 0x20 == ord("d")], list(b"+-")).any():
        text = pc.replace_substring_regex(text, _FORTRAN, r"\1e\2")
    for mark, pattern in _GROUPED.items() if highest > 127 or holds(text, ",") else ():
        if (grouped := pc.match_substring_regex(text, pattern)).true_count:
            text = pc.if_else(grouped, pc.replace_substring(text, mark, ""), text)
    ends_in_digits = (_edge_bytes(text, last=True) - ord("0") < 10).all()
    if ends_in_digits or not pc.less_equal(pc.binary_length(text), _LONGEST_NULL).true_count:
        return text
    return null_where(text, _among(text, NULL_WORDS))


def _among(text: pa.Array, words: tuple[str, ...]) -> pa.Array:
    return pc.is_in(text, text_array(words))


def _all_match(text: pa.Array, pattern: str) -> bool:
    return not any(pc.match_substring_regex(each, pattern).false_count for each in (text[:_PROBE], text))


def _first(text: pa.Array, where: pa.Array) -> str | None:
    return str(text.filter(where)[0].as_py())[:60] if where.true_count else None


def _extremes(integers: pa.Array, so_far: tuple[int, int]) -> tuple[int, int]:
    for kind in (pa.int64(), pa.uint64()):
        try:
            values = pc.min_max(pc.ascii_ltrim(integers, "+").cast(kind)).as_py().values()
            break
        except pa.ArrowInvalid:
            continue
    else:
        # Forty digits are enough to show that no type fits, and Python refuses to parse thousands.
        values = [int(value[:40]) for value in integers.to_pylist()]
    return min(*so_far, *values), max(*so_far, *values)


def _integer_type(*values: int) -> pa.DataType | None:
    if min(values) >= -(2**63) and max(values) < 2**63:
        return pa.int64()
    return pa.uint64() if min(values) >= 0 and max(values) < 2**64 else None
