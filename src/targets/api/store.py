"""The store: catalogs, definitions, and all that was computed from them."""

import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from targets.api import defining, ingesting, versions
from targets.api.handles import Catalog, as_ingested
from targets.api.session import Session
from targets.api.target import Target
from targets.api.values import stored_object
from targets.api.versioned import Versioned
from targets.errors import TargetsError, user_path
from targets.model.definitions import Definition
from targets.model.parameters import StoredFile, StoredObject
from targets.storage import foreign, trust
from targets.storage.folder import Storage
from targets.storage.jobs import RUNNING, JobRecord

if TYPE_CHECKING:
    from targets.api.watching import Ingestion
    from targets.upkeep.collection import Collected
    from targets.upkeep.removal import Removed
    from targets.upkeep.verification import Verified

Function = TypeVar("Function", bound=Callable[..., Any])


class Store(Versioned):
    """Threads and processes may use one store at the same time."""

    def __init__(self, folder: str | os.PathLike[str], database: str | None = None, broker: str | None = None) -> None:
        self.folder = user_path(folder, "a store is a folder").absolute()
        try:
            self._storage = Storage(self.folder, database)
        except OSError as error:
            cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise TargetsError(f"cannot open {self.folder} as a store: {cause}") from None
        self._session = Session(self._storage, broker)
        weakref.finalize(self._session, _close, self._session.executor.close, self._storage.close)

    def ingest(
        self,
        source: Any,
        name: str | None = None,
        *,
        roles: Mapping[str, str | Sequence[str] | None] | None = None,
        units: Mapping[str, Any] | None = None,
        nulls: Mapping[str, Any] | None = None,
        epoch: float | str | None = None,
        frame: str | None = None,
        table: str | int | None = None,
        append: bool = False,
        replace: bool = False,
        reason: str | None = None,
    ) -> Catalog:
        """Copy a catalog into the store, from a path, URL, glob or list of paths, a table in memory, or a Catalog."""
        request = ingesting.Request(roles, units, nulls, epoch, table, append, replace, frame, reason)
        return as_ingested(self._session, _ingest(self._storage, source, name, request), name)

    def attach(
        self,
        url: str | os.PathLike[str],
        name: str | None = None,
        *,
        table: str | None = None,
        key: str | None = None,
        frozen: bool = False,
        max_rows: int | None = None,
        credentials: Any = None,
        roles: Mapping[str, str | Sequence[str] | None] | None = None,
        units: Mapping[str, Any] | None = None,
        nulls: Mapping[str, Any] | None = None,
        epoch: float | str | None = None,
        frame: str | None = None,
        replace: bool = False,
        reason: str | None = None,
    ) -> Catalog:
        """Use a table where it is: in PostgreSQL, SQLite, a TAP service, or a HATS or Parquet folder.

        Rows are fetched for each request. With `frozen`, for a table that never changes, they are kept as well.
        """
        from targets.api.attaching import Attachment, attach

        how = Attachment(table, key, frozen, max_rows, credentials)
        request = ingesting.Request(
            roles, units, nulls, epoch, replace=replace, frame=frame, reason=ingesting.check_reason(reason)
        )
        return as_ingested(self._session, attach(self._session, url, name, how, request), name)

    def start_ingest(self, source: Any, name: str | None = None, **options: Any) -> "Ingestion":
        """As `ingest`, in the background, so that views can show the rows as they are read."""
        from targets.api.watching import Ingestion

        request = ingesting.Request(**options)
        return Ingestion(
            self._session, partial(_ingest, self._storage, source, name, request), name, appends=request.append
        )

    def define(
        self,
        name: str,
        expression: str,
        *,
        unit: Any = None,
        description: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        reason: str | None = None,
    ) -> None:
        """Define an attribute by an expression. `parameters` names its parameters, with their defaults."""
        formula = defining.formula(name, expression, unit, description, parameters or {}, self._storage.blobs)
        self._storage.registry.define(formula, ingesting.check_reason(reason))

    def calculator(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        provides: defining.Provides = None,
        inputs: Mapping[str, str] | None = None,
        unit: Any = None,
        description: str | None = None,
        scope: str = "row",
        nulls: str = "skip",
        setup: Callable[..., Any] | None = None,
        radius_arcsec: float | str | None = None,
        reason: str | None = None,
        caveats: bool = False,
    ) -> Callable[..., Any]:
        """Define attributes by a function, which stays an ordinary callable. Use it as a decorator, or pass one.

        The function's positional arguments are attributes, as NumPy arrays, and its keyword-only ones parameters.
        With scope="neighbours", its argument `neighbours` has the sources within `radius_arcsec` of each row.
        It may call `targets.raise_caveat`; if a library or a stored object does that for it, pass `caveats=True`.
        """
        options = defining.Options(provides, inputs, unit, description, scope, nulls, setup, radius_arcsec, caveats)

        def register(function: Function) -> Function:
            definition = defining.calculator(function, self._storage.blobs, options)
            self._storage.registry.define(definition, ingesting.check_reason(reason))
            foreign.release(self._storage.database, foreign.keys_of([definition], definition.defaults))
            return function

        return register if function is None else register(function)

    def file(self, path: str | os.PathLike[str]) -> StoredFile:
        """Copy a data file into the store, to pass as a parameter. A calculator receives the copy's path."""
        hold = self._storage.segments.leases.hold_blobs()
        return hold.extend_to(StoredFile(self._storage.blobs.put_file(user_path(path, "a data file is needed"))))

    def object(self, value: Any) -> StoredObject:
        """Copy an object, such as a fitted model, into the store, to pass as a parameter."""
        hold = self._storage.segments.leases.hold_blobs()
        return hold.extend_to(stored_object(type(value).__name__, value, self._storage.blobs))

    @property
    def definitions(self) -> dict[str, Definition]:
        """The current definition of each attribute that users have defined."""
        return dict(self._storage.registry.definitions())

    @property
    def trusted(self) -> bool:
        """Whether its code may run: this user made the store, or has called `trust`."""
        return trust.is_trusted(self._storage.id)

    def trust(self, trusted: bool = True) -> None:
        """Let the store's calculators and stored objects run as this user, those added later too."""
        trust.set_trusted(self._storage.id, trusted)

    def status(self) -> dict[str, Any]:
        """The database, broker, workers, running jobs, disk, and rows computed and reused, as plain data."""
        from targets.upkeep.status import status

        return status(self._storage, self._session.executor.broker_status())

    def jobs(self, *, ended: bool = False) -> list[JobRecord]:
        """Everyone's requests that are computing rows, latest first; with `ended`, those of the last week too."""
        return [job for job in self._storage.jobs.listing() if ended or job.state == RUNNING]

    def cancel(self, job: str) -> JobRecord:
        """Stop a job, given its id or the start of it. The rows that it finished stay stored."""
        return self._storage.jobs.cancel(job)

    def verify(self) -> "Verified":
        """Check every file. Damaged cached values are dropped; what cannot be recomputed is listed in `damaged`."""
        from targets.upkeep.verification import verify

        return verify(self._storage)

    def gc(self, *, budget: int | float | str | None = None) -> "Collected":
        """Delete what killed programs left, merge small fragments, and evict down to the cache's budget.

        `budget`, in bytes or as "50GB" or "default", is saved first, and then holds for everyone.
        """
        from targets.upkeep.collection import collect

        return collect(self._storage, budget)

    def remove(self, name_or_id: str) -> "Removed":
        """Remove a Target with all that only it needs, unless another named one depends on it; or a definition."""
        from targets.upkeep.removal import remove

        return remove(self._storage, ingesting.check_name(name_or_id))

    def backup(self, folder: str | os.PathLike[str], *, database: str | None = None) -> None:
        """Copy the store to an empty folder, with SQLite or else an empty PostgreSQL `database`. It may be in use."""
        from targets.upkeep.backup import back_up

        back_up(self._storage, user_path(folder, "a backup is a folder").absolute(), database or None)

    def __getitem__(self, name_or_id: str) -> Any:
        """By name, by name@version, or by id."""
        return versions.target_for(self._session, name_or_id)

    def __setitem__(self, name: str, target: Target[Any]) -> None:
        self.name(name, target)

    def __contains__(self, name_or_id: str) -> bool:
        try:
            return versions.looked_up(self._session, ingesting.check_name(name_or_id)) is not None
        except TargetsError:
            return False

    def __iter__(self) -> Iterator[str]:
        """The names."""
        return iter(self._storage.registry.names())

    def close(self) -> None:
        """Let go of files and worker processes."""
        _close(self._session.executor.close, self._storage.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens it anew."""
        return Store, self._session.address

    def __repr__(self) -> str:
        return f"<Store {self.folder}>"


def _ingest(storage: Storage, source: Any, name: str | None, request: ingesting.Request, feed: Any = None) -> Any:
    if not isinstance(source, Catalog):
        return ingesting.ingest(storage, source, name, request, feed)
    from targets.api.copying import ingest_copy

    source._note_state()
    return ingest_copy(storage, source._session, source._node, name, request, feed)


def _close(*steps: Callable[[], None]) -> None:
    for step in steps:
        step()
