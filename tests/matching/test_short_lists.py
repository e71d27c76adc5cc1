"""A short list against a catalog that is large enough for the ways that only pay then."""

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import Table

ROWS = 600_000


@pytest.fixture(scope="module")
def stars():
    rng = np.random.default_rng(8)
    position = {"ra": rng.uniform(0, 360, ROWS), "dec": np.degrees(np.arcsin(rng.uniform(-1, 1, ROWS)))}
    return Table({"id": rng.permutation(ROWS), **position, "pmra": np.zeros(ROWS), "pmdec": np.full(ROWS, 1e6)})


@pytest.mark.parametrize("years", [0, 20])
def test_only_the_blocks_near_the_list_are_matched(store, stars, years):
    """The stars run north along their meridians, 5.5 degrees in twenty years, and so leave their blocks."""
    chosen = stars[np.abs(stars["dec"]) < 80][:12]
    moved = np.degrees(np.arctan(np.radians(years * 1000 / 3600)))
    wanted = Table({"id": chosen["id"], "ra": chosen["ra"], "dec": chosen["dec"] + moved + 0.5 / 3600})
    survey, short = store.ingest(stars, epoch=2000), store.ingest(wanted, epoch=2000 + years)
    match = survey.crossmatch(short, 1, prefix="r_", propagate=True).pull(["id", "r_id", "separation"])
    assert 0 < match.process().computed["separation"] < (0.8 if years else 0.25) * ROWS
    for found in (match.to_table(), short.crossmatch(survey, 1, prefix="r_", propagate=True).to_table()):
        assert sorted(found["id"]) == sorted(chosen["id"]) and (found["id"] == found["r_id"]).all()
        np.testing.assert_allclose(found["separation"], 0.5, atol=1e-6)


@pytest.mark.parametrize("find", ["nearest", "all"])
def test_sources_without_partners_take_little_room(store, stars, find):
    wanted = SkyCoord(np.linspace(0, 359, 50), np.linspace(-89, 89, 50), unit="deg")
    match = store.ingest(stars).crossmatch(wanted, 900, how="left", find=find).pull(["id"], where="separation >= 0")
    places = wanted.search_around_sky(SkyCoord(stars["ra"], stars["dec"], unit="deg"), 900 * units.arcsec)[0]
    for _ in ("computed", "stored"):
        assert sorted(match.to_table()["id"]) == sorted(stars["id"][places])
    assert store.gc().cache_bytes < ROWS


def test_a_short_list_of_ids_joins_from_either_side(store, stars):
    survey, ids = store.ingest(stars), store.ingest(Table({"id": [5, 77, 77, -3, ROWS - 1]}))
    for found in (survey.join(ids, "id", prefix="r_"), ids.join(survey, "id", prefix="r_")):
        assert sorted(found.to_table()["r_id"]) == [5, 77, 77, ROWS - 1]
