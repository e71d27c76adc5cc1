"""Answers as bytes: the length of a JSON header, the header, and then the arrays that it lists."""

import json
from typing import Any

import numpy as np

Answer = dict[str, Any]


def packed(answer: Answer) -> bytes:
    """Each array starts at a multiple of 8, so that the page reads it in place."""
    arrays = {name: value for name, value in answer.items() if isinstance(value, np.ndarray)}
    fields = {name: value for name, value in answer.items() if name not in arrays}
    listed = [[name, array.itemsize, array.size] for name, array in arrays.items()]
    header = json.dumps({"fields": fields, "arrays": listed}, allow_nan=False).encode()
    parts = [len(header).to_bytes(8, "little"), header]
    parts += [array.astype(f"<f{array.itemsize}", copy=False).tobytes() for array in arrays.values()]
    return b"".join(part + bytes(-len(part) % 8) for part in parts)
