"""The folder backend by itself: against ingest's readers, NumPy and astropy."""

import datetime
import decimal
import itertools
import random
import shutil
import threading
import warnings
from concurrent.futures import CancelledError, Future

import astropy_healpix
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy import units
from astropy.coordinates import angular_separation
from astropy.table import MaskedColumn, Table
from file_server import FileServer
from random_expressions import Writer, awkward_table

from targets import formats
from targets.columns import Column
from targets.errors import TargetsError
from targets.expressions.binding import bind
from targets.expressions.parser import parse
from targets.formats.hats_reader import partition_path
from targets.outside.folders import FolderBackend, files, grouping, is_folder, outlining, table, web
from targets.outside.folders.cells import Boxes
from targets.outside.protocol import ROW_NUMBER, Address, Grouping, Query
from targets.threads import core_count

ROWS = 48_000


class Attached:
    def __init__(self, url):
        self.backend = FolderBackend(Address(str(url)))
        self.outline = self.backend.outline()

    def expr(self, text):
        if text in (ROW_NUMBER, *self.outline.schema.names):
            return self.outline.column(text)
        return text and bind(parse(text), lambda name: self.outline.column(name.text.lower()))

    def batches(self, columns, where=None, order=(), limit=None, stop=None):
        wanted = tuple((name, self.expr(name)) for name in columns)
        fetch = self.backend.plan(Query(wanted, self.expr(where), tuple((self.expr(k), d) for k, d in order), limit))
        assert fetch.is_exact
        return fetch.batches(stop or Future())

    def rows(self, columns=None, *more, **options):
        columns = columns or self.outline.schema.names
        schema = pa.schema([(name, self.expr(name).type.to_arrow()) for name in columns])
        return pa.Table.from_batches(list(self.batches(columns, *more, **options)), schema)

    def ids(self, where=None, **options):
        return self.rows(["id"], where, **options)["id"].to_pylist()


@pytest.fixture
def attach():
    made = []
    yield lambda url: made.append(Attached(url)) or made[-1]
    for each in made:
        each.backend.close()


@pytest.fixture(scope="module")
def stars():
    """In sky order, with `id` counting them. Some lie at the poles and on RA 0."""
    rng = np.random.default_rng(2)
    ra, dec = rng.uniform(0, 360, ROWS), np.degrees(np.arcsin(rng.uniform(-1, 1, ROWS)))
    ra[:40], dec[30:50] = [0, 360, 90, 45] * 10, [90, -90] * 10
    cells = astropy_healpix.lonlat_to_healpix(ra * units.deg, dec * units.deg, 2**29, order="nested")
    order = np.argsort(cells)
    columns = {"_healpix_29": cells[order], "id": np.arange(ROWS), "ra": ra[order], "dec": dec[order]}
    return pa.table(columns | {"mag": rng.normal(18, 2, ROWS).astype("f4"), "noise": rng.random(ROWS)})


def write_hats(folder, stars, order=0, **options):
    cells, footers = stars["_healpix_29"].to_numpy() >> 2 * (29 - order), []
    for cell in np.unique(cells):
        (path := folder / "dataset" / partition_path(order, cell)).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(stars.filter(cells == cell), path, metadata_collector=footers, **options)
        footers[-1].set_file_path(partition_path(order, cell))
    pq.write_metadata(stars.schema, folder / "dataset/_metadata", metadata_collector=footers)
    (folder / "partition_info.csv").write_text(
        "Norder,Npix\n" + "".join(f"{order},{c}\n" for c in np.unique(cells)[::-1])
    )
    (folder / "hats.properties").write_text(f"hats_col_ra=ra\nhats_col_dec=dec\nhats_nrows={len(stars)}\n")
    return folder


@pytest.fixture
def hats(tmp_path, stars):
    return write_hats(tmp_path / "stars", stars, row_group_size=1000, use_dictionary=False)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(web, "PAUSES", (0.001, 0.001))
    with FileServer(tmp_path) as running:
        yield running


@pytest.fixture(params=["disk", "web"])
def top(request, tmp_path):
    return request.getfixturevalue("server").url if request.param == "web" else str(tmp_path)


