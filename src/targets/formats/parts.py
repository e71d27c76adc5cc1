"""What readers yield, and how large a batch may be."""

import errno
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from targets.errors import TargetsError
from targets.formats.compression import DAMAGE

BATCH_BYTES = 32 << 20
BATCH_ROWS = 1 << 20
READING_CACHE, WRITING_CACHE = 4 << 20, 1 << 20
_USUAL_ROW_BYTES = 256


@dataclass
class Input:
    """A file, or a URL without its secrets, and the rows that have been read from it."""

    file: str
    rows: int = 0


@dataclass(frozen=True)
class Reading:
    """A catalog on its way in: batches in input order, all of one schema, and the choices made in reading them."""

    schema: pa.Schema
    rows: int | None
    batches: Iterator[pa.RecordBatch]
    notes: tuple[str, ...]
    untyped: frozenset[str] = frozenset()  # as in `Part`
    files: tuple[str, ...] = ()  # their names, below the folder that they share
    inputs: tuple[Input, ...] = ()


@dataclass(frozen=True)
class Part:
    """One table as a reader finds it, in any Arrow types.

    It holds no open file, so a catalog may have thousands; each call of `batches` reads it from the start.
    """

    label: str
    schema: pa.Schema
    rows: int | None
    batches: Callable[[], Iterator[pa.RecordBatch]]
    notes: tuple[str, ...] = ()
    # Once normalised, for each vector that was made of arrays of any length: how many values and arrays there were.
    padded: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    # In a text file: the columns whose types only their cells tell, and whether commas mark decimals, if it shows.
    untyped: frozenset[str] = frozenset()
    decimal_comma: bool | None = False


def row_ranges(rows: int, row_bytes: float, most: int | None = None) -> Iterator[tuple[int, int]]:
    """The start and length of each batch of a table."""
    step = min(rows_per_batch(row_bytes), most or BATCH_ROWS)
    for start in range(0, rows, step):
        yield start, min(step, rows - start)


def rows_per_batch(row_bytes: float) -> int:
    return max(1, min(BATCH_ROWS, int(BATCH_BYTES / max(row_bytes, 1))))


def cached_rows(row_bytes: int, cache_bytes: int = READING_CACHE) -> int:
    """Between rows and columns: few enough to stay in the processor's cache, if that leaves a fair batch."""
    return min(rows_per_batch(row_bytes), cache_bytes // min(max(row_bytes, 1), _USUAL_ROW_BYTES))


def in_groups(batches: Iterable[pa.RecordBatch], least_bytes: int) -> Iterator[list[pa.RecordBatch]]:
    """Without the empty ones. The last group may be smaller."""
    group, size = [], 0
    for batch in filter(len, batches):
        group.append(batch)
        if (size := size + batch.nbytes) >= least_bytes:
            yield group
            group, size = [], 0
    if group:
        yield group


def bounded(batch: pa.RecordBatch, least_row_bytes: int = 0) -> Iterator[pa.RecordBatch]:
    """The batch in slices of the allowed size, none of them empty. `least_row_bytes` allows for padding to come."""
    for start, length in row_ranges(batch.num_rows, max(batch.nbytes / max(batch.num_rows, 1), least_row_bytes)):
        yield batch.slice(start, length)


def vector_bytes(kind: pa.DataType) -> int:
    """What a cell takes if it is a vector, even one of nulls; otherwise 0."""
    return int(kind.list_size * max(kind.value_type.bit_width // 8, 1)) if pa.types.is_fixed_size_list(kind) else 0


@contextmanager
def blaming(label: str) -> Iterator[None]:
    """Put the source's name on whatever goes wrong in reading it."""
    try:
        yield
    except TargetsError as error:
        raise TargetsError(f"{label}: {error}") from error.__cause__
    except (PermissionError, FileNotFoundError) as error:
        raise TargetsError(f"{label}: {error}; check that the file is there and that you may read it") from error
    except (OSError, *DAMAGE, UnicodeDecodeError, NotImplementedError, pa.ArrowInvalid) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise TargetsError(f"{label}: no room for a temporary copy; set TMPDIR to a larger disk") from error
        raise TargetsError(f"{label}: damaged or truncated ({error}); fetch or write it again") from error
