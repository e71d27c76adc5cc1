"""Snapshots: a user's function or value with all that it reaches, in a form that any process can run.

What can change the results changes the snapshot, and the same code gives the same snapshot in every process.
"""

from targets.snapshots.capturing import (
    capture_function,
    capture_value,
    folder_refusal,
    reads_parameter,
    writes_parameter,
)
from targets.snapshots.guard import declared_reads_only
from targets.snapshots.libraries import library_version
from targets.snapshots.paths import names_data_file, names_folder
from targets.snapshots.restoring import restore
from targets.snapshots.snapshot import Blobs, Snapshot, source_text

__all__ = [
    "Blobs",
    "Snapshot",
    "capture_function",
    "capture_value",
    "declared_reads_only",
    "folder_refusal",
    "library_version",
    "names_data_file",
    "names_folder",
    "reads_parameter",
    "restore",
    "source_text",
    "writes_parameter",
]
