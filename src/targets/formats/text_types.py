"""The type of a column of text cells, decided on all of its values."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from targets.formats.arrays import TEXT, null_where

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
)
_TRUE = ("true", "True", "TRUE")
_BOOLEANS = (*_TRUE, "false", "False", "FALSE")
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity|nan))$"
_COMMA_NUMBER = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_ZERO_FRACTION = r"\.0*$"
_EXACT_IN_FLOAT = 2**53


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
    has_floats: bool = False
    has_fractions: bool = False  # some float is not written like 12.0
    integers: tuple[int, int] = (0, 0)  # the lowest and the highest
    whole_floats: tuple[int, int] = (0, 0)

    def add(self, text: pa.Array) -> None:
        text = _as_numbers(text).drop_null()
        self.cells += len(text)
        digits = pc.ascii_ltrim(text, "+-")
        whole = pc.and_(pc.ascii_is_decimal(digits), pc.less(pc.subtract(*map(pc.binary_length, (text, digits))), 2))
        if whole.true_count:
            self._add_integers(text.filter(whole), digits.filter(whole))
            text = text.filter(pc.invert(whole))
        if len(text) and not self._add_floats(text):
            self._add_others(text)

    def _add_integers(self, text: pa.Array, digits: pa.Array) -> None:
        zero = pc.starts_with(digits, "0")
        self.padded = self.padded or _first(text, pc.and_(zero, pc.greater(pc.binary_length(digits), 1)))
        # As an integer, the degrees of a declination of -0 30 00 would lose their sign.
        if pc.starts_with(text.filter(zero), "-").true_count:
            self.has_floats = self.has_fractions = True
        self.integers = _extremes(text, self.integers)

    def _add_floats(self, text: pa.Array) -> bool:
        if self.word:  # A cast that fails is slow.
            return False
        try:
            text[:8].cast(pa.float64())
            text.cast(pa.float64())
        except pa.ArrowInvalid:
            return False
        self.has_floats = True
        self.point_is_decimal = self.point_is_decimal or not _all_match(text, _THOUSANDS)
        self.has_fractions = self.has_fractions or not _all_match(text, r"^[+-]?\d+" + _ZERO_FRACTION)
        if not self.has_fractions:
            self.whole_floats = _extremes(pc.replace_substring_regex(text, _ZERO_FRACTION, ""), self.whole_floats)
        return True

    def _add_others(self, text: pa.Array) -> None:
        number, comma = (pc.match_substring_regex(text, pattern) for pattern in (_NUMBER, _COMMA_NUMBER))
        boolean = _among(text, _BOOLEANS)
        word = pc.invert(pc.or_(pc.or_(number, comma), boolean))
        if number.true_count:
            self.has_floats = self.has_fractions = self.point_is_decimal = True
        self.comma = self.comma or _first(text, comma)
        self.comma_is_decimal |= not _all_match(text.filter(comma), _THOUSANDS)
        self.booleans += boolean.true_count
        self.words += word.true_count
        self.word = self.word or _first(text, word)

    def verdict(self, decimal_comma: bool = False) -> tuple[pa.DataType, str | None]:
        """The type that loses nothing, and why it is text if the column looks like numbers."""
        if not self.cells:
            return pa.null(), None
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


def parsed(text: pa.Array, kind: pa.DataType, decimal_comma: bool = False) -> pa.Array:
    """The cells in the type that their evidence gave."""
    if kind == TEXT:
        return text
    if kind == pa.null():
        return pa.nulls(len(text))
    text = _as_numbers(text)
    if kind == pa.bool_():
        return null_where(_among(text, _TRUE), text.is_null())
    if kind != pa.float64():
        if pc.match_substring(text, ".").true_count:
            text = pc.replace_substring_regex(text, _ZERO_FRACTION, "")
        return pc.ascii_ltrim(text, "+").cast(kind)
    return (pc.replace_substring(text, ",", ".") if decimal_comma else text).cast(kind)


def _because(reason: str) -> str:
    return f"is read as text, because {reason}"


def _as_numbers(text: pa.Array) -> pa.Array:
    """The cells without null words, and with the typographic minus of a table copied from a paper made plain."""
    if pc.starts_with(text, "\N{MINUS SIGN}").true_count:
        text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    short = pc.less_equal(pc.binary_length(text), 4)
    return null_where(text, _among(text, NULL_WORDS)) if short.true_count else text


def _among(text: pa.Array, words: tuple[str, ...]) -> pa.Array:
    return pc.is_in(text, pa.array(words, TEXT))


def _all_match(text: pa.Array, pattern: str) -> bool:
    return not pc.match_substring_regex(text, pattern).false_count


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
