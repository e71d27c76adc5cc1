"""Which rows are in a catalog, or are not, because of a marked value."""

from typing import TYPE_CHECKING, NamedTuple

from targets.expressions.tree import Expr, conjuncts
from targets.model.calculations import expand
from targets.model.catalogs import Filter, Ordered
from targets.model.caveats import LeftOut
from targets.model.combined import Combined, Matched
from targets.model.edits import Edited
from targets.model.graph import Catalog, Target, ancestry
from targets.planning.passes.split_criteria import runs_users_code
from targets.tracing.marks import (
    Mark,
    Marked,
    Marks,
    any_of,
    both,
    either,
    gated,
    is_costly,
    on_all,
    restricted,
    unconditional,
    union,
    unless,
)

if TYPE_CHECKING:
    from targets.tracing.marker import Marker


class Presence(NamedTuple):
    doubts: Marks = ()  # on the rows that may not belong
    absent: tuple[Marked, ...] = ()  # rows that may belong, and are not there


def is_limit(step: Target) -> bool:
    return isinstance(step, Ordered) and step.limit is not None


def presence_in(marker: "Marker") -> Presence:
    doubts, absent = _of_population(marker)
    whole = (Mark(each.gate, (each.message,), is_whole=True) for each in marker.stated if each.subject is None)
    doubts = union(doubts, whole)
    below, parts = restricted(marker.population, marker.given_focus), list[Expr]()
    for step in [*marker.steps, None]:
        if isinstance(step, Filter):
            parts += conjuncts(step.criterion)
        elif isinstance(step, LeftOut):
            absent += (Marked(marker.population, on_all([step.message]), True, ((step.message, step.rows),)),)
        elif step is None or is_limit(step):
            doubts = union(doubts, *(marker.of(part, True) for part in parts))
            absent += (_kept_out(marker, below, parts, step.limit if step and not _keys_below(step) else None),)
            if step:
                doubts, absent = _cut(marker, step, doubts, absent)
                below, parts = step, []
    return Presence(doubts, tuple(each for each in absent if each.marks))


def _of_population(marker: "Marker") -> Presence:
    if isinstance(marker.population, Matched):
        return Presence(*marker.pairing.presence())
    if isinstance(marker.population, Combined):
        doubts = (marker.from_side(place, side.presence.doubts) for place, side in enumerate(marker.sides))
        return Presence(union(*doubts), tuple(each for side in marker.sides for each in side.presence.absent))
    doubts_of_groups, absent_groups = marker.grouping.presence() if marker.grouping else Presence()
    survivors, dropped = marker.corrections.presence() if isinstance(marker.population, Edited) else Presence()
    return Presence(union(doubts_of_groups, survivors), absent_groups + dropped)


def _kept_out(marker: "Marker", below: Catalog, parts: list[Expr], first: int | None) -> Marked:
    """The rows that fail only where they are marked. A limit on the `first` rows never looked at the later ones."""
    cheap = [part for part in parts if not is_costly(part)]
    costly = sorted(filter(is_costly, parts), key=lambda part: runs_users_code(expand(part)))
    found = [gated(marker.of(part, True), unless(part)) for part in cheap]
    found += [gated(marker.of(part, True), *cheap, *costly[:at], unless(part)) for at, part in enumerate(costly)]
    possible = (either([part, any_of(own)]) if (own := marker.of(part, True)) else part for part in cheap)
    is_implied = len(parts) == 1 and first is None  # by the gates
    rows, marks = restricted(below, () if is_implied else possible), unconditional(union(*found))
    if first is None:
        return Marked(rows, marks)
    return Marked(Ordered(restricted(rows, [either([both(*cheap, *costly), any_of(marks)])]), (), first), marks, True)


def _cut(marker: "Marker", step: Ordered, doubts: Marks, absent: tuple[Marked, ...]) -> Presence:
    """A row that might come before the limit could push out any of those that do; one that leaves makes room."""
    keys = union(*map(marker.of, _keys_below(step)))
    if keys:
        beyond = restricted(step.parent, [unless(marker.lookout.members(step))])
        absent += (Marked(beyond, unconditional(keys)),)
    doubts = union(doubts, keys)
    return Presence(
        union(doubts, marker.lookout.everywhere(*absent)),
        (*absent, Marked(step, unconditional(doubts), is_anywhere=True)),
    )


def _keys_below(step: Ordered) -> list[Expr]:
    """An earlier order settles ties."""
    return [key for each in ancestry(step) if isinstance(each, Ordered) for key in each.expressions]
