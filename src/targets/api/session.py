"""The way from a request to a saved Target, shared by a store and its handles."""

from contextlib import suppress
from typing import Any

from targets.api.values import stored_values
from targets.errors import TargetsError, warn
from targets.execution.executor import executor_for
from targets.execution.survey import survey
from targets.expressions.tree import Name
from targets.model.calculations import Calculate
from targets.model.catalogs import Select, population
from targets.model.definitions import Definition
from targets.model.graph import Catalog, Target, dependencies_first
from targets.model.parameters import PlainPath, Required, Value
from targets.planning import planner, requests
from targets.planning.discovery import Discovery
from targets.planning.explanation import Explanation, Graph
from targets.planning.transient import Partial, Stored
from targets.storage.folder import Storage


class Session:
    def __init__(self, storage: Storage, broker: str | None) -> None:
        self.storage, self.executor = storage, executor_for(storage, broker)
        self.address = storage.folder, storage.database_url, broker  # for another process to open it by

    def ask(self, request: requests.Pull | requests.DensityMap, catalog: Catalog, parameters: Any, save: bool) -> Any:
        definitions = self.storage.registry.definitions()
        given = {} if parameters is None else stored_values(parameters, self.storage.blobs)
        answer = requests.answer(request, catalog, definitions, given)
        if paths := {name: parameters[name] for name, value in given.items() if isinstance(value, str | PlainPath)}:
            # Only now is it known who takes them, and so whether they stand for data files
            settled = given | stored_values(paths, self.storage.blobs, _definitions_in(answer.target))
            answer = answer if settled == given else requests.answer(request, catalog, definitions, settled)
        return self._keep(answer, save)

    def with_parameters(self, target: Target, parameters: dict[str, Any]) -> Any:
        answer = requests.with_parameters(
            target, stored_values(parameters, self.storage.blobs, _definitions_in(target))
        )
        return self._keep(answer, self.storage.registry.holds(target))

    def derivable(self, catalog: Catalog) -> list[str]:
        definitions = self.storage.registry.definitions()
        open_ended: dict[str, Value] = {
            name: None for each in definitions.values() for name, value in each.defaults if value == Required()
        }
        open_ended["distance_from"] = "redshift" if "redshift" in population(catalog).roles else "parallax"
        found = []
        for name in Discovery(catalog, definitions, {}).names():
            with suppress(TargetsError):
                Discovery(catalog, definitions, open_ended).resolve(Name(name))
                found.append(name)
        return [name for name in found if name not in catalog.outputs]

    def explain(self, target: Target, request: Select, passes: bool, keep_order: bool) -> Explanation:
        *stages, (_, transient) = planner.stages(request, self.executor.context(keep_order=keep_order))
        counts, total = survey(self.executor, transient), population(target).rows
        notes: dict[Target, str] = {}
        for step, count in counts.items():
            notes[step] = f"{count} missing" if isinstance(step, Partial) else str(count)
        saved = {each: each.id[:12] for each in dependencies_first(target)}
        for stored in (step for step in counts if isinstance(step, Stored)):
            saved[stored.calculation] = (
                f"{stored.calculation.id[:12]}, {counts[stored].rows:,} of {total:,} rows stored"
            )
        between = (Graph.of(f"After {name}", graph, {}, "s") for name, graph in stages if passes)
        return Explanation(
            (
                Graph.of("Persistent graph (saved for reuse)", target, saved, "p"),
                *between,
                Graph.of("Transient graph (processed, then thrown away)", transient, notes, "t"),
            )
        )

    def _keep(self, answer: requests.Answer, save: bool) -> Any:
        for note in answer.notes:
            warn(note)
        if save:
            self.storage.registry.save([answer.target], answer.request)
        else:
            self.storage.registry.save(t for t in dependencies_first(answer.target) if isinstance(t, Calculate))
        return answer.target


def _definitions_in(target: Target) -> list[Definition]:
    return [each.definition for each in dependencies_first(target) if isinstance(each, Calculate)]
