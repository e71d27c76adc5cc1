"""A criterion in the terms that statistics and cells can judge. It holds for every row that passes."""

import pyarrow as pa

from targets.expressions.tree import Call, Expr, Literal, Ref, substitute
from targets.outside.protocol import Outline
from targets.outside.translation.regions import MARGIN, covering


def for_pruning(criterion: Expr) -> Expr:
    return _in_cones(substitute(criterion, lambda leaf: leaf, _without_casts))


def _without_casts(op: str, args: tuple[Expr, ...]) -> Expr:
    """A position in float32 is such a product, since its role is a double."""
    match op, args:
        case ("*", (Ref() as ref, Literal(float(1.0)))) | ("as double", (Ref() as ref,)) if str(ref.type) == "float32":
            return Outline(pa.schema([(ref.name, pa.float64())])).column(ref.name)
    return Call(op, args)


def _in_cones(criterion: Expr) -> Expr:
    """For MOCs and HEALPix cells."""
    if not isinstance(criterion, Call) or criterion.op in ("cone", "polygon"):
        return criterion
    if criterion.op in ("and", "or"):
        return Call(criterion.op, tuple(map(_in_cones, criterion.args)))
    if (cover := covering(criterion, True)) is None:
        return criterion
    x, y, cones = cover
    numbers = ((cone.ra, cone.dec, cone.radius + MARGIN) for cone in cones)
    return Call("or", (Literal(False), *(Call("cone", (x, y, *map(Literal, each))) for each in numbers)))
