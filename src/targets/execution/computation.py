"""One calculation within one request: its stored values, and the missing ones, wherever those are computed."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from pyroaring import BitMap

from targets.columns import Column, Rows, assemble, promote
from targets.errors import CalculatorError, TargetsError
from targets.execution.invocation import Outputs
from targets.execution.job import Job
from targets.execution.shelving import Ledger, Shelved
from targets.planning.transient import Partial, Stored
from targets.progress import Progress
from targets.storage.by_inputs import ByInputs
from targets.storage.cache import Part, Shelf
from targets.storage.folder import Storage

_MOST_SHELVES = 4


class OutOfTimeError(Exception):
    """The deadline has passed. What was finished is filed."""


@dataclass
class Need:
    """Some rows that a chunk task wants, and how far their values have come."""

    stored: Stored  # calculations on several catalogs may share one key, and so one Computation
    shelved: Shelved
    inputs: Callable[[Rows], list[Column]]
    all_inputs: Callable[[], Iterator[tuple[list[Shelved], list[Column]]]]  # of the whole catalog, in pieces
    input_rows: Callable[[Rows], list[int]]
    lacking: BitMap
    spared: BitMap = field(default_factory=BitMap)  # their values are another shelf's, and here anything will do
    by_inputs: ByInputs | None = None  # where its values are, if its shelf keeps none
    is_read: bool = True  # else they are only to be stored, and the outputs tell just their types
    parts: list[Part] = field(default_factory=list)

    @property
    def shelf(self) -> Shelf:
        return self.shelved.shelf

    @property
    def rows(self) -> Rows:
        return self.shelved.rows


class Computation:
    def __init__(self, partial: Partial, storage: Storage, job: Job) -> None:
        self.stored, self.calculator = partial.stored, partial.calculator
        self.storage, self.job = storage, job
        self.entry = storage.cache.entry(self.stored.key)
        self.progress = Progress(partial.calculator.title)
        self.lock = threading.RLock()
        self.ledger = Ledger()

    def complete(self, need: Need, portions: Callable[[BitMap], Iterable[BitMap]] | None = None) -> Outputs:
        """`portions` divides the missing rows, where their inputs would be too large at once."""
        if need.lacking:
            self.ledger.needed(need.shelf, need.lacking - need.spared if need.spared else need.lacking)
            if need.by_inputs:
                self.read(need)
            else:
                need.parts, need.lacking = need.shelved.read(self.storage.cache, self.stored.key, need.lacking)
            need.lacking = need.lacking - need.spared if need.spared else need.lacking
        if need.lacking and self.calculator.scope == "catalog":
            with self.lock:
                self.read(need)
                self.compute_whole(need)
        elif need.lacking:
            self.advance(expect=len(need.lacking))
            for portion in portions(need.lacking) if portions else [need.lacking]:
                need.lacking = portion
                self.compute_rows(need)
        if not need.is_read:
            nothing = Rows.between(0, 0)
            return self.assembled(
                0, [(nothing, {n: c.take(nothing.index) for n, c in own.items()}) for _, own in need.parts]
            )
        outputs = self.assembled(len(need.rows), need.parts)
        if len(need.shelved.consulted) > _MOST_SHELVES and not need.spared:  # so that the next request reads one
            with suppress(TargetsError):
                self.storage.cache.add(
                    self.stored.key, need.stored.calculation.id, need.shelf, need.rows, outputs, 1, False
                )
        return outputs

    def compute_rows(self, need: Need) -> None:
        """Until nothing is lacking."""
        raise NotImplementedError

    def compute_whole(self, need: Need) -> None:
        raise NotImplementedError

    def read(self, need: Need, only: BitMap | None = None) -> BitMap:
        """Takes what the cache has of the lacking rows, and says which those were."""
        wanted = need.lacking if only is None else need.lacking & only
        if not wanted:
            return wanted
        if need.by_inputs:
            parts = need.by_inputs.read(need.rows.places_of(Rows.from_bitmap(wanted)))
            found = BitMap.union(BitMap(), *(need.rows.take(places.positions()).bitmap() for places, _ in parts))
        else:
            parts, missing = self.storage.cache.read(self.stored.key, need.shelf, need.rows, wanted)
            found = wanted - missing
        need.parts += parts
        need.lacking = need.lacking - found
        return found

    def is_late(self) -> bool:
        return time.monotonic() > self.job.deadline

    def mind_deadline(self, need: Need) -> None:
        if need.lacking and self.is_late():
            self.advance(expect=-len(need.lacking))
            raise OutOfTimeError

    def advance(self, rows: int = 0, *, expect: int = 0) -> None:
        self.progress.advance(rows, expect=expect)
        self.job.rows_done, self.job.rows_total = self.job.rows_done + rows, self.job.rows_total + expect

    def close(self) -> None:
        self.progress.close()
        if self.job.is_counted and any(totals := self.ledger.totals()):
            with suppress(TargetsError):  # statistics must not fail a request
                self.storage.cache.count(self.stored.key, *totals)

    def assembled(self, count: int, parts: list[Part]) -> Outputs:
        """In the types that the calculation has shown so far, so that they do not depend on the request."""
        outputs, types = {}, self.entry.types
        for name in (attribute.name for attribute in self.calculator.stored):
            own = [(places.index, columns[name]) for places, columns in parts]
            if types and not (own and all(column.type == types[name] for _, column in own)):
                own.append((slice(0, 0), Column.nulls(0, types[name])))
            try:
                type_ = promote(column.type for _, column in own)
                outputs[name] = assemble(count, [(places, column.widened(type_)) for places, column in own])
            except TargetsError as error:
                raise CalculatorError(f"the calculator {self.calculator.name!r} changes type: {error}") from None
        return outputs
