import os
import random
import re

import pytest
from plain_values import OVERFLOW, agree
from random_expressions import Writer, awkward_table

from targets import TargetsError
from targets.expressions import selection
from targets.storage import layout

SEEDS = range(int(os.environ.get("TARGETS_TEST_SEEDS", 16)))


@pytest.fixture(params=SEEDS)
def writing(request, store, monkeypatch):
    """A catalog, and a writer of expressions on it. Seeds take turns at block pruning and the interval kernel."""
    seed = request.param
    rng, table = random.Random(seed), awkward_table(seed, 70)
    monkeypatch.setattr(layout, "BLOCK_ROWS", rng.choice([1, 2, 5]) if seed % 4 < 3 else 4096)
    monkeypatch.setattr("targets.columns.loading.ROWS_BEFORE_KERNELS", 0 if (seed + seed // 4) % 2 else 10**18)
    monkeypatch.setattr(selection, "PIECE_ROWS", rng.choice([16, 1000]))
    return store.ingest(table), Writer(rng, table)


def outcome(catalog, attribute, where=None):
    try:
        return catalog.pull([attribute], where=where, save=False).to_arrow().column(0).to_pylist()
    except TargetsError as error:
        if "integer overflow" not in str(error):
            raise
        return OVERFLOW


def test_a_criterion_keeps_the_rows_that_brute_force_keeps(writing):
    catalog, writer = writing
    for _ in range(80):
        writer.forget()
        criterion = writer.condition(writer.rng.randrange(4))
        truths, got = criterion.values.rows, outcome(catalog, "id", criterion.text)
        if got is OVERFLOW:
            assert writer.overflowing, criterion.text
        else:
            got = [row for row in got if truths[row] is not OVERFLOW]
            assert got == [row for row, truth in enumerate(truths) if truth is True], criterion.text


def test_an_expression_has_the_values_that_brute_force_gives(writing):
    catalog, writer = writing
    kinds = [writer.condition, writer.number, writer.number, writer.integer, writer.text, writer.vector, writer.inexact]
    for _ in range(50):
        writer.forget()
        kind = writer.rng.choice(kinds)
        written, tolerance = kind(writer.rng.randrange(1, 4)), 1e-13 * (kind == writer.inexact)
        entry, expected = f"{written.text} AS result", written.values.rows
        rows, got = range(writer.count), outcome(catalog, entry)
        if OVERFLOW in expected and not re.search(r"\b(and|or|in)\b", entry, re.IGNORECASE):
            assert got is OVERFLOW, entry
        if got is OVERFLOW:
            assert writer.overflowing, entry
            if not (rows := [row for row in rows if row not in writer.overflowing]):
                continue
            got = outcome(catalog, entry, f"id IN ({', '.join(map(str, rows))})")
            assert got is not OVERFLOW, entry
        pairs = [(row, value, expected[row]) for row, value in zip(rows, got, strict=True)]
        assert [p for p in pairs if p[2] is not OVERFLOW and not agree(p[1], p[2], tolerance)][:3] == [], entry
