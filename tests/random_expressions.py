"""Random expressions as text, each with its values worked out beside it, so that no parser stands between them."""

import math
import random
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from plain_values import COMPARISONS, OVERFLOW, Values, from_arrow, literal, operate

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TEXTS = ["", "a", "A", "ab", "NGC 1", "ngc 12", "it's", "a%", "a_b", "a\\b", "a\\", "é", "É.", "two\nlines"]
_PATTERNS = ["%", "_", "a%", "%b", "%\\%", "a\\_", "%\\", "NGC _%", "%'%", "_._", "é%", "%.", "two_lines", "", "a%%"]
_FLOATS = [0.0, -0.0, 0.1, 0.5, -1.5, 2.5, 17.3, 1e-40, 2.0**24, 2.0**53, 2.0**63, -(2.0**63), 2.0**64, 3.4028235e38]
_FLOATS += [math.inf, -math.inf]
_LARGE = [127, 128, -128, -129, 255, 256, 2**24 + 1, 2**31, 2**53 + 1, 2**62 + 1, 2**63 - 1, -(2**63), 2**63, 2**64 - 1]
_INEXACT = ["sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "cot", "asin", "acos", "atan", "sinh", "cosh"]
_INEXACT += ["tanh", "degrees", "radians", "atan2", "hypot", "power"]
OR, AND, NOT, TEST, BAR, CARET, AMPERSAND, SHIFT, SUM, PRODUCT, SIGN, POWER, ATOM = range(13)
_LEVELS = {"|": BAR, "^": CARET, "&": AMPERSAND, "<<": SHIFT, ">>": SHIFT, "+": SUM, "-": SUM, "||": SUM}
_LEVELS |= {"*": PRODUCT, "/": PRODUCT, "mod": PRODUCT, "and": AND, "or": OR}
_SPELLINGS = {"=": ["=", "=="], "!=": ["!=", "<>"], "log": ["log", "ln"], "ceiling": ["ceiling", "ceil"]}


def awkward_table(seed, count):
    """Every type, with its extremes. Values and nulls come in runs, so that block statistics rule blocks out."""
    rng = random.Random(seed)

    def column(pool):
        values = []
        while len(values) < count:
            values += rng.choices(rng.sample([*pool, None, None], rng.randint(1, 3)), k=rng.randint(1, 9))
        return values[:count]

    def vectors(pool, element):
        return pa.array(list(zip(*(column(pool) for _ in range(3)), strict=True)), pa.list_(element, 3))

    columns = {"id": pa.array(range(count))}
    for dtype in INTEGERS:
        limits = np.iinfo(dtype)
        pool = [limits.min, limits.max, limits.max - 1, *range(-3, 6), *rng.sample(_LARGE, 4)]
        columns[dtype] = pa.array(column([each for each in pool if limits.min <= each <= limits.max]), dtype)
    for dtype in ("float32", "float64"):
        columns[dtype] = pa.array(column([*_FLOATS, math.nan, 1.0, 3.0, -2.0]), dtype)
    columns["flag"], columns["other"] = (pa.array(column([True, False]), pa.bool_()) for _ in range(2))
    columns["name"], columns["alias"] = (pa.array(column(TEXTS), pa.string()) for _ in range(2))
    columns["flux"], columns["counts"] = vectors(_FLOATS[:8], pa.float32()), vectors(range(-2, 4), pa.int16())
    return pa.table(columns)


@dataclass
class Written:
    text: str
    level: int  # how tightly it binds
    values: Values

    def at(self, level):
        return self.text if self.level >= level else f"({self.text})"


class Writer:
    """Writes one expression, with no more brackets than precedence needs."""

    def __init__(self, rng, table):
        self.rng, self.count = rng, len(table)
        self._columns = {name: from_arrow(table[name]) for name in table.column_names}
        self.forget()

    def forget(self):
        self.overflowing = set()  # rows in which any part overflows, needed or not

    def condition(self, depth):
        rng, below = self.rng, depth - 1
        match rng.choice(["test"] * 4 + ["logic"] * 3 + ["not", "between", "in", "null", "text", "choice", "flag"]):
            case _ if depth < 0:
                return self._column("flag", "other") if rng.random() < 0.7 else self._constant([True, False, None])
            case "test":
                sides = [self.number(rng.choice([0, below])), self._number_literal()]
                sides[1] = self.number(below) if rng.random() < 0.3 else sides[1]
                return self._test(*(sides[::-1] if rng.random() < 0.2 else sides))
            case "logic":
                return self._infix(rng.choice(["and", "or"]), self.condition(below), self.condition(below))
            case "not":
                inner = self.condition(below)
                return self._made(f"{self._word('not')} {inner.at(NOT)}", NOT, "not", inner)
            case "between":
                x, low, high = self.number(below), self._number_literal(), self._number_literal()
                both = self._infix("and", self._test(x, low, ">="), self._test(x, high, "<="))
                return self._negatable(x, f"BETWEEN {low.at(BAR)} AND {high.at(BAR)}", both)
            case "in":
                kind, option = rng.choice([(self.number, self._number_literal)] * 3 + [(self.text, self._text_literal)])
                x, options = kind(below), [option() for _ in range(rng.choice([1, 3, 30]))]
                options += [kind(0)] * (rng.random() < 0.2)
                found = self._made("", TEST, "in", x, *options)
                return self._negatable(x, f"IN ({', '.join(each.text for each in options)})", found)
            case "null":
                x = rng.choice([self.number, self.text, self.condition, self.vector])(below)
                null = self._made(f"{x.at(BAR)} {self._word('is null')}", TEST, "is null", x)
                return rng.choice([null, self._made(f"{x.at(BAR)} IS NOT NULL", TEST, "not", null)])
            case "text" if rng.random() < 0.5:
                op, x, pattern = rng.choice(["like", "ilike"]), self.text(below), self._constant(_PATTERNS)
                return self._negatable(x, f"{self._word(op)} {pattern.text}", self._made("", TEST, op, x, pattern))
            case "text":
                return self._test(self.text(below), self.text(0))
            case "choice":
                return self._choice(self.condition, below - rng.randrange(2))
        return self._test(self.condition(below), self.condition(-1)) if rng.random() < 0.5 else self.condition(-1)

    def number(self, depth):
        rng, below = self.rng, depth - 1
        match rng.choice(["leaf", "integer", "infix", "infix", "infix", "function", "choice", "element", "cast"]):
            case form if depth <= 0 or form == "leaf":
                columns = ["float32", "float64"] * 3 + INTEGERS
                return self._column(*columns) if rng.random() < 0.85 else self._number_literal()
            case "integer":
                return self.integer(depth)
            case "infix":
                right = self.condition(below) if rng.random() < 0.1 else self.number(below)
                return self._infix(rng.choice(["+", "-", "*", "/", "mod"]), self.number(below), right)
            case "function" if rng.random() < 0.7:
                op = rng.choice(["abs", "sign", "floor", "ceiling", "round", "truncate", "neg"])
                x = self.number(below)
                negated = op == "neg" and not x.values.is_literal
                return self._made(f"-{x.at(SIGN)}", SIGN, op, x) if negated else self._call(op.replace("neg", "abs"), x)
            case "function":
                return self._call(rng.choice(["least", "greatest", "mod"]), self.number(below), self.number(below))
            case "choice":
                return self._choice(self.number, below)
            case "element":
                vector, place = self.vector(below), self._constant([0, 1, 2])
                return self._made(f"{vector.at(ATOM)}[{place.text}]", ATOM, "[]", vector, place)
        x, (op, name) = self.number(below), rng.choice([("as integer", "BIGINT"), ("as double", "DOUBLE PRECISION")])
        return self._made(f"CAST({x.text} AS {name})", ATOM, op, x)

    def integer(self, depth):
        rng, below = self.rng, depth - 1
        if depth <= 0:
            return self._column(*INTEGERS) if rng.random() < 0.7 else self._constant([*range(-2, 9), 63, 64, *_LARGE])
        if rng.random() < 0.15:
            x = self.integer(below)
            return self._made(f"~{x.at(SIGN)}", SIGN, "~", x)
        op = rng.choice(["&", "|", "^", "<<", ">>", "+", "-", "*", "mod"])
        return self._infix(op, self.integer(below), self.integer(rng.choice([0, below])))

    def text(self, depth):
        rng = self.rng
        if depth <= 0:
            return self._column("name", "alias") if rng.random() < 0.7 else self._text_literal()
        if (form := rng.choice(["||", "lower", "upper", "choice"])) == "||":
            return self._infix("||", self.text(depth - 1), self.text(0))
        return self._choice(self.text, depth - 1) if form == "choice" else self._call(form, self.text(depth - 1))

    def vector(self, depth):
        if depth <= 0 or self.rng.random() < 0.4:
            return self._column("flux", "counts")
        sides = [self.vector(depth - 1), self.rng.choice([self.vector, self.number])(0)]
        self.rng.shuffle(sides)
        return self._infix(self.rng.choice(["+", "-", "*", "/", "mod"]), *sides)

    def inexact(self, depth):
        """Only ever outermost: libraries differ in the last digit, which a comparison above would magnify."""
        op = self.rng.choice(_INEXACT)
        args = [self.number(depth - 1) for _ in range(2 if op in ("atan2", "hypot", "power") else 1)]
        if op == "atan2":  # the sign of a zero is not part of the meaning
            args = [self._infix("+", arg, self._constant([0.0])) for arg in args]
        if op == "power" and self.rng.random() < 0.7:
            return self._made(f"{args[0].at(ATOM)} ** {args[1].at(SIGN)}", POWER, op, *args)
        return self._call(op, *args)

    def _choice(self, kind, depth):
        first, second = kind(depth), kind(min(depth, 0))
        if (form := self.rng.choice(["coalesce", "nullif", "case", "case"])) == "coalesce":
            return self._call("coalesce", first, second)
        null = self._constant([None])
        if form == "nullif":
            equal = self._test(first, second, "=")
            return self._made(f"nullif({first.text}, {second.text})", ATOM, "case", equal, null, first)
        when, rest = self.condition(depth), self.rng.choice([null, second, second])
        text = f"CASE WHEN {when.text} THEN {first.text}{'' if rest is null else f' ELSE {rest.text}'} END"
        return self._made(text, ATOM, "case", when, first, rest)

    def _negatable(self, subject, rest, test):
        if self.rng.random() < 0.6:
            return Written(f"{subject.at(BAR)} {rest}", TEST, test.values)
        return self._made(f"{subject.at(BAR)} NOT {rest}", TEST, "not", test)

    def _test(self, left, right, op=None):
        op = op or self.rng.choice(list(COMPARISONS))
        return self._made(f"{left.at(BAR)} {self._word(op)} {right.at(BAR)}", TEST, op, left, right)

    def _infix(self, op, left, right):
        level, word = _LEVELS[op], "%" if op == "mod" else self._word(op)
        return self._made(f"{left.at(level)} {word} {right.at(level + 1)}", level, op, left, right)

    def _call(self, op, *args):
        return self._made(f"{self._word(op)}({', '.join(arg.text for arg in args)})", ATOM, op, *args)

    def _made(self, text, level, op, *args):
        values = operate(op, *(arg.values for arg in args))
        self.overflowing |= {row for row, value in enumerate(values.rows) if value is OVERFLOW}
        if all(arg.values.is_literal for arg in args) and values.rows[0] is not OVERFLOW:
            values = literal(values.rows[0], self.count)  # an expression without attributes counts as a literal
        return Written(text, level, values)

    def _column(self, *names):
        name = self.rng.choice(names)
        return Written(self.rng.choice([name, name, name.upper(), f'"{name}"']), ATOM, self._columns[name])

    def _number_literal(self):
        return self._constant(self.rng.choice([range(-3, 6), range(-3, 6), _LARGE, _FLOATS, [None, 1e39, 0.3, 2.0]]))

    def _text_literal(self):
        return self._constant([*TEXTS, None])

    def _constant(self, pool):
        value = self.rng.choice(pool)
        text = str(value).replace("None", "NULL").replace("inf", "1e999")
        written = Written(text, SIGN if text[:1] == "-" else ATOM, literal(value, self.count))
        return replace(written, text="'" + value.replace("'", "''") + "'") if isinstance(value, str) else written

    def _word(self, op):
        return self.rng.choice([str.lower, str.upper])(self.rng.choice(_SPELLINGS.get(op, [op])))
