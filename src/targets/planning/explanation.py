"""A request's graphs, as text and as a drawing."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from targets.errors import TargetsError, user_path
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested
from targets.model.graph import Target, dependencies_first
from targets.planning.transient import Listed, Opened, Partial, Stored

_BOX_WIDTH, _GAP, _LINE, _CHARACTERS = 250, 26, 15, 36
_KINDS = {Ingested: "catalog", Stored: "stored", Listed: "stored", Partial: "missing", Calculate: "calculation"}
_FILLS = {"catalog": "#e4e7eb", "stored": "#d3f0d9", "missing": "#ffe2b8", "calculation": "#dbe9fb", "step": "#dbe9fb"}


@dataclass(frozen=True)
class Step:
    mark: str
    label: str
    note: str
    inputs: tuple[str, ...]
    kind: str  # "catalog", "stored", "missing", "calculation" or "step"
    parameters: Mapping[str, Any]  # in force there


@dataclass(frozen=True)
class Graph:
    title: str
    steps: tuple[Step, ...]  # dependencies first

    @staticmethod
    def of(title: str, root: Target, notes: Mapping[Target, str], prefix: str) -> "Graph":
        opened = {each.population for each in dependencies_first(root) if isinstance(each, Opened)}
        shown = dependencies_first(root, lambda each: each in opened)  # their attributes still name them
        marks = {target: f"{prefix}{place}" for place, target in enumerate(shown, 1)}
        steps = (
            Step(
                mark,
                target.label,
                notes.get(target, ""),
                tuple(marks[each] for each in target.dependencies if each in marks),
                next((kind for own, kind in _KINDS.items() if isinstance(target, own)), "step"),
                _parameters(target),
            )
            for target, mark in marks.items()
        )
        return Graph(title, tuple(steps))

    @staticmethod
    def in_turn(title: str, labels: Sequence[str], prefix: str) -> "Graph":
        marks = [f"{prefix}{place + 1}" for place in range(len(labels))]
        steps = (Step(marks[n], label, "", tuple(marks[:n][-1:]), "catalog", {}) for n, label in enumerate(labels))
        return Graph(title, tuple(steps))

    def levels(self) -> list[list[Step]]:
        """For drawing, from the top down: each step one level above the first that uses it."""
        heights = {self.steps[-1].mark: 0}
        for step in reversed(self.steps):
            for mark in step.inputs:
                heights[mark] = max(heights.get(mark, 0), heights[step.mark] + 1)
        return [[s for s in self.steps if heights[s.mark] == level] for level in range(max(heights.values()), -1, -1)]

    def arrows(self) -> dict[str, list[str]]:
        """Each step's inputs, without those that a longer path implies, which would only be clutter."""
        below: dict[str, set[str]] = {}
        direct = {}
        for step in self.steps:
            implied = set().union(*(below[mark] for mark in step.inputs))
            direct[step.mark], below[step.mark] = [m for m in step.inputs if m not in implied], implied | {*step.inputs}
        return direct

    def __str__(self) -> str:
        lines = [self.title]
        for step in self.steps:
            inputs = f"  <- {', '.join(step.inputs)}" if step.inputs else ""
            lines.append(f"  {step.mark:<4}{step.label}{inputs}" + (f"  [{step.note}]" if step.note else ""))
        return "\n".join(lines)


def _parameters(target: Target) -> Mapping[str, Any]:
    target = target.stored if isinstance(target, Partial) else target
    return (target.calculation if isinstance(target, Stored) else target).parameter_values


