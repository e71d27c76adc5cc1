import signal

import astropy.units as u
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Column, Table
from astropy_healpix import lonlat_to_healpix
from programs import run, start, wait_until

import targets
from targets import TargetsError, TargetsWarning
from targets.formats import parts
from targets.ingest import merging, pipeline, runs
from targets.storage import layout
from targets.storage.column_writer import ColumnWriter

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def every_type(rows, seed):
    rng = np.random.default_rng(seed)

    def nulls(count=rows):
        return rng.random(count) < 0.2

    crowded = rng.random(rows) < 0.5
    columns = {
        "ra": pa.array(
            np.where(crowded, 10 + rng.integers(0, 3, rows) * 1e-7, rng.uniform(0, 360, rows)), mask=nulls()
        ),
        "dec": np.where(crowded, 5, rng.uniform(-90, 90, rows)),
        "f4": pa.array(rng.normal(size=rows).astype("f4"), mask=nulls()),
        "flag": pa.array(rng.random(rows) < 0.5, mask=nulls()),
        "text": pa.array(rng.choice(["", "é", "NGC 188", "x" * 300], rows), pa.large_string(), mask=nulls()),
        "late_null": pa.array(np.arange(rows), mask=np.arange(rows) == rows - 1),
        "flux": pa.FixedSizeListArray.from_arrays(pa.array(rng.normal(size=rows * 3), mask=nulls(rows * 3)), 3),
        "counts": pa.FixedSizeListArray.from_arrays(pa.array(rng.integers(0, 9, rows * 2), mask=nulls(rows * 2)), 2),
    }
    for name in INTEGERS:
        limits = np.iinfo(name)
        columns[name] = pa.array(rng.choice(np.array([limits.min, 1, limits.max], name), rows), mask=nulls())
    return pa.table(columns)


