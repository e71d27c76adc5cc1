"""How large an input may be, in any format."""

import pyarrow as pa
import pyarrow.compute as pc

from targets.errors import TargetsError

MOST_COLUMNS = 20_000
MOST_CELL_BYTES = 16 << 20
# Padding arrays to one length may make many values, or multiply them many times, but not both.
_FREE_PADDING = 1 << 30
_MOST_GROWTH = 1000


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise TargetsError(
            f"there are {count:,} columns, and a catalog takes {MOST_COLUMNS:,} at most; "
            "leave some out, or gather them in vector columns"
        )


def check_cell(name: str, size: int) -> None:
    """`size` is in bytes."""
    if size > MOST_CELL_BYTES:
        raise TargetsError(
            f"column {name!r} has a cell of {size:,} bytes, and a cell takes {MOST_CELL_BYTES:,} at most; "
            "leave that column out, or fetch the file again if it is damaged"
        )


def check_text(name: str, text: pa.Array) -> None:
    if text.nbytes > MOST_CELL_BYTES:
        check_cell(name, pc.max(pc.binary_length(text)).as_py() or 0)


def check_padding(name: str, given: int, padded: int) -> None:
    if padded > max(_FREE_PADDING, _MOST_GROWTH * given):
        raise TargetsError(
            f"column {name!r} holds {given:,} values in arrays that differ so much in length that padding them would "
            f"make {padded:,}; leave that column out, or give each value a row of its own"
        )
