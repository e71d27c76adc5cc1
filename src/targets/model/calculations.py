"""The Target that derives attributes, always for a whole population."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from targets.columns import Attribute
from targets.errors import TargetsError
from targets.expressions.binding import bind
from targets.expressions.tree import Expr, Literal, Name, Ref, substitute
from targets.memo import cached_property
from targets.model.catalogs import Ingested
from targets.model.definitions import Builtin, Calculator, Definition, Formula
from targets.model.graph import Catalog, owners, parameters_of
from targets.model.identity import canonical, digest, encode, record
from targets.model.parameters import Numbers, Parameters, PlainPath, StoredFile, StoredObject, Value
from targets.snapshots import Snapshot

MOST_DEPTH = 200  # of an expression, counted through the definitions that it uses
_DEPTH_OF_A_CALCULATOR = 4


@record
@dataclass(frozen=True, eq=False)
class Calculate(Catalog):
    parent: Ingested
    definition: Definition
    inputs: tuple[Expr, ...]  # the definition's needs, resolved
    parameters: Parameters = ()

    def __post_init__(self) -> None:
        if self.depth > MOST_DEPTH:
            raise TargetsError(f"{self.definition.title!r} rests on definitions nested over {MOST_DEPTH} deep")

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
        attribute = next(each for each in self.definition.provides if each.name == name)
        return attribute if self.costly else replace(attribute, type=self.formula.type)

    @cached_property
    def parameter_values(self) -> dict[str, Value]:
        return parameters_of(self.inputs) | dict(self.parameters)

    @cached_property
    def formula(self) -> Expr:
        """A formula's expression in terms of ingested columns and calculators."""
        definition, values = self.definition, dict(self.parameters)
        assert isinstance(definition, Formula)
        inputs = dict(zip(definition.needs, self.inputs, strict=True))

        def resolve(name: Name) -> Expr:
            return _literal(name.text, values[name.text]) if definition.is_parameter(name) else inputs[name]

        return expand(bind(definition.expression, resolve))

    @cached_property
    def depth(self) -> int:
        own = [self.definition.expression] if isinstance(self.definition, Formula) else self.inputs
        below = max((owner.depth for owner in owners(self.inputs) if isinstance(owner, Calculate)), default=0)
        return below + max(map(_depth, own)) + _DEPTH_OF_A_CALCULATOR * self.costly

    @cached_property
    def recipe(self) -> str:
        """All that decides a calculator's value for a source. Only a whole-catalog one names the catalog."""
        assert isinstance(self.definition, Calculator)
        inputs = tuple(substitute(expand(expr), _anonymous).digest.hex() for expr in self.inputs)
        whole = self.parent if self.definition.scope == "catalog" else None
        return digest(canonical(encode((self.definition.essence, inputs, self.parameters, whole))))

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


def _anonymous(leaf: Expr) -> Expr:
    if not isinstance(leaf, Ref):
        return leaf
    return Name(leaf.name, leaf.owner.recipe if isinstance(leaf.owner, Calculate) else f"column of {leaf.type}")


def _depth(expr: Expr) -> int:
    return 1 + max(map(_depth, expr.args), default=0)


def _literal(name: str, value: Value) -> Literal:
    if isinstance(value, PlainPath | StoredFile | StoredObject):
        raise TargetsError(f"an expression takes numbers, short arrays and text as parameters; {name} is {value!r}")
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return Literal(float(value))
    return Literal(value.values if isinstance(value, Numbers) else None if value != value else value)
