"""Which reader a text file needs, known by its content."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from targets.errors import TargetsError
from targets.formats.cds_reader import has_description, read_beside_readme, read_described
from targets.formats.choosing import only_table
from targets.formats.csv_reader import read_csv
from targets.formats.ecsv_reader import ecsv_start, read_ecsv
from targets.formats.ipac_reader import is_ipac, read_ipac
from targets.formats.parts import Part
from targets.formats.sextractor_reader import is_sextractor, read_sextractor
from targets.formats.text_files import TextFile, is_comment, not_a_table
from targets.formats.vizier_reader import is_vizier, read_vizier

_NO_NULS = "remove them or, if the file is not text, save its table as CSV in UTF-8"
_FIRST_LINES = 100
_SAMPLE_LINES = 2000  # A ReadMe may say much before its first description.


def read_text(path: Path, table: str | int | None) -> list[Part]:
    file = TextFile(path)
    comments, rest = file.head(is_comment, _SAMPLE_LINES)
    first = [*comments[:_FIRST_LINES], *rest][:_FIRST_LINES]
    if number := next((number for number, line in enumerate(first, 1) if "\0" in line), None):
        raise not_a_table() if number == 1 else TargetsError(f"line {number} holds NUL bytes; {_NO_NULS}")
    reader: Callable[[TextFile], Part]
    if (start := ecsv_start(first)) is not None:
        reader = partial(read_ecsv, start=start)
    elif is_vizier(comments) and (part := read_vizier(file, table)):
        return [part]
    elif has_description(rest):
        return read_described(file, table)
    elif is_ipac(rest):
        reader = read_ipac
    elif is_sextractor(comments, rest):
        reader = read_sextractor
    elif parts := read_beside_readme(file, table):
        return parts
    else:
        reader = read_csv
    only_table(table)
    return [reader(file)]
