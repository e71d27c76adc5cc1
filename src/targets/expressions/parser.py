"""From text to an expression tree, through a grammar that admits only the allowed nodes."""

import math
import re
import sys
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from targets.compiling import kept_file
from targets.errors import TargetsError, suggestion
from targets.expressions import geometry
from targets.expressions.signatures import FUNCTIONS
from targets.expressions.tree import Call, Expr, Literal, Name, walk

MOST_CHARACTERS = 2_000_000
MOST_DEPTH = 160
_MOST_OPEN = 10_000  # brackets, signs and operands that wait for the rest of their expression
_TOKENS_BETWEEN_CHECKS = 2048
_SPARE_NODES, _NODES_PER_CHARACTER = 5000, 4
_SPELLINGS = {"==": "=", "<>": "!=", "**": "power", "%": "mod", "pow": "power", "ln": "log", "ceil": "ceiling"}
_SPELLINGS |= {"trunc": "truncate", "intersects": "contains", "ivo_healpix_index": "healpix_index"}
_BIT_FUNCTIONS = {"bit_and": "&", "bit_or": "|", "bit_xor": "^", "bit_not": "~"}
_CASTS = dict.fromkeys(["smallint", "integer", "int", "bigint"], "as integer")
_CASTS |= dict.fromkeys(["real", "float", "double", "double precision"], "as double")


def parse(text: str) -> Expr:
    expr: Expr = _parse(text, "expression")
    return expr


def parse_entry(text: str) -> tuple[Expr, str]:
    """`expression AS name`"""
    expr, name = _parse(text, "entry")
    return expr, name


def parse_ordering(text: str) -> tuple[Expr, bool]:
    """`expression [ASC | DESC]`; the flag says descending."""
    expr, descending = _parse(text, "ordering")
    return expr, descending


def _parse(text: str, start: str) -> Any:
    if not isinstance(text, str):
        raise TargetsError(f"an expression is text, such as 'mag < 17', not {type(text).__name__}")
    if len(text) > MOST_CHARACTERS:
        raise TargetsError(f"an expression may have {MOST_CHARACTERS:,} characters; this one has {len(text):,}")
    return _parse_text(text, start)


@lru_cache(maxsize=64)
def _parse_text(text: str, start: str) -> Any:
    if broken := re.search("[\ud800-\udfff]", text):
        raise TargetsError(f"character {broken.start() + 1} of the expression is not valid Unicode; check its encoding")
    try:
        parsed = _parse_watched(text, start)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        raise TargetsError(_syntax_message(text, len(text) if ended else error.pos_in_stream or 0)) from None
    _check(parsed if start == "expression" else parsed[0], len(text))
    return parsed


def _parse_watched(text: str, start: str) -> Any:
    """Stops as soon as the nesting is certainly too deep, since the longest text takes many seconds to parse."""
    parser = _parser().parse_interactive(text, start)
    for count, _ in enumerate(parser.iter_parse(), 1):
        if count % _TOKENS_BETWEEN_CHECKS == 0:
            waiting = parser.parser_state.value_stack
            if len(waiting) > _MOST_OPEN or any(map(_leans_too_far, waiting)):
                raise _too_deep()
    return parser.feed_eof()  # type: ignore[no-untyped-call]


def _leans_too_far(expr: object) -> bool:
    """A chain such as a + b + c deepens to the left, with nothing left open."""
    for _ in range(MOST_DEPTH):
        if not (isinstance(expr, Call) and expr.args):
            return False
        expr = expr.args[0]
    return True


def _too_deep() -> TargetsError:
    return TargetsError(f"an expression may nest {MOST_DEPTH} deep; define its parts as attributes")


@cache
def _parser() -> Lark:
    starts = ["expression", "entry", "ordering"]
    tables = (
        kept_file(f"grammar.{sys.implementation.cache_tag}.pickle") or False
    )  # Lark renews them when they are stale
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", start=starts, transformer=_Builder(), cache=tables)


def _syntax_message(text: str, place: int) -> str:
    rest, shown = text[place:], text if len(text) < 120 else "..." + text[max(place - 60, 0) : place + 40]
    if not rest.strip():
        return f"the expression {shown!r} ends too early"
    hint = ""
    if rest[0] in "<>=":
        hint = "; join comparisons with AND or OR, or write x BETWEEN a AND b"
    elif rest[0] in "'\"":
        hint = "; check the quotes: 'text', \"name\""
    elif rest[0] in "&|!":
        hint = "; combine conditions with AND, OR and NOT"
    elif re.match(r"\s*(select|where)\s", text, re.IGNORECASE):
        hint = "; give only what follows WHERE"
    elif re.search(r"\b(np|numpy|math)$", text[:place]):
        hint = "; functions take no prefix, as in log10(x)"
    elif re.match(r":\d", rest):
        hint = "; give angles in decimal degrees"
    elif re.search(r"(?<![\w.])[\d.]+ +$", text[max(place - 40, 0) : place]) and rest[0].isalpha():
        hint = "; a number takes no unit, and is in that of the attribute; or an operator is missing"
    elif re.match(r"[\w.\[]", rest):
        hint = '; an operator may be missing, or a name may need double quotes, as in "2MASS"'
    return f"cannot read {shown!r}: unexpected {rest.split()[0][:20]!r} at character {place + 1}{hint}"


