"""How a store is doing."""

from dataclasses import asdict
from typing import Any

from sqlalchemy import func, select

from dbschema.tables import calculations
from targets.errors import TargetsError
from targets.storage import trust
from targets.storage.files import folder_bytes
from targets.storage.folder import Storage
from targets.storage.jobs import RUNNING

_ROWS = select(func.sum(calculations.c.computed), func.sum(calculations.c.reused))


def status(storage: Storage, broker: dict[str, Any] | None) -> dict[str, Any]:
    """Without its database, only what can be known without it."""
    database: dict[str, Any] = {"url": storage.database.label, "reachable": True, "format": None}
    known = {"folder": str(storage.folder), "trusted": trust.is_trusted(storage.id)}
    found = known | {"database": database, "broker": broker}
    try:
        database["format"] = storage.database.revision()
    except TargetsError:
        database["reachable"] = False
        return found
    cache, ((computed, reused),) = storage.cache.budget.usage(), storage.database.rows(_ROWS)
    disk = {name: folder_bytes(storage.folder / name) for name in ("segments", "blobs")}
    return found | {
        "workers": storage.jobs.workers(),
        "jobs": [asdict(job) for job in storage.jobs.listing() if job.state == RUNNING],
        "disk": disk | {"cache": cache.used, "budget": cache.budget, "free": cache.free},
        "rows": {"computed": int(computed or 0), "reused": int(reused or 0)},
    }
