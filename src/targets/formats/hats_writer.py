"""HATS catalogs: a Parquet file for each HEALPix cell, with cells split until they hold few enough rows.

The rows may come in any order. They are put aside in sorted runs, from which each cell then takes its slices.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from targets.errors import TargetsError
from targets.formats.arrays import declarations, numbers_and_mask, target_id
from targets.formats.parquet_writer import encodings, with_header, writable
from targets.formats.parts import BATCH_BYTES
from targets.threads import ordered_map

MOST_ROWS = 1_000_000  # of a partition, as in HATS's own tools
_MOST_BYTES = 256 << 20
_FINEST_ORDER = 9  # cells of 7 arcmin
_INDEX, _INDEX_ORDER = "_healpix_29", 29
_FILING_COLUMNS = (_INDEX, "Norder", "Dir", "Npix")
_OWN_FILES = {"dataset", "hats.properties", "properties", "partition_info.csv", ".DS_Store"}


def is_replaceable(folder: Path) -> bool:
    """Whether it holds only what this writer makes, so that replacing it loses nothing else."""
    return (folder / "hats.properties").is_file() and set(os.listdir(folder)) <= _OWN_FILES


def check_hats(schema: pa.Schema) -> None:
    _position(schema)
    for name in sorted(set(schema.names) & set(_FILING_COLUMNS)):
        raise TargetsError(f"HATS keeps the name {name!r} for itself; leave that column out, or rename it with AS")


def write_hats(folder: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], name: str) -> None:
    position, schema = _position(schema), with_header(schema.insert(0, pa.field(_INDEX, pa.int64())))
    (dataset := folder / "dataset").mkdir(parents=True)
    runs = _Runs(folder / "runs.arrow", schema, ordered_map(lambda rows: _sorted(rows, position), _joined(batches)))
    most = max(min(MOST_ROWS, _MOST_BYTES * runs.rows // max(runs.bytes, 1)), 1)
    cells = _partitions(runs.counts, most)

    def write(cell: _Cell) -> Any:
        rows, written = runs.rows_in(cell), list[Any]()
        (dataset / cell.path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows, dataset / cell.path, metadata_collector=written, **encodings(rows))
        written[0].set_file_path(cell.path)
        return written[0]

    footers = list(ordered_map(write, cells))
    runs.path.unlink()
    pq.write_metadata(schema, dataset / "_common_metadata")
    pq.write_metadata(schema, dataset / "_metadata", metadata_collector=footers)
    (folder / "partition_info.csv").write_text("Norder,Npix\n" + "".join(f"{c.order},{c.number}\n" for c in cells))
    properties = {
        "obs_collection": name,
        "dataproduct_type": "object",
        "hats_nrows": runs.rows,
        "hats_col_ra": position[0],
        "hats_col_dec": position[1],
        "hats_col_healpix": _INDEX,
        "hats_col_healpix_order": _INDEX_ORDER,
        "hats_npix_suffix": ".parquet",
        "hats_max_rows": most,
        "hats_order": max((cell.order for cell in cells), default=0),
        "hats_builder": "Targets",
        "hats_creation_date": f"{datetime.now(UTC):%Y-%m-%dT%H:%M}UTC",
        "hats_version": "v1.0",
        "target": target_id(schema),
    }
    text = "".join(f"{key}={_escaped(str(value))}\n" for key, value in properties.items() if value != "")
    for file in ("hats.properties", "properties"):  # Older readers know only the second.
        (folder / file).write_text(f"#HATS catalog\n{text}")


def _position(schema: pa.Schema) -> tuple[str, str]:
    names = {declarations(field).get("role"): field.name for field in schema}
    if "ra" not in names or "dec" not in names:
        raise TargetsError("HATS files rows by position, and these have none; pull ra and dec too, or write Parquet")
    return names["ra"], names["dec"]


def _escaped(value: str) -> str:
    """As Java's properties files have it."""
    units = np.frombuffer(value.encode("utf-16-le", "replace"), "<u2")
    return "".join(chr(unit) if 32 <= unit < 127 and unit != ord("\\") else f"\\u{unit:04x}" for unit in units.tolist())


