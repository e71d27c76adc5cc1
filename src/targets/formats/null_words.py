"""A text file's column of numbers, which only the words that a user declares to be null made text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from targets.columns.literals import text_array
from targets.formats.arrays import TEXT, null_where
from targets.formats.parts import Part
from targets.formats.text_types import Evidence, examined, parsed

# Gives the words for a column's name.
NullWords = Callable[[str], Sequence[str]]


def with_null_words(part: Part, null_words: NullWords) -> Part:
    """The part in the types that it would have if those cells were empty."""
    words = {
        place: text_array(own)
        for place, field in enumerate(part.schema)
        if field.name in part.untyped and field.type == TEXT and (own := null_words(field.name))
    }

    def cells(batch: pa.RecordBatch, place: int) -> pa.Array:
        return null_where(batch[place], pc.is_in(batch[place], words[place]))

    evidence = {place: Evidence() for place in words}
    for batch in filter(len, part.batches()) if words else ():
        for place, total in evidence.items():
            total.merge(examined(cells(batch, place), pa.null(), watch_points=True)[0])
    commas = part.decimal_comma
    if commas is None:
        numeric = [each for each in evidence.values() if not each.word]
        commas = any(each.comma_is_decimal for each in numeric) and not any(each.has_points for each in numeric)
    kinds = {place: kind for place, each in evidence.items() if (kind := each.verdict(commas)[0]) != TEXT}
    if not kinds:
        return part
    schema = pa.schema(field.with_type(kinds.get(place, field.type)) for place, field in enumerate(part.schema))

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in part.batches():
            columns = [
                parsed(cells(batch, place), kinds[place], commas) if place in kinds else column
                for place, column in enumerate(batch.columns)
            ]
            yield pa.record_batch(columns, schema=schema)

    outdated = tuple(f"column {schema.names[place]!r} is read as text" for place in kinds)
    notes = tuple(note for note in part.notes if not note.startswith(outdated))
    return replace(part, schema=schema, batches=batches, notes=notes)
