"""Evidence from an outside scorer, such as a neural network."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from dbnav.cpds.distribution import Data, Distribution, log
from dbnav.language.declaration import MAX_MAGNITUDE, Declaration

MAX_LOG = 1_000_000


class SoftEvidence(Distribution):
    """Each frame holds one score for each row. A classifier's posteriors become likelihoods through `class_priors`."""

    axes = {"class_priors": ("rows",)}
    positive = ("class_priors",)

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        declaration.allow("values", "class_priors")
        declaration.limit_size(1)
        if declaration.dim not in (None, declaration.rows):
            raise declaration.error(f"`dim` must be {declaration.rows}: one score for each combination of the parents")
        if "values" not in declaration.settings:
            raise declaration.error("say what the scorer gives: `values: probabilities` or `values: logs`")
        declaration.choice("values", ("probabilities", "logs"))
        priors = declaration.settings.get("class_priors")
        return cls(
            declaration, class_priors=declaration.array(priors, positive=True) if priors else np.ones(declaration.rows)
        )

    @cached_property
    def in_logs(self) -> bool:
        return self.declaration.choice("values", ("probabilities", "logs")) == "logs"

    @cached_property
    def dim(self) -> int:
        return self.declaration.rows

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        partial = np.isnan(values) & ~np.isnan(values).all(axis=1, keepdims=True)
        wrong = partial | (values > (MAX_LOG if self.in_logs else MAX_MAGNITUDE)) | (not self.in_logs) & (values < 0)
        expected = f"a log score of at most {MAX_LOG:,}" if self.in_logs else "a score of 0 or more"
        return wrong, f"{expected}, unless the whole frame is missing"

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        scores = data.values[:, rows] if self.in_logs else log(data.values[:, rows])
        return np.where(np.isnan(scores), 0, scores - np.log(self.arrays["class_priors"][rows]))

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What a scorer that is never wrong would say."""
        certain = (rows[:, None] == np.arange(self.dim)) + 0.0
        return log(certain) if self.in_logs else certain

    def prepare(self, data: Data) -> Self:
        return self

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> float:
        return 0.0

    def maximise(self, statistics: Any) -> Self:
        return self

    def free_parameters(self) -> int:
        return 0
