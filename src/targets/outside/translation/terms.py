"""Values in a dialect's words, arranged so that the source raises no error and gives null where we do."""

import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from targets.columns import FLOAT, TEXT, Type
from targets.expressions.signatures import BITWISE, PLACING, PREDICATES
from targets.expressions.tree import Call, Expr, Literal, Ref, walk
from targets.outside.translation.bounds import TAME, UnableError
from targets.outside.translation.dialect import Dialect

_LARGEST, _SMALLEST = sys.float_info.max, 5e-324
_HARMLESS = 1e290  # added to any double, it does not overflow
_SHORT, _LONGEST = 400, 50_000  # characters: guards repeat their operands
_DEEPEST = 60
_SCALES = {"degrees": 180 / math.pi, "radians": math.pi / 180}
# The largest result; the condition for a value; the largest argument that is left to the source
_FUNCTIONS: dict[str, tuple[float, str | None, float | None]] = {
    "log": (745.0, "{0} > 0", None),
    "log10": (324.0, "{0} > 0", None),
    "exp": (TAME, None, 138),
    "tan": (TAME, None, 10**9),
    "atan": (2.0, None, None),
    **dict.fromkeys(["sin", "cos"], (1.0, None, 10**9)),
    **dict.fromkeys(["asin", "acos"], (4.0, "ABS({0}) <= 1", None)),
}


class Guard(NamedTuple):
    condition: str
    is_doubt: bool  # a row that meets it is left for us to judge; otherwise the value is null unless the row meets it


@dataclass(frozen=True)
class Term:
    text: str
    most: float = _LARGEST  # the size of its largest finite value
    least: float = _SMALLEST  # and of its smallest but zero
    may_be_nan: bool = False
    guards: tuple[Guard, ...] = ()  # to be tested first, in this order
    constant: Any = None


NULL = Term("NULL", 0, 1)


