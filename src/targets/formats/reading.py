"""From whatever a user passes to one stream of batches."""

import glob
import os
from pathlib import Path

from targets.errors import TargetsError
from targets.formats.astropy_header import with_astropy_header
from targets.formats.combining import combined
from targets.formats.detection import reader_for
from targets.formats.memory_readers import read_memory
from targets.formats.normalising import normalised
from targets.formats.parts import Part, Reading, blaming


def read(source: object, table: str | int | None = None) -> Reading:
    """Open a path, a glob, a list of paths, an astropy or Arrow table, or a DataFrame.

    `table` picks a FITS HDU by name or number. Faults in the data may be raised while the batches are iterated.
    """
    if isinstance(source, str | os.PathLike):
        source = [source]
    if not isinstance(source, list | tuple):
        if table is not None:
            raise TargetsError("`table` picks among the tables of a file; leave it out for a table in memory")
        return combined([_prepared(read_memory(source))])
    if not source:
        raise TargetsError("the list of files is empty; give at least one path")
    parts: list[Part] = []
    for path in [path for entry in source for path in _paths(entry)]:
        with blaming(str(path)):
            found = reader_for(path)(path, table)
        parts += map(_prepared, found)
    return combined(parts)


def _prepared(part: Part) -> Part:
    with blaming(part.label):
        return normalised(with_astropy_header(part))


def _paths(entry: object) -> list[Path]:
    if not isinstance(entry, str | os.PathLike):
        raise TargetsError(f"a list must hold paths, not {type(entry).__name__}; stack tables in memory into one first")
    name = os.path.expanduser(os.fsdecode(entry))
    if os.path.exists(name):
        return [Path(name)]
    if "://" in name:
        raise TargetsError(f"{name} is a URL; download the file and give its path")
    if glob.escape(name) == name:
        raise TargetsError(f"no file {name!r}; check the path (the current folder is {os.getcwd()})")
    if matches := sorted(glob.glob(name, recursive=True)):
        return [Path(match) for match in matches]
    raise TargetsError(f"no file matches {name!r}; check the pattern (the current folder is {os.getcwd()})")
