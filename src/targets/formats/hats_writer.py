"""HATS catalogs: a Parquet file for each HEALPix cell, with cells split until they hold few enough rows.

Rows in sky order are filed as they pass. In any other order, all are put aside in sorted runs, from which each cell
then takes its slices.
"""

import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from targets.columns import FLOAT, Column
from targets.errors import TargetsError
from targets.formats.arrays import declarations, from_numpy, target_id, to_numpy
from targets.formats.hats_reader import FILING_COLUMNS, INDEX, PARTITION_LIST, PROPERTY_FILES, partition_path
from targets.formats.parquet_writer import encodings, with_header, writable
from targets.formats.parts import BATCH_BYTES, in_groups
from targets.sky import healpix
from targets.threads import ordered_map

MOST_ROWS = 1_000_000  # of a partition, as in HATS's own tools
_GROUP_ROWS = 1 << 16  # A reader skips whole row groups, so a cone costs less in small ones.
_MOST_BYTES = 256 << 20
_FINEST_ORDER = 9  # cells of 7 arcmin
_OWN_FILES = {"dataset", *PROPERTY_FILES[:2], PARTITION_LIST, ".DS_Store"}


def is_replaceable(folder: Path) -> bool:
    """Whether it holds only what this writer makes, so that replacing it loses nothing else."""
    return (folder / "hats.properties").is_file() and set(os.listdir(folder)) <= _OWN_FILES


def check_hats(schema: pa.Schema) -> None:
    _position(schema)
    for name in sorted(set(schema.names) & set(FILING_COLUMNS)):
        raise TargetsError(f"HATS keeps the name {name!r} for itself; leave that column out, or rename it with AS")


def write_hats(folder: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], name: str) -> None:
    position, schema = _position(schema), with_header(schema.insert(0, pa.field(INDEX, pa.int64())))
    (dataset := folder / "dataset").mkdir(parents=True)
    runs = ordered_map(lambda rows: writable(_sorted(rows, position), schema), _joined(batches))

    def write(cell: _Cell, rows: pa.Table) -> tuple[_Cell, Any]:
        footers = list[Any]()
        (dataset / cell.path).parent.mkdir(parents=True, exist_ok=True)
        rows = _in_order(rows, to_numpy(rows[INDEX]))
        pq.write_table(rows, dataset / cell.path, _GROUP_ROWS, metadata_collector=footers, **encodings(rows))
        footers[0].set_file_path(cell.path)
        return cell, footers[0]

    census, left = _Census(), list[pa.RecordBatch]()
    written = dict(ordered_map(lambda pair: write(*pair), _while_in_order(runs, census, left)))
    if left:
        filed = (run for cell in written for run in _read_back(dataset / cell.path, schema))
        census, aside = _Census(), _Aside(folder / "runs.arrow")
        aside.put(schema, map(census.counted, itertools.chain(filed, left, runs)))
        shutil.rmtree(dataset)
        written = dict(ordered_map(lambda cell: write(cell, aside.rows_in(cell)), census.partitions()))
        aside.path.unlink()
    cells, footers = list(written), list(written.values())
    pq.write_metadata(schema, dataset / "_common_metadata")
    pq.write_metadata(schema, dataset / "_metadata", metadata_collector=footers)
    (folder / PARTITION_LIST).write_text("Norder,Npix\n" + "".join(f"{c.order},{c.number}\n" for c in cells))
    properties = {
        "obs_collection": name,
        "dataproduct_type": "object",
        "hats_nrows": census.rows,
        "hats_col_ra": position[0],
        "hats_col_dec": position[1],
        "hats_col_healpix": INDEX,
        "hats_col_healpix_order": healpix.ORDER,
        "hats_npix_suffix": ".parquet",
        "hats_max_rows": census.most,
        "hats_order": max((cell.order for cell in cells), default=0),
        "hats_builder": "Targets",
        "hats_creation_date": f"{datetime.now(UTC):%Y-%m-%dT%H:%M}UTC",
        "hats_version": "v1.0",
        "target": target_id(schema),
    }
    text = "".join(f"{key}={_escaped(str(value))}\n" for key, value in properties.items() if value != "")
    for file in PROPERTY_FILES[:2]:  # Older readers know only the second.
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
        return partition_path(self.order, self.number)

    @property
    def ends(self) -> tuple[int, int]:
        shift = 2 * (healpix.ORDER - self.order)
        return self.number << shift, (self.number + 1) << shift


