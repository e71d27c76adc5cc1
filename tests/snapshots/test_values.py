import collections
import dataclasses
import enum
import logging
import os
import pickle
import re
import sqlite3
import sys
import threading
import typing
from fractions import Fraction
from pathlib import Path

import astropy.constants
import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.cosmology import WMAP9, FlatLambdaCDM, Planck18
from astropy.modeling import Fittable1DModel, Parameter
from astropy.modeling.models import Gaussian1D
from astropy.table import Table
from scipy import interpolate, spatial, special, stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from targets.errors import TargetsError
from targets.snapshots import capture_value, library_version, restore, source_text
from targets.storage.blobs import BlobFolder

X = np.linspace(0.1, 2, 40)


@pytest.fixture
def blobs(tmp_path):
    return BlobFolder(tmp_path / "blobs")


@pytest.fixture
def take(blobs):
    return lambda value: capture_value(value, blobs, "p")


@pytest.fixture
def copied(take, blobs):
    return lambda value: restore(take(value), blobs)


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 1, 1.0, -0.0, float("inf"), 10**400, 2j, "é\ud800", b"\0", bytearray(b"a"), ..., range(3)),
        *((1, [2, {"b": 1, "a": 2}]), {3}, frozenset({(1, 2)}), Path("no/such"), Fraction(1, 3), re.compile("a+")),
        *(collections.OrderedDict(a=1), collections.defaultdict(list, a=[1]), collections.deque([1], 3), type(None)),
        *(np.float32(1.5), np.dtype(">i2"), 3 * u.km / u.s, 20 * u.ABmag, u.def_unit("furlong2", 402 * u.m)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_equal_and_of_its_type(copied, value):
    again = copied(value)
    assert (again, type(again), repr(again)) == (value, type(value), repr(value))


def test_values_that_behave_differently_have_different_snapshots(take):
    values = [1, 1.0, True, "1", (1,), [1], 0.0, -0.0, {"a": 1, "b": 2}, {"b": 2, "a": 1}, 1 * u.m, 1 * u.km]
    values += [np.ones(2), np.ones(2, "f4"), np.ones((2, 1)), np.ma.array([1.0, 1.0], mask=[0, 1]), Planck18, WMAP9]
    assert len({take(value).document for value in values}) == len(values)


def test_the_identity_of_equal_strings_and_arrays_does_not_matter(take):
    text = "ab" * 3
    assert take([text, text, X, X]) == take([text, "".join(["ab"] * 3), X, X.copy()])


def test_sharing_and_cycles_survive(copied):
    shared = []
    shared.append(shared)
    first, second = copied((shared, shared))
    assert first is second is first[0]


@pytest.mark.parametrize(
    "array",
    [
        np.arange(24.0).reshape(4, 6)[::2, ::-3],
        np.arange(6).reshape(2, 3).T,
        np.array(3.0),
        np.empty((0, 2)),
        np.array([[1], "a", None], dtype=object),
        np.array(["a", "bc"], dtype=np.dtypes.StringDType()),
        np.array(["2020-01-01"], "M8[D]"),
        np.rec.array([(1, 2.0)], dtype=[("a", "i1"), ("b", ">f8")]),
        np.ma.array([1, 2], mask=[0, 1], fill_value=7),
    ],
)
def test_arrays_come_back_writable_and_equal(take, copied, array):
    again = copied(array)
    assert (repr(again), again.dtype, again.flags.writeable) == (repr(array), array.dtype, True)
    assert take(again) == take(array)


def test_padding_bytes_do_not_matter(take):
    dtype = np.dtype([("a", "i1"), ("b", "f8")], align=True)
    arrays = [np.full(32, fill, "u1").view(dtype) for fill in (0, 255)]
    for array in arrays:
        array["a"], array["b"] = 1, 2
    assert take(arrays[0]) == take(arrays[1])


@pytest.mark.parametrize("value", [np.arange(50_000.0), list(range(50_000))], ids=["array", "list"])
def test_large_values_go_to_blobs(take, blobs, value):
    snapshot = take(value)
    assert len(snapshot.blobs) == 1
    assert len(snapshot.document) < 400
    assert np.array_equal(restore(snapshot, blobs), value)


class Line(Fittable1DModel):
    slope = Parameter(default=2)

    @staticmethod
    def evaluate(x, slope):
        return slope * x


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (lambda: FlatLambdaCDM(70, 0.3, Tcmb0=2.7), lambda it: it.distmod(X).value + it.age(1).value),
        (lambda: Planck18, lambda it: it.distmod(X).value + it.meta["z_reion"].value),
        (lambda: X * u.km / u.s, lambda it: it.to_value("m/s") + it.si.value),
        (lambda: astropy.constants.c, lambda it: it.to_value("km/s")),
        (lambda: SkyCoord(X, X, unit="deg"), lambda it: it.galactic.l.deg + it.ra.deg),
        (lambda: Table({"a": X}, units={"a": "m"}), lambda it: it["a"].quantity.value),
        (lambda: Gaussian1D(1, 2, 3), lambda it: it(X)),
        (lambda: Line(3), lambda it: it(X)),
        (lambda: interpolate.LinearNDInterpolator(np.c_[X, np.sin(9 * X)], X), lambda it: it(1, 0)),
        (lambda: pd.DataFrame({"a": X, "s": X.astype(str)}), lambda it: it.loc[it.s > "1", "a"].to_numpy()),
        (lambda: interpolate.interp1d(X, X**2), lambda it: it(X)),
        (lambda: interpolate.CubicSpline(X, X**2), lambda it: it(X)),
        (lambda: interpolate.UnivariateSpline(X, np.sin(9 * X), s=0.1), lambda it: it(X)),
        (lambda: interpolate.RegularGridInterpolator((X,), X**2), lambda it: it(X)),
        (lambda: spatial.KDTree(X[:, None]), lambda it: it.query(X[:, None] + 0.01)[1]),
        (lambda: stats.norm(1, 2), lambda it: it.pdf(X)),
        (lambda: special.erf, lambda it: it(X)),
    ],
)
def test_library_objects_are_stable_and_work_when_restored(take, copied, make, use):
    value = make()
    before = take(value)
    expected = use(value)
    assert take(value) == before == take(make())
    assert np.array_equal(use(copied(value)), expected)


