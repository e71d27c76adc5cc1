"""The passes, in order."""

from collections.abc import Callable, Iterator

from targets.model.catalogs import Select
from targets.planning.passes.context import Context
from targets.planning.passes.drop_unneeded import drop_unneeded
from targets.planning.passes.hide_dropped import hide_dropped
from targets.planning.passes.inline_formulas import inline_formulas
from targets.planning.passes.narrow_scan import narrow_scan
from targets.planning.passes.open_combined import open_combined
from targets.planning.passes.push_filters import push_filters
from targets.planning.passes.split_criteria import split_criteria
from targets.planning.passes.start_from_stored import start_from_stored
from targets.planning.passes.substitute_partials import substitute_partials

PASSES: tuple[Callable[[Select, Context], Select], ...] = (
    drop_unneeded,
    inline_formulas,
    push_filters,
    open_combined,
    split_criteria,
    hide_dropped,
    narrow_scan,
    start_from_stored,
    substitute_partials,
)


def stages(root: Select, context: Context) -> Iterator[tuple[str, Select]]:
    """The graph after each pass."""
    for rewrite in PASSES:
        root = rewrite(root, context)
        yield rewrite.__name__, root


def plan(root: Select, context: Context) -> Select:
    *_, (_, transient) = stages(root, context)
    return transient
