"""The cases of the breadth benchmark. A contender takes some digits, new at each turn, that make its request new."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import astropy.units as u
import cdshealpix
import desktop
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import servers
from astropy.coordinates import Latitude, Longitude, SkyCoord
from astropy.cosmology import Planck18
from astropy.table import Table
from mocpy import MOC

import targets
from benchmarks.breadth_inputs import luminosity

CASES = []  # a title, a catalog's name, and a function of the inputs, that name and an ExitStack, which gives a Race
SOME = "id, ra, dec"


class Race(NamedTuple):
    ours: Callable
    peers: dict[str, Callable]
    before: Callable | None = None  # each timing; by default the cache is emptied
    tolerance: float = 1e-9
    in_order: bool = False


def case(title, catalogs, **options):
    def register(make):
        CASES.extend((title, name, partial(make, **options)) for name in catalogs.split())
        return make

    return register


def sql(inputs, name, query, convert=None):
    """DuckDB, and both engines of Polars."""
    database, context = inputs.in_duckdb(name), pl.SQLContext({name: inputs.frame(name)})

    def with_polars(engine, digits):
        frame = context.execute(query.format(digits)).collect(engine=engine)
        return convert(frame) if convert else frame

    def with_duckdb(digits):
        table = database.sql(query.format(digits)).to_arrow_table()
        return convert(table) if convert else table

    engines = {f"Polars, {engine}": partial(with_polars, engine) for engine in ("in-memory", "streaming")}
    return {"DuckDB": with_duckdb, **engines}


def in_cone(ra, dec, radius):
    """As SQL, with a box around it."""
    half = np.degrees(np.arcsin(np.sin(np.radians(radius + 0.01)) / np.cos(np.radians(dec))))
    return f"""dec BETWEEN {dec - radius - 0.01} AND {dec + radius + 0.01} AND ra BETWEEN {ra - half} AND {ra + half}
        AND sin(radians(dec)) * sin(radians({dec})) + cos(radians(dec)) * cos(radians({dec})) * cos(radians(ra - {ra}))
            >= cos(radians({radius}{{0}}))"""


def pulled(catalog, columns, where, digits, **options):
    return catalog.pull(
        None if columns == "*" else columns.format(digits).split(", "), where and where.format(digits), **options
    )


def selection(inputs, name, _, where, theirs=None, columns=SOME):
    catalog, query = inputs.catalog(name), f"SELECT {columns} FROM {name} WHERE {theirs or where}"
    return Race(lambda digits: pulled(catalog, columns, where, digits).to_arrow(), sql(inputs, name, query))


# {0} stands for further digits of a number or a name
_IDS = ", ".join(map(str, range(7, 1_000_000, 997)))
_NAMES = ", ".join(f"'SRC J{10**12 + 7919 * each}'" for each in range(0, 10_000, 100))
_RENAMED = {"columns": "id AS id{0}, ra, dec"}
_CONE, _CLUSTER = (150, 30, 1.0), (80, -20, 0.25)
for title, catalogs, where, more in [
    ("Cut that keeps 1%", "survey small appended", "mag_r < 18.0{0}", {}),
    ("Cut that keeps half", "mixed", "mag_r < 23.0{0}", {}),
    ("Cut, all columns out", "wide mixed", "mag_r < 18.0{0}", {"columns": "*"}),
    ("Cuts on ten columns", "wide", " AND ".join(f"c{each} < 0.75{{0}}" for each in range(10)), {}),
    ("Colour cut", "survey small", "mag_g - mag_r > 1.4{0}", {}),
    ("Colour and magnitude cut", "survey", "mag_g - mag_r > 0.9{0} AND mag_r < 20", {}),
    (
        "Cut with a logarithm",
        "survey",
        "mag_r - 5 * log10(redshift) < 20.0{0}",
        {"theirs": "mag_r::DOUBLE - 5 * log10(redshift::DOUBLE) < 20.0{0}"},
    ),
    (
        "Cut with squares",
        "survey",
        "power(mag_g - 22, 2) + power(mag_r - 21, 2) < 0.04{0}",
        {"theirs": "power(mag_g::DOUBLE - 22, 2) + power(mag_r::DOUBLE - 21, 2) < 0.04{0}"},
    ),
    ("OR of three cuts", "survey", "mag_r < 17.0{0} OR redshift > 1.5 OR mag_g > 25.25", {}),
    ("IN, a thousand ids", "survey", f"id IN ({_IDS}, 1{{0}})", {}),
    ("One id", "survey", "id = 777", _RENAMED),
    ("Bit test, 60% null", "mixed", "(flags & 15) = 4", _RENAMED),
    ("Not null, 90% null", "mixed", "flux IS NOT NULL AND flags IS NOT NULL", _RENAMED),
    ("Ratio, 90% null", "mixed", "flux / redshift > 20.0{0}", {}),
    ("Text equals", "mixed small", "kind = 'blazar'", _RENAMED),
    ("Text IN, a hundred names", "mixed", f"name IN ({_NAMES}, '{{0}}')", {}),
    ("Text LIKE a prefix", "mixed", "kind LIKE 'Seyf%'", _RENAMED),
    ("Text LIKE a part", "mixed", "name LIKE '%777%'", _RENAMED),
    ("Text out, half of the rows", "mixed", "mag_r < 23.0{0}", {"columns": "id, name, kind"}),
    (
        "Cone of 1°",
        "survey appended wide",
        "cone({}, {}, {}{{0}})".format(*_CONE),
        {"columns": "*", "theirs": in_cone(*_CONE)},
    ),
    ("Cone of 20°", "survey small", "cone(150, 30, 20.0{0})", {"theirs": in_cone(150, 30, 20.0)}),
    ("Cone of 0.25°", "crowded", "cone({}, {}, {}{{0}})".format(*_CLUSTER), {"theirs": in_cone(*_CLUSTER)}),
    (
        "Box of 20°",
        "survey",
        "box(140, 160.0{0}, 20, 40)",
        {"theirs": "ra BETWEEN 140 AND 160.0{0} AND dec BETWEEN 20 AND 40"},
    ),
]:
    case(title, catalogs, where=where, **more)(selection)


@case("Formulas out", "mixed")
def formulas(inputs, name, _):
    columns = "id, mag_g - mag_r AS colour, ra * 3600.0{0} + dec AS seconds"
    catalog = inputs.catalog(name)
    peers = sql(inputs, name, f"SELECT {columns} FROM {name}")
    return Race(lambda digits: pulled(catalog, columns, None, digits).to_arrow(), peers, tolerance=1e-6)


@case("Cut, with rows dropped", "survey", where="mag_r < 18.0{0}")
@case("Colour cut, with rows dropped", "survey", where="mag_g - mag_r > 1.4{0}")
def dropped(inputs, name, _, where):
    catalog = inputs.catalog(name).drop("redshift > 1.5", "doubtful")
    peers = sql(inputs, name, f"SELECT {SOME} FROM {name} WHERE {where} AND redshift <= 1.5")
    return Race(lambda digits: pulled(catalog, SOME, where, digits).to_arrow(), peers)


@case("Polygon of 20°", "survey")
def polygon(inputs, name, _):
    corners = [(140, 20), (160, 22), (158, 38), (150, 41), (141, 36)]
    vectors = SkyCoord(corners, unit="deg").cartesian.xyz.value.T
    sides = " AND ".join(
        f"cos(radians(dec)) * ({x:.17e} * cos(radians(ra)) + {y:.17e} * sin(radians(ra)))"
        f" + {z:.17e} * sin(radians(dec)) > 0"
        for x, y, z in np.cross(vectors, np.roll(vectors, -1, axis=0))
    )
    where = f"CONTAINS(POINT(ra, dec), POLYGON({', '.join(map(str, np.ravel(corners)))}.0{{0}})) = 1"
    return selection(inputs, name, _, where, f"ra BETWEEN 140 AND 160 AND dec BETWEEN 20 AND 41 AND {sides}")


@case("MOC of 300 fields", "mixed")
def moc(inputs, name, _):
    catalog, frame, rng = inputs.catalog(name), inputs.frame(name).select(SOME.split(", ")), np.random.default_rng(1)
    centres = Longitude(rng.uniform(0, 360, 300), u.deg), Latitude(rng.uniform(-60, 60, 300), u.deg)
    fields = MOC.from_cones(*centres, radius=1 * u.deg, max_depth=10, union_strategy="small_cones")

    def with_mocpy(_):
        return frame.filter(fields.contains_lonlat(*(frame[each].to_numpy() << u.deg for each in ("ra", "dec"))))

    return Race(lambda _: catalog.within(fields).pull(frame.columns).to_arrow(), {"MOCPy, Polars": with_mocpy})


@case("The first hundred by a number", "survey small", key="mag_r", limit=100)
@case("The first hundred by text", "mixed", key="name", limit=100)
@case("All in order", "crowded", key="ra", limit=None)
def ordered(inputs, name, _, key, limit):
    catalog, columns = inputs.catalog(name), f"id, dec, {key}"
    peers = sql(inputs, name, f"SELECT {columns} FROM {name} ORDER BY {key}" + (f" LIMIT {limit}" if limit else ""))
    return Race(lambda _: pulled(catalog, columns, None, _, order_by=key, limit=limit).to_arrow(), peers, in_order=True)


@case("Sample of 1%", "survey")
def sample(inputs, name, _):
    """The samples differ, so only their sizes are compared."""
    catalog, frame = inputs.catalog(name).pull(SOME.split(", ")), inputs.frame(name).select(SOME.split(", "))
    database, query = inputs.in_duckdb(name), f"SELECT {SOME} FROM {name} USING SAMPLE 1% (bernoulli)"
    peers = {
        "DuckDB": lambda _: np.array(len(database.sql(query).to_arrow_table())),
        "Polars": lambda _: np.array(len(frame.sample(fraction=0.01))),
    }
    tolerance = 8 / np.sqrt(len(frame) / 100)
    return Race(lambda digits: np.array(len(catalog.sample(0.01, int(digits)).to_arrow())), peers, tolerance=tolerance)


@case("Take 1% of the rows, scattered", "survey wide small")
def take(inputs, name, _):
    catalog, frame = inputs.catalog(name), inputs.frame(name)

    def rows(digits):
        return np.arange(len(frame) // 100) * 100 + np.random.default_rng(int(digits)).integers(
            0, 100, len(frame) // 100
        )

    return Race(lambda digits: catalog.take(rows(digits)).to_arrow(), {"Polars": lambda digits: frame[rows(digits)]})


def _with_numpy(inputs, name, where, attribute):
    calculate = {
        "luminosity": lambda rows: luminosity(rows["mag_r"], rows["redshift"]),
        "distance_modulus": lambda rows: Planck18.distmod(rows["redshift"].astype(float)).value,
        "gal_l": lambda rows: SkyCoord(rows["ra"], rows["dec"], unit="deg").galactic.l.deg,
    }[attribute]
    columns = "id, ra, dec" if attribute == "gal_l" else "id, mag_r, redshift"

    def finish(found):
        rows = {each: found[each].to_numpy() for each in columns.split(", ")}
        return pa.table({"id": rows["id"], attribute: calculate(rows)})

    peers = sql(inputs, name, f"SELECT {columns} FROM {name} WHERE {where or 'true'}", finish)
    return {f"{peer}; {'NumPy' if attribute == 'luminosity' else 'astropy'}": work for peer, work in peers.items()}


@case("Built-in distance modulus, 0.1% scattered", "survey", attribute="distance_modulus", where="mag_r < 15")
@case("Built-in galactic longitude", "wide small", attribute="gal_l")
@case("User's quick calculator", "mixed small", attribute="luminosity")
@case("User's quick calculator, 1% scattered", "survey", attribute="luminosity", where="mag_r < 18")
@case("User's quick calculator, cached", "mixed small", attribute="luminosity", cached=True)
@case("User's quick calculator, cached, 1% scattered", "mixed", attribute="luminosity", where="mag_r < 18", cached=True)
def calculated(inputs, name, _, attribute, where=None, cached=False):
    catalog = inputs.catalog(name)
    if cached:
        catalog.pull(attribute).process()
    peers, before = _with_numpy(inputs, name, where, attribute), (lambda: None) if cached else None
    return Race(lambda _: catalog.pull(["id", attribute], where).to_arrow(), peers, before, 1e-7)


@case("Cache in 2,000 fragments, later reads", "appended", first=False)
@case("Cache in 2,000 fragments, the first read", "appended", first=True)
def fragments(inputs, name, stack, first):
    stores = []

    def renew():
        if first or not stores:
            stack.close()
            stores.append(stack.enter_context(inputs.fragmented()))

    peers = _with_numpy(inputs, name, None, "luminosity")
    return Race(lambda _: stores[-1]["done"].pull(["id", "luminosity"]).to_arrow(), peers, renew)


@case("Means, no groups", "survey", by=None, value="avg(mag_g)")
@case("Mean in 40 groups", "survey small", by="floor(ra / 9.0{0})", value="avg(mag_g)")
@case("Median in 40 groups", "mixed", by="floor(ra / 9.0{0})", value="median(mag_g)")
@case("Mean in 20,000 groups", "mixed", by="tile", value="avg(mag_g)")
@case("Mean by text", "mixed small", by="kind", value="avg(mag_g)")
@case("Sum by a number with nulls", "mixed", by="flags", value="sum(flux)")
@case("Maximum by two keys", "mixed", by="kind, flags", value="max(mag_r)")
def aggregate(inputs, name, _, by, value):
    catalog, keys = inputs.catalog(name), [f"{key} AS k{at}" for at, key in enumerate(by.split(", ") if by else ())]
    groups = f"GROUP BY {', '.join(str(at + 1) for at in range(len(keys)))}" if keys else ""
    peers = sql(inputs, name, f"SELECT {', '.join([*keys, 'count(*) AS n', value])} AS value FROM {name} {groups}")

    def ours(digits):
        return catalog.aggregate(
            {"n": "count(*)", "value": value}, [key.format(digits) for key in keys] or None
        ).to_arrow()

    return Race(ours, peers, tolerance=1e-4)  # Polars sums in float32


@case("Histogram", "survey small", axes=[("mag_r", 10, 26, 128)])
@case("Histogram of a colour", "survey", axes=[("mag_g - mag_r", -2, 6, 128)])
@case("Histogram, 90% null", "mixed", axes=[("flux", 0, 16, 128)])
@case("Map of the sky", "mixed appended small", axes=[("ra", 0, 360, 1024), ("dec", -90, 90, 512)])
@case("Map of the cluster", "crowded", axes=[("ra", 78, 82, 1024), ("dec", -22, -18, 512)])
@case(
    "Colour-magnitude map of a cut",
    "mixed",
    axes=[("mag_g - mag_r", -2, 6, 512), ("mag_r", 10, 26, 512)],
    where="redshift < 0.25",
)
def binned(inputs, name, _, axes, where="true"):
    catalog, shape = inputs.catalog(name), [bins for *_, bins in reversed(axes)]
    pixel = " + ".join(
        f"floor((({key})::DOUBLE - {low}) * {bins / (high - low):.17e})::INTEGER * {stride}".replace("- -", "+ ")
        for (key, low, high, bins), stride in zip(axes, (1, axes[0][3]), strict=False)
    )
    inside = " AND ".join([where, *(f"{key} >= {low} AND {key} < {high}" for key, low, high, _ in axes)])

    def grid(found):
        return np.bincount(found["pixel"].to_numpy(), found["n"].to_numpy(), np.prod(shape)).reshape(shape)

    def ours(_):
        sources, (x, *y) = catalog if where == "true" else catalog.pull(where=where), axes
        if not y:
            return sources.histogram(x[0], bins=x[3], range=x[1:3]).grid()
        return sources.density(x[0], y[0][0], width=x[3], height=y[0][3], x_range=x[1:3], y_range=y[0][1:3]).grid()

    def counted(found):
        return np.bincount(found["pixel"].to_numpy(), minlength=np.prod(shape)).reshape(shape)

    peers = sql(inputs, name, f"SELECT {pixel} AS pixel, count(*) AS n FROM {name} WHERE {inside} GROUP BY 1", grid)
    listing = sql(inputs, name, f"SELECT {pixel} AS pixel FROM {name} WHERE {inside}", counted)
    return Race(ours, peers | {"Polars; NumPy": listing["Polars, streaming"]}, tolerance=1e-5)


@case("HEALPix map", "mixed small")
def skymap(inputs, name, _):
    catalog, frame = inputs.catalog(name), inputs.frame(name)
    position = Longitude(frame["ra"].to_numpy(), u.deg), Latitude(frame["dec"].to_numpy(), u.deg)

    def theirs(_):
        return np.bincount(cdshealpix.lonlat_to_healpix(*position, 7).view(np.int64), minlength=12 * 4**7)

    return Race(lambda _: catalog.skymap(order=7).grid(), {"cdshealpix; NumPy": theirs})


@case("Join, a tenth has partners", "mixed", where=None, theirs="true")
@case("Join of a cone of 1°", "survey", where="cone({}, {}, {}{{0}})".format(*_CONE), theirs=in_cone(*_CONE))
def join(inputs, name, _, where, theirs):
    joined = inputs.catalog(name).join(inputs.catalog("partners"), "id", prefix="p_")
    database, context = inputs.in_duckdb(name), pl.SQLContext({each: inputs.frame(each) for each in (name, "partners")})
    inputs.in_duckdb("partners")
    query = f"SELECT id, ra, period FROM (SELECT * FROM {name} WHERE {theirs}) AS own JOIN partners USING (id)"
    peers = {
        "DuckDB": lambda digits: database.sql(query.format(digits)).to_arrow_table(),
        "Polars": lambda digits: context.execute(query.format(digits)).collect(),
    }
    return Race(lambda digits: pulled(joined, "id, ra, p_period", where, digits).to_arrow(), peers)


@case("Join with a list of a thousand names", "mixed")
def join_by_text(inputs, name, _):
    listed, frame = inputs.frame("small").select("name", p_tile="tile"), inputs.frame(name).select("id", "name")
    catalog, other, database = inputs.catalog(name), inputs.catalog("small"), inputs.in_duckdb(name)
    inputs.in_duckdb("small")
    query = f"SELECT {name}.id, name, small.tile FROM {name} JOIN small USING (name)"
    peers = {"DuckDB": lambda _: database.sql(query).to_arrow_table(), "Polars": lambda _: frame.join(listed, "name")}
    return Race(lambda _: catalog.join(other, "name", prefix="p_").pull(["id", "name", "p_tile"]).to_arrow(), peers)


@case("A fifth of the rows to pandas", "mixed wide small", method="to_pandas")
@case("A fifth of the rows to astropy", "mixed wide small", method="to_table")
def converted(inputs, name, _, method):
    def as_astropy(found):
        frame = pl.DataFrame(found)
        return Table(
            {
                each.name: each.to_numpy().astype(str) if each.dtype == pl.String else each.to_numpy(writable=True)
                for each in frame
            },
            copy=False,
        )

    catalog, where = inputs.catalog(name), "mag_r < 22.0{0}"
    convert = as_astropy if method == "to_table" else lambda found: found.to_pandas()
    peers = sql(inputs, name, f"SELECT * FROM {name} WHERE {where}", convert)
    return Race(lambda digits: getattr(pulled(catalog, "*", where, digits), method)(), peers)


@case("Cold disk: cut that keeps 1%", "mixed", where="mag_r < 18.0{0}", theirs=None, columns=SOME)
@case(
    "Cold disk: cone of 1°",
    "survey wide",
    where="cone({}, {}, {}{{0}})".format(*_CONE),
    theirs=in_cone(*_CONE),
    columns="*",
)
def cold(inputs, name, _, where, theirs, columns):
    path, query = inputs.file(name), f"SELECT {columns} FROM self WHERE {theirs or where}"

    def with_duckdb(digits):
        with duckdb.connect() as database:
            return database.sql(query.format(digits).replace("self", f"'{path}'")).to_arrow_table()

    peers = {
        "DuckDB, Parquet": with_duckdb,
        "Polars, Parquet": lambda digits: pl.scan_parquet(path).sql(query.format(digits)).collect(),
    }
    return Race(lambda digits: pulled(inputs.store[name], columns, where, digits).to_arrow(), peers, inputs.chill)


@case("Command: colour cut to Parquet", "survey small", where="mag_g - mag_r > 1.4{0}", theirs=None)
@case("Command: cone of 1° to Parquet", "survey", where="cone({}, {}, {}{{0}})".format(*_CONE), theirs=in_cone(*_CONE))
def command(inputs, name, stack, where, theirs):
    path, output = inputs.file(name), Path(stack.enter_context(tempfile.TemporaryDirectory()), "found.parquet")

    def run(*arguments):
        output.unlink(missing_ok=True)
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        return pl.read_parquet(output, memory_map=False)

    def ours(digits):
        request = ["pull", name, "-a", SOME.replace(" ", ""), "--where", where.format(digits), "-o", output]
        return run("-m", "targets", "--store", inputs.store.folder, *request)

    query = f"COPY (SELECT {SOME} FROM '{path}' WHERE {theirs or where}) TO '{output}'"
    script = "import duckdb, sys; duckdb.sql(sys.argv[1])"
    return Race(ours, {"Python, DuckDB, Parquet": lambda digits: run("-c", script, query.format(digits))})


@case("SAMP: colour cut to a viewer", "survey small")
def samp(inputs, name, stack):
    """The peer sends no message: it writes the file that the viewer reads."""
    home, where = Path(stack.enter_context(tempfile.TemporaryDirectory())), "mag_g - mag_r > 1.4{0}"

    def through_file(found):
        Table({each: found[each].to_numpy() for each in SOME.split(", ")}, copy=False).write(
            home / "a.fits", overwrite=True
        )
        return Table.read(home / "a.fits")

    peers = sql(inputs, name, f"SELECT {SOME} FROM {name} WHERE {where}", through_file)
    _set(stack, desktop.variables(home))
    stack.enter_context(desktop.pyvo_hub())
    stack.enter_context(desktop.running(inputs.store))
    viewer = stack.enter_context(desktop.Viewer(takes=[desktop.FITS]))

    def ours(digits):
        viewer.pull(SOME.split(", "), where.format(digits), name)
        return viewer.next().table()

    return Race(ours, {f"{peer}; astropy": work for peer, work in peers.items()})


def slow_modulus(redshift, *, version):
    return Planck18.distmod(redshift.astype(float)).value


@case("Celery: a histogram with astropy's distance modulus", "wide", frames=False)
@case("Celery: the same in frames, to the last", "wide", frames=True)
def celery(inputs, name, stack, frames):
    """On a fifth of the rows."""
    folder, versions = Path(stack.enter_context(tempfile.TemporaryDirectory())), count()
    postgresql, redis = stack.enter_context(servers.PostgreSQL()), stack.enter_context(servers.Redis())
    _set(stack, {"TARGETS_DATABASE": postgresql.new_database(), "TARGETS_BROKER": redis.url})
    local, team = (stack.enter_context(targets.open(folder / "store", broker=each)) for each in ("", None))
    local.ingest(inputs.frame(name)[::5].select("ra", "dec", "redshift").to_arrow(), name=name)
    local.calculator(slow_modulus)
    stack.enter_context(servers.Worker(team.folder, os.cpu_count()))

    def histogram(store, frames, _):
        view = store[name].histogram("slow_modulus", bins=100, range=(30, 50), parameters={"version": next(versions)})
        return list(view.frames())[-1].grid if frames else view.grid()

    return Race(partial(histogram, team, frames), {"Targets, locally, no frames": partial(histogram, local, False)})


def _set(stack, variables):
    stack.enter_context(mock.patch.dict(os.environ, variables))
