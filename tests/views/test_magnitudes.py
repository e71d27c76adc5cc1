import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure

import targets
from targets.views.labels import is_reversed

NAMED = ["B-Mag", "psfMag_r", "modelMag_r", "magnitude", "MAG_AUTO", "Gmag", "imag", "phot_g_mean_mag"]
NAMED_OTHERWISE = ["image", "e_Gmag", "MAGERR_AUTO", "psfMagErr_r", "magnification", "mag_flag", "parallax", "flux"]
IN_MAG = ["g", "r", "M_V"]
IN_MAG_OTHERWISE = ["bp_rp", "B-V", "g_err", "e_r", "extinction_r", "A_V", "Jmag-Kmag"]
SUMS = ["phot_g_mean_mag + 5 * log10(parallax) - 10", "r - extinction_r", "(g + r) / 2", "r - 1.55 * (g - r)", "made"]
SUMS += ["coalesce(g, r)", "22.5 - 2.5 * log10(flux)", "-2.5 * log10(flux)", "r - distance_modulus", "abs_r"]
SUMS_OTHERWISE = ["g - r", "-r", "colour", "redness", "distance_modulus", "made - r", "power(10, r)"]


@pytest.fixture(scope="module")
def stars(tmp_path_factory):
    names, units = NAMED + NAMED_OTHERWISE, dict.fromkeys(IN_MAG + IN_MAG_OTHERWISE, "mag")
    with targets.open(tmp_path_factory.mktemp("store")) as store:
        store.define("made", "22.5 - 2.5 * log10(image)", unit="mag")
        store.define("colour", "g - r", unit="mag")
        store.define("redness", "made - Gmag", unit="mag")
        yield store.ingest(Table({name: np.arange(1.0, 4) for name in [*names, *units]}, units=units))


def test_magnitudes_are_bright_at_the_top_and_colours_and_errors_are_not(stars):
    every = NAMED + NAMED_OTHERWISE + IN_MAG + IN_MAG_OTHERWISE + SUMS + SUMS_OTHERWISE
    turned = [y for y in every if is_reversed(stars.scatter("g", y, save=False)._node.y, vertical=True)]
    assert turned == NAMED + IN_MAG + SUMS


@pytest.mark.parametrize(("reduce", "turned"), [("mean(r)", True), ("max(r + 1)", True), ("std(r)", False)])
def test_so_are_a_histograms_values(stars, reduce, turned):
    view, axes = stars.histogram("g", 3, reduce=reduce), Figure().add_subplot()
    assert view.plot(view.plot(axes)).yaxis_inverted() == turned
