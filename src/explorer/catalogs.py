"""The catalogs that a page can open, and what it is told of each."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from explorer import layout
from explorer.messages import Open
from explorer.wire import Answer
from targets import COSMOLOGIES, Catalog, Description, Ingestion, Store, TargetsError, View

AS_GIVEN = "as given in Python"  # on the page, for a value that no message could hold
_POLL_SECONDS = 0.1
_MOST_LISTED = 1000


class Catalogs:
    """Those of a store, and the files that are on their way into it."""

    def __init__(
        self, store: Store, ingestions: Mapping[str, Ingestion] | None = None, view: View | None = None
    ) -> None:
        """`view` is the one that the explorer was opened on, which has the parameters that are AS_GIVEN."""
        self.store, self._ingestions, self._view = store, dict(ingestions or {}), view

    def parameters(self, shown: Mapping[str, Any]) -> dict[str, Any]:
        """The values that a page's parameters stand for."""
        given = self._view.parameters if self._view is not None else {}
        if lacking := [name for name, value in shown.items() if value == AS_GIVEN and name not in given]:
            raise TargetsError(f"the parameter {lacking[0]!r} was given to another explorer; open the view from Python")
        return {name: given[name] if value == AS_GIVEN else value for name, value in shown.items()}

    def python(self, shown: Mapping[str, Any]) -> str:
        """The same, as code. Names are quoted, since one may be a keyword, such as lambda."""
        given = self._view is not None and f"store[{self._view.id[:12]!r}].parameters"
        entries = (
            f"{name!r}: {f'{given}[{name!r}]' if value == AS_GIVEN else repr(value)}" for name, value in shown.items()
        )
        return f"{{{', '.join(entries)}}}"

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
        parameters = self.parameters(ask.parameters)
        yield _overview(found := self.find(ask.catalog), parameters, ask.shares)
        if isinstance(found, Ingestion):
            while not found.done():
                time.sleep(_POLL_SECONDS)
                yield {"read": found.rows}
            yield _overview(self.find(ask.catalog), parameters, ask.shares)

    def refreshed(self, name: str) -> Answer:
        """No name moves: the page goes on with the new Target's id."""
        return {"catalog": self.store[name].refresh().id[:12]}


def size_of(catalog: Catalog | Ingestion) -> int | None:
    """The rows of the ingested catalog beneath it, which says how much there may be to draw."""
    return (catalog.report.rows or None) if isinstance(catalog, Catalog) else None


def _overview(catalog: Catalog | Ingestion, parameters: Mapping[str, Any], with_shares: bool) -> Answer:
    known, own, size = catalog.describe_all(parameters), set(catalog.attributes), size_of(catalog)
    standing: Answer = {"ingesting": True}
    if isinstance(catalog, Catalog):
        standing = {"state": catalog.state, "moved": [str(each) for each in catalog.moved]}
    return {
        "attributes": [_attribute(each, name in own, with_shares) for name, each in known.items()],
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
