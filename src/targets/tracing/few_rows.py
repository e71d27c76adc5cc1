"""Requests that are confined to a few listed sources, as those for edited rows are.

They are scattered over the sky, so planning a scan and dealing out its tasks would take far longer than reading them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from targets.columns import Array, Column, Rows
from targets.execution.chunks import Chunk, key_chunks
from targets.execution.pieces import Piece
from targets.expressions import membership
from targets.expressions.evaluation import Evaluator
from targets.expressions.tree import Call, Expr, Ref, conjunction, refs
from targets.model.calculations import criteria_of, expand
from targets.model.catalogs import Ingested
from targets.model.edits import Edited
from targets.model.graph import Catalog
from targets.model.populations import population
from targets.model.segments import Segment
from targets.storage.segments import SegmentFolder

MOST_ROWS = 1 << 15


def pieces(catalog: Catalog, exprs: Sequence[Expr], segments: SegmentFolder) -> list[Piece] | None:
    """None unless its last criterion lists the sources, and only stored columns are read."""
    bottom, criteria = population(catalog), criteria_of(catalog)
    if not (criteria and isinstance(bottom, Ingested)) or bottom.attached:
        return None
    listed = _keys(criteria[-1])
    if not listed or sum(map(len, listed)) > MOST_ROWS:
        return None
    hidden = [bottom.is_kept] if isinstance(bottom, Edited) and bottom.is_kept else []
    criterion, *values = map(expand, [conjunction([*hidden, *criteria]), *exprs])
    if any(ref.owner != bottom for ref in refs([criterion, *values])):
        return None
    found = []
    for chunk in key_chunks(listed[0] if len(listed) == 1 else np.unique(np.concatenate(listed)), bottom.first_keys):
        evaluator = Evaluator(partial(_read, segments, bottom.parts[chunk.part].segment))
        if len(rows := chunk.rows.where(evaluator.where(criterion, chunk.rows))):
            columns = [evaluator.values(each, rows) for each in values]
            found.append(Piece(Chunk(chunk.part, rows, chunk.first_key), columns))
    return found


def _keys(criterion: Expr) -> list[Array]:
    """Ascending lists that together hold all the sources that pass; empty if it does not list them."""
    match criterion:
        case Call("picked"):
            return [positions.astype(np.int64) + span.start for span, positions in membership.picks(criterion)]
        case Call("and", parts):
            return next(filter(None, map(_keys, parts)), [])
        case Call("or", parts) if all(found := list(map(_keys, parts))):
            return [keys for each in found for keys in each]
    return []


def _read(segments: SegmentFolder, segment: Segment, ref: Ref, rows: Rows) -> Column:
    return segments.column(segment, ref.name).read(rows)
