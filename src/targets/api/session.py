"""The way from a request to a saved Target, shared by a store and its handles."""

from contextlib import suppress
from typing import Any

from targets.api.aggregates import materialiser
from targets.api.values import stored_values
from targets.errors import TargetsError, warn
from targets.execution.executor import executor_for
from targets.execution.survey import survey
from targets.expressions.tree import Name
from targets.model.basis import Basis
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested, Select
from targets.model.definitions import Definition
from targets.model.graph import Catalog, Target, ancestry, dependencies_first
from targets.model.parameters import PlainPath, Required, Value
from targets.model.populations import population
from targets.model.views import Aggregate, Reducing
from targets.planning import planner, requests
from targets.planning.discovery import Discovery
from targets.planning.explanation import Explanation, Graph
from targets.planning.standing import Standing
from targets.planning.transient import Matching, Partial, Stored
from targets.storage.folder import Storage
from targets.storage.history import author


class Session:
    def __init__(self, storage: Storage, broker: str | None) -> None:
        self.storage, self.executor = storage, executor_for(storage, broker)
        self.executor.materialise = materialiser(self.executor)
        self.executor.fetcher.convert = _converted
        self.namings: dict[str, str] = {}  # the id that this program last gave each name
        self.address = storage.folder, storage.database_url, broker  # for another process to open it by

    def ask(self, request: requests.Request, catalog: Catalog, parameters: Any, save: bool) -> Any:
        return self.keep(self.answer(request, catalog, parameters), save)

    def answer(self, request: requests.Request, catalog: Catalog, parameters: Any) -> requests.Answer:
        definitions = self.storage.registry.definitions()
        given = {} if parameters is None else stored_values(parameters, self.storage.blobs)
        answer = requests.answer(request, catalog, definitions, given)
        if paths := {name: parameters[name] for name, value in given.items() if isinstance(value, str | PlainPath)}:
            # Only now is it known who takes them, and so whether they stand for data files
            settled = given | stored_values(paths, self.storage.blobs, _definitions_in(answer.target))
            answer = answer if settled == given else requests.answer(request, catalog, definitions, settled)
        return answer

    def answer_again(self, target: Target, parameters: dict[str, Any]) -> requests.Answer:
        return requests.with_parameters(target, stored_values(parameters, self.storage.blobs, _definitions_in(target)))

    def derivable(self, catalog: Catalog) -> list[str]:
        definitions = self.storage.registry.definitions()
        open_ended: dict[str, Value] = {
            name: None for each in definitions.values() for name, value in each.defaults if value == Required()
        }
        open_ended["distance_from"] = "redshift" if "redshift" in population(catalog).roles else "parallax"
        found, standing = [], Standing(self.storage.registry)
        for name in Discovery(catalog, definitions, {}).names():
            with suppress(TargetsError):
                (discovery := Discovery(catalog, definitions, open_ended)).resolve(Name(name))
                standing.require_valid(discovery.versions.values())
                found.append(name)
        return [name for name in found if name not in catalog.outputs]

    def explain(self, target: Target, request: Select, passes: bool, keep_order: bool) -> Explanation:
        made, title = target, "Transient graph (processed, then thrown away)"
        while isinstance(bottom := ancestry(request)[0], Aggregate):  # the work is in making that
            from targets.views.framing import rows_in_view  # it loads Numba

            made, request, keep_order = bottom, rows_in_view(bottom), False
        at_source = self._at_source(made) if bottom.attached and isinstance(made, Reducing) else []
        if bottom.attached:
            request = self.executor.fetcher.settled(request, None)[0]
        *stages, (_, transient) = planner.stages(request, self.executor.context(keep_order=keep_order))
        counts = {} if bottom.attached else survey(self.executor, transient)
        notes: dict[Target, str] = {
            step: "to be matched" for step in dependencies_first(transient) if isinstance(step, Matching)
        }
        for step, count in counts.items():
            notes[step] = f"{count} missing" if isinstance(step, Partial) else str(count)
        saved = {each: each.id[:12] for each in dependencies_first(target)}
        for stored in (step for step in counts if isinstance(step, Stored)):
            total = f" of {below.rows:,}" if isinstance(below := stored.calculation.parent, Ingested) else ""
            saved[stored.calculation] = f"{stored.calculation.id[:12]}, {counts[stored].rows:,}{total} rows stored"
        for view in (each for each in saved if isinstance(each, Reducing)):
            saved[view] += ", stored" * self._is_kept(view)
        between = (Graph.of(f"After {name}", graph, {}, "s") for name, graph in stages if passes and not at_source)
        return Explanation(
            (
                Graph.of("Persistent graph (saved for reuse)", target, saved, "p"),
                *between,
                Graph.in_turn(title, at_source, "t") if at_source else Graph.of(title, transient, notes, "t"),
            )
        )

    def _at_source(self, view: Reducing) -> list[str]:
        from targets.views.delegating import Delegation

        return Delegation(view, self.executor).steps()

    def _is_kept(self, view: Reducing) -> bool:
        from targets.views.keeping import Keeper

        return Keeper(view, self.storage).is_stored()

    def standing(self) -> Standing:
        """As the request under way found it."""
        return Standing(self.storage.registry, self.storage.registry.history.present(lately=True))

    def _vet(self, request: dict[str, Any]) -> None:
        """Refuse what is invalid, and say whose a colleague's definition is."""
        standing, used = self.standing(), request.get("definitions", {})
        start = [] if "Edit" in request else [request.get("from", "")]  # an edit may be the cure
        standing.require_valid([*start, *used.values()])
        for name, id in used.items():
            current, who = standing.present.defined.get(name, (None, None))
            if current == id and who and who != author() and self.storage.registry.history.introduce(id):
                warn(f"this uses {who}'s definition of {name!r}, {standing.present.versions(name, 'definition')[-1]}")

    def keep(self, answer: requests.Answer, save: bool, basis: Basis | None = None) -> Any:
        self._vet(answer.request)
        for note in answer.notes:
            warn(note)
        if save and basis:
            self.storage.registry.save([*basis.held(), answer.target], answer.request | {"basis": basis.encoded()})
        elif save:
            self.storage.registry.save([answer.target], answer.request)
        else:
            self.storage.registry.save(t for t in dependencies_first(answer.target) if isinstance(t, Calculate))
        return answer.target


def _converted(*given: Any) -> Any:
    from targets.ingest.attaching import converted  # it loads the file formats

    return converted(*given)


def _definitions_in(target: Target) -> list[Definition]:
    return [each.definition for each in dependencies_first(target) if isinstance(each, Calculate)]