@pytest.fixture
def reads(monkeypatch):
    """The file, row group and column of each chunk that is read."""
    seen, spans = [], files.File._spans

    def noting(file, group, columns):
        seen.extend((file.name, group, each.schema.names[0]) for each in columns)
        return spans(file, group, columns)

    monkeypatch.setattr(files.File, "_spans", noting)
    return seen


def in_cone(stars, ra, dec, radius):
    place = [np.radians(each) for each in (stars["ra"].to_numpy(), stars["dec"].to_numpy(), ra, dec)]
    return np.flatnonzero(np.degrees(angular_separation(*place)) <= radius).tolist()


def as_ingest_reads(source):
    reading = formats.read(source)
    whole = pa.Table.from_batches(list(reading.batches), reading.schema)
    columns = [Column.from_arrow(each.combine_chunks()).to_arrow() for each in whole.columns]  # NaN as null
    return pa.table(columns, schema=reading.schema)


def assert_as_ingested(attached, source):
    expected = as_ingest_reads(source)
    assert attached.outline.schema.equals(expected.schema, check_metadata=True)
    assert attached.rows().to_pydict() == expected.to_pydict()


@pytest.mark.parametrize("order", [0, 1, 3, 9, 20])
def test_every_position_lies_in_a_box_of_its_cell_and_boxes_are_tight(stars, order):
    boxes = Boxes.around(np.full(ROWS, order), stars["_healpix_29"].to_numpy() >> 2 * (29 - order))
    inside = True
    for known, name in ((boxes.ra_on_sky, "ra"), (boxes.dec, "dec")):
        low, high = (bound.values.reshape(-1, ROWS) for bound in known.bounds)
        inside &= (low <= stars[name].to_numpy()) & (stars[name].to_numpy() <= high)
    assert inside.any(axis=0).all()
    assert (high - low).max() < 104 / 2**order + 3e-4


@pytest.mark.parametrize("statistics", [True, ["_healpix_29"], False])
def test_cones_hold_what_astropy_finds(tmp_path, stars, attach, statistics):
    attached = attach(write_hats(tmp_path, stars, 1, row_group_size=250, write_statistics=statistics))
    rng = np.random.default_rng(3)
    cones = [(0, 0, 3), (359.5, 50, 4), (10, 90, 2), (200, -89, 3), (45, 41.8, 2), (90, 0, 70)]
    for cone in cones + rng.uniform([0, -90, 0], [360, 90, 9], (8, 3)).tolist():
        found = attached.rows(["id", ROW_NUMBER], "CONTAINS(POINT(ra, dec), CIRCLE({}, {}, {})) = 1".format(*cone))
        assert found["id"].to_pylist() == found[ROW_NUMBER].to_pylist() == in_cone(stars, *cone)


def test_an_ra_below_zero_is_found_by_its_value_and_by_its_place(tmp_path, stars, attach):
    ra = stars["ra"].to_numpy() - 360 * (stars["ra"].to_numpy() > 180)
    attached = attach(write_hats(tmp_path, stars.set_column(2, "ra", [ra])))
    assert attached.ids("ra < -170") == np.flatnonzero(ra < -170).tolist()
    assert attached.ids("cone(300, 20, 5)") == in_cone(stars, 300, 20, 5)


