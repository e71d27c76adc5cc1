"""Sizing batches by their measured cost."""

from dataclasses import dataclass

BATCH_SECONDS = 0.25
_FIRST_ROWS, _GROWTH = 16, 16


@dataclass
class Pace:
    rows: int = _FIRST_ROWS  # for the next batch
    seconds_per_row: float = 0.0
    spent: float = 0.0  # seconds, over all requests
    calls: int = 0
    quickest_call: float = float("inf")

    def workload(self, rows_left: int) -> float:
        """Seconds, past and to come. The first calls load code and are small, so they foretell nothing."""
        return self.spent + (rows_left * self.seconds_per_row if self.calls > 2 else 0)

    def record(self, rows: int, seconds: float) -> None:
        seconds = max(seconds, 1e-6)
        self.spent, self.calls = self.spent + seconds, self.calls + 1
        self.quickest_call = min(self.quickest_call, seconds)
        # Where a call is slow however few its rows, smaller batches would only make matters worse.
        affordable = int(rows * max(BATCH_SECONDS, 4 * self.quickest_call) / seconds)
        if rows * 2 >= self.rows or seconds > BATCH_SECONDS:  # a leftover says little about a full batch
            self.rows, self.seconds_per_row = max(min(affordable, rows * _GROWTH), 1), seconds / rows
