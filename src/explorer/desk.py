"""From a page's request to its answers."""

from collections.abc import Iterator
from functools import partial
from typing import assert_never

from explorer import lineage, messages, pictures, rows, sharing
from explorer.catalogs import Catalogs
from explorer.selections import Selection
from explorer.wire import Answer
from targets import Catalog, TargetsError


class Desk:
    """For all the pages of one server."""

    def __init__(self, catalogs: Catalogs) -> None:
        self.catalogs, self.downloads = catalogs, sharing.Downloads()
        self.latest: messages.Choice | None = None  # what was last selected on any of them


class Visit:
    """One page's stay at the desk. It remembers the rows that the page was shown, which a click refers to."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._listed: dict[str, list[tuple[int, Catalog]]] = {}  # the last few of each lane
        self._inspected: tuple[tuple[int, int], Catalog] | None = None

    def answers(self, request: messages.Request) -> Iterator[Answer]:
        """Work is done only while one is awaited."""
        catalogs, select = self._desk.catalogs, partial(Selection, self._desk.catalogs)
        match ask := request.ask:
            case None:
                return
            case messages.ListCatalogs():
                yield catalogs.listing()
            case messages.Open():
                yield from catalogs.overviews(ask)
            case messages.Refresh():
                yield catalogs.refreshed(ask.catalog)
            case messages.Check():
                yield self._checked(select(ask.choice))
            case messages.Count():
                yield from pictures.counts(select(ask.choice))
            case messages.Draw():
                yield from pictures.frames(select(ask.choice), ask.figure, partial(self._list, request))
            case messages.Explain():
                selection = select(ask.choice)
                yield lineage.graphs(pictures.view_of(selection, ask.figure) if ask.figure else selection.pull())
            case messages.ListRows():
                yield rows.page(select(ask.choice), ask, partial(self._list, request))
            case messages.Inspect():
                source = select(ask.choice).widened(self._source(ask))
                yield rows.fields(source) if ask.attribute is None else rows.why(source, ask.attribute)
            case messages.Save():
                yield sharing.save(catalogs.store, select(ask.choice), ask.name)
            case messages.Download():
                yield self._desk.downloads.prepare(select(ask.choice), ask.format)
            case messages.Send():
                yield sharing.send(select(ask.choice))
            case _:
                assert_never(ask)

    def note(self, request: messages.Request) -> None:
        """As it arrives, so that Python has the selection before its rows are counted."""
        if isinstance(request.ask, messages.Count):
            self._desk.latest = request.ask.choice

    @staticmethod
    def _checked(selection: Selection) -> Answer:
        start, asked = selection.viewed(["0"])
        start.histogram("0", **asked)  # processes nothing, and refuses a bad criterion or parameter
        return {"python": selection.python()}

    def _list(self, request: messages.Request, sources: Catalog) -> None:
        self._listed[request.lane] = [*self._listed.get(request.lane, [])[-3:], (request.id, sources)]

    def _source(self, ask: messages.Inspect) -> Catalog:
        if self._inspected and self._inspected[0] == (ask.request, ask.row):
            return self._inspected[1]
        listed = dict(each for lane in list(self._listed.values()) for each in lane)
        if ask.request not in listed:
            raise TargetsError("those rows are no longer shown; pick the source again")
        source = listed[ask.request].take([ask.row], save=False)
        self._inspected = (ask.request, ask.row), source
        return source
