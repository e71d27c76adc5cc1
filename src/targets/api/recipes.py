"""How a Target was made, as text that may be published with its rows."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, cast

from targets.expressions.text import render
from targets.expressions.tree import Ref
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested
from targets.model.definitions import Calculator, Definition, Formula
from targets.model.edits import Edited
from targets.model.graph import Catalog, Target, dependencies_first
from targets.model.parameters import StoredObject
from targets.model.populations import population
from targets.passwords import without_password
from targets.snapshots import Snapshot, source_text

_MOST_CHARACTERS = 10_000  # of a line; a criterion may list a million ids
_MOST_REMEMBERED = 8
_HIDDEN = "***"
_SECRET = r"pass(?:word|wd|phrase)|pwd|secret|token|api_?key|access_?key|credential|signature"
_SECRET_IN_TEXT = re.compile(rf"(?i)((?:\w*(?:{_SECRET})\w*|(?<=[?&])(?:sig|key|auth))=)[^\s&;,'\"]+")
# Quoted text ends at its quote, since a password may hold a space.
_URL = re.compile(r"""\S*'[\w+]+://(?:[^']|'(?=[^\s,)]))*|\S*://\S*""")
_FOLDERS = re.compile(
    r"""(?:(?<![\w:/.)\]])~?/(?=[^\s/])|(?<=://)/|\b[A-Za-z]:(?:\\|/(?!/))|(?<=['"\s])\\\\)[^'",]*[/\\]"""
)


class _Steps(NamedTuple):
    """The first steps of a recipe."""

    numbers: dict[str, str]  # by id
    parts: list[str | Target]  # lines; a Target stands for that of its id and names, which may change


def recipe(root: Target, names: Callable[[str], list[str]]) -> str:
    """A step for each Target of the graph. `names` gives those that an id has in the store."""
    bottom = population(root)
    below = _graph_of(bottom)
    above = list(dependencies_first(root, lambda each: each.id in below[0], history=True))
    secrets = below[1] | _secrets_in(above)
    first = _first_steps(bottom, secrets)

    def named(target: Target) -> str:
        return publishable(f"   id {target.id}" + "".join(f", named {name!r}" for name in names(target.id)), secrets)

    parts = [*first.parts, *_numbered(above, first.numbers, secrets).parts]
    return "\n".join([f"Target {root.id}", *(each if isinstance(each, str) else named(each) for each in parts)])


@lru_cache(_MOST_REMEMBERED)
def _graph_of(bottom: Target) -> tuple[dict[str, Target], frozenset[str]]:
    """Its steps by id, and their secrets. Every file from an edited catalog tells all its edits."""
    steps = {each.id: each for each in dependencies_first(bottom, history=True)}
    return steps, _secrets_in(steps.values())


@lru_cache(_MOST_REMEMBERED)
def _first_steps(bottom: Target, secrets: frozenset[str]) -> _Steps:
    return _numbered(list(_graph_of(bottom)[0].values()), {}, secrets)


def _secrets_in(steps: Iterable[Target]) -> frozenset[str]:
    parameters = {(name, repr(value)) for target in steps for name, value in target.parameter_values.items()}
    return frozenset(f"{name}={value}" for name, value in parameters if re.search(_SECRET, name, re.IGNORECASE))


def _numbered(steps: list[Target], earlier: dict[str, str], secrets: frozenset[str]) -> _Steps:
    numbers = {target.id: str(number) for number, target in enumerate(steps, len(earlier) + 1)}
    parts: list[str | Target] = []
    lines: list[str] = []
    for target in steps:
        label, *rest = _told(target, secrets)
        inputs = ", ".join([numbers.get(each.id) or earlier[each.id] for each in target.dependencies])
        lines.append(f"{numbers[target.id]}. {label}" + (f" (from {inputs})" if inputs else ""))
        if not inputs:
            parts, lines = [*parts, "\n".join(lines), target], []
        lines += rest
    return _Steps(numbers, [*parts, "\n".join(lines)] if lines else parts)