class Explanation(str):
    """Text to print, which a notebook shows as a drawing."""

    graphs: tuple[Graph, ...]

    def __new__(cls, graphs: tuple[Graph, ...]) -> "Explanation":
        explanation = super().__new__(cls, "\n\n".join(map(str, graphs)))
        explanation.graphs = graphs
        return explanation

    def __repr__(self) -> str:
        return str(self)

    def to_svg(self) -> str:
        parts, width, height = [], _GAP, 0
        for graph in self.graphs:
            drawing, own_width, own_height = _draw(graph)
            parts.append(f'<g transform="translate({width},0)">{drawing}</g>')
            width, height = width + own_width + 2 * _GAP, max(height, own_height)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
            'font-family="sans-serif" font-size="12" text-anchor="middle" fill="#1c2430">'
            '<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" orient="auto">'
            '<path d="M0 0L8 4L0 8z" fill="#6b7684"/></marker>'
            f'<rect width="{width}" height="{height}" fill="white"/>{"".join(parts)}</svg>'
        )

    _repr_svg_ = to_svg

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a drawing or as text, by the name's ending."""
        file = user_path(path, "an explanation goes to a file")
        if file.suffix.lower() not in (".svg", ".txt"):
            raise TargetsError(f"cannot tell a format from {file.name!r}; end the name in .svg or .txt")
        try:
            file.write_text(self.to_svg() if file.suffix.lower() == ".svg" else f"{self}\n", encoding="utf-8")
        except OSError as error:
            raise TargetsError(f"cannot write {file}: {error.strerror}") from None


def _draw(graph: Graph) -> tuple[str, int, int]:
    """Edges that skip levels bend around the boxes."""
    levels, direct = graph.levels(), graph.arrows()
    heights = {step.mark: -depth for depth, level in enumerate(levels) for step in level}
    pitch, margin = _BOX_WIDTH + _GAP, 3 * _GAP
    width = max(map(len, levels)) * pitch + 2 * margin
    boxes, edges = [f'<text x="{width / 2}" y="26" font-size="14" font-weight="bold">{_text(graph.title)}</text>'], []
    places: dict[str, tuple[float, float, float]] = {}  # centre, top, bottom
    top = 44.0
    for level in levels:
        for column, step in enumerate(level):
            centre = width / 2 + (column - (len(level) - 1) / 2) * pitch
            box, bottom = _box(step, centre, top)
            boxes.append(box)
            places[step.mark] = centre, top, bottom
            for mark in direct[step.mark]:
                x, y0, y = places[mark]
                if skipped := heights[mark] - heights[step.mark] - 1:
                    side = 1 if x + centre >= width else -1
                    bend = width / 2 + side * (width / 2 - margin + min(22 * skipped + 18, margin + 20))
                    start, end = x + side * _BOX_WIDTH / 2, centre + side * _BOX_WIDTH / 2
                    edges.append(f"M{start} {(y0 + y) / 2}C{bend} {y} {bend} {top} {end} {(top + bottom) / 2}")
                else:
                    edges.append(f"M{x} {y}L{centre} {top}")
        top = max(places[step.mark][2] for step in level) + _GAP
    lines = (f'<path d="{edge}" fill="none" stroke="#6b7684" marker-end="url(#tip)"/>' for edge in edges)
    return "".join([*lines, *boxes]), width, int(top)


def _box(step: Step, centre: float, top: float) -> tuple[str, float]:
    lines = [(line, "") for line in textwrap.wrap(step.label, _CHARACTERS, max_lines=5, placeholder=" ...")]
    lines += [(line, ' font-style="italic" fill="#4a5563"') for line in textwrap.wrap(step.note, _CHARACTERS)]
    height = _LINE * len(lines) + 12
    texts = (
        f'<text x="{centre}" y="{top + 2 + _LINE * place}"{style}>{_text(line)}</text>'
        for place, (line, style) in enumerate(lines, 1)
    )
    frame = f'<rect x="{centre - _BOX_WIDTH / 2}" y="{top}" width="{_BOX_WIDTH}" height="{height}" rx="6" '
    return f'{frame}fill="{_FILLS[step.kind]}" stroke="#8b95a3"/>{"".join(texts)}', top + height


def _text(line: str) -> str:
    return escape("".join(character if character.isprintable() else " " for character in line))
