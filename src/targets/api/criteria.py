"""The text of a pull's criterion, which the graph holds only in its bound form."""

import json

from sqlalchemy import bindparam, select

from dbschema.tables import requests
from targets.expressions.text import render
from targets.model.graph import Catalog
from targets.planning.revising import Pulled
from targets.storage.database import Database

_REQUESTS = (
    select(requests.c.document)
    .where(requests.c.target_id == bindparam("id"))
    .order_by(requests.c.created_at, requests.c.id)
)


def criterion_text(target: Catalog, database: Database, typed: str | None) -> str | None:
    """As it was typed, where that is known; otherwise written out from the graph."""
    criterion = Pulled.of(target).criterion
    if criterion is None:
        return None
    return (typed or "").strip() or _saved(target.id, database) or render(criterion, whole=True)


def _saved(target_id: str, database: Database) -> str | None:
    ids = [target_id]
    for each in ids:
        for request in (json.loads(text) for (text,) in database.rows(_REQUESTS, id=each)):
            if where := ((request.get("Pull") or request.get("WithCriterion") or {}).get("where") or "").strip():
                return where
            if "WithParameters" in request and request["from"] not in ids:
                ids.append(request["from"])
    return None
