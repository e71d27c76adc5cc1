"""The tree that `why` gives: as text, as HTML and as plain data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from typing import Any

_MOST_EXACT = 2**53  # of the integers in JSON that every reader keeps
_MOST_ELEMENTS, _MOST_CHARACTERS = 8, 200


@dataclass
class Account:
    """How one value came to be.

    `kind` is ingested, attached, converted, edit, formula, calculator, match, concatenation or aggregate; or else
    constant, unread (a branch that was not taken), repeated (it is told earlier) or cut (the tree is too deep).
    """

    attribute: str
    value: Any
    unit: str | None
    kind: str
    how: str  # in words
    details: dict[str, Any] = field(default_factory=dict)  # the same facts, for programs
    inputs: list["Account"] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)  # all that touch the value, those on its inputs too
    row_caveats: list[str] = field(default_factory=list)  # at the top: on the row's being there, or its place

    def walk(self) -> Iterator["Account"]:
        """Itself and all beneath it."""
        yield self
        for each in self.inputs:
            yield from each.walk()

    def as_dict(self) -> dict[str, Any]:
        """For JSON. Infinities, and integers that a float64 would round, are text."""
        own = {name: _plain(value) for name, value in vars(self).items() if name != "inputs"}
        return own | {"text": self._headline, "inputs": [each.as_dict() for each in self.inputs]}

    def __str__(self) -> str:
        return "\n".join(self._lines())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        # The classes keep a notebook from reading dollar signs as mathematics
        return f'<div class="tex2jax_ignore mathjax_ignore">{self._html()}</div>'

    @property
    def _headline(self) -> str:
        if self.kind == "unread":
            return self.attribute
        return f"{self.attribute} = {shown(self.value)}" + f" {self.unit}" * bool(self.unit and self.value is not None)

    @property
    def _notes(self) -> list[str]:
        """A caveat is told where it arises."""
        below = {message for each in self.inputs for message in each.caveats} | {self.details.get("reason")}
        own = [f"caveat: {message}" for message in self.caveats if message not in below and self.kind != "repeated"]
        return [self.how, *own, *(f"caveat on the row: {message}" for message in self.row_caveats)]

    def _lines(self) -> list[str]:
        lines = [self._headline, *(("| " if self.inputs else "  ") + note for note in self._notes)]
        lines = ["".join(each if each.isprintable() else " " for each in line) for line in lines]
        for each in self.inputs:
            first, *rest = each._lines()
            lines += [f"+- {first}", *(("   " if each is self.inputs[-1] else "|  ") + line for line in rest)]
        return lines

    def _html(self) -> str:
        notes = "".join(f"<div>{escape(note)}</div>" for note in self._notes)
        below = f'<div style="margin-left: 1.5em">{notes}{"".join(each._html() for each in self.inputs)}</div>'
        return f"<details open><summary><b>{escape(self._headline)}</b></summary>{below}</details>"


def shown(value: Any) -> str:
    if isinstance(value, list):
        return "[" + ", ".join([*map(shown, value[:_MOST_ELEMENTS]), *["..."] * (len(value) > _MOST_ELEMENTS)]) + "]"
    if isinstance(value, str):
        return repr(value[:_MOST_CHARACTERS]) + "..." * (len(value) > _MOST_CHARACTERS)
    return "null" if value is None else repr(value)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, int | float):
        is_safe = math.isfinite(value) if isinstance(value, float) else abs(value) < _MOST_EXACT
        return value if is_safe else str(value)
    return None if value is None else str(value)
