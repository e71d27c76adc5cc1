"""A store on disk: its parts, and the id that ties its folder to its database."""

import json
import uuid
from pathlib import Path

from sqlalchemy import select

from dbschema import tables
from dbschema.engines import insert_new
from targets.errors import TargetsError
from targets.storage.blobs import BlobFolder
from targets.storage.cache import Cache
from targets.storage.database import Database
from targets.storage.files import locked, sync
from targets.storage.registry import Registry
from targets.storage.segments import SegmentFolder

MARKER, DATABASE = "targets.json", "targets.sqlite"
_STORE_ID = select(tables.store.c.id)
_DATA = ("segments", "fragments", "blobs")


class Storage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.database = Database(folder / DATABASE)
        self.registry = Registry(self.database)
        self.segments = SegmentFolder(folder / "segments", folder / "staging")
        self.cache = Cache(folder / "fragments", self.database)
        self.blobs = BlobFolder(folder / "blobs")
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.segments.close()
        self.database.close()

    def _open(self) -> None:
        marker = self.folder / MARKER
        if not (marker.exists() and (self.folder / DATABASE).exists() and self.database.is_current()):
            self.folder.mkdir(parents=True, exist_ok=True)
            with locked(self.folder / "targets.lock"):
                self._prepare(marker)
        if self._folder_id(marker) != self._database_id():
            raise TargetsError(f"{self.folder / DATABASE} is another store's database; put the folder's own back")

    def _prepare(self, marker: Path) -> None:
        """Each step can be repeated, so a creation that was cut short is finished by the next."""
        database = self.folder / DATABASE
        has_data = any(any((self.folder / name).glob("*")) for name in _DATA)
        if (marker.exists() or has_data) and not (database.exists() and database.stat().st_size):
            raise TargetsError(f"{self.folder} holds a store's data but not its database; put {DATABASE} back")
        if has_data and not marker.exists():
            raise TargetsError(f"{self.folder} holds a store's data but not its id; put {MARKER} back")
        self.database.migrate()
        if not marker.exists():
            if self._database_id() is None:
                with self.database.writing(durable=True) as link:
                    link.change(insert_new(tables.store), {"id": uuid.uuid4().hex})
            draft = marker.with_suffix(".draft")
            draft.write_text(json.dumps({"store": self._database_id()}))
            sync(draft)
            draft.replace(marker)

    def _database_id(self) -> object:
        return self.database.value(_STORE_ID)

    def _folder_id(self, marker: Path) -> object:
        try:
            return json.loads(marker.read_bytes())["store"]
        except (ValueError, KeyError, TypeError):
            raise TargetsError(f"{marker} is damaged or is not a store's; restore it, or use another folder") from None
