"""Writes the store that is kept of each format, in tests/packaging/stores. It runs on old versions too:

make kept-store                   # the working tree's
make kept-store COMMIT=9250ff5
"""

import json
import os
import socket
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
from astropy.table import MaskedColumn, Table

ROWS, FIRST_RELEASE = 300, 200
CORRECTIONS = [0.5, -0.25, 0.125]


def galaxies():
    """Made by arithmetic, since a random generator's stream may change."""
    row = np.arange(ROWS)
    columns = {
        "id": row + 2**60,
        "ra": row * 137.5 % 360,
        "dec": row * 0.5 - 75,
        "Z": 0.01 + row / 1000,
        "mag": (14 + row % 40 / 8).astype(np.float32),
        "kind": MaskedColumn((row % 3).astype(np.int16), mask=row % 7 == 0),
        "label": [f"G\N{GREEK SMALL LETTER ALPHA} {number}" for number in row],
        "flux": np.stack([row + 1.0, row + 2.0], axis=1),
    }
    return Table(columns, units={"mag": "mag"})


def radio():
    """Every tenth galaxy, half an arcsecond to the north."""
    hosts = galaxies()[::10]
    return Table({"ra": hosts["ra"], "dec": hosts["dec"] + 0.5 / 3600, "power": np.arange(len(hosts)) * 2.0})


def near(catalog):
    return catalog.pull(["id", "colour", "corrected", "abs_mag"], where="Z < 0.1005", parameters={"q": 2.0})


def fill(store, format):
    first = store.ingest(galaxies()[:FIRST_RELEASE], name="galaxies", roles={"redshift": "Z"})
    store.define("colour", "flux[0] / flux[1]")
    Path("corrections.txt").write_text("\n".join(map(str, CORRECTIONS)))
    table = store.file("corrections.txt")

    @store.calculator(unit="mag")
    def corrected(mag, kind, *, q=1.0, corrections=table):
        return mag + q * np.loadtxt(corrections)[kind]

    @store.calculator
    def tripled(Z):
        return 3 * Z

    store["first"], store["old_near"] = first, near(first)
    store["old_near"].process()
    store.define("colour", "flux[1] - flux[0] / 2")
    whole = store.ingest(galaxies()[FIRST_RELEASE:], name="galaxies", roles={"redshift": "Z"}, append=True)
    store["near"] = near(whole)
    store["deep"] = whole.pull(["id", "tripled"], where="mag > 16")
    store["map"] = whole.density("ra", "dec", width=7, height=5, x_range=(0, 360), y_range=(-90.2, 90.2))
    for name in ("near", "deep"):
        store[name].process()
    if format >= "0003":
        store["hosts"] = whole.crossmatch(store.ingest(radio(), name="radio"), radius_arcsec=1)
        store["hosts"].process()
        store["kinds"] = whole.aggregate({"n": "count(*)"}, by="kind")
    if format >= "0004":
        fixed = whole.edit("Z", 0.5, where="input_row = 3", reason="wrong line")
        fixed = fixed.drop("input_row IN (4, 5)", reason="spikes")
        store["galaxies"] = fixed.caveat("Z", where="Z > 0.4", message="beyond the calibration")
        store.invalidate("colour@1", "upside down")
        store["deep"].export_recipe("kept/deep.yaml")
        radio().to_pandas().to_parquet("outside.parquet")
        store.attach("outside.parquet", name="outside", frozen=True).process()


def without_owner(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def write(folder):
    os.environ["LOGNAME"], socket.gethostname = "keeper", lambda: "host"
    import targets
    from dbschema.engines import REVISION

    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # an attached table's path is saved
        os.chdir(scratch)
        os.environ["XDG_CONFIG_HOME"] = scratch
        with targets.open("kept/store", database="", broker="") as store:
            fill(store, REVISION)
            Path("kept/ids.json").write_text(json.dumps({name: store[name].id for name in store}, indent=1))
        Path("kept/libraries.json").write_text(json.dumps({name: version(name) for name in ("numpy", "astropy")}))
        with tarfile.open(folder / f"{REVISION}.tar.xz", "w:xz") as archive:
            archive.add("kept", ".", filter=without_owner)


if __name__ == "__main__":
    write(Path(sys.argv[1]).absolute())
