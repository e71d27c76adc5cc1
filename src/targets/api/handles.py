"""Catalogs, as users hold them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from targets.api import arguments, combining, editing, numbering, tracing
from targets.api.aggregates import aggregated
from targets.api.criteria import criterion_text
from targets.api.ingesting import IngestReport
from targets.api.session import Session
from targets.api.target import Target
from targets.api.viewing import Viewable
from targets.api.views import View
from targets.columns import Array, Attribute
from targets.errors import TargetsError
from targets.execution.executor import everything
from targets.execution.pieces import Report
from targets.memo import cached_property
from targets.model import graph
from targets.model.basis import Basis, Operand
from targets.model.caveats import Caveat, without_caveats
from targets.model.populations import population
from targets.model.views import Aggregate, Reducing, first_ingested
from targets.planning import requests, revising, subsets
from targets.planning.explanation import Explanation
from targets.planning.relations import relation
from targets.planning.view_requests import Group, Reduce

if TYPE_CHECKING:
    import astropy.table

    from targets.tracing.accounts import Account

_NO_VALUE: Any = object()


class Catalog(Target[graph.Catalog], Viewable):
    """Sources with attributes."""

    _where: str | None = None  # as typed; the store keeps it only for a saved Target

    @property
    def attributes(self) -> list[str]:
        return list(self._node.outputs)

    @property
    def schema(self) -> dict[str, Attribute]:
        """Each attribute's type, unit, UCD and description."""
        return {name: self._node.attribute(name) for name in self._node.outputs}

    @property
    def roles(self) -> dict[str, str]:
        """The column that has each role."""
        return dict(population(self._node).roles)

    @property
    def derivable(self) -> list[str]:
        """What else can be pulled: roles, ancestors' attributes, and definitions whose inputs are here."""
        return self._session.derivable(self._node)

    @property
    def report(self) -> IngestReport:
        """Of the ingest that its sources come from."""
        return IngestReport.of(first_ingested(self._node))

    @property
    def criterion(self) -> str | None:
        """The `where` of the pull that made it; None if that had none, or no pull made it."""
        return criterion_text(self._node, self._session.storage.registry, self._where)

    def pull(
        self,
        attributes: str | Iterable[str] | None = None,
        where: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        order_by: str | Iterable[str] | None = None,
        limit: int | None = None,
        save: bool = True,
    ) -> "Catalog":
        """These attributes of the sources that pass a criterion. Nothing is processed yet.

        An attribute is a name or `expression AS name`; an order is an expression, with DESC after it to reverse it.
        """
        names = None if attributes is None else arguments.texts(attributes, "attributes")
        if names == ():
            raise TargetsError("attributes is empty; name some, or pass None for the catalog's own")
        keys = () if order_by is None else arguments.texts(order_by, "order_by")
        request = requests.Pull(names, where, keys, arguments.whole(limit))
        return self._subset(self._session.answer(request, self._node, parameters), save)._typed(where)

    def with_criterion(self, text: str) -> "Catalog":
        """The same pull with this criterion in place of its own; "" for none."""
        registry = self._session.storage.registry
        answer = revising.with_criterion(self._node, text, registry.definitions())
        return self._subset(answer, registry.holds(self._node))._typed(text)

    def take(self, rows: Iterable[int], save: bool = True) -> "Catalog":
        """The sources in these rows of its result, counted from 0. Each comes once, in this catalog's order."""
        picked = numbering.picked(self._node, self._session.executor, [None] if rows is None else rows)
        return self._subset(subsets.within(self._node, picked, "Pick"), save)

    def within(self, region: Any, save: bool = True) -> "Catalog":
        """Its sources in a MOC (a FITS file's path, its bytes, or a mocpy.MOC), or in another selection."""
        if isinstance(region, Target):
            return self._combined(combining.within(self, region), "within", [region], save)
        from targets.formats.moc import read_moc

        return self._subset(subsets.covered(self._node, read_moc(region)), save)

    def sample(self, fraction: float, seed: int = 0, save: bool = True) -> "Catalog":
        """Each source with this chance. For one seed, a larger sample holds the smaller ones."""
        return self._subset(subsets.sampled(self._node, fraction, arguments.whole(seed)), save)

    def union(self, other: "Catalog", save: bool = True) -> "Catalog":
        """The sources that are in either selection of one catalog, in sky order and with this one's attributes."""
        return self._combined(combining.union(self, other), "union", [other], save)

    def difference(self, other: "Catalog", save: bool = True) -> "Catalog":
        """Its sources that are not in the other."""
        return self._combined(combining.difference(self, other), "difference", [other], save)

    __and__, __or__, __sub__ = within, union, difference

    def relation(self, other: "Catalog") -> str:
        """What lineage alone proves of its sources and the other's: equal, subset, superset, disjoint or unknown."""
        return relation(self._node, combining.node_of(other, self))

    def rename(self, names: Mapping[str, str], save: bool = True) -> "Catalog":
        """With new names for some attributes. The values that are stored stay of use."""
        return self._subset(self._session.answer(combining.renaming(names), self._node, None), save)

    def crossmatch(
        self,
        other: Any,
        radius_arcsec: float = 1.0,
        how: str = "inner",
        find: str = "nearest",
        prefix: str | None = None,
        propagate: bool = False,
        *,
        include_self: bool = False,
        save: bool = True,
    ) -> "Catalog":
        """Its sources with their partners in another catalog, a table or a SkyCoord. Nothing is matched yet.

        `how` is inner, left, anti or outer, and `find` is nearest, all or mutual. The other's attributes get the
        prefix. With `propagate`, sources are first moved by their proper motions to the other side's epoch.
        """
        rule, other = combining.nearby(radius_arcsec, propagate, include_self), combining.as_catalog(other, self)
        return self._combined(combining.match(self, other, rule, prefix, how, find), "combine", [other], save)

    def join(
        self, other: Any, on: str | tuple[str, str], how: str = "inner", prefix: str | None = None, save: bool = True
    ) -> "Catalog":
        """A row for each pair with equal keys. `on` is the key of both, or this catalog's and then the other's."""
        other = combining.as_catalog(other, self)
        return self._combined(combining.match(self, other, on, prefix, how, "all"), "combine", [other], save)

    def edit(
        self, attribute: str | Mapping[str, Any], value: Any = _NO_VALUE, where: str | None = None, reason: str = ""
    ) -> "Catalog":
        """A new catalog, in which an attribute has another value for the rows of a criterion. This one stays as it is.

        A value is an expression, a number, or None. For several attributes at once, pass a dict and no value.
        """
        if isinstance(attribute, Mapping) != (value is _NO_VALUE) or not attribute:
            raise TargetsError("give an attribute and its new value, as in edit('Z', 0.131, ...), or a dict of them")
        change = editing.Change(attribute if isinstance(attribute, Mapping) else {attribute: value}, where, reason)
        return self._corrected(change)

    def drop(self, where: str, reason: str = "") -> "Catalog":
        """A new catalog without the rows of a criterion. Unlike a selection, it hides them from every calculator."""
        return self._corrected(editing.Change({}, where, reason))

    def shares_sources_with(self, other: object) -> bool:
        """Whether both come from one ingested catalog, so that they may have sources in common."""
        return isinstance(other, Catalog) and numbering.share_sources(self._node, other._node)

    def rows_of(self, other: "Catalog") -> Array:
        """The numbers of the rows of its result whose sources are in the other too, in ascending order."""
        if not self.shares_sources_with(other):
            raise combining.unrelated(self, other)
        if population(self._node).attached:
            return numbering.rows_passing(self._node, self._session.executor, combining.membership(other, self))
        sources = numbering.sources_of(other._node, other._session.executor, population(self._node))
        return numbering.rows_with(self._node, self._session.executor, sources)

    def row_keys(self) -> Array | None:
        """If its rows may change, as an attached table's do, a number for the source that is now in each; else None."""
        return numbering.row_keys(self._node, self._executor)

    def aggregate(
        self,
        reductions: str | Iterable[str] | Mapping[str, str],
        by: str | Iterable[str] | None = None,
        where: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        save: bool = True,
    ) -> "Catalog":
        """A catalog with a row for each group, in the groups' order, or one row for all the sources.

        `reductions` maps names to such as "count(*)", "median(mag)" or "quantile(z, 0.9)".
        """
        request = Group(arguments.reductions(reductions), where, () if by is None else arguments.texts(by, "by"))
        return self._derived(Groups, self._session.answer(request, self._node, parameters), save)

    def caveat(
        self,
        attribute: str | Iterable[str] | None = None,
        where: str | None = None,
        message: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        save: bool = True,
    ) -> "Catalog":
        """The same catalog, with a message tied to an attribute's values, or to whole rows, where a criterion holds."""
        request = tracing.request(attribute, where, message)
        return self._subset(self._session.answer(request, self._node, parameters), save)

    def caveat_flags(self) -> "astropy.table.Table":
        """For each row of its result and each attribute, whether a caveat may touch the value.

        The last column, "(rows)", says so of the row's being there, and of its place in the order.
        """
        return tracing.flags(self)

    def why(self, row: int, attribute: str) -> "Account":
        """How the value in a row of its result, counted from 0, came to be: a tree, back to the input files."""
        return tracing.why(self, row, attribute)

    def explain(self, passes: bool = False) -> Explanation:
        """Both graphs, with what is stored and what is missing; with `passes`, the stages between too."""
        return self._session.explain(self._node, everything(self._node), passes, keep_order=True)

    def process(self) -> Report:
        """Compute and store all that it needs, without fetching it."""
        return self._executor.process(self._node)

    def count(self) -> int:
        return self._executor.count(self._node)

    def __len__(self) -> int:
        return self.count()

    def __bool__(self) -> bool:
        """True even without rows, so that asking processes nothing."""
        return True

    def __contains__(self, name: object) -> bool:
        return name in self._node.outputs

    def __getitem__(self, attributes: str | list[str]) -> Any:
        """One attribute's values, as an astropy column; or for a list, the pull of those."""
        if isinstance(attributes, str):
            return self.pull([attributes], save=False).to_table().columns[0]
        if isinstance(attributes, list | tuple) and all(isinstance(each, str) for each in attributes):
            return self.pull(attributes)
        raise TargetsError(
            "a catalog is indexed by attributes, as in cat['ra']; "
            "for rows, use pull(where=...), pull(limit=...) or take(rows), and to loop over them, to_table()"
        )

    def to_arrow(self) -> pa.Table:
        return self._executor.table(self._node)

    def to_batches(self) -> pa.RecordBatchReader:
        """For results too large to hold."""
        return pa.RecordBatchReader.from_batches(*self._batches())

    def write(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        overwrite: bool = False,
        *,
        table: str | None = None,
    ) -> None:
        """As FITS, Parquet, VOTable, ECSV, CSV, HDF5, HATS, MRT or LaTeX, by the extension; or to PostgreSQL."""
        from targets.api.writing import Destination, write_catalog

        write_catalog(self, Destination(path, format, overwrite, table))

    @property
    def _described(self) -> graph.Catalog:
        return self._node

    def _typed(self, where: str | None) -> "Catalog":
        self._where = where
        return self

    def _corrected(self, change: editing.Change) -> "Catalog":
        answer, start = editing.changed(self._session, self._node, change), self._start
        return self._derived(Catalog, answer, True, start.edited(self._node, answer.target.id))

    def _subset(self, answer: requests.Answer, save: bool) -> "Catalog":
        return self._derived(Catalog, answer, save)

    def _combined(self, answer: requests.Answer, operation: str, others: list[Any], save: bool) -> "Catalog":
        self._session.standing().require_valid(each.id for each in others)
        operands = (Operand(each.id, each._start, each._node) for each in (self, *others))
        return self._derived(Catalog, answer, save, Basis.linking(answer.target.id, operation, operands))

    def _batches(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        return self._executor.batches(self._node)

    def _view(self, request: Reduce, parameters: Mapping[str, Any] | None, save: bool) -> View:
        return self._derived(View, self._session.answer(request, self._node, parameters), save)


class Groups(Catalog):
    """An aggregate's own rows, which come straight from its reductions."""

    def process(self) -> Report:
        table, report = self._made
        return replace(report, rows=len(table))

    def count(self) -> int:
        return len(self.to_arrow())

    def to_arrow(self) -> pa.Table:
        return self._made[0]

    def _batches(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        return (table := self.to_arrow()).schema, iter(table.to_batches())

    @property
    def _made(self) -> tuple[pa.Table, Report]:
        self._note_state()
        if cast(Aggregate, self._node).is_volatile:
            vars(self).pop("_kept", None)
        return self._kept

    @cached_property
    def _kept(self) -> tuple[pa.Table, Report]:
        return aggregated(cast(Aggregate, self._node), self._executor)


def concatenate(catalogs: Iterable[Catalog], save: bool = True) -> Catalog:
    """The sources of each catalog in turn. They must have the same attributes, in the same units."""
    members = combining.several(catalogs)
    return members[0]._combined(combining.concatenation(members), "combine", members[1:], save)


def as_ingested(session: Session, node: graph.Catalog, name: str | None) -> Catalog:
    """With the caveats that the name kept through an append."""
    if isinstance(named := name and session.storage.registry.named(name), Caveat) and without_caveats(named) == node:
        node = named
    return Catalog(session, node, None if name is None else Basis.of_name(name, node.id))


def handle(session: Session, node: graph.Target, basis: Basis | None = None) -> Any:
    if isinstance(node, Reducing):
        return Groups(session, node, basis) if isinstance(node, Aggregate) else View(session, node, basis)
    assert isinstance(node, graph.Catalog)
    return Catalog(session, node, basis)
