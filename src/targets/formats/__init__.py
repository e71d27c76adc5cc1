"""Catalog files and in-memory tables, to and from Arrow batches.

Batches hold only integers, float32, float64, bool, large_string and vectors (fixed-size lists of numbers or
booleans, with nulls per element). A field's metadata may hold b"unit", b"ucd" and b"description". A reader adds
what the file declares about positions: b"frame" (in lower case), b"equinox", b"epoch", and b"role" ("ra" or "dec").
"""

from targets.formats.conversions import to_astropy, to_pandas
from targets.formats.csv_writer import write_csv
from targets.formats.parts import Reading
from targets.formats.reading import read
from targets.formats.writing import check_destination, format_of, write

__all__ = ["Reading", "check_destination", "format_of", "read", "to_astropy", "to_pandas", "write", "write_csv"]
