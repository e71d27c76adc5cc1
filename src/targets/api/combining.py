"""From users' arguments to requests on several catalogs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from targets.api import ingesting, numbering
from targets.api.arguments import arcseconds
from targets.api.target import Target
from targets.api.tracing import keeping_caveats
from targets.errors import TargetsError
from targets.expressions.tree import Expr, Literal
from targets.model import graph
from targets.model.attached import Attached
from targets.model.basis import Basis
from targets.model.catalogs import Ingested
from targets.model.combined import EqualKeys, Nearby
from targets.model.populations import Population, population
from targets.model.views import Aggregate, first_ingested
from targets.planning import combining, subsets
from targets.planning.rebasing import rebased
from targets.planning.requests import Answer

if TYPE_CHECKING:
    from targets.api.handles import Catalog


def nearby(radius: Any, propagate: Any, include_self: Any) -> Nearby:
    for name, flag in (("propagate", propagate), ("include_self", include_self)):
        if not isinstance(flag, bool | np.bool_):
            raise TargetsError(f"{name} is True or False, not {flag!r}")
    return Nearby(arcseconds(radius), bool(propagate), bool(include_self))


def renaming(names: Any) -> combining.Rename:
    if not (
        isinstance(names, Mapping) and all(isinstance(each, str) and each.strip() for each in [*names, *names.values()])
    ):
        raise TargetsError(f"rename takes old and new names, as in {{'RAJ2000': 'ra'}}, not {names!r}")
    return combining.Rename(dict(names))


def node_of(other: Any, beside: "Catalog") -> graph.Catalog:
    if not (isinstance(other, Target) and isinstance(other._node, graph.Catalog)):
        cure = "; look a name up with store[name], or ingest a file" if isinstance(other, str) else ""
        raise TargetsError(f"a catalog is needed here, not {other!r:.200}{cure}")
    if other._session is not beside._session and not beside._session.storage.registry.holds(
        first_ingested(other._node)
    ):
        raise TargetsError(f"{other!r} is in another store; ingest both catalogs into one")
    return other._node


def match(left: "Catalog", other: Any, rule: Nearby | Any, prefix: str | None, how: str, find: str) -> Answer:
    """The rule is for positions, or else names the keys."""
    session, given, versions = left._session, node_of(other, left), dict[str, str]()
    ours, theirs = with_sources(left._node, left), with_sources(given, left)
    if not isinstance(rule, Nearby):
        on = (rule, rule) if isinstance(rule, str) else rule
        if not (isinstance(on, tuple | list) and len(on) == 2 and all(isinstance(each, str) for each in on)):
            raise TargetsError(
                f"on is a key's name, or this catalog's and the other's, as in ('id', 'objid'), not {rule!r}"
            )
        rule, versions = combining.keys(ours, theirs, (on[0], on[1]), session.storage.registry.definitions())
    assert isinstance(rule, Nearby | EqualKeys)
    prefix = _prefix(given, ours, session.storage.registry.first_name) if prefix is None else prefix
    answer = combining.matched(ours, theirs, rule, prefix, how, find)
    return replace(answer, request=answer.request | {"definitions": versions})


def several(catalogs: Any) -> list["Catalog"]:
    members = list(catalogs) if isinstance(catalogs, Iterable) and not isinstance(catalogs, str) else []
    if not members or not isinstance(getattr(members[0], "_node", None), graph.Catalog):
        raise TargetsError(f"concatenate takes a list of catalogs, as in [north, south], not {catalogs!r:.200}")
    return members


def concatenation(members: list["Catalog"]) -> Answer:
    return combining.concatenated([with_sources(node_of(each, members[0]), members[0]) for each in members])


def membership(other: Any, catalog: "Catalog") -> Expr:
    """The criterion, on a catalog, for being in another: from its lineage where that tells, else by its sources."""
    node, bottom = node_of(other, catalog), subsets.of_sources(catalog._node)
    below, executor = subsets.of_sources(node), catalog._session.executor
    if subsets.lifted(Literal(True), below, bottom):
        criterion = subsets.described(node, catalog._node) or numbering.picked(node, executor)
        return cast(Expr, subsets.lifted(criterion, below, bottom))
    if isinstance(bottom, Attached) and (stems := numbering.stemming(node, executor, bottom)):
        return stems
    if bottom.attached or not (isinstance(bottom, Ingested) and _segments(bottom) & _segments(below)):
        raise unrelated(catalog, other)
    return subsets.among(bottom, numbering.sources_of(node, executor, bottom))


def within(catalog: "Catalog", other: Any) -> Answer:
    return keeping_caveats(subsets.within(catalog._node, membership(other, catalog), "Within"), catalog, other)


def difference(catalog: "Catalog", other: Any) -> Answer:
    return keeping_caveats(subsets.without(catalog._node, membership(other, catalog)), catalog, other)


def union(first: "Catalog", second: Any) -> Answer:
    ours, theirs = population(first._node), population(node_of(second, first))
    if not first.shares_sources_with(second):
        raise unrelated(first, second)
    if not _segments(theirs) <= _segments(ours):
        raise TargetsError("the other selection is of a later version of the catalog; put that one first")
    united = subsets.united(first._node, ours, (membership(first, first), membership(second, first)))
    return keeping_caveats(united, first, second)


SET_OPERATIONS: dict[str, Callable[..., Answer]] = {"within": within, "difference": difference, "union": union}


def unrelated(first: Any, second: Any) -> TargetsError:
    cure = "; to compare two catalogs, use crossmatch or join" * isinstance(second, Target)
    return TargetsError(f"{first!r} and {second!r:.200} are not selections of one ingested catalog{cure}")


def _segments(bottom: Population) -> set[str]:
    return {part.segment.id for part in bottom.parts}


def as_catalog(table: Any, beside: "Catalog") -> Any:
    """A table in memory is ingested."""
    from targets.api.handles import Catalog

    if isinstance(table, Target | str):
        return table
    if type(table).__name__ == "SkyCoord":
        from astropy.table import Table

        table = Table({"position": table.reshape(-1)})
    return Catalog(
        beside._session, ingesting.ingest(beside._session.storage, table, None, ingesting.Request()), Basis()
    )


def with_sources(node: graph.Catalog, beside: "Catalog") -> graph.Catalog:
    """An aggregate's groups are stored as a small catalog first."""
    if not isinstance(bottom := population(node), Aggregate):
        return node
    if bottom.is_volatile:
        raise TargetsError("these groups are of a table that may change; combine a copy: store.ingest(groups)")
    assert beside._session.executor.materialise
    return rebased(node, {bottom: beside._session.executor.materialise(bottom)})


def _prefix(right: graph.Catalog, left: graph.Catalog, first_name: Callable[[str], str | None]) -> str:
    """From the name of the catalog that it was selected from; else from the nearest name above that."""
    steps = graph.ancestry(right)
    name = next(filter(None, (first_name(step.id) for step in steps)), "right")
    prefixes = (f"{name}{count if count > 1 else ''}_" for count in range(1, 100))
    return next(each for each in prefixes if not any(each + own in left.outputs for own in right.outputs))
