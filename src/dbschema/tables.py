"""The schema. A change here needs a migration, and a new `engines.REVISION`."""

from datetime import datetime

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    func,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(column_0_label)s",
    }
)
_Id = String(64)
_Serial = BigInteger().with_variant(Integer, "sqlite")


def _created() -> Column[datetime]:
    return Column("created_at", DateTime(timezone=True), nullable=False, server_default=func.current_timestamp())


def _documents(name: str) -> Table:
    """Things whose id is the hash of their canonical JSON."""
    return Table(
        name, metadata, Column("id", _Id, primary_key=True), Column("document", Text, nullable=False), _created()
    )


store = Table("store", metadata, Column("id", _Id, primary_key=True), _created())
segments = _documents("segments")
definitions = _documents("definitions")
targets = _documents("targets")

dependencies = Table(
    "dependencies",
    metadata,
    Column("target_id", ForeignKey("targets.id"), primary_key=True),
    Column("dependency_id", ForeignKey("targets.id"), primary_key=True, index=True),
    sqlite_with_rowid=False,
)

# What was asked, in the user's words. Several requests may lead to one Target.
requests = Table(
    "requests",
    metadata,
    Column("target_id", ForeignKey("targets.id"), primary_key=True),
    Column("id", _Id, primary_key=True),
    Column("document", Text, nullable=False),
    _created(),
    sqlite_with_rowid=False,
)

# In these two, rows are only added: a name's last row is its current version.
target_names = Table(
    "target_names",
    metadata,
    Column("serial", _Serial, primary_key=True),
    Column("name", Text, nullable=False, index=True),
    Column("target_id", ForeignKey("targets.id"), nullable=False),
    _created(),
)
definition_names = Table(
    "definition_names",
    metadata,
    Column("serial", _Serial, primary_key=True),
    Column("name", Text, nullable=False, index=True),
    Column("definition_id", ForeignKey("definitions.id")),  # null: a new version no longer provides it
    _created(),
)

# One row for each recipe and set of library versions that has values in the cache
calculations = Table(
    "calculations",
    metadata,
    Column("key", _Id, primary_key=True),
    Column("target_id", _Id, nullable=False),  # the first Target that it served
    Column("types", Text, nullable=False),
    Column("probed", Boolean, nullable=False),
    _created(),
)
fragments = Table(
    "fragments",
    metadata,
    Column("id", _Id, primary_key=True),  # names its file
    Column("key", ForeignKey("calculations.key"), nullable=False),
    Column("segment_id", ForeignKey("segments.id"), nullable=False),
    Column("start", BigInteger, nullable=False),
    Column("stop", BigInteger, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    Column("checksum", BigInteger, nullable=False),
    Column("seconds", Float, nullable=False),  # that it took to compute
    _created(),
    Column("sources", LargeBinary, nullable=False),  # a Roaring bitmap of positions
    Index("ix_fragments_span", "key", "segment_id", "start", "stop"),
)
