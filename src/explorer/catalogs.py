"""The catalogs that a page can open, and what it is told of each."""

import time
from collections.abc import Iterator, Mapping

from explorer import layout
from explorer.messages import Open
from explorer.wire import Answer
from targets import COSMOLOGIES, Catalog, Description, Ingestion, Store, TargetsError

_POLL_SECONDS = 0.1
_MOST_LISTED = 1000


class Catalogs:
    """Those of a store, and the files that are on their way into it."""

    def __init__(self, store: Store, ingestions: Mapping[str, Ingestion] | None = None) -> None:
        self.store, self._ingestions = store, dict(ingestions or {})

    def listing(self) -> Answer:
        stored = sorted(each.name for each in self.store.listing() if each.kind == "catalog")
        names = [*self._ingestions, *stored[:_MOST_LISTED]]
        return {"names": list(dict.fromkeys(names)), "cosmologies": COSMOLOGIES}

    def find(self, name: str) -> Catalog | Ingestion:
        if ingestion := self._ingestions.get(name):
            if not ingestion.done():
                return ingestion
            ingestion.result()  # it may have failed
        if not isinstance(target := self.store[name], Catalog):
            raise TargetsError(f"{name!r} is a view, not a catalog; pick another")
        return target

    def overviews(self, ask: Open) -> Iterator[Answer]:
        """During an ingest, the rows read so far follow the first, and that of the catalog comes last."""
        yield _overview(found := self.find(ask.catalog), ask)
        if isinstance(found, Ingestion):
            while not found.done():
                time.sleep(_POLL_SECONDS)
                yield {"read": found.rows}
            yield _overview(self.find(ask.catalog), ask)

    def refreshed(self, name: str) -> Answer:
        """No name moves: the page goes on with the new Target's id."""
        return {"catalog": self.store[name].refresh().id[:12]}


def size_of(catalog: Catalog | Ingestion) -> int | None:
    """The rows of the ingested catalog beneath it, which says how much there may be to draw."""
    return (catalog.report.rows or None) if isinstance(catalog, Catalog) else None


def _overview(catalog: Catalog | Ingestion, ask: Open) -> Answer:
    known, own, size = catalog.describe_all(ask.parameters), set(catalog.attributes), size_of(catalog)
    standing: Answer = {"ingesting": True}
    if isinstance(catalog, Catalog):
        standing = {"state": catalog.state, "moved": [str(each) for each in catalog.moved]}
    return {
        "attributes": [_attribute(each, name in own, ask.shares) for name, each in known.items()],
        "positions": "ra" in catalog.roles,
        "size": size,
        "layout": layout.first_look(known, own, catalog.roles, size),
        **standing,
    }


def _attribute(known: Description, is_own: bool, with_share: bool) -> Answer:
    return {
        "name": known.name,
        "term": known.term,
        "type": "" if known.type.is_open else str(known.type),
        "unit": known.unit,
        "description": known.description,
        "own": is_own,
        "computed": known.computed if with_share else None,
    }
