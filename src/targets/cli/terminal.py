"""Text for a terminal. Whatever a catalog holds stays text, and never a control sequence."""

import json
from collections.abc import Sequence
from typing import Any

import click


def printable(text: object) -> str:
    if (plain := str(text)).isprintable():
        return plain
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in plain)


def say(text: object, *, error: bool = False) -> None:
    click.echo("\n".join(map(printable, str(text).split("\n"))), err=error)


def note(text: object) -> None:
    say(text, error=True)


def say_json(content: object) -> None:
    click.echo(json.dumps(content, indent=1, default=_plain))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def table(rows: Sequence[Sequence[object]], indent: str = "") -> str:
    cells = [[printable("" if cell is None else cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells)
