import abc
import contextlib
import functools
import json
import threading
import traceback
from dataclasses import replace

import astropy.units as u
import numba
import numpy as np
import pytest

from targets.errors import TargetsError
from targets.snapshots import capture_function, restore, source_text
from targets.storage.blobs import BlobFolder


@pytest.fixture
def blobs(tmp_path):
    return BlobFolder(tmp_path / "blobs")


@pytest.fixture
def take(blobs):
    return lambda function: capture_function(function, blobs)


@pytest.fixture
def copied(take, blobs):
    return lambda function: restore(take(function), blobs)


@pytest.fixture(params=["source", "bytecode"])
def define(request, tmp_path):
    """Runs text, with or without a file behind it, and gives its `f`."""

    def define(text, **namespace):
        path = tmp_path / f"code{len(list(tmp_path.iterdir()))}.py"
        path.write_text(text if request.param == "source" else "")
        exec(compile(text, str(path), "exec"), namespace)
        return namespace["f"]

    return define


def test_layout_comments_docstrings_and_annotations_do_not_matter(take, define):
    plain = define("def f(x, *, q=1):\n    if x is None: return 0\n    return x + q * 2")
    dressed = define(
        '\n\n@(lambda f: f)\ndef f(x: float, *, q: int = 5) -> float:\n    "Doc."\n    # why\n'
        "    if x is None:\n        return 0\n    return (x + q\n  *2)"
    )
    assert take(plain) == take(dressed)


@pytest.mark.parametrize(("old", "new"), [("2", "2.0"), ("3", "4"), ("5", "6"), ("+", "-"), ("7", "8"), ("9", "1")])
def test_any_change_to_what_it_reaches_matters(take, define, old, new):
    text = "K = [2]\nclass C:\n    v = 7\ndef g(x, a=3, *, b=9): return x + a * b * C.v\n"
    text += "def f(x, c=5): return g(x) * K[0] * c"
    assert take(define(text)) != take(define(text.replace(old, new)))


def test_slices_are_kept_and_told_apart(take, copied, define):
    text = "def f(x): return x[:, 1:3].sum() + x[::-1][0, 0]"
    assert copied(define(text))(np.arange(8).reshape(2, 4)) == 1 + 2 + 5 + 6 + 4
    assert take(define(text)) != take(define(text.replace("1:3", "1:2")))


def test_globals_that_it_does_not_use_are_ignored(take, define):
    text = "def f(x): return x.lock"
    assert take(define(text, lock=threading.Lock())) == take(define(text))


def test_later_changes_to_live_values_do_not_reach_it(take, blobs):
    table = np.array([1.0, 2.0])
    snapshot = take(lambda i: table[i])
    table[:] = 0
    assert restore(snapshot, blobs)(1) == 2.0


def test_text_edited_after_loading_is_not_mistaken_for_the_code(copied, tmp_path):
    path, namespace = tmp_path / "edited.py", {}
    path.write_text("def f(x): return x + 2")
    exec(compile("def f(x): return x + 1", str(path), "exec"), namespace)
    assert copied(namespace["f"])(0) == 1


def test_asserts_that_pytest_rewrote_keep_their_source(take):
    def f(x):
        assert np.all(x > 0), "positive"
        return x

    snapshot = take(f)
    assert source_text(snapshot) == "np = numpy\n\ndef f(x):\n    assert np.all(x > 0), 'positive'\n    return x"
    assert snapshot.libraries == ("numpy",)


def test_lambdas_on_one_line_are_told_apart(take):
    pair = (lambda x: x + 1, lambda x: x + 2)
    assert [source_text(take(function)) for function in pair] == ["lambda x: x + 1", "lambda x: x + 2"]


def test_mutual_recursion_and_shared_state(copied, define):
    f = define(
        "calls = 0\n"
        "def even(n):\n    global calls\n    calls += 1\n    return n == 0 or odd(n - 1)\n"
        "def odd(n): return n != 0 and even(n - 1)\n"
        "def f(n): return even(n), calls"
    )
    assert (copied(f)(4), copied(f)(3)) == ((True, 3), (False, 2))


def test_closures_share_their_cells(copied):
    total = 1

    def add(x):
        nonlocal total
        total += x

    def f(x):
        add(x)
        return total

    assert (copied(f)(2), total) == (3, 1)


