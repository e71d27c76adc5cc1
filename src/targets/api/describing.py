"""What an attribute or expression is, before any of it is processed."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from targets.api.session import Session
from targets.api.values import stored_values
from targets.errors import TargetsError
from targets.execution.survey import stored_rows
from targets.expressions.parser import parse
from targets.expressions.tree import Name
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested
from targets.model.definitions import Definition
from targets.model.graph import Catalog, dependencies_first, describe, owners, parameters_of
from targets.model.parameters import Value
from targets.planning import builtins
from targets.planning.discovery import Discovery
from targets.views.magnitudes import is_magnitude


class Description:
    """Of an attribute or expression on one catalog."""

    def __init__(self, session: Session, discovery: Discovery, text: str) -> None:
        self._session, self._expr = session, discovery.bind_text(text)
        self._is_name = discovery.knows(Name(text))
        attribute = describe(text, self._expr)
        self.name, self.type, self.unit = text, attribute.type, attribute.unit
        self.ucd, self.description = attribute.ucd, attribute.description
        self.parameters: dict[str, Any] = parameters_of([self._expr])  # those that it takes, with their values

    @property
    def term(self) -> str:
        """As it is written within a longer expression: quoted or bracketed where it must be."""
        with suppress(TargetsError):
            if isinstance(parsed := parse(self.name), Name) and (parsed.text == self.name or not self._is_name):
                return self.name.strip()
        return '"' + self.name.replace('"', '""') + '"' if self._is_name else f"({self.name})"

    @property
    def is_magnitude(self) -> bool:
        return is_magnitude(self._expr)

    @property
    def computed(self) -> float | None:
        """The share of the ingested rows for which it needs no calculator any more; None if it never does."""
        steps = (step for owner in owners([self._expr]) for step in dependencies_first(owner))
        shares = [
            min(stored_rows(self._session.storage.cache, step) / step.parent.rows, 1)
            for step in steps
            if isinstance(step, Calculate) and step.costly and isinstance(step.parent, Ingested) and step.parent.rows
        ]
        return min(shares, default=None)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.type}{f' [{self.unit}]' if self.unit else ''}>"


class Describable:
    _session: Session

    def describe(self, text: str, parameters: Mapping[str, Any] | None = None) -> Description:
        """An attribute or expression: its type, unit and parameters, and the share that is computed.

        Nothing is processed or saved, and parameters that it does not take are passed over.
        """
        return Description(self._session, Discovery(self._described, *self._setting(parameters)), text)

    def describe_all(self, parameters: Mapping[str, Any] | None = None) -> dict[str, Description]:
        """Its own attributes, and then all that can be derived under these parameters, absolute magnitudes too."""
        catalog, setting, found = self._described, self._setting(parameters), dict[str, Description]()

        def add(name: str) -> None:
            with suppress(TargetsError):
                found[name] = Description(self._session, Discovery(catalog, *setting), name)

        for name in dict.fromkeys([*catalog.outputs, *Discovery(catalog, *setting).names()]):
            add(name)
        for each in list(found.values()) if "distance_modulus" in found else ():
            if each.is_magnitude and each.ucd != "phys.magAbs":
                add(builtins.ABSOLUTE + each.name)
        return found

    @property
    def _described(self) -> Catalog:
        raise NotImplementedError

    def _setting(self, parameters: Mapping[str, Any] | None) -> tuple[Mapping[str, Definition], dict[str, Value]]:
        storage = self._session.storage
        return storage.registry.definitions(), stored_values(parameters or {}, storage.blobs)