@pytest.mark.parametrize("statistics", [["ra", "dec"], ["_healpix_29"]])
def test_a_cone_reads_few_row_groups_and_other_columns_only_where_rows_pass(tmp_path, stars, attach, reads, statistics):
    attached = attach(write_hats(tmp_path, stars, row_group_size=250, write_statistics=statistics))
    found = attached.rows(["id", "mag"], "cone(50, 30, 2)")["id"].to_pylist()
    assert found == in_cone(stars, 50, 30, 2) != []
    assert {(name, column) for name, _, column in reads} == {
        (f"dataset/{partition_path(0, 0)}", column) for column in ("ra", "dec", "id", "mag")
    }
    assert sum(column == "ra" for *_, column in reads) <= 5  # of 16
    assert {group for _, group, column in reads if column == "mag"} == {each // 250 for each in found}


def test_statistics_and_limits_spare_row_groups(hats, stars, attach, reads):
    attached = attach(hats)
    assert attached.ids("id IN (5, 30000)") == [5, 30000]
    assert len(reads) == 2
    reads.clear()
    bright = np.flatnonzero(stars["mag"].to_numpy() < 17)
    assert (attached.ids("mag < 17", limit=3), len(reads)) == (bright[:3].tolist(), 2)
    assert (attached.ids("mag < 17", limit=900), attached.ids(limit=0)) == (bright[:900].tolist(), [])
    assert attached.ids(order=[("mag", True)], limit=7) == np.argsort(-stars["mag"].to_numpy())[:7].tolist()


def test_a_row_group_is_read_in_pieces(tmp_path, stars, attach, monkeypatch):
    monkeypatch.setattr(files, "PIECE_ROWS", 700)
    pq.write_table(stars, tmp_path / "a.parquet")
    attached = attach(tmp_path / "a.parquet")
    for where, keep in (("noise < 0.001", stars["noise"].to_numpy() < 0.001), ("id < 1500", np.arange(ROWS) < 1500)):
        assert attached.rows(None, where).equals(stars.filter(keep))
    assert attached.rows(limit=1401).equals(stars[:1401])


def test_awkward_types_come_as_ingest_reads_them(tmp_path, top, attach):
    def part(lists, whole, number):
        return pa.table(
            {
                "id": pa.array([1, 2, None], number),
                " padded ": [1.0, float("nan"), None],
                "a.b": pa.array([1, 2, 3], pa.float32()).cast(pa.float16()),
                "a": [{"b": 1, "c": {"d": "x"}}, None, {"b": 3, "c": None}],
                "curve": pa.array([[{"t": 1.5}] * len(each or ()) for each in lists]),
                "lists": pa.array(lists, pa.list_(pa.int16())),
                "words": pa.array([["a"], [], None]),
                "kind": pa.array(["star", None, "star"]).dictionary_encode(),
                "view": pa.array(["x", None, "é"], pa.string_view()),
                "when": [datetime.datetime(2020, 1, 2, 3, 4, 5), None, None],
                "whole": pa.array([decimal.Decimal(whole), None, 1], pa.decimal128(20, 0)),
                "nothing": pa.nulls(3),
                "fixed": pa.array([[1, 2], [3, None], [5, 6]], pa.list_(pa.uint8(), 2)),
            }
        )

    (tmp_path / "t").mkdir()
    pq.write_table(part([[1], None, [2, 3]], 7, pa.int16()), tmp_path / "t/a.parquet", row_group_size=1)
    pq.write_table(part([[1, 2, 3], [], [4]], 2**63 + 1, pa.int64()), tmp_path / "t/b.parquet", row_group_size=2)
    attached = attach(f"{top}/t")
    assert_as_ingested(attached, tmp_path / "t/*.parquet")
    expected = as_ingest_reads(tmp_path / "t/*.parquet").take([1, 4])
    assert attached.rows(None, "id = 2").to_pydict() == expected.to_pydict()


def test_what_astropy_and_pandas_write_comes_as_ingest_reads_it(tmp_path, attach):
    Table({"n": MaskedColumn([1, 2, 3], mask=[0, 1, 0], unit="m"), "id": [1, 2, 3]}).write(tmp_path / "a.parquet")
    pd.DataFrame({"x": [1.5, 2.5, 3.5]}, pd.RangeIndex(10, 16, 2, name="id")).to_parquet(
        tmp_path / "b.parquet", row_group_size=2
    )
    pq.write_table(pa.table([[1], [2.5], ["x"]], ["id", "id", ""]), tmp_path / "c.parquet")
    for name in "abc":
        assert_as_ingested(attach(tmp_path / f"{name}.parquet"), tmp_path / f"{name}.parquet")
    assert attach(tmp_path / "a.parquet").ids("n IS NULL") == [2]
    assert attach(tmp_path / "b.parquet").ids("x > 3 OR id = 10") == [10, 14]


@pytest.mark.parametrize(
    "name", ["hats_small_sky_collection", "hats_gaia_ngc188_derived", "parquet_rubin_gaia_refcat.parquet"]
)
def test_real_files_come_as_ingest_reads_them(real_file, attach, name):
    assert_as_ingested(attach(real_file(f"formats/{name}")), real_file(f"formats/{name}"))


def test_columns_that_cannot_be_attributes_are_left_out_with_a_note(tmp_path, attach, monkeypatch):
    monkeypatch.setattr(outlining, "MOST_SURVEYED_BYTES", 10)
    columns = {"map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), "curve": [[1.0, 2.0]], "id": [7]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    attached = attach(tmp_path)
    assert attached.rows().to_pydict() == {"id": [7]}
    assert [note.split()[1] for note in attached.outline.notes] == ["'map'", "'curve'"]


def test_hive_folders_give_columns_and_spare_files(tmp_path, top, attach, reads):
    rows = pa.table({"id": range(6), "year": [1, 1, 20, 20, None, -3], "band": ["g", "a/b c", "g", "007", "g", "g"]})
    pq.write_to_dataset(rows, tmp_path / "t", ["year", "band"])
    for name in ("_SUCCESS", ".part-0.parquet.crc", "README", "notes.txt"):
        (tmp_path / "t" / name).write_text("x")
    attached = attach(f"{top}/t/")
    assert attached.rows().sort_by("id").to_pydict() == rows.to_pydict()
    for where, ids in (("band LIKE 'a/%'", [1]), ("year > 1 AND band = 'g'", [2]), ("year IS NULL OR id = 5", [4, 5])):
        reads.clear()
        assert (sorted(attached.ids(where)), len({name for name, *_ in reads})) == (ids, len(ids))
    numbers = attached.rows(["id", ROW_NUMBER]).to_pylist()
    assert attached.rows(["id", ROW_NUMBER], "year = 20").to_pylist() == [n for n in numbers if n["id"] in (2, 3)]


@pytest.mark.parametrize("has_tags", [True, False])
def test_files_that_are_added_replaced_or_removed_show(tmp_path, top, server, attach, has_tags):
    server.has_tags = has_tags
    (folder := tmp_path / "t").mkdir()
    pq.write_table(pa.table({"id": [1, 2]}), folder / "b.parquet")
    attached = attach(f"{top}/t")
    for first in range(3, 9):  # at once, and of the same size
        assert attached.ids(f"id > {first}") == []
        pq.write_table(pa.table({"id": [first, first + 1]}), folder / "b.parquet")
        assert attached.ids(f"id > {first}") == [first + 1]
    pq.write_table(pa.table({"id": [0]}), folder / "a.parquet")
    assert attached.rows(["id", ROW_NUMBER]).to_pydict() == {"id": [0, 8, 9], ROW_NUMBER: [0, 1, 2]}
    (folder / "b.parquet").unlink()
    assert (attached.ids(), attached.backend.size()) == ([0], 1)


def test_a_catalog_that_is_written_again_shows(hats, top, stars, attach):
    attached = attach(f"{top}/stars")
    assert attached.ids("cone(200, -40, 3)") == in_cone(stars, 200, -40, 3)
    shutil.rmtree(hats)
    write_hats(hats, stars[1000:])
    found = attached.rows(["id", ROW_NUMBER], "cone(200, -40, 3)")
    assert [each + 1000 for each in found[ROW_NUMBER].to_pylist()] == in_cone(stars, 200, -40, 3)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"other": [1]}, "has no column 'id'"),
        ({"id": ["a"]}, "from int64 to text"),
        ({"id": pa.array([1], pa.int8())}, "from int64 to int8"),
    ],
)
def test_a_column_that_has_gone_or_changed_is_an_error(tmp_path, attach, columns, message):
    pq.write_table(pa.table({"id": [1]}), tmp_path / "a.parquet")
    attached = attach(tmp_path)
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    with pytest.raises(TargetsError, match=message):
        attached.ids()


