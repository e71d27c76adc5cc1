"""Floating-point arithmetic as steps for one fixed kernel, which keeps what lies between in the processor's cache.

Only operations that IEEE rounds exactly are among them, so the values are NumPy's to the bit. It loads Numba.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from targets.columns import FLOAT, Array, Column, pooled
from targets.expressions.functions import is_square
from targets.expressions.kernels import CODES, CONSTANT, INPUT, run_formula
from targets.expressions.tree import Call, Expr, Literal

_MOST_NODES = 100  # a larger expression is taken in parts, so that few columns are held at once


class Formula(NamedTuple):
    steps: Array  # each is a code and its two operands: earlier steps, or the place of an input or constant
    constants: Array
    inputs: list[Expr]

    def values(self, read: Callable[[Expr], Column], rows: int) -> Column:
        known = self._run(read, found := pooled(rows, np.float64), 0.0, 0.0, np.zeros(0, np.uint32), False)
        return Column(FLOAT, found, complete=known == rows)

    def keep_between(self, read: Callable[[Expr], Column], low: float, high: float, words: Array, fresh: bool) -> int:
        """As the kernel of that name."""
        return self._run(read, np.zeros(0), low, high, words, fresh)

    def _run(self, read: Callable[[Expr], Column], *outputs: Any) -> int:
        arrays = [(each if each.type.is_float else each.cast(FLOAT)).frozen() for each in map(read, self.inputs)]
        inputs = np.array([(each.ctypes.data, each.itemsize) for each in arrays], np.intp)
        return int(run_formula(self.steps, self.constants, inputs, len(arrays[0]), *outputs))


@lru_cache(maxsize=256)
def formula_of(root: Expr) -> Formula | None:
    """If it starts with such an operation."""
    if root.size > _MOST_NODES or not _is_step(root):
        return None
    steps, places, constants, inputs = list[tuple[int, int, int]](), dict[Expr, int](), list[Any](), list[Expr]()

    def place(expr: Expr) -> int:
        if expr not in places:
            if isinstance(expr, Literal):
                step = CONSTANT, len(constants), 0
                constants.append(expr.value)
            elif not (isinstance(expr, Call) and _is_step(expr)):
                step = INPUT, len(inputs), 0
                inputs.append(expr)
            elif is_square(expr):
                step = CODES["*"], place(expr.args[0]), place(expr.args[0])
            else:
                step = CODES[expr.op], place(expr.args[0]), place(expr.args[-1])
            places[expr] = len(steps)
            steps.append(step)
        return places[expr]

    place(root)
    return Formula(np.array(steps), np.array(constants, float), inputs) if inputs else None


def _is_step(expr: Expr) -> bool:
    return isinstance(expr, Call) and (expr.op in CODES or is_square(expr)) and expr.type == FLOAT
