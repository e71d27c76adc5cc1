"""The expression tree. The parser leaves `Name`s in it, and binding turns them into `Ref`s."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from targets.columns import BOOL, FLOAT, INTEGER, NULL, TEXT, UNKNOWN, Attribute, Type
from targets.errors import TargetsError
from targets.expressions.signatures import RIGHT, result_type
from targets.memo import cached_property

Constant: TypeAlias = bool | int | float | str | tuple[Any, ...] | None


class Owner(Protocol):
    """A Target, as far as expressions need to know."""

    @property
    def id(self) -> str: ...

    @property
    def costly(self) -> bool: ...

    def attribute(self, name: str) -> Attribute: ...


class Expr:
    """Equal when their digests are: definitions share subtrees, which a recursive comparison would revisit."""

    args: tuple["Expr", ...] = ()

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(repr(self._label()).encode() + b"".join(arg.digest for arg in self.args)).digest()

    @cached_property
    def costly(self) -> bool:
        """Whether it reads a calculator or a match, and so should see as few rows as possible."""
        return any(arg.costly for arg in self.args)

    @cached_property
    def size(self) -> int:
        """In nodes, with shared subtrees written out."""
        return 1 + sum(arg.size for arg in self.args)

    @property
    def is_tangled(self) -> bool:
        """Whether it shares so much that writing it out would take too long."""
        return self.size > 20_000 and self.size > 50 * sum(1 for _ in walk([self]))

    @cached_property
    def type(self) -> Type:
        return UNKNOWN

    def _label(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    value: Constant  # a tuple is a vector

    @cached_property
    def type(self) -> Type:
        match self.value:
            case None:
                return NULL
            case bool():
                return BOOL
            case int():
                return INTEGER if self.value < 2**63 else Type("uint64")
            case float():
                return FLOAT
            case str():
                return TEXT
        return Type("int64" if all(isinstance(each, int) for each in self.value) else "float64", len(self.value))

    def _label(self) -> tuple[Any, ...]:
        return "literal", self.value


@dataclass(frozen=True, eq=False)
class Name(Expr):
    text: str
    kind: str = "bare"  # or "quoted" (exact), "role", "builtin"

    def _label(self) -> tuple[Any, ...]:
        return "name", self.kind, self.text


@dataclass(frozen=True, eq=False)
class Ref(Expr):
    """An attribute, at the Target that makes it."""

    owner: Owner
    name: str

    @cached_property
    def type(self) -> Type:
        return self.owner.attribute(self.name).type

    @cached_property
    def costly(self) -> bool:
        return self.owner.costly

    def _label(self) -> tuple[Any, ...]:
        return "ref", self.owner.id, self.name


@dataclass(frozen=True, eq=False)
class Call(Expr):
    op: str
    args: tuple[Expr, ...]

    @cached_property
    def type(self) -> Type:
        return self.type_for([arg.type for arg in self.args])

    @cached_property
    def costly(self) -> bool:
        return self.op == RIGHT or any(arg.costly for arg in self.args)

    @cached_property
    def options(self) -> tuple[Any, ...] | None:
        """The values of its arguments after the first, if all are literals. An IN list may be long."""
        values = constants(self.args[1:])
        return None if values is None else tuple(values)

    def type_for(self, types: list[Type]) -> Type:
        from targets.expressions.text import render

        try:
            return result_type(self.op, types)
        except TargetsError as error:
            raise TargetsError(f"in {render(self)}: {error}") from None

    def _label(self) -> tuple[Any, ...]:
        return "call", self.op


def walk(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Every distinct node, parents first, left to right."""
    pending, seen = list(roots)[::-1], set()
    while pending:
        expr = pending.pop()
        if id(expr) not in seen:
            seen.add(id(expr))
            yield expr
            pending.extend(reversed(expr.args))


def refs(roots: Iterable[Expr]) -> list[Ref]:
    return [expr for expr in walk(roots) if isinstance(expr, Ref)]


def substitute(
    root: Expr, leaf: Callable[[Expr], Expr], rebuild: Callable[[str, tuple[Expr, ...]], Expr] | None = None
) -> Expr:
    """A copy with each leaf replaced. `rebuild` makes every call anew; without it, untouched ones are kept."""
    done: dict[int, Expr] = {}

    def visit(expr: Expr) -> Expr:
        if id(expr) not in done:
            if isinstance(expr, Call):
                args = tuple(map(visit, expr.args))
                untouched = not rebuild and all(new is old for new, old in zip(args, expr.args, strict=True))
                done[id(expr)] = expr if untouched else (rebuild or Call)(expr.op, args)
            else:
                done[id(expr)] = leaf(expr)
        return done[id(expr)]

    return visit(root)


def constants(exprs: Iterable[Expr]) -> list[Any] | None:
    """Their values, if all are literals."""
    values = []
    for expr in exprs:
        if not isinstance(expr, Literal):
            return None
        values.append(expr.value)
    return values


def conjuncts(criterion: Expr) -> list[Expr]:
    if isinstance(criterion, Call) and criterion.op == "and":
        return [part for arg in criterion.args for part in conjuncts(arg)]
    return [criterion]


def conjunction(parts: list[Expr]) -> Expr:
    return parts[0] if len(parts) == 1 else Call("and", tuple(parts))
