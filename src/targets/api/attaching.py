"""Making an outside table a Target."""

from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from targets.api import ingesting
from targets.api.session import Session
from targets.errors import TargetsError, suggestion, warn
from targets.expressions.tree import Expr
from targets.formats import Reading
from targets.model.attached import Attached
from targets.model.identity import canonical
from targets.model.segments import Segment
from targets.outside.backends import backend_for, choice, edition, located, public
from targets.outside.protocol import Address, Backend, Outline, Query

_PEEKED = 1000


@dataclass(frozen=True)
class Attachment:
    table: str | None
    key: str | None
    frozen: bool
    max_rows: int | None
    credentials: Any


def attach(session: Session, place: Any, name: str | None, how: Attachment, request: ingesting.Request) -> Attached:
    if not isinstance(how.frozen, bool):
        raise TargetsError(f"frozen is True or False, not {how.frozen!r}")
    if how.max_rows is not None and (type(how.max_rows) is not int or how.max_rows < 1):
        raise TargetsError(f"max_rows is a number of rows, 1 or more, not {how.max_rows!r}")
    for option, text in (("table", how.table), ("key", how.key)):
        if not isinstance(text, str | None):
            raise TargetsError(f"{option} is a name, not {text!r}")
    url, name = located(place), name if name is None else ingesting.check_name(name)
    backend = backend_for(Address(url, how.table, how.credentials))
    try:
        attached = _saved(session, backend, name, how, request)
    except BaseException:
        backend.close()
        raise
    session.executor.fetcher.backends.adopt(attached, backend)
    if attached.choice:
        warn(f"saved as {attached.url}, without its query; other programs must attach the whole address again")
    elif attached.url != url:
        warn(f"saved as {attached.url}; other programs need the password from the environment, ~/.pgpass or ~/.netrc")
    return attached


def _saved(
    session: Session, backend: Backend, name: str | None, how: Attachment, request: ingesting.Request
) -> Attached:
    from targets.ingest import attaching
    from targets.ingest.feed import Feed
    from targets.ingest.pipeline import write_segment

    outline, registry = backend.outline(), session.storage.registry
    key, size = _key(outline, how.key), backend.size()

    def peek(names: list[str], criterion: Expr | None) -> pa.RecordBatch:
        query = Query(tuple((each, outline.column(each)) for each in names), criterion, limit=_PEEKED)
        schema = pa.schema(outline.schema.field(each) for each in names)
        with closing(backend.plan(query).batches(Future())) as batches:  # type: ignore[type-var]
            first = next(filter(len, batches), pa.RecordBatch.from_pylist([], schema))
        return pa.RecordBatch.from_arrays(first[:_PEEKED].columns, schema=schema)

    description = attaching.described(outline, request.options(), peek, size is not None and size <= backend.most_rows)
    declared = {"roles": request.roles or {}, "units": {k: v and str(v) for k, v in (request.units or {}).items()}}

    def settle(shape: Segment) -> Attached:
        return Attached(
            (shape,),
            description.epoch,
            tuple(description.nulls.items()),
            url=public(backend.address.url),
            choice=choice(backend.address.url),
            edition=edition(backend.address.url) if how.frozen else "",
            table=outline.table,
            hints=outline.hints,
            key=key,
            factors=attaching.factors_of(description, (role.attribute.name for role in shape.roles if role.converted)),
            declared=canonical({**declared, "frame": request.frame}),
            frozen=how.frozen,
            max_rows=how.max_rows,
        )

    def commit(attached: Attached) -> None:
        def is_free(current: str | None) -> None:
            if not request.replace and current not in (None, attached.id):
                raise TargetsError(f"the name {name!r} is in use for another Target; choose another, or ask to replace")

        registry.add_catalog(attached, name, is_free, request.reason)

    nothing = Reading(outline.schema, 0, iter(()), ())
    attached = write_segment(nothing, description, session.storage, 0, settle, commit, Feed())
    if attached.frozen:
        session.executor.fetcher.table(attached).declared(outline.schema)  # kept, for a copy without the source
    for note in (*outline.notes, *description.roles.notes):
        warn(note)
    return attached


def _key(outline: Outline, given: str | None) -> str:
    from targets.ingest.guessing import column_named

    attributes = {name: outline.attribute(name) for name in outline.schema.names}
    fit = [n for n, each in attributes.items() if each.type.is_text or (each.type.is_integer and not each.type.width)]
    if given is None and (outline.key in fit or (outline.key and outline.key not in attributes)):
        return str(outline.key)
    if given is None:
        raise TargetsError(f"this table declares no key; name a unique column with key={suggestion('id', fit)}")
    if (key := column_named(given, attributes, "the key")) not in fit:
        raise TargetsError(f"a key is an integer or text, and {key!r} is {attributes[key].type}")
    return key
