"""Every sample file is ingested with no options, to the rows of its README and the positions that astropy finds."""

import re
import warnings
from xml.etree import ElementTree

import astropy.units as u
import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table, vstack

from targets import TargetsError

pytestmark = pytest.mark.filterwarnings("ignore::targets.TargetsWarning")


def columns(ra, dec, unit="deg", **options):
    """From the table that astropy reads."""
    return lambda path: sky(Table.read(path, **options), ra, dec, unit)


def sky(table, ra, dec, unit="deg"):
    """Each row's position, with NaN where it has none."""
    ra, dec = (np.ma.asarray(table[name]).ravel() for name in (ra, dec))
    known, degrees = ~np.ma.getmaskarray(ra), np.full((2, len(ra)), np.nan)
    if ra.dtype.kind in "USO":
        found = SkyCoord(ra[known].tolist(), dec[known].tolist(), unit=("hourangle", "deg"))
    else:
        found = SkyCoord(ra[known].data.astype(float), dec[known].data.astype(float), unit=unit)
    degrees[:, known] = found.ra.deg, found.dec.deg
    return degrees


def openngc(path):
    table = Table.read(path.read_text().splitlines(), format="ascii.csv", delimiter=";", fast_reader=False)
    return sky(table, "RA", "Dec")


def from_xml(ra, dec, kind):
    """Where astropy refuses the file, or cuts its text to the declared width."""

    def read(path):
        root = ElementTree.parse(path)
        names = [field.get("name") for field in root.iterfind(".//{*}FIELD")]
        rows = [dict(zip(names, row, strict=True)) for row in root.iterfind(".//{*}TR")]
        return sky({name: [kind(row[name].text) for row in rows] for name in (ra, dec)}, ra, dec)

    return read


def arp(number, ra, dec):
    def read(path):
        section = path.read_text().split("#Table")[number]
        rows = [line.split("|") for line in section.splitlines() if re.match(r" *\d+\|", line)]
        return sky({"ra": [row[ra].strip() for row in rows], "dec": [row[dec].strip() for row in rows]}, "ra", "dec")

    return read


def clusters(path):
    table = Table.read(path, format="ascii.cds", readme=str(path.with_name("ReadMe")))
    ra = ["{}:{}:{}".format(*row) for row in table.iterrows("RAh", "RAm", "RAs")]
    dec = ["{}{}:{}:{}".format(*row) for row in table.iterrows("DE-", "DEd", "DEm", "DEs")]
    return sky({"ra": ra, "dec": dec}, "ra", "dec")


def hats(main):
    def read(path):
        files = sorted(
            (path / main).rglob("Npix=*.parquet"), key=lambda file: pq.read_table(file)["_healpix_29"][0].as_py()
        )
        return sky(
            vstack([Table(pq.read_table(file, columns=["ra", "dec"]).to_pydict()) for file in files]), "ra", "dec"
        )

    return read


def rubin(path):
    return sky(pq.read_table(path).to_pandas(), "coord_ra", "coord_dec", "rad")