def test_a_damaged_or_missing_partition_is_an_error(hats, top, attach):
    attached, partition = attach(f"{top}/stars"), hats / "dataset" / partition_path(0, 0)
    whole = partition.read_bytes()
    for content in (whole[:-9], b"", whole[:50000] + whole[-9000:]):
        partition.write_bytes(content)
        with pytest.raises(TargetsError, match=r"Npix=0\.parquet: damaged or truncated"):
            attached.rows(None, "cone(45, 40, 30)")
    partition.unlink()
    with pytest.raises(TargetsError, match=r"Npix=0\.parquet is missing"):
        attached.ids("cone(45, 40, 1)")
    (hats / "partition_info.csv").write_text("Norder,Npix\n0,1\n")
    with pytest.raises(TargetsError, match="declares 48000 rows"):
        attached.ids()
    (hats / "partition_info.csv").unlink()
    with pytest.raises(TargetsError, match="declares 48000 rows"):
        attached.ids("cone(45, 40, 1)")


def test_partitions_may_be_folders_and_need_no_list(hats, top, stars, attach):
    for file in list(hats.glob("dataset/N*/*/*")):
        file.with_suffix("").mkdir()
        for name, rows in (("a", slice(100)), ("b", slice(100, None))):
            pq.write_table(pq.ParquetFile(file).read()[rows], file.with_suffix("") / f"{name}.parquet")
        file.unlink()
    with (hats / "hats.properties").open("a") as properties:
        properties.write("hats_npix_suffix=/\n")
    (hats / "partition_info.csv").unlink()
    found = attach(f"{top}/stars/hats.properties").rows([ROW_NUMBER], "cone(200, -40, 3)")
    assert found[ROW_NUMBER].to_pylist() == in_cone(stars, 200, -40, 3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nowhere", "no Parquet file or HATS catalog here"),
        ("a.csv", "ingest"),
        ("", "holds the HATS catalog stars/"),
        ("delta", "Delta table"),
    ],
)
def test_what_is_no_table_is_refused(hats, tmp_path, top, attach, name, message):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n3,4\n5,6\n")
    if name == "delta":
        (tmp_path / "delta/_delta_log").mkdir(parents=True)
    with pytest.raises(TargetsError, match=message):
        attach(f"{top}/{name}")


