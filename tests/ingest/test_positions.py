"""Positions as astronomers write them. Expected values are astropy's, or worked out by hand."""

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import Angle, SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.time import Time

from targets import TargetsError, TargetsWarning
from targets.formats import parts
from targets.ingest import pipeline

_rng = np.random.default_rng(3)
SKY = SkyCoord(_rng.uniform(0, 360, 60), [*_rng.uniform(-89, 89, 57), -0.5, -0.001, 0.2], unit="deg")
FK4 = SKY.transform_to("fk4")


def table(columns, **declared):
    """A column is its values, or its values and what the file declares of it."""
    pairs = {name: each if isinstance(each, tuple) else (each, {}) for name, each in columns.items()}
    arrays = [pa.array(values) for values, _ in pairs.values()]
    fields = [pa.field(name, a.type, metadata=declared | pairs[name][1]) for name, a in zip(pairs, arrays, strict=True)]
    return pa.table(arrays, schema=pa.schema(fields))


def positions(cat):
    found = cat.pull(["ra", "dec"], order_by="input_row").to_arrow()
    return found["ra"].to_pylist(), found["dec"].to_pylist()


def assert_at(cat, expected=SKY, within=1e-6 * u.arcsec):
    assert SkyCoord(*positions(cat), unit="deg").separation(expected.icrs).max() < within


def written(angle, unit, **style):
    return angle.to_string(unit, precision=9, **style).tolist()


def split(sky=SKY):
    hours, degrees = sky.ra.hms, sky.dec.signed_dms
    numbers = [each.astype(int) for each in hours[:2]] + [hours[2], np.where(degrees[0] < 0, "-", "+")]
    numbers += [each.astype(int) for each in degrees[1:3]] + [degrees[3]]
    return dict(zip(["RAh", "RAm", "RAs", "DE-", "DEd", "DEm", "DEs"], numbers, strict=True))


@pytest.mark.parametrize("style", [{"sep": ":", "pad": True}, {"sep": " "}, {}, {"format": "unicode"}])
def test_sexagesimal_text_gives_astropys_angles(store, style):
    cat = store.ingest(table({"RA": written(SKY.ra, "hourangle", **style), "Dec": written(SKY.dec, "deg", **style)}))
    assert_at(cat)
    assert cat.attributes == ["RA", "Dec"]
    assert "roles: ra=RA, dec=Dec\n  ra: read from text in h:m:s\n  dec: read from text in d:m:s" in str(cat.report)


def test_every_way_of_writing_half_a_degree_south(store):
    ways = ["-00:30:00", "-0 30", "- 0 30.0", " -00d30m00s ", "\u221200° 30\u2032 00\u2033", "-0d30'0''", "-00:29:60.0"]
    ways += ["-0.5", "-.5", "-5e-1", "-0,5", "-00:30:00,0", "-0°.5", "-00D30M", "-00:30:", "-00d29m60s.0"]
    assert positions(store.ingest(table({"ra": ["01h30m.5"] * len(ways), "dec": ways}))) == (
        pytest.approx([22.625] * len(ways), abs=1e-13),
        pytest.approx([-0.5] * len(ways), abs=1e-13),
    )


@pytest.mark.parametrize(
    ("cells", "unit", "expected"),
    [
        (["12 30.5", "24:00:00"], "", [187.625, 0]),
        (["12 30", "12.5"], '"h:m:s"', [187.5, 187.5]),
        (["12:30:00"], "d:m:s", [12.5]),
        (["187:30:00", "200:00:00", "12:30:00"], "", [187.5, 200, 12.5]),
        (["12d30m", "12h30m", "12:30"], "", [12.5, 187.5, 187.5]),
        (["012.5", "-10"], "", [12.5, 350]),
        (["3.141592653589793"], "rad", [180]),
        ([12.5], "hourangle", [187.5]),
        ([12.5], "Angle[deg]", [12.5]),
        ([-90, -180], "Degrees", [270, 180]),
    ],
)
def test_hours_and_degrees_are_told_apart(store, cells, unit, expected):
    cat = store.ingest(table({"ra": (cells, {"unit": unit}), "dec": [0.0] * len(cells)}))
    assert positions(cat)[0] == pytest.approx(expected, abs=1e-12)


