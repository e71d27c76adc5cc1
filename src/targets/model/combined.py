"""The populations that are made of other catalogs: matches, joins and concatenations."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from targets.columns import FLOAT, INTEGER, NULL, Attribute, Type, promote, same_unit
from targets.errors import TargetsError, suggestion
from targets.expressions.crossing import BRANCH, LEFT, RIGHT
from targets.expressions.text import render
from targets.expressions.tree import Call, Expr, Literal, Ref
from targets.memo import cached_property
from targets.model.attached import Attached
from targets.model.calculations import anonymous, signature
from targets.model.edits import placing
from targets.model.graph import Catalog, Target, describe, owners, parameters_of
from targets.model.identity import canonical, digest, encode, record
from targets.model.parameters import Value, same
from targets.model.populations import GIVE_POSITIONS, Part, Population, population

HOWS, FINDS = ("inner", "left", "anti", "outer"), ("nearest", "all", "mutual")
SEPARATION, COUNT, RANK = "separation", "n_matches", "match_rank"
RANK_BITS = 16
MOST_PARTNERS = 1 << RANK_BITS
MOST_NESTED = 24
_POSITION = {"ra", "dec"}
_OWN = {
    SEPARATION: Attribute(SEPARATION, FLOAT, "arcsec", "pos.angDistance", "Distance between the matched sources"),
    COUNT: Attribute(COUNT, INTEGER, None, "meta.number", "Number of sources on the right that could match"),
    RANK: Attribute(RANK, INTEGER, None, "meta.code", "Place among the left source's matches, from 1"),
}


class Combined(Population):
    def __post_init__(self) -> None:
        if self.nesting > MOST_NESTED:
            raise TargetsError(f"catalogs are combined over {MOST_NESTED} deep; write one out, and ingest it")
        _ = self.parameter_values, self.outputs
        if sum(part.segment.rows << part.bits for part in self.parts) >= 2**62:
            raise TargetsError("too many joins and matches with find='all' in a row; write one out, and ingest it")

    @property
    def sides(self) -> tuple[Catalog, ...]:
        raise NotImplementedError

    def rebuilt(self, sides: list[Catalog], change: Callable[[Expr], Expr]) -> Self:
        """On other sides, with its expressions changed."""
        raise NotImplementedError

    @cached_property
    def attached(self) -> tuple[Attached, ...]:
        return tuple(dict.fromkeys(table for side in self.sides for table in population(side).attached))

    @property
    def _is_passing(self) -> bool:
        return any(part.is_passing for side in self.sides for part in population(side).parts)

    @cached_property
    def nesting(self) -> int:
        return 1 + max(getattr(population(side), "nesting", 0) for side in self.sides)

    @cached_property
    def dependencies(self) -> tuple[Target, ...]:
        return tuple(dict.fromkeys([*self.sides, *owners(self.expressions)]))

    @cached_property
    def parameter_values(self) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for values in [*(side.parameter_values for side in self.sides), parameters_of(self.expressions)]:
            for name, value in values.items():
                if not same(value, found.setdefault(name, value)):
                    raise TargetsError(
                        f"the parameter {name!r} is shared, but is {found[name]!r} for one catalog and {value!r} for "
                        "another; make them agree with with_parameters"
                    )
        return found


@record
@dataclass(frozen=True)
class Nearby:
    """Sources pair up by position."""

    radius_arcsec: float
    propagate: bool = False
    include_self: bool = False


@record
@dataclass(frozen=True)
class EqualKeys:
    left: Expr
    right: Expr


@record
@dataclass(frozen=True, eq=False)
class Matched(Combined):
    """In the left side's sky order, each source's partners the nearest first; then, if outer, the unmatched right."""

    left: Catalog
    right: Catalog
    rule: Nearby | EqualKeys
    prefix: str
    how: str = "inner"
    find: str = "nearest"

    costly = True

    def __post_init__(self) -> None:
        for name, given, known in (("how", self.how, HOWS), ("find", self.find, FINDS)):
            if given not in known:
                raise TargetsError(f"{name} cannot be {given!r}{suggestion(str(given), known)}")
        if not isinstance(self.prefix, str):
            raise TargetsError(f"prefix is text, such as 'tm_', not {self.prefix!r}")
        if isinstance(self.rule, Nearby):
            self._check_astrometry(self.rule)
        else:
            _check_keys(self.rule)
        super().__post_init__()

    def _check_astrometry(self, rule: Nearby) -> None:
        if not (math.isfinite(rule.radius_arcsec) and rule.radius_arcsec >= 0):
            raise TargetsError(f"radius_arcsec is a finite number, 0 or more, not {rule.radius_arcsec!r}")
        for name, side in ((LEFT, self.left), (RIGHT, self.right)):
            bases = [part.base for part in population(side).parts]
            if not population(side).has_positions:
                raise TargetsError(f"the {name} catalog has no positions, which a cross-match needs; {GIVE_POSITIONS}")
            if rule.propagate and any(base.epoch is None for base in bases):
                cure = "ingest it with epoch=2015.5, or with the name of the column that holds it"
                raise TargetsError(f"propagate=True needs both epochs, and the {name} catalog has none; {cure}")
        if rule.propagate and not self.mover:
            cure = "ingest one with roles={'pmra': 'COLUMN', 'pmdec': 'COLUMN'}"
            raise TargetsError(f"propagate=True needs proper motions, and neither catalog has them; {cure}")

    @cached_property
    def mover(self) -> str | None:
        """The side whose sources are moved to the other's epoch."""
        for name, side in ((LEFT, self.left), (RIGHT, self.right)) if getattr(self.rule, "propagate", False) else ():
            if any(part.has_motion for part in population(side).parts):
                return name
        return None

    @property
    def sides(self) -> tuple[Catalog, ...]:
        return self.left, self.right

    def rebuilt(self, sides: list[Catalog], change: Callable[[Expr], Expr]) -> Self:
        rule = EqualKeys(*map(change, self.expressions)) if self.expressions else self.rule
        return replace(self, left=sides[0], right=sides[1], rule=rule)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.rule.left, self.rule.right) if isinstance(self.rule, EqualKeys) else ()

    @property
    def rank_bits(self) -> int:
        return RANK_BITS if self.find == "all" and self.how != "anti" else 0

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        rule, sides = self.rule, signature(self.right)
        if self.find == "mutual" or self.expressions:  # any append may change their pairs
            rule = tuple(map(anonymous, self.expressions)) or rule  # type: ignore[assignment]
            sides = tuple((signature(side), *(part.segment for part in population(side).parts)) for side in self.sides)
        pairing = encode((rule, self.find, self.rank_bits, self.mover, sides))
        is_passing = self._is_passing
        ours = (
            Part(
                part.base,
                part.segment,
                _tag(part.tag, pairing, self.epoch_of(part)),
                part.bits + self.rank_bits,
                is_passing,
            )
            for part in population(self.left).parts
        )
        unmatched = population(self.right).parts if self.how == "outer" else ()
        return (*ours, *(replace(part, tag=_tag(part.tag, "unmatched"), is_passing=is_passing) for part in unmatched))

    def epoch_of(self, part: Part) -> object:
        """What decides where the sources of a part are taken to be, beside its segment."""
        epoch = self.mover and part.base.epoch
        return [epoch, version] if (version := placing(part.base, moves=bool(self.mover))) else epoch

    @property
    def roles(self) -> dict[str, str]:
        return population(self.left).roles

    @property
    def places(self) -> dict[str, int]:
        left, right = (population(side).places for side in self.sides)
        return {self.prefix + name: place - 2**20 * self.nesting for name, place in right.items()} | left

    def on(self, side: str, expr: Expr) -> Expr:
        """An expression on one side, for the rows of the match."""
        return Call(side, (expr,) if side == LEFT else (expr, Literal(self.prefix)))

    def role(self, name: str) -> Expr:
        left, right = map(population, self.sides)
        if self.how == "outer" and name in _POSITION and name in right.roles:  # so that every row is somewhere
            return Call(BRANCH, (left.role(name), right.role(name)))
        return Call(LEFT, (left.role(name),))

    @cached_property
    def outputs(self) -> dict[str, Expr]:
        lefts = self._of_left(self.left.outputs)
        if self.how == "anti":
            return lefts
        rights = self._of_right(self.right.outputs)
        for name in rights.keys() & {*lefts, *self._own}:
            raise TargetsError(
                f"both sides would give the attribute {name!r}; choose another prefix than {self.prefix!r}"
            )
        return lefts | rights | {name: ref for name, ref in self._own.items() if name != RANK}

    @cached_property
    def scope(self) -> dict[str, Expr]:
        spelled_out = {self.prefix + name: ref for name, ref in self._own.items()}
        return (
            spelled_out | self._of_right(self.right.scope) | self._of_left(self.left.scope) | self._own | self.outputs
        )

    @cached_property
    def _own(self) -> dict[str, Expr]:
        return {name: Ref(self, name) for name in _OWN if name != SEPARATION or isinstance(self.rule, Nearby)}

    def _of_left(self, attributes: dict[str, Expr]) -> dict[str, Expr]:
        """Those that have the name of one of our own give way: an earlier match's takes that match's prefix."""
        prefix = getattr(population(self.left), "prefix", "")
        prefix = prefix if prefix not in ("", self.prefix) else "left_"
        renamed = {prefix + name: attributes[name] for name in self._own if name in attributes}
        while renamed.keys() & self.left.outputs.keys():
            renamed = {"left_" + name: expr for name, expr in renamed.items()}
        kept = {name: expr for name, expr in attributes.items() if name not in self._own}
        return {name: Call(LEFT, (expr,)) for name, expr in (kept | renamed).items()}

    def _of_right(self, attributes: dict[str, Expr]) -> dict[str, Expr]:
        return {self.prefix + name: self.on(RIGHT, expr) for name, expr in attributes.items()}

    def attribute(self, name: str) -> Attribute:
        return _OWN[name] if name in self._own else super().attribute(name)

    @property
    def label(self) -> str:
        if isinstance(self.rule, EqualKeys):
            return f"{self.how} join on {render(self.rule.left)} = {render(self.rule.right)}"
        moved = f", the {self.mover} moved to the other's epoch" if self.mover else ""
        return f"{self.how} cross-match, {self.find} within {self.rule.radius_arcsec:g} arcsec{moved}"


