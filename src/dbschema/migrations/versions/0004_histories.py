"""Who moved a name and why, marks of invalidity, input files, and code that came in recipes."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_ID = sa.String(64)


def upgrade() -> None:
    for column in ("author", "reason", "basis", "kind", "label"):
        op.add_column("target_names", sa.Column(column, sa.Text))
    for column in ("author", "reason"):
        op.add_column("definition_names", sa.Column(column, sa.Text))
    op.create_index("ix_target_names_target_id", "target_names", ["target_id"])
    # Whoever first saved a thing is the best guess at who named it
    for names, things, pointer in (
        ("target_names", "targets", "target_id"),
        ("definition_names", "definitions", "definition_id"),
    ):
        op.execute(f"UPDATE {names} SET author = (SELECT author FROM {things} WHERE {things}.id = {names}.{pointer})")
    op.create_table(
        "invalid",
        sa.Column("id", _ID, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("title", "reason", "author")),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.current_timestamp()),
    )
    op.create_table(
        "inputs",
        sa.Column("segment_id", _ID, sa.ForeignKey("segments.id"), primary_key=True),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "introductions",
        sa.Column("reader", sa.Text, primary_key=True),
        sa.Column("definition_id", _ID, sa.ForeignKey("definitions.id"), primary_key=True),
    )
    op.create_table("foreign_code", sa.Column("id", _ID, primary_key=True))