def test_placeholders_and_declared_sentinels_are_rows_without_a_position(store):
    cells = ["01:00:00", None, "", "--", "N/A", "99:99:99"]
    cat = store.ingest(table({"ra": cells, "dec": ["+01:00:00"] * 6}), nulls={"ra": "99:99:99"})
    assert (positions(cat)[0], cat.report.rows_without_position) == ([15, *[None] * 5], 5)
    assert cat.pull(["ra_input"], order_by="input_row").to_arrow()[0].to_pylist() == [*cells[:5], None]


@pytest.mark.parametrize(
    ("role", "cell", "cause"),
    [
        ("ra", "12:61:00", "no angle"),
        ("ra", "12:30:00:00", "no angle"),
        ("ra", "12.5:30", "no angle"),
        ("ra", "12m30s", "no angle"),
        ("ra", "12:30:00 +10:00:00", "no angle"),
        ("ra", "25:10:00", "in hours or in degrees"),
        ("ra", "12.5", "in hours or in degrees"),
        ("dec", "10:-30:00", "no angle"),
        ("dec", "02h30m", "no angle"),
        ("dec", "+90:00:01", "outside -90 to 90"),
    ],
)
def test_a_cell_that_is_no_position_is_named_with_its_row(store, monkeypatch, role, cell, cause):
    monkeypatch.setattr(parts, "BATCH_ROWS", 3)
    monkeypatch.setattr(pipeline, "RUN_BYTES", 1)
    columns = {"ra": ["01:00:00"] * 8, "dec": ["+01:00:00"] * 8}
    columns[role][7] = cell
    with pytest.raises(TargetsError, match=rf"'{role}' has the role {role}, and row 7 \(from 0\) holds .*{cause}"):
        store.ingest(table(columns))


@pytest.mark.parametrize(
    ("ra", "note"),
    [
        ((["12:30:00"], {"unit": "deg"}), "written like hours, and its unit is 'deg'; say which"),
        (([12.5], {"unit": "h:m:s"}), "does not convert"),
        (["sun god"], "holds text, and not angles"),
        (([12.5], {"description": "RA as measured on the 1950 plates"}), "cannot tell the frame of 'ra'"),
        (([12.5], {"equinox": "2015.5"}), "may be meant as an epoch"),
        (([12.5], {"frame": "barycentric"}), "cannot tell the frame of 'ra'"),
    ],
)
def test_a_doubtful_position_is_left_out_with_a_note(store, ra, note):
    with pytest.warns(TargetsWarning, match=note):
        assert store.ingest(table({"ra": ra, "dec": [1.0]})).roles == {}


def test_numbers_that_fill_the_range_of_hours_or_radians_need_a_unit(store):
    hours, radians = table({"ra": SKY.ra.hour, "dec": SKY.dec.deg}), table({"ra": SKY.ra.rad, "dec": SKY.dec.rad})
    for source, message in ((hours, "like hours"), (radians, "like radians")):
        with pytest.raises(TargetsError, match=message):
            store.ingest(source)
    assert_at(store.ingest(hours, units={"ra": "h"}))
    assert positions(store.ingest(hours, units={"ra": "deg"}))[0] == SKY.ra.hour.tolist()
    with pytest.raises(TargetsError, match="like hours"):
        store.ingest(table({"ra": SKY.ra.hour / 2, "dec": SKY.dec.deg}))


@pytest.mark.parametrize(
    "columns",
    [
        {"coord_ra": SKY.ra.rad, "coord_dec": SKY.dec.rad},
        {"coord_ra": SKY.ra.deg, "coord_dec": SKY.dec.deg},
        {"ra_rad": SKY.ra.rad, "dec_rad": SKY.dec.rad},
        {"ra_hours": SKY.ra.hour, "dec_deg": SKY.dec.deg},
        {"ra_deg": SKY.ra.deg, "dec_deg": SKY.dec.deg, "ra_min": SKY.ra.deg, "dec_min": SKY.dec.deg},
        {"x": (SKY.ra.deg, {"role": "ra"}), "y": (SKY.dec.deg, {"role": "dec"}), "RA": SKY.dec.deg, "DE": SKY.dec.deg},
        {"GLON": SKY.galactic.l.wrap_at("180d").deg, "GLAT": SKY.galactic.b.deg},
        {"l": (SKY.galactic.l.rad, {"unit": "rad"}), "b": (SKY.galactic.b.deg, {"unit": "deg"})},
        {"x": (SKY.galactic.l.deg, {"ucd": "POS_GAL_LON"}), "y": (SKY.galactic.b.deg, {"ucd": "pos.galactic.lat"})},
        {"RAB1950": FK4.ra.deg, "DEB1950": FK4.dec.deg},
        {"RA (1950)": written(FK4.ra, "hourangle", sep=" "), "Dec": written(FK4.dec, "deg", sep=" ")},
        {"ra": (FK4.ra.deg, {"description": "Right ascension (epoch 1950.0)"}), "dec": FK4.dec.deg},
        {"ra": (SKY.ra.deg, {"description": "RA (J2000) at Ep=B1950, from B1950"}), "dec": SKY.dec.deg},
        {"RA": (FK4.ra.deg, {"description": "RA (B1950)", "equinox": "J2000"}), "DE": FK4.dec.deg},
        {"RA1950": FK4.ra.deg, "DE1950": FK4.dec.deg, "_RAJ2000": SKY.ra.deg, "_DEJ2000": SKY.dec.deg},
        split(),
        {name: (values, {"description": "Position (B1950)"}) for name, values in split(FK4).items()},
        dict(zip(["ra_h", "ra_m", "ra_s", "dec_sign", "dec_deg", "dec_min", "dec_sec"], split().values(), strict=True)),
    ],
    ids=lambda columns: " ".join(columns),
)
def test_a_position_needs_no_option(store, columns):
    assert_at(store.ingest(table(columns)), within=2e-5 * u.arcsec)


