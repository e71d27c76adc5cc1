"""Which reader a text file needs, known by its content."""

from pathlib import Path

from targets.errors import TargetsError
from targets.formats.csv_reader import read_csv
from targets.formats.parts import Part


def read_text(path: Path, table: str | int | None) -> list[Part]:
    if table is not None:
        raise TargetsError("`table` picks among the tables of a file that has several; leave it out for this file")
    return [read_csv(path)]
