"""An ingested catalog with corrections laid over it. Its sources keep their places, and its files stay untouched."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple, cast

from targets.columns import BOOL, INTEGER, Attribute
from targets.expressions.crossing import BRANCH
from targets.expressions.text import render
from targets.expressions.tree import Call, Expr, Literal, Ref
from targets.memo import cached_property
from targets.model.catalogs import Ingested
from targets.model.caveats import plain_id
from targets.model.graph import Target, owners
from targets.model.identity import digest, record
from targets.model.populations import MOTION, Part, Population
from targets.model.segments import Segment

DROPPED = -1  # stands among the places of columns for the rows themselves
_MARK, _IS_DROPPED = "\0last edit of ", "\0dropped"  # attributes that only the engine reads


@record
@dataclass(frozen=True)
class Correction:
    """It is worked out once, when it is made: the patch holds the keys of its sources, and their new values."""

    reason: str
    criterion: Expr  # this and the values are on the earlier catalog
    values: tuple[tuple[str, Expr], ...]  # by attribute; with none, the rows are dropped
    rows: int
    patch: str  # among the store's blobs

    def __str__(self) -> str:
        change = ", ".join(f"{name} = {render(value)}" for name, value in self.values)
        rows = f"{self.rows:,} row{'s' * (self.rows != 1)} where {render(self.criterion)}"
        return f"{f'edit {change} in' if change else 'drop'} {rows}: {self.reason}"


@record
@dataclass(frozen=True, eq=False, kw_only=True)
class Edited(Ingested):
    earlier: Ingested = field(repr=False)
    correction: Correction | None = field(default=None, repr=False)  # None: rows were appended to the earlier one

    is_settled = True

    @cached_property
    def dependencies(self) -> tuple[Target, ...]:
        own = self.correction
        return tuple(dict.fromkeys([self.earlier, *owners([own.criterion, *dict(own.values).values()] if own else ())]))

    @cached_property
    def corrections(self) -> tuple[Correction, ...]:
        """All of them, the oldest first."""
        found: list[Correction] = []
        catalog: Ingested = self
        while isinstance(catalog, Edited):
            found += [catalog.correction] if catalog.correction else []
            catalog = catalog.earlier
        return tuple(reversed(found))

    @cached_property
    def changes(self) -> dict[int, list[int]]:
        """For the place of each column that was edited, and for DROPPED, the numbers of the corrections."""
        found: dict[int, list[int]] = {}
        for number, correction in enumerate(self.corrections):
            for place in [self.places[name] for name, _ in correction.values] or [DROPPED]:
                found.setdefault(place, []).append(number)
        return found

    def versions(self, places: frozenset[int]) -> list[str]:
        """A name for the state of these columns after each correction that changed them. It is not to be changed."""
        if places not in (known := vars(self).setdefault("_versions", {})):
            patches = (self.corrections[number].patch for number in self.numbers(places))
            known[places] = list(accumulate(patches, lambda a, b: digest(a + b)[:24], initial=""))[1:]
        return cast(list[str], known[places])

    def numbers(self, places: Iterable[int]) -> list[int]:
        return sorted({number for place in places for number in self.changes.get(place, ())})

    def version(self, places: Iterable[int]) -> str:
        own = frozenset(self.changes.keys() & places)
        return self.versions(own)[-1] if own else ""

    def mark(self, places: Iterable[int]) -> Ref:
        """For each source, which of the `versions` of these columns last changed it, counted from 1; else 0.

        For DROPPED alone, whether it is.
        """
        own = sorted(places)
        return Ref(self, _IS_DROPPED if own == [DROPPED] else _MARK + ",".join(map(str, own)))

    @cached_property
    def is_kept(self) -> Expr | None:
        """The criterion that dropped rows fail, if there are any."""
        return Call("not", (self.mark([DROPPED]),)) if DROPPED in self.changes else None

    @property
    def position(self) -> frozenset[int]:
        return frozenset(self.places[role] for role in ("ra", "dec") if role in self.roles)

    @cached_property
    def unedited_id(self) -> str:
        return Ingested(self.segments, self.epoch, self.nulls).id

    def attribute(self, name: str) -> Attribute:
        if (places := marked(name)) is None:
            return super().attribute(name)
        return Attribute(name, BOOL if places == {DROPPED} else INTEGER)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        firsts = accumulate((segment.rows for segment in self.segments), initial=0)
        return tuple(
            Part(self, Patched.of(each, self, first)) for each, first in zip(self.segments, firsts, strict=False)
        )

    @property
    def label(self) -> str:
        return str(self.correction or f"append of {self.segments[-1].rows:,} rows to an edited catalog")


def marked(name: str) -> frozenset[int] | None:
    """The places of the columns that an attribute is the mark of."""
    if name.startswith(_MARK):
        return frozenset(map(int, name.removeprefix(_MARK).split(",")))
    return frozenset([DROPPED]) if name == _IS_DROPPED else None


def placing(catalog: Population, *, moves: bool = False, dropped: bool = False) -> str:
    """The version of its positions, with its motions and dropped rows if asked; "" as long as none was edited."""
    if not isinstance(catalog, Edited):
        return ""
    motion = {catalog.places[name] for name in (*MOTION, catalog.epoch) if moves and name in catalog.places}
    return catalog.version(catalog.position | motion | ({DROPPED} if dropped else set()))


def membership_id(catalog: Population) -> str:
    """Its id, but for corrections that leave it the same sources."""
    return catalog.unedited_id + catalog.version([DROPPED]) if isinstance(catalog, Edited) else plain_id(catalog)


Path = tuple[tuple[Call, int], ...]  # crossings, from the outside in, each with the place of the argument


class EditedRead(NamedTuple):
    """Edited columns of one catalog, as an expression reaches them."""

    path: Path
    catalog: Edited
    places: frozenset[int]

    @property
    def mark(self) -> Expr:
        expr: Expr = self.catalog.mark(self.places)
        for crossing, place in reversed(self.path):
            expr = Call(crossing.op, (*crossing.args[:place], expr, *crossing.args[place + 1 :]))
        return expr

    @property
    def versions(self) -> list[str]:
        """They name the path too: one correction gives other values on the left of a match than on its right."""
        own = self.catalog.versions(self.places)
        if not self.path:
            return own
        way = "".join(f"{crossing.op}{place}-" for crossing, place in self.path)
        return [way + version for version in own]

    def behind(self, crossing: Call, place: int) -> "EditedRead":
        others = [Literal(None)] * len(crossing.args) if crossing.op == BRANCH else [Literal(None), *crossing.args[1:]]
        return self._replace(path=((Call(crossing.op, tuple(others)), place), *self.path))


@dataclass(frozen=True, eq=False, kw_only=True)
class Patched(Segment):
    """A segment as an edited catalog sees it. It has the stored one's id, and so shares what is filed under that."""

    stored: Segment
    catalog: Edited = field(repr=False)
    first_key: int

    @staticmethod
    def of(segment: Segment, catalog: Edited, first_key: int) -> "Patched":
        own: Any = segment.rows, segment.columns, segment.roles, segment.rows_without_position
        return Patched(*own, stored=segment, catalog=catalog, first_key=first_key)

    @cached_property
    def id(self) -> str:
        return self.stored.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Patched) and (self.id, self.first_key, self.catalog) == (
            other.id,
            other.first_key,
            other.catalog,
        )

    def __hash__(self) -> int:
        return hash((self.first_key, self.catalog))
