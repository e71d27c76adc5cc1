"""Finding, for each name in a request, the Target that makes it, and defining those that are new."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import cast

from targets.errors import TargetsError, suggestion
from targets.expressions.binding import bind, untangled
from targets.expressions.crossing import BRANCH, LEFT, RIGHT, inside
from targets.expressions.parser import parse
from targets.expressions.tree import Expr, Name, Ref, substitute
from targets.memo import cached_property
from targets.model.calculations import MOST_DEPTH, Calculate
from targets.model.combined import Matched, branch
from targets.model.definitions import Definition
from targets.model.graph import Catalog, dependencies_first, describe
from targets.model.parameters import Required, Value, same
from targets.model.populations import GIVE_POSITIONS, population
from targets.model.views import Aggregate
from targets.planning import builtins
from targets.planning.placing import placed


class Discovery:
    """For one request on one catalog. Held attributes come first, then users' definitions, then the built-ins."""

    def __init__(self, catalog: Catalog, definitions: Mapping[str, Definition], given: Mapping[str, Value]) -> None:
        self._catalog, self._population, self._definitions = catalog, population(catalog), definitions
        self._values = {**catalog.parameter_values, **given}
        self._given = given
        self._defaults: dict[str, tuple[Value, Definition]] = {}
        self._found: dict[Name, Expr] = {}
        self._rederived: dict[Calculate, dict[str, Expr]] = {}
        self._trail: list[Definition] = []
        self.accepted: set[str] = set()  # parameters that were checked, and that the graph has no use for
        self.versions: dict[str, str] = {}  # of the users' definitions that were resolved
        self.notes: list[str] = []

    def bind(self, parsed: Expr, first: Mapping[str, Expr] | None = None) -> Expr:
        """`first` holds names that come before all others."""
        local = first or {}
        bound = bind(parsed, lambda name: (name.kind != "role" and local.get(name.text)) or self.resolve(name))
        return untangled(bound)

    def bind_text(self, text: str) -> Expr:
        """An attribute's name, verbatim, or else an expression."""
        return self.bind(Name(text) if isinstance(text, str) and self.knows(Name(text)) else parse(text))

    def names(self) -> list[str]:
        """All that may be asked for, but for absolute magnitudes."""
        derived = [*self._definitions, *builtins.available(self._population.roles)]
        return [*dict.fromkeys([*self._catalog.scope, *derived, *self._on_sides])]

    @cached_property
    def _sides(self) -> list["Discovery"]:
        return [self._for(side) for side in getattr(self._population, "sides", ())]

    @cached_property
    def _on_sides(self) -> dict[str, Callable[[], Expr]]:
        """What the catalogs that this one is made of can derive, under the names that it would have here."""

        def crossed(op: str, sides: list[Discovery], name: str) -> Expr:
            exprs = [side.resolve(Name(name, "quoted")) for side in sides]
            return branch(exprs) if op == BRANCH else cast(Matched, self._population).on(op, exprs[0])

        if not isinstance(match := self._population, Matched):
            shared = set.intersection(*(set(side._on_sides) for side in self._sides)) if self._sides else set()
            return {name: partial(crossed, BRANCH, self._sides, name) for name in sorted(shared)}
        left, right = self._sides
        rights = {match.prefix + name: partial(crossed, RIGHT, [right], name) for name in right.names()}
        return {**rights, **{name: partial(crossed, LEFT, [left], name) for name in left._on_sides}}

    def _for(self, catalog: Catalog) -> "Discovery":
        """For the same request, on another catalog."""
        other = Discovery(catalog, self._definitions, self._given)
        other._values |= self._values
        other._defaults, other.accepted, other.versions, other.notes = (
            self._defaults,
            self.accepted,
            self.versions,
            self.notes,
        )
        return other

    def knows(self, name: Name) -> bool:
        return (
            self._spelled(name) is not None
            or name.text in builtins.ROLES
            or bool(self._magnitude(name) or self._right(name))
        )

    def resolve(self, name: Name) -> Expr:
        if name not in self._found:
            self._found[name] = self._resolve(name)
        return self._found[name]

    def derive(self, definition: Definition) -> dict[str, Expr]:
        """Its attributes."""
        if definition in self._trail:
            circle = [*self._trail[self._trail.index(definition) :], definition]
            raise TargetsError("definitions depend on each other in a cycle: " + " -> ".join(d.title for d in circle))
        if len(self._trail) > MOST_DEPTH // 2:
            raise TargetsError(f"{self._trail[0].title!r} rests on a chain of over {MOST_DEPTH // 2} definitions")
        self._trail.append(definition)
        inputs = tuple(map(self.bind, definition.needs))
        self._trail.pop()
        parameters = tuple((name, self._value(name, default, definition)) for name, default in definition.defaults)
        return placed(_checked(Calculate(self._population, definition, inputs, parameters)))

    def rederive(self, expr: Expr) -> Expr:
        """The same attributes, by the same definitions, under the parameters in force."""

        def leaf(ref: Expr) -> Expr:
            if isinstance(ref, Ref) and isinstance(ref.owner, Calculate):
                return self._rederive(ref.owner)[ref.name]
            return ref

        return substitute(expr, leaf)

    def _rederive(self, old: Calculate) -> dict[str, Expr]:
        if all(same(value, self._values.get(name, value)) for name, value in old.parameter_values.items()):
            return old.outputs
        if old not in self._rederived:
            if old.definition == builtins.CHOSEN_MODULUS:
                self._rederived[old] = self._for(old.parent)._builtin("distance_modulus")
            else:
                parameters = tuple((name, self._values.get(name, value)) for name, value in old.parameters)
                inputs = tuple(map(self.rederive, old.inputs))
                self._rederived[old] = _checked(Calculate(old.parent, old.definition, inputs, parameters)).outputs
        return self._rederived[old]

    def _resolve(self, name: Name) -> Expr:
        if name.kind == "role":
            if name.text not in self._population.roles:
                is_grouped = isinstance(self._population, Aggregate)
                cure = "select the sources before they are grouped" if is_grouped else GIVE_POSITIONS
                raise TargetsError(f"this catalog has no positions, which a region on the sky needs; {cure}")
            return self._population.role(name.text)
        if name.kind == "builtin":
            if name.text in self._population.scope or name.text in self._definitions:
                self._note(f"built-ins use their own {name.text!r}, not the column or definition of that name")
            return self._builtin(name.text)[name.text]
        text = self._spelled(name) or name.text
        if text in self._catalog.scope:
            return self.rederive(self._held(text))
        if text in self._definitions:
            self.versions[text] = self._definitions[text].id
            return self.derive(self._definitions[text])[text]
        if text in builtins.ROLES:
            return self._builtin(text)[text]
        if text in self._on_sides:
            return self._on_sides[text]()
        if magnitude := self._magnitude(name):
            attribute = describe(self._spelled(magnitude) or magnitude.text, self.resolve(magnitude))
            return next(iter(self.derive(builtins.absolute_magnitude(attribute)).values()))
        if rest := self._right(name):
            return cast(Matched, self._population).on(RIGHT, self._sides[1].resolve(rest))
        raise TargetsError(self._missing(text) + " (text goes in single quotes)" * (name.kind == "quoted"))

    def _held(self, name: str) -> Expr:
        held = self._catalog.scope[name]
        if held is self._population.scope.get(name) and not isinstance(getattr(inside(held), "owner", None), Calculate):
            if name in self._definitions:
                self._note(f"the column {name!r} hides the definition of that name")
            elif name in builtins.available(self._population.roles):
                self._note(f"the column {name!r} hides the built-in attribute of that name")
        return held

    def _builtin(self, name: str) -> dict[str, Expr]:
        roles, choice = self._population.roles, self._values.get("distance_from")
        if isinstance(self._population, Aggregate):
            raise TargetsError(f"groups have no {name!r}{self._user()}; reduce it in the aggregate, or group by it")
        try:
            role = builtins.role_for(name, roles, choice)
        except TargetsError as error:
            raise TargetsError(f"{error}{self._user()}") from None
        derived = self.derive(builtins.definition(name, role))
        if name != "distance_modulus":
            return derived
        if not {"redshift", "parallax"} <= roles.keys():
            self.accepted.add("distance_from")
            return derived
        return placed(
            Calculate(self._population, builtins.CHOSEN_MODULUS, (derived[name],), (("distance_from", role),))
        )

    def _spelled(self, name: Name) -> str | None:
        """The known name that is meant: the exact one, else the only one that differs in case."""
        if name.text in self._catalog.scope or name.text in (alike := self._spellings.get(name.text.casefold(), [])):
            return name.text
        if name.kind != "bare":
            return None
        places = self._population.places  # a role and its column are one attribute
        if len({places.get(known, known) for known in alike}) > 1:
            raise TargetsError(f"{name.text!r} could be {' or '.join(map(repr, alike))}; spell it exactly")
        return alike[0] if alike else None

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names():
            spellings.setdefault(name.casefold(), []).append(name)
        return spellings

    def _magnitude(self, name: Name) -> Name | None:
        prefix, rest = name.text[: len(builtins.ABSOLUTE)], Name(name.text[len(builtins.ABSOLUTE) :], name.kind)
        spelled = prefix.lower() if name.kind == "bare" else prefix
        return rest if spelled == builtins.ABSOLUTE and self._spelled(rest) else None

    def _right(self, name: Name) -> Name | None:
        """The name on a match's right side that a prefixed one stands for."""
        if not (isinstance(match := self._population, Matched) and name.text.startswith(match.prefix)):
            return None
        return rest if self._sides[1].knows(rest := Name(name.text.removeprefix(match.prefix), name.kind)) else None

    def _value(self, name: str, default: Value | Required, taker: Definition) -> Value:
        if name in self._values:
            value = self._values[name]
            if name in self._given or isinstance(default, Required) or same(value, default):
                return value
            # An earlier pull's choice passes on; another definition's default must not override this one's
            earlier = [each for each in dependencies_first(self._catalog) if isinstance(each, Calculate)]
            defaults = [
                (own, each.definition) for each in earlier for key, own in each.definition.defaults if key == name
            ]
            if not defaults or not all(not isinstance(own, Required) and same(own, value) for own, _ in defaults):
                return value
            self._defaults[name] = value, defaults[0][1]
        if isinstance(default, Required):
            raise TargetsError(f"{taker.title!r} needs the parameter {name!r}; pass parameters={{{name!r}: ...}}")
        value, first = self._defaults.setdefault(name, (default, taker))
        if not same(value, default):
            raise TargetsError(
                f"the parameter {name!r} is shared, but defaults to {value!r} in {first.title!r} and to {default!r} "
                f"in {taker.title!r}; pass parameters={{{name!r}: ...}}, or rename one of them"
            )
        return value

    def _missing(self, name: str) -> str:
        names = self.names()
        if name.lower().startswith(builtins.ABSOLUTE):
            names += [builtins.ABSOLUTE + known for known in names]
        cure = suggestion(name, names)
        if name.lower() in ("nan", "none"):
            cure = "; write x IS NULL or x IS NOT NULL"
        elif split := next((each for each in names if re.match(rf"{re.escape(name)}[-+/]", each)), None):
            cure = f'; in an expression, a name such as "{split}" needs its double quotes'
        return f"no attribute {name!r}{self._user()}{cure}"

    def _user(self) -> str:
        return f" (needed by {self._trail[-1].title!r})" if self._trail else ""

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def _checked(calculation: Calculate) -> Calculate:
    """Have a formula's types checked now, before anything is saved or processed."""
    try:
        for name in calculation.outputs:
            calculation.attribute(name)
    except TargetsError as error:
        given = "".join(f", {name}={value!r}" for name, value in calculation.parameters)
        raise TargetsError(f"cannot derive {calculation.definition.title!r}{given}: {error}") from None
    return calculation
