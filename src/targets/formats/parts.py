"""What readers yield, and how large a batch may be."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from targets.errors import TargetsError
from targets.formats.compression import DAMAGE

BATCH_BYTES = 32 << 20
BATCH_ROWS = 1 << 20


@dataclass(frozen=True)
class Reading:
    """A catalog on its way in: batches in input order, all of one schema, and the choices made in reading them."""

    schema: pa.Schema
    rows: int | None
    batches: Iterator[pa.RecordBatch]
    notes: tuple[str, ...]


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


def row_ranges(rows: int, row_bytes: float) -> Iterator[tuple[int, int]]:
    """The start and length of each batch of a table."""
    step = rows_per_batch(row_bytes)
    for start in range(0, rows, step):
        yield start, min(step, rows - start)


def rows_per_batch(row_bytes: float) -> int:
    return max(1, min(BATCH_ROWS, int(BATCH_BYTES / max(row_bytes, 1))))


def bounded(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """The batch in slices of the allowed size, none of them empty."""
    for start, length in row_ranges(batch.num_rows, batch.nbytes / max(batch.num_rows, 1)):
        yield batch.slice(start, length)


@contextmanager
def blaming(label: str) -> Iterator[None]:
    """Put the source's name on whatever goes wrong in reading it."""
    try:
        yield
    except TargetsError as error:
        raise TargetsError(f"{label}: {error}") from error.__cause__
    except (PermissionError, FileNotFoundError) as error:
        raise TargetsError(f"{label}: {error}; check that the file is there and that you may read it") from error
    except (OSError, *DAMAGE, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise TargetsError(f"{label}: damaged or truncated ({error}); fetch or write it again") from error
