"""What the store has on record about one step of a value's history: in words, and as data."""

from typing import Any, cast

from targets.expressions.text import render
from targets.expressions.tree import Expr
from targets.model.attached import Attached
from targets.model.calculations import Calculate
from targets.model.catalogs import Ingested
from targets.model.definitions import Calculator, Definition, Formula
from targets.model.edits import Correction, Edited
from targets.model.parameters import Numbers
from targets.model.segments import INPUT_ROW
from targets.storage.folder import Storage
from targets.tracing.accounts import shown

Told = tuple[str, dict[str, Any]]


def of_calculation(calculation: Calculate, name: str, storage: Storage) -> Told:
    definition = calculation.definition
    version, author = _version(definition, name, storage)
    parameters = {key: list(v.values) if isinstance(v, Numbers) else v for key, v in calculation.parameters}
    words = f"formula {definition}" if isinstance(definition, Formula) else str(definition)
    if parameters:
        words += " with " + ", ".join(f"{key}={value!r}" for key, value in calculation.parameters)
    if version:
        words += f", version {version} of {name}" + f" by {author}" * bool(author)
    if isinstance(definition, Calculator) and definition.scope != "row":
        is_whole = definition.scope == "catalog"
        words += "; it also reads " + (
            "all other rows" if is_whole else f"those within {calculation.radius_arcsec:g} arcsec"
        )
    facts = {"definition": definition.id, "version": version, "author": author, "parameters": parameters}
    return words, facts | {"scope": calculation.reach}


def of_edit(step: Edited, expr: Expr, old: Any, storage: Storage) -> Told:
    correction = cast(Correction, step.correction)
    author, when = storage.registry.origin(step) or (None, None)
    facts = {"expression": render(expr), "where": render(correction.criterion), "reason": correction.reason}
    signature = f" by {author}" * bool(author) + (f" on {when:%Y-%m-%d}" if when else "")
    words = f"edited{signature} from {shown(old)} to {facts['expression']} where {facts['where']}: {correction.reason}"
    return words, facts | {"old_value": old, "author": author, "time": when and when.isoformat(timespec="seconds")}


def of_attached(table: Attached, name: str, key: Any) -> Told:
    column = ", ".join(table.made_from(name))
    facts = {"column": column, "url": table.url, "table": table.table, "key": table.key, "key_value": key}
    return f"column {column} of {table.title}, where {table.key} = {shown(key)}", facts


def of_column(catalog: Ingested, name: str, input_row: int, storage: Storage) -> Told:
    """Rows are counted from 0, in each file too."""
    row, first = input_row, catalog.segments[0]
    for segment in catalog.segments:
        if row < segment.rows:
            break
        row -= segment.rows
    stored = first.columns[first.places[name]]
    column, record = (
        stored.original_name or stored.attribute.name,
        storage.registry.inputs(segment.id) or {},
    )
    facts = {"column": column, "file": None, "table": None, "row": row, INPUT_ROW: input_row, "catalog": catalog.id}
    what = "the place" if name == INPUT_ROW else f"column {column}"
    for file, rows in record.get("parts", ()):
        if row < rows:
            table = record["options"].get("table")
            words = f"{what} of row {row} in {file}" + f", table {table}" * (table is not None)
            return words, facts | {"file": file, "table": table, "row": row}
        row -= rows
    return f"{what} of row {row} in a table from memory, or a file whose name the store does not have", facts


def conversion(catalog: Ingested, name: str) -> tuple[str, list[str]] | None:
    """How a role was made, and from which columns; None if it is a column as it stands."""
    roles = catalog.segments[0].roles
    if not (role := next((each for each in roles if each.attribute.name == name and each.converted), None)):
        return None
    alike = [each for each in roles if each.frame] if role.frame else [role]
    sources = [source for each in alike for source in dict(each.parts) or [each.source] if source in catalog.scope]
    words = f"the role {name}, converted at ingest from {', '.join(sources)}"
    return words + f" in {role.frame}" * bool(role.frame), [source for source in sources if source != name]


def _version(definition: Definition, name: str, storage: Storage) -> tuple[int | None, str | None]:
    """None for the built-ins, and for an expression in a request."""
    versions = storage.registry.history.present().versions(name, "definition")
    return next(((each.number, each.author) for each in versions if each.id == definition.id), (None, None))
