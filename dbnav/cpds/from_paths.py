"""The base class of distributions that are learnt from best paths, and not by EM."""

from abc import abstractmethod
from typing import Self

import numpy as np

from dbnav.cpds.distribution import Distribution
from dbnav.language.assignment import Assignment


class LearntFromPaths(Distribution):
    """EM leaves it alone. It is learnt once, from the best paths that the other distributions' numbers give."""

    @abstractmethod
    def measure(self, path: Assignment, length: int) -> np.ndarray:
        """What each frame of a path would teach it, if its rule applied there."""

    @abstractmethod
    def learn(self, rows: np.ndarray, measures: np.ndarray) -> Self:
        """The numbers for the row and the measure of every frame in which its rule applies."""
