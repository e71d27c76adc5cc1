import pytest
from astropy.io import fits

from targets.formats.fits_header import header_bytes

TEXTS = ["", "a", "it's", "x" * 68, "x" * 69, "x" * 66 + "'" + "y" * 80, "'" * 70, "word " * 40 + "end", " a / b & c"]


def test_plain_cards_are_written_as_astropy_writes_them():
    values = {"SIMPLE": True, "EXTEND": False, "TZERO1": 2**63, "TNULL1": -5, "JEPOCH": 2016.0, "TTYPE999": "it's"}
    expected = fits.Header([*values.items(), ("HISTORY", "pulled")]).tostring().encode()
    assert header_bytes(values, ["pulled"]) == expected


@pytest.mark.parametrize("text", TEXTS)
def test_astropy_reads_any_text_back(text):
    header = fits.Header.fromstring(header_bytes({"TCOMM1": text, "NEXT": 1e-20}))
    assert (header["TCOMM1"], header["NEXT"]) == (text, 1e-20)
    assert ("LONGSTRN" in header) == (len(text.replace("'", "''")) > 68)
    for card in header.cards:
        card.verify("exception")
