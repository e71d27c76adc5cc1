"""Take snapshots."""

import hashlib
import inspect
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from targets.errors import TargetsError
from targets.snapshots.definitions import Encoder
from targets.snapshots.paths import PathFlow, Use
from targets.snapshots.snapshot import FORMAT, Blobs, Node, Snapshot, brief, canonical
from targets.snapshots.values import INLINE_BYTES, FileNode


def capture_function(function: Callable[..., Any], blobs: Blobs) -> Snapshot:
    """A function and all that it reaches. Its keyword-only defaults are left out: the caller passes them."""
    return _snapshot(*_encode(function, blobs, _name(function), root=function))


def capture_value(value: object, blobs: Blobs, name: str) -> Snapshot:
    """A parameter's value. `name` is for messages."""
    encoder, node = _encode(value, blobs, f"the parameter {name!r}", root=None)
    encoder.shown.insert(0, ("", node))
    return _snapshot(encoder, node)


def writes_parameter(function: Callable[..., Any], parameter: str) -> bool:
    """Whether the function writes to the path that it gets as this parameter, which is then a log and not data."""
    return Use.WRITTEN in _parameter_uses(function, parameter)


def reads_parameter(function: Callable[..., Any], parameter: str) -> bool:
    """Whether the function hands this parameter, as it is, to something that reads a path."""
    return Use.READ in _parameter_uses(function, parameter)


def folder_refusal(context: str, folder: object) -> TargetsError:
    return TargetsError(
        f"{context}: the folder {folder} is read, and its files may change, which would leave stored values stale; "
        "pass each file as store.file(path), or load them first and pass store.object(value)"
    )


def _parameter_uses(function: Callable[..., Any], parameter: str) -> set[Use]:
    encoder, _ = _encode(function, _NoBlobs(), _name(function), root=function)
    name = getattr(inspect.unwrap(function), "__name__", "__call__")
    return PathFlow(encoder.callees).uses([f"{name}:{parameter}"])


def _name(function: object) -> str:
    return f"the function {getattr(function, '__name__', type(function).__name__)}"


def _encode(value: object, blobs: Blobs, holder: str, root: object) -> tuple[Encoder, Node]:
    extras: frozenset[str] = frozenset()
    while True:
        encoder = Encoder(blobs, holder, root, extras)
        try:
            node = encoder.encode(value)
        except RecursionError:
            raise TargetsError(f"cannot capture {encoder.holder}: it is nested too deeply; flatten it") from None
        if encoder.needed <= extras:
            return encoder, node
        extras |= encoder.needed


def _snapshot(encoder: Encoder, node: Node) -> Snapshot:
    if encoder.files:
        _copy_data_files(encoder)
        node = _settled(node)
    lines = (f"{name} = {brief(part)}" if name else brief(part) for name, part in encoder.shown if name != brief(part))
    shown = [line for line in dict.fromkeys(lines) if not line.endswith(("<module>", "<function>"))]
    if len(text := canonical(node)) > 4 * INLINE_BYTES:
        node = ["stored", encoder.store(text.encode())]
    document = canonical({"format": FORMAT, "code": encoder.code, "shown": shown, "value": node})
    return Snapshot(document, tuple(sorted(encoder.keys)), tuple(sorted(encoder.libraries - {""})))


def _copy_data_files(encoder: Encoder) -> None:
    """Point the paths that the code reads at stored copies."""
    flow = PathFlow(encoder.callees)
    uses: defaultdict[str, set[Use]] = defaultdict(set)
    for file in encoder.files:
        uses[os.path.realpath(file.path)] |= flow.uses(file.labels) & {Use.WRITTEN}
    for file in encoder.files:
        found = uses[os.path.realpath(file.path)] | flow.uses(file.labels)
        if Use.WRITTEN in found or found == {Use.AS_TEXT}:
            continue
        if os.path.isdir(file.path):
            if Use.READ in found:
                raise folder_refusal(f"cannot capture {file.holder}", file.path)
            continue
        if Use.AS_TEXT in found:
            raise TargetsError(
                f"cannot capture {file.holder}: the file {file.path} may change, and the code uses its name as well, "
                "so a copy will not do; pass store.file(path) as a keyword-only parameter"
            )
        key = encoder.blobs.put_file(Path(file.path))
        encoder.keys.add(key)
        file.node[:] = ["file", key, isinstance(file.path, str)]


def _settled(node: Node) -> Node:
    """The node without any trace of the files that were not copied, since a log may or may not exist yet."""
    if isinstance(node, FileNode):
        return node[1] if node[0] == "plain" else node
    if isinstance(node, dict):
        parts = {key: _settled(part) for key, part in node.items()}
        if "literals" in parts:
            parts["literals"] = [pair for pair in parts["literals"] if pair[0] != pair[1]]
        return parts
    return [_settled(part) for part in node] if isinstance(node, list | tuple) else node


class _NoBlobs:
    """Gives keys and stores nothing."""

    def put_bytes(self, data: bytes, suffix: str = "") -> str:
        return hashlib.sha256(data).hexdigest()

    def put_file(self, path: Path) -> str:
        raise NotImplementedError

    def path(self, key: str) -> Path:
        raise NotImplementedError
