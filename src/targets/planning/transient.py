"""The Targets that exist only while a request is processed."""

import itertools
from dataclasses import dataclass

import numpy as np

from targets.columns import Array, Attribute
from targets.expressions.tree import Expr, Ref, refs
from targets.memo import cached_property
from targets.model.attached import Fetched
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested, Select
from targets.model.combined import Combined, Concatenated, Matched
from targets.model.definitions import Calculator
from targets.model.graph import Catalog, Target, ancestry
from targets.model.segments import Segment
from targets.storage.selections import Members

_serial_numbers = itertools.count()


class Transient(Catalog):
    """Never saved, so its id need only differ from the others in the process."""

    @cached_property
    def id(self) -> str:
        return f"transient-{next(_serial_numbers)}"


@dataclass(frozen=True)
class Blocks:
    segment: Segment
    size: int  # rows to a block
    wanted: Array

    @cached_property
    def rows(self) -> int:
        if not (count := int(np.count_nonzero(self.wanted))):
            return 0
        return count * self.size - (len(self.wanted) * self.size - self.segment.rows) * bool(self.wanted[-1])


@dataclass(frozen=True, eq=False)
class Scan(Transient):
    """The blocks of an ingested catalog that may hold sources of interest."""

    parent: Ingested
    blocks: tuple[Blocks, ...]

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.blocks)

    @property
    def label(self) -> str:
        if isinstance(self.parent, Fetched):
            return "scan the fetched rows, here"
        wanted, total = sum(int(b.wanted.sum()) for b in self.blocks), sum(len(b.wanted) for b in self.blocks)
        return f"scan {wanted:,} of {total:,} blocks, {self.rows:,} rows"


@dataclass(frozen=True, eq=False)
class Listed(Transient):
    """Those of the scanned sources that a stored selection holds."""

    parent: Scan
    selection: Catalog
    members: Members

    @property
    def label(self) -> str:
        return f"start from the stored selection {self.selection.id[:12]} of {self.members.count:,} rows"


class Opened(Transient):
    """A combined population, with its sides planned."""

    population: Combined
    parent = None

    @property
    def plans(self) -> tuple[Select, ...]:
        raise NotImplementedError

    @cached_property
    def dependencies(self) -> tuple[Target, ...]:
        return tuple(plan if plan.columns else plan.parent for plan in self.plans)

    @property
    def label(self) -> str:
        return self.population.label


@dataclass(frozen=True, eq=False)
class Matching(Opened):
    """Each plan selects its side's key, if this is a join."""

    population: Matched
    left: Select  # narrowed to the sources that are wanted
    right: Select
    rivals: Select | None  # the left, not narrowed
    unmatched: Select | None  # the right, narrowed, for an outer match

    @property
    def plans(self) -> tuple[Select, ...]:
        return tuple(filter(None, (self.left, self.right, self.rivals, self.unmatched)))


@dataclass(frozen=True, eq=False)
class Stacking(Opened):
    population: Concatenated
    members: tuple[Select, ...]

    @property
    def plans(self) -> tuple[Select, ...]:
        return self.members


@dataclass(frozen=True, eq=False)
class Stored(Transient):
    """The values that a persistent calculation holds already."""

    calculation: Calculate
    key: str  # its recipe and the versions of its software

    parent = None

    @property
    def label(self) -> str:
        return f"stored part of {self.calculation.definition.title}"


@dataclass(frozen=True, eq=False)
class Partial(Transient):
    """A calculation for the parent's sources minus the stored ones. Its values are filed as the persistent one's."""

    parent: Catalog
    stored: Stored
    inputs: tuple[Expr, ...]
    everyone: Catalog | None = None  # the population, planned, for a calculator that reads other rows too

    @property
    def calculator(self) -> Calculator:
        assert isinstance(self.stored.calculation.definition, Calculator)
        return self.stored.calculation.definition

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.inputs

    @property
    def label(self) -> str:
        return f"partial {self.calculator.title}, for the sources not stored"


@dataclass(frozen=True, eq=False)
class Completed(Transient):
    """Stands where a calculation stood: its stored part, and the partial one for the rest."""

    partial: Partial

    parent = None
    costly = True

    @cached_property
    def dependencies(self) -> tuple[Target, ...]:
        return self.partial.stored, self.partial

    def attribute(self, name: str) -> Attribute:
        return self.partial.stored.calculation.attribute(name)

    @property
    def label(self) -> str:
        return f"merge {self.partial.calculator.title}"


def reads(root: Target) -> list[Ref]:
    """All that a transient graph reads, in its sides and its partial Targets too."""
    if (known := vars(root).get("_reads")) is not None:  # a run asks several times
        return list(known)
    found: dict[Ref, None] = {}
    pending: list[Target] = [root]
    for target in pending:
        steps = [target] if isinstance(target, Partial) else ancestry(target)
        pending += steps[0].plans if isinstance(steps[0], Opened) else ()
        for ref in refs(expr for step in steps for expr in step.expressions):
            if ref not in found and isinstance(ref.owner, Completed):
                pending += filter(None, (ref.owner.partial, ref.owner.partial.everyone))
            found[ref] = None
    vars(root)["_reads"] = found
    return list(found)


def partials(root: Target) -> list[Partial]:
    return list(dict.fromkeys(ref.owner.partial for ref in reads(root) if isinstance(ref.owner, Completed)))
