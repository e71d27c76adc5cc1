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


def _documents(name: str, *more: Column[str]) -> Table:
    """Things whose id is the hash of their canonical JSON."""
    return Table(
        name, metadata, Column("id", _Id, primary_key=True), Column("document", Text, nullable=False), _created(), *more
    )


store = Table("store", metadata, Column("id", _Id, primary_key=True), _created())
segments = _documents("segments")
definitions = _documents("definitions", Column("author", Text))
targets = _documents("targets", Column("author", Text))
settings = Table("settings", metadata, Column("name", _Id, primary_key=True), Column("value", Text, nullable=False))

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
    Column("target_id", ForeignKey("targets.id"), nullable=False, index=True),
    _created(),
    *(Column(name, Text) for name in ("author", "reason")),
    *(Column(name, Text) for name in ("basis", "kind", "label")),  # so that a listing loads no Target
)
definition_names = Table(
    "definition_names",
    metadata,
    Column("serial", _Serial, primary_key=True),
    Column("name", Text, nullable=False, index=True),
    Column("definition_id", ForeignKey("definitions.id")),  # null: a new version no longer provides it
    _created(),
    *(Column(name, Text) for name in ("author", "reason")),
)
# The Targets and definitions that are marked invalid
invalid = Table(
    "invalid",
    metadata,
    Column("id", _Id, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("title", "reason", "author")),
    _created(),
)
# The files that a segment was first ingested from, and the options
inputs = Table(
    "inputs",
    metadata,
    Column("segment_id", ForeignKey("segments.id"), primary_key=True),
    Column("document", Text, nullable=False),
)
# Who has been told whose a definition is
introductions = Table(
    "introductions",
    metadata,
    Column("reader", Text, primary_key=True),
    Column("definition_id", ForeignKey("definitions.id"), primary_key=True),
)
# The hashes of the code, objects and files that came in recipes, and that nobody has trusted yet
foreign_code = Table("foreign_code", metadata, Column("id", _Id, primary_key=True))

# One row for each recipe and set of library versions that has values in the cache
calculations = Table(
    "calculations",
    metadata,
    Column("key", _Id, primary_key=True),
    Column("target_id", _Id, nullable=False),  # the first Target that it served
    Column("types", Text, nullable=False),
    Column("probed", Boolean, nullable=False),
    _created(),
    Column("computed", BigInteger, nullable=False, server_default="0"),  # rows, over all requests
    Column("reused", BigInteger, nullable=False, server_default="0"),
)
fragments = Table(
    "fragments",
    metadata,
    Column("id", _Id, primary_key=True),  # names its file
    Column("key", ForeignKey("calculations.key"), nullable=False, index=True),
    Column("segment_id", ForeignKey("segments.id"), nullable=False),
    Column("start", BigInteger, nullable=False),
    Column("stop", BigInteger, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    Column("checksum", BigInteger, nullable=False),
    Column("seconds", Float, nullable=False),  # that it took to compute
    _created(),
    Column("sources", LargeBinary, nullable=False),  # a Roaring bitmap of positions
    Column("used_at", Float, nullable=False, server_default="0"),
    Column("shelf", Text, nullable=False, server_default=""),
    Index("ix_fragments_span", "shelf", "key", "segment_id", "start", "stop"),
)

# Times from here on are `statements.Now`. Whatever holds a lease renews it for as long as it lives.
workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("slots", Integer, nullable=False),
    Column("lease_until", Float, nullable=False),
)
# A request that has rows to compute
jobs = Table(
    "jobs",
    metadata,
    Column("id", _Id, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("title", "author", "process", "state")),
    *(Column(name, BigInteger, nullable=False) for name in ("rows_done", "rows_total")),
    *(Column(name, Float, nullable=False) for name in ("started_at", "lease_until")),
    Column("error", Text),
)
# A job's claim on some sources of a calculation, which no other job then computes
tasks = Table(
    "tasks",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("key", _Id, nullable=False, index=True),
    *(Column(name, _Id, nullable=False) for name in ("target_id", "segment_id")),
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("worker", Text),
    Column("outcome", Text),  # JSON from the worker
    Column("process_id", Integer),
    Column("lease_until", Float),
    Column("sources", LargeBinary, nullable=False),
    Column("shelf", Text, nullable=False, server_default=""),
)
