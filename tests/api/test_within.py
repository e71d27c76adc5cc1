import gzip
import io
import re
from types import SimpleNamespace

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import Table
from astropy_healpix import lonlat_to_healpix

import targets
from targets import TargetsError
from targets.storage import layout


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with targets.open(tmp_path_factory.mktemp("within") / "store") as opened:
        yield opened


@pytest.fixture
def cat(store, survey, monkeypatch):
    """In two segments, with RA from -180, and without positions in the first 300 rows."""
    if "survey" in store:
        return store["survey"]
    monkeypatch.setattr(layout, "BLOCK_ROWS", 50)
    given = survey.copy()
    given["ra"][given["ra"] > 180] -= 360
    given["dec"][:300] = np.nan
    store.ingest(given[:15_000], name="survey")
    return store.ingest(given[15_000:], name="survey", append=True)


def moc(numbers, ordering="NUNIQ", form="K", **cards):
    table = fits.BinTableHDU.from_columns([fits.Column("CELLS", form, array=np.ravel(numbers))])
    table.header.update(ORDERING=ordering, **cards)
    table.writeto(stream := io.BytesIO())
    return stream.getvalue()


def uniq(cells):
    return [4 * 4**order + cell for order, cell in cells]


def ranges(cells):
    return [(cell << 2 * (29 - order), cell + 1 << 2 * (29 - order)) for order, cell in cells]


def cells_of(survey, order):
    return lonlat_to_healpix(survey["ra"] * units.deg, survey["dec"] * units.deg, 2**order, order="nested")


@pytest.mark.parametrize("orders", [(0, 1), (1, 3, 5), (4, 14), (2, 15, 24)])
def test_a_moc_selects_the_sources_in_its_cells(cat, survey, orders):
    rng, inside, cells = np.random.default_rng(orders), np.zeros(len(survey), bool), []
    for order in orders:
        own = cells_of(survey, order)
        chosen = rng.choice(own, min(2 * 4**order, 500))
        cells += [(order, cell) for cell in chosen.tolist()]
        inside |= np.isin(own, chosen)
    inside[:300] = False
    within = cat.within(moc(uniq(cells)))
    assert sorted(within.to_table()["id"]) == np.flatnonzero(inside).tolist()
    assert cat.pull(where="mag < 17").within(moc(uniq(cells))).count() == (inside & (survey["mag"] < 17)).sum()
    assert cat.within(moc(ranges(cells), "RANGE", MOCDIM="SPACE")) == within


def test_every_form_of_one_area_gives_one_target(cat, tmp_path):
    quarters = [(3, cell) for cell in (43, 40, 42, 41)]
    (tmp_path / "area.fits").write_bytes(data := moc(uniq([(2, 10)]), form="J"))
    forms = [tmp_path / "area.fits", str(tmp_path / "area.fits"), gzip.compress(data), moc(uniq(quarters), form="I")]
    forms.append(SimpleNamespace(to_depth29_ranges=np.array(ranges(quarters), np.uint64)))
    assert {cat.within(form).id for form in forms} == {cat.within(data).id}
    assert cat.within(data).label == "filter within a MOC of 214.86 deg2"


def test_the_whole_sky_holds_all_that_have_a_position_and_an_empty_moc_none(cat):
    assert cat.within(moc(range(4, 16))).count() == 19_700
    assert cat.within(moc(np.zeros(0, int))).count() == 0


def test_a_small_moc_reads_few_blocks(cat):
    plan = str(cat.within(moc(uniq([(4, 7), (4, 2000)]))).explain())
    assert 4 <= int(re.search(r"scan (\d+) of 400 blocks", plan)[1]) <= 8


@pytest.mark.filterwarnings("ignore:File may have been truncated")
def test_what_is_not_a_spatial_moc_is_refused(cat, store, tmp_path):
    Table({"UNIQ": [4], "PROB": [1.0]}, meta={"ORDERING": "NUNIQ"}).write(tmp_path / "map.fits")
    fits.PrimaryHDU(np.zeros((2, 2))).writeto(tmp_path / "image.fits")
    refused = {
        "MOC of TIME.SPACE": moc([0, 8], "RANGE", MOCDIM="TIME.SPACE"),
        "MOC of TIME;": moc([4], TIMESYS="JD"),
        "ORDERING is NESTED": moc([4], "NESTED"),
        "COORDSYS G": moc([4], COORDSYS="G"),
        "3 is not the NUNIQ": moc([3]),
        "not integers": moc([4.0], form="D"),
        "not ranges of cells": moc([8, 4], "RANGE"),
        "values are not ranges": moc([0, 4, 8], "RANGE"),
        "cut short": moc(range(4096, 8192))[:9000],
        "map of 2 columns": tmp_path / "map.fits",
        "no binary table": tmp_path / "image.fits",
        "is not FITS": b"3/1-5",
        "No such file": tmp_path / "absent.fits",
        "not a URL": "https://example.invalid/moc.fits",
        "not int": 5,
    }
    for message, region in refused.items():
        with pytest.raises(TargetsError, match=message):
            cat.within(region)
    with pytest.raises(TargetsError, match="no positions"):
        store.ingest(Table({"id": [1]}), name="plain").within(moc([4]))
