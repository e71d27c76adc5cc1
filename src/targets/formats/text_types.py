"""The type of a column of text cells, decided on all of its values."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from targets.formats.arrays import TEXT, null_where

# These mean null only among numbers or booleans: in a column of names, "NA" is a name.
_NULL_WORDS = pa.array(
    ["null", "NULL", "Null", "nan", "NaN", "NAN", "None", "NA", "N/A", "n/a", "#N/A", "<NA>", "\\N", "--", "---"], TEXT
)
_TRUE = pa.array(["true", "True", "TRUE"], TEXT)
_BOOLEANS = pa.array(["true", "True", "TRUE", "false", "False", "FALSE"], TEXT)
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity|nan))$"
_COMMA_NUMBER = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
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
    has_floats: bool = False
    low: int = 0
    high: int = 0

    def add(self, text: pa.Array) -> None:
        text = _without_null_words(text).drop_null()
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
        self.has_floats |= pc.starts_with(text.filter(zero), "-").true_count > 0
        # Up to 15 digits fit every type, so only the sign of such integers matters.
        if pc.starts_with(text, "-").true_count:
            self.low = min(self.low, -1)
        long = text.filter(pc.greater(pc.binary_length(digits), 15))
        if len(long):
            self.low, self.high = _extremes(long, self.low, self.high)

    def _add_floats(self, text: pa.Array) -> bool:
        if self.word:  # A cast that fails is slow.
            return False
        try:
            text[:8].cast(pa.float64())
            text.cast(pa.float64())
        except pa.ArrowInvalid:
            return False
        self.has_floats = True
        return True

    def _add_others(self, text: pa.Array) -> None:
        number, comma = (pc.match_substring_regex(text, pattern) for pattern in (_NUMBER, _COMMA_NUMBER))
        boolean = pc.is_in(text, _BOOLEANS)
        word = pc.invert(pc.or_(pc.or_(number, comma), boolean))
        self.has_floats |= number.true_count > 0
        self.comma = self.comma or _first(text, comma)
        self.comma_is_decimal |= pc.match_substring_regex(text.filter(comma), _THOUSANDS).false_count > 0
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
        if self.has_floats or self.comma:
            if max(-self.low, self.high) <= _EXACT_IN_FLOAT:
                return pa.float64(), None
        elif self.low >= -(2**63) and self.high < 2**63:
            return pa.int64(), None
        elif self.low >= 0 and self.high < 2**64:
            return pa.uint64(), None
        return TEXT, _because(f"no numeric type holds {max(self.low, self.high, key=abs)} and the other values exactly")


def parsed(text: pa.Array, kind: pa.DataType, decimal_comma: bool = False) -> pa.Array:
    """The cells in the type that their evidence gave."""
    if kind == TEXT:
        return text
    if kind == pa.null():
        return pa.nulls(len(text))
    text = _without_null_words(text)
    if kind == pa.bool_():
        return null_where(pc.is_in(text, _TRUE), text.is_null())
    if kind != pa.float64():
        return pc.ascii_ltrim(text, "+").cast(kind)
    return (pc.replace_substring(text, ",", ".") if decimal_comma else text).cast(kind)


def _because(reason: str) -> str:
    return f"is read as text, because {reason}"


def _without_null_words(text: pa.Array) -> pa.Array:
    short = pc.less_equal(pc.binary_length(text), 4)
    return null_where(text, pc.is_in(text, _NULL_WORDS)) if short.true_count else text


def _first(text: pa.Array, where: pa.Array) -> str | None:
    return str(text.filter(where)[0].as_py())[:60] if where.true_count else None


def _extremes(integers: pa.Array, low: int, high: int) -> tuple[int, int]:
    for kind in (pa.int64(), pa.uint64()):
        try:
            values = pc.min_max(integers.cast(kind)).as_py().values()
            break
        except pa.ArrowInvalid:
            continue
    else:
        # Forty digits are enough to show that no type fits, and Python refuses to parse thousands.
        values = [int(value[:40]) for value in integers.to_pylist()]
    return min(low, *values), max(high, *values)
