"""A table's columns, in the types that ingesting all its files would give."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from targets.errors import TargetsError
from targets.formats.combining import combined
from targets.formats.parts import Part, Reading, blaming
from targets.outside.folders.files import File
from targets.outside.folders.listing import Listing
from targets.outside.folders.places import Stop
from targets.outside.folders.table import FEW_PARTITIONS, Table
from targets.outside.protocol import ROW_NUMBER, Outline

MOST_SURVEYED_BYTES = 256 << 20  # of a column of lists, which is read whole to learn the longest


def sample(table: Table, listing: Listing, stop: Stop) -> list[File]:
    """All the files, unless they are many and far."""
    names = listing.names
    if not table.place.is_near and len(names) > FEW_PARTITIONS:
        names = [names[place] for place in np.linspace(0, len(names) - 1, FEW_PARTITIONS).astype(int)]
    files = [file for each in table.each(lambda name: table.files(listing, name, stop), names) for file in each]
    if names is listing.names:
        table.check_rows(listing)
    return files


def outline(table: Table, stop: Stop) -> Outline:
    listing = table.listing(stop, describe=True)
    files = sample(table, listing, stop)
    if not files:
        with blaming(table.place.label("")):
            empty = combined([table.layouts.of(table.layouts.common).part])
        return Outline(empty.schema, key=ROW_NUMBER)
    share = len(files) / max(len(listing.names), len(files))
    layouts = {file.layout: file.label for file in reversed(files)}
    # The types of lists and decimals wait for their values.
    whole = combined([_without_surveyed(file) for file in {file.layout: file for file in files[::-1]}.values()][::-1])
    fields, notes = [], [*whole.notes, *(note for layout in layouts for note in layout.notes)]
    for name in files[0].layout.origins:
        if not any(layout.origins[name][0].conversion.depends_on_values for layout in layouts):
            fields.append(whole.schema.field(name))
            continue
        try:
            origins = [(file, file.layout.origins[name][0]) for file in files]
            is_list = not pa.types.is_decimal(origins[0][1].schema.types[0])
            if is_list and (share < 1 or sum(file.stored_bytes(own) for file, own in origins) > MOST_SURVEYED_BYTES):
                raise _Unusable("holds lists, and finding the longest would take too long")
            surveyed = _surveyed(table, name, files, stop)
        except _Unusable as error:
            notes.append(f"column {name!r} {error}; it is left out")
        else:
            fields.append(surveyed.schema.field(0))
            notes += surveyed.notes
    stored = files[0].layout.origins
    fields += [pa.field(name, values.type) for name, values in listing.keys.items() if name not in stored]
    return Outline(pa.schema(fields), key=ROW_NUMBER, notes=tuple(dict.fromkeys(notes)))


class _Unusable(Exception):
    pass


def _without_surveyed(file: File) -> Part:
    layout = file.layout
    fields = [
        field.with_type(pa.null()) if layout.origins[field.name][0].conversion.depends_on_values else field
        for field in layout.part.schema
    ]
    return replace(layout.part, label=file.label, schema=pa.schema(fields), padded={})


def _surveyed(table: Table, name: str, files: list[File], stop: Stop) -> Reading:
    parts = list(table.each(lambda file: file.part(name, stop), files))
    try:
        return combined(parts)
    except TargetsError as error:
        raise _Unusable(f"cannot be one attribute ({str(error).partition(';')[0]})") from None


def present_type(name: str, files: list[File], stop: Stop) -> pa.DataType:
    """Of an attribute, by these files."""
    distinct = {
        file if file.layout.origins[name][0].conversion.depends_on_values else file.layout: file
        for file in files
        if name in file.layout.origins
    }
    return combined([file.part(name, stop) for file in distinct.values()]).schema.types[0]
