import pyarrow as pa
import pytest

import targets


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Three rows without positions, so that they stay in this order."""
    columns = {
        "i": [7, -7, None],
        "x": [2.5, -0.5, float("nan")],
        "mag": pa.array([17.3, 17.4, 3.4028235e38], "float32"),
        "tiny": pa.array([127, -128, 0], "int8"),
        "big": [2**62 + 1, 2**63 - 1, -(2**63)],
        "huge": pa.array([2**64 - 1, 2**63, 1], "uint64"),
        "flag": [True, False, None],
        "name": ["NGC 1", "it's\\", None],
        "flux": pa.array([[1.0, 2.0, 4.0], [0.0, None, 8.0], None], pa.list_(pa.float64(), 3)),
        **{"B": [3, 3, 3], "V": [1, 1, 1], "B-V": [9, 9, 9], "Kmag": [1, 2, 3], "kMAG": [4, 5, 6]},
        **{name: [1, 2, 3] for name in ("[4.5]", "2MASS", "class", "RA (ICRS)", 'say "x"', "end", "index")},
    }
    with targets.open(tmp_path_factory.mktemp("sample")) as store:
        yield store.ingest(pa.table(columns), roles={"ra": None})
