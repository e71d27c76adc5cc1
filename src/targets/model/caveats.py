"""The step that ties a message to some values or rows. It changes neither, so the planner drops it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from targets.errors import TargetsError
from targets.expressions.binding import require_condition
from targets.expressions.text import render
from targets.expressions.tree import Expr
from targets.memo import cached_property
from targets.model.graph import Catalog, Target, dependencies_first
from targets.model.identity import digest, record
from targets.model.parameters import Value

MOST_CHARACTERS = 1000


@record
@dataclass(frozen=True, eq=False)
class Caveat(Catalog):
    """On those of the parent's sources that pass the criterion."""

    parent: Catalog
    message: str
    subject: Expr | None = None  # an attribute; None: the rows as a whole
    criterion: Expr | None = None

    def __post_init__(self) -> None:
        if self.criterion:
            require_condition(self.criterion)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return tuple(filter(None, (self.subject, self.criterion)))

    def with_expressions(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(
            self, subject=self.subject and change(self.subject), criterion=self.criterion and change(self.criterion)
        )

    @cached_property
    def parameter_values(self) -> dict[str, Value]:
        """Its own do not pass on, or it would change what later pulls calculate."""
        return self._inherited("parameter_values")

    @property
    def label(self) -> str:
        where = f" where {render(self.criterion)}" if self.criterion else ""
        return f"caveat on {render(self.subject) if self.subject else 'rows'}{where}: {self.message}"


@record
@dataclass(frozen=True, eq=False)
class LeftOut(Caveat):
    """On rows that a copy lacks, and that might have belonged in it."""

    rows: int | None = None  # at most, if that is known

    @property
    def label(self) -> str:
        return f"caveat on rows left out: {self.message}"


def checked_message(message: object) -> str:
    """On one line."""
    if not isinstance(message, str) or not message.strip():
        raise TargetsError(f"a caveat's message is text, such as 'beyond the calibrated range', not {message!r:.200}")
    if len(message) > MOST_CHARACTERS:
        raise TargetsError(f"a caveat's message may have {MOST_CHARACTERS:,} characters; link to the rest")
    return " ".join(message.encode(errors="replace").decode().replace("\0", " ").split())


def without_caveats(target: Target) -> Target:
    """What lies beneath those at its top."""
    while isinstance(target, Caveat):
        target = target.parent
    return target


def plain_id(target: Target) -> str:
    """The id that it would have with no caveat anywhere beneath it. Values are filed under this one."""
    for step in dependencies_first(target, lambda each: "_plain_id" in vars(each)):
        # Equal Targets are visited once, so a dependency may be a twin of the one that was
        below = {each.id: plain_id(each) for each in step.dependencies if not step.is_settled}
        document = step.document
        for own, plain in below.items():
            document = document.replace(f'{{"target":"{own}"}}', f'{{"target":"{plain}"}}')
        plain = step.id if document == step.document else digest(document)
        vars(step)["_plain_id"] = below[step.parent.id] if isinstance(step, Caveat) else plain
    return str(vars(target)["_plain_id"])
