"""For each pass: that it fired, that the rows are right, and what work it spared."""

import numpy as np
import pytest
from counting import PROBE, note

from targets.planning import planner
from targets.storage import layout

pytestmark = pytest.mark.both_databases


@pytest.fixture
def cat(store, survey, counter, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_ROWS", 100)
    log = counter.log

    @store.calculator
    def evolved(mag, redshift):
        note(log, len(mag))
        return mag + redshift

    survey["expected"] = survey["mag"].value + survey["redshift"].value
    return store.ingest(survey)


def around(name, catalog):
    """The steps before and after a pass, without the catalog and the persistent calculations."""
    place, graphs = [each.__name__ for each in planner.PASSES].index(name), catalog.explain(passes=True).graphs
    labels = ([step.label for step in graph.steps[1:]] for graph in graphs[place : place + 2])
    return [[label for label in each if not label.startswith("calculate")] for each in labels]


def ids(catalog):
    return catalog.to_arrow()["id"].to_pylist()


def rows_of(passing):
    return np.flatnonzero(passing).tolist()


def test_an_attribute_that_nothing_reads_is_dropped(cat, survey, counter):
    pulled = cat.pull(["id", "evolved"]).pull(["id"], where="mag < 15")
    before, after = around("drop_unneeded", pulled)
    assert before == ["select id, evolved", *after]
    assert sorted(ids(pulled)) == rows_of(survey["mag"] < 15)
    assert counter.take() == 0


def test_an_order_that_nothing_sees_is_dropped(cat, survey, counter):
    assert cat.pull(order_by="evolved").count() == len(survey)
    assert cat.pull(order_by="evolved").density("ra", "dec", 4, 4).grid().sum() == len(survey)
    assert counter.take() == 0


def test_formulas_are_written_out_for_later_passes(store, cat, survey):
    store.define("polar", "dec > edge", parameters={"edge": 80})
    pulled = cat.pull(["id"], where="polar")
    assert around("inline_formulas", pulled) == [["filter polar", "select id"], ["filter dec > 80", "select id"]]
    assert "scan 200 of 200" not in pulled.explain()
    assert sorted(ids(pulled)) == rows_of(survey["dec"] > 80)


def test_a_filter_moves_below_a_sort(cat, survey, counter):
    pulled, bright = cat.pull(order_by="evolved").pull(["id"], where="mag < 15"), survey[survey["mag"] < 15]
    before, after = around("push_filters", pulled)
    assert before[:2] == ["order by evolved", "filter mag < 15"] == after[1::-1]
    assert ids(pulled) == bright["id"][np.argsort(bright["expected"])].tolist()
    assert len(bright) <= counter.take() <= len(bright) + PROBE


def test_a_filter_stays_above_a_limit(cat, survey):
    pulled = cat.pull(order_by="mag", limit=50).pull(["id"], where="dec > 0")
    before, after = around("push_filters", pulled)
    assert before == after
    assert ids(pulled) == [row for row in np.argsort(survey["mag"])[:50] if survey["dec"][row] > 0]


def test_cheap_parts_of_criteria_run_before_calculators(cat, survey, counter):
    pulled = cat.pull(where="evolved < 18 AND redshift < 0.1").pull(["id"], where="mag > 17")
    cheap = (survey["redshift"] < 0.1) & (survey["mag"] > 17)
    assert around("split_criteria", pulled)[1][:2] == ["filter redshift < 0.1 AND mag > 17", "filter evolved < 18"]
    assert sorted(ids(pulled)) == rows_of(cheap & (survey["expected"] < 18))
    assert cheap.sum() <= counter.take() <= cheap.sum() + PROBE


def test_a_region_reads_few_blocks(cat, survey):
    pulled = cat.pull(["id"], where="box(355, 5, 10, 20)")
    _, blocks, _, total, *_ = around("narrow_scan", pulled)[1][0].split()
    assert (int(blocks) <= 8, total) == (True, "200")
    assert sorted(ids(pulled)) == rows_of((abs(survey["ra"] - 180) >= 175) & (abs(survey["dec"] - 15) <= 5))


def test_a_calculation_becomes_its_stored_part_and_the_rest(cat, survey, counter):
    cat.pull(["evolved"], where="redshift < 0.1").process()
    counter.take()
    pulled = cat.pull(["id", "evolved"], where="redshift < 0.2")
    stored, rows = (int((survey["redshift"] < edge).sum()) for edge in (0.1, 0.2))
    notes = {step.label: step.note for step in pulled.explain().graphs[-1].steps}
    assert notes["stored part of evolved"] == f"{stored:,} rows"
    assert notes["partial evolved, for the sources not stored"] == f"{rows - stored:,} rows missing"
    table = pulled.to_table()
    np.testing.assert_array_equal(table["evolved"], survey["expected"][table["id"]])
    assert (len(table), counter.take()) == (rows, rows - stored)
