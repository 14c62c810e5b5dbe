"""Arrays whose axes are named by variables, and their products in three kinds of arithmetic."""

import math
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dbnav import simd
from dbnav.compiler.products import Axes
from dbnav.cpds.arithmetic import log
from dbnav.language.expressions import Var

FRAME = Var("(frame)")
"""The axis along which independent frames lie side by side: those of several sequences, or many of one."""


class Arithmetic(NamedTuple):
    """What the numbers stand for, and how they combine."""

    in_logs: bool
    times: np.ufunc
    matmul: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def of_logs(self, logs: np.ndarray) -> np.ndarray:
        return logs if self.in_logs else np.exp(logs)

    def to_logs(self, numbers: np.ndarray) -> np.ndarray:
        return numbers if self.in_logs else log(numbers)

    def to_plain(self, numbers: np.ndarray) -> np.ndarray:
        return np.exp(numbers) if self.in_logs else numbers


def _log_product(left: np.ndarray, right: np.ndarray, maximise: bool = False) -> np.ndarray:
    lanes = 1 << right.shape[2].bit_length() - 1
    return simd.kernel("log_products", lanes).product(left, right, maximise)


def _max_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _log_product(left, right, maximise=True)


PLAIN = Arithmetic(False, np.multiply, np.matmul)
"""Probabilities as they are. It is the fastest, but loses those below 1e-308."""
LOGS = Arithmetic(True, np.add, _log_product)
BEST = Arithmetic(True, np.add, _max_product)
"""Viterbi's: logarithms, with the largest term in place of each sum."""


class Tensor:
    """An array, and the variable that each of its axes stands for."""

    __slots__ = "_matrices", "array", "axes"

    def __init__(self, array: np.ndarray, axes: Axes) -> None:
        self.array, self.axes = array, axes
        self._matrices: dict[Hashable, np.ndarray] = {}

    def ordered(self, axes: Axes) -> np.ndarray:
        """A view with these axes, in this order. Those that it lacks have the size 1."""
        if axes == self.axes:
            return self.array
        view = self.array.transpose([self.axes.index(var) for var in axes if var in self.axes])
        return view[tuple([slice(None) if var in self.axes else None for var in axes])]

    def matrices(self, groups: tuple[Axes, Axes, Axes], contiguous: bool = False) -> np.ndarray:
        """The array with each group of axes made one. That can take a copy, so a table keeps it for the next frame."""
        if (found := self._matrices.get((groups, contiguous))) is None:
            view = self.ordered(groups[0] + groups[1] + groups[2])
            first, second = len(groups[0]), len(groups[0]) + len(groups[1])
            found = view.reshape(math.prod(view.shape[:first]), math.prod(view.shape[first:second]), -1)
            found = self._matrices[groups, contiguous] = np.ascontiguousarray(found) if contiguous else found
        return found

    def at(self, states: dict[Var, np.ndarray], free: Axes) -> np.ndarray:
        """(frames, combinations of `free`): the entries at each frame's states of the other axes."""
        fixed = tuple(var for var in self.axes if var not in free)
        entries = self.ordered(fixed + free)[tuple([states[var] for var in fixed])]
        return entries.reshape(len(entries) if fixed else 1, -1)


def contract(left: Tensor, right: Tensor, kept: Axes, arithmetic: Arithmetic) -> Tensor:
    """The product of two tensors, summed over the axes that are not `kept`. Both must have those."""
    shared, rows, summed, columns = _grouped(left.axes, right.axes, kept)
    if not summed:
        axes = left.axes + columns
        return Tensor(arithmetic.times(left.ordered(axes), right.ordered(axes)), axes)
    product = arithmetic.matmul(
        left.matrices((shared, rows, summed)), right.matrices((shared, summed, columns), arithmetic.in_logs)
    )
    sizes = dict(zip(left.axes + right.axes, left.array.shape + right.array.shape, strict=True))
    axes = shared + rows + columns
    return Tensor(product.reshape([sizes[var] for var in axes]), axes)


@lru_cache(maxsize=4096)
def _grouped(left: Axes, right: Axes, kept: Axes) -> tuple[Axes, Axes, Axes, Axes]:
    """The axes that number the matrices, those of the rows, those that are summed over, and those of the columns."""
    return (
        tuple(var for var in right if var in left and var in kept),
        tuple(var for var in left if var not in right),
        tuple(var for var in right if var in left and var not in kept),
        tuple(var for var in right if var not in left),
    )
