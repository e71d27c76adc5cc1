"""The Target that derives attributes, always for a whole population."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from targets.columns import Attribute
from targets.errors import TargetsError
from targets.expressions.binding import bind
from targets.expressions.crossing import is_crossing
from targets.expressions.tree import Call, Expr, Literal, Name, Ref, substitute
from targets.memo import cached_property
from targets.model.catalogs import Filter, Ingested, Ordered
from targets.model.caveats import plain_id
from targets.model.definitions import Builtin, Calculator, Definition, Formula
from targets.model.edits import Edited, EditedRead, Path, membership_id, placing
from targets.model.graph import Catalog, Target, ancestry, dependencies_first, owners, parameters_of
from targets.model.identity import canonical, digest, encode, record
from targets.model.parameters import Numbers, Parameters, PlainPath, StoredFile, StoredObject, Value
from targets.model.populations import GIVE_POSITIONS, Population, population
from targets.snapshots import Snapshot

MOST_DEPTH = 200  # of an expression, counted through the definitions that it uses
_DEPTH_OF_A_CALCULATOR = 4
MATCHING = Builtin("matching")


@record
@dataclass(frozen=True, eq=False)
class Calculate(Catalog):
    parent: Population
    definition: Definition
    inputs: tuple[Expr, ...]  # the definition's needs, resolved
    parameters: Parameters = ()

    def __post_init__(self) -> None:
        if self.depth > MOST_DEPTH:
            raise TargetsError(f"{self.definition.title!r} rests on definitions nested over {MOST_DEPTH} deep")
        if self.reach == "neighbours" and not self.parent.has_positions:
            raise TargetsError(
                f"{self.definition.title!r} reads neighbours, and this catalog has no positions; {GIVE_POSITIONS}"
            )
        if self.reach == "neighbours" and not (type(radius := self.radius_arcsec) in (int, float) and radius >= 0):
            raise TargetsError(f"the radius of {self.definition.title!r} is arcseconds, 0 or more, not {radius!r}")

    @property
    def reach(self) -> str:
        """Which rows a value is made from: the "row" itself, its "neighbours" too, or the whole "catalog"."""
        return self.definition.scope if isinstance(self.definition, Calculator) else "row"

    @property
    def radius_arcsec(self) -> Any:
        assert isinstance(self.definition, Calculator)
        radius = self.definition.radius_arcsec
        return dict(self.parameters)[radius] if isinstance(radius, str) else radius

    @property
    def costly(self) -> bool:  # type: ignore[override]
        return isinstance(self.definition, Calculator)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return self.inputs

    def with_expressions(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, inputs=tuple(map(change, self.inputs)))

    @cached_property
    def outputs(self) -> dict[str, Expr]:
        return {attribute.name: Ref(self, attribute.name) for attribute in self.definition.provides}

    def attribute(self, name: str) -> Attribute:
        held = self.definition.stored if isinstance(self.definition, Calculator) else self.definition.provides
        attribute = next(each for each in held if each.name == name)
        return attribute if self.costly else replace(attribute, type=self.formula.type)

    @cached_property
    def parameter_values(self) -> dict[str, Value]:
        return parameters_of(self.inputs) | dict(self.parameters)

    @cached_property
    def formula(self) -> Expr:
        """A formula's expression in terms of ingested columns and calculators."""
        return expand(self.as_written)

    @cached_property
    def as_written(self) -> Expr:
        """A formula's expression in terms of its inputs."""
        definition, values = self.definition, dict(self.parameters)
        assert isinstance(definition, Formula)
        inputs = dict(zip(definition.needs, self.inputs, strict=True))

        def resolve(name: Name) -> Expr:
            return _literal(name.text, values[name.text]) if definition.is_parameter(name) else inputs[name]

        return bind(definition.expression, resolve)

    @cached_property
    def depth(self) -> int:
        own = [self.definition.expression] if isinstance(self.definition, Formula) else self.inputs
        below = max((owner.depth for owner in owners(self.inputs) if isinstance(owner, Calculate)), default=0)
        return below + max(map(_depth, own), default=0) + _DEPTH_OF_A_CALCULATOR * self.costly

    @cached_property
    def recipe(self) -> str:
        """All that decides a calculator's value for a source, beside the shelf that it is filed on."""
        assert isinstance(self.definition, Calculator)
        is_shelved = self.reach == "row" or (self.reach == "neighbours" and isinstance(self.parent, Ingested))
        inputs = tuple(anonymous(expr, with_edits=not is_shelved) for expr in self.inputs)
        whole = None if is_shelved else {self.parent.family: membership_id(self.parent)}
        moved = [placing(self.parent)] if self.reach == "neighbours" else []
        facts = [*encode((self.definition.essence, inputs, self.parameters)), whole, *filter(None, moved)]
        return digest(canonical(facts))

    @cached_property
    def edited_reads(self) -> list[EditedRead]:
        """Through the row-by-row calculations that it reads too."""
        merged: dict[tuple[Path, Edited], frozenset[int]] = {}
        for path, catalog, places in (each for expr in self.inputs for each in _edited_reads(expand(expr))):
            merged[path, catalog] = places | merged.get((path, catalog), frozenset())
        return [EditedRead(*key, places) for key, places in merged.items()]

    @property
    def edits_version(self) -> str:
        return "".join(read.catalog.version(read.places) for read in self.edited_reads)

    @property
    def snapshots(self) -> list[Snapshot]:
        """Users' code that it runs: stored objects can hold code too."""
        definition = self.definition
        assert isinstance(definition, Calculator)
        codes = [definition.code, definition.setup and definition.setup.code]
        codes += [value.snapshot for _, value in self.parameters if isinstance(value, StoredObject)]
        return [code for code in codes if isinstance(code, Snapshot)]

    @cached_property
    def software(self) -> frozenset[str | Builtin]:
        """The libraries and built-ins that its values depend on, those upstream included."""
        found: set[str | Builtin] = set()
        if isinstance(definition := self.definition, Calculator):
            found = {library for snapshot in self.snapshots for library in snapshot.libraries}
            found |= {definition.code} if isinstance(definition.code, Builtin) else set()
            found |= {"numpy", *(["astropy", "scipy"] if "cosmology" in dict(self.parameters) else [])}
            if self.reach == "neighbours" or not isinstance(self.parent, Ingested):
                found |= {MATCHING, *software_of(self.parent)}
        return frozenset(found.union(*(o.software for o in owners(self.inputs) if isinstance(o, Calculate))))

    @property
    def label(self) -> str:
        parameters = ", ".join(f"{name}={value!r}" for name, value in self.parameters)
        return f"calculate {self.definition.title} = {self.definition}" + (f" with {parameters}" if parameters else "")


