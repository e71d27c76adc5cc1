"""What a view comes to: exact, or estimated from part of the rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from targets.columns import Array, Column
from targets.execution.pieces import Report
from targets.model.views import Reducing
from targets.views.cells import Cells, cells_of


@dataclass(frozen=True)
class Summary:
    cells: Cells
    counts: Array  # rows in each cell; this and all below are flat
    values: dict[str, Column]  # by reduction, and by key for groups
    categories: dict[str, list[Any]] = field(default_factory=dict)
    outside: float = 0  # rows beyond bounds that were chosen for them
    fraction: float = 1.0
    variances: dict[str, Array | None] | None = None  # None when exact
    count_error: float = 0.0  # relative, of a typical cell
    count_variances: Array | None = None  # None unless the counts are estimates
    sample_alone: Callable[[], "Summary"] | None = None  # during the sweep: the estimate without the swept rows
    report: Report | None = None  # of the work so far, where frames are made

    @staticmethod
    def blank(view: Reducing) -> "Summary":
        """Only the cells, of a view whose frame is given."""
        return Summary(cells_of(view), np.zeros(0), {})

    @property
    def exact(self) -> bool:
        return self.variances is None
