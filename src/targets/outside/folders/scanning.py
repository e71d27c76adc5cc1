"""One request's way through a table: partitions, then row groups, then the columns of the criterion, then the rest."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from targets.columns import INTEGER, Array, Column, Rows, concatenate
from targets.errors import TargetsError
from targets.expressions.tree import Expr, Ref, conjuncts, refs
from targets.formats.arrays import element_type, vector_size
from targets.formats.combining import widened
from targets.formats.parts import blaming
from targets.outside.folders.files import File
from targets.outside.folders.layouts import Stored
from targets.outside.folders.outlining import present_type, sample
from targets.outside.folders.places import Stop, check, end
from targets.outside.folders.simplifying import for_pruning
from targets.outside.folders.table import FAR_THREADS, Table
from targets.outside.keyed import evaluator_of
from targets.outside.protocol import ROW_NUMBER
from targets.threads import ordered_map

Result = TypeVar("Result")
Values = dict[str, Column]


@dataclass(frozen=True)
class Group:
    file: File
    number: int
    first_row: int  # of the file, in the table
    keys: dict[str, pa.Array]  # the one value of each column that its folders' names give

    @property
    def rows(self) -> int:
        return int(self.file.starts[self.number + 1] - self.file.starts[self.number])


class Scan:
    def __init__(self, table: Table, criterion: Expr | None, wanted: Sequence[Expr], stop: Stop) -> None:
        self._table, self._criterion, self._wanted, self._stop = table, criterion, wanted, stop
        self._rough = None if criterion is None else for_pruning(criterion)
        self._tested = {ref.name: ref for ref in refs([] if criterion is None else [criterion])}
        self._shown = {ref.name: ref for ref in refs(wanted)}
        self._refs = self._tested | self._shown
        self._types_checked: set[tuple[str, pa.DataType]] = set()
        self._listing = table.listing(stop)
        self.bound: Expr | None = None  # set on the way: row groups in which no row can pass it may be skipped

    def results(
        self, finish: Callable[[int, list[Column]], Result], limit: int | None = None, least_rows: int = 0
    ) -> Generator[Result, None, None]:
        """What `finish` makes, on threads, of the number and wanted values of the rows that pass in each row group.

        Row groups are taken together until they have `least_rows`.
        """

        def step(groups: list[Group]) -> Result | None:
            found = [each for each in (self._passing(group, limit) for group in groups) if each[0]]
            if not (count := sum(count for count, _ in found)):
                return None
            evaluator, rows = evaluator_of(_joined([values for _, values in found])), Rows.between(0, count)
            return finish(count, [evaluator.values(expr, rows).cast(expr.type) for expr in self._wanted])

        groups = self._groups()
        # A limit is often met by the first, and then nothing else should have been fetched.
        if limit is not None and (first := next(groups, None)) and (result := step([first])) is not None:
            yield result
        threads, steps = None if self._table.place.is_near else FAR_THREADS // 2, _bundled(groups, least_rows)
        helping = threads is None and not least_rows
        with (
            closing(groups),
            closing(ordered_map(step, steps, threads=threads, cancel=self._end, helping=helping)) as results,
        ):
            yield from (result for result in results if result is not None)

    def _end(self) -> None:
        end(self._stop)

    def _partitions(self) -> Array:
        """Which may hold a row that passes, by their names."""
        listing, criterion = self._listing, self._criterion
        if criterion is None or not listing.names:
            return np.ones(len(listing.names), bool)
        if listing.hats:
            return listing.cover.possible(self._rough or criterion, listing.hats.roles)
        possible = np.ones(len(listing.names), bool)
        if named := [name for name in self._tested if name in listing.keys]:
            stored = self._table.files(listing, listing.names[0], self._stop)[0].layout.origins
            keys = {name: self._key(name, listing.keys[name]) for name in named if name not in stored}
            for part in conjuncts(criterion):
                if all(ref.name in keys for ref in refs([part])):
                    possible &= evaluator_of(keys).where(part, Rows.between(0, len(possible)))
        return possible

    def _groups(self) -> Generator[Group, None, None]:
        table, listing, stop = self._table, self._listing, self._stop
        names, chosen = listing.names, np.flatnonzero(self._partitions()).tolist()
        is_numbered = ROW_NUMBER in self._refs
        # Only the number of rows shows that a catalog's list of partitions is not whole.
        is_counted = listing.hats is not None and (table.place.is_near or listing.source is None)
        if is_counted:
            table.count(listing, names, stop)
            table.check_rows(listing)
        elif is_numbered and chosen:
            skipped = sorted(set(range(chosen[-1])) - set(chosen))
            (table.count_skipped if listing.hats else table.count)(listing, [names[each] for each in skipped], stop)
        roles, first_row, done = listing.hats.roles if listing.hats else {}, 0, 0
        for place, files in zip(chosen, self._files([names[place] for place in chosen]), strict=True):
            first_row += sum(listing.rows[name] for name in names[done:place]) if is_numbered else 0
            done = place + 1
            keys = {name: values[place : place + 1] for name, values in listing.keys.items() if name in self._refs}
            for file in files:
                self._check_columns(file, keys)
                for number in file.possible_groups(self._rough, roles, keys):
                    yield Group(file, number, first_row, keys)
                first_row += file.rows
        if len(chosen) == len(names):
            table.check_rows(listing)

    def _files(self, partitions: list[str]) -> Iterator[list[File]]:
        for some in (partitions[:1], partitions[1:]):
            yield from self._table.each(lambda name: self._table.files(self._listing, name, self._stop), some)

    def _check_columns(self, file: File, keys: dict[str, pa.Array]) -> None:
        for name, ref in self._refs.items():
            if name not in file.layout.origins:
                if name in keys:
                    self._key(name, keys[name])
                elif name != ROW_NUMBER:
                    raise TargetsError(f"{file.label} has no column {name!r}; mend it, or attach the table again")
                continue
            wanted = ref.type.to_arrow()
            if file.layout.part.schema.field(name).type == wanted:
                continue
            part = file.part(name, self._stop)
            own = part.schema.types[0]
            is_shorter = name in part.padded and (vector_size(own) or 0) < (vector_size(wanted) or 0)
            if own in (wanted, pa.null()) or (is_shorter and element_type(own) == element_type(wanted)):
                continue
            if (name, own) not in self._types_checked:  # Other files may need the wider type.
                files = [*sample(self._table, self._listing, self._stop), file]
                if (present := present_type(name, files, self._stop)) != wanted:
                    raise self._changed(ref, present)
                self._types_checked.add((name, own))

    def _key(self, name: str, values: pa.Array) -> Column:
        if values.type != self._refs[name].type.to_arrow():
            raise self._changed(self._refs[name], values.type)
        return Column.from_arrow(values)

    def _changed(self, ref: Ref, present: pa.DataType) -> TargetsError:
        return TargetsError(
            f"{self._table.place.label('')}: column {ref.name!r} has changed its type from {ref.type} to "
            f"{Column.from_arrow(pa.nulls(0, present)).type}; attach the table again"
        )

    def _passing(self, group: Group, limit: int | None) -> tuple[int, Values]:
        check(self._stop)
        if (bound := self.bound) and group.number not in group.file.possible_groups(bound, {}, group.keys):
            return 0, {}
        if self._criterion is None and not self._shown:
            return min(group.rows, limit or group.rows), {}
        with blaming(group.file.label), group.file.reader(self._stop) as read:
            if self._criterion is None:
                rows, values = Rows.between(0, min(group.rows, limit or group.rows)), Values()
            else:
                rows, values = self._tested_rows(self._criterion, group, read, limit)
            if len(rows) and (rest := [name for name in self._shown if name not in values]):
                values |= _joined([piece for _, piece in self._pieces(group, read, rest, rows)])
        return len(rows), values

    def _tested_rows(self, criterion: Expr, group: Group, read: Any, limit: int | None) -> tuple[Rows, Values]:
        """With the values of theirs that are both tested and wanted."""
        found, kept, count = [], [], 0
        for rows, values in self._pieces(group, read, list(self._tested), Rows.between(0, group.rows)):
            places = np.flatnonzero(evaluator_of(values).where(criterion, Rows.between(0, len(rows))))
            if len(places := places[: None if limit is None else limit - count]):
                found.append(rows.take(places))
                kept.append({name: column.take(places) for name, column in values.items() if name in self._shown})
                if (count := count + len(places)) == limit:
                    break
        return (Rows.join(found), _joined(kept)) if found else (Rows.between(0, 0), {})

    def _pieces(self, group: Group, read: Any, names: list[str], rows: Rows) -> Iterator[tuple[Rows, Values]]:
        """The attributes of some rows of a group, which is read no further than the last of them."""
        file, origins = group.file, group.file.layout.origins
        columns = list(dict.fromkeys(origins[name][0] for name in names if name in origins and origins[name][0].places))
        if not columns:
            yield rows, {name: self._unstored(name, group, rows) for name in names}
            return
        conversions = [file.conversion(stored, self._stop) for stored in columns]
        positions, start, last = rows.index, 0, rows.span[1]
        with closing(read(group.number, columns, last if last < group.rows else None)) as pieces:
            for batches in pieces:
                stop = start + batches[0].num_rows
                if isinstance(positions, slice):
                    own = Rows.between(max(start, positions.start), max(min(stop, last), positions.start))
                    taken = [batch.slice(own.span[0] - start, len(own)) for batch in batches] if len(own) else []
                else:
                    own = Rows(positions[slice(*np.searchsorted(positions, (start, stop)))])
                    places = Column.of(own.positions() - start).to_arrow()
                    taken = [_taken(batch, places) for batch in batches] if len(own) else []
                if taken:
                    arrays: dict[Stored, list[pa.Array]] = {
                        stored: batch.columns if stored.is_numeric and len(stored.places) == 1 else convert(batch)
                        for stored, convert, batch in zip(columns, conversions, taken, strict=True)
                    }
                    yield own, {name: self._column(name, group, own, arrays) for name in names}
                if (start := stop) >= last < group.rows:
                    break

    def _column(self, name: str, group: Group, rows: Rows, arrays: dict[Stored, list[pa.Array]]) -> Column:
        stored, member = group.file.layout.origins.get(name, (None, 0))
        if stored not in arrays:
            return self._unstored(name, group, rows)
        return Column.from_arrow(widened(arrays[stored][member], pa.field(name, self._refs[name].type.to_arrow())))

    def _unstored(self, name: str, group: Group, rows: Rows) -> Column:
        places = rows.positions() + group.file.starts[group.number]
        if name == ROW_NUMBER:
            return Column(INTEGER, places + group.first_row)
        if name in group.file.layout.origins and (index := group.file.range_index):
            return Column(INTEGER, index["start"] + index["step"] * places).cast(self._refs[name].type)
        return Column.from_arrow(group.keys[name]).take(np.zeros(len(rows), np.int64))


def _bundled(groups: Iterator[Group], least_rows: int) -> Iterator[list[Group]]:
    bundle, rows = [], 0
    for group in groups:
        bundle.append(group)
        if (rows := rows + group.rows) >= least_rows:
            yield bundle
            bundle, rows = [], 0
    yield from [bundle] if bundle else ()


def _taken(batch: pa.RecordBatch, places: pa.Array) -> pa.RecordBatch:
    try:
        return batch.take(places)
    except pa.ArrowNotImplementedError:  # views of text
        return pa.concat_batches([batch.slice(place, 1) for place in places.to_pylist()])


def _joined(pieces: list[Values]) -> Values:
    return {name: concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
