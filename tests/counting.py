"""Counting rows inside a calculator. A snapshot runs on copies of what it captures, so the count goes to a file."""

import os

PROBE = 64  # rows that the probe may rerun


def note(log, rows):
    with open(log, "a") as file:
        file.write(f"{rows} {os.getpid()}\n")


class RowCounter:
    def __init__(self, path):
        self.path, self.log = path, str(path)

    def calls(self):
        """Rows and process id of each call since the last look."""
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.path.unlink(missing_ok=True)
        return [tuple(map(int, line.split())) for line in lines]

    def take(self):
        return sum(rows for rows, _ in self.calls())
