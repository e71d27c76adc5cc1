"""Telling magnitudes from colours, errors and corrections, which share their unit."""

import re
from collections.abc import Mapping
from functools import lru_cache

from targets.expressions.tree import Call, Expr, Literal, Ref, refs, substitute
from targets.model.calculations import Calculate
from targets.model.definitions import Formula
from targets.model.graph import describe
from targets.model.longitudes import ucd_of

_BAND = r"([ugrizybvjhk]|ks|[br]p|[bv]t|w[1-4]|[fn]uv)"
# For names in lower case, with _ between their words
_NAMED = re.compile(r"mag(s|nitudes?|[ugrizy]|\d+)?(_|$)")
_NAMED_OTHERWISE = re.compile(
    r"err|sig|diff|delta|colou?r|extinc|redden|modulus|distmod|corr(ection)?(_|$)|mag.*mag"
    r"|(^|_)(unc\w*|std\w*|rms|i?var|flags?|ext|ebv|dm|dmag)(_|$)"
    rf"|^(e_|a_?{_BAND}(_|$))|^{_BAND}_{_BAND}_?0?$"
)
_UNIT = re.compile(r"(ab|st|vega)? ?mag(s|nitudes?)?(\(\w+\))?", re.IGNORECASE)
_UCDS = ("phot.mag", "phys.magabs")
_OTHER_UCDS = ("phot.color", "phot.ci", "stat.", "error", "phot.mag.distmod", "phot.mag.bc", "phys.absorption")


def is_magnitude(expr: Expr) -> bool:
    return (_weight(expr) or 0) > 1e-9


@lru_cache(maxsize=256)
def _weight(expr: Expr) -> float | None:
    """How far it moves when every magnitude in it moves by 1, so 0 for a colour. None if it holds no magnitude."""
    match expr:
        case Ref():
            return _weight_of_attribute(expr)
        case Call("+" | "-" as op, (left, right)) if (_weight(left), _weight(right)) != (None, None):
            return (_weight(left) or 0) + (_weight(right) or 0) * (1 if op == "+" else -1)
        case Call("neg", (inner,)):
            return _scaled(inner, -1)
        case Call("*", (left, right)):
            return _scaled(right, _number(left)) if _number(left) else _scaled(left, _number(right))
        case Call("/", (inner, divisor)) if number := _number(divisor):
            return _scaled(inner, 1 / number)
        case Call(
            "[]" | "round" | "truncate" | "floor" | "ceiling" | "as double" | "left" | "right" | "branch", (inner, *_)
        ):
            return _weight(inner)
        case Call("case" | "coalesce" | "least" | "greatest", options):
            return next((weight for each in options if (weight := _weight(each)) is not None), None)
    return None


def _scaled(expr: Expr, factor: float | None) -> float | None:
    if factor in (2.5, -2.5) and isinstance(expr, Call) and expr.op == "log10":  # Pogson's
        match [ref.name.lower() for ref in refs([expr])]:
            case [name] if "flux" in name and not _NAMED_OTHERWISE.search(name):
                return factor / -2.5
    weight = _weight(expr)
    return None if weight is None or factor is None else weight * factor


def _number(expr: Expr) -> float | None:
    match expr:
        case Literal(int() | float() as number):
            return number
        case Call("neg", (inner,)) if number_inside := _number(inner):
            return -number_inside
    return None


def _weight_of_attribute(ref: Ref) -> float | None:
    ucd, unit = ucd_of(ref), (describe(ref.name, ref).unit or "").strip("'\" ")
    if ucd.startswith(_OTHER_UCDS):
        return None
    if isinstance(ref.owner, Calculate) and isinstance(formula := ref.owner.definition, Formula):
        inputs: Mapping[Expr, Expr] = dict(zip(formula.needs, ref.owner.inputs, strict=True))
        written = substitute(formula.expression, lambda leaf: inputs.get(leaf, leaf))
        if not ucd.startswith(_UCDS) and (weight := _weight(written)) is not None:
            return weight
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", ref.name).lower()
    if _NAMED_OTHERWISE.search(name) and not ucd.startswith(_UCDS):
        return None
    return 1 if ucd.startswith(_UCDS) or (_UNIT.fullmatch(unit) if unit else _NAMED.search(name)) else None
