"""Requests on several catalogs, answered on whole columns of Python values.

It starts from the request and not from the persistent graph, so it also checks on which side a calculation is put.
"""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np
import plain_matching
from plain_values import Values, from_arrow, literal, operate, without_nan

from targets.expressions.membership import _drawn
from targets.expressions.parser import parse
from targets.expressions.tree import Literal, Name

OWN = {"separation": "float64", "n_matches": "int64", "match_rank": "int64"}


@dataclass(frozen=True)
class Source:
    key: object  # in its population
    stem: int  # the id of the ingested row that places it
    lot: int  # that it draws samples with
    astrometry: tuple  # ra, dec, pmra, pmdec, epoch
    origins: tuple = ()  # its place in each side's population, or None


@dataclass(eq=False)
class Population:
    name: str  # the same for the same sources
    sources: list
    can_move: bool
    sides: tuple = ()
    prefix: str | None = None  # of a match or join
    bits: int = 0
    scope: dict = field(default_factory=dict)  # each attribute as a function that gives its Values

    def gathered(self, side, values):
        own = values()
        return Values(own.dtype, [None if (at := s.origins[side]) is None else own.rows[at] for s in self.sources])

    def stacked(self, columns):
        parts = [self.gathered(side, each) for side, each in enumerate(columns)]
        return operate("coalesce", *parts) if len(parts) > 1 else parts[0]

    def derived(self, name):
        """What its sides can derive."""
        if self.prefix is None and self.sides:
            return self.stacked([partial(side.values, name) for side in self.sides])
        if not self.sides:
            raise KeyError(name)
        side = int(name.startswith(self.prefix))
        return self.gathered(side, partial(self.sides[side].values, name.removeprefix(self.prefix)))

    def flags(self, other, keys):
        """Which sources are, or are made of, those of another population with these keys; None if none can be."""
        if self.name == other.name:
            return [source.key in keys for source in self.sources]
        found = [(side, each.population.flags(other, keys)) for side, each in enumerate(self.sides)]
        found = [(side, flags) for side, flags in found if flags is not None][: None if self.prefix is None else 1]
        if not found:
            return None
        return [any(s.origins[side] is not None and own[s.origins[side]] for side, own in found) for s in self.sources]

    def separations(self, ours, other, theirs, propagate=False, include_self=False):
        sides = [[self.sources[at] for at in ours], [other.sources[at] for at in theirs]]
        left, right = (np.array([s.astrometry for s in each], float).reshape(-1, 5).T for each in sides)
        first, second = plain_matching.vectors(*left[:2])[:, None], plain_matching.vectors(*right[:2])[None]
        years = np.nan_to_num(right[4] - left[4][:, None])[..., None]
        if propagate and self.can_move:
            first = first + plain_matching.velocities(*left[:4])[:, None] * years
        elif propagate:
            second = second - plain_matching.velocities(*right[:4]) * years
        apart = plain_matching.angles(first, second)
        if not include_self:
            apart[np.equal.outer(*([s.stem for s in each] for each in sides))] = np.nan
        return apart


