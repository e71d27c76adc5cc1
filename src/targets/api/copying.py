"""Ingesting a catalog's rows anew, with its roles and its caveats."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from targets.api import ingesting
from targets.api.session import Session
from targets.expressions.tree import Ref
from targets.formats import Reading
from targets.ingest.feed import Feed
from targets.model.attached import Attached
from targets.model.graph import Catalog
from targets.model.populations import population
from targets.planning.relations import by_role
from targets.storage.folder import Storage
from targets.tracing.copies import CopiedCaveats


def ingest_copy(
    storage: Storage,
    session: Session,
    original: Catalog,
    name: str | None,
    request: ingesting.Request,
    feed: Feed | None,
) -> Catalog:
    """`session` is the original's, which may be in another store."""
    caveats = CopiedCaveats(original, session.executor, storage)
    reading, request = _rows(session, original, request)
    copy = ingesting.ingest(storage, reading, name, request, feed, with_caveats=caveats.onto)
    return caveats.onto(copy) if name is None else copy


def _rows(session: Session, catalog: Catalog, request: ingesting.Request) -> tuple[Reading, ingesting.Request]:
    """Its rows, and what it knows of them where the request is silent. A whole attached table is streamed."""
    bottom = population(catalog)
    known: dict[str, Any] = {}
    if isinstance(catalog, Attached):
        table = session.executor.fetcher.table(catalog)
        schema = pa.schema(each.to_field() for each in catalog.originals.values())
        declared = {field.name: field for field in table.declared()}  # frames and epochs too
        schema = pa.schema(declared.get(field.name, field).with_type(field.type) for field in schema)
        batches = (pa.RecordBatch.from_arrays(columns, schema=schema) for columns in table.whole(schema.names))
        known = {**json.loads(catalog.declared), "nulls": dict(catalog.nulls), "epoch": catalog.epoch}
        reading = Reading(schema, None, batches, ())
    else:
        schema, rows = session.executor.batches(catalog)
        reading = Reading(schema, None, rows, ())
        names = {by_role(expr): name for name, expr in reversed(catalog.outputs.items())}
        found = {role: names.get(by_role(bottom.role(role))) for role in bottom.roles}
        known["roles"] = {role: name for role, name in found.items() if name}
        if (found.get("ra") is None) != (found.get("dec") is None):
            known["roles"] = {role: name for role, name in known["roles"].items() if role not in ("ra", "dec")}
        if len(epochs := {part.base.epoch for part in (bottom.parts if bottom.roles else ())}) == 1:
            epoch = epochs.pop()
            is_kept = isinstance(epoch, str) and isinstance(catalog.outputs.get(epoch), Ref)
            known["epoch"] = epoch if is_kept or isinstance(epoch, float) else None
    merged: dict[str, Any] = {
        option: {**value, **(given or {})} if isinstance(value, Mapping) else value if given is None else given
        for option, value in known.items()
        for given in [getattr(request, option)]
    }
    return reading, replace(request, **merged)
