"""Caveats and `why`, from users' arguments."""

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

from targets.api import arguments
from targets.errors import TargetsError
from targets.expressions.tree import Literal, refs
from targets.model.calculations import criteria_of
from targets.model.catalogs import Filter, Select
from targets.model.caveats import Caveat, LeftOut, checked_message
from targets.model.graph import Catalog, ancestry, relink
from targets.model.populations import population
from targets.planning.caveating import AddCaveat
from targets.planning.requests import Answer, Pull
from targets.planning.subsets import lifted
from targets.tracing import findings
from targets.tracing.marker import may_have_caveats
from targets.tracing.why import why as traced

if TYPE_CHECKING:
    import astropy.table

    from targets.api.target import Target as Handle
    from targets.tracing.accounts import Account


def request(attribute: Any, where: Any, message: Any) -> AddCaveat:
    if (names := () if attribute is None else arguments.texts(attribute, "attribute")) == () and attribute is not None:
        raise TargetsError("the list of attributes is empty; name some, or pass None for whole rows")
    return AddCaveat(names, where, checked_message(message))


def as_table(found: list[findings.Finding]) -> "astropy.table.Table":
    from astropy.table import Column, MaskedColumn, Table

    attributes, messages, rows = zip(*found, strict=True) if found else ((), (), ())
    counts = MaskedColumn([each or 0 for each in rows], dtype="int64", mask=[each is None for each in rows])
    columns = [Column(attributes, dtype=str), Column(messages, dtype=str), counts if None in rows else counts.filled()]
    return Table(columns, names=findings.Finding._fields)


def flags(catalog: "Handle[Catalog]") -> "astropy.table.Table":
    from targets import formats

    return formats.to_astropy(findings.flags(catalog._node, catalog._executor))


def mentions(target: "Handle[Any]", most: int) -> list[str]:
    """For an attached table, from the lineage alone: counting would ask its source again."""
    if not may_have_caveats(target._node):
        return []
    return findings.mentions(target._findings(count=not findings.reads_outside(target._node)), most)


def why(handle: "Handle[Catalog]", row: Any, attribute: Any) -> "Account":
    if isinstance(row, bool) or not isinstance(row, Integral) or int(row) < 0:
        raise TargetsError(f"row is the number of a row of the result, counted from 0, not {row!r:.200}")
    if not isinstance(attribute, str):
        raise TargetsError(f"attribute is a name, such as 'mag_r', not {attribute!r:.200}")
    if attribute not in (catalog := handle._node).outputs:
        catalog = handle._session.keep(handle._session.answer(Pull((attribute,)), catalog, None), save=False)
        (attribute,) = catalog.outputs
    return traced(catalog, int(row), attribute, handle._executor)


def keeping_caveats(answer: Answer, *used: "Handle[Any]") -> Answer:
    """A set operation takes only the criteria of these selections, and must not lose their caveats."""
    bottom, *steps = ancestry(answer.target)
    own, extra, executor = set(steps), list[Caveat](), used[0]._session.executor
    for other in (each._node for each in used if each._node not in own and may_have_caveats(each._node)):
        below = population(other)
        if is_beneath := bool(lifted(Literal(True), below, bottom)):
            extra += [
                each.with_parent(bottom) for each in ancestry(other) if isinstance(each, LeftOut) and each not in own
            ]
            for subject, gate, message, _ in findings.marker_for(other, executor).stated:
                extra.append(
                    Caveat(bottom, message, subject and lifted(subject, below, bottom), lifted(gate, below, bottom))
                )
        if not (is_beneath and _has_criteria_of(answer.target, other)):
            # Its sources were listed once and for all, so whatever decided among them concerns every row
            found = findings.findings(Select(other, ()), executor)
            extra += [Caveat(bottom, message) for message in dict.fromkeys(each.message for each in found)]
    return replace(answer, target=relink([bottom, *dict.fromkeys(extra), *steps])) if extra else answer


def _has_criteria_of(target: Catalog, other: Catalog) -> bool:
    read = set(refs(step.criterion for step in ancestry(target) if isinstance(step, Filter)))
    return (criteria := criteria_of(other)) is not None and read.issuperset(refs(criteria))
