"""From whatever a user passes to one stream of batches."""

import glob
import os
import re
from dataclasses import replace
from pathlib import Path

from targets.errors import TargetsError
from targets.formats.astropy_header import with_astropy_header
from targets.formats.combining import combined
from targets.formats.downloads import download, file_name, is_url, shown
from targets.formats.memory_readers import read_memory
from targets.formats.normalising import normalised
from targets.formats.null_words import NullWords, with_null_words
from targets.formats.parts import Part, Reading, blaming
from targets.formats.scratch import ScratchFile


def read(source: object, table: str | int | None = None, null_words: NullWords = lambda _: ()) -> Reading:
    """Open a path, a glob, a URL, a list of those, an astropy or Arrow table, or a DataFrame.

    `table` picks one of a file's tables by name or number. Faults in the data may be raised as batches are read.
    """
    if isinstance(source, str | os.PathLike):
        source = [source]
    if not isinstance(source, list | tuple):
        if table is not None:
            raise TargetsError("`table` picks among the tables of a file; leave it out for a table in memory")
        return combined([_prepared(read_memory(source), null_words)])
    if not source:
        raise TargetsError("the list of files is empty; give at least one path")
    places = [place for entry in source for place in _places(entry)]
    names = _names(places)
    found = [
        (_prepared(part, null_words), _input_name(part, place, name))
        for place, name in zip(places, names, strict=True)
        for part in _parts(place, table)
    ]
    reading = combined(parts := [part for part, _ in found])
    for read, (_, name) in zip(reading.inputs, found, strict=True):
        read.file = name
    return replace(reading, untyped=frozenset().union(*(part.untyped for part in parts)), files=names)


def _input_name(part: Part, place: Path | str, name: str) -> str:
    """A HATS catalog has a part for each of its files."""
    if not isinstance(place, Path):
        return shown(place)
    if not os.path.isfile(part.label):
        return name
    return Path(os.path.normpath(os.path.join(name, os.path.relpath(part.label, place)))).as_posix()


def _names(places: list[Path | str]) -> tuple[str, ...]:
    paths = {place: Path(os.path.abspath(place)) for place in places if isinstance(place, Path)}
    shared = os.path.commonpath([each.parent for each in paths.values()] or [Path()])
    return tuple(
        paths[each].relative_to(shared).as_posix() if isinstance(each, Path) else file_name(each) for each in places
    )


def _parts(place: Path | str, table: str | int | None) -> list[Part]:
    from targets.formats.detection import reader_for  # and with it every reader, which writing does not need

    if isinstance(place, Path):
        with blaming(str(place)):
            return reader_for(place)(place, table)
    with blaming(shown(place)):
        copy = ScratchFile(file_name(place), shown(place))
        with copy.filling() as path:
            download(place, path)
            return [copy.held_by(part) for part in reader_for(path)(path, table)]


def _prepared(part: Part, null_words: NullWords) -> Part:
    with blaming(part.label):
        return normalised(with_astropy_header(with_null_words(part, null_words)))


def _places(entry: object) -> list[Path] | list[str]:
    """Files, or a URL."""
    if not isinstance(entry, str | os.PathLike):
        raise TargetsError(f"a list must hold paths, not {type(entry).__name__}; stack tables in memory into one first")
    name = os.path.expanduser(os.fsdecode(entry))
    if os.path.exists(name):
        return [Path(name)]
    if is_url(name):
        return [name]
    if re.match(r"(?i)https?:/", name):  # What `Path` makes of a URL. Not repeated, since it may hold a password.
        raise TargetsError("give a URL as text that starts with http:// or https://, not as a Path")
    if glob.escape(name) == name:
        raise TargetsError(f"no file {name!r}; check the path (the current folder is {os.getcwd()})")
    if matches := sorted(glob.glob(name, recursive=True)):
        return [Path(match) for match in matches]
    raise TargetsError(f"no file matches {name!r}; check the pattern (the current folder is {os.getcwd()})")
