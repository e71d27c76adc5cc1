"""A table attached in PostgreSQL, beside queries by hand. It needs `tests` on the path, for a throwaway server."""

import os
import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd
import psycopg
import servers
import sqlalchemy

import targets
from benchmarks.results import race, report, same_rows, timed
from benchmarks.survey import write_survey

NAMES = ["id", "ra", "dec", "mag_r"]
_SPARE_SECONDS = 0.005


def by_key(rng, rows):
    start = int(rng.integers(rows - 1000))
    return f"id BETWEEN {start} AND {start + 999}", "id BETWEEN %s AND %s", (start, start + 999)


def cone(rng, rows):
    ra, dec, radius = rng.uniform(10, 350), rng.uniform(-60, 60), 0.5
    reach = float(np.degrees(np.arcsin(np.sin(np.radians(radius)) / np.cos(np.radians(dec)))))
    by_hand = "dec BETWEEN %s AND %s AND ra BETWEEN %s AND %s"
    by_hand += " AND sind(dec) * sind(%s) + cosd(dec) * cosd(%s) * cosd(ra - %s) >= cosd(%s)"
    return (
        f"cone({ra}, {dec}, {radius})",
        by_hand,
        (dec - radius, dec + radius, ra - reach, ra + reach, dec, dec, ra, radius),
    )


def q3c_cone(rng, rows):
    ra, dec = rng.uniform(10, 350), rng.uniform(-60, 60)
    return f"cone({ra}, {dec}, 0.5)", "q3c_join(%s, %s, ra, dec, 0.5)", (ra, dec)


def scan(rng, rows):
    limit = rng.uniform(15, 16)
    by_hand = "mag_r < %s::real AND mag_g::float8 - mag_r > 0.9"
    return f"mag_r < {limit} AND mag_g - mag_r > 0.9", by_hand, (limit,)


def selective(there, connection, works, rows, seed):
    def agree(ours, theirs):
        if isinstance(theirs, list):
            columns = zip(*theirs, strict=True) if theirs else [()] * len(NAMES)
            same_rows(ours, dict(zip(NAMES, columns, strict=True)))

    def pulled(where):
        return there.pull(NAMES, where=where).to_arrow()

    select = f"SELECT {', '.join(NAMES)} FROM survey WHERE "
    contenders = {
        # Whoever asks first fills the server's buffers for the others. Its words differ, so ours parses and saves anew.
        "warming": lambda case: pulled(f"{case[0]} AND TRUE"),
        "ours": lambda case: pulled(case[0]),
        "theirs": lambda case: connection.execute(select + case[1], case[2], binary=True).fetchall(),
    }
    for title, make, count in works:
        rng = np.random.default_rng(seed)
        seconds = race(contenders, [make(rng, rows) for _ in range(count)], agree, 3)
        allowed = 1.2 * seconds["theirs"] + _SPARE_SECONDS
        report(title, seconds["ours"], "psycopg by hand", seconds["theirs"])
        report("", seconds["ours"], "1.2 times that, plus 5 ms", allowed, 1)


def bulk(there, url, rows):
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))

    def agree(ours, theirs):
        for name in theirs.columns:
            np.testing.assert_array_equal(ours[name], theirs.sort_values("id")[name].astype(ours[name].dtype))

    contenders = {
        "ours": lambda stop: there.pull(where=f"id < {stop}").to_pandas(),
        "theirs": lambda stop: pd.read_sql(f"SELECT * FROM survey WHERE id < {stop}", engine),
    }
    count = min(rows, 1_000_000)
    seconds = race(contenders, [count - step for step in range(4)], agree, 1)
    report(f"{count:,} rows of 6 columns to pandas", seconds["ours"], "pandas.read_sql", seconds["theirs"], 2)
    engine.dispose()


@click.command()
@click.option("--rows", type=click.IntRange(10_000), default=10_000_000, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(rows, seed):
    with servers.PostgreSQL() as server, tempfile.TemporaryDirectory() as folder:
        os.environ.update(PGPASSWORD=servers.PASSWORD, XDG_CONFIG_HOME=folder)
        url = server.new_database().replace(f":{servers.PASSWORD}", "")
        write_survey(Path(folder, "survey.parquet"), rows, seed)
        with targets.open(Path(folder, "store")) as store, psycopg.connect(url, autocommit=True) as connection:
            here = store.ingest(Path(folder, "survey.parquet"))
            seconds, _ = timed(lambda: here.write(url, table="survey"))
            print(f"Wrote {rows:,} rows, with their primary key, in {seconds:.1f} s", flush=True)
            for command in ("CREATE INDEX ON survey (dec, ra)", "VACUUM ANALYZE survey", "CHECKPOINT", "SET jit = off"):
                connection.execute(command)
            there = store.attach(url, name="there")
            works = [("1,000 rows by key", by_key, 200), ("Cone of 0.5 deg, index on (dec, ra)", cone, 200)]
            selective(there, connection, [*works, ("Full scan", scan, 10)], rows, seed)
            connection.execute("CREATE INDEX ON survey (dec) WHERE ra < 0 OR ra > 360")  # as docs/databases.md advises
            selective(
                there, connection, [("The same cone, with the empty index on odd RAs", cone, 200)], rows, seed + 1
            )
            if connection.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'q3c'").fetchone():
                connection.execute("CREATE EXTENSION q3c; CREATE INDEX ON survey (q3c_ang2ipix(ra, dec)); ANALYZE")
                selective(there, connection, [("Cone of 0.5 deg, Q3C index", q3c_cone, 200)], rows, seed)
            bulk(there, url, rows)


if __name__ == "__main__":
    main()
