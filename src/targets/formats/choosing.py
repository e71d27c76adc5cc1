"""Picking one of a file's tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from targets.errors import TargetsError

_MOST_LISTED = 40


@dataclass(frozen=True)
class Listed:
    """A table as a user is shown it. Numbers start at 1, as those of FITS extensions do."""

    number: int
    name: str = ""
    rows: int | None = None
    aliases: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.number} ({self.name or 'no name'}{'' if self.rows is None else f', {self.rows} rows'})"


def matching(tables: Sequence[Listed], wanted: str | int | None) -> list[int]:
    """The places of the tables that `wanted` may mean: by number, else by name, else by name in any case."""
    if wanted is None:
        return list(range(len(tables)))
    text = str(wanted)
    names = [[table.name, *table.aliases] for table in tables]
    return (
        [place for place, table in enumerate(tables) if str(table.number) == text]
        or [place for place, known in enumerate(names) if text in known]
        or [place for place, known in enumerate(names) if text.casefold() in map(str.casefold, known)]
    )


def choose(tables: Sequence[Listed], wanted: str | int | None) -> int:
    """The place in `tables` of the one that is wanted, or of the only one. Otherwise, a refusal that lists them."""
    found = matching(tables, wanted)
    if len(found) == 1:
        return found[0]
    listed = [tables[place] for place in found] or tables
    shown = ", ".join(map(str, listed[:_MOST_LISTED]))
    if len(listed) > _MOST_LISTED:
        shown += f", and {len(listed) - _MOST_LISTED} more"
    problem = "there are several tables" if found else f"there is no table {wanted!r}"
    raise TargetsError(f"{problem}; pick one by number or name with `table`: {shown}")


def only_table(wanted: str | int | None) -> None:
    """For a format that holds one table."""
    if wanted is not None:
        raise TargetsError("`table` picks among a file's tables, and this file has one; leave it out")