def test_short_names_without_an_angular_unit_are_no_position(store):
    assert store.ingest(table({"l": [1.0], "b": [2.0], "rad": [1.0], "decd": [1.0]})).roles == {}


@pytest.mark.parametrize(
    ("declared", "option", "frame"),
    [
        ({"frame": "fk4", "equinox": "B1900"}, "B1900", {"frame": "fk4", "equinox": "B1900"}),
        ({"equinox": "1950."}, "fk4", {"frame": "fk4"}),
        ({"frame": "fk5", "equinox": "J1975"}, "FK5 1975", {"frame": "fk5", "equinox": "J1975"}),
        ({"frame": "fk5", "equinox": "2000."}, "J2000", {"frame": "icrs"}),
        ({"frame": "icrs", "equinox": "1950"}, "ICRS", {"frame": "icrs"}),
        ({"frame": "galactic"}, "Galactic", {"frame": "galactic"}),
        ({"frame": "supergalactic"}, "supergalactic", {"frame": "supergalactic"}),
        ({"frame": "ecl_fk5"}, "ecliptic", {"frame": "barycentricmeanecliptic"}),
    ],
)
def test_a_frame_comes_from_the_file_or_the_option(store, declared, option, frame):
    columns, roles = {"x": SKY.ra.deg, "y": SKY.dec.deg}, {"ra": "x", "dec": "y"}
    cat = store.ingest(table(columns, **declared), roles=roles)
    assert_at(cat, SkyCoord(SKY.ra, SKY.dec, **frame))
    assert store.ingest(table(columns), roles=roles, frame=option) == cat


def test_a_frame_that_names_do_not_show_adds_icrs_columns_so_that_files_stay_right(store, tmp_path):
    cat = store.ingest(table({"RA": FK4.ra.deg, "DE": FK4.dec.deg}), frame="B1950")
    assert cat.attributes == ["RA", "DE", "ra", "dec"]
    assert cat.report.conversions == dict.fromkeys(["ra", "dec"], "transformed from FK4 B1950 to ICRS")
    cat.pull(order_by="input_row").write(tmp_path / "again.csv")
    assert_at(store.ingest(tmp_path / "again.csv"), within=2e-5 * u.arcsec)
    assert_at(store.ingest(table({"l": SKY.galactic.l.deg, "b": SKY.galactic.b.deg}), frame="galactic"))


def test_a_declared_epoch_is_the_catalogs_and_dates_an_fk4_position(store):
    columns = {"ra": SKY.ra.deg, "dec": SKY.dec.deg}
    assert store.ingest(table(columns, epoch="J2015.5")).report.epoch == 2015.5
    assert store.ingest(table(columns, epoch="J2015.5"), epoch="J2016").report.epoch == 2016
    observed = SkyCoord(SKY.ra, SKY.dec, frame="fk4", obstime=Time(1983.5, format="byear"))
    assert_at(store.ingest(table(columns, frame="fk4", epoch="1983.5")), observed)


def test_proper_motions_of_another_equinox_get_no_role(store):
    with pytest.warns(TargetsWarning, match="'pmRA' cannot have the role pmra: it seems to be in FK4 B1950"):
        assert "pmra" not in store.ingest(table({"RA1950": [1.0], "DE1950": [1.0], "pmRA": [1.0]})).roles