@dataclass(frozen=True, eq=False)
class PlainCatalog:
    population: Population
    rows: list  # places in the population
    outputs: list
    scope: dict
    definitions: dict  # functions of a PlainCatalog
    has_limit: bool = False

    @staticmethod
    def ingested(name, table, epoch, definitions):
        """The table is in row order, and has `input_row`."""
        columns = {each: from_arrow(table[each]) for each in table.column_names}
        null = literal(None, len(table))
        epochs = columns[epoch] if isinstance(epoch, str) else literal(epoch, len(table))
        placing = [*(columns.get(each, null).rows for each in ("ra", "dec", "pmra", "pmdec")), epochs.rows]
        each_source = zip(columns["id"].rows, columns["input_row"].rows, *placing, strict=True)
        sources = [Source(id, id, lot, tuple(rest)) for id, lot, *rest in each_source]
        bottom = Population(name, sources, "pmra" in columns)
        bottom.scope = {each: partial(columns.get, each) for each in columns}
        outputs = [each for each in columns if each != "input_row"]
        return PlainCatalog(bottom, list(range(len(table))), outputs, bottom.scope, definitions)

    @cached_property
    def values(self):
        """Of a name or expression, for the whole population."""
        return cache(lambda text: self._evaluate(parse(text)))

    def column(self, text):
        rows = self.values(text).rows
        return [rows[at] for at in self.rows]

    def keys(self):
        return [self.population.sources[at].key for at in self.rows]

    def role(self, name):
        return Values("float64", [s.astrometry[name == "dec"] for s in self.population.sources])

    def _evaluate(self, expr):
        if isinstance(expr, Literal):
            return literal(expr.value, len(self.population.sources))
        if not isinstance(expr, Name):
            return operate(expr.op, *map(self._evaluate, expr.args))
        if expr.kind == "role":
            return self.role(expr.text)
        if expr.text in self.scope:
            return self.scope[expr.text]()
        if expr.text in self.definitions:
            return self.definitions[expr.text](self)
        return self.population.derived(expr.text)

    def row_by_row(self, dtype, function, *inputs, nulls=False):
        each_row = zip(*(self.values(each).rows for each in inputs), strict=True)
        return Values(dtype, [without_nan(function(*row)) if nulls or None not in row else None for row in each_row])

    def neighbours(self, radius):
        """For each source of the population: their places and separations; None without a position."""
        bottom, everyone = self.population, range(len(self.population.sources))
        apart = bottom.separations(everyone, bottom, everyone)
        return [
            None if None in source.astrometry[:2] else [(at, float(row[at])) for at in near]
            for source, row, near in zip(bottom.sources, apart, plain_matching.partners(apart, radius), strict=True)
        ]

    def pull(self, attributes=None, where=None, order_by=(), limit=None):
        rows = self.rows
        if where:
            rows = [at for at in rows if self.values(where).rows[at] is True]
        for text in reversed(order_by):
            key = self.values(text.removesuffix(" DESC")).rows
            known = sorted((at for at in rows if key[at] is not None), key=key.__getitem__, reverse="DESC" in text)
            rows = known + [at for at in rows if key[at] is None]
        entries = [entry.split(" AS ") for entry in attributes or self.outputs]
        selected = self._named({entry[-1]: partial(self.values, entry[0]) for entry in entries})
        return replace(selected, rows=rows[:limit], has_limit=self.has_limit or limit is not None)

    def rename(self, names):
        return self._named({names.get(name, name): self.scope[name] for name in self.outputs})

    def _named(self, columns):
        return replace(self, outputs=list(columns), scope=self.scope | columns)

    def where(self, flags):
        return replace(self, rows=[at for at in self.rows if flags[at]])

    def sample(self, fraction, seed, round_):
        return self.where(_drawn(np.array([s.lot for s in self.population.sources], int), fraction, seed, round_))

    def flags(self, other):
        """Which sources of the population are in another catalog."""
        if (found := self.population.flags(other.population, set(other.keys()))) is not None:
            return found
        stems = {other.population.sources[at].stem for at in other.rows}
        return [source.stem in stems for source in self.population.sources]

    def within(self, other):
        return self.where(self.flags(other))

    def difference(self, other):
        return self.where([not flag for flag in self.flags(other)])

    def union(self, other, itself):
        rows = np.flatnonzero(np.logical_or(self.flags(itself), self.flags(other))).tolist()
        scope = self.population.scope | {name: self.scope[name] for name in self.outputs}
        return replace(self, rows=rows, scope=scope, has_limit=False)

    def crossmatch(self, name, other, radius_arcsec, how, find, prefix, **options):
        apart = self.population.separations(sorted(self.rows), other.population, sorted(other.rows), **options)
        return self._paired(
            name, other, plain_matching.matched(apart, radius_arcsec, how, find), how, find, prefix, OWN
        )

    def join(self, name, other, on, how, prefix):
        ours, theirs = (
            [c.values(key).rows[at] for at in sorted(c.rows)] for c, key in zip((self, other), on, strict=True)
        )
        apart = np.array([[a is None or a != b for b in theirs] for a in ours], float).reshape(len(ours), len(theirs))
        own = {each: OWN[each] for each in ("n_matches", "match_rank")}
        return self._paired(name, other, plain_matching.matched(apart, 0, how, "all"), how, "all", prefix, own)

    def _paired(self, name, other, pairs, how, find, prefix, own):
        ours, theirs = (dict(enumerate(sorted(each.rows))) for each in (self, other))
        bits, sources = 16 * (find == "all" and how != "anti"), []
        for left, right, _, _, rank in pairs:
            origins = ours.get(left), theirs.get(right)
            if left is None:
                below = other.population.sources[origins[1]]
                sources.append(replace(below, key=(None, below.key), lot=~below.lot, origins=origins))
            else:
                below, rank = self.population.sources[origins[0]], rank or 1
                lot = (below.lot << bits) + rank * bool(bits)
                sources.append(replace(below, key=(below.key, rank), lot=lot, origins=origins))
        both = [self.population, *[other.population] * (how == "outer")]
        bits = max(bits + self.population.bits, both[-1].bits)
        bottom = Population(name, sources, any(each.can_move for each in both), (self, other), prefix, bits)

        def of_left(names):
            earlier = self.population.prefix or "left_"
            clashing = [each for each in own if each in names]
            while any(earlier + each in self.outputs for each in clashing):
                earlier = "left_" + earlier
            renamed = {each: each for each in names if each not in own} | {earlier + each: each for each in clashing}
            return {new: cache(partial(bottom.gathered, 0, self.scope[old])) for new, old in renamed.items()}

        def of_right(names):
            return {prefix + each: cache(partial(bottom.gathered, 1, other.scope[each])) for each in names}

        columns = {each: partial(Values, own[each], [row[2 + list(OWN).index(each)] for row in pairs]) for each in own}
        outputs = of_left(self.outputs)
        if how != "anti":
            outputs |= of_right(other.outputs) | {each: columns[each] for each in own if each != "match_rank"}
        bottom.scope = of_right(other.scope) | of_left(self.scope) | columns | outputs
        place = {at: number for number, at in enumerate(self.rows)}
        rows = sorted(range(len(sources)), key=lambda at: place.get(sources[at].origins[0], len(place)))
        return PlainCatalog(bottom, rows, list(outputs), bottom.scope, self.definitions)

    def concatenate(self, name, *others):
        members, sources = (self, *others), []
        for place, member in enumerate(members):
            for at in sorted(member.rows):
                below = member.population.sources[at]
                origins = tuple(at if side == place else None for side in range(len(members)))
                sources.append(
                    replace(below, key=(place, below.key), lot=below.lot * len(members) + place, origins=origins)
                )
        bottoms = [each.population for each in members]
        bottom = Population(
            name, sources, any(b.can_move for b in bottoms), members, None, max(b.bits for b in bottoms)
        )
        shared = [each for each in self.scope if all(each in member.scope for member in members)]
        bottom.scope = {each: cache(partial(bottom.stacked, [m.scope[each] for m in members])) for each in shared}
        return PlainCatalog(bottom, list(range(len(sources))), self.outputs, bottom.scope, self.definitions)
