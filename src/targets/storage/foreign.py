"""Code, objects and files that came in recipes. Trust in a store does not cover them until someone releases them."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import bindparam, select

from dbschema.statements import InsertNew
from dbschema.tables import foreign_code
from targets.model.definitions import Calculator, Definition
from targets.model.identity import digest
from targets.model.parameters import StoredFile, StoredObject
from targets.snapshots import Snapshot
from targets.storage import trust
from targets.storage.database import Database

_HELD = select(foreign_code.c.id).where(foreign_code.c.id == bindparam("id"))
_RELEASE = foreign_code.delete().where(foreign_code.c.id == bindparam("of"))


def keys_of(definitions: Iterable[Definition], parameters: Iterable[tuple[str, Any]]) -> dict[str, Snapshot | None]:
    """By hash. A file counts, since a calculator may load a model from it."""
    values = [value for _, value in parameters]
    codes = [value.snapshot for value in values if isinstance(value, StoredObject)]
    for each in (each for each in definitions if isinstance(each, Calculator)):
        codes += (code for code in (each.code, each.setup and each.setup.code) if isinstance(code, Snapshot))
    files = dict.fromkeys(value.key[:64] for value in values if isinstance(value, StoredFile))
    return files | {digest(code.document): code for code in codes}


def holds_any(database: Database, keys: dict[str, Snapshot | None]) -> bool:
    return any(database.value(_HELD, id=key) for key, code in keys.items() if not (code and trust.is_own(code)))


def hold(database: Database, keys: Iterable[str]) -> None:
    rows = [{"id": key} for key in keys]
    database.write(lambda link: link.change(InsertNew(foreign_code), *rows), durable=True)


def release(database: Database, keys: Iterable[str]) -> None:
    if rows := [{"of": key} for key in keys if database.value(_HELD, id=key)]:
        database.write(lambda link: link.change(_RELEASE, *rows), durable=True)