@pytest.fixture
def tiny_runs(monkeypatch):
    monkeypatch.setattr(parts, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(pipeline, "RUN_BYTES", 20_000)
    monkeypatch.setattr(merging, "STRETCH_ROWS", 300)
    monkeypatch.setattr(merging, "_FEW_BYTES", 0)
    monkeypatch.setattr(runs, "HELD_BYTES", 50_000)
    monkeypatch.setattr(layout, "BLOCK_ROWS", 64)


@pytest.mark.parametrize("rows", [0, 1, 64, 65, 3000])
def test_every_type_comes_back_whole_in_sky_order(store, tiny_runs, rows):
    table = every_type(rows, seed=rows)
    found = store.ingest(table).pull([*table.column_names, "input_row"]).to_arrow()
    ra, dec = (np.array(table[name], float) for name in ("ra", "dec"))
    cells = lonlat_to_healpix(np.nan_to_num(ra) * u.deg, dec * u.deg, 2**29, order="nested")
    order = np.argsort(np.where(np.isnan(ra), 2**62, cells), kind="stable")
    assert found["input_row"].to_pylist() == order.tolist()
    for name in table.column_names:
        assert found[name].type == table[name].type
        assert found[name].to_pylist() == table[name].take(order).to_pylist()


def test_the_id_depends_on_content_and_not_on_name_format_or_run_size(store, tmp_path, request):
    table = every_type(3000, seed=1)
    pq.write_table(table, tmp_path / "all.parquet", row_group_size=700)
    first = store.ingest(table, name="first")
    request.getfixturevalue("tiny_runs")

    with targets.open(tmp_path / "other") as other:
        assert other.ingest(tmp_path / "all.parquet", name="second") == first
        assert other.ingest(table, units={"f4": "mag"}) != first
        assert other.ingest(table, roles={"redshift": "f4"}) != first
        assert other.ingest(table.slice(1)) != first


@pytest.mark.parametrize("suffix", ["fits", "parquet"])
def test_units_ucds_descriptions_and_exact_ids_survive_a_file(store, tmp_path, suffix):
    ids = Table.MaskedColumn([2**62 + 1, 0], mask=[False, True], description="Key", meta={"ucd": "meta.id"})
    store.ingest(Table({"id": ids, "flux": [1, 2] * u.mJy})).write(path := tmp_path / f"out.{suffix}")
    table = store.ingest(path).to_table()
    assert table["id"].tolist() == [4611686018427387905, None]
    assert (table["id"].description, table["id"].meta["ucd"], table["flux"].unit) == ("Key", "meta.id", u.mJy)


def test_csv_files_by_glob_and_a_dataframe_give_the_same_catalog(store, tmp_path):
    (tmp_path / "a.csv").write_text("ra,dec,name\n10.5,-3.5,one\n")
    (tmp_path / "b.csv").write_text("ra,dec,name\n200.5,45.5,two\n")
    frame = pd.DataFrame({"ra": [10.5, 200.5], "dec": [-3.5, 45.5], "name": ["one", "two"]})
    assert store.ingest(str(tmp_path / "*.csv")) == store.ingest(frame)


def test_declared_nulls_and_units_are_applied(store):
    table = Table({"k": np.array([99.9, 3], "f4"), "n": [0, 2**62], "t": ["-", "a"], "v": [[0.0, 1], [2, 0]]})
    cat = store.ingest(table, nulls={"k": 99.9, "n": [0, -1], "t": "-", "v": 0}, units={"k": u.mag})
    assert cat.to_arrow().to_pydict() == {
        "k": [None, 3],
        "n": [None, 2**62],
        "t": [None, "a"],
        "v": [[None, 1], [2, None]],
    }
    assert cat.schema["k"].unit == "mag"


def ucd(text, unit=None):
    return Column([1.0], unit=unit, meta={"ucd": text})


@pytest.mark.parametrize(
    ("columns", "roles"),
    [
        (
            {"RAJ2000": [1.0], "DEJ2000": [1.0], "z": [1.0], "Plx": [1.0]},
            {"ra": "RAJ2000", "dec": "DEJ2000", "parallax": "Plx"},
        ),
        (
            {"a": ucd("POS_EQ_RA_MAIN"), "d": ucd("POS_EQ_DEC_MAIN"), "z": ucd("src.redshift")},
            {"ra": "a", "dec": "d", "redshift": "z"},
        ),
        (
            {
                "e": ucd("stat.error;pos.eq.ra"),
                "b": ucd("pos.eq.ra"),
                "a": ucd("pos.eq.ra;meta.main"),
                "d": ucd("pos.eq.dec"),
            },
            {"ra": "a", "dec": "d"},
        ),
        ({"m": ucd("pos.pm;pos.eq.ra"), "e": ucd("stat.error;pos.parallax")}, {"pmra": "m", "parallax_error": "e"}),
        ({"RAB1950": ucd("pos.eq.ra"), "DEB1950": ucd("pos.eq.dec")}, {"ra": "RAB1950", "dec": "DEB1950"}),
        ({"ra": [1.0]}, {}),
    ],
)
def test_roles_come_from_ucds_or_unmistakable_names(store, columns, roles):
    assert store.ingest(Table(columns)).roles == roles


def test_a_doubtful_role_is_left_out_with_a_note(store):
    with pytest.warns(TargetsWarning, match="'a' or 'b' could have the role redshift"):
        assert store.ingest(Table({"a": ucd("src.redshift"), "b": ucd("src.redshift")})).roles == {}
    with pytest.warns(TargetsWarning, match="its unit 'km / s' does not convert"):
        assert store.ingest(Table({"redshift": [3000] * u.km / u.s})).roles == {}


def test_roles_are_attributes_in_our_units_and_the_input_stays(store):
    table = Table({"ra": [-np.pi / 2] * u.rad, "DE": [60.0] * u.arcmin, "plx": [0.5] * u.arcsec, "input_row": [7]})
    cat = store.ingest(table)
    assert cat.attributes == ["ra", "ra_input", "DE", "plx", "input_row_input"]
    row = cat.pull(["ra", "ra_input", "dec", "DE", "parallax", "input_row"], where="cone(270, 1, 0.01)").to_table()
    assert list(row[0]) == pytest.approx([270, -np.pi / 2, 1, 60, 500, 0])
    assert [row[name].unit for name in ("ra", "ra_input", "parallax")] == [u.deg, u.rad, u.mas]


def test_a_column_named_like_a_role_that_another_has_is_set_aside(store):
    cat = store.ingest(Table({"redshift": [9.0], "zspec": [0.1]}), roles={"redshift": "zspec"})
    assert cat.to_arrow().to_pylist() == [{"redshift": 0.1, "redshift_input": 9.0, "zspec": 0.1}]


def test_a_row_without_a_position_is_kept_reported_and_in_no_region(store):
    cat = store.ingest(Table({"ra": [-5.0, np.nan, 5.0], "dec": [0.0, 0.0, 0.0]}))
    assert (cat.count(), cat.report.rows_without_position) == (3, 1)
    assert [cat.pull(where=where).count() for where in ("box(350, 10, -1, 1)", "cone(0, 0, 180)")] == [2, 2]


def test_a_catalog_without_positions_refuses_only_regions(store):
    cat = store.ingest(Table({"x": [3, 1, 2]}))
    assert cat.pull(where="x > 1").to_arrow()["x"].to_pylist() == [3, 2]
    with pytest.raises(TargetsError, match="no positions"):
        cat.pull(where="cone(0, 0, 1)")


def test_a_name_in_use_needs_the_same_content_or_a_flag(store):
    first = store.ingest(Table({"x": [1]}), name="a")
    assert store.ingest(Table({"x": [1]}), name="a") == first
    with pytest.raises(TargetsError, match="the name 'a' is in use"):
        store.ingest(Table({"x": [2]}), name="a")
    assert len(list((store.folder / "segments").iterdir())) == 1
    assert store.ingest(Table({"x": [2]}), name="a", replace=True) == store["a"]
    assert store[first.id].to_arrow()["x"].to_pylist() == [1]


def test_an_append_adds_a_segment_widens_types_and_keeps_roles(store):
    table = Table({"ra": [-10.0], "dec": [0.0], "n": np.array([1], "i1"), "z": [0.1]})
    first = store.ingest(table, name="a", roles={"redshift": "z"})
    both = store.ingest(Table({"z": [0.2], "n": [2**40], "dec": [0.0], "ra": [10.0]}), name="a", append=True)
    found = both.pull(["ra", "ra_input", "n", "redshift", "input_row"], where="n > 0").to_arrow().to_pydict()
    assert found == {
        "ra": [350, 10],
        "ra_input": [-10, 10],
        "n": [1, 2**40],
        "redshift": [0.1, 0.2],
        "input_row": [0, 1],
    }
    assert first.count() == 1


def test_appending_the_same_rows_again_is_pointed_out(store):
    store.ingest(Table({"x": [1, 2]}), name="a")
    store.ingest(Table({"x": [3]}), name="a", append=True)
    with pytest.warns(targets.TargetsWarning, match="now has them twice"):
        assert store.ingest(Table({"x": [1, 2]}), name="a", append=True).count() == 5


def test_an_append_keeps_declared_nulls_and_takes_a_csv_whose_types_were_guessed_otherwise(store, tmp_path):
    (tmp_path / "a.csv").write_text("m,n,name\n1.5,1,a\n99,2,b\n")
    (tmp_path / "b.csv").write_text("m,n,name\n2,,\n99,,\n")
    store.ingest(tmp_path / "a.csv", name="a", nulls={"m": 99})
    found = store.ingest(tmp_path / "b.csv", name="a", append=True).to_arrow().to_pydict()
    assert found == {"m": [1.5, None, 2, None], "n": [1, 2, None, None], "name": ["a", "b", None, None]}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"roles": {"redshfit": "x"}}, "no role 'redshfit'; did you mean 'redshift'"),
        ({}, {"roles": {"redshift": "xx"}}, "no column 'xx' for the role redshift; did you mean 'x'"),
        ({}, {"roles": {"redshift": "name"}}, "it holds text"),
        ({}, {"roles": {"ra": "x", "dec": None}}, "needs the role dec"),
        ({}, {"units": {"y": "m"}}, "no column 'y' for a unit"),
        ({}, {"nulls": {"x": "none"}}, "its null cannot be 'none'"),
        ({}, {"epoch": "when"}, "no column 'when' for the epoch"),
        ({}, {"epoch": 57000}, "epoch is a year"),
        ({}, {"append": True, "replace": True}, "choose one"),
        ({}, {"name": ""}, "a name is one line of text"),
        ({"dec": [-999.0]}, {}, r"'dec' has the role dec, and row 0 \(from 0\) holds -999"),
        ({"more": [1]}, {"name": "old", "append": True}, "the catalog lacks the column 'more'"),
        ({}, {"name": "old", "append": True, "units": {"ra": "rad"}}, "'ra' is in deg in the catalog, and in rad"),
        ({}, {"name": "old", "append": True, "roles": {"redshift": "x"}}, "the role redshift is with no column"),
        ({"x": [2**62 + 1]}, {"name": "old", "append": True}, "'x' is float64 in the catalog, and int64 here"),
        ({}, {"roles": {"redshift": ["x"]}}, "no column"),
        ({"x": ["a"]}, {"name": "old", "append": True}, "'x' is float64 in the catalog, and text here"),
        ({"ra": [1.0] * u.rad}, {"name": "old", "append": True}, "'ra' is in deg in the catalog, and in rad here"),
    ],
)
def test_a_bad_ingest_is_refused_and_leaves_nothing(store, change, options, message):
    columns = {"ra": [1.0], "dec": [2.0], "x": [3.0], "name": ["a"]}
    old = store.ingest(Table(columns), name="old")
    with pytest.raises(TargetsError, match=message):
        store.ingest(Table(columns | change), **{"name": "new"} | options)
    assert {name: store[name] for name in store} == {"old": old}
    assert len(list((store.folder / "segments").iterdir())) == 1
    assert [path.name for path in (store.folder / "staging").iterdir()] == ["lock"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_ingest_leaves_no_half_catalog(store, survey, tmp_path, how):
    code = """
        import pathlib, time, numpy as np, pyarrow as pa, targets
        from targets.storage import segments

        def stall(folder):
            pathlib.Path("stalled").touch()
            time.sleep(100)

        segments.sync_tree = stall
        targets.open("store").ingest(pa.table({"x": np.arange(500_000)}), name="survey")
    """
    process = start(tmp_path, code)
    wait_until((tmp_path / "stalled").exists)
    store.ingest(survey[:5], name="meanwhile")
    assert list((store.folder / "staging").glob("*/segment/0_x"))  # a running ingest is left alone
    process.send_signal(how)
    process.communicate(timeout=20)
    assert list(store) == ["meanwhile"]
    assert store.ingest(survey, name="survey").count() == 20_000
    assert [path.name for path in (store.folder / "staging").iterdir()] == ["lock"]


def test_a_long_ingest_shows_progress(store, survey, tiny_runs, monkeypatch, capfd):
    monkeypatch.setenv("TARGETS_PROGRESS", "1")
    monkeypatch.setattr("targets.progress._PATIENCE_SECONDS", 0)
    store.ingest(survey[:2000])
    shown = capfd.readouterr().err
    assert "reading" in shown and "sorting" in shown


@pytest.mark.parametrize(
    ("text", "nulls"),
    [
        ("mag,n,name\n1.5,INDEF,a\nINDEF,4611686018427387905,INDEF\n", {"*": "INDEF"}),
        ("mag;n;name\n1,5;?;a\nINDEF;4611686018427387905;?\n", {"MAG": [99, "INDEF"], "n": "?", "name": "?"}),
    ],
)
def test_a_word_declared_null_leaves_a_column_of_numbers_numbers(store, tmp_path, text, nulls, recwarn):
    (tmp_path / "a.csv").write_text(text)
    (tmp_path / "b.csv").write_text("mag,n,name\n2.5,1,b\n")
    (tmp_path / "c.csv").write_text("mag,n,name\nINDEF,2,c\n")
    store.ingest([tmp_path / "a.csv", tmp_path / "b.csv"], name="a", nulls=nulls)
    assert store.ingest(tmp_path / "c.csv", name="a", append=True).to_arrow().to_pydict() == {
        "mag": [1.5, None, 2.5, None],
        "n": [None, 2**62 + 1, 1, 2],
        "name": ["a", None, "b", "c"],
    }
    assert [note for note in recwarn if "as text" in str(note.message)] == []


def test_a_column_that_is_declared_text_stays_text_without_its_null_words(store, tmp_path):
    Table({"id": ["12", "none"]}).write(tmp_path / "a.ecsv")
    assert store.ingest(tmp_path / "a.ecsv", nulls={"id": "none"}).to_arrow()["id"].to_pylist() == ["12", None]


def test_a_fault_in_the_rows_that_a_guess_looks_at_is_no_empty_catalog(store, tmp_path):
    Table({"ra": ["12:30:00"], "dec": ["+10:00:00"], "n": [1]}).write(path := tmp_path / "a.ecsv")
    path.write_text(path.read_text() + "12:31:00 +11:00:00 many\n")
    with pytest.raises(TargetsError, match="'many' in column 'n'"):
        store.ingest(path, name="a")
    assert list(store) == []


def test_the_scratch_of_a_column_goes_when_it_is_written(store, survey, tiny_runs, monkeypatch):
    left, finish = [], ColumnWriter.finish
    monkeypatch.setattr(pipeline, "_MOST_THREADS", 1)
    monkeypatch.setattr(
        ColumnWriter,
        "finish",
        lambda self: left.append(len(list(store.folder.glob("staging/*/*.run")))) or finish(self),
    )
    store.ingest(survey[:3000])
    assert min(left) == 1 < max(left)  # the order of the merge stays


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_rows_that_come_in_sky_order_or_against_it_are_kept_whole(store, tiny_runs, order):
    table = store.ingest(every_type(2000, seed=2).drop_null()).to_arrow()
    table = table.take(np.arange(len(table))[order])
    found = store.ingest(table).pull([*table.column_names, "input_row"]).to_arrow()
    cells = lonlat_to_healpix(np.array(table["ra"]) * u.deg, np.array(table["dec"]) * u.deg, 2**29, order="nested")
    assert found["input_row"].to_pylist() == np.argsort(cells, kind="stable").tolist()
    assert found.drop_columns("input_row").to_pydict() == table.take(found["input_row"]).to_pydict()


def test_small_files_need_neither_pandas_nor_numba_and_give_the_same_catalog(store, survey, tmp_path):
    table = survey[:500]
    table["name"], table["n"] = table["id"].astype(str), np.ma.masked_less(table["id"], 9)
    table["ra"][:3], table["dec"][3:6] = [np.nan, -10, 360], [90, -90, np.nan]
    paths = [tmp_path / f"a.{suffix}" for suffix in ("csv", "ecsv", "fits", "parquet")]
    for path in paths:
        table.write(path)
    code = """
        import gc, sys, targets
        store = targets.open("plain")
        ids = [store.ingest(path).id for path in sys.argv[1:]]
        assert gc.isenabled() and not gc.get_freeze_count() and not {"pandas", "numba"} & set(sys.modules)
        print(*ids)
    """
    store.ingest(survey)  # which loads the kernels here
    assert run(tmp_path, code, *paths).split() == [store.ingest(path).id for path in paths]
    plain = sorted((tmp_path / "plain").glob("segments/*/*/zones"))
    assert len(plain) > 1
    for zones in plain:
        assert zones.read_bytes() == (store.folder / zones.relative_to(tmp_path / "plain")).read_bytes()


def test_an_ra_of_minus_zero_gives_one_id_however_the_merge_is_cut(store, request):
    table = pa.table({"ra": [-0.0] * 1000 + [-90.0], "dec": [60.0] * 1001})
    whole = store.ingest(table)
    request.getfixturevalue("tiny_runs")
    with targets.open(store.folder.with_name("other")) as other:
        assert other.ingest(table) == whole
    assert not np.signbit(whole.to_arrow()["ra"].to_numpy()).any()
