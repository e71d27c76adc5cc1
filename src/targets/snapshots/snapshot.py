"""The saved form of a function or value.

The document is a JSON object. `value` is a tree of nodes: a JSON scalar, or a list that starts with its kind, which
names a method of `restoring.Decoder`. `code` lists the functions' code, to which nodes point. `shown` is for people.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

FORMAT = 1
Node = Any


class Blobs(Protocol):
    """Files identified by their content."""

    def put_bytes(self, data: bytes, suffix: str = "") -> str: ...

    def put_file(self, path: Path) -> str: ...

    def path(self, key: str) -> Path: ...


@dataclass(frozen=True)
class Snapshot:
    """`document` alone is the identity. It needs the `blobs`, and reaches the installed distributions `libraries`."""

    document: str
    blobs: tuple[str, ...]
    libraries: tuple[str, ...]


def canonical(node: Node) -> str:
    return json.dumps(node, separators=(",", ":"), allow_nan=False)


def source_text(snapshot: Snapshot) -> str:
    """The captured values in brief, then the code."""
    document = json.loads(snapshot.document)
    code = [
        entry.get("source") or f"def {entry['name']}(...): ...  # no source: bytecode for {entry['python']}"
        for entry in document["code"]
        if not entry.get("library")
    ]
    return "\n\n".join(filter(None, ["\n".join(document["shown"]), *code]))


def brief(node: Node, depth: int = 0) -> str:
    """A node in a few words. It is made from the node, since a `repr` may hold addresses."""
    match node:
        case ["tuple" | "list" | "set" | "frozenset" as kind, *items] if len(items) <= 12 and depth < 3:
            brackets = {"tuple": "()", "list": "[]"}.get(kind, "{}")
            return brackets[0] + ", ".join(brief(item, depth + 1) for item in items) + brackets[1]
        case ["dict", *pairs] if len(pairs) <= 12 and depth < 3:
            return "{" + ", ".join(f"{brief(key, 3)}: {brief(item, depth + 1)}" for key, item in pairs) + "}"
        case ["library", module, name]:
            return f"{module}.{name}".rstrip(".")
        case ["package" | "plain", inner, *_]:
            return brief(inner, depth)
        case ["path", text]:
            return f"Path({text!r})"
        case ["float", text]:
            return str(text)
        case ["file", key, _]:
            return f"<stored file {key[:12]}>"
        case ["array", _, shape, *_]:
            return f"<array of shape {tuple(shape)}>"
        case ["object", name, *_]:
            return f"<{name}>"
        case [kind, *_]:
            return "..." if kind in ("again", "after") else f"<{kind}>"
    text = repr(node)
    return text if len(text) <= 100 else text[:97] + "..."