class Terms:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._depth = 0
        self.forget()

    def forget(self) -> None:
        self._terms: dict[Expr, Term] = {}

    def strictly(self, condition: Expr, want: bool) -> Term:
        """Holds just where the condition is `want`, in the rows that its guards leave."""
        raise NotImplementedError

    def term(self, expr: Expr) -> Term:
        if expr not in self._terms:
            with self.deeper():
                term = self._term(expr)
            excess = len(term.text) + sum(len(guard.condition) for guard in term.guards) - _LONGEST
            if excess > 0 and excess > 100 * len(set(walk([expr]))):
                raise UnableError
            self._terms[expr] = term
        return self._terms[expr]

    @contextmanager
    def deeper(self) -> Iterator[None]:
        if self._depth > _DEEPEST:
            raise UnableError
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def spell(self, op: str, *operands: str) -> str:
        return able(self.dialect.spellings.get(op)).format(*operands)

    def literal(self, value: Any, dtype: str = "float64") -> str:
        return able(self.dialect.literal(value, dtype))

    def without_nan(self, term: Term) -> Term:
        if not term.may_be_nan:
            return term
        if "without nan" in self.dialect.spellings:
            return replace(term, text=self.spell("without nan", term.text), may_be_nan=False)
        return replace(self._only_where(term, self.spell("is number", term.text)), may_be_nan=False)

    def double(self, expr: Expr) -> Term:
        if isinstance(expr, Literal) and isinstance(expr.value, int | float):
            return self.term(Literal(float(expr.value)))
        term = self.term(expr)
        return term if expr.type == FLOAT or term is NULL else replace(term, text=self.spell("as double", term.text))

    def within(self, term: Term, most: float) -> Term:
        """Leaves the rows with a larger value to us."""
        if term.constant is not None and abs(term.constant) > most:
            raise UnableError
        if term.constant is not None or (term.most <= most and isinstance(most, int)):  # a float may be infinite
            return term
        subject = self.without_nan(term).text if "without nan" in self.dialect.spellings else term.text
        edges = (self.literal(edge, "int64" if isinstance(most, int) else "float64") for edge in (-most, most))
        return replace(_doubting(term, "{} NOT BETWEEN {} AND {}".format(subject, *edges)), most=min(term.most, most))

    def _term(self, expr: Expr) -> Term:
        if expr.type.width is not None:
            raise UnableError
        if isinstance(expr, Literal):
            value = int(expr.value) if isinstance(expr.value, bool) else expr.value
            if value is None:
                return NULL
            size: Any = 1 if isinstance(value, str) or math.isinf(value) else abs(value)  # type: ignore[arg-type]
            return Term(self.literal(value, Literal(value).type.dtype), size, size or 1, constant=value)
        if isinstance(expr, Ref):
            return self._stored(able(self.dialect.column(expr)), expr.type)
        assert isinstance(expr, Call)
        if expr.op in PREDICATES:
            return self._case(
                [self.strictly(expr, True), Term("1", 1, 1), self.strictly(expr, False), Term("0", 0, 1), NULL]
            )
        if expr.op in PLACING:
            raise UnableError
        if expr.op in ("case", "coalesce"):
            return self._choice(expr)
        if expr.op == "[]":
            return self._element(*expr.args)
        if expr.op == "unless":
            condition, value_ = self.strictly(expr.args[0], True), self.double(expr.args[1])
            guards = (*condition.guards, Guard(condition.text, True), *value_.guards)
            return value_ if value_ is NULL else replace(value_, guards=guards, constant=None)
        if any(self.term(arg) is NULL for arg in expr.args):
            return NULL
        if (simpler := _simpler(expr)) is not None:
            return self.term(simpler)
        if expr.type == TEXT:
            return self._text(expr.op, *map(self.term, expr.args))
        if expr.type.is_float:
            return self._float(expr.op, *map(self.double, expr.args))
        if expr.op == "as integer" and expr.args[0].type.is_float:
            whole = self.without_nan(self.within(self.double(expr.args[0]), 9e18))
            return _from([whole], self.spell("as integer", self.spell("truncate", whole.text)), int(whole.most), 1)
        if expr.type.dtype == "uint64" or (expr.op in BITWISE and expr.args[-1].type.dtype == "uint64"):
            raise UnableError
        return self._integer(expr.op, *map(self._wide, expr.args))

    def _stored(self, text: str, type_: Type) -> Term:
        if type_.is_float:
            limits = np.finfo(type_.dtype)
            return Term(text, float(limits.max), float(limits.smallest_subnormal), self.dialect.holds_nan)
        if type_.is_integer:
            return Term(text, max(-int(np.iinfo(type_.dtype).min), int(np.iinfo(type_.dtype).max)), 1)
        return Term(text, 1, 1)

    def _element(self, vector: Expr, place: Expr) -> Term:
        if not (vector.type.width and isinstance(place, Literal) and isinstance(place.value, int)):
            raise UnableError
        if isinstance(vector, Ref):
            return self._stored(able(self.dialect.element(vector, place.value % vector.type.width)), vector.type)
        if isinstance(vector, Literal) and isinstance(vector.value, tuple):
            number = vector.value[place.value]
            return self.term(Literal(float(number) if vector.type.is_float else number))
        if not isinstance(vector, Call) or vector.op == "coalesce":  # which asks whether all elements are null
            raise UnableError
        return self.term(Call(vector.op, tuple(Call("[]", (x, place)) if x.type.width else x for x in vector.args)))

    def _choice(self, call: Call) -> Term:
        if not self.dialect.has_case:
            raise UnableError
        if call.type.dtype == "uint64" and any(arg.type.dtype.startswith("int") for arg in call.args):
            raise UnableError  # a negative value is an error
        branch = self.double if call.type.is_float else self.term
        if call.op == "case":
            terms = []
            for condition, value in zip(call.args[:-1:2], call.args[1::2], strict=True):
                bounded = self._bounded(condition, value) if call.type.is_float else None
                terms += [self.strictly(condition, True), bounded or branch(value)]
            return self._case([*terms, branch(call.args[-1])])
        options = [self.without_nan(term) for arg in call.args if (term := branch(arg)) is not NULL]
        if not options:
            return NULL
        return _any_of(options, options, reduce(lambda a, b: self.spell("coalesce", a, b), (x.text for x in options)))

    def _bounded(self, condition: Expr, value: Expr) -> Term | None:
        """After WHEN abs(x) <= 360, as a view's longitudes have it, x needs no care for overflow."""
        match condition:
            case Call("<=", (Call("abs", (x,)), Literal(float() as most))) if x.type.is_float and 0 < most < TAME:
                inner = copy(self)
                inner.forget()
                if (known := self.term(x)) is not NULL:
                    inner._terms[x] = replace(known, most=2 * most, may_be_nan=False)
                    term = inner.double(value)
                    return None if term.guards else term  # those are tested in every row
        return None

    def _case(self, terms: list[Term]) -> Term:
        if not self.dialect.has_case:
            raise UnableError
        if not (branches := [term for term in (*terms[1::2], terms[-1]) if term is not NULL]):
            return NULL
        whens = " ".join(f"WHEN {a.text} THEN {b.text}" for a, b in zip(terms[:-1:2], terms[1::2], strict=True))
        return _any_of(branches, terms, f"CASE {whens}{'' if terms[-1] is NULL else f' ELSE {terms[-1].text}'} END")

    def _only_where(self, term: Term, condition: str) -> Term:
        if self.dialect.has_case:
            return replace(term, text=f"CASE WHEN {condition} THEN {term.text} END", constant=None)
        return replace(term, guards=(*term.guards, Guard(condition, False)), constant=None)

    def _divisor(self, term: Term) -> Term:
        if term.constant is not None:
            return term if term.constant else NULL
        if self.dialect.has_case:
            return replace(term, text=f"NULLIF({term.text}, 0)")
        return self._only_where(term, f"{term.text} <> 0")

    def _text(self, op: str, *terms: Term) -> Term:
        if op != "||":  # libraries differ on the case of other letters
            terms = (_doubting(terms[0], self.spell("not ascii", terms[0].text)),)
        return _from(terms, self.spell(op, *(term.text for term in terms)))

    def _wide(self, expr: Expr) -> Term:
        term = self.term(expr)
        if expr.type.dtype == "uint64":
            term = self.within(term, 2**63 - 1)
        elif expr.type.dtype == "int64" and isinstance(expr, Ref):
            return term
        return replace(term, text=self.spell("widen", term.text))

    def _integer(self, op: str, a: Term, b: Term = NULL) -> Term:
        """A row that might overflow is left to us, to raise the error that names the expression."""
        if op in ("floor", "ceiling", "round", "truncate", "as integer"):
            return a
        most: float = 2**63
        if op in ("neg", "abs"):
            a = self.within(a, 2**63 - 1)
            most = a.most
        elif op in ("+", "-", "*"):
            small, large = sorted((a, b), key=lambda term: term.most)
            if (a.most * b.most if op == "*" else a.most + b.most) >= 2**63:
                small = self.within(small, 2**31 if op == "*" else 2**62) if small.constant is None else small
                room = (2**63 - 1) // max(int(small.most), 1) if op == "*" else 2**63 - 1 - int(small.most)
                large = self.within(large, max(room, 0))
                a, b = (small, large) if a.most <= b.most else (large, small)
            most = a.most * b.most if op == "*" else a.most + b.most
        elif op == "mod":
            b, most = self._divisor(b), min(a.most, b.most)
        elif op in ("<<", ">>"):
            if b.constant is None:
                raise UnableError
            if not 0 <= b.constant < 64:
                return NULL
            b = self.term(Literal(b.constant))
            a = self.within(a, (2**63 - 1) >> b.constant) if op == "<<" else a
            most = int(a.most) << b.constant if op == "<<" else (int(a.most) >> b.constant) + 1
        elif op == "&" and b.constant is not None and b.constant >= 0:
            most = b.constant
        if b is NULL and op == "mod":
            return NULL
        return _from([a, b], self.spell(op, a.text, b.text), most, 1)

    def _float(self, op: str, a: Term, *others: Term) -> Term:
        if op == "as double":
            return a
        if op in ("+", "-", "*", "/"):
            term = self._sum(op, a, *others) if op in "+-" else self._product(op, a, *others)
            return term if term is NULL else replace(term, may_be_nan=self.dialect.holds_nan)
        if op in ("neg", "abs"):
            return replace(a, text=self.spell(op, a.text), constant=None)
        if op in ("floor", "ceiling", "round", "truncate") and not others:
            return _from([a], self.spell(op, a.text), a.most + 1.0, 1.0)
        if op == "sqrt":
            root = _from([a], self.spell(op, a.text), math.sqrt(a.most) * 1.01, math.sqrt(a.least) * 0.99)
            return self._only_where(root, f"{a.text} >= 0")
        if op == "mod":
            b = self._divisor(others[0])
            return b if b is NULL else _from([a, b], self.spell("fmod", a.text, b.text), a.most)
        if op == "loosened":
            return self._loosened(a, others[0].constant)
        if op == "distance":
            raise UnableError
        return self._function(op, a, *others)

    def _function(self, op: str, a: Term, b: Term = NULL) -> Term:
        if op == "hypot":
            a, b = self._tame(a), self._tame(b)
            return _from([a, b], self.spell("sqrt", f"{a.text} * {a.text} + {b.text} * {b.text}"), 2 * TAME, 0.5 / TAME)
        if op == "atan2":  # at 0, the sign of the zero decides
            return _from([_doubting(a, f"{a.text} = 0"), b], self.spell(op, a.text, b.text), 4.0)
        if op == "power" and b.constant is not None and 0 < abs(b.constant) <= 5:
            a = self._tame(a)
            term = _from([a], self.spell(op, a.text, b.text), 1e301, 1e-301)
            if b.constant % 1 or b.constant < 0:
                return self._only_where(
                    term, f"{a.text} {'<>' if b.constant % 1 == 0 else '>' if b.constant < 0 else '>='} 0"
                )
            return term
        if op not in _FUNCTIONS:
            raise UnableError
        most, domain, largest = _FUNCTIONS[op]
        a = a if largest is None else self.within(a, float(largest))
        term = _from([a], self.spell(op, a.text), most, 1e-17 if op.startswith("log") else _SMALLEST)
        return self._only_where(term, domain.format(a.text)) if domain else term

    def _loosened(self, a: Term, share: float) -> Term:
        if a.most < 1000:  # an infinite logarithm stays so
            step = share * max(a.most, 1.0)
            return _from([a], f"({a.text} + {self.literal(step)})", a.most + 1.0, abs(step) * 2.0**-54)
        a = self.within(a, TAME)
        text = f"({a.text} + (ABS({a.text}) + {self.literal(1e-30)}) * {self.literal(share)})"
        return _from([a], text, 2.0 * a.most, 1e-30 * abs(share) * 2.0**-54)

    def _tame(self, term: Term) -> Term:
        term = self.within(term, TAME)
        if term.least >= 1 / TAME:
            return term
        return replace(
            _doubting(term, f"ABS({term.text}) < {self.literal(1 / TAME)} AND {term.text} <> 0"), least=1 / TAME
        )

    def _sum(self, op: str, a: Term, b: Term) -> Term:
        text = self.spell(op, a.text, b.text)
        if self.dialect.checks_range and min(a.most, b.most) > _HARMLESS:
            if self.dialect.has_case and len(text) < _SHORT:  # halves are exact, and cannot overflow
                edge, half = self.literal(_HARMLESS), self.spell(op, f"{a.text} / 2", f"{b.text} / 2")
                huge = f"ABS({a.text}) > {edge} AND ABS({b.text}) > {edge}"
                text = f"CASE WHEN {huge} THEN {self._scaled('*', half, 2.0)} ELSE {text} END"
            else:
                a, b = self.within(a, TAME), self.within(b, TAME)
        # Only a number of about a constant's size can nearly cancel it
        least = next((term.least for term in (a, b) if term.constant), min(a.least, b.least))
        return _from([a, b], text, float(a.most + b.most), least * 2.0**-54)

    def _product(self, op: str, a: Term, b: Term) -> Term:
        if op == "*" and a.constant is not None:
            a, b = b, a
        if op == "/" and (b := self._divisor(b)) is NULL:
            return NULL
        text, (most, least) = self.spell(op, a.text, b.text), _product_range(op, a, b)
        if self.dialect.checks_range and (most > _LARGEST or least == 0):
            if self.dialect.has_case and b.constant and math.isfinite(b.constant) and len(text) < 10 * _SHORT:
                text = self._scaled(op, a.text, b.constant)
            else:
                a, b = self._tame(a), self._tame(b)
                most, least = _product_range(op, a, b)
                if most > _LARGEST or least == 0:
                    raise UnableError
        return _from([a, b], text, most, least)

    def _scaled(self, op: str, text: str, constant: float) -> str:
        """A product or quotient that becomes infinite or zero, as IEEE's does, where the source would raise."""
        grows = (abs(constant) > 1) == (op == "*")
        edge = self.literal(_last_in_range(op, abs(constant), grows))
        extreme = self.literal(math.copysign(math.inf if grows else 0.0, constant))
        plain = self.spell(op, text, self.literal(constant))
        return f"CASE WHEN ABS({text}) {'>' if grows else '<'} {edge} THEN {text} * {extreme} ELSE {plain} END"


