"""Asking for a caveat."""

from dataclasses import dataclass

from targets.expressions.parser import parse
from targets.expressions.tree import Name
from targets.model.caveats import Caveat
from targets.model.graph import Catalog, Target
from targets.planning.discovery import Discovery


@dataclass(frozen=True)
class AddCaveat:
    attributes: tuple[str, ...]  # none: the rows as a whole
    where: str | None
    message: str

    def build(self, catalog: Catalog, discovery: Discovery) -> list[Target]:
        is_blank = self.where is None or (isinstance(self.where, str) and not self.where.strip())
        criterion = None if is_blank else discovery.bind(parse(self.where or ""))
        steps: list[Target] = []
        for subject in [discovery.resolve(Name(name)) for name in self.attributes] or [None]:  # type: ignore[list-item]
            steps.append(catalog := Caveat(catalog, self.message, subject, criterion))
        return steps
