"""Rows from PostgreSQL as a binary COPY, taken apart by NumPy a column at a time."""

import selectors
from array import array
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from targets.columns import Array, Column, Type
from targets.outside.databases.postgresql_server import Connection, psycopg
from targets.outside.protocol import OutdatedError

# For each of our types, the one that travels, and its layout
_WIRE = {
    **dict.fromkeys(["bool", "int8", "uint8", "int16", "uint16", "int32"], ("integer", ">i4")),
    **dict.fromkeys(["uint32", "int64"], ("bigint", ">i8")),
    **dict.fromkeys(["float64", "null"], ("float8", ">f8")),
    **dict.fromkeys(["text", "uint64"], ("text", "")),
    "float32": ("real", ">f4"),
}
_HEADER_BYTES = 19
_BATCH_BYTES = 4 << 20  # so that the passes over it stay in the processor's cache
_POLL_SECONDS = 0.05


class TooLongError(Exception):
    """An array has more elements than its column's vectors. The argument is the column's place."""


def wire_type(type_: Type) -> str:
    return _WIRE[type_.dtype][0] + "[]" * bool(type_.width)


def copied(
    connection: Connection, statement: str, types: Sequence[Type], stop: Future[None], guard: str | None
) -> Generator[list[pa.Array], None, None]:
    """The `guard` is a statement that travels ahead in the same message. If it fails, that is an OutdatedError."""
    try:
        skipped = _HEADER_BYTES
        for data, sizes in _messages(connection, f"COPY ({statement}) TO STDOUT (FORMAT binary)", stop, guard):
            starts = np.cumsum(np.frombuffer(sizes, np.int64)[:-1])
            starts[0], skipped = skipped, 0
            data.extend(bytes(24))  # a null at the end is read as a value too
            if len(starts := starts[_numbers(data, starts, ">i2") >= 0]):  # all but the trailer
                yield _columns(data, starts + 2, types)
    finally:
        if connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
            with suppress(psycopg.Error):
                connection.cancel_safe(timeout=2)


def _messages(
    connection: Connection, command: str, stop: Future[None], guard: str | None
) -> Iterator[tuple[bytearray, "array[int]"]]:
    """One for each row, end to end, and their sizes after a 0. Psycopg's own loop cannot be stopped while it waits."""
    line = connection.pgconn
    with selectors.DefaultSelector() as selector:
        selector.register(line.socket, selectors.EVENT_READ)

        def wait(seconds: float = _POLL_SECONDS) -> None:
            if stop.done():
                raise CancelledError
            selector.select(seconds)
            line.consume_input()

        def check() -> bool:
            while line.is_busy():
                wait()
            if (result := line.get_result()) and result.status == psycopg.pq.ExecStatus.FATAL_ERROR:
                with suppress(psycopg.Error):
                    check()
                raise psycopg.errors.error_from_result(result)
            return result is not None

        line.send_query((f"{guard}; {command}" if guard else command).encode())
        while line.flush():
            wait(0.001)
        try:
            if guard:
                check()
        except psycopg.errors.InvalidTextRepresentation:
            raise OutdatedError from None
        check()
        read, data, sizes = line.get_copy_data, bytearray(), array("q", [0])
        while True:
            size, message = read(1)
            if size > 0:
                data += message  # holding on to a view of each would keep the garbage collector busy
                sizes.append(size)
            elif size < 0:
                break
            elif len(data) < _BATCH_BYTES:
                wait()
            else:
                yield data, sizes
                data, sizes = bytearray(), array("q", [0])
        while check():
            pass
    if data:
        yield data, sizes


def _columns(data: bytearray, places: Array, types: Sequence[Type]) -> list[pa.Array]:
    arrays = []
    for index, type_ in enumerate(types):
        lengths, places = _numbers(data, places, ">i4"), places + 4
        if type_.width is None:
            arrays.append(_values(data, places, lengths, type_))
        elif (vectors := _vectors(data, places, lengths, type_)) is None:
            raise TooLongError(index)
        else:
            arrays.append(vectors)
        places = places + np.maximum(lengths, 0)
    return arrays


def _numbers(data: bytearray, places: Array, layout: str) -> Array:
    everywhere: Any = np.ndarray(len(data) - 8, layout, data, strides=(1,))
    numbers: Array = everywhere[places].astype(layout[1:])
    return numbers


def _values(data: bytearray, places: Array, lengths: Array, type_: Type) -> pa.Array:
    """A null has the length -1."""
    if layout := _WIRE[type_.dtype][1]:
        return Column.of(_numbers(data, places, layout), lengths >= 0).to_arrow().cast(type_.to_arrow())
    ends = np.stack([places, places + np.maximum(lengths, 0)], axis=1).reshape(-1)
    pieces = pa.Array.from_buffers(pa.large_string(), len(ends) - 1, [None, pa.py_buffer(ends), pa.py_buffer(data)])
    return pieces.take(Column.of(np.arange(0, len(ends), 2), lengths >= 0).to_arrow()).cast(type_.to_arrow())


def _vectors(data: bytearray, places: Array, lengths: Array, type_: Type) -> pa.Array | None:
    """Flattened, and padded with nulls. None if one is too long."""
    assert type_.width
    ends = places + np.maximum(lengths, 0)
    places = np.where(lengths < 0, ends, places + 12 + 8 * _numbers(data, places, ">i4").astype(np.int64))
    starts, sizes = (np.empty((len(places), type_.width), np.int64) for _ in range(2))
    for element in range(type_.width):
        is_there = places < ends
        sizes[:, element] = np.where(is_there, _numbers(data, places, ">i4"), -1)
        starts[:, element] = places + 4 * is_there
        places = starts[:, element] + np.maximum(sizes[:, element], 0)
    if (places < ends).any():
        return None
    return pa.FixedSizeListArray.from_arrays(
        _values(data, starts.ravel(), sizes.ravel(), Type(type_.dtype)), type_.width
    )