def _joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Each partition visits each run, so runs should be few."""
    return (pa.concat_batches(each) if len(each) > 1 else each[0] for each in in_groups(batches, BATCH_BYTES // 2))


def _sorted(batch: pa.RecordBatch, position: tuple[str, str]) -> pa.RecordBatch:
    cells = healpix.cells(*(Column.from_arrow(batch[name]).cast(FLOAT).frozen() for name in position))
    if cells.max() == healpix.NO_CELL:
        raise TargetsError(
            'HATS cannot hold a row without a position; pull with where="ra IS NOT NULL AND dec IS NOT NULL", '
            "or write Parquet"
        )
    return _in_order(batch.add_column(0, INDEX, from_numpy(cells)), cells)


def _in_order(rows: Any, cells: NDArray[np.int64]) -> Any:
    return rows.take(from_numpy(np.argsort(cells, kind="stable"))) if (cells[1:] < cells[:-1]).any() else rows


class _Census:
    """How many rows each of the finest cells has."""

    def __init__(self) -> None:
        self._counts, self.rows, self.most = np.zeros(12 * 4**_FINEST_ORDER, np.int64), 0, MOST_ROWS

    def counted(self, run: pa.RecordBatch) -> pa.RecordBatch:
        if not self.rows:
            self.most = max(min(MOST_ROWS, _MOST_BYTES * len(run) // run.nbytes), 1)
        coarse = to_numpy(run[INDEX]) >> 2 * (healpix.ORDER - _FINEST_ORDER)
        self._counts[coarse[0] : coarse[-1] + 1] += np.bincount(coarse - coarse[0])
        self.rows += len(run)
        return run

    def partitions(self) -> list[_Cell]:
        """The largest cells that hold some rows and not too many, or that cannot be split, in the order of the sky."""
        before = np.concatenate([[0], np.cumsum(self._counts)])
        cells, numbers = list[_Cell](), np.arange(12)
        for order in range(_FINEST_ORDER + 1):
            shift = 2 * (_FINEST_ORDER - order)
            rows = before[(numbers + 1) << shift] - before[numbers << shift]
            crowded = (rows > self.most) & (order < _FINEST_ORDER)
            cells += [_Cell(order, number) for number in numbers[(rows > 0) & ~crowded].tolist()]
            numbers = (4 * numbers[crowded, None] + np.arange(4)).ravel()
        return sorted(cells, key=lambda cell: cell.ends)


def _while_in_order(
    runs: Iterator[pa.RecordBatch], census: _Census, left: list[pa.RecordBatch]
) -> Iterator[tuple[_Cell, pa.Table]]:
    """Each cell that the rows have passed. If a row turns back to one, it stops, with the rows in hand in `left`."""
    done = 0

    def passed(place: int) -> Iterator[tuple[_Cell, pa.Table]]:
        nonlocal done
        for cell in census.partitions():
            if done < cell.ends[1] <= place:
                yield cell, pa.Table.from_batches([_between(run, *cell.ends) for run in left])
                done = cell.ends[1]
        left[:] = filter(len, (_between(run, done, healpix.NO_CELL) for run in left))

    for run in runs:
        left.append(run)
        if _ends(run)[0] < done:
            return
        yield from passed(_ends(census.counted(run))[1])
    yield from passed(healpix.NO_CELL)


def _ends(run: pa.RecordBatch) -> tuple[int, int]:
    return run[INDEX][0].as_py(), run[INDEX][-1].as_py()


def _between(run: pa.RecordBatch, low: int, high: int) -> pa.RecordBatch:
    start, stop = np.searchsorted(to_numpy(run[INDEX]), (low, high))
    return run[start:stop]


def _read_back(path: Path, schema: pa.Schema) -> list[pa.RecordBatch]:
    with pq.ParquetFile(path) as file:
        return list(file.read().cast(schema).to_batches())


class _Aside:
    """Sorted runs on disk."""

    def __init__(self, path: Path) -> None:
        self.path, self._ends = path, list[tuple[int, int]]()

    def put(self, schema: pa.Schema, runs: Iterable[pa.RecordBatch]) -> None:
        with pa.ipc.new_file(str(self.path), schema) as writer:
            for run in runs:
                self._ends.append(_ends(run))
                writer.write_batch(run)

    def rows_in(self, cell: _Cell) -> pa.Table:
        low, high = cell.ends
        places = [place for place, (first, last) in enumerate(self._ends) if first < high and last >= low]
        # Mapped anew each time, so that the pages of a large file do not pile up in the process.
        with pa.memory_map(str(self.path)) as file:
            reader = pa.ipc.open_file(file)
            return pa.Table.from_batches([_between(reader.get_batch(place), low, high) for place in places])
