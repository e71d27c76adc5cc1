"""Jobs and workers, authors, settings, and what eviction needs to know."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_ID = sa.String(64)


def _columns(type_: Any, *names: str, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_, nullable=nullable) for name in names]


def upgrade() -> None:
    for table in ("targets", "definitions"):
        op.add_column(table, sa.Column("author", sa.Text))
    op.add_column("fragments", sa.Column("used_at", sa.Float, nullable=False, server_default="0"))
    for count in ("computed", "reused"):
        op.add_column("calculations", sa.Column(count, sa.BigInteger, nullable=False, server_default="0"))
    op.create_table("settings", sa.Column("name", _ID, primary_key=True), *_columns(sa.Text, "value"))
    op.create_table(
        "workers",
        sa.Column("name", sa.Text, primary_key=True),
        *_columns(sa.Integer, "slots"),
        *_columns(sa.Float, "lease_until"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", _ID, primary_key=True),
        *_columns(sa.Text, "title", "author", "process", "state"),
        *_columns(sa.BigInteger, "rows_done", "rows_total"),
        *_columns(sa.Float, "started_at", "lease_until"),
        *_columns(sa.Text, "error", nullable=True),
    )
    op.create_table(
        "tasks",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("job_id", _ID, sa.ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("key", _ID, nullable=False, index=True),
        *_columns(_ID, "target_id", "segment_id"),
        *_columns(sa.Text, "state"),
        *_columns(sa.Integer, "attempts"),
        *_columns(sa.Text, "worker", "outcome", nullable=True),
        *_columns(sa.Integer, "process_id", nullable=True),
        *_columns(sa.Float, "lease_until", nullable=True),
        *_columns(sa.LargeBinary, "sources"),
    )