def expand(expr: Expr) -> Expr:
    """With each formula written out."""

    def written_out(leaf: Expr) -> Expr:
        is_formula = isinstance(leaf, Ref) and isinstance(leaf.owner, Calculate) and not leaf.owner.costly
        return leaf.owner.formula if is_formula else leaf  # type: ignore[attr-defined]

    return substitute(expr, written_out)


def _edited_reads(expr: Expr) -> Iterator[EditedRead]:
    pending, seen = [expr], set()
    while pending:
        if (each := pending.pop()) in seen:
            continue
        seen.add(each)
        if isinstance(each, Call) and is_crossing(each):
            yield from (read.behind(each, place) for place, arg in enumerate(each.args) for read in _edited_reads(arg))
        elif not isinstance(each, Ref):
            pending += each.args
        elif isinstance(owner := each.owner, Edited) and owner.places[each.name] in owner.changes:
            yield EditedRead((), owner, frozenset([owner.places[each.name]]))
        elif isinstance(owner, Calculate) and owner.reach == "row":
            yield from owner.edited_reads


def anonymous(expr: Expr, with_edits: bool = True) -> str:
    """The same for any catalog in which a source that it shares has the same value; without edits, had it."""

    def unowned(leaf: Expr) -> Expr:
        if not isinstance(leaf, Ref):
            return leaf
        if not isinstance(owner := leaf.owner, Calculate):
            version = owner.version([owner.places[leaf.name]]) if with_edits and isinstance(owner, Edited) else ""
            return Name(leaf.name, f"column of {leaf.type}{version}")
        if owner.reach == "neighbours":
            return Name(leaf.name, owner.recipe + membership_id(owner.parent) + owner.edits_version)
        return Name(leaf.name, owner.recipe + owner.edits_version * (with_edits and owner.reach == "row"))

    return substitute(expand(expr), unowned).digest.hex()


def criteria_of(catalog: Catalog) -> list[Expr] | None:
    """All that its sources pass; None if a limit chooses among them too."""
    steps = ancestry(catalog)
    if any(isinstance(step, Ordered) and step.limit is not None for step in steps):
        return None
    return [step.criterion for step in steps if isinstance(step, Filter)]


def is_row_by_row(catalog: Catalog) -> bool:
    """Whether it selects from an ingested catalog in a way that an append does not change for the old rows."""
    if (criteria := criteria_of(catalog)) is None or not isinstance(population(catalog), Ingested):
        return False
    upstream = (each for owner in owners(criteria) for each in dependencies_first(owner))
    return all(each.reach == "row" for each in upstream if isinstance(each, Calculate))


def signature(catalog: Catalog) -> Any:
    """What decides its sources and their positions, beside the segments."""
    if not is_row_by_row(catalog):
        steps = reversed(ancestry(catalog))
        return plain_id(next(step for step in steps if not step.parent or isinstance(step, Filter | Ordered)))
    bottom = population(catalog)
    edits = filter(None, [placing(bottom, moves=True, dropped=True)])
    return (bottom.parts[0].base.epoch, *sorted(map(anonymous, criteria_of(catalog) or ())), *edits)


def software_of(target: Target) -> frozenset[str | Builtin]:
    """Of all the calculations and matches that it rests on."""
    steps = list(dependencies_first(target))
    calculated = (each.software for each in steps if isinstance(each, Calculate))
    return frozenset(MATCHING for each in steps if each.costly and isinstance(each, Population)).union(*calculated)


def _depth(expr: Expr) -> int:
    return 1 + max(map(_depth, expr.args), default=0)


def _literal(name: str, value: Value) -> Literal:
    if isinstance(value, PlainPath | StoredFile | StoredObject):
        raise TargetsError(f"an expression takes numbers, short arrays and text as parameters; {name} is {value!r}")
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return Literal(float(value))
    return Literal(value.values if isinstance(value, Numbers) else None if value != value else value)
