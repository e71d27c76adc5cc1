"""Every operation that an expression may hold, with the types that it takes and gives."""

from targets.columns import BOOL, FLOAT, INTEGER, NULL, TEXT, UNKNOWN, Type, promote
from targets.errors import TargetsError

COMPARISONS = ("=", "!=", "<", "<=", ">", ">=")
REGIONS = ("cone", "polygon", "box")
# On cells and pictures. Only the first is for users to write; views make the others.
PLACING = {"healpix_index": INTEGER, "healpix_within": BOOL, "outline": BOOL}
MEMBERSHIPS = ("picked", "sampled", "in_moc")  # made by take, sample and within
LEFT, RIGHT, BRANCH = CROSSINGS = ("left", "right", "branch")  # into the catalogs that a combined one is made of
PREDICATES = (*COMPARISONS, *REGIONS, *MEMBERSHIPS, "and", "or", "not", "in", "like", "ilike", "is null")
BITWISE = ("&", "|", "^", "~", "<<", ">>")
TEXTUAL = ("||", "lower", "upper")
_KEEP_INTEGERS = ("+", "-", "*", "neg", "abs", "mod", "sign", "floor", "ceiling", "least", "greatest")
_MANY = 1 << 30

# The functions that users may call, with their fewest and most arguments
FUNCTIONS: dict[str, tuple[int, int]] = {
    **dict.fromkeys(["abs", "sign", "floor", "ceiling", "sqrt", "exp", "log", "log2", "log10"], (1, 1)),
    **dict.fromkeys(["sin", "cos", "tan", "cot", "asin", "acos", "atan", "sinh", "cosh", "tanh"], (1, 1)),
    **dict.fromkeys(["degrees", "radians", "lower", "upper", "bit_not"], (1, 1)),
    **dict.fromkeys(["atan2", "hypot", "mod", "power", "nullif", "bit_and", "bit_or", "bit_xor"], (2, 2)),
    **dict.fromkeys(["round", "truncate"], (1, 2)),
    **dict.fromkeys(["coalesce", "least", "greatest"], (2, _MANY)),
    "pi": (0, 0),
    "healpix_index": (3, 3),
    "cone": (3, 3),
    "box": (4, 4),
    "contains": (2, 2),
    "distance": (2, 4),
    "point": (2, 3),
    "circle": (2, 4),
    "polygon": (3, _MANY),
}


def result_type(op: str, types: list[Type]) -> Type:
    """Checks what is known: at binding, and again once a calculator's types have shown."""
    known = [each for each in types if not each.is_open]
    if op in PREDICATES:
        _check_predicate(op, known)
        return BOOL
    if op == "case":
        _check_predicate("and", [each for each in types[:-1:2] if not each.is_open])
        return promote([*types[1::2], types[-1]])
    if op == "coalesce" or op in CROSSINGS:
        return promote(types[:1] if op == RIGHT else types)
    if op in TEXTUAL:
        _require(all(each == TEXT for each in known), f"{op} takes text")
        return TEXT
    _require(TEXT not in known, "text is not a number" + ("; join text with ||" if op == "+" else ""))
    if op in PLACING:
        _require(all(each.width is None for each in known), "a position cannot be a vector")
        return PLACING[op]
    if op in BITWISE:
        _require(all(each.dtype != "bool" for each in known), "combine conditions with AND, OR and NOT")
        hint = "; a power is written **" if op == "^" else "; combine conditions with AND and OR"
        _require(all(each.is_integer for each in known), f"{op} works on the bits of integers{hint}")
    widths = {each.width for each in known} - {None}
    _require(len(widths) <= 1, "these vectors differ in length")
    if len(known) < len(types):
        return NULL if NULL in types else UNKNOWN
    if op == "[]":
        _require(types[0].width is not None, "only a vector has elements")
        return Type(types[0].dtype)
    _require(op != "distance" or not widths, "a position cannot be a vector")
    return Type(_numeric_result(op, types).dtype, widths.pop() if widths else None)


def _numeric_result(op: str, types: list[Type]) -> Type:
    if op in BITWISE:
        operands = types[:1] if op in ("<<", ">>") else types
        return Type("uint64") if any(each.dtype == "uint64" for each in operands) else INTEGER
    keeps = op in _KEEP_INTEGERS or (op in ("round", "truncate") and len(types) == 1)
    return INTEGER if op == "as integer" or (keeps and not any(each.is_float for each in types)) else FLOAT


def _check_predicate(op: str, known: list[Type]) -> None:
    if op == "is null" or op in MEMBERSHIPS:
        return
    _require(all(each.width is None for each in known), "a vector needs an element, such as flux[0]")
    if op in ("and", "or", "not"):
        _require(all(each.dtype == "bool" for each in known), "a condition is needed, such as x != 0")
    elif op in ("like", "ilike"):
        _require(all(each == TEXT for each in known), f"{op.upper()} takes text")
    elif op in REGIONS:
        _require(TEXT not in known, "positions and sizes are numbers, in degrees")
    else:
        _require(len({each.is_text for each in known}) <= 1, "text cannot be compared with a number")


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise TargetsError(message)
