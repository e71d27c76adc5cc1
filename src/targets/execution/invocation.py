"""Calling a calculator on one batch of rows, in whichever process."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from targets.columns import Column, Rows, assemble
from targets.columns.literals import text_scalar
from targets.execution.builtin_code import VERSIONS, builtin_function
from targets.execution.neighbours import Neighbourhoods, Neighbours
from targets.execution.raising import gathering
from targets.execution.results import result_columns
from targets.model.calculations import Calculate, software_of
from targets.model.definitions import NEIGHBOURS, Builtin, Calculator, Setup
from targets.model.graph import Catalog
from targets.model.identity import canonical, digest, encode
from targets.model.parameters import Numbers, Parameters, PlainPath, StoredFile, StoredObject, Value
from targets.sky.cosmologies import astropy_cosmology
from targets.snapshots import declared_reads_only, library_version, restore
from targets.storage.blobs import BlobFolder

Outputs = dict[str, Column]


def cache_key(calculation: Calculate) -> str:
    """An upgrade changes the key, so values from different versions never mix."""
    return digest(canonical([calculation.recipe, versions(calculation.software)]))


def selection_key(selection: Catalog) -> str:
    return digest(canonical(["selection", selection.id, versions(software_of(selection))]))


def versions(software: frozenset[str | Builtin]) -> dict[str, str]:
    libraries = {each for each in software if isinstance(each, str)}
    builtins = {f"built-in {each.name}": str(VERSIONS[each.name]) for each in software if isinstance(each, Builtin)}
    return builtins | {name: library_version(name) for name in libraries | ({"astropy"} if builtins else set())}


@dataclass(frozen=True)
class Routine:
    """All that a process needs to run a calculation."""

    key: str
    blobs: BlobFolder
    calculator: Calculator = field(compare=False)
    parameters: Parameters = field(compare=False)
    software: frozenset[str | Builtin] = field(compare=False)


def invoke(routine: Routine, inputs: list[Column]) -> Outputs:
    """The calculator may change the inputs' arrays."""
    calculator, rows = routine.calculator, len(inputs[0])
    live = live_rows(calculator, inputs)
    if not len(live):
        return {attribute.name: Column.nulls(rows) for attribute in calculator.stored}
    if len(live) < rows:
        inputs = [column.take(live.index) for column in inputs]
    function = prepared(routine)
    with declared_reads_only("it"), gathering(calculator, len(live)) as raised:
        result = function(_arguments(calculator, inputs))
    columns = result_columns(result, calculator.provides, len(live)) | raised.columns()
    return {name: assemble(rows, [(live.index, column)]) for name, column in columns.items()}


def live_rows(calculator: Calculator, inputs: list[Column]) -> Rows:
    """The places of the rows that reach the function."""
    rows = Rows.between(0, len(inputs[0]))
    nulls = [column.null_rows() for column in inputs if calculator.nulls != "pass" and not column.complete]
    return rows.where(~np.logical_or.reduce(nulls)) if nulls else rows


@lru_cache(maxsize=32)
def prepared(routine: Routine) -> Callable[[dict[str, Any]], Any]:
    calculator = routine.calculator
    received = _unpacked if isinstance(calculator.code, Builtin) else parameter
    constants = {
        name: received(name, value, routine.blobs) for name, value in routine.parameters if name in calculator.keywords
    }
    if isinstance(calculator.code, Builtin):
        function = builtin_function(calculator.code.name, constants)
    else:
        function = restore(calculator.code, routine.blobs)
    if setup := calculator.setup:
        own = tuple((name, value) for name, value in routine.parameters if name in setup.parameters)
        constants[setup.argument] = _set_up(Setup(setup.code, ""), own, canonical(encode(own)), routine.blobs)

    def call(arrays: dict[str, Any]) -> Any:
        given = constants | arrays
        return function(*[given.pop(name) for name in calculator.positional], **given)

    return call


def parameter(name: str, value: Value, blobs: BlobFolder) -> Any:
    """As a calculator receives it."""
    return astropy_cosmology(value) if name == "cosmology" and isinstance(value, str) else _unpacked(name, value, blobs)


def _unpacked(_: str, value: Value, blobs: BlobFolder) -> Any:
    match value:
        case Numbers():
            return value.unpacked()
        case PlainPath(text):
            return Path(text)
        case StoredFile(key, as_text):
            return str(blobs.path(key)) if as_text else blobs.path(key)
        case StoredObject(snapshot):
            return restore(snapshot, blobs)
    return value


@lru_cache(maxsize=16)
def _set_up(setup: Setup, parameters: Parameters, spelling: str, blobs: BlobFolder) -> Any:
    """`spelling` keeps 1 and 1.0 apart in the cache."""
    function, keywords = restore(setup.code, blobs), {name: parameter(name, v, blobs) for name, v in parameters}
    with declared_reads_only("its setup"):
        return function(**keywords)


def _arguments(calculator: Calculator, inputs: list[Column]) -> dict[str, Any]:
    def named(columns: Iterable[Column]) -> dict[str, Any]:
        names, masked = (argument for argument, _ in calculator.inputs), calculator.nulls == "pass"
        return {name: _argument(column, masked) for name, column in zip(names, columns, strict=False)}

    if not isinstance(around := inputs[-1], Neighbourhoods):
        return named(inputs)
    return named(inputs) | {NEIGHBOURS: Neighbours(around.values, around.pairs[0].values, named(around.pairs[1:]))}


def _argument(column: Column, masked: bool) -> Any:
    known, values = column.known(), column.values
    if column.type.is_text:
        values = np.array(values.fill_null(text_scalar("")).to_pylist(), str)
    elif known is not None and not masked and not column.type.is_float:
        values = np.where(known, values, np.nan)  # a partly null vector
    values = np.require(values, requirements="W")
    return np.ma.MaskedArray(values, np.zeros(values.shape, bool) if known is None else ~known) if masked else values
