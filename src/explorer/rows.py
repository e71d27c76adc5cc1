"""Rows as text, so that no digit of a 64-bit id is lost: a page of the table, and one source with its history."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from explorer.messages import ListRows
from explorer.selections import Selection
from explorer.wire import Answer
from targets import Catalog

PAGE_ROWS = 50
_MOST_COLUMNS, _MOST_FIELDS = 60, 2000  # of the table, and of one source
_MOST_CHARACTERS, _MOST_ELEMENTS = 500, 16


def page(selection: Selection, ask: ListRows, list_sources: Callable[[Catalog], None]) -> Answer:
    order = ask.order_by and selection.describe(ask.order_by).term + " DESC" * ask.descending
    pulled = selection.pull(order, ask.start + PAGE_ROWS + 1)
    list_sources(pulled)
    shown = selection.widened(pulled).attributes[:_MOST_COLUMNS]
    table = pulled.pull(shown, save=False).to_arrow().slice(ask.start)
    return {
        "columns": _columns(pulled, table.slice(0, PAGE_ROWS)),
        "hidden": len(pulled.attributes) - len(shown),
        "start": ask.start,
        "more": len(table) > PAGE_ROWS,
    }


def fields(source: Catalog) -> Answer:
    table = source.pull(source.attributes[:_MOST_FIELDS], save=False).to_arrow()
    caveats = [{"attribute": str(row["attribute"]), "message": str(row["message"])} for row in source.caveats()]
    return {"columns": _columns(source, table), "caveats": caveats}


def why(source: Catalog, attribute: str) -> Answer:
    return {"why": source.why(0, attribute).as_dict()}


def _columns(catalog: Catalog, table: pa.Table) -> list[Answer]:
    schema = catalog.schema
    return [
        {
            "name": name,
            "unit": schema[name].unit,
            "description": schema[name].description,
            "text": schema[name].type.is_text,
            "cells": [_text(cell) for cell in table[name]],
        }
        for name in table.column_names
    ]


def _text(cell: Any) -> str | None:
    if not cell.is_valid:
        return None
    if isinstance(cell, pa.ListScalar):
        elements = [_text(each) or "null" for each in cell.values[:_MOST_ELEMENTS]]
        return f"[{', '.join(elements + ['...'] * (len(cell) > _MOST_ELEMENTS))}]"
    text = str(np.float32(cell.as_py()) if cell.type == pa.float32() else cell.as_py())
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "..."
