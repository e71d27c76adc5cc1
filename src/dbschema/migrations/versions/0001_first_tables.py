"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_ID = sa.String(64)


def _table(name: str, *columns: Any, last: tuple[Any, ...] = (), **options: Any) -> None:
    created = sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now())
    op.create_table(name, *columns, created, *last, **options)


def _required(name: str, *details: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *details, nullable=False, **options)


def _reference(name: str, column: str, **options: Any) -> sa.Column[Any]:
    return _required(name, _ID, sa.ForeignKey(column), **options)


def upgrade() -> None:
    _table("store", _required("id", _ID, primary_key=True))
    for name in ("segments", "definitions", "targets"):
        _table(name, _required("id", _ID, primary_key=True), _required("document", sa.Text))
    op.create_table(
        "dependencies",
        _reference("target_id", "targets.id", primary_key=True),
        _reference("dependency_id", "targets.id", primary_key=True, index=True),
        sqlite_with_rowid=False,
    )
    _table(
        "requests",
        _reference("target_id", "targets.id", primary_key=True),
        _required("id", _ID, primary_key=True),
        _required("document", sa.Text),
        sqlite_with_rowid=False,
    )
    for name, pointer in (
        ("target_names", _reference("target_id", "targets.id")),
        ("definition_names", sa.Column("definition_id", _ID, sa.ForeignKey("definitions.id"))),
    ):
        serial = _required("serial", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)
        _table(name, serial, _required("name", sa.Text, index=True), pointer)
    _table(
        "calculations",
        _required("key", _ID, primary_key=True),
        _required("target_id", _ID),
        _required("types", sa.Text),
        _required("probed", sa.Boolean),
    )
    _table(
        "fragments",
        _required("id", _ID, primary_key=True),
        _reference("key", "calculations.key"),
        _reference("segment_id", "segments.id"),
        *(_required(name, sa.BigInteger) for name in ("start", "stop", "bytes", "checksum")),
        _required("seconds", sa.Float),
        last=(_required("sources", sa.LargeBinary),),
    )
    op.create_index("ix_fragments_span", "fragments", ["key", "segment_id", "start", "stop"])
