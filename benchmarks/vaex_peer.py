"""Vaex, in a process of its own: it needs older pandas and Dask than the other peers."""

import pickle
import sys
import time

import pyarrow.parquet as pq
import vaex


def serve(path):
    table = pq.read_table(path)
    frame = vaex.from_arrays(**{name: table[name].to_numpy() for name in table.column_names})
    del table
    while sys.stdin.buffer.peek(1):
        axes, ranges, mean_of = pickle.load(sys.stdin.buffer)
        started = time.perf_counter()
        binning = {"binby": axes, "limits": ranges, "shape": (1024, 512)}
        grid = frame.mean(mean_of, **binning) if mean_of else frame.count(**binning)
        pickle.dump((time.perf_counter() - started, grid.T), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
