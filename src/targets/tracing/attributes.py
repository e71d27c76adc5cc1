"""The caveats that definitions raise, and which attributes are one as far as caveats go."""

from typing import Any

from targets.expressions.tree import Call, Expr, Literal, Name, Ref, substitute
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested
from targets.model.definitions import Calculator, caveats_of
from targets.planning import builtins
from targets.tracing.marks import (
    Mark,
    Marks,
)

LEAST_SIGNAL_TO_NOISE = 5
NOISY_PARALLAX = f"the parallax has a signal-to-noise below {LEAST_SIGNAL_TO_NOISE}, so its inverse is a poor distance"


def raised(calculator: Calculator, ref: Ref) -> Marks:
    if not calculator.raises:
        return ()
    key, message = Ref(ref.owner, caveats_of(ref.name)), f"the calculator {calculator.name} may raise caveats"
    return (Mark(Call("not", (Call("is null", (key,)),)), (message,), key),)


def built_in(calculation: Calculate) -> Marks:
    return (Mark(gate, (NOISY_PARALLAX,)),) if (gate := _noisy(calculation)) else ()


def _noisy(calculation: Calculate) -> Expr | None:
    """For the built-in distance, where the parallax is too uncertain."""
    bottom = calculation.parent
    if "parallax_error" not in bottom.roles or calculation.definition != builtins.definition("distance", "parallax"):
        return None
    zero_point: Any = dict(calculation.parameters)["parallax_zero_point_mas"]
    signal = Call("-", (calculation.inputs[0], Literal(zero_point)))
    return Call("<", (Call("/", (signal, bottom.role("parallax_error"))), Literal(LEAST_SIGNAL_TO_NOISE)))


def identities(ref: Ref) -> list[str]:
    """Attributes that share one share their caveats: a role and its columns, or one definition under any parameters."""
    if isinstance(owner := ref.owner, Calculate):
        return [_lineage(owner) + ref.name]
    roles = owner.segments[0].roles if isinstance(owner, Ingested) else ()
    if not (own := [role for role in roles if role.attribute.name == ref.name]):
        return [ref.name]
    own = [role for role in roles if role.frame] if own[0].frame else own
    return [name for role in own for name in [role.source, *dict(role.parts)]]


def _lineage(calculation: Calculate) -> str:
    if "_lineage" not in vars(calculation):
        named = Call("", calculation.inputs)
        inputs = substitute(named, lambda leaf: Name(str(identities(leaf))) if isinstance(leaf, Ref) else leaf)
        vars(calculation)["_lineage"] = calculation.definition.id + inputs.digest.hex()
    return str(vars(calculation)["_lineage"])
