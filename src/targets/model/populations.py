"""Populations: the catalogs at the bottom of a graph, which calculations are defined on. Their sources are numbered."""

from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from targets.columns import Array
from targets.expressions.tree import Expr
from targets.memo import cached_property
from targets.model.graph import Catalog, Target, ancestry
from targets.model.segments import Segment

if TYPE_CHECKING:
    from targets.model.attached import Attached
    from targets.model.catalogs import Ingested

MOTION = ("pmra", "pmdec")
GIVE_POSITIONS = "ingest it with roles={'ra': 'COLUMN', 'dec': 'COLUMN'}"


@dataclass(frozen=True)
class Part:
    """The sources that stem from one segment. A source's number is its position there, followed by `bits` of ranks."""

    base: "Ingested"
    segment: Segment
    tag: str = ""  # what else decides its sources, but for rows that are appended elsewhere
    bits: int = 0
    is_passing: bool = False  # it rests on fetched rows, so its numbers mean nothing to another request

    @property
    def has_motion(self) -> bool:
        return all(role in self.base.roles for role in MOTION)


class Population(Catalog):
    parent = None

    @property
    def parts(self) -> tuple[Part, ...]:
        """In row order."""
        raise NotImplementedError

    @property
    def roles(self) -> dict[str, str]:
        """The attribute that has each role."""
        raise NotImplementedError

    @property
    def places(self) -> dict[str, int]:
        """Names with the same number are one attribute."""
        return {}

    @property
    def attached(self) -> tuple["Attached", ...]:
        """The outside tables that it is made of."""
        return ()

    @property
    def is_volatile(self) -> bool:
        """Whether its rows may be others at the next request."""
        return any(not table.frozen for table in self.attached)

    @property
    def has_positions(self) -> bool:
        """In every part."""
        return "ra" in self.roles and all({"ra", "dec"} <= part.base.roles.keys() for part in self.parts)

    def role(self, name: str) -> Expr:
        return self.scope[name]

    @cached_property
    def first_keys(self) -> Array:
        """A source's key is its number plus this for its part, and so ascends in row order. One more ends the last."""
        return np.array([0, *accumulate(part.segment.rows << part.bits for part in self.parts)])


def population(target: Target) -> Population:
    """The sources that calculations are defined on, whatever is selected above them."""
    bottom: Population = ancestry(target)[0]
    return bottom
