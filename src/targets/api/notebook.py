"""Targets in a notebook."""

import io
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from html import escape
from typing import TYPE_CHECKING, Any

from targets.execution.survey import stored_rows
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested
from targets.model.graph import Catalog, Target, dependencies_first
from targets.planning.explanation import Explanation, Graph
from targets.storage.folder import Storage
from targets.tracing.findings import findings, mentions

if TYPE_CHECKING:
    from targets.api.views import View

_MOST_ATTRIBUTES, _MOST_DRAWN, _MOST_CAVEATS = 200, 40, 20
_LEFT = ' style="text-align: left"'


def description(storage: Storage, target: Target, kind: str, doubts: Mapping[str, Sequence[object]]) -> str:
    """HTML from the store's records alone: no row is read."""
    steps = list(dependencies_first(target))
    shares = {step: _stored_share(storage, step) for step in steps if isinstance(step, Calculate) and step.costly}
    parts = [f"<p><b>{escape(kind)}</b> <code>{target.id[:12]}</code>: {escape(target.label)}</p>"]
    parts += (f"<p><b>{state}</b>: {escape(str(cause))}</p>" for state, causes in doubts.items() for cause in causes)
    if isinstance(target, Catalog):
        attributes = [target.attribute(name) for name in list(target.outputs)[:_MOST_ATTRIBUTES]]
        rows = [(a.name, "" if a.type.is_open else a.type, a.unit or "", a.description or "") for a in attributes]
        rows += [(f"and {len(target.outputs) - len(rows):,} more", "", "", "")] * (len(rows) < len(target.outputs))
        table = _table(("attribute", "type", "unit", "description"), rows)
        parts.append(_folded(f"{len(target.outputs):,} attributes", table, is_open=len(rows) <= 20))
    if target.parameter_values:
        parts.append(_table(("parameter", "value"), [(name, repr(v)) for name, v in target.parameter_values.items()]))
    if caveats := mentions(findings(target, None), _MOST_CAVEATS):
        parts.append(_table(("caveats that may touch it; caveats() counts their rows",), [(each,) for each in caveats]))
    if shares:
        parts.append(
            _table(("calculation", "stored"), [(step.definition.title, share) for step, share in shares.items()])
        )
    if 1 < len(steps) <= _MOST_DRAWN:
        notes: dict[Target, str] = {step: f"{share} stored" for step, share in shares.items()}
        parts.append(_folded("Lineage", Explanation((Graph.of("", target, notes, "p"),)).to_svg(), is_open=False))
    elif len(steps) > 1:
        latest = [(step.id[:12], step.label) for step in steps[-_MOST_ATTRIBUTES:]]
        parts.append(_folded("Lineage", _table(("id", "step"), latest), is_open=False))
    return f"<div>{''.join(parts)}</div>"


def refine_in_place(view: "View", title: str | None, style: Mapping[str, Any]) -> None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if getattr(shell, "kernel", None) is None:  # nowhere to show a picture
        print(repr(view))
        return
    display, shown, next_at = sys.modules["IPython"].display.display, None, 0.0
    with suppress(KeyboardInterrupt), view.frames() as frames:
        for frame in frames:
            if frame.exact or (started := time.monotonic()) >= next_at:
                picture = io.BytesIO()
                frame.figure(title, **style).savefig(
                    picture, format="png", dpi="figure", pil_kwargs={"compress_level": 1}
                )
                data = {"image/png": picture.getvalue(), "text/plain": f"{view!r}\n{frame}"}
                if shown:
                    shown.update(data, raw=True)
                else:
                    shown = display(data, raw=True, display_id=True)
                next_at = 0 if frame.exact else 3 * time.monotonic() - 2 * started  # drawing takes a third of the time


def _stored_share(storage: Storage, calculation: Calculate) -> str:
    if not isinstance(catalog := calculation.parent, Ingested) or catalog.attached:
        return "as needed"
    rows = min(stored_rows(storage.cache, calculation), catalog.rows)
    return f"{rows:,} of {catalog.rows:,} rows ({100 * rows // max(catalog.rows, 1)}%)"


def _table(heads: tuple[str, ...], rows: list[Any]) -> str:
    def line(cells: Any, tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}{_LEFT}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    # The classes keep a notebook from reading dollar signs as mathematics
    body = line(heads, "th") + "".join(line(row, "td") for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


def _folded(title: str, content: str, *, is_open: bool) -> str:
    return f"<details{' open' * is_open}><summary>{title}</summary>{content}</details>"
