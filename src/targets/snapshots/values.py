"""Encode data as nodes. Unlike a pickle, the result does not depend on hash seeds, interning or padding."""

import base64
import contextlib
import copy
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from targets.errors import TargetsError
from targets.snapshots.libraries import LibraryNames, distribution_of, is_library
from targets.snapshots.paths import names_data_file, names_folder
from targets.snapshots.reducers import DESCRIPTIVE, recipe
from targets.snapshots.snapshot import Blobs, Node, canonical

INLINE_BYTES = 16_384


class FileNode(list[Any]):
    """`["plain", node]` at first, and changed in place if the code turns out to read the file."""


@dataclass(frozen=True)
class FoundFile:
    """A path to an existing file."""

    path: str | Path
    node: FileNode
    labels: tuple[str, ...]
    holder: str


class ValueEncoder:
    """Mutable objects are numbered as they are made, so that sharing and cycles survive; the rest goes by value."""

    def __init__(self, blobs: Blobs, holder: str) -> None:
        self.blobs = blobs
        self.keys: set[str] = set()
        self.libraries: set[str] = set()
        self.files: list[FoundFile] = []
        self.holder = holder  # what is being encoded, for messages
        self.labels: tuple[str, ...] | None = ()  # the names that lead to it; None inside a library's object
        self.numbers: dict[int, tuple[int, object]] = {}  # holds the object too, lest its id be used again
        self.names = LibraryNames()

    def encode(self, value: Any) -> Node:
        kind = type(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if value.bit_length() < 1024 else ["int", hex(value)]
        if kind is float:
            return value if math.isfinite(value) else ["float", repr(value)]
        if kind is str or (isinstance(value, Path) and is_library(kind.__module__)):
            return self._text(value)
        if kind is bytes:
            return self._bytes(value)
        if kind is tuple:
            return ["tuple", *map(self.encode, value)]
        if kind is frozenset:
            return ["frozenset", *map(self.encode, self._ordered(value))]
        if id(value) in self.numbers:
            return self.again(value)
        if kind in (list, set, dict):
            self.number(value)
            if kind is dict:
                return ["dict", *self.pairs(value.items())]
            return [kind.__name__, *map(self.encode, value if kind is list else self._ordered(value))]
        if numpy := sys.modules.get("numpy"):
            if kind in (numpy.ndarray, numpy.memmap, numpy.recarray):
                return self._array(value, numpy)
            if isinstance(value, numpy.generic):
                return ["scalar", self._array(numpy.asarray(value), numpy)]
        return self.encode_object(value)

    def encode_object(self, value: Any) -> Node:
        kind = type(value)
        if str(kind.__module__).partition(".")[0] == "targets":
            self.refuse(f"a Targets {kind.__name__}", "pass the data in as an attribute or a keyword-only parameter")
        # A unit or dtype that was pickled is a copy of the library's own, and must encode like it.
        by_value = _is_immutable(kind)
        if not by_value and (found := self.names.find(value)):
            return self.reference(*found)
        try:
            made = recipe(value)
        except RecursionError:
            raise
        except Exception as error:
            if not (callable(value) and (found := self.names.search(value))):
                self.refuse(f"a {kind.__name__} ({error})")
            return self.reference(*found)
        if isinstance(made, str) or kind.__name__ == "ufunc":
            return self.reference(*(self.names.search(value) or self.refuse(f"a {kind.__name__} of no library")))
        third_party = is_library(kind.__module__) and distribution_of(kind.__module__)
        with self.inside(labels=None if third_party else self.labels):
            return self._made(value, by_value, *made)

    def refuse(self, what: str, cure: str = "make it inside the function, or in the calculator's `setup`") -> NoReturn:
        raise TargetsError(f"cannot capture {self.holder}: it is or holds {what}; {cure}")

    def reference(self, module: str, name: str = "") -> Node:
        self.libraries.add(distribution_of(module) or "")
        return ["library", module, name]

    def number(self, value: object) -> None:
        self.numbers[id(value)] = (len(self.numbers), value)

    def again(self, value: object) -> Node:
        return ["again", self.numbers[id(value)][0]]

    def construct(self, value: object, function: Any, arguments: Any, finish: Callable[[Node], Node]) -> Node:
        """The node that calls `function`, numbers the result and has `finish` complete it."""
        call = [self.encode(function), *map(self.encode, arguments)]
        if id(value) in self.numbers:  # the arguments led back to it, as a cached recursive function does
            return ["after", call, self.again(value)]
        self.number(value)
        return finish(call)

    def pairs(self, items: Iterable[tuple[Any, Any]]) -> list[Node]:
        encoded, outer = [], self.labels
        for key, item in items:
            self.labels = None  # a key is looked up, not opened
            key_node = self.encode(key)
            self.labels = (*outer, key) if outer is not None and isinstance(key, str) else outer
            encoded.append([key_node, self.encode(item)])
        self.labels = outer
        return encoded

    @contextlib.contextmanager
    def inside(self, labels: tuple[str, ...] | None, holder: str | None = None) -> Iterator[None]:
        outer = self.labels, self.holder
        self.labels, self.holder = labels, holder or self.holder
        yield
        self.labels, self.holder = outer

    def store(self, data: bytes) -> str:
        key = self.blobs.put_bytes(data)
        self.keys.add(key)
        return key

    def _made(
        self,
        value: object,
        by_value: bool,
        function: Any,
        arguments: Any,
        state: Any = None,
        items: Any = None,
        pairs: Any = None,
        setter: Any = None,
    ) -> Node:
        if isinstance(value, set | frozenset) and len(arguments) == 1 and isinstance(arguments[0], list):
            arguments = (self._ordered(value),)
        if type(state) is dict and "__wrapped__" in state:
            state = {key: item for key, item in state.items() if key not in DESCRIPTIVE}

        def finish(call: Node) -> Node:
            contents = [[self.encode(item) for item in items or ()], self.pairs(pairs or ())]
            name = re.sub(r".*DType$", "dtype", type(value).__name__)  # one int64 is a long, another a long long
            return ["object", name, call, *contents, self.encode(state), self.encode(setter)]

        return self.construct(object() if by_value else value, function, arguments, finish)

    def _text(self, value: str | Path) -> Node:
        plain = value if isinstance(value, str) else ["path", str(value)]
        if self.labels is None or not (names_data_file(value) or names_folder(value)):
            return plain
        self.files.append(FoundFile(value, node := FileNode(["plain", plain]), self.labels, self.holder))
        return node

    def _bytes(self, data: bytes) -> Node:
        return ["blob", self.store(data)] if len(data) > INLINE_BYTES else ["bytes", base64.b64encode(data).decode()]

    def _ordered(self, items: Iterable[Any]) -> list[Any]:
        def key(item: Any) -> str:
            return repr(item) if type(item) in (str, int, float) else canonical(self.trial().encode(item))

        return sorted(items, key=key)

    def trial(self) -> "ValueEncoder":
        """An encoder that goes on from here without changing this one."""
        trial = copy.copy(self)
        vars(trial).update(
            {name: copy.copy(part) for name, part in vars(self).items() if type(part) in (list, set, dict)}
        )
        return trial

    def _array(self, array: Any, numpy: Any) -> Node:
        self.reference("numpy")
        order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        plain = numpy.asarray(array)
        dtype = self.encode(plain.dtype.str if plain.dtype.kind in "biufcSUmMO" else plain.dtype)
        if plain.dtype.hasobject:
            content = ["tuple", *map(self.encode, plain.ravel(order).tolist())]
        else:
            if plain.dtype.names:
                plain = _fill_fields(numpy.zeros(plain.shape, plain.dtype, order), plain)
            content = self._bytes(plain.tobytes(order))
        return ["array", dtype, list(array.shape), order, content, isinstance(array, numpy.recarray)]


def _fill_fields(target: Any, source: Any) -> Any:
    """Copy field by field, which leaves the padding between them zero."""
    for name in source.dtype.names or ():
        _fill_fields(target[name], source[name])
    if not source.dtype.names:
        target[...] = source
    return target


def _is_immutable(kind: type) -> bool:
    names = ("dtype", "UnitBase", "FunctionUnitBase", "Cosmology", "complex", "slice", "range", "method")
    return any(base.__name__ in names and is_library(base.__module__) for base in kind.__mro__)
