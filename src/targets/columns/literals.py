"""Python's text as Arrow's. `pa.array` and `pa.scalar` import pandas, which takes a third as long as a small pull."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa


def text_array(texts: Iterable[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def text_scalar(text: str) -> pa.Scalar:
    return text_array([text])[0]
