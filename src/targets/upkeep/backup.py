"""Copying a store while it is in use: one snapshot of the database, and the files that it lists."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Boolean, Column, DateTime, select, text

from dbschema import tables
from dbschema.statements import InsertNew, Link
from targets.errors import DamagedStoreError, TargetsError
from targets.storage import trust
from targets.storage.database import Database
from targets.storage.files import sync, sync_tree
from targets.storage.folder import DATABASE, MARKER, Storage
from targets.storage.fragments import FragmentFolder
from targets.storage.history import moment
from targets.upkeep.verification import DOCUMENT_TABLES, damage

Rows = dict[str, list[dict[str, Any]]]  # by table
_LEFT_OUT = (tables.store, tables.jobs, tables.tasks, tables.workers)
_COPIED = {table: select(table) for table in tables.metadata.sorted_tables if table not in _LEFT_OUT}
_STORE_ID = select(tables.store.c.id)
_TABLE_NAMES = text("SELECT table_name FROM information_schema.tables WHERE table_schema = current_schema()")


def back_up(storage: Storage, folder: Path, database_url: str | None) -> None:
    if folder.resolve().is_relative_to(storage.folder.resolve()):
        raise TargetsError(f"{folder} is inside the store; back up to a folder outside it")
    store_id = uuid.uuid4().hex
    try:
        with _unfinished(folder), closing(Database(database_url or folder / DATABASE)) as database:
            if database_url:
                _require_empty(database)
            with storage.segments.leases.keeping_segments():
                rows = _snapshot(storage)
                rows["fragments"] = [row for row in rows["fragments"] if _copy_fragment(storage, row, folder)]
                _copy_catalogs(storage, rows, folder)
            if trust.is_trusted(storage.id):
                trust.set_trusted(store_id, True)
            (draft := folder / f"{MARKER}.draft").write_text(json.dumps({"store": store_id, "database": database.kind}))
            sync_tree(folder)
            database.migrate()
            database.write(lambda link: _fill(link, database, rows, store_id), durable=True, lock="store")
            draft.replace(folder / MARKER)
            for each in (folder, folder.parent):
                sync(each)
    except OSError as error:
        raise TargetsError(f"cannot back up to {folder}: {error}") from error


@contextmanager
def _unfinished(folder: Path) -> Iterator[None]:
    """Claims an empty folder with a marker that no store accepts, and empties it again after a failure."""
    existed = folder.exists()
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        raise TargetsError(f"{folder} is not empty; back up to a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    marker = folder / MARKER
    marker.touch(exist_ok=False)
    try:
        marker.write_text("This backup was not finished. Delete its folder, and make it again.\n")
        sync_tree(folder)
        yield
    except BaseException:
        with suppress(OSError):
            for path in sorted(folder.iterdir(), key=lambda path: path == marker):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            if not existed:
                folder.rmdir()
        raise


def _require_empty(database: Database) -> None:
    """Our own tables, without a store in them, are what an interrupted backup leaves."""
    found = {name for (name,) in database.rows(_TABLE_NAMES)}
    if found - {*tables.metadata.tables, "alembic_version"} or ("store" in found and database.value(_STORE_ID)):
        raise _occupied(database)


def _occupied(database: Database) -> TargetsError:
    return TargetsError(f"{database.label} is not empty; back up to a new database")


def _snapshot(storage: Storage) -> Rows:
    with storage.database.snapshot() as link:
        return {
            table.name: [dict(zip(table.c.keys(), row, strict=True)) for row in link.rows(query)]
            for table, query in _COPIED.items()
        }


def _copy_fragment(storage: Storage, row: dict[str, Any], folder: Path) -> bool:
    """One that is damaged, or has gone since the snapshot, is left out, and will be recomputed."""
    if (data := storage.cache.files.read(row["id"], row["bytes"], row["checksum"])) is None:
        return False
    path = FragmentFolder(folder / "fragments").path(row["id"])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return True


def _copy_catalogs(storage: Storage, rows: Rows, folder: Path) -> None:
    documents = {table.name: [(row["id"], row["document"]) for row in rows[table.name]] for table in DOCUMENT_TABLES}
    if damaged := damage(storage, documents):  # it also shows that each id is a hash, and so is safe as a path
        raise DamagedStoreError("\n".join(["no backup was made, since the store is damaged:", *damaged]))
    for row in rows["segments"]:
        shutil.copytree(storage.folder / "segments" / row["id"], folder / "segments" / row["id"])
    if storage.blobs.folder.exists():
        shutil.copytree(storage.blobs.folder, folder / "blobs", ignore=shutil.ignore_patterns(".*"))


def _fill(link: Link, database: Database, rows: Rows, store_id: str) -> None:
    if link.value(_STORE_ID) not in (None, store_id):
        raise _occupied(database)
    link.change(InsertNew(tables.store), {"id": store_id})
    for table in _COPIED:
        portable = ({each.name: _portable(each, row[each.name]) for each in table.c} for row in rows[table.name])
        link.change(InsertNew(table), *portable)
        if "serial" in table.c and database.kind == "postgresql":
            sequence = f"pg_get_serial_sequence('{table.name}', 'serial')"
            link.command(f"SELECT setval({sequence}, coalesce(max(serial), 0) + 1, false) FROM {table.name}")


def _portable(column: Column[Any], value: Any) -> Any:
    """As both databases take it, whichever gave it."""
    if isinstance(column.type, DateTime):
        return moment(value).isoformat(" ")
    return bool(value) if isinstance(column.type, Boolean) else value
