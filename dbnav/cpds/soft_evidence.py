"""Evidence from an outside scorer, such as a neural network."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any, Self

import numpy as np

from dbnav.cpds.arithmetic import log
from dbnav.cpds.data import Data
from dbnav.cpds.distribution import Distribution
from dbnav.language.declaration import MAX_MAGNITUDE, Declaration
from dbnav.language.forms import Setting

MAX_LOG = 1_000_000
SCALES = ("probabilities", "logs")


class SoftEvidence(Distribution):
    """Each frame holds one score for each row. A classifier's posteriors become likelihoods through `class_priors`."""

    axes = {"class_priors": ("rows",)}
    description = "Scores from outside: in each frame, one for each combination of the parents' states."
    settings = {"values": Setting.choice("What the scorer gives.", *SCALES)}
    positive = ("class_priors",)
    mixes = False

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        declaration.allow(*cls.keys())
        declaration.limit_size(1)
        if declaration.dim not in (None, declaration.rows):
            raise declaration.error(f"`dim` must be {declaration.rows}: one score for each combination of the parents")
        if "values" not in declaration.settings:
            raise declaration.error("say what the scorer gives: `values: probabilities` or `values: logs`")
        declaration.choice("values", SCALES)
        return cls(declaration, **{"class_priors": np.ones(declaration.rows), **cls.given_arrays(declaration)})

    @cached_property
    def in_logs(self) -> bool:
        return self.declaration.choice("values", SCALES) == "logs"

    @cached_property
    def dim(self) -> int:
        return self.declaration.rows

    @cached_property
    def variety(self) -> Hashable:
        return type(self), self.dim, self.in_logs

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        partial = np.isnan(values) & ~np.isnan(values).all(axis=1, keepdims=True)
        if self.in_logs:
            wrong, expected = values > MAX_LOG, f"a log score of at most {MAX_LOG:,}"
        else:
            wrong, expected = (values < 0) | (values > MAX_MAGNITUDE), "a score of 0 or more"
        return partial | wrong, f"{expected}, unless the whole frame is missing"

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        scores = data.values[:, rows] if self.in_logs else log(data.values[:, rows])
        return np.where(np.isnan(scores), 0, scores - np.log(self.arrays["class_priors"][rows]))

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What a scorer that is never wrong would say."""
        certain = (rows[:, None] == np.arange(self.dim)).astype(float)
        return log(certain) if self.in_logs else certain

    def prepare(self, data: Data) -> Self:
        return self

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> float:
        return 0.0

    def maximise(self, statistics: Any) -> Self:
        return self

    def trained_arrays(self) -> list[str]:
        return []

    def free_parameters(self) -> int:
        return 0
