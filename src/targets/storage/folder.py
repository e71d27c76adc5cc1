"""A store on disk: its parts, and the id that ties its folder to its database."""

import json
import uuid
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from dbschema import engines, tables
from dbschema.statements import InsertNew, Link
from targets.errors import TargetsError
from targets.storage import trust
from targets.storage.blobs import BlobFolder
from targets.storage.cache import Cache
from targets.storage.database import Database
from targets.storage.files import locked, sync
from targets.storage.jobs import Jobs
from targets.storage.registry import Registry
from targets.storage.segments import SegmentFolder

MARKER, DATABASE = "targets.json", "targets.sqlite"
_STORE_ID = select(tables.store.c.id)
_DATA = ("segments", "fragments", "blobs")


class Storage:
    def __init__(self, folder: Path, database_url: str | None = None) -> None:
        self.folder, self.database_url = folder, database_url
        self.database = Database(database_url or folder / DATABASE)
        self.blobs = BlobFolder(folder / "blobs")
        self.registry = Registry(self.database, self.blobs)
        self.segments = SegmentFolder(folder / "segments", folder / "staging", self.blobs)
        self.cache = Cache(folder / "fragments", self.database)
        self.jobs = Jobs(self.database)
        try:
            self.id = self._open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.segments.close()
        self.database.close()

    def _open(self) -> str:
        store_id = self._folder_id()
        if not (store_id and self._revision() == engines.REVISION and self.database.value(_STORE_ID)):
            self._revision()  # an unreachable server should leave no folder behind
            self.folder.mkdir(parents=True, exist_ok=True)
            with locked(self.folder / "targets.lock"):
                store_id = self._prepare()
        self._require_own(self.database.value(_STORE_ID), store_id)
        return store_id

    def _prepare(self) -> str:
        """Each step can be repeated, so a creation that was cut short is finished by the next."""
        store_id, has_data = self._folder_id(), any(any((self.folder / name).glob("*")) for name in _DATA)
        database_id = self.database.value(_STORE_ID) if self._revision() else None
        if has_data and not store_id:
            raise TargetsError(f"{self.folder} holds a store's data but not its id; put {MARKER} back")
        if has_data and not database_id:
            cure = f"{self.database.label} is empty" if self.database_url else f"put {DATABASE} back"
            raise TargetsError(f"{self.folder} holds a store's data but not its database; {cure}")
        if database_id:
            self._require_own(database_id, store_id)
        if not store_id:
            store_id, draft = uuid.uuid4().hex, self.folder / f"{MARKER}.draft"
            with suppress(TargetsError):  # without a home, only code from the same process runs
                trust.set_trusted(store_id, True)
            draft.write_text(json.dumps({"store": store_id, "database": self.database.kind}))
            sync(draft)
            draft.replace(self.folder / MARKER)
        self.database.migrate()

        def claim(link: Link) -> None:
            if link.value(_STORE_ID) is None:
                link.change(InsertNew(tables.store), {"id": store_id})

        self.database.write(claim, durable=True, lock="store")
        return store_id

    def _revision(self) -> str | None:
        """Without making an empty SQLite file."""
        return self.database.revision() if self.database_url or (self.folder / DATABASE).exists() else None

    def _require_own(self, database_id: str, store_id: str | None) -> None:
        if database_id != store_id:
            raise TargetsError(f"{self.database.label} is another store's database, and not that of {self.folder}")

    def _folder_id(self) -> str | None:
        marker = self.folder / MARKER
        try:
            content = json.loads(marker.read_bytes())
            store_id, kind = str(content["store"]), content.get("database", "sqlite")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError):
            raise TargetsError(f"{marker} is damaged or is not a store's; restore it, or use another folder") from None
        if kind != self.database.kind and self.database_url:
            cure = "open it without a database, and move it to one with `targets backup --database`"
            raise TargetsError(f"{self.folder} is a personal store, with its own database; {cure}")
        if kind != self.database.kind:
            raise TargetsError(f"{self.folder} is a team's store; give its database, or set TARGETS_DATABASE")
        return store_id