def test_split_angles_may_lack_parts_and_have_finer_ones(store):
    columns = {"RAh": [1, 2, None], "RAm": [30, None, 1], "RAds": [600, None, 1], "DE-": ["-", None, "+"]}
    cat = store.ingest(table(columns | {"DEd": [0, 5, 1], "DEm": [30.6, None, 1]}))
    assert positions(cat) == (pytest.approx([22.75, 30, None]), pytest.approx([-0.51, 5, 1 + 1 / 60]))
    assert cat.report.conversions == {"ra": "joined from RAh, RAm, RAds", "dec": "joined from DE-, DEd, DEm"}


@pytest.mark.parametrize(
    ("degrees", "minutes"), [(["-00", "+00"], ["30", "30"]), ([-0.0, 0.0], [30, 30]), ([0, 0], [-30, 30])]
)
def test_without_a_column_for_the_sign_it_is_taken_from_the_parts(store, degrees, minutes):
    cat = store.ingest(table({"RAh": [1, 1], "RAm": [0, 0], "DEd": degrees, "DEm": minutes}))
    assert positions(cat)[1] == [-0.5, 0.5]


def test_a_sign_that_an_integer_lost_is_asked_for(store):
    source = table({"RAh": [1], "RAm": [0], "DEd": [0], "DEm": [30]})
    with pytest.raises(TargetsError, match=r"lost its sign .*\['\+', 'DEd', 'DEm'\]"):
        store.ingest(source)
    assert positions(store.ingest(source, roles={"dec": ["+", "DEd", "DEm"]})) == ([15], [0.5])


def test_split_columns_of_any_names_can_be_listed(store):
    source = table(dict(zip("abcdefg", split().values(), strict=True)))
    assert_at(store.ingest(source, roles={"ra": list("abc"), "dec": list("defg")}))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"RAm": [61]}, {}, "'RAm' has the role ra, and row 0 .* not from 0 to 60"),
        ({"RAh": [1.5]}, {}, "not whole, though 'RAm' follows it"),
        ({"DEd": [91]}, {}, "outside -90 to 90"),
        ({}, {"frame": "fk6"}, "frame is 'icrs'"),
        ({}, {"frame": "galactic"}, "no columns seem to hold positions in Galactic"),
        ({}, {"roles": {"ra": ["RAh"] * 5}}, "is not a list of columns"),
        ({"RA1950": [1.0], "DE2000": [1.0]}, {"roles": {"ra": "RA1950", "dec": "DE2000"}}, "is in FK4 B1950 and"),
    ],
)
def test_a_position_that_cannot_be_right_is_refused(store, change, options, message):
    with pytest.raises(TargetsError, match=message):
        store.ingest(table({"RAh": [1], "RAm": [30], "DE-": ["+"], "DEd": [1], "DEm": [1]} | change), **options)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"RA": written(SKY.ra, "deg", sep=":"), "DE": written(SKY.dec, "deg", sep=":")}, {}),
        (dict(zip("abcdefg", split().values(), strict=True)), {"roles": {"ra": list("abc"), "dec": list("defg")}}),
        ({"ra": FK4.ra.deg, "dec": FK4.dec.deg}, {"frame": "B1950"}),
    ],
)
def test_appended_rows_are_read_as_the_catalogs_were(store, columns, options):
    like_hours = int(SKY.ra.argmin())
    store.ingest(table(columns), name="a", **options)
    both = store.ingest(table(columns).take([like_hours]), name="a", append=True)
    assert_at(both, SKY[[*range(len(SKY)), like_hours]], 2e-5 * u.arcsec)


@pytest.mark.parametrize(("declared", "message"), [({"frame": "fk4"}, "given in ICRS"), ({"epoch": "J2016"}, "epoch")])
def test_rows_of_another_frame_or_epoch_are_not_appended(store, declared, message):
    store.ingest(table({"ra": [1.0], "dec": [1.0]}, epoch="J2015.5"), name="a")
    with pytest.raises(TargetsError, match=f"cannot append: .*{message}"):
        store.ingest(table({"ra": [1.0], "dec": [1.0]}, **declared), name="a", append=True)


def test_an_ingest_of_text_positions_can_be_watched(store):
    source = table({"ra": written(SKY.ra, "hourangle", sep=":"), "dec": written(SKY.dec, "deg", sep=":")})
    with store.start_ingest(source) as ingestion:
        frames = list(ingestion.histogram("ra", bins=4, range=(0, 360)).frames())
    assert (
        frames[-1].grid.tolist() == np.histogram(Angle(source["ra"].to_pylist(), "hour").deg, 4, (0, 360))[0].tolist()
    )