def able(text: str | None) -> str:
    if text is None:
        raise UnableError
    return text


def guards_of(terms: Iterable[Term]) -> tuple[Guard, ...]:
    return tuple(dict.fromkeys(guard for term in terms for guard in term.guards))


def _from(operands: Iterable[Term], text: str, most: float = _LARGEST, least: float = _SMALLEST) -> Term:
    terms = list(operands)
    return Term(text, min(most, _LARGEST), max(least, _SMALLEST), any(x.may_be_nan for x in terms), guards_of(terms))


def _any_of(branches: list[Term], parts: list[Term], text: str) -> Term:
    term = _from(branches, text, max(each.most for each in branches), min(each.least for each in branches))
    return replace(term, guards=guards_of(parts))


def _doubting(term: Term, condition: str) -> Term:
    return replace(term, guards=(*term.guards, Guard(condition, True)))


def _product_range(op: str, a: Term, b: Term) -> tuple[float, float]:
    if op == "*":
        return float(a.most) * b.most, float(a.least) * b.least
    return a.most / b.least, a.least / (b.most or 1)


def _last_in_range(op: str, constant: float, grows: bool) -> float:
    """The largest double whose result is finite, or the smallest whose result is not zero."""
    good, bad = int(np.float64(_SMALLEST if grows else _LARGEST).view(np.int64)), 0x7FF << 52 if grows else 0
    while abs(good - bad) > 1:
        number = float(np.int64(middle := (good + bad) // 2).view(np.float64))
        good, bad = (
            (middle, bad) if 0 < (number * constant if op == "*" else number / constant) < math.inf else (good, middle)
        )
    return float(np.int64(good).view(np.float64))


def _simpler(call: Call) -> Expr | None:
    """The same in operations that every dialect has, and that treat nulls as we do."""
    op, (x, *_) = call.op, call.args
    if op in _SCALES:
        return Call("*", (x, Literal(_SCALES[op])))
    if op == "log2":
        return Call("*", (Call("log", (x,)), Literal(1 / math.log(2))))
    if op == "cot":
        return Call("/", (Literal(1.0), Call("tan", (x,))))
    if op == "sign":
        signs = [Literal(float(sign) if call.type.is_float else sign) for sign in (1, -1, 0)]
        subject = x if call.type.is_float else Call("as integer", (x,))
        tests = [Call(test, (subject, Literal(0))) for test in "><="]
        return Call("case", (*(each for pair in zip(tests, signs, strict=True) for each in pair), Literal(None)))
    if op in ("least", "greatest"):
        if len(call.args) > 2:
            half = len(call.args) // 2
            parts = (call.args[:half], call.args[half:])
            return Call(op, tuple(Call(op, part) if len(part) > 1 else part[0] for part in parts))
        a, b = (Call("as double" if call.type.is_float else "as integer", (arg,)) for arg in call.args)
        first, second = (a, b) if op == "least" else (b, a)
        return Call("case", (Call("<=", (a, b)), first, Call(">", (a, b)), second, Literal(None)))
    return None
