"""Timing, checking that answers agree, and printing ratios."""

import statistics
import time
from typing import NamedTuple

import numpy as np


class Timed(NamedTuple):
    """A peer in another process times itself, so that sending its answer does not count."""

    seconds: float
    result: object


def timed(work, *args):
    started = time.perf_counter()
    result = work(*args)
    return result if isinstance(result, Timed) else Timed(time.perf_counter() - started, result)


def race(contenders, cases, agree, checked=None):
    """Each contender's median seconds. They take turns, ten cases at a time; the first case only warms them up."""
    seconds = {name: [] for name in contenders}
    for start in range(0, len(cases), 10):
        for name, work in contenders.items():
            seconds[name] += [timed(work, case)[0] for case in cases[start : start + 10]]
    for case in cases[:checked]:  # apart, so that no one's time includes holding answers
        ours, *others = (timed(work, case).result for work in contenders.values())
        for theirs in others:
            agree(ours, theirs)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def same_rows(ours, theirs):
    """In any order."""
    mine, other = (np.argsort(np.asarray(table["id"])) for table in (ours, theirs))
    np.testing.assert_array_equal(np.asarray(ours["id"])[mine], np.asarray(theirs["id"])[other])
    for name in ours.column_names:
        np.testing.assert_allclose(np.asarray(ours[name])[mine], np.asarray(theirs[name])[other], rtol=1e-12)


def report(work, ours, peer, theirs, target=None):
    ratio = theirs / ours
    verdict = "" if target is None else f"  target {target:g}x: {'met' if ratio >= target else 'MISSED'}"
    print(f"{work:<50}{duration(ours):>10}   {peer:<38}{duration(theirs):>10}{ratio:>9.2f}x{verdict}", flush=True)


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{1 if seconds >= 0.01 else 2}f} ms"