def test_groups_are_those_of_pandas(hats, stars, attach, reads):
    attached = attach(hats)

    def groups(where, keys, reductions):
        reductions = tuple((name, attached.expr(text)) for name, text in reductions)
        fetch = attached.backend.plan_groups(
            Grouping(attached.expr(where), tuple(map(attached.expr, keys)), reductions)
        )
        return sorted(row for batch in fetch.batches(Future()) for row in zip(*batch.to_pydict().values(), strict=True))

    assert (groups(None, [], [("count", None)]), reads) == ([(ROWS,)], [])
    assert groups("id < 0", [], [("count", None), ("sum", "id"), ("min", "mag")]) == [(0, None, None)]
    frame = stars.to_pandas().query("noise < 0.5")
    expected = frame.groupby(np.floor(frame.dec / 30)).agg(n=("id", "size"), s=("id", "sum"), m=("mag", "max"))
    found = groups("noise < 0.5", ["floor(dec / 30)"], [("count", None), ("sum", "id"), ("max", "mag")])
    assert found == list(expected.itertuples())
    with pytest.raises(TargetsError, match="overflow"):
        groups(None, [], [("sum", "id * 100000000000000")])


def test_a_cone_by_url_fetches_parts_of_one_partition(tmp_path, stars, server, attach, monkeypatch):
    monkeypatch.setattr(web, "_GAP_BYTES", 0)
    for module in (table, outlining):
        monkeypatch.setattr(module, "FEW_PARTITIONS", 2)
    folder = write_hats(tmp_path / "stars", stars, row_group_size=500)
    attached, partition = attach(f"{server.url}/stars?token=1"), f"stars/dataset/{partition_path(0, 10)}"
    server.bytes_sent()
    for also in ({"stars/dataset/_metadata"}, set()):
        found, sent = attached.rows([ROW_NUMBER, "mag"], "cone(225, -40, 2)"), server.bytes_sent()
        assert found[ROW_NUMBER].to_pylist() == in_cone(stars, 225, -40, 2)
        assert set(sent) == {"stars/hats.properties", "stars/partition_info.csv", partition, *also}
    assert sent[partition] < (folder.parent / partition).stat().st_size / 4


def test_a_server_without_ranges_or_an_index_sends_each_file_whole(tmp_path, stars, server, attach):
    server.has_ranges = server.has_index = False
    (write_hats(tmp_path / "stars", stars) / "hats.properties").unlink()
    attached = attach(f"{server.url}/stars/dataset")  # by its summary
    assert sorted(attached.ids("cone(45, 40, 9)")) == in_cone(stars, 45, 40, 9)