@dataclass(frozen=True)
class _Cell:
    order: int
    number: int

    @property
    def path(self) -> str:
        return f"Norder={self.order}/Dir={self.number // 10_000 * 10_000}/Npix={self.number}.parquet"

    @property
    def ends(self) -> tuple[int, int]:
        shift = 2 * (_INDEX_ORDER - self.order)
        return self.number << shift, (self.number + 1) << shift


def _joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Each partition visits each run, so runs should be few."""
    group, size = [], 0
    for batch in filter(len, batches):
        group.append(batch)
        if (size := size + batch.nbytes) >= BATCH_BYTES // 2:
            yield pa.concat_batches(group) if len(group) > 1 else batch
            group, size = [], 0
    if group:
        yield pa.concat_batches(group)


def _sorted(batch: pa.RecordBatch, position: tuple[str, str]) -> pa.RecordBatch:
    from targets.sky import healpix  # It loads Numba.

    ra, dec = (np.require(numbers_and_mask(batch[name])[0], np.float64, "C").view() for name in position)
    ra.flags.writeable = dec.flags.writeable = False  # as in ingest, so that the kernel is compiled once
    cells = healpix.cells(ra, dec)
    if cells.max() == healpix.NO_CELL:
        raise TargetsError(
            'HATS cannot hold a row without a position; pull with where="ra IS NOT NULL AND dec IS NOT NULL", '
            "or write Parquet"
        )
    return _in_order(batch.add_column(0, _INDEX, pa.array(cells)), cells)


def _in_order(rows: Any, cells: NDArray[np.int64]) -> Any:
    return rows.take(np.argsort(cells, kind="stable")) if (cells[1:] < cells[:-1]).any() else rows


class _Runs:
    def __init__(self, path: Path, schema: pa.Schema, runs: Iterable[pa.RecordBatch]) -> None:
        self.path, self.rows, self.bytes = path, 0, 0
        self.counts = np.zeros(12 * 4**_FINEST_ORDER, np.int64)
        self._ends: list[tuple[int, int]] = []
        with pa.ipc.new_file(str(path), schema) as writer:
            for run in runs:
                cells = np.asarray(run[_INDEX])
                coarse = cells >> 2 * (_INDEX_ORDER - _FINEST_ORDER)
                self.counts[coarse[0] : coarse[-1] + 1] += np.bincount(coarse - coarse[0])
                self._ends.append((cells[0], cells[-1]))
                self.rows, self.bytes = self.rows + len(run), self.bytes + run.nbytes
                writer.write_batch(writable(run, schema))

    def rows_in(self, cell: _Cell) -> pa.Table:
        slices, (low, high) = [], cell.ends
        # Mapped anew each time, so that the pages of a large file do not pile up in the process.
        with pa.memory_map(str(self.path)) as file:
            reader = pa.ipc.open_file(file)
            for place, (first, last) in enumerate(self._ends):
                if first < high and last >= low:
                    run = reader.get_batch(place)
                    start, stop = np.searchsorted(np.asarray(run[_INDEX]), cell.ends)
                    slices.append(run[start:stop])
        rows = pa.Table.from_batches(slices)
        return _in_order(rows, rows[_INDEX].to_numpy())


def _partitions(counts: NDArray[np.int64], most: int) -> list[_Cell]:
    """The largest cells that hold some rows and at most `most`, or that cannot be split, in the order of the sky."""
    before = np.concatenate([[0], np.cumsum(counts)])
    cells, numbers = list[_Cell](), np.arange(12)
    for order in range(_FINEST_ORDER + 1):
        shift = 2 * (_FINEST_ORDER - order)
        rows = before[(numbers + 1) << shift] - before[numbers << shift]
        crowded = (rows > most) & (order < _FINEST_ORDER)
        cells += [_Cell(order, number) for number in numbers[(rows > 0) & ~crowded].tolist()]
        numbers = (4 * numbers[crowded, None] + np.arange(4)).ravel()
    return sorted(cells, key=lambda cell: cell.ends)
