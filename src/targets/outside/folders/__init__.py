"""HATS catalogs, Parquet folders and Parquet files, read where they are."""

from targets.outside.folders.backend import FolderBackend
from targets.outside.folders.listing import is_folder

__all__ = ["FolderBackend", "is_folder"]