class Squared(TransformerMixin, BaseEstimator):
    def fit(self, x, y=None):
        return self

    def transform(self, x):
        return x**2


@pytest.mark.parametrize(
    "make",
    [
        lambda: RandomForestRegressor(3, random_state=0),
        lambda: HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=2, random_state=0),
        GaussianProcessRegressor,
        lambda: KNeighborsRegressor(2, algorithm="kd_tree"),
        lambda: make_pipeline(StandardScaler(), FunctionTransformer(np.tanh), Squared(), Ridge()),
    ],
)
def test_a_fitted_model_is_identified_by_its_fit(take, copied, make):
    x = X[:, None]
    model = make().fit(x, X**2)
    snapshot = take(model)
    assert np.array_equal(copied(model).predict(x), model.predict(x))
    assert snapshot == take(model) == take(make().fit(x, X**2)) == take(pickle.loads(pickle.dumps(model)))
    assert snapshot != take(make().fit(x, X**3))
    assert {"numpy", "scikit-learn"} <= set(snapshot.libraries)


def test_classes_of_every_kind_are_captured(copied):
    class Band(enum.Enum):
        G = 1
        R = 2

        def redder(self):
            return Band(self.value + 1)

    class Point(typing.NamedTuple):
        x: float
        y: float = 4.0

        def norm(self):
            return (self.x**2 + self.y**2) ** 0.5

    @dataclasses.dataclass(frozen=True, slots=True)
    class Settings:
        band: Band
        point: Point
        extra: list = dataclasses.field(default_factory=list)

    again = copied(Settings(Band.G, Point(3.0)))
    assert type(again) is not Settings
    assert (again.band.redder().name, again.point.norm(), type(again.point)(1).y) == ("R", 5.0, 4.0)
    assert dataclasses.replace(again, point=0).point == 0
    assert type(again)(1, 2).extra == []


def test_things_of_the_process_go_by_reference(copied):
    for value in (logging.getLogger("survey"), os.environ, sys.stderr, np.sum, np, stats.norm):
        assert copied(value) is value


def test_what_cannot_be_captured_is_refused_by_name(take, blobs):
    connection = sqlite3.connect(":memory:")
    with open(__file__) as file:
        for value in (file, threading.Lock(), connection, (x for x in ()), blobs):
            with pytest.raises(TargetsError, match=f"the parameter 'p': it is or holds a .*{type(value).__name__}"):
                take({"inner": [value]})
    connection.close()


def test_small_values_are_readable(take):
    assert source_text(take({"a": (1, 2.5), "b": X})) == "{'a': (1, 2.5), 'b': <array of shape (40,)>}"


def test_library_objects_go_by_their_public_names(take):
    assert source_text(take((Path, FlatLambdaCDM))) == "(pathlib.Path, astropy.cosmology.FlatLambdaCDM)"


def test_library_versions():
    assert (library_version("numpy"), library_version("no-such-library")) == (np.__version__, "absent")
