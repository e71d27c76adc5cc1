"""Files that STILTS, the library under TOPCAT, writes."""

import subprocess

import pytest
from servers import program

FORMATS = [
    "votable-tabledata",
    "votable-binary-inline",
    "votable-binary2-inline",
    "fits-var",
    "fits-plus",
    "colfits-plus",
]
COLUMNS = {
    "id": ('datatype="long"', [2**62 + 1, "", -5], [2**62 + 1, None, -5]),
    "RA (ICRS)": (
        'datatype="double" unit="deg" ucd="pos.eq.ra"',
        [359.99999999999994, 0, 1],
        [359.99999999999994, 0, 1],
    ),
    "good": ('datatype="boolean"', ["T", "", "F"], [True, None, False]),
    "level": ('datatype="unsignedByte"', [200, 0, 7], [200, 0, 7]),
    "name": ('datatype="char" arraysize="*"', ["-00:30:00", "", "a b"], ["-00:30:00", None, "a b"]),
    "bands": ('datatype="char" arraysize="2x2"', ["u g ", "r i ", "z Ks"], ['["u", "g"]', '["r", "i"]', '["z", "Ks"]']),
    "flux": ('datatype="float" arraysize="2"', ["1 2", "3 4", "5 6"], [[1, 2], [3, 4], [5, 6]]),
    "pairs": (
        'datatype="short" arraysize="2x*"',
        ["1 2 3 4", "5 6 7 8", "9 8 7 6"],
        [[1, 2, 3, 4], [5, 6, 7, 8], [9, 8, 7, 6]],
    ),
    "hits": ('datatype="int" arraysize="*"', ["1", "2 3", "4"], [[1, None], [2, 3], [4, None]]),
}
# More than FITS has room for.
COLUMNS |= {f"c{number}": ('datatype="int"', [number, 0, 1], [number, 0, 1]) for number in range(1000)}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    program("stilts")
    folder = tmp_path_factory.mktemp("stilts")
    fields = "".join(f'<FIELD name="{name}" {declared}/>' for name, (declared, _, _) in COLUMNS.items())
    rows = zip(*(given for _, given, _ in COLUMNS.values()), strict=True)
    data = "".join(f"<TR>{''.join(f'<TD>{cell}</TD>' for cell in row)}</TR>" for row in rows)
    (folder / "in.vot").write_text(
        f'<VOTABLE version="1.4"><RESOURCE><TABLE>{fields}<DATA><TABLEDATA>{data}</TABLEDATA></DATA></TABLE>'
        "</RESOURCE></VOTABLE>"
    )
    jobs = [[f"ofmt={name}", f"out={name}.out"] for name in FORMATS] + [
        ["cmd=head 1", "ofmt=colfits-plus", "out=one.out"]
    ]
    for job in jobs:
        subprocess.run(["stilts", "tpipe", "in.vot", *job], cwd=folder, check=True, timeout=100)
    return folder


def test_every_format_gives_the_values_that_went_in(load, written):
    for name in FORMATS:
        table = load(written / f"{name}.out")
        expected = {column: values for column, (_, _, values) in COLUMNS.items()}
        found = table.to_pydict()
        if name.endswith("plus"):  # There STILTS itself pads arrays.
            assert [cell[0] for cell in found.pop("hits")] == [cell[0] for cell in expected.pop("hits")]
        assert found == expected, name
        assert table.field("RA (ICRS)").metadata == {b"unit": b"deg", b"ucd": b"pos.eq.ra"}
    assert load(written / "one.out").select(["id", "name", "flux"]).to_pylist() == [
        {"id": 2**62 + 1, "name": "-00:30:00", "flux": [1, 2]}
    ]
