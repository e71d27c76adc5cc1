"""Make functions and values again from snapshots."""

import abc
import base64
import builtins
import contextlib
import functools
import importlib
import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

from targets.errors import TargetsError
from targets.snapshots import sources
from targets.snapshots.libraries import distribution_of
from targets.snapshots.snapshot import FORMAT, Blobs, Node, Snapshot


def restore(snapshot: Snapshot, blobs: Blobs) -> Any:
    """A fresh function or value, which shares no state with the original or with other restored ones."""
    document = json.loads(snapshot.document)
    if document["format"] != FORMAT:
        raise TargetsError("this calculator or parameter was saved by a newer version of Targets; upgrade Targets")
    try:
        return Decoder(document["code"], blobs).decode(document["value"])
    except TargetsError:
        raise
    except Exception as error:
        raise TargetsError(
            f"cannot restore a saved calculator or parameter ({type(error).__name__}: {error}); install the libraries "
            f"that it was saved with ({', '.join(snapshot.libraries) or 'none'}), or register it again"
        ) from error


class Importer:
    """The `__import__` of restored code: the user's modules come from the snapshot, never from disk."""

    def __init__(self) -> None:
        self.captured: dict[tuple[str, int, bool], ModuleType] = {}

    def __call__(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        if module := self.captured.get((name, level, bool(fromlist))):
            return module
        if distribution_of(name) is None:
            raise TargetsError(
                f"a calculator imports {name!r}, which is not an installed library and was not captured; "
                "import it with an import statement that works when the calculator is registered"
            )
        return builtins.__import__(name, globals, locals, fromlist, level)


def _new_namespace() -> ModuleType:
    sys.modules.setdefault("__snapshot__", ModuleType("__snapshot__"))  # dataclasses look up a class's module
    module = ModuleType("__snapshot__")
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": Importer()}
    return module


class Decoder:
    """One method for each kind of node. It must number objects in the same order as the encoder."""

    def __init__(self, code: list[dict[str, Any]], blobs: Blobs) -> None:
        self.code, self.blobs = code, blobs
        self.objects: list[Any] = []
        self.namespaces: defaultdict[int, ModuleType] = defaultdict(_new_namespace)

    def decode(self, node: Node) -> Any:
        return getattr(self, "_" + node[0])(*node[1:]) if isinstance(node, list) else node

    def numbered(self, value: Any) -> Any:
        self.objects.append(value)
        return value

    def call(self, call: list[Node]) -> Any:
        function, *arguments = map(self.decode, call)
        return function(*arguments)

    def fill(self, target: Any, pairs: Sequence[Node]) -> Any:
        for key, item in pairs:
            key = self.decode(key)
            target[key] = self.decode(item)
        return target

    def _again(self, number: int) -> Any:
        return self.objects[number]

    def _after(self, parts: list[Node], result: Node) -> Any:
        self._tuple(*parts)
        return self.decode(result)

    def _stored(self, key: str) -> Any:
        return self.decode(json.loads(self._blob(key)))

    def _int(self, text: str) -> int:
        return int(text, 16)

    def _float(self, text: str) -> float:
        return float(text)

    def _bytes(self, text: str) -> bytes:
        return base64.b64decode(text)

    def _blob(self, key: str) -> bytes:
        return self.blobs.path(key).read_bytes()

    def _path(self, text: str) -> Path:
        return Path(text)

    def _file(self, key: str, as_text: bool) -> str | Path:
        path = self.blobs.path(key).absolute()
        return str(path) if as_text else path

    def _tuple(self, *items: Node) -> tuple[Any, ...]:
        return tuple(map(self.decode, items))

    def _frozenset(self, *items: Node) -> frozenset[Any]:
        return frozenset(map(self.decode, items))

    def _list(self, *items: Node) -> Any:
        (made := self.numbered([])).extend(map(self.decode, items))
        return made

    def _set(self, *items: Node) -> Any:
        (made := self.numbered(set())).update(map(self.decode, items))
        return made

    def _dict(self, *pairs: Node) -> Any:
        return self.fill(self.numbered({}), pairs)

    def _pairs(self, *pairs: Node) -> Any:
        return self.fill({}, pairs)

    def _array(self, dtype: Node, shape: list[int], order: Any, content: Node, is_records: bool) -> Any:
        import numpy as np

        kind, data = np.dtype(self.decode(dtype)), self.decode(content)
        if kind.hasobject:
            array = np.empty(len(data), kind)
            for index, item in enumerate(data):
                array[index] = item
            array = array.reshape(shape, order=order)
        else:
            array = np.ndarray(shape, kind, data, order=order).copy(order)
        return array.view(np.recarray) if is_records else array

    def _scalar(self, array: Node) -> Any:
        return self.decode(array)[()]

    def _library(self, module: str, name: str) -> Any:
        return functools.reduce(getattr, filter(None, name.split(".")), importlib.import_module(module))

    def _package(self, reference: Node, chains: list[list[str]]) -> Any:
        package = self.decode(reference)
        for chain in chains:
            module = package
            with contextlib.suppress(ImportError):  # the code may be testing for an attribute
                for name in chain[:-1]:
                    if not hasattr(module, "__path__"):
                        break
                    if not hasattr(module, name):
                        importlib.import_module(f"{module.__name__}.{name}")
                    module = getattr(module, name)
        return package

    def _object(self, _: str, call: Node, items: list[Node], pairs: list[Node], state: Node, setter: Node) -> Any:
        """As pickle builds it."""
        made = self.numbered(self.call(call))
        for item in items:
            made.append(self.decode(item))
        self.fill(made, pairs)
        state, setter = self.decode(state), self.decode(setter)
        if state is None:
            return made
        if setter:
            setter(made, state)
        elif hasattr(type(made), "__setstate__"):
            made.__setstate__(state)
        else:
            attributes, slots = state if isinstance(state, tuple) else (state, None)
            if attributes:
                vars(made).update(attributes)
            for name, value in (slots or {}).items():
                object.__setattr__(made, name, value)
        return made

    def _partial(self, function: Node, arguments: list[Node], keywords: list[Node]) -> Any:
        return functools.partial(self.decode(function), *self._tuple(*arguments), **self._pairs(*keywords))

    def _class(self, call: Node, members: list[Node]) -> Any:
        made = self.numbered(self.call(call))
        for name, member in members:
            type.__setattr__(made, name, self.decode(member))
        return abc.update_abstractmethods(made)

    def _module(self, number: int, members: list[Node]) -> ModuleType:
        self.fill(vars(self.namespaces[number]), members)
        return self.namespaces[number]

    def _function(self, parts: dict[str, Any]) -> FunctionType:
        code = sources.load(self.code[parts["code"]], self.fill({}, parts.get("literals", ())))
        namespace = vars(self.decode(parts["library"]) if "library" in parts else self.namespaces[parts["namespace"]])
        cells = tuple(self.decode(cell) if cell else CellType() for cell in parts["cells"])
        function: FunctionType = self.numbered(FunctionType(code, namespace, parts["name"], None, cells))
        self.objects += [cell for cell, known in zip(cells, parts["cells"], strict=True) if not known]
        for name, content in parts["closure"]:
            cells[code.co_freevars.index(name)].cell_contents = self.decode(content)
        self.fill(namespace, parts.get("globals", ()))
        for name, level, has_names, module in parts.get("imports", ()):
            namespace["__builtins__"]["__import__"].captured[name, level, has_names] = self.decode(module)
        for name, attribute in parts["attributes"]:
            setattr(function, name, self.decode(attribute))
        return function
