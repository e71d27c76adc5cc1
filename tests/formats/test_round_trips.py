"""Seeded tables of every type, written in every format and ingested again."""

import numpy as np
import pyarrow as pa
import pytest

from targets.formats import parts

NUMBERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)] + ["float32", "float64", "bool"]
NAMES = ["[4.5]", "B-V", "B", "V", "2MASS", "class", "RA (ICRS) error", "a,b", "it's", 'say "x"', "x<y&z", "#n", "1"]
WORDS = ["NGC 188", "a,b;c|d", 'say "hi"', "it's", "#1", "<&>", "-00:30:00", "null", "x" * 300, "back\\slash", "007"]
BEYOND_ASCII = ["Boötes", "\u03b1 Cen", "昴", "two\nlines", "tab\there"]
PROPERTIES = {"unit": "km/s", "ucd": "spect.dopplerVeloc", "description": "Speed, 'roughly': <100% & \"more\" #1"}


def values(rng, kind, count, extension):
    if kind == "bool":
        return rng.random(count) < 0.5
    if kind.startswith("float"):
        limits = np.finfo(kind)
        special = np.array([0, 1, -17.3, limits.max, limits.smallest_subnormal, np.inf, -np.inf], kind)
        usual = (rng.normal(size=count) * 10.0 ** rng.integers(-8, 12)).astype(kind)
    else:
        limits = np.iinfo("int64" if (kind, extension) == ("uint64", "vot") else kind)
        lowest = np.iinfo(kind).min
        special = np.array([lowest, 0, 1, limits.max - 1, limits.max], kind)
        usual = rng.integers(lowest, limits.max, count, kind)
    return np.where(rng.random(count) < rng.choice([0, 0.3]), rng.choice(special, count), usual)


def random_table(rng, extension):
    rows = int(rng.choice([1, 2, 40, 300]))

    def nulls(count):
        return rng.random(count) < rng.choice([0, 0.01, 0.3])

    arrays = [pa.array(values(rng, kind, rows, extension), mask=nulls(rows)) for kind in NUMBERS]
    for kind in rng.choice(NUMBERS, 3):
        size = int(rng.integers(1 + (extension == "vot"), 4))  # in VOTable, an array of one is a scalar
        flat = pa.array(values(rng, kind, rows * size, extension), mask=nulls(rows * size))
        arrays.append(pa.FixedSizeListArray.from_arrays(flat, size))
    words = rng.choice(WORDS + BEYOND_ASCII * (extension != "mrt"), rows).tolist()
    arrays.append(pa.array(["text", *words[1:]], pa.large_string(), mask=nulls(rows) & (np.arange(rows) > 0)))
    names = [*rng.permutation(NAMES).tolist(), "n", "last"]
    fields = [pa.field(name, array.type, metadata=PROPERTIES) for name, array in zip(names, arrays, strict=True)]
    table = pa.table(arrays, schema=pa.schema(fields)).select(rng.permutation(len(arrays)).tolist())
    position = {"ra": rng.uniform(0, 360, rows), "dec": rng.uniform(-90, 90, rows)}
    return table.append_column("ra", [position["ra"]]).append_column("dec", [position["dec"]])


def spread(table):
    """With a column for each element of a vector."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_fixed_size_list(column.type):
            for place in range(column.type.list_size):
                cells = [cell[place] for cell in column.to_pylist()]
                columns[f"{name}[{place}]"] = pa.array(cells, column.type.value_type)
        else:
            columns[name] = column
    return pa.table(columns)


@pytest.mark.filterwarnings("ignore::targets.TargetsWarning")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("extension", ["fits", "parquet", "vot", "ecsv", "h5", "hats", "csv", "mrt"])
def test_what_is_written_is_ingested_unchanged(store, tmp_path, monkeypatch, extension, seed):
    monkeypatch.setattr(parts, "BATCH_ROWS", 37)
    first = store.ingest(random_table(np.random.default_rng([seed, *extension.encode()]), extension))
    path = tmp_path / f"out.{extension}{'.gz' * (seed == 0 and extension not in ('parquet', 'h5', 'hats'))}"
    first.write(path)
    expected, found = first.to_arrow(), store.ingest(path).to_arrow()
    if extension in ("csv", "mrt"):  # they declare no vectors, and no widths of numbers
        expected = spread(expected)
    names = [name.replace(" ", "_") if extension == "mrt" else name for name in expected.column_names]
    assert found.column_names == names
    for field, ours, theirs in zip(expected.schema, found.columns, expected.columns, strict=True):
        if extension in ("parquet", "ecsv", "h5", "hats"):
            assert ours.type == theirs.type, field
        as_written = ours.cast(pa.float32()) if field.type == pa.float32() else ours
        assert as_written.to_pylist() == theirs.to_pylist(), field
    kept = {"csv": [], "mrt": ["unit", "description"]}.get(extension, PROPERTIES)
    for field in list(found.schema)[:-2]:
        assert {key: field.metadata[key.encode()].decode() for key in kept} == {key: PROPERTIES[key] for key in kept}


@pytest.mark.parametrize("extension", ["fits", "parquet", "vot", "ecsv", "h5", "hats", "csv", "mrt"])
def test_the_values_that_other_tools_change(store, tmp_path, extension):
    columns = {
        "id": [2**62 + 1, None, 1, 2],
        "n": [None, 1, 999999, 0],
        "good": [True, None, True, False],
        "tiny": pa.array([-1, 0, 1, 2], pa.int8()),
        "ra": [1.0] * 4,
        "dec": [-0.5] * 4,
    }
    store.ingest(pa.table(columns)).write(tmp_path / f"out.{extension}")
    found = store.ingest(tmp_path / f"out.{extension}").to_arrow()
    assert found.to_pydict() == pa.table(columns).to_pydict()
    assert found["id"][0].as_py() == 4611686018427387905 and pa.types.is_integer(found["tiny"].type)
    assert found["good"].type == (pa.int64() if extension == "mrt" else pa.bool_())


@pytest.mark.parametrize("extension", ["fits", "parquet", "vot", "ecsv", "h5", "hats"])
def test_the_position_and_its_epoch_are_found_again_among_others(store, tmp_path, extension):
    others = [pa.field(role, pa.float64(), metadata={"ucd": f"pos.eq.{role};meta.main"}) for role in ("ra", "dec")]
    fields = [each.with_name(f"{each.name}_field") for each in others]
    schema = pa.schema([*fields, ("x", pa.float64()), ("y", pa.float64())])
    stars = pa.table([[10.0, 10.0], [-1.0, -1.0], [10.25, 10.5], [-1.25, -1.5]], schema=schema)
    first = store.ingest(stars, roles={"ra": "x", "dec": "y"}, epoch=2015.5)
    second = store.ingest(pa.table([[10.2501], [-1.25], [2**62 + 1]], schema=pa.schema([*others, ("id", pa.int64())])))
    matched = first.crossmatch(second, how="left")
    matched.write(tmp_path / f"out.{extension}")
    found = store.ingest(tmp_path / f"out.{extension}")
    assert (found.roles, found.report.epoch) == ({"ra": "x", "dec": "y"}, 2015.5)
    assert found.to_arrow().sort_by("x").to_pydict() == matched.to_arrow().sort_by("x").to_pydict()
