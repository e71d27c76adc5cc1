"""Garbage collection. It deletes only cache files, and what ingests and removals left."""

from dataclasses import dataclass

from sqlalchemy import bindparam, select

from dbschema.tables import fragments
from targets.errors import TargetsError
from targets.storage.folder import Storage
from targets.upkeep.removal import clear_blobs

_FULL_BELOW_BYTES = 1 << 17  # too little for SQLite to commit
_PUBLISHED = select(fragments.c.id)
_ONE = _PUBLISHED.where(fragments.c.id == bindparam("id"))


@dataclass(frozen=True)
class Collected:
    leases: int  # of ingests and removals that were cut short
    orphans: int  # cache files that were never published
    evicted: int
    merged: int
    cache_bytes: int
    budget_bytes: int


def collect(storage: Storage, budget: int | float | str | None) -> Collected:
    """What frees room comes before merging, which needs some."""
    cache, database = storage.cache, storage.database
    try:
        evicted = cache.free_disk() if cache.budget.usage().free < _FULL_BELOW_BYTES else 0
        if budget is not None:
            cache.budget.save(budget)
        leases = storage.segments.leases.sweep(storage.registry.holds_segment)
        clear_blobs(storage)
        published = {name for (name,) in database.rows(_PUBLISHED)}
        orphans = cache.files.sweep(published, lambda name: database.value(_ONE, id=name) is not None)
        evicted += cache.drop(cache.budget.excess())
        storage.jobs.drop_old()
        merged = storage.cache.merger.merge_all()
    except OSError as error:
        raise TargetsError(f"cannot finish tidying {storage.folder}: {error}") from error
    usage = cache.budget.usage()
    return Collected(leases, orphans, evicted, merged, usage.used, usage.budget)
