"""Corrections: which sources they change, and to what, is worked out when they are made."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from targets.api import numbering
from targets.api.session import Session
from targets.columns import FLOAT, NULL, Attribute, Column, concatenate
from targets.errors import TargetsError, warn
from targets.expressions.parser import parse
from targets.expressions.tree import Expr, Literal, Name, Ref, conjunction
from targets.model.calculations import criteria_of
from targets.model.catalogs import Filter, Ingested, Select
from targets.model.edits import Correction, Edited
from targets.model.graph import Catalog
from targets.model.populations import population
from targets.model.segments import INPUT_ROW
from targets.planning.discovery import Discovery
from targets.planning.rebasing import rebased
from targets.planning.requests import Answer, document
from targets.storage.patches import write_patch

Values = tuple[tuple[str, Expr], ...]


@dataclass(frozen=True)
class Change:
    """As the user gave it. Without values, the rows are dropped."""

    values: Mapping[str, Any]
    where: str | None
    reason: str

    def __post_init__(self) -> None:
        if not (isinstance(self.reason, str) and self.reason.strip()):
            raise TargetsError("say why, as in reason='wrong line'; it stays with the rows as a caveat")
        if not (isinstance(self.where, str) and self.where.strip()):
            raise TargetsError("say which rows, as in where='objid = 7'; for all of them, where='TRUE'")


def changed(session: Session, catalog: Catalog, change: Change) -> Answer:
    """The same selection, of the corrected catalog."""
    bottom = _editable(catalog)
    discovery = Discovery(catalog, session.storage.registry.definitions(), {})
    values = []
    for name, value in change.values.items():
        column = _column(discovery, bottom, name)
        values.append((column, _value(discovery, bottom.attribute(column), value)))
    if len({bottom.places[name] for name, _ in values}) < len(values):
        raise TargetsError(f"{' and '.join(map(repr, change.values))} name one attribute twice; give each one value")
    edited = applied(session, catalog, discovery.bind(parse(str(change.where))), tuple(values), change.reason)
    if edited is catalog:
        raise TargetsError(f"no source passes {change.where}, so nothing would change")
    details = {"Edit": {"where": change.where, "reason": change.reason}, "definitions": discovery.versions}
    return Answer(edited, document(catalog, {}, details), discovery.notes)


def repeated(
    session: Session, correction: Correction, where: Expr, catalog: Catalog, reword: Callable[[Expr], Expr]
) -> Catalog:
    """On another version of its catalog."""
    bottom = _editable(catalog)
    discovery = Discovery(bottom, {}, {})
    values = tuple((_column(discovery, bottom, name), reword(value)) for name, value in correction.values)
    if (edited := applied(session, catalog, reword(where), values, correction.reason)) is catalog:
        warn(f"no source passes any longer, so this is left out: {correction}")
    return edited


def applied(session: Session, catalog: Catalog, where: Expr, values: Values, reason: str) -> Catalog:
    """To those of its sources that pass. The catalog itself if there are none."""
    bottom, criteria = _editable(catalog), criteria_of(catalog)
    criteria = [numbering.picked(catalog, session.executor)] if criteria is None else criteria
    edited = corrected(session, bottom, conjunction([*criteria, where]), values, reason)
    return catalog if edited is bottom else rebased(catalog, {bottom: edited})


def corrected(session: Session, catalog: Ingested, criterion: Expr, values: Values, reason: str) -> Ingested:
    """The catalog itself if no source passes."""
    run = session.executor.run(Select(Filter(catalog, criterion), values))
    pieces = list(run.results(lambda piece: [Column.of(piece.keys()), *piece.columns], keep_all=True))
    keys, *columns = map(concatenate, zip(*pieces, strict=True))
    if not len(keys):
        return catalog
    new = {name: _fitted(catalog, name, column) for (name, _), column in zip(values, columns, strict=True)}
    correction = Correction(reason, criterion, values, len(keys), write_patch(session.storage.blobs, keys.values, new))
    return Edited(catalog.segments, catalog.epoch, catalog.nulls, earlier=catalog, correction=correction)


def _editable(catalog: Catalog) -> Ingested:
    if not isinstance(bottom := population(catalog), Ingested):
        raise TargetsError("only ingested catalogs are corrected; edit the one that this is made of, and refresh this")
    if bottom.attached:
        raise TargetsError("an attached table is corrected at its source; or edit a copy, from store.ingest(attached)")
    return bottom


def _column(discovery: Discovery, catalog: Ingested, name: Any) -> str:
    if not isinstance(name, str):
        raise TargetsError(f"an attribute is given by its name, not {name!r}")
    if not (isinstance(found := discovery.resolve(Name(name)), Ref) and found.owner == catalog):
        raise TargetsError(f"{name!r} is derived; edit what it is made from, or define it anew")
    if found.name == INPUT_ROW:
        raise TargetsError(f"{INPUT_ROW} says where a row came from, and cannot be edited")
    for role in (role for role in catalog.segments[0].roles if role.converted):
        if found.name in (role.source, *dict(role.parts)):
            own = role.attribute
            raise TargetsError(f"{own.name!r} was made from {name!r}; edit {own.name!r}, in {own.unit or 'its place'}")
    return catalog.segments[0].columns[catalog.places[found.name]].attribute.name


def _value(discovery: Discovery, attribute: Attribute, value: Any) -> Expr:
    """Text is an expression."""
    if isinstance(value, str):
        try:
            return discovery.bind_text(value)
        except TargetsError as error:
            cure = "; a value is an expression, so text goes in single quotes" * attribute.type.is_text
            raise TargetsError(f"{error}{cure}") from None
    try:
        plain = np.asarray(value.to_value(attribute.unit or "") if hasattr(value, "to_value") else value).tolist()
    except (ValueError, TypeError):
        raise TargetsError(f"{attribute.name!r} is in {attribute.unit or 'no unit'}, and cannot be {value!r}") from None
    if value is np.ma.masked or plain is None or plain != plain:
        return Literal(None)
    if not all(isinstance(each, int | float) for each in (plain if isinstance(plain, list) else [plain])):
        raise TargetsError(f"a value is an expression, a number, a vector or None, not {value!r}")
    if isinstance(plain, int) and not -(2**63) <= plain < 2**64:
        plain = float(plain)
    return Literal(tuple(plain) if isinstance(plain, list) else plain)


def _fitted(catalog: Ingested, name: str, column: Column) -> Column:
    """In the attribute's type. Only floats are rounded."""
    type_ = catalog.attribute(name).type
    if column.type == NULL or column.null_rows().all():
        return Column.nulls(len(column), type_)
    said = f"{name!r} holds {type_}"
    kinds = [(each.is_text, each.width, each.dtype == "bool") for each in (type_, column.type)]
    if kinds[0] != kinds[1]:
        raise TargetsError(f"{said}, and the new values are {column.type}")
    for role in ("ra", "dec"):
        if role in catalog.roles and catalog.places[role] == catalog.places[name]:
            column = _in_range(role, column, type_.dtype)
    if type_.is_float:
        with np.errstate(over="ignore"):
            rounded = Column.of(column.values.astype(type_.dtype), column.valid)
        if (np.isinf(rounded.values) & ~np.isinf(column.values)).any():
            raise TargetsError(f"{said}, and a new value is too large for that")
        return rounded
    try:
        return Column.from_arrow(column.to_arrow().cast(type_.to_arrow(), safe=True))
    except pa.ArrowInvalid as error:
        raise TargetsError(f"{said}, and the new values do not fit: {error}") from None


def _in_range(role: str, column: Column, dtype: str) -> Column:
    degrees, limit = column.cast(FLOAT).values, 360 if role == "ra" else 90
    if (outside := np.abs(degrees) > limit).any():
        raise TargetsError(f"{role} cannot be {degrees[outside][0]} deg, which is outside -{limit} to {limit}")
    if role == "dec":
        return column
    turned = degrees % 360
    return Column.of(np.where(turned.astype(dtype if "float" in dtype else float) == 360, 0.0, turned))
