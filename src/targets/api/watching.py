"""An ingest that runs in the background, and views of it."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from targets.api.handles import Catalog, as_ingested
from targets.api.session import Session
from targets.api.viewing import Viewable
from targets.api.views import View
from targets.errors import TargetsError, warn
from targets.ingest.feed import Feed
from targets.memo import cached_property
from targets.model.catalogs import Ingested
from targets.model.populations import population
from targets.model.views import Reducing
from targets.planning import requests
from targets.planning.rebasing import rebased
from targets.planning.view_requests import Reduce

if TYPE_CHECKING:
    from targets.views.frame import Frame


class Ingestion(Viewable):
    """Its views give frames of the rows read so far, and end with the catalog's exact one."""

    def __init__(
        self, session: Session, ingest: Callable[[Feed], Ingested], name: str | None, *, appends: bool
    ) -> None:
        self._name = name
        self._session, self._appends, self._feed = session, appends, Feed()
        self._outcome: Future[Ingested] = Future()
        threading.Thread(target=self._run, args=[ingest], name="targets-ingest").start()

    @property
    def rows(self) -> int:
        """Read so far."""
        return self._feed.rows

    @property
    def attributes(self) -> list[str]:
        """Those that the catalog will have. As `roles` and `describe` do, it waits for the first rows."""
        return list(self._described.outputs)

    @property
    def roles(self) -> dict[str, str]:
        return dict(self._described.roles)

    def done(self) -> bool:
        return self._outcome.done()

    def result(self) -> Catalog:
        """Wait for the catalog. An error in the ingest is raised here."""
        return as_ingested(self._session, self._outcome.result(), self._name)

    def cancel(self) -> None:
        """Stop it and leave nothing behind, unless it has finished."""
        self._feed.cancelled.set()
        self._outcome.exception()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        try:
            if not (kind or self._feed.cancelled.is_set()):
                self.result()
        finally:
            self.cancel()

    def __repr__(self) -> str:
        return f"<Ingestion: {self.rows:,} rows read{', ended' * self.done()}>"

    def _run(self, ingest: Callable[[Feed], Ingested]) -> None:
        try:
            self._outcome.set_result(ingest(self._feed))
        except CancelledError:
            self._outcome.set_exception(TargetsError("the ingest was cancelled; nothing was ingested"))
        except BaseException as error:
            self._outcome.set_exception(error)
            if not threading.main_thread().is_alive():
                warn("the program ended during an ingest, and nothing was ingested; wait for it with result()")
        finally:
            self._feed.end()

    @property
    def _described(self) -> Ingested:
        self._feed.begun.wait()
        if self._feed.draft is None:
            self.result()
        if self._appends or self._feed.draft is None:
            raise TargetsError("an append cannot be watched; wait for result()")
        return self._feed.draft

    def _view(self, request: Reduce, parameters: Mapping[str, Any] | None, save: bool) -> View:
        from targets.views.watching import require_own_columns

        draft = self._session.answer(request, self._described, parameters)
        require_own_columns(draft.target)
        return Watch(self, draft, save)


class Watch(View):
    """All but its frames wait for the ingest, and are then those of the same view of the catalog."""

    def __init__(self, ingestion: Ingestion, draft: requests.Answer, save: bool) -> None:
        self._session, self._ingestion, self._draft, self._saves = ingestion._session, ingestion, draft, save

    def with_parameters(self, **parameters: Any) -> Self:
        return self._reframed(self._session.answer_again(self._shape, parameters).target)

    def __repr__(self) -> str:
        return f"<View of an ingest: {self._shape.label}>"

    @cached_property
    def _node(self) -> Reducing:  # type: ignore[override]
        catalog = self._ingestion.result()
        answer = requests.Answer(
            rebased(self._shape, {population(self._shape): population(catalog._node)}),
            self._draft.request | {"from": catalog.id},
        )
        node: Reducing = self._session.keep(answer, self._saves)
        return node

    @property
    def _shape(self) -> Reducing:
        shape: Reducing = self._draft.target
        return shape

    def _reframed(self, changed: Reducing) -> Self:
        return type(self)(self._ingestion, requests.reframed(self._shape, changed), self._saves)

    def _frames(self, stop: Future[None], first_seconds: float) -> Iterator["Frame"]:
        from targets.views.frame import Frame
        from targets.views.watching import watched

        feed = self._ingestion._feed
        with suppress(FileNotFoundError):  # its runs go as it ends
            yield from (Frame(self._shape, summary, self) for summary in watched(self._shape, feed, stop))
        while not feed.ended.wait(0.05):
            if stop.done():
                raise CancelledError
        yield from (frame for frame in super()._frames(stop, first_seconds) if frame.exact)
