"""The marks that edits and drops leave: their reasons, and the caveats on what they read."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np

from targets.columns import Array
from targets.expressions.tree import Expr, Ref, refs
from targets.model.calculations import Calculate, expand
from targets.model.catalogs import Ingested
from targets.model.edits import DROPPED, Correction, Edited
from targets.model.graph import dependencies_first
from targets.planning.rebasing import moved_expression
from targets.storage.blobs import BlobFolder
from targets.storage.patches import read_patch
from targets.tracing.lookout import holding
from targets.tracing.marks import Mark, Marked, Marks, Stated, gated, on_all, restricted, union

if TYPE_CHECKING:
    from targets.tracing.marker import Marker

MOST_REPLAYED = 16  # corrections of one column; with more, what they read is judged by the catalog as it is now
_MOST_KEPT = 1024
Kept = TypeVar("Kept")


def history(catalog: Ingested) -> Iterator[tuple[Edited, Correction]]:
    """The latest first."""
    while isinstance(catalog, Edited):
        if catalog.correction:
            yield catalog, catalog.correction
        catalog = catalog.earlier


def unedited(catalog: Ingested) -> Ingested:
    """With all its rows, as they were ingested."""
    return _kept(catalog, "unedited", partial(_without_edits, catalog)) if isinstance(catalog, Edited) else catalog


def _without_edits(catalog: Ingested) -> Ingested:
    first = catalog
    while isinstance(first, Edited):
        first = first.earlier
    return first if first.segments == catalog.segments else replace(first, segments=catalog.segments)


def keys_of(correction: Correction, blobs: BlobFolder) -> Array:
    if "_keys" not in vars(correction):
        vars(correction)["_keys"] = read_patch(blobs, correction.patch).keys.copy()
    return cast(Array, vars(correction)["_keys"])


class Corrections:
    def __init__(self, marker: "Marker") -> None:
        self._marker, self._lookout, self._catalog = marker, marker.lookout, cast(Edited, marker.population)
        self.inherits = True  # else it gives only the reasons

    def of(self, name: str) -> Marks:
        return self._marks(self._catalog.places[name])

    def presence(self) -> tuple[Marks, tuple[Marked, ...]]:
        if DROPPED not in self._catalog.changes:
            return (), ()
        before = unedited(self._catalog)
        reasons = self._reasons(DROPPED, before)
        focus = [moved_expression(part, {self._catalog: before}) for part in self._marker.focus]
        dropped = Marked(restricted(before, focus), reasons)
        if self._lookout.executor and not focus:
            counts = _kept(self._catalog, "dropped", lambda: tuple(self._lookout.count(dropped).items()))
            dropped = dropped._replace(counts=counts)
        return self._inherited(DROPPED), (dropped,)

    def _marks(self, place: int) -> Marks:
        return (
            union(self._reasons(place, self._catalog), self._inherited(place)) if place in self._catalog.changes else ()
        )

    def _reasons(self, place: int, rows: Ingested) -> Marks:
        if not self._lookout.executor:
            return _kept(self._catalog, ("presumed", place), lambda: self._presumed(self._steps(place)))
        return _kept(
            self._catalog, ("reasons", place), lambda: self._lookout.listed(rows, self._keys(self._steps(place)))
        )

    def _inherited(self, place: int) -> Marks:
        if not self.inherits:
            return ()
        steps = self._steps(place)
        is_replayed = self._lookout.executor and len(steps) <= MOST_REPLAYED
        if is_replayed:
            return self._replayed(place, steps)
        key = "judged", place, tuple(self._marker.stated), self._lookout.executor is None
        return _kept(self._catalog, key, lambda: self._judged_now(place, steps))

    def _replayed(self, place: int, steps: list[tuple[Edited, Correction]]) -> Marks:
        """Each is evaluated on the catalog that it was made on."""
        stated = tuple(each for each in self._marker.stated if each.subject)

        def one(step: Edited, correction: Correction, stated_then: tuple[Stated, ...]) -> dict[str, Array]:
            then = self._marker.on(step.earlier, stated_then)
            if marks := union(*map(then.of, self._values(correction, place))):
                marks = gated(marks, holding(step.earlier, self._own_keys(correction)))
            return self._lookout.keys(Marked(step.earlier, union(marks, then.of(correction.criterion, True))))

        def every() -> Marks:
            found = defaultdict(list)
            for step, correction in reversed(steps):
                then = tuple(moved(each, self._catalog, step.earlier) for each in stated)
                for message, keys in _kept(step, ("one", place, then), partial(one, step, correction, then)).items():
                    found[message].append(keys)
            return self._lookout.listed(self._catalog, _joined(found))

        return _kept(self._catalog, ("replayed", place, stated), every)

    def _judged_now(self, place: int, steps: list[tuple[Edited, Correction]]) -> Marks:
        values = self._judged(self._reads(place, values=True))
        if values and self._lookout.executor:
            values = gated(values, self._holding(correction for _, correction in steps))
        return union(values, self._judged(self._reads(place, values=False)))

    def _reads(self, place: int, values: bool) -> list[Ref]:
        """All that the values, or else the criteria, of a column's corrections read, as the catalog has it now."""
        found = _kept(self._catalog, ("reads", place, values), lambda: dict.fromkeys(self._each_read(place, values)))
        return cast(list[Ref], list(found))

    def _each_read(self, place: int, values: bool) -> Iterator[Expr]:
        for step, correction in self._steps(place):
            for ref in refs(self._values(correction, place) if values else [correction.criterion]):
                is_column = not isinstance(ref.owner, Calculate)
                yield (
                    self._catalog.scope[ref.name] if is_column else moved_expression(ref, {step.earlier: self._catalog})
                )

    def _judged(self, reads: list[Ref]) -> Marks:
        """With what their corrections read in turn. A gate that reads an edited value may have held before."""
        seen: set[int] = set()
        for ref in reads:
            if isinstance(ref.owner, Calculate):
                below = (ref for each in dependencies_first(ref.owner) for ref in refs(each.expressions))
                places = {self._catalog.places[each.name] for each in below if each.owner == self._catalog}
            else:
                places = {self._catalog.places[ref.name]}
            for place in places & self._catalog.changes.keys() - seen:
                seen.add(place)
                reads += self._reads(place, values=True) + self._reads(place, values=False)
        shallow = self._marker.on(self._catalog, self._marker.stated)
        shallow.corrections.inherits = False
        marks, widened = union(*map(shallow.of, reads)), list[Mark]()
        for mark in marks if self._lookout.executor else ():
            gate_reads = refs([expand(mark.gate)])
            if any(isinstance(ref.owner, Calculate) for ref in gate_reads):
                widened += on_all(mark.messages)
            elif numbers := self._catalog.numbers(self._catalog.places[ref.name] for ref in gate_reads):
                widened.append(Mark(self._holding(self._catalog.corrections[n] for n in numbers), mark.messages))
        return union(marks, widened)

    def _values(self, correction: Correction, place: int) -> list[Expr]:
        return [expr for name, expr in correction.values if self._catalog.places[name] == place]

    def _steps(self, place: int) -> list[tuple[Edited, Correction]]:
        def own() -> list[tuple[Edited, Correction]]:
            every = list(history(self._catalog))[::-1]
            return [every[number] for number in reversed(self._catalog.changes[place])]

        return _kept(self._catalog, ("steps", place), own)

    def _own_keys(self, correction: Correction) -> Array:
        assert self._lookout.executor
        return keys_of(correction, self._lookout.executor.storage.blobs)

    def _holding(self, corrections: Iterable[Correction]) -> Expr:
        return holding(self._catalog, np.unique(np.concatenate(list(map(self._own_keys, corrections)))))

    def _keys(self, steps: list[tuple[Edited, Correction]]) -> dict[str, Array]:
        found = defaultdict(list)
        for _, correction in reversed(steps) if self._lookout.executor else ():
            found[correction.reason].append(self._own_keys(correction))
        return _joined(found)

    @staticmethod
    def _presumed(steps: list[tuple[Edited, Correction]]) -> Marks:
        return on_all(correction.reason for _, correction in reversed(steps))


def _kept(catalog: Edited, key: Hashable, make: Callable[[], Kept]) -> Kept:
    """With the catalog, which never changes, so that only the first request goes through its corrections."""
    known: dict[Hashable, Kept] = vars(catalog).setdefault("_traced", {})
    if (found := known.get(key)) is None:
        if len(known) > _MOST_KEPT:
            known.clear()
        found = known[key] = make()
    return found


def _joined(keys: dict[str, list[Array]]) -> dict[str, Array]:
    return {message: own[0] if len(own) == 1 else np.unique(np.concatenate(own)) for message, own in keys.items()}


def moved(stated: Stated, old: Ingested, new: Ingested) -> Stated:
    assert stated.subject
    return Stated(moved_expression(stated.subject, {old: new}), moved_expression(stated.gate, {old: new}), *stated[2:])