def _told(target: Target, secrets: frozenset[str]) -> list[str]:
    """Its label and details. They are kept with it, for the recipes of later versions."""
    if secrets not in (known := vars(target).setdefault("_told", {})):
        lines = [target.label, *(f"   {detail}" for detail in details(target))]
        known[secrets] = [publishable(line, secrets) for line in lines]
    return cast(list[str], known[secrets])


def details(target: Target) -> Iterator[str]:
    """What its label leaves out."""
    if isinstance(target, Edited):
        parts = [edit.criterion, *dict(edit.values).values()] if (edit := target.correction) else []
        yield from (f"in full: {render(each, whole=True)}" for each in parts if "..." in render(each))
        return
    if isinstance(target, Ingested):
        if target.roles:
            yield "roles: " + ", ".join(f"{role}={column}" for role, column in target.roles.items())
        if target.epoch is not None:
            yield f"epoch: {target.epoch}"
        if target.nulls:
            yield "nulls: " + ", ".join(f"{name}={list(values)}" for name, values in target.nulls)
        return
    expressions = {expr: "in full:" for expr in target.expressions if not isinstance(expr, Ref)}
    if isinstance(target, Calculate):
        # Its code stays in the store, since code may hold anything.
        yield f"definition {target.definition.id}"
        expressions = {target.definition.expression: "in full:"} if isinstance(target.definition, Formula) else {}
    elif isinstance(target, Catalog) and target.expressions:
        own = set(target.expressions)
        for name, expr in target.outputs.items():
            if expr in own and not (isinstance(expr, Ref) and expr.name == name):
                expressions[expr] = f"{name} ="
    label = target.label
    for expr, title in expressions.items():
        if "..." in (short := render(expr)) or short not in label:
            yield f"{title} {render(expr, whole=True)}"


def uses(root: Target) -> tuple[list[Definition], list[tuple[str, Any]]]:
    """The definitions and parameters in its whole graph."""
    steps = [each for each in dependencies_first(root, history=True) if isinstance(each, Calculate)]
    return [each.definition for each in steps], [pair for each in steps for pair in each.parameters]


def snapshots_of(definitions: Iterable[Definition], parameters: Iterable[tuple[str, Any]]) -> dict[Snapshot, str]:
    """All that would run, each with a title: calculators, their setups and stored objects."""
    titles = {value.snapshot: f"parameter {name}" for name, value in parameters if isinstance(value, StoredObject)}
    for each in definitions:
        if isinstance(each, Calculator) and isinstance(each.code, Snapshot):
            titles[each.code] = str(each)
        if isinstance(each, Calculator) and each.setup:
            titles[each.setup.code] = f"setup of {each.name}"
    return titles


def code_of(definitions: Iterable[Definition], parameters: Iterable[tuple[str, Any]]) -> str:
    """It is only read."""
    found = snapshots_of(definitions, parameters)
    return "".join(f"\n# {title}\n{source_text(snapshot)}" for snapshot, title in found.items())


def publishable(line: str, secrets: Iterable[str] = ()) -> str:
    """On one line, without passwords or the folders of paths."""
    for secret in sorted(secrets, key=len, reverse=True):
        line = line.replace(secret, f"{secret.partition('=')[0]}={_HIDDEN}")
    if len(line) > _MOST_CHARACTERS:
        line = line[:_MOST_CHARACTERS].rpartition(" ")[0] + " ..."
    return _published(line)


@lru_cache(1024)  # as the reasons of edits come again in each file
def _published(line: str) -> str:
    line = _URL.sub(lambda url: without_password(url[0]), line)
    line = _FOLDERS.sub(".../", _SECRET_IN_TEXT.sub(rf"\1{_HIDDEN}", line))
    return line if line.isprintable() else "".join(each if each.isprintable() else " " for each in line)
