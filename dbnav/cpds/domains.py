"""The sets in which arrays of parameters lie, each with a smooth map onto all real numbers and back."""

import numpy as np

TINY = 1e-300
LARGEST_LOG = 575.0
"""Its exponential is just below the largest number that a saved model may hold."""


class Reals:
    """Any numbers. `free` says which entries training may change; by default all."""

    def __init__(self, array: np.ndarray) -> None:
        self.free = np.ones(array.shape, dtype=bool)

    def unconstrained(self, array: np.ndarray) -> np.ndarray:
        return array

    def constrained(self, numbers: np.ndarray) -> np.ndarray:
        return numbers


class Positives(Reals):
    """As logarithms. Those that are 0 stay so."""

    def __init__(self, array: np.ndarray) -> None:
        self.free = array != 0

    def unconstrained(self, array: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(array, TINY))

    def constrained(self, numbers: np.ndarray) -> np.ndarray:
        return np.where(self.free, np.exp(numbers.clip(-LARGEST_LOG, LARGEST_LOG)), 0)


class Fractions(Reals):
    """Numbers from 0 to 1, as log-odds. Those that are 0 or 1 stay so."""

    def __init__(self, array: np.ndarray) -> None:
        self.free, self.start = (array > 0) & (array < 1), array

    def unconstrained(self, array: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(array, TINY)) - np.log(np.maximum(1 - array, TINY))

    def constrained(self, numbers: np.ndarray) -> np.ndarray:
        return np.where(self.free, 1 / (1 + np.exp(-numbers.clip(-LARGEST_LOG, 36))), self.start)


class Probabilities(Reals):
    """Rows that sum to 1, as logs of ratios to the entry that was largest at first. Zeros stay zero."""

    def __init__(self, array: np.ndarray) -> None:
        self.possible, self.largest = array > 0, array.argmax(axis=-1, keepdims=True)
        self.free = self.possible & (np.arange(array.shape[-1]) != self.largest)

    def unconstrained(self, array: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(array, TINY))
        return logs - np.take_along_axis(logs, self.largest, axis=-1)

    def constrained(self, numbers: np.ndarray) -> np.ndarray:
        scaled = np.exp(np.maximum(numbers - numbers.max(axis=-1, keepdims=True), -LARGEST_LOG)) * self.possible
        return scaled / scaled.sum(axis=-1, keepdims=True)


class Covariances(Reals):
    """Positive definite matrices, as Cholesky factors with the logarithms of their diagonals."""

    def __init__(self, array: np.ndarray) -> None:
        self.free = np.broadcast_to(np.tri(array.shape[-1], dtype=bool), array.shape)
        self.diagonal = (..., np.arange(array.shape[-1]), np.arange(array.shape[-1]))

    def unconstrained(self, array: np.ndarray) -> np.ndarray:
        roots = np.linalg.cholesky(array)
        roots[self.diagonal] = np.log(roots[self.diagonal])
        return roots

    def constrained(self, numbers: np.ndarray) -> np.ndarray:
        roots = numbers.copy()
        roots[self.diagonal] = np.exp(roots[self.diagonal].clip(-LARGEST_LOG / 2, LARGEST_LOG / 2))
        return roots @ roots.mT
