"""Rows are counted inside the calculator."""

import subprocess
import sys

import numpy as np
import pytest
from counting import PROBE, note
from programs import environment, run

from targets.execution import invocation


@pytest.fixture
def doubled(store, counter):
    log = counter.log

    @store.calculator
    def doubled(mag, *, factor=2):
        note(log, len(mag))
        return mag * factor


@pytest.mark.both_executors
def test_only_rows_that_are_needed_and_missing_are_evaluated(store, cat, survey, counter, doubled, tmp_path):
    north, bright = np.array(survey["dec"] > 30), np.array(survey["mag"] < 18)
    first = cat.pull(["id", "doubled"], where="dec > 30")
    assert f"{north.sum():,} rows missing" in first.explain()
    assert first.count() == north.sum()
    assert counter.take() == 0

    report = first.process()
    assert north.sum() <= counter.take() <= north.sum() + PROBE
    assert (report.computed["doubled"], report.reused["doubled"]) == (north.sum(), 0)

    second = cat.pull(["id", "doubled"], where="mag < 18", order_by="id")
    report = second.process()
    assert counter.take() == report.computed["doubled"] == (bright & ~north).sum()
    assert report.reused["doubled"] == (bright & north).sum()
    np.testing.assert_array_equal(second.to_table()["doubled"], survey["mag"][bright] * 2)

    code = """
        import targets
        both = targets.open("store")["survey"].pull(["doubled"], where="dec > 30 OR mag < 18")
        print(both.to_table()["doubled"].sum())
    """
    assert float(run(tmp_path, code)) == pytest.approx(2 * survey["mag"][north | bright].sum())
    assert counter.take() == 0


@pytest.mark.parametrize(
    ("criterion", "cheap_outcome"),
    [
        ("doubled < 34 AND dec > 60", True),
        ("doubled < 34 OR NOT dec > 60", True),
        ("NOT (doubled < 34 OR dec > 60)", False),
    ],
)
def test_the_cheap_part_of_a_criterion_spares_the_calculator(cat, survey, counter, doubled, criterion, cheap_outcome):
    report = cat.pull(["id"], where=criterion).process()
    undecided = ((survey["dec"] > 60) == cheap_outcome).sum()
    assert report.computed["doubled"] == undecided <= counter.take() <= undecided + PROBE


@pytest.mark.both_executors
def test_a_value_in_both_criterion_and_result_is_computed_once(cat, counter, doubled):
    report = cat.pull(["doubled"], where="doubled < 34").process()
    assert (report.computed, report.reused) == ({"doubled": 20_000}, {})
    assert counter.take() <= 20_000 + PROBE


def test_a_limit_spares_the_calculator(cat, counter, doubled):
    assert cat.pull(["doubled"], order_by="mag", limit=10).process().computed["doubled"] == 10
    assert cat.pull(["id"], where="doubled > 36", limit=10).process().computed["doubled"] < 100


@pytest.mark.both_executors
def test_a_changed_parameter_recomputes_only_downstream_and_going_back_reuses(store, cat, survey, counter, doubled):
    store.calculator(lambda doubled, *, shift=0: doubled + shift, provides="shifted")
    first = cat.pull(["shifted"], where="id = 7")
    first.process()
    counter.take()
    changed = first.with_parameters(shift=1)
    assert changed.process().computed == {"shifted": 1}
    assert changed.to_table()["shifted"][0] == survey["mag"][7] * 2 + 1
    assert counter.take() == 0
    assert changed.with_parameters(factor=3).to_table()["shifted"][0] == survey["mag"][7] * 3 + 1
    assert changed.with_parameters(shift=0).process().computed == {}


PROGRAM = """
import targets
from counting import note
store = targets.open("store")
OFFSET = {constant}

def helper(x):
    return x * {helper}

@store.calculator
def upstream(id):
    note("upstream.log", len(id))
    return id + 1

@store.calculator
def result(upstream):{comment}
    note("rows.log", len(upstream))
    return helper(upstream) + OFFSET + {body}

print("sum", sum(store["survey"].pull(["result"], where="id < 100").to_arrow()["result"].to_pylist()))
"""
CELLS = """
import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in sys.stdin.read().split("\\n\\n"):
    shell.run_cell(cell, store_history=False).raise_error()
"""


@pytest.mark.parametrize("place", ["script", "module", "notebook", "prompt"])
def test_changed_code_never_gives_an_old_value_and_going_back_reuses_the_old_work(cat, counter, tmp_path, place):
    def total(**changes):
        code = PROGRAM.format(**{"constant": 0, "helper": 1, "body": 0, "comment": ""} | changes)
        (tmp_path / "mine.py").write_text(code)
        arguments = {
            "script": ["mine.py"],
            "module": ["-c", "import mine"],
            "notebook": ["-c", CELLS],
            "prompt": ["-i"],
        }
        variables = {**environment(), "IPYTHONDIR": str(tmp_path / "ipython")}
        command = [sys.executable, "-B", *arguments[place]]
        done = subprocess.run(command, input=code, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert "sum" in done.stdout, done.stderr
        return int(done.stdout.split()[-1]), counter.take() > 0

    assert total() == (5050, True)
    (tmp_path / "upstream.log").unlink()
    assert total(body=1) == (5150, True)
    assert total(helper=2) == (10100, True)
    assert total(constant=3) == (5350, True)
    assert total(comment="  # back again\n    # and a line lower") == (5050, False)
    assert not (tmp_path / "upstream.log").exists()


def test_a_library_upgrade_recomputes_what_is_downstream_of_it(store, cat, monkeypatch):
    from scipy.special import erf

    store.calculator(lambda redshift: erf(redshift), provides="special")
    store.calculator(lambda special: special + 1, provides="downstream")
    store.calculator(lambda redshift: redshift + 1, provides="unrelated")
    target = cat.pull(["downstream", "unrelated"], limit=10)
    target.process()
    version = invocation.library_version
    monkeypatch.setattr(invocation, "library_version", lambda name: "99" if name == "scipy" else version(name))
    report = target.process()
    assert (report.computed, report.reused) == ({"special": 10, "downstream": 10}, {"unrelated": 10})


@pytest.mark.both_executors
def test_an_append_keeps_row_values_and_redoes_whole_catalog_ones(store, survey, doubled):
    store.calculator(lambda mag: mag - mag.mean(), provides="centred", scope="catalog")
    store.ingest(survey[:15_000], name="growing").pull(["doubled", "centred"]).process()
    grown = store.ingest(survey[15_000:], name="growing", append=True).pull(
        ["doubled", "centred"], order_by="input_row"
    )
    report = grown.process()
    assert (report.computed, report.reused) == ({"doubled": 5000, "centred": 20_000}, {"doubled": 15_000})
    np.testing.assert_allclose(grown.to_table()["centred"], survey["mag"] - survey["mag"].mean(), atol=1e-12)
