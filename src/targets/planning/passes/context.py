"""What passes may know beside the graph."""

from collections.abc import Callable
from dataclasses import dataclass

from targets.model.calculations import Calculate
from targets.storage.segments import SegmentFolder


@dataclass(frozen=True)
class Context:
    segments: SegmentFolder
    cache_key: Callable[[Calculate], str]
    keep_order: bool = True  # counts and maps do not care
