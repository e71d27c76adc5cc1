"""The inner loops of views. Cells are numbered from SPARE; a row in no cell goes to one of the numbers below."""

import math

import numpy as np
from numba import njit

from targets.columns import Array
from targets.columns.intrinsics import prefetch
from targets.compiling import kernel

SPARE = 16  # several, since additions to one place wait for each other
_PIECE = 512  # rows whose pixels are worked out together, in loops that vectorise
_OUTSIDE = -(2**29)
_AHEAD = 32  # rows
_RUN = 256  # rows that are summed apart if all are in one cell
_STRIPES = 64
PASSES = 16  # over the sky, to fill a level of sampling; with more, ever more stored fragments would overlap


@kernel(error_model="numpy")
def count_pixels(
    x: Array, x_edges: Array, x_log: bool, y: Array, y_edges: Array, y_log: bool, counts: Array, cells: Array
) -> None:
    """By NumPy's rule: a pixel holds its lower edges, and the last its upper edge too.

    With no y edges it makes a histogram. Either `counts` or `cells`, for each row's cell, may be empty.
    """
    width, quarter = np.int32(len(x_edges) - 1), _PIECE // 4
    across, up, found = np.empty(_PIECE, np.int32), np.zeros(_PIECE, np.int32), np.zeros(_PIECE, np.int32)
    x_bits, y_bits = _sure_bits(x_edges, x_log), _sure_bits(y_edges, y_log) if len(y_edges) else 0
    for start in range(0, len(x), _PIECE):
        xs, ys = x[start : start + _PIECE], y[start : start + _PIECE]
        if not (x_bits and _quick_bins(xs, x_edges, x_bits, across)):
            _careful_bins(xs, x_edges, x_log, across)
        if len(y_edges) and not (y_bits and _quick_bins(ys, y_edges, y_bits, up)):
            _careful_bins(ys, y_edges, y_log, up)
        across[len(xs) :] = _OUTSIDE
        for row in range(_PIECE):
            cell = np.int32(np.int32(up[row] * width) + np.int32(across[row] + np.int32(SPARE)))
            found[row] = cell if np.int32(across[row] | up[row]) >= 0 else np.int32(row & (SPARE - 1))
        if len(cells):
            kept = cells[start : start + _PIECE]
            for row in range(len(kept)):
                kept[row] = found[row]
        # The next piece is fetched meanwhile. Neighbouring rows often share a pixel, so four far apart take turns.
        next_x, next_y = np.intp(xs.ctypes.data) + _PIECE * x.itemsize, np.intp(ys.ctypes.data) + _PIECE * y.itemsize
        for pair in range(quarter // 2):
            prefetch(next_x + pair * 8 * x.itemsize)
            prefetch(next_y + pair * 8 * y.itemsize)
            if len(counts):
                for turn in range(8):
                    counts[np.uint32(found[np.uint64(2 * pair + turn // 4 + turn % 4 * quarter)])] += 1


@njit(error_model="numpy")  # type: ignore[untyped-decorator]
def _sure_bits(edges: Array, log: bool) -> int:
    """How many bits of a place within a pixel are safe from rounding, and fit in 32 beside the pixel's number."""
    scale = (len(edges) - 1) / (edges[-1] - edges[0])
    doubt = 2e-15 * max(abs(edges[0]), abs(edges[-1])) * scale
    if log or not (doubt < 0.25 and scale < 1e290):
        return 0
    return min(int(-math.log2(doubt)), 29 - int(math.log2(len(edges))))


@njit(inline="always")  # type: ignore[untyped-decorator]
def _quick_bins(values: Array, edges: Array, sure_bits: int, bins: Array) -> bool:
    """In fixed point. False if a value lies too near an edge to tell."""
    count, bits, one = np.int32(len(edges) - 1), np.int32(sure_bits), float(1 << sure_bits)
    low, scale, below, above = edges[0], one * count / (edges[-1] - edges[0]), -0.5 * one, (count + 0.5) * one
    mask = np.int32((1 << sure_bits) - 1)
    nearest = mask
    for row in range(len(values)):
        place = (np.float64(values[row]) - low) * scale
        place = place if place > below else below  # NaN too
        fixed = np.int32(place if place < above else above)
        nearest = min(nearest, np.int32(np.int32(fixed + np.int32(1)) & mask))
        whole = np.int32(fixed >> np.int32(bits & 31))
        bins[row] = whole if np.uint32(whole) < np.uint32(count) else np.int32(_OUTSIDE)
    return bool(nearest > 1)


@njit(error_model="numpy")  # type: ignore[untyped-decorator]
def _careful_bins(values: Array, edges: Array, log: bool, bins: Array) -> None:
    last, low, high = len(edges) - 2, edges[0], edges[-1]
    origin = math.log2(low) if log else low
    scale = (last + 1) / ((math.log2(high) if log else high) - origin)
    for row in range(len(values)):
        value, whole = np.float64(values[row]), _OUTSIDE
        if low <= value <= high:
            guess = ((math.log2(value) if log else value) - origin) * scale
            whole = int(guess) if 0 <= guess < last else last
            while value < edges[whole]:
                whole -= 1
            while whole < last and value >= edges[whole + 1]:
                whole += 1
        bins[row] = whole


@kernel()
def count_cells(cells: Array, counts: Array) -> None:
    for first in range(0, len(cells), _RUN):
        run = cells[first : first + _RUN]
        if run[0] == run[-1] and not _changes(run):
            counts[run[0]] += len(run)
        else:
            for cell in run:
                counts[np.uint32(cell)] += 1


@kernel()
def add_totals(cells: Array, values: Array, totals: Array, lost: Array, nulls: Array, in_order: bool) -> None:
    """Each total has its number of values beside it. What rounding takes goes to `lost`, unless that is empty.

    Only `in_order` gives the same bits however the rows are cut up between calls.
    """
    sums, errors, first = np.empty(_STRIPES), np.empty(_STRIPES), 0
    while first < len(cells):
        stop = min(first + _RUN, len(cells))
        changes = _changes(cells[first:stop]) if len(lost) else _RUN
        if not (changes or in_order):
            while stop < len(cells) and not _changes(cells[stop - 1 : stop + _RUN]):
                stop = min(stop + _RUN, len(cells))
            _add_in_stripes(cells[first], values[first:stop], totals, lost, nulls, sums, errors)
        elif changes < _RUN // 8:
            _add_runs(cells[first:stop], values[first:stop], totals, lost, nulls)
        else:
            _add_scattered(cells[first:], values[first:stop], totals, lost, nulls)
        first = stop


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _add_scattered(cells: Array, values: Array, totals: Array, lost: Array, nulls: Array) -> None:
    flat, start, later = totals.reshape(-1), np.intp(totals.ctypes.data), cells[min(_AHEAD, len(cells)) :]
    for row in range(len(values)):
        if row < len(later):
            prefetch(start + 16 * np.intp(later[row]))
        cell, value = np.uint64(np.uint32(cells[row])), np.float64(values[row])
        if value == value:
            old = flat[cell + cell]
            flat[cell + cell] = old + value
            flat[cell + cell + np.uint64(1)] += 1
            if len(lost):
                lost[cell] += _rounded_off(old, value)
        else:
            nulls[cell] += 1


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _add_runs(cells: Array, values: Array, totals: Array, lost: Array, nulls: Array) -> None:
    """The same sums, without waiting for memory."""
    row = np.uint64(0)
    while row < len(cells):
        cell, first, known = cells[row], row, 0
        total, error = totals[cell, 0], lost[cell]
        while row < len(cells) and cells[row] == cell:
            value, row = np.float64(values[row]), row + np.uint64(1)
            if value == value:
                error, total, known = error + _rounded_off(total, value), total + value, known + 1
        totals[cell, 0], totals[cell, 1], lost[cell] = total, totals[cell, 1] + known, error
        if known < np.int64(row - first):
            nulls[cell] += np.int64(row - first) - known


@njit  # type: ignore[untyped-decorator]
def _add_in_stripes(
    cell: int, values: Array, totals: Array, lost: Array, nulls: Array, sums: Array, errors: Array
) -> None:
    """Several sums side by side, which vectorises and loses no accuracy."""
    sums[:], errors[:], known = 0, 0, 0
    whole = len(values) - len(values) % (4 * _STRIPES)
    for first in range(0, whole, 4 * _STRIPES):
        for stripe in range(len(sums)):
            total, error = sums[stripe], errors[stripe]
            for turn in range(4):
                value = np.float64(values[np.uint64(first + turn * _STRIPES + stripe)])
                known, value = known + (value == value), value if value == value else np.float64(0)
                error, total = error + _rounded_off(total, value), total + value
            sums[stripe], errors[stripe] = total, error
    total, error = totals[cell, 0], lost[cell]
    for stripe in range(_STRIPES):
        error, total = error + (errors[stripe] + _rounded_off(total, sums[stripe])), total + sums[stripe]
    for value in values[whole:]:
        if value == value:
            error, total, known = error + _rounded_off(total, value), total + value, known + 1
    totals[cell, 0], totals[cell, 1], lost[cell] = total, totals[cell, 1] + known, error
    if known < len(values):
        nulls[cell] += len(values) - known


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _rounded_off(old: float, value: float) -> float:
    new = old + value
    return (old - (new - (new - old))) + (value - (new - old))


@njit(forceinline=True)  # type: ignore[untyped-decorator]
def _changes(cells: Array) -> int:
    """How often a row's cell is not that of the row before."""
    changes = np.int32(0)
    for row in range(len(cells) - 1):
        changes = np.int32(changes + np.int32(cells[row] != cells[np.uint64(row + 1)]))
    return int(changes)


@kernel()
def renumber(codes: Array, numbers: Array) -> None:
    for row in range(len(codes)):
        codes[row] = numbers[np.uint32(codes[row])]


@kernel()
def look_up(values: Array, valid: Array, low: float, table: Array, codes: Array) -> None:
    """The table has the codes of null, of what it lacks, and of whole numbers from `low` on."""
    slots, high = np.empty(_PIECE, np.uint32), low + len(table) - 3
    for start in range(0, len(values), _PIECE):
        own, known, found = values[start : start + _PIECE], valid[start : start + _PIECE], codes[start : start + _PIECE]
        for row in range(len(own)):
            value = np.float64(own[row])
            whole = np.int32((value if (value >= low) & (value <= high) else low) - low)
            slots[row] = np.int32(whole + np.int32(2)) if whole + low == value else np.int32(value == value)
        for row in range(len(known)):
            slots[row] = slots[row] if known[row] else np.uint32(0)
        for row in range(len(own)):
            found[row] = table[slots[row]]


@kernel()
def pair(firsts: Array, seconds: Array, pairs: Array) -> None:
    """Szudzik's numbers for pairs, which are small where both halves are."""
    for row in range(len(pairs)):
        first, second = np.int64(firsts[row]), np.int64(seconds[row])
        pairs[row] = max(first, second) ** 2 + first + (second if first >= second else 0)


@kernel()
def add_integers(cells: Array, values: Array, totals: Array) -> None:
    """Wraps around."""
    for row in range(len(cells)):
        totals[np.uint32(cells[row])] += values[row]


@kernel()
def add_moments(cells: Array, values: Array, moments: Array) -> None:
    """For each cell: the count, the first value, and the sums of the offsets from that and of their squares."""
    if len(cells) and cells[0] == cells[-1] and not _changes(cells):  # the same sums, without waiting for memory
        count, first, offsets, squares = moments[cells[0]]
        for row in range(len(values)):
            value = np.float64(values[row])
            if value == value:
                first = first if count else value
                count, offsets, squares = count + 1, offsets + (value - first), squares + (value - first) ** 2
        moments[cells[0]] = count, first, offsets, squares
        return
    for row in range(len(cells)):
        prefetch(np.intp(moments.ctypes.data) + 32 * np.intp(cells[np.uint64(min(row + _AHEAD, len(cells) - 1))]))
        cell, value = np.uint32(cells[row]), np.float64(values[row])
        if value == value:
            first = moments[cell, 1] if moments[cell, 0] else value
            moments[cell, 0] += 1
            moments[cell, 1] = first
            moments[cell, 2] += value - first
            moments[cell, 3] += (value - first) ** 2


@kernel()
def keep_extremes(cells: Array, values: Array, greatest: bool, best: Array, seen: Array) -> None:
    for row in range(len(cells)):
        cell, value = np.uint32(cells[row]), values[row]
        if value == value and (not seen[cell] or (value > best[cell] if greatest else value < best[cell])):
            best[cell], seen[cell] = value, True


@kernel()
def gather_by_cell(cells: Array, values: Array, next_places: Array, gathered: Array) -> None:
    for row in range(len(cells)):
        cell = np.uint32(cells[row])
        place = next_places[cell]
        gathered[np.uint64(place)], next_places[cell] = values[row], place + 1


@kernel()
def select(values: Array, starts: Array, stops: Array, ranks: Array, found: Array) -> None:
    """Of each stretch of values, the one of a rank and the next. Rounds keep one side of a pivot, with no branch."""
    kept, chance = np.empty((stops - starts).max() + 1, values.dtype), np.uint64(1)
    for cell in range(len(ranks)):
        rest, rank, above = values[starts[cell] : stops[cell]], ranks[cell], np.inf
        while True:
            chance = chance * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            at, third = np.int64(chance >> np.uint64(24)) % -(-len(rest) // 3), len(rest) // 3
            a, b, c = rest[at], rest[at + third], rest[at + 2 * third]
            pivot, less, most = max(min(a, b), min(max(a, b), c)), 0, 0
            for row in range(len(rest)):
                less, most = less + (rest[row] < pivot), most + (rest[row] <= pivot)
            if less <= rank < most:
                break
            is_below, count = rank < less, np.uint64(0)
            for row in range(len(rest)):
                kept[count] = value = rest[row]
                count += np.uint64(value < pivot if is_below else value > pivot)
            rest, rank, above = kept[:count], rank if is_below else rank - most, pivot if is_below else above
        for value in rest[: len(rest) * (rank + 1 == most)]:
            above = value if pivot < value < above else above
        found[cell, 0], found[cell, 1] = pivot, above if rank + 1 == most else pivot


@kernel()
def sample_of(first: int, last: int, per_pass: int, level: int, only_new: bool, total: int) -> Array:
    """One number from each of some runs of 4**level, at random but always the same.

    The runs take their turns, `first` to `last`, in passes that each visit one of every PASSES neighbours.
    A run's number is that of one of its quarters, so each level's sample holds the one above it.
    """
    picks, count = np.empty(last - first, np.int64), 0
    for turn in range(first, last):
        lap, group = divmod(turn, per_pass)
        run = PASSES * group + (7 * lap + 4 * _quarter(group, 30) + _quarter(group, 31)) % PASSES
        if not only_new or run & 3 != _quarter(run >> 2, level + 1):
            pick = run
            for step in range(level, 0, -1):
                pick = 4 * pick + _quarter(pick, step)
            picks[count] = pick
            count += pick < total
    return picks[:count]


@njit(inline="always")  # type: ignore[untyped-decorator]
def _quarter(run: int, level: int) -> np.int64:
    mixed = np.uint64(run * 32 + level) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(mixed >> np.uint64(62))