def _check_keys(rule: EqualKeys) -> None:
    for key in (rule.left, rule.right):
        if not (key.type.is_open or key.type.is_text or (key.type.is_integer and key.type.width is None)):
            cure = "; CAST(... AS BIGINT) if its values are whole and were never rounded" * key.type.is_float
            raise TargetsError(f"a key is an integer or text, and {render(key)} is {key.type}{cure}")
    if len({key.type.is_text for key in (rule.left, rule.right) if not key.type.is_open}) > 1:
        raise TargetsError(f"cannot join text with integers: the keys are {rule.left.type} and {rule.right.type}")


@record
@dataclass(frozen=True, eq=False)
class Concatenated(Combined):
    """The sources of each member in turn, in its sky order."""

    members: tuple[Catalog, ...]

    def __post_init__(self) -> None:
        for place, member in enumerate(self.members):
            for name in sorted(member.outputs.keys() ^ self.members[0].outputs.keys()):
                lacking = place if name in self.members[0].outputs else 0
                raise TargetsError(
                    f"cannot concatenate: catalog {lacking + 1} lacks the attribute {name!r}; rename it, pull the "
                    f"common attributes, or add it as 'NULL AS {name}'"
                )
        for name in self.members[0].outputs:
            if conflict := self._conflict(name):
                raise TargetsError(f"cannot concatenate: {name!r} is {conflict}")
        super().__post_init__()

    def _conflict(self, name: str) -> str | None:
        attributes = [describe(name, member.scope[name]) for member in self.members]
        units = sorted(each.unit for each in attributes if each.unit)
        for other in (unit for unit in units if not same_unit(unit, units[0])):
            return f"in {units[0]} and in {other}; convert one with an expression"
        return type_conflict({each.type for each in attributes})

    @property
    def sides(self) -> tuple[Catalog, ...]:
        return self.members

    def rebuilt(self, sides: list[Catalog], change: Callable[[Expr], Expr]) -> Self:
        return replace(self, members=tuple(sides))

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        is_passing = self._is_passing
        return tuple(
            replace(part, tag=_tag(part.tag, place), is_passing=is_passing)
            for place, member in enumerate(self.members)
            for part in population(member).parts
        )

    @cached_property
    def roles(self) -> dict[str, str]:
        first, *rest = (population(member).roles for member in self.members)
        return {role: name for role, name in first.items() if all(role in other for other in rest)}

    @cached_property
    def places(self) -> dict[str, int]:
        return population(self.members[0]).places

    def role(self, name: str) -> Expr:
        return Call(BRANCH, tuple(population(member).role(name) for member in self.members))

    @cached_property
    def outputs(self) -> dict[str, Expr]:
        return {name: self.scope[name] for name in self.members[0].outputs}

    @cached_property
    def scope(self) -> dict[str, Expr]:
        shared = (name for name in self.members[0].scope if all(name in member.scope for member in self.members))
        return {name: branch([m.scope[name] for m in self.members]) for name in shared if not self._conflict(name)}

    @property
    def label(self) -> str:
        return f"concatenate {len(self.members)} catalogs"


def type_conflict(types: set[Type]) -> str | None:
    with suppress(TargetsError):
        if not (promote(types).is_float and any("int64" in each.dtype for each in types)):
            return None
    return f"{' and '.join(sorted(map(str, types)))}, and no type holds both exactly; cast one, or leave it out"


def branch(exprs: list[Expr]) -> Expr:
    return Call(BRANCH, tuple(Literal(None) if expr.type == NULL else expr for expr in exprs))


def _tag(*facts: object) -> str:
    return digest(canonical(facts))[:32]
