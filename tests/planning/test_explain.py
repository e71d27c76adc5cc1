from xml.etree import ElementTree

import pytest
from astropy.table import Table

pytestmark = pytest.mark.both_databases


def test_explain_shows_both_graphs_with_what_is_stored_and_missing(cat, survey):
    north, wider = (survey["dec"] > 60).sum(), (survey["dec"] > 30).sum()
    cat.pull(["abs_mag"], where="dec > 60").process()
    persistent, transient = cat.pull(["abs_mag"], where="dec > 30").explain().split("\n\n")
    assert "calculate abs_mag = mag - distance_modulus" in persistent
    assert f"{north:,} of 20,000 rows stored" in persistent
    assert "partial distance_modulus" in transient and "calculate" not in transient
    assert f"[{wider - north:,} rows missing]" in transient


def test_counts_are_bounds_until_the_calculator_in_the_criterion_is_stored(cat):
    near = cat.pull(["gal_l"], where="comoving_distance < 300")
    assert "[at most 20,000 rows missing]" in near.explain()
    rows = near.count()
    assert f"[{rows:,} rows missing]" in near.explain()
    assert "at most" not in near.explain()


def test_the_drawing_has_every_step_and_keeps_markup_as_text(store, tmp_path):
    cat = store.ingest(Table({"<b>&": [1.0], "redshift": [0.1]}))
    explanation = cat.pull(["<b>&", "comoving_distance"], where='"<b>&" < 2').explain()
    explanation.save(tmp_path / "plan.svg")
    root = ElementTree.parse(tmp_path / "plan.svg").getroot()
    assert {element.tag.split("}")[1] for element in root.iter()} == {"svg", "g", "rect", "text", "path", "marker"}
    assert 'filter "<b>&" < 2' in list(root.itertext())
    steps = sum(len(graph.steps) for graph in explanation.graphs)
    assert len(root.findall(".//{*}rect")) == steps + 1 == len(explanation.splitlines()) - 2
