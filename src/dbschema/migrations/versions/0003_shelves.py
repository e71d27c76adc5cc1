"""Shelves: values that depend on more than a segment's own rows."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in ("fragments", "tasks"):
        op.add_column(table, sa.Column("shelf", sa.Text, nullable=False, server_default=""))
    op.drop_index("ix_fragments_span", "fragments")
    op.create_index("ix_fragments_span", "fragments", ["shelf", "key", "segment_id", "start", "stop"])
    op.create_index("ix_fragments_key", "fragments", ["key"])