PLAIN, NAMED = columns("ra", "dec"), {"use_names_over_ids": True, "format": "votable"}
POSITIONS = {
    "catalogs/sdss_2mass_galex_galaxies.fits": columns("RA", "DEC"),
    "catalogs/gaia_ngc188.fits": PLAIN,
    "catalogs/2mass_ngc188.ecsv": columns("RAJ2000", "DEJ2000"),
    "catalogs/gaia_dr2_nearby_allsky.fits": PLAIN,
    "catalogs/sdss_dr9_field.vot": columns("RA_ICRS", "DE_ICRS"),
    "catalogs/2mass_psc_field.vot": columns("RAJ2000", "DEJ2000"),
    "catalogs/openngc.csv": openngc,
    "formats/vot_tabledata_vizier_sdss12.vot": columns("RA_ICRS", "DE_ICRS", **NAMED),
    "formats/vot_tabledata_simbad.vot": from_xml("RA", "DEC", str),
    "formats/vot_tabledata_aladin_export.vot": from_xml("_RAJ2000", "_DEJ2000", float),
    "formats/vot_tabledata_irsa_2mass.xml": PLAIN,
    "formats/vot_multitable_vizier.xml": columns("_RAJ2000", "_DEJ2000", table_id=0, **NAMED),
    "formats/vot_binary_vizier_gaia_dr3.b64": columns("RA_ICRS", "DE_ICRS", **NAMED),
    "formats/vot_binary2_gaia_dr3.vot": PLAIN,
    "formats/vot_binary2_gaia_dr2_nulls.xml": PLAIN,
    "formats/vizier_arp_two_tables.tsv": [arp(1, 2, 3), arp(2, 9, 10)],
    "formats/mrt_taurus_spitzer.dat": None,
    "formats/mrt_20pc_census.txt": None,
    "formats/cds_open_clusters/table1.dat": clusters,
    "formats/cds_open_clusters/table5.dat.gz": None,
    "formats/ipac_2mass_m16.tbl": columns("ra", "dec", format="ascii.ipac"),
    "formats/sextractor_last_column_vector.dat": columns("ALPHA_J2000", "DELTA_J2000", format="ascii.sextractor"),
    "formats/ldac_decam.fits": columns("ALPHA_J2000", "DELTA_J2000", hdu=2),
    "formats/fits_legacy_sweep.fits": columns("RA", "DEC"),
    "formats/fits_colfits_plus_gaia.fits": PLAIN,
    "formats/fits_plus_gaia.fits": PLAIN,
    "formats/ecsv_gaia_archive_dr3.ecsv": PLAIN,
    "formats/ecsv_gaia_epoch_arrays.ecsv": PLAIN,
    "formats/ecsv_gaia_epoch_arrays_derived.csv.gz": columns("ra", "dec", format="ascii.ecsv"),
    "formats/csv_gaia_dr2.csv": PLAIN,
    "formats/csv_skyserver_table1_photo.csv": columns("ra", "dec", comment="#"),
    "formats/parquet_rubin_gaia_refcat.parquet": rubin,
    "formats/hdf5_columns_dc2.hdf5": None,
    "formats/hats_small_sky_collection/": hats("small_sky_order1"),
    "formats/hats_gaia_ngc188_derived/": hats("gaia_ngc188"),
}
SEVERAL_TABLES = ("formats/vot_multitable_vizier.xml", "formats/vizier_arp_two_tables.tsv")


@pytest.fixture
def readme_rows(real_file):
    sections = dict(re.findall(r"(?ms)^## (\S+)\n(.*?)(?=^## |\Z)", real_file("README.md").read_text()))
    del sections["formats/cds_open_clusters/ReadMe"]
    sections["formats/ecsv_gaia_epoch_arrays_derived.csv.gz"] = sections["formats/ecsv_gaia_epoch_arrays.ecsv"]
    return {name: list(map(int, re.search(r"Rows: ([\d +]+)", text)[1].split("+"))) for name, text in sections.items()}


def positions(cat):
    found = cat.pull(["ra", "dec"], order_by="input_row").to_arrow()
    return np.array([column.to_numpy() for column in found.columns], float)


def test_no_file_is_left_out_here(readme_rows):
    assert readme_rows.keys() == POSITIONS.keys()


@pytest.mark.parametrize("name", POSITIONS)
def test_rows_and_positions(store, real_file, readme_rows, name):
    path, readers = real_file(name), np.atleast_1d(POSITIONS[name])
    if name in SEVERAL_TABLES:
        with pytest.raises(TargetsError, match="table"):
            store.ingest(path)
    for number, (rows, read) in enumerate(zip(readme_rows[name], readers, strict=True), 1):
        cat = store.ingest(path, table=number if name in SEVERAL_TABLES else None)
        assert (cat.count(), "ra" in cat.roles) == (rows, read is not None)
        if read:
            with warnings.catch_warnings(action="ignore"):
                expected = read(path)
            np.testing.assert_allclose(positions(cat), expected, rtol=0, atol=1e-12)
            assert cat.report.rows_without_position == np.isnan(expected[0]).sum()


def test_a_vizier_table_of_b1950_positions_is_brought_to_icrs(store, real_file):
    cat = store.ingest(real_file("formats/vot_multitable_vizier.xml"), table=2)
    given = cat.pull(["_RAB1950", "_DEB1950"], order_by="input_row").to_table()
    expected = SkyCoord(*given.itercols(), frame="fk4")
    assert SkyCoord(*positions(cat), unit="deg").separation(expected.icrs).max() < 1e-6 * u.arcsec
