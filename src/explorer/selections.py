"""From what is chosen on a page to Targets, and to the Python that makes them."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from explorer.catalogs import Catalogs
from explorer.messages import Brush, Choice, Span
from targets import Catalog, Description, Ingestion, TargetsError

_TURN = 360


class Selection:
    """The sources that pass the criterion and lie in all the brushes."""

    def __init__(self, catalogs: Catalogs, choice: Choice) -> None:
        self.choice, self.opened, self._catalogs = choice, catalogs.find(choice.catalog), catalogs
        self._parameters = catalogs.parameters(choice.parameters)
        typed = choice.where.strip()
        if typed:
            self.describe(typed)  # alone, so that a message about it counts the characters that were typed
        parts = [part for brush in choice.brushes for part in self._criteria(brush)]
        self.where = " AND ".join([f"({typed})" if parts else typed] * bool(typed) + parts)
        held = self.opened.parameters if isinstance(self.opened, Catalog) else {}
        # Those that the catalog was itself selected or derived with
        given = self._parameters.items()
        self._changed = {name: value for name, value in given if not np.array_equal(held.get(name, value), value)}

    @property
    def catalog(self) -> Catalog:
        if isinstance(self.opened, Ingestion):
            raise TargetsError("the file is still being ingested; this works once it is in")
        return self.opened

    def describe(self, text: str) -> Description:
        return self.opened.describe(text, self._parameters)

    def viewed(self, texts: Iterable[str]) -> tuple[Catalog | Ingestion, dict[str, Any]]:
        """What to ask for a view of these expressions, and the arguments that make it one of the selection."""
        start = self._start(save=False) if self._changed else self.opened
        return start, {"where": self.where, "parameters": self._taken([self.where, *texts]), "save": False}

    def pull(self, order_by: str | None = None, limit: int | None = None, *, save: bool = False) -> Catalog:
        parameters = self._taken([self.where, *self._added, (order_by or "").removesuffix(" DESC")])
        attributes = [*self.catalog.attributes, *self._entries(self._added)] if self._added else None
        return self._start(save).pull(attributes, self.where, parameters, order_by, limit, save)

    def widened(self, sources: Catalog) -> Catalog:
        """Some of its sources, with the chosen columns before their own."""
        added = [text for text in dict.fromkeys(self.choice.columns) if text not in sources.attributes]
        own = sorted(sources.attributes, key=lambda name: name not in self._added)
        return sources.pull([*self._entries(added), *own], parameters=self._taken(added), save=False)

    def python(self) -> str:
        start = f"store[{self.choice.catalog!r}]"
        if self._changed:
            start += f".with_parameters(**{self._written(self._changed)})"
        arguments = [f"[*catalog.attributes, {', '.join(map(repr, self._entries(self._added)))}]"] * bool(self._added)
        arguments += [f"where={self.where!r}"] * bool(self.where)
        arguments += (
            [f"parameters={self._written(taken)}"] if (taken := self._taken([self.where, *self._added])) else []
        )
        pull = "catalog.pull(\n" + "".join(f"    {each},\n" for each in arguments) + ")" if arguments else "catalog"
        folder = str(self._catalogs.store.folder)
        return f"import targets\n\nstore = targets.open({folder!r})\ncatalog = {start}\nselection = {pull}\n"

    def _written(self, parameters: Iterable[str]) -> str:
        return self._catalogs.python({name: self.choice.parameters[name] for name in parameters})

    @property
    def _added(self) -> list[str]:
        return [text for text in dict.fromkeys(self.choice.columns) if text not in self.opened.attributes]

    def _entries(self, texts: list[str]) -> list[str]:
        """An expression is named by its own text."""
        named = ((text, text.replace('"', '""')) for text in texts)
        return [f'{text} AS "{name}"' if self.describe(text).term.startswith("(") else text for text, name in named]

    def _start(self, save: bool) -> Catalog:
        if not self._changed:
            return self.catalog
        # What is made from a saved Target by with_parameters is saved too
        start = self.catalog if save else self.catalog.pull(where="TRUE", save=False)
        return start.with_parameters(**self._changed)

    def _taken(self, texts: Iterable[str]) -> dict[str, Any]:
        """The page's parameters are for all its panels, and a request refuses those that it has no use for."""
        if not (given := self._parameters):
            return {}
        taken = {name for text in filter(None, texts) for name in self.describe(text).parameters}
        return {name: value for name, value in given.items() if name in taken}

    def _criteria(self, brush: Brush) -> list[str]:
        parts = [f"cone({', '.join(map(_number, brush.cone))})"] if brush.cone else []
        parts += [_between(self.describe(span.of).term, span) for span in brush.spans]
        return parts + ([_among(self.describe(brush.of).term, brush.values)] if brush.of else [])


def _between(term: str, span: Span) -> str:
    """On an axis that wraps, a catalog may have the longitudes in another turn."""
    turns = range(1)
    if span.wraps and 0 <= span.high - span.low <= _TURN:
        turns = range(math.ceil((-_TURN / 2 - span.high) / _TURN), math.floor((_TURN - span.low) / _TURN) + 1)
    ends = ((round(end + turn * _TURN, 12) if turn else end for end in (span.low, span.high)) for turn in turns)
    return _either([f"{term} BETWEEN {_number(low)} AND {_number(high)}" for low, high in ends])


def _among(term: str, values: list[str | None]) -> str:
    texts = ["'" + value.replace("'", "''") + "'" for value in values if value is not None]
    return _either([f"{term} IN ({', '.join(texts)})"] * bool(texts) + [f"{term} IS NULL"] * (None in values))


def _either(parts: list[str]) -> str:
    return f"({' OR '.join(parts)})" if len(parts) > 1 else parts[0] if parts else "FALSE"


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")
