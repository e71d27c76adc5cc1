"""The marks on who pairs up with whom in a match or a join."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

from targets.memo import cached_property
from targets.model.catalogs import Select
from targets.model.combined import SEPARATION, Matched, Nearby
from targets.tracing.marks import Marked, Marks, unconditional, union

if TYPE_CHECKING:
    from targets.tracing.marker import Marker


class Pairing:
    """A position or a key with a caveat could be any other, so its source could be anyone's partner."""

    def __init__(self, marker: "Marker") -> None:
        self._marker, self._match, self._lookout = marker, cast(Matched, marker.population), marker.lookout
        self.has_rivals = self._match.find == "mutual" or self._match.how == "outer"

    @cached_property
    def partners(self) -> Marks:
        """On the rows that might have another partner, or none."""
        is_only_a_pair = (self._match.how, self._match.find) == ("inner", "all")
        return self._own if is_only_a_pair else union(self._own, self._newcomers)

    def of(self, name: str) -> Marks:
        """One of the match's own attributes."""
        if name == SEPARATION:
            return self.partners
        right = self._marker.sides[1]
        return union(self._own, self._newcomers, self._near([self._marked(1, right.presence.doubts)]))

    def presence(self) -> tuple[Marks, tuple[Marked, ...]]:
        match, (left, right) = self._match, self._marker.sides
        doubts, absent = self._marker.from_side(0, left.presence.doubts), left.presence.absent
        if match.how == "left" and match.find != "all":
            return doubts, absent
        # The left sources that might gain a row
        how = (
            "left" if match.find == "all" and match.how != "anti" else {"inner": "anti", "anti": "inner"}.get(match.how)
        )
        if how:
            sides = Select(left.focused(match.left), ()), Select(match.right, ())
            find = "nearest" if match.find == "all" else match.find
            others = replace(match, left=sides[0], right=sides[1], how=how, find=find)
            absent += (Marked(others, unconditional(union(self._own, self._newcomers))),)
        if match.how == "outer":
            absent += (*right.presence.absent, Marked(match, unconditional(self.partners), is_anywhere=True))
        return union(doubts, self.partners), absent

    @cached_property
    def _own(self) -> Marks:
        marker = self._marker
        theirs = union(self._links(1), marker.sides[1].presence.doubts)
        return union(marker.from_side(0, self._links(0)), marker.from_side(1, theirs))

    @cached_property
    def _newcomers(self) -> Marks:
        """From the sources that are not in the row, and might be."""
        sides = self._marker.sides
        if not self.has_rivals:
            return union(
                self._lookout.everywhere(self._marked(1, self._links(1))), self._near(sides[1].presence.absent)
            )
        present = (self._marked(at, union(self._links(at), side.presence.doubts)) for at, side in enumerate(sides))
        return self._lookout.everywhere(*present, *(each for side in sides for each in side.presence.absent))

    def _near(self, others: tuple[Marked, ...] | list[Marked]) -> Marks:
        left, links = self._marker.sides[0], self._marked(1, self._links(1))
        near = left.near(left.focused(self._match.left), others, self._match.rule, links)
        return self._marker.from_side(0, near)

    def _links(self, place: int) -> Marks:
        side, rule = self._marker.sides[place], self._match.rule
        return (
            side.of_positions(rule.propagate) if isinstance(rule, Nearby) else side.of(self._match.expressions[place])
        )

    def _marked(self, place: int, marks: Marks) -> Marked:
        return Marked(self._match.sides[place], unconditional(marks))