def _check(root: Expr, characters: int) -> None:
    """Measures it as written out: BETWEEN, NULLIF, IN and CASE repeat their subject, so nesting them multiplies it."""
    level, depth, size = [root], 0, 0
    while level:
        if (depth := depth + 1) > MOST_DEPTH:
            raise _too_deep()
        below: list[Expr] = []
        for expr in level:
            if isinstance(expr, Call) and expr.op in geometry.SHAPES:
                raise TargetsError(f"{expr.op} belongs inside CONTAINS(POINT(ra, dec), CIRCLE(ra, dec, radius)) = 1")
            below += _written_out(expr) if expr.args else ()
            if size + len(below) > _SPARE_NODES + _NODES_PER_CHARACTER * characters:
                raise TargetsError("BETWEEN, NULLIF, IN and CASE are nested too deep; define the parts as attributes")
        level, size = below, size + len(below)


def _written_out(expr: Expr) -> tuple[Expr, ...]:
    """Its arguments, as binding will leave them."""
    subject, *options = expr.args
    if isinstance(expr, Call) and expr.op == "in" and any(isinstance(each, Name) for each in walk(options)):
        return tuple(Call("=", (subject, option)) for option in options)
    return expr.args


def _negated(negate: object, expr: Expr) -> Expr:
    return Call("not", (expr,)) if negate else expr


def _integer(value: int) -> Literal:
    if not -(2**63) <= value < 2**64:
        shown = value if value.bit_length() < 400 else f"of {value.bit_length():,} bits"
        raise TargetsError(f"the integer {shown} does not fit in 64 bits; write it with a decimal point")
    return Literal(value)


def _literal(text: str) -> Literal:
    if text[0] == "'":
        return Literal(text[1:-1].replace("''", "'"))
    if text[:2].lower() == "0x":
        return _integer(int(text, 16))
    return _integer(int(text)) if text.isdigit() and len(text) < 100 else Literal(float(text))


def _signed(sign: str, value: Expr) -> Expr:
    if sign == "-" and isinstance(value, Literal) and type(value.value) is int:
        return _integer(-value.value)
    return value if sign == "+" else Call("neg" if sign == "-" else "~", (value,))


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    def entry(self, expr: Expr, name: Name) -> tuple[Expr, str]:
        return expr, name.text

    def ordering(self, expr: Expr, direction: str = "asc") -> tuple[Expr, bool]:
        return expr, direction.lower() == "desc"

    def disjunction(self, *args: Expr) -> Expr:
        return Call("or", args)

    def conjunction(self, *args: Expr) -> Expr:
        return Call("and", args)

    def not_(self, expr: Expr) -> Expr:
        return Call("not", (expr,))

    def binary(self, left: Expr, token: Token, right: Expr) -> Expr:
        op = _SPELLINGS.get(token.value, token.value)
        return geometry.compared_with_flag(op, left, right) or Call(op, (left, right))

    def between(self, value: Expr, negate: Token | None, low: Expr, high: Expr) -> Expr:
        return _negated(negate, Call("and", (Call(">=", (value, low)), Call("<=", (value, high)))))

    def in_(self, value: Expr, negate: Token | None, options: tuple[Expr, ...]) -> Expr:
        return _negated(negate, Call("in", (value, *options)))

    def like(self, value: Expr, negate: Token | None, op: Token, pattern: Expr) -> Expr:
        return _negated(negate, Call(op.lower(), (value, pattern)))

    def is_null(self, value: Expr, negate: Token | None) -> Expr:
        return _negated(negate, Call("is null", (value,)))

    def signed(self, sign: Token, value: Expr) -> Expr:
        return _signed(sign, value)

    def index(self, vector: Expr, place: Expr) -> Expr:
        return Call("[]", (vector, place))

    def literal(self, token: Token) -> Expr:
        return _literal(token)

    def null(self) -> Expr:
        return Literal(None)

    def truth(self, token: Token) -> Expr:
        return Literal(token.lower() == "true")

    def name(self, token: Token) -> Expr:
        return Name(token[1:-1].replace('""', '"'), "quoted") if token.type == "QUOTED" else Name(str(token))

    def arguments(self, *args: Expr) -> tuple[Expr, ...]:
        return args

    def listed(self, token: Token) -> tuple[Expr, ...]:
        items = re.findall("(-?)('(?:[^']|'')*+'|[.0-9]+)", token)
        return tuple(_signed(sign, _literal(text)) if sign else _literal(text) for sign, text in items)

    def cast(self, value: Expr, *words: Token) -> Expr:
        if (name := " ".join(words).lower()) not in _CASTS:
            raise TargetsError(f"cannot cast to {name!r}{suggestion(name, _CASTS)}")
        return Call(_CASTS[name], (value,))

    def case(self, subject: Expr | None, *rest: Expr) -> Expr:
        *branches, otherwise = rest
        if subject is not None:
            branches[::2] = [Call("=", (subject, option)) for option in branches[::2]]
        return Call("case", (*branches, otherwise or Literal(None)))

    def function(self, token: Token, args: tuple[Expr, ...] | None) -> Expr:
        name, args = _SPELLINGS.get(token.lower(), token.lower()), args or ()
        if name in ("rand", "random"):
            raise TargetsError(f"{name}() is not available: a Target must give the same result every time")
        if name in ("isnan", "isnull", "isna", "notnull", "notna"):
            raise TargetsError(f"no function {token.value!r}; write x IS NULL or x IS NOT NULL, since NaN is null")
        if name not in FUNCTIONS:
            raise TargetsError(f"no function {token.value!r}{suggestion(name, FUNCTIONS)}")
        fewest, most = FUNCTIONS[name]
        if not fewest <= len(args) <= most:
            wanted = fewest if fewest == most else f"at least {fewest}" if len(args) < fewest else f"at most {most}"
            raise TargetsError(f"{name}() takes {wanted} argument(s), not {len(args)}")
        if name == "pi":
            return Literal(math.pi)
        if name == "nullif":
            return Call("case", (Call("=", args), Literal(None), args[0]))
        return geometry.function(name, args) or Call(_BIT_FUNCTIONS.get(name, name), args)