def test_a_recursive_calculator_is_captured_before_its_name_is_bound(take, blobs, define):
    taken = []
    text = "@register\ndef f(n, *, base={}): return base if n == 0 else n * f(n - 1)\n"
    define(text.format(1) + text.format(2), register=lambda f: taken.append(take(f)) or f)
    assert [restore(snapshot, blobs)(3, base=0) for snapshot in taken] == [6, 12]


def test_classes_with_inheritance_and_private_names(take, copied):
    class Base(abc.ABC):
        __scale = 2

        def __init__(self, offset):
            self.offset = offset

        @property
        def scale(self):
            return self.__scale

        @abc.abstractmethod
        def __call__(self, x): ...

        @classmethod
        def child(cls):
            return Child(0)

    class Child(Base):
        def __init__(self, offset):
            super().__init__(offset + 1)

        @functools.cached_property
        def square(self):
            return self.offset**2

        def __call__(self, x):
            return self.scale * x + self.square + self.child().offset

    assert copied(Child(2))(5) == copied(Child(2).__call__)(5) == 20
    assert "bytecode" not in take(Child(2)).document


def doubled(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return 2 * function(*arguments, **keywords)

    return wrapper


@pytest.mark.parametrize(
    "wrap",
    [
        *(
            doubled,
            functools.partial,
            functools.cache,
            functools.singledispatch,
            np.vectorize,
            np.errstate(all="ignore"),
        ),
        *(numba.njit, numba.njit("f4(f8)"), numba.vectorize, numba.vectorize(["f4(f8)"])),
    ],
)
def test_wrapped_helpers_are_captured_and_stay_the_same_after_use(take, copied, wrap):
    def make(k):
        helper = wrap(lambda x: x * k)
        return lambda x: helper(x)

    f = make(0.1)
    before = take(f)
    assert copied(f)(3.0) == f(3.0)
    assert take(f) == before != take(make(0.2))


def test_cached_recursion_and_context_managers(copied):
    @functools.lru_cache(maxsize=50)
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    @contextlib.contextmanager
    def start():
        yield 80

    def f():
        with start() as n:
            return fibonacci(n)

    assert copied(f)() == 23416728348467685


def test_annotations_that_a_decorator_acts_on_are_kept(copied):
    @u.quantity_input
    def length(x: u.m) -> u.km:
        return x

    assert copied(lambda x: length(x * u.m).value)(500) == 0.5


def test_keyword_defaults_are_left_out_even_under_a_decorator(copied):
    @doubled
    def f(x, *, q=threading.Lock()):  # noqa: B008
        return x * q

    assert copied(f)(2, q=3) == 12


def test_a_dataclass_may_be_defined_inside(copied, define):
    text = "from __future__ import annotations\nfrom dataclasses import dataclass\n"
    text += "def f():\n    @dataclass\n    class Fit:\n        slope: Undefined = 3\n    return Fit(4).slope"
    assert copied(define(text))() == 4


def test_imports_in_the_body_count_as_libraries(take, define):
    f = define("def f():\n    import json, scipy.special\n    from sklearn import svm\n    import not_installed")
    assert take(f).libraries == ("not_installed", "scikit-learn", "scipy")


@pytest.mark.parametrize(
    ("namespace", "message"),
    [({"thing": threading.Lock()}, "it is or holds a lock.*setup"), ({}, "it is not defined; define")],
)
def test_a_refusal_names_the_variable_and_its_user(take, define, namespace, message):
    with pytest.raises(TargetsError, match=f"the variable 'thing' that helper uses: {message}"):
        take(define("def helper(): return thing\ndef f(): return helper()", **namespace))


def test_tracebacks_show_names_and_lines(copied):
    def invert(x):
        return 1 / x

    with pytest.raises(ZeroDivisionError) as caught:
        copied(lambda x: invert(x))(0)
    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.name, last.line) == ("invert", "return 1 / x")


def test_bytecode_of_another_python_is_refused(take, blobs):
    snapshot = take(eval("lambda x: 1 / x"))
    with pytest.raises(ZeroDivisionError) as caught:
        restore(snapshot, blobs)(0)
    assert traceback.extract_tb(caught.tb)[-1].name == "<lambda>"
    document = json.loads(snapshot.document)
    document["code"][0]["python"] = "cpython 3.10"
    with pytest.raises(TargetsError, match=r"bytecode for cpython 3\.10.*register it again"):
        restore(replace(snapshot, document=json.dumps(document)), blobs)