def test_sentinels_suit_every_type_and_may_be_declared_for_all_columns(store):
    columns = {"u": pa.array([2**64 - 1, 2**64 - 2], pa.uint64()), "b": [True, False], "f": [np.inf, -99.0]}
    columns |= {"i": pa.array([-99, 1], pa.int8()), "t": ["-99", "none"], "v": [[-99, 1], [2, -99]]}
    cat = store.ingest(table(columns), nulls={"*": [-99, "none"], "u": str(2**64 - 1), "b": "false", "f": {np.inf}})
    assert cat.to_arrow().to_pydict() == {
        "u": [None, 2**64 - 2],
        "b": [True, None],
        "f": [None, None],
        "i": [None, 1],
        "t": [None, None],
        "v": [[None, 1], [2, None]],
    }


@pytest.mark.parametrize(
    ("name", "sky", "style"),
    [
        ("coord1 (ICRS,J2000/2000)", SKY, {"style": "hmsdms", "sep": " "}),
        ("coord1 (FK4,B1950/1950)", FK4, {"style": "hmsdms", "sep": ":"}),
        ("Coordinates", SKY, {"style": "hmsdms"}),
        ("RA, Dec", SKY, {"style": "decimal"}),
    ],
)
def test_both_angles_in_one_column(store, name, sky, style):
    assert_at(store.ingest(table({name: sky.to_string(precision=12, **style)})), within=1e-4 * u.arcsec)


def test_pairs_without_signs_appended_or_halved(store):
    cells = ["01 30 00 02 30 00", "01:30, 02:30", "01 30.0 \u221200 30", "No Coord."]
    store.ingest(table({"where": cells}), name="stars", roles={"ra": "where", "dec": "where"})
    cat = store.ingest(table({"where": ["22.5 -0.5"]}), name="stars", append=True)
    assert positions(cat) == ([22.5, 22.5, 22.5, None, 22.5], [2.5, 2.5, -0.5, None, -0.5])
    for half in ("01 30 00", "01 30 00 02"):
        with pytest.raises(TargetsError, match=r"row 0 .*no pair of angles"):
            store.ingest(table({"where": [half]}), name="stars", append=True)
    assert not store.ingest(table({"position": ["10.5 20.5"], "coord1 (Gal,J2000/2000)": ["10.5 +20.5"]})).roles


@pytest.mark.parametrize(
    ("ra", "dec", "units"),
    [
        ("R.A. (J2000)", "Decl. (J2000)", ("deg", "deg")),
        ("RA (J2000) [hours]", "Dec (degrees)", ("hourangle", "deg")),
        ("RA [radians]", "Declination [rad]", ("rad", "rad")),
        ("TARGET_RA", "TARGET_DEC", ("deg", "deg")),
    ],
)
def test_headings_with_an_equinox_or_a_unit(store, ra, dec, units):
    assert_at(store.ingest(table({ra: SKY.ra.to_value(units[0]), dec: SKY.dec.to_value(units[1])})))


def test_an_equinox_above_the_names_or_in_a_primary_header(store, tmp_path):
    rows = "".join(f"{ra},{dec}\n" for ra, dec in zip(FK4.ra.deg, FK4.dec.deg, strict=True))
    (tmp_path / "old.csv").write_text("# Equinox: 1950\nra,dec\n" + rows)
    sources = fits.table_to_hdu(Table({"ra": FK4.ra.deg, "dec": FK4.dec.deg}))
    fits.HDUList([fits.PrimaryHDU(header=fits.Header({"EQUINOX": 1950.0})), sources]).writeto(tmp_path / "old.fits")
    for name in ("old.csv", "old.fits"):
        assert_at(store.ingest(tmp_path / name), within=1e-4 * u.arcsec)


def test_a_column_of_old_equinoxes_is_not_overlooked(store):
    columns = {"ra": FK4.ra.deg, "dec": FK4.dec.deg}
    with pytest.warns(TargetsWarning, match="'Equinox' holds 'B1950'; set frame="):
        assert not store.ingest(table(columns | {"Equinox": ["B1950"] * 60})).roles
    assert_at(store.ingest(table(columns | {"Equinox": ["B1950"] * 60}), frame="B1950"), within=1e-4 * u.arcsec)
    assert_at(store.ingest(table(columns | {"Equinox": [2000.0] * 60})), SkyCoord(*columns.values(), unit="deg"))
