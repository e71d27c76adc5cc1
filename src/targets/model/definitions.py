"""How to derive attributes: from an expression, or with code."""

from dataclasses import dataclass, replace

from targets.columns import TEXT, Attribute
from targets.errors import TargetsError
from targets.expressions.binding import untangled
from targets.expressions.text import render
from targets.expressions.tree import Expr, Name, walk
from targets.memo import cached_property
from targets.model.identity import Node, record
from targets.model.parameters import Required, Value
from targets.snapshots import Snapshot

NEIGHBOURS = "neighbours"  # the argument that receives them


def caveats_of(output: str) -> str:
    """The name under which a calculator's caveats on one of its outputs are stored."""
    return f"the caveats on {output}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Definition(Node):
    family = "definition"

    provides: tuple[Attribute, ...]
    defaults: tuple[tuple[str, Value | Required], ...] = ()  # every parameter that it takes

    @property
    def needs(self) -> tuple[Expr, ...]:
        """What it reads, with names yet to be resolved."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        return ", ".join(attribute.name for attribute in self.provides)


@record
@dataclass(frozen=True, eq=False, kw_only=True)
class Formula(Definition):
    """An attribute given by an expression. Its values are never stored."""

    expression: Expr

    def __post_init__(self) -> None:
        untangled(self.expression)

    @cached_property
    def needs(self) -> tuple[Expr, ...]:
        names = (expr for expr in walk([self.expression]) if isinstance(expr, Name))
        return tuple(dict.fromkeys(name for name in names if not self.is_parameter(name)))

    def is_parameter(self, name: Name) -> bool:
        return name.kind in ("bare", "quoted") and name.text in dict(self.defaults)

    def __str__(self) -> str:
        return render(self.expression)


@record
@dataclass(frozen=True)
class Builtin:
    """Names code that comes with Targets."""

    name: str


@record
@dataclass(frozen=True)
class Setup:
    code: Snapshot
    argument: str  # of the calculator, which receives the result
    parameters: tuple[str, ...] = ()


@record
@dataclass(frozen=True, eq=False, kw_only=True)
class Calculator(Definition):
    """Attributes computed by a function. Their values are stored."""

    name: str
    code: Snapshot | Builtin
    inputs: tuple[tuple[str, Expr], ...]  # argument and what it receives
    positional: tuple[str, ...]  # the function's arguments, in order
    keywords: tuple[str, ...] = ()
    logs: tuple[str, ...] = ()  # the parameters that it takes as paths to write to
    readers: tuple[str, ...] = ()  # and those that it takes as paths to read
    scope: str = "row"
    nulls: str = "skip"
    setup: Setup | None = None
    radius_arcsec: float | str | None = None  # of its neighbours, or the parameter that gives it
    raises: bool = False  # caveats, which are stored beside its values

    def __post_init__(self) -> None:
        if self.scope not in ("row", "neighbours", "catalog"):
            raise TargetsError(f"scope is 'row', 'neighbours' or 'catalog', not {self.scope!r}")
        if (self.scope == "neighbours") != (self.radius_arcsec is not None):
            raise TargetsError("scope='neighbours' and radius_arcsec go together; give both, or neither")
        if self.nulls not in ("skip", "pass"):
            raise TargetsError(f"nulls is 'skip' or 'pass', not {self.nulls!r}")
        if not self.inputs and self.scope != "neighbours":
            raise TargetsError(f"the calculator {self.name!r} reads no attribute; give it a positional argument")
        for need in self.needs:
            untangled(need)

    @property
    def needs(self) -> tuple[Expr, ...]:
        return tuple(expr for _, expr in self.inputs)

    @property
    def stored(self) -> tuple[Attribute, ...]:
        return self.provides + tuple(Attribute(caveats_of(each.name), TEXT) for each in self.provides if self.raises)

    @property
    def is_builtin(self) -> bool:
        return isinstance(self.code, Builtin)

    @cached_property
    def essence(self) -> "Calculator":
        """Without what cannot change a value, given the inputs and parameters."""
        return replace(
            self,
            provides=tuple(replace(attribute, description=None, ucd=None) for attribute in self.provides),
            inputs=tuple((argument, Name(argument)) for argument, _ in self.inputs),
            defaults=(),
            logs=(),
            readers=(),
        )

    def __str__(self) -> str:
        kind = "built-in" if self.is_builtin else "calculator"
        return (
            f"{kind} {self.name}({', '.join([*map(render, self.needs), *[NEIGHBOURS] * (self.scope == NEIGHBOURS)])})"
        )
