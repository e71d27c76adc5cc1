import compileall
import gc
import os
import tempfile
from collections import Counter
from pathlib import Path

import archives
import numpy as np
import pytest
import servers
from astropy.table import Table
from counting import RowCounter, note

import targets

DATA = Path(__file__).parents[2] / "shared" / "data"
DATABASES, EXECUTORS = ["sqlite", "postgresql"], ["local", "celery"]


def pytest_configure(config):
    """Neither the user's settings nor their trusted stores take part."""
    for name in ("TARGETS_STORE", "TARGETS_DATABASE", "TARGETS_BROKER", "TARGETS_PROGRESS"):
        os.environ.pop(name, None)
    settings = tempfile.TemporaryDirectory()
    config.add_cleanup(settings.cleanup)
    os.environ["XDG_CONFIG_HOME"] = settings.name
    os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # for programs that live seconds
    # Under PYTHONDONTWRITEBYTECODE, each of the hundreds of programs that tests start would compile it all again
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=2)
    gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()  # the libraries and the tests stay, so no collection need search them


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return unskipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return unskipped((yield))


def unskipped(report):
    """In CI a skip is a failure, unless the sample catalogs are absent: no script can install those."""
    if report.skipped and os.environ.get("CI") and (DATA.exists() or "shared/data" not in report.longrepr[2]):
        report.outcome, report.longrepr = "failed", f"CI skips nothing: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter):
    """A line for each cause, where pytest would give one for each test."""
    causes = Counter(
        report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.stats.get("skipped", ())
    )
    if causes:
        terminalreporter.section("skipped")
    for cause, count in causes.most_common():
        terminalreporter.line(f"{count:5}  {cause}")


def pytest_generate_tests(metafunc):
    for mark, fixture, kinds in (("both_databases", "database", DATABASES), ("both_executors", "broker", EXECUTORS)):
        if metafunc.definition.get_closest_marker(mark) and fixture in metafunc.fixturenames:
            metafunc.parametrize(fixture, kinds, indirect=True)


@pytest.fixture(scope="session")
def postgresql():
    with servers.PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session")
def dachs():
    with archives.DaCHS() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with servers.Redis() as server:
        yield server


@pytest.fixture
def database(request, monkeypatch):
    """None for SQLite, else the URL of a new PostgreSQL database, which programs find in the environment."""
    celery = getattr(request.node, "callspec", None) and request.node.callspec.params.get("broker") == "celery"
    if getattr(request, "param", "sqlite") == "sqlite" and not celery and not request.node.get_closest_marker("team"):
        return None
    monkeypatch.setenv("TARGETS_DATABASE", url := request.getfixturevalue("postgresql").new_database())
    return url


@pytest.fixture
def broker(request, monkeypatch, tmp_path, database):
    """None for the local executor, else the URL of Redis, with a worker up for the test's store."""
    if getattr(request, "param", "local") == "local":
        yield None
        return
    monkeypatch.setenv("TARGETS_BROKER", url := request.getfixturevalue("redis").url)
    with servers.Worker(tmp_path / "store"):
        yield url


@pytest.fixture
def store(tmp_path, database, broker):
    with targets.open(tmp_path / "store") as opened:
        yield opened


@pytest.fixture
def real_file():
    """Finds a public catalog in ../shared/data, and skips the test without it."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"needs ../shared/data/{name if DATA.exists() else ''}")
        return DATA / name

    return find


@pytest.fixture
def counter(tmp_path):
    return RowCounter(tmp_path / "rows.log")


@pytest.fixture
def counted(store, counter):
    """Defines `doubled`, and gives the counter of its rows."""
    log = counter.log

    @store.calculator
    def doubled(mag):
        note(log, len(mag))
        return 2 * mag

    return counter


@pytest.fixture
def survey():
    """20,000 galaxies all over the sky; `id` is the row's number."""
    rng, rows = np.random.default_rng(1), 20_000
    return Table(
        {
            "id": np.arange(rows),
            "ra": rng.uniform(0, 360, rows),
            "dec": np.degrees(np.arcsin(rng.uniform(-1, 1, rows))),
            "redshift": rng.uniform(0.01, 0.5, rows),
            "mag": rng.normal(18, 1.5, rows),
        },
        units={"mag": "mag"},
    )


@pytest.fixture
def cat(store, survey):
    return store.ingest(survey, name="survey")
