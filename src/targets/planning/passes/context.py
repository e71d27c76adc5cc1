"""What passes may know beside the graph."""

from collections.abc import Callable
from dataclasses import dataclass

from targets.model.calculations import Calculate
from targets.model.catalogs import Select
from targets.storage.segments import SegmentFolder
from targets.storage.selections import Selections


@dataclass(frozen=True)
class Context:
    segments: SegmentFolder
    cache_key: Callable[[Calculate], str]
    selections: Selections
    plan: Callable[[Select, "Context"], Select]  # all the passes, for a graph within the graph
    keep_order: bool = True  # counts and maps do not care
