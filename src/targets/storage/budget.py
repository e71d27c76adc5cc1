"""How large the cache may grow, and which fragments go when it is larger."""

import math
import re
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from dbschema.statements import InsertNew, Link
from dbschema.tables import fragments, settings
from targets.errors import TargetsError
from targets.storage.database import Database

USE_RESOLUTION_SECONDS = 3600  # a fragment's last use is noted no more often, so that most reads write nothing
_FRESH_SECONDS = 120  # someone may be about to read it
_RECHECK_SECONDS = 30  # other processes add too
_LEAST_BYTES = 256 << 20  # a nearly full disk does not squeeze the cache below this
_MOST_RESERVE = 10**10
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}

_SETTING = settings.c.name == "cache_budget"
_SAVED = select(settings.c.value).where(_SETTING)
_CLEAR = settings.delete().where(settings.c.name == bindparam("of"))
_USAGE = select(select(func.sum(fragments.c.bytes)).scalar_subquery(), _SAVED.scalar_subquery())
_CANDIDATES = select(fragments.c.id, fragments.c.bytes, fragments.c.seconds, fragments.c.used_at)


class Usage(NamedTuple):
    """In bytes."""

    used: int
    budget: int
    free: int  # on the disk
    limit: int  # the budget, or less where the disk is nearly full


class Budget:
    def __init__(self, store: Path, database: Database) -> None:
        self._store, self._database = store, database
        self._allowance, self._recheck_at = 0, 0.0

    def usage(self) -> Usage:
        ((total, saved),) = self._database.rows(_USAGE)
        used, disk = int(total or 0), shutil.disk_usage(self._store)
        if not disk.total:  # some network file systems do not say
            disk = disk._replace(total=10**12, free=10**12)
        budget = disk.total // 4 if saved is None else int(saved)
        reserve = min(disk.total // 20, _MOST_RESERVE)
        room = max(used + disk.free - reserve, min(reserve, _LEAST_BYTES))
        return Usage(used, budget, disk.free, min(budget, room))

    def save(self, size: int | float | str) -> None:
        """For every user of the store. "default" goes back to a share of the disk."""
        rows = [] if size == "default" else [{"name": "cache_budget", "value": str(_bytes(size))}]

        def steps(link: Link) -> None:
            link.change(_CLEAR, {"of": "cache_budget"})
            link.change(InsertNew(settings), *rows)

        self._database.write(steps, durable=True, lock="settings")
        self._allowance = 0

    def admit(self, size: int) -> list[str]:
        """The fragments that must go before this many bytes are added. Only some calls ask the database."""
        self._allowance -= size
        return [] if self._allowance > 0 and time.monotonic() < self._recheck_at else self.excess(size)

    def excess(self, adding: int = 0) -> list[str]:
        usage = self.usage()
        room = usage.limit - usage.used - adding
        # A tenth more goes than must, so that the next adds find room
        victims = [] if room >= 0 else self.least_valuable(usage.limit // 10 - room)
        self._allowance = min(usage.limit // 50, room if room >= 0 else usage.limit)
        self._recheck_at = time.monotonic() + _RECHECK_SECONDS
        return victims

    def least_valuable(self, size: int) -> list[str]:
        """Enough fragments to free this many bytes."""
        now, victims = time.time(), []
        for name, length, *_ in sorted(self._database.rows(_CANDIDATES), key=lambda row: _worth(now, *row[1:])):
            if size <= 0:
                break
            victims.append(name)
            size -= length
        return victims


def _worth(now: float, size: int, seconds: float, used_at: float) -> tuple[bool, float]:
    if now - used_at < _FRESH_SECONDS:
        return True, used_at
    return False, seconds / max(size, 1) / (now - used_at + USE_RESOLUTION_SECONDS)


def _bytes(size: int | float | str) -> int:
    if isinstance(size, int | float) and not isinstance(size, bool) and 0 <= size < math.inf:
        return int(size)
    if isinstance(size, str) and (
        found := re.fullmatch(r"(\d{1,20}\.?\d*) *(?:([kmgtp])(i?))?b?", size.strip().lower())
    ):
        number, unit, binary = found.groups("")
        return int(float(number) * (1024 if binary else 1000) ** _UNITS[unit])
    raise TargetsError(f"a budget is a size such as 50GB or 800MiB, or 'default', not {size!r}")