def test_passing_faults_are_retried_and_lasting_ones_reported_without_secrets(hats, server, attach):
    attached, asked = attach(server.url.replace("//", "//me:s3cret@") + "/stars?key=s3cret"), []

    def flaky(handler):
        asked.append(handler.path)
        handler.close_connection = len(asked) % 4 == 2
        if handler.close_connection:
            return handler.answer(206, b"PA", Content_Length=4)
        return len(asked) % 4 == 1 and handler.answer(503, Retry_After=0)

    server.fault = flaky
    assert attached.ids("cone(45, 40, 5) AND id < 0") == []
    assert all(path.endswith("?key=s3cret") for path in asked)
    asked.clear()
    server.fault = lambda handler: asked.append(1) or handler.answer(500)
    with pytest.raises(TargetsError, match="status 500") as caught:
        attached.ids()
    assert (len(asked), "s3cret" in str(caught.value)) == (3, False)


def test_a_file_that_is_replaced_during_a_request_is_an_error(tmp_path, top, stars, attach):
    pq.write_table(stars, tmp_path / "a.parquet", row_group_size=1000)
    batches = attach(f"{top}/a.parquet").batches(["id"])
    next(batches)
    pq.write_table(stars[::-1], tmp_path / "b.parquet", row_group_size=1000)
    (tmp_path / "b.parquet").replace(tmp_path / "a.parquet")
    with pytest.raises(TargetsError, match="changed while it was being read"):
        list(batches)


def test_a_silent_server_times_out_and_can_be_cancelled(hats, server, attach, monkeypatch):
    attached, stop, released = attach(f"{server.url}/stars"), Future(), threading.Event()

    def silent(handler):
        if "Npix" not in handler.path or handler.headers["Range"] == "bytes=0-3":
            return False
        stop.cancel()
        return released.wait()

    server.fault = silent
    try:
        with pytest.raises(CancelledError):
            attached.ids("cone(45, 40, 5)", stop=stop)
        monkeypatch.setattr(web, "SILENT_SECONDS", 0.1)
        monkeypatch.setattr(web, "PAUSES", ())
        with pytest.raises(TargetsError, match="timed out"):
            attached.ids("cone(45, 40, 5)")
    finally:
        released.set()


def test_folders_are_told_from_services(hats, tmp_path, server):
    pq.write_to_dataset(pa.table({"id": [1], "year": [2]}), tmp_path / "hive", ["year"])
    pq.write_table(pa.table({"id": [1]}), tmp_path / "download")
    (tmp_path / "tap/tables").mkdir(parents=True)
    found = {
        name: is_folder(f"{server.url}/{name}") for name in ("stars", "hive/", "download", "a.parquet", "tap", "x")
    }
    assert [name for name, answer in found.items() if not answer] == ["tap", "x"]
    server.fault = lambda handler: handler.answer(200, b"<VOTABLE/>")
    assert not is_folder(f"{server.url}/tap")
    server.fault = lambda handler: handler.answer(500)
    assert not is_folder(f"{server.url}/tap")


@pytest.mark.parametrize("seed", range(3))
def test_random_criteria_keep_the_rows_that_brute_force_keeps(tmp_path, attach, seed):
    rows = awkward_table(seed, 70)
    pq.write_table(rows, tmp_path / "a.parquet", row_group_size=[3, 5, 9][seed])
    attached, writer = attach(tmp_path), Writer(random.Random(seed), rows)
    for _ in range(40):
        writer.forget()
        criterion = writer.condition(writer.rng.randrange(3))
        if not writer.overflowing:
            expected = [row for row, truth in enumerate(criterion.values.rows) if truth is True]
            assert attached.ids(criterion.text) == expected, criterion.text


def test_groups_merge_as_they_come_whatever_their_keys(hats, stars, attach, monkeypatch):
    monkeypatch.setattr(grouping, "_MERGED_GROUPS", 100)
    monkeypatch.setattr(grouping, "_FEW_CODES", 200)
    attached, frame = attach(hats), stars.to_pandas()
    keys = tuple(map(attached.expr, ("floor(ra / 2)", "floor(dec) / 2", "mag > 18")))
    fetch = attached.backend.plan_groups(Grouping(None, keys, (("min", attached.expr("id")), ("count", None))))
    found = sorted(row for batch in fetch.batches(Future()) for row in zip(*batch.to_pydict().values(), strict=True))
    expected = frame.groupby([np.floor(frame.ra / 2), np.floor(frame.dec) / 2, frame.mag > 18]).id.agg(["min", "size"])
    assert found == [(*key, *values) for key, *values in expected.itertuples()]


