"""The Targets that exist only while a request is processed."""

import itertools
from dataclasses import dataclass

from targets.columns import Array, Attribute
from targets.expressions.tree import Expr, Ref, refs
from targets.memo import cached_property
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested
from targets.model.definitions import Calculator
from targets.model.graph import Catalog, Target, ancestry
from targets.model.segments import Segment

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

    @property
    def rows(self) -> int:
        padding = (len(self.wanted) * self.size - self.segment.rows) * bool(self.wanted[-1:].any())
        return int(self.wanted.sum()) * self.size - padding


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
        wanted, total = sum(int(b.wanted.sum()) for b in self.blocks), sum(len(b.wanted) for b in self.blocks)
        return f"scan {wanted:,} of {total:,} blocks, {self.rows:,} rows"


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
    """All that a transient graph reads, in its partial Targets too."""
    found = dict.fromkeys(refs(expr for step in ancestry(root) for expr in step.expressions))
    pending = list(found)
    while pending:
        if isinstance(owner := pending.pop().owner, Completed):
            new = [ref for ref in refs(owner.partial.inputs) if ref not in found]
            found |= dict.fromkeys(new)
            pending += new
    return list(found)


def partials(root: Target) -> list[Partial]:
    return list(dict.fromkeys(ref.owner.partial for ref in reads(root) if isinstance(ref.owner, Completed)))
