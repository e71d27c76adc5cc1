"""Columns as a paper prints them: one for each element of a vector, with numbers lined up on their points."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from targets.formats.arrays import TEXT, largest
from targets.formats.spelling import changed, joined, number_cells, scalar_fields, scalars
from targets.formats.spooling import Spool
from targets.threads import ordered_map

Escape = Callable[[pa.Array], pa.Array]


class Printed:
    """It sees all of a column's values before it gives any cell."""

    def __init__(self, field: pa.Field) -> None:
        self.field, self.is_text, self.is_float = field, field.type == TEXT, pa.types.is_floating(field.type)
        self.has_nulls = self.has_exponents = False
        self.longest = self.whole_digits = self.decimals = 1

    @property
    def width(self) -> int:
        return self.whole_digits + 1 + self.decimals if self.is_float and not self.has_exponents else self.longest

    def measure(self, array: pa.Array) -> None:
        text = self._shortest(array)
        lengths = pc.binary_length(text)
        self.has_nulls |= text.null_count > 0
        self.longest = max(self.longest, largest(lengths))
        if self.is_float:
            self.has_exponents |= any(pc.match_substring(text, letter).true_count for letter in "en")  # inf too
            points = pc.find_substring(text, ".")
            self.whole_digits = max(self.whole_digits, largest(points))
            self.decimals = max(self.decimals, largest(pc.subtract(lengths, points)) - 1)

    def cells(self, array: pa.Array) -> pa.Array:
        """Every number keeps all its digits, and gets zeros up to those of the longest."""
        text = self._shortest(array)
        if not self.is_float or self.has_exponents:
            return text
        missing = pc.subtract(pc.add(pc.find_substring(text, "."), 1 + self.decimals), pc.binary_length(text))
        return pc.if_else(text.is_valid(), joined(text, pc.binary_repeat(pa.scalar("0", TEXT), missing)), text)

    def _shortest(self, array: pa.Array) -> pa.Array:
        if not self.is_float:
            return (array.cast(pa.int8()) if array.type == pa.bool_() else array).cast(TEXT)
        text = number_cells(pc.if_else(pc.is_nan(array), None, array))
        # Fortran puts a point of its own into 1e-7.
        pointless = pc.and_not(pc.match_substring(text, "e"), pc.match_substring(text, "."))
        return changed(text, pointless, lambda cells: pc.replace_substring(cells, "e", ".0e"))


def rows_as_cells(schema: pa.Schema, spool: Spool, escaped: Escape) -> tuple[list[Printed], Iterator[list[pa.Array]]]:
    """The columns, measured, and their cells batch by batch. Text is `escaped`."""
    columns = [Printed(field) for field in scalar_fields(schema)]

    def arrays(row_bytes: int) -> Iterator[list[tuple[Printed, pa.Array]]]:
        for batch in spool.batches(row_bytes):
            own = (escaped(each) if each.type == TEXT else each for array in batch.columns for each in scalars(array))
            yield list(zip(columns, own, strict=True))

    for pairs in arrays(8 * len(columns)):
        for column, array in pairs:
            column.measure(array)
    row_bytes = sum(column.width for column in columns)
    return columns, ordered_map(lambda pairs: [column.cells(array) for column, array in pairs], arrays(row_bytes))


def rewritten(text: pa.Array, special: str, rewrite: Callable[[str], str]) -> pa.Array:
    """With the few cells that match the pattern `special` passed through Python."""
    found = pc.match_substring_regex(text, special).fill_null(False)
    if not found.true_count:
        return text
    return pc.replace_with_mask(text, found, pa.array(map(rewrite, text.filter(found).to_pylist()), TEXT))