def test_arrows_file_systems_serve_as_object_stores_do(hats, stars, attach):
    attached = attach(hats.as_uri())
    assert attached.rows([ROW_NUMBER], "cone(45, 40, 5)")[ROW_NUMBER].to_pylist() == in_cone(stars, 45, 40, 5)
    assert attach((hats / "dataset/Norder=0").as_uri()).backend.size() == ROWS


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_attached_catalog_answers_as_its_copy_does_and_regions_spare_files(store, tmp_path, stars, reads, dtype):
    stars = stars.filter(stars["ra"].to_numpy() < 359.9)
    folder = write_hats(tmp_path / "stars", stars.cast(stars.schema.set(2, pa.field("ra", dtype))), 1)
    (folder / "partition_info.csv").write_text("Norder,Npix\n" + "".join(f"1,{cell}\n" for cell in range(48)))
    both = store.attach(folder), store.ingest(folder)
    regions = [
        lambda t: t.pull(["id", "ra", "mag", "input_row"], where="cone(20, 5, 4) AND mag < 19"),
        lambda t: t.pull(where="box(357, 3, -2, 2)", order_by="mag", limit=9),
        lambda t: t.pull(where="healpix_index(4, ra, dec) IN (1000, 1001)"),
        lambda t: t.pull(where="CONTAINS(POINT(ra, dec), POLYGON(100, 60, 110, 60, 105, 70)) = 1"),
    ]
    for region in regions:
        reads.clear()
        ours, theirs = (region(each).to_arrow().sort_by("id") for each in both)
        assert len(ours) > 5 and ours.equals(theirs)
        assert 1 <= len({name for name, *_ in reads}) <= 4


def test_a_cone_by_url_holds_what_lsdb_finds(store, real_file, server, tmp_path):
    lsdb, folder = pytest.importorskip("lsdb"), real_file("formats/hats_gaia_ngc188_derived")
    (tmp_path / "gaia").symlink_to(folder)
    with warnings.catch_warnings(action="ignore"):
        theirs = lsdb.open_catalog(folder).cone_search(12.1, 85.25, radius_arcsec=360).compute(progress_bar=False)
        theirs = theirs.sort_values("source_id")[["source_id", "ra"]].to_dict("list")
    ours = store.attach(f"{server.url}/gaia").pull(["source_id", "ra"], where="cone(12.1, 85.25, 0.1)").to_arrow()
    assert len(ours) > 100
    assert ours.sort_by("source_id").to_pydict() == theirs


@pytest.mark.parametrize("key", [None, "id"])
def test_the_first_rows_of_an_attached_catalog_take_few_row_groups(store, hats, reads, key):
    attached = store.attach(hats, key=key)
    reads.clear()
    assert attached.pull(["id"], limit=3).to_arrow()["id"].to_pylist() == [0, 1, 2]
    assert len(set(reads)) <= (1 if key is None else core_count() + 2)


def test_the_first_in_any_order_are_those_of_a_whole_sort(tmp_path, attach):
    rows = awkward_table(4, 70)
    pq.write_table(rows, tmp_path / "a.parquet", row_group_size=6)
    attached = attach(tmp_path)
    for name, down in itertools.product(["uint64", "int8", "float32", "flag", "name"], [False, True]):
        known = [
            (value, row) for row, value in enumerate(rows[name].to_pylist()) if value == value and value is not None
        ]
        expected = [row for _, row in sorted(known, key=lambda pair: pair[0], reverse=down)]
        assert attached.ids(order=[(name, down), ("id", False)], limit=5) == expected[:5], name


@pytest.mark.parametrize("turn", [0, 180], ids=["RA from 0", "RA from -180"])
def test_a_moc_spares_partitions_and_holds_what_mocpy_finds(store, tmp_path, stars, reads, turn):
    from mocpy import MOC

    stars = stars.set_column(2, "ra", pa.array((stars["ra"].to_numpy() + turn) % 360 - turn))
    far = store.attach(write_hats(tmp_path / "stars", stars, 1))
    moc = MOC.from_cone(357 * units.deg, 12 * units.deg, radius=6 * units.deg, max_depth=7)
    inside = moc.contains_lonlat(stars["ra"].to_numpy() * units.deg, stars["dec"].to_numpy() * units.deg)
    reads.clear()
    assert far.within(moc).to_arrow()["id"].to_pylist() == np.flatnonzero(inside).tolist() != []
    assert len({name for name, *_ in reads}) <= 6
