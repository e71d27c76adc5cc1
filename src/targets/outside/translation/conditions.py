"""Criteria in a dialect's words.

As in the evaluator, each part is asked where it is true or where it is false, and NOT swaps the question. So the text
never negates a part that was widened, and a null at the source is as good as false.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from targets.expressions import geometry
from targets.expressions.comparison import MIRRORED, OPPOSITE, in_type, members
from targets.expressions.signatures import COMPARISONS, PREDICATES
from targets.expressions.tree import Call, Expr, Literal, Ref, conjuncts, refs
from targets.outside.translation import regions
from targets.outside.translation.bounds import Bounds, UnableError
from targets.outside.translation.dialect import Dialect
from targets.outside.translation.terms import NULL, Guard, Term, Terms, able, guards_of
from targets.sky.regions import Cone

_RUN = 50  # parts in one pair of brackets, since parsers nest a long list as deep as it is long
_TRUE, _FALSE = "1 = 1", "1 = 0"


@dataclass(frozen=True)
class Condition:
    text: str
    is_exact: bool = True  # otherwise it may hold for more rows
    guards: tuple[Guard, ...] = ()  # none are left on those that `Translator.criterion` gives

    @property
    def is_narrowed(self) -> bool:
        return self.text != _TRUE


ALL, NONE, _UNKNOWN = Condition(_TRUE), Condition(_FALSE), Condition(_TRUE, is_exact=False)


class Translator(Terms):
    """For one statement."""

    def __init__(self, dialect: Dialect) -> None:
        super().__init__(dialect)
        self._bounds = Bounds(dialect.rounding)

    def forget(self) -> None:
        super().forget()
        self._conditions: dict[tuple[Expr, bool, bool], Condition] = {}

    def criterion(self, expr: Expr | None) -> Condition:
        """Holds for every row that passes."""
        parts = [] if expr is None else [self._where(part, True) for part in conjuncts(expr)]
        whole = joined("AND", [part if self.dialect.accepts(part.text) else _UNKNOWN for part in parts])
        return whole if len(whole.text) <= self.dialect.longest else _UNKNOWN

    def value(self, expr: Expr, *, comparable: bool = False) -> str | None:
        """If the source gives our very value; a boolean as 0 or 1. A `comparable` one sorts and groups as ours does."""
        try:
            term = self.term(expr)
            if comparable:
                term = self.without_nan(term)
                if expr.type.is_text and term is not NULL:
                    term = replace(term, text=self.spell("in order", term.text))
        except UnableError:
            return None
        return (
            term.text if self._bounds.is_exact(expr) and not term.guards and self.dialect.accepts(term.text) else None
        )

    def ordering(self, order: Sequence[tuple[Expr, bool]]) -> list[str] | None:
        """What follows ORDER BY, if the source can sort as we do."""
        keys = [(self.value(expr, comparable=True), down) for expr, down in order if refs([expr])]
        if keys and ("nulls last" not in self.dialect.spellings or any(text is None for text, _ in keys)):
            return None
        return [self.spell("nulls last", f"{text}{' DESC' * down}") for text, down in keys if text != NULL.text]

    def strictly(self, condition: Expr, want: bool) -> Term:
        found = self._where(condition, want, strict=True)
        if not found.is_exact:
            raise UnableError
        return Term(found.text, guards=found.guards)

    def _where(self, expr: Expr, want: bool, strict: bool = False) -> Condition:
        """A `strict` one is part of a value. It takes the source's arithmetic as it is, and hands its guards on."""
        if (key := (expr, want, strict)) not in self._conditions:
            try:
                with self.deeper():
                    found = self._test(expr, want, strict)
            except UnableError:
                found = _UNKNOWN
            found = found if strict else self._guarded(found)
            self._conditions[key] = found if len(found.text) <= self.dialect.longest else _UNKNOWN
        return self._conditions[key]

    def _guarded(self, found: Condition) -> Condition:
        if not found.guards:
            return found
        is_exact = found.is_exact and not any(guard.is_doubt for guard in found.guards)
        if self.dialect.has_case:
            whens = " ".join(f"WHEN {guard.condition} THEN {_TRUE}" for guard in found.guards)
            return Condition(f"CASE {whens} ELSE {found.text} END", is_exact)
        text = found.text
        for guard in reversed(found.guards):
            text = f"({guard.condition} {'OR' if guard.is_doubt else 'AND'} {text})"
        return Condition(text, is_exact)

    def _test(self, expr: Expr, want: bool, strict: bool) -> Condition:
        match expr:
            case Literal(value):
                return ALL if value is want else NONE
            case Call("not", (inner,)):
                return self._where(inner, not want, strict)
            case Call("and" | "or" as op, parts):
                return joined("AND" if (op == "and") == want else "OR", [self._where(x, want, strict) for x in parts])
            case Call(op, (Literal() as left, right)) if op in COMPARISONS and not isinstance(right, Literal):
                return self._where(Call(MIRRORED[op], (right, left)), want, strict)
            case Call() if cover := regions.covering(expr, want):
                return self._in_cones(*cover)
            case Call("cone", (x, y, *_)) if isinstance(cone := geometry.region_of(expr), Cone):
                return self._outside(x, y, cone)
            case Call(op, (left, right)) if op in COMPARISONS:
                op = op if want else OPPOSITE[op]
                is_exact = strict or self._bounds.is_exact(expr)
                return self._compared(op, left, right) if is_exact else self._roughly(op, left, right)
            case Call("in", (subject, *_)) if not (strict or self._bounds.is_exact(subject)):
                tests = tuple(Call("=", (subject, option)) for option in expr.args[1:])
                return self._where(Call("or", tests), want) if len(tests) <= _RUN else _UNKNOWN
            case _ if not (strict or self._bounds.is_exact(expr)):
                return _UNKNOWN
            case Call("in", (subject, *_)) if expr.options is not None:
                return self._member(subject, expr.options, want)
            case Call("is null", (subject,)):
                return self._is_null(subject, want)
            case Call("like" | "ilike" as op, (subject, Literal(pattern))):
                return self._like(subject, pattern, want, op == "ilike") if isinstance(pattern, str) else NONE
            case Call(op) if op in PREDICATES:
                return _UNKNOWN
        return self._compared("=", expr, Literal(want))

    def _roughly(self, op: str, left: Expr, right: Expr) -> Condition:
        (low, high), (other_low, other_high) = self._bounds.of(left), self._bounds.of(right)
        sides = {"<": (low, other_high), ">": (high, other_low)}
        tests = {"=": ("<=", ">="), "!=": ("<", ">")}.get(op, (op,))
        parts = [self._guarded(self._compared(test, *sides[test[0]])) for test in tests]
        return replace(joined("OR" if op == "!=" else "AND", parts), is_exact=False)

    def _compared(self, op: str, left: Expr, right: Expr) -> Condition:
        if isinstance(right, Literal) and not left.type.is_text and not left.type.is_open and right.value is not None:
            subject, dtype = self._subject(left)
            exact_op, near = in_type(op, right.value, left.type.dtype)  # type: ignore[arg-type]
            if subject is NULL or (exact_op is None and op == "="):
                return Condition(_FALSE, guards=subject.guards)
            if exact_op is None:
                return self._is_null(left, False)
            text = f"{subject.text} {exact_op} {self.literal(near, dtype)}"
            return self._of_numbers(text, [subject], [subject] if exact_op in (">", ">=", "!=") else [])
        a, b = self.term(left), self.term(right)
        if a is NULL or b is NULL:
            return NONE
        if left.type.is_text:
            if op in ("=", "!="):
                return self._of_text(f"{a.text} = {b.text}", op == "=", a, b)
            return Condition(f"{self.spell('in order', a.text)} {op} {b.text}", guards=guards_of([a, b]))
        if left.type.is_float != right.type.is_float:
            a, b = (
                self.term(x) if x.type.is_float else replace(self.double(x), guards=self.within(term, 2**53).guards)
                for x, term in ((left, a), (right, b))
            )
        return self._of_numbers(f"{a.text} {op} {b.text}", [a, b], {"<": [b], "!": [a, b]}.get(op[0], [a]))

    def _subject(self, expr: Expr) -> tuple[Term, str]:
        """What to compare with literals, and their type."""
        term, dtype = self.term(expr), expr.type.dtype
        if isinstance(expr, Ref) and (bare := able(self.dialect.bare(expr))) != term.text:
            return replace(term, text=bare, may_be_nan=dtype != "bool"), dtype
        return term, "int64" if dtype == "bool" else dtype

    def _of_numbers(self, text: str, terms: list[Term], greater: list[Term]) -> Condition:
        """A NaN in one of the `greater` would pass."""
        doubtful = [term for term in greater if term.may_be_nan]
        if "is number" not in self.dialect.spellings:
            return Condition(text, not doubtful, guards_of(terms))
        parts = [text, *(self.spell("is number", term.text) for term in doubtful)]
        return replace(joined("AND", list(map(Condition, parts))), guards=guards_of(terms))

    def _of_text(self, text: str, want: bool, *terms: Term) -> Condition:
        if not (want or self.dialect.exact_text):
            raise UnableError
        return Condition(text if want else f"NOT ({text})", self.dialect.exact_text, guards_of(terms))

    def _member(self, expr: Expr, options: tuple[object, ...], want: bool) -> Condition:
        if self.term(expr) is NULL or (not want and None in options):
            return NONE
        if expr.type.is_text:
            subject, dtype, values = self.term(expr), "text", [x for x in dict.fromkeys(options) if x is not None]
        else:
            (subject, dtype), values = self._subject(expr), members(options, expr.type.dtype).tolist()
            values = list(map(int, values)) if expr.type.dtype == "bool" else values
        if not values:
            return NONE if want else self._is_null(expr, False)
        text = able(self.dialect.member(subject.text, values, dtype))
        if expr.type.is_text:
            return self._of_text(text, want, subject)
        return self._of_numbers(text if want else f"NOT ({text})", [subject], [] if want else [subject])

    def _is_null(self, expr: Expr, want: bool) -> Condition:
        if expr.type.width is not None:
            if expr.type.width > _RUN or not isinstance(expr, Ref):
                raise UnableError
            parts = [self._is_null(Call("[]", (expr, Literal(place))), want) for place in range(expr.type.width)]
            return joined("AND" if want else "OR", parts)
        if (term := self.term(expr)) is NULL:
            return ALL if want else NONE
        if not want:
            return self._of_numbers(f"{term.text} IS NOT NULL", [term], [term])
        if not all(guard.is_doubt for guard in term.guards):
            raise UnableError
        nan = f" OR NOT ({self.spell('is number', term.text)})" if term.may_be_nan else ""
        return Condition(f"({term.text} IS NULL{nan})", guards=term.guards)

    def _like(self, subject: Expr, pattern: str, want: bool, ignore_case: bool) -> Condition:
        if ignore_case and not pattern.isascii():
            wider = self._like(subject, re.sub(r"[^\0-\x7f]", "_", pattern), True, True) if want else _UNKNOWN
            return replace(wider, is_exact=False)
        term = self.term(Call("lower", (subject,)) if ignore_case else subject)
        if term is NULL:
            return NONE
        return self._of_text(
            able(self.dialect.like(term.text, pattern.lower() if ignore_case else pattern)), want, term
        )

    def _in_cones(self, x: Expr, y: Expr, cones: list[Cone]) -> Condition:
        parts = []
        for cone in (Cone(each.ra % 360, each.dec, min(each.radius + regions.MARGIN, 180.0)) for each in cones):
            if own := self.dialect.cone(x, y, cone):
                parts.append(Condition(own))
                continue
            south, north, west, east = cone.box
            tests = [self._ranged(y, "{0} BETWEEN {1} AND {2}", south, north)]
            if west is not None:  # an RA outside 0 to 360 may be anywhere
                strips = (
                    "({0} BETWEEN {1} AND {2} OR {0} < 0 OR {0} > 360)"
                    if west <= east
                    else "({0} >= {1} OR {0} <= {2})"
                )
                tests.append(self._ranged(x, strips, west, east))
            parts.append(joined("AND", [*tests, self._near(x, y, cone, ">=")]))
        return replace(joined("OR", parts), is_exact=False)

    def _ranged(self, value: Expr, form: str, low: float, high: float) -> Condition:
        """In a form that an index serves."""
        if not self._bounds.is_exact(value):
            return _UNKNOWN
        if (term := self._subject(value)[0]) is NULL:
            return NONE
        text = form.format(term.text, self.literal(float(low)), self.literal(float(high)))
        return self._guarded(Condition(text, False, term.guards))

    def _outside(self, x: Expr, y: Expr, cone: Cone) -> Condition:
        inner = Cone(cone.ra % 360, cone.dec, min(max(cone.radius - regions.MARGIN, 0), 180))
        return replace(self._near(x, y, inner, "<="), is_exact=False)

    def _near(self, x: Expr, y: Expr, cone: Cone, op: str) -> Condition:
        """Compares the cosine of the distance with that of the radius. The offsets keep the terms from underflow."""
        if not (self._bounds.is_exact(x) and self._bounds.is_exact(y)):
            return _UNKNOWN
        try:
            ra, dec = self.within(self.double(x), 720.0), self.within(self.double(y), 90.0)
            degree, centre = self.literal(math.pi / 180), math.radians(cone.dec)
            polar, turn = f"(90 - {dec.text}) * {degree}", f"({ra.text} + {self.literal(1440 - cone.ra)}) * {degree}"
            up, out = (self.literal(round(part(centre), 17)) for part in (math.sin, math.cos))
            cosine = (
                f"{self.spell('cos', polar)} * {up} + {self.spell('sin', polar)} * {self.spell('cos', turn)} * {out}"
            )
            slack = max(1e-13, 100 * self.dialect.rounding)
            edge = self.literal(math.cos(math.radians(cone.radius)) + (slack if op == "<=" else -slack))
        except UnableError:
            return _UNKNOWN
        return self._guarded(Condition(f"{cosine} {op} {edge}", False, guards_of([ra, dec])))


def joined(word: str, parts: list[Condition]) -> Condition:
    neutral, decisive = (_TRUE, _FALSE) if word == "AND" else (_FALSE, _TRUE)
    if Condition(decisive) in parts:
        return Condition(decisive)
    texts = list(dict.fromkeys(part.text for part in parts if part.text != neutral)) or [neutral]
    texts = [decisive] if decisive in texts else texts
    while len(texts) > 1:
        texts = [f"({f' {word} '.join(texts[start : start + _RUN])})" for start in range(0, len(texts), _RUN)]
    guards = tuple(dict.fromkeys(guard for part in parts for guard in part.guards))
    return Condition(texts[0], all(part.is_exact for part in parts), guards)
