"""Parametric durations, cut off at the node's first and last state."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import gammaln, log_softmax

from dbnav.cpds.arithmetic import ratio
from dbnav.cpds.data import Data, Prior
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.table import Table
from dbnav.cpds.weak_priors import STRENGTH
from dbnav.language import forms
from dbnav.language.declaration import Declaration
from dbnav.language.forms import Setting

FAMILIES = ("poisson", "geometric", "gaussian")
MARGIN = 1e-6
"""How near a learnt moment may come to the edge of what the states allow."""
ROUNDING = 1e-3
"""How far beyond that edge a moment that is given, fixed or shared may lie."""


class Duration(Table):
    """`means` (and, for the gaussian family, `deviations`) are the moments of the cut-off distribution itself.

    Each family is exponential, so the maximum-likelihood parameters are simply the moments of the expected counts.
    """

    axes = {"means": ("rows",), "deviations": ("rows",)}
    description = "A parametric distribution over a range of states."
    settings = {
        "family": Setting.choice("The shape of the distribution.", *FAMILIES),
        "table": Setting(forms.PROBABILITIES, "What the moments give, as `model.parameters` has it. It is checked."),
    }
    positive = ("deviations",)
    probabilities = ()
    derived = ("table",)

    @classmethod
    def form(cls, added: Mapping[str, Setting]) -> Setting:
        return super(Table, cls).form(added)

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        blank = cls(declaration)
        declaration.allow("family", "table", *blank.moments)
        declaration.limit_size(100 * blank.size)  # for the trials in `log_table`
        states = declaration.states
        if states is None or not isinstance(states.values, range) or states.names or blank.size <= len(blank.moments):
            raise declaration.error("`duration` needs a range of states, such as `states: {from: 1, to: 30}`")
        duration = cls(declaration, **cls.given_arrays(declaration))
        if duration.arrays and not duration.ready:
            raise declaration.error("give both `means` and `deviations`, or neither")
        if duration.ready:
            duration.require_feasible()
        if "table" in declaration.settings:
            table = declaration.probabilities(declaration.settings["table"], blank.size)
            if not (duration.ready and np.allclose(table, duration.table, atol=1e-6)):
                raise declaration.error("this is not the table that `family` and `means` give", key="table")
        return duration

    def require_feasible(self) -> None:
        for key, nearest in self._nearest.items():
            row = np.abs(nearest - self.arrays[key]).argmax()
            if abs(nearest[row] - (given := self.arrays[key][row])) > ROUNDING:
                cause = f"durations of {self.declaration.states} cannot have {given:g} here"
                raise self.declaration.error(f"{cause}; the nearest is {nearest[row]:.3g}", key=key)

    def in_words(self) -> str:
        return "a distribution of durations"

    def parameter_names(self) -> list[str]:
        return [*self.moments, *self.derived]

    def written(self) -> Any:
        return super(Table, self).written()

    @cached_property
    def family(self) -> str:
        return self.declaration.choice("family", FAMILIES)

    @property
    def moments(self) -> tuple[str, ...]:
        return ("means", "deviations") if self.family == "gaussian" else ("means",)

    @property
    def ready(self) -> bool:
        return self.arrays.keys() >= set(self.moments)

    @property
    def durations(self) -> np.ndarray:
        assert self.declaration.states is not None
        return self.declaration.states.numbers

    def feasible(self, means: np.ndarray, deviations: np.ndarray | float = 0.0) -> dict[str, np.ndarray]:
        """The nearest moments that a distribution over the durations can have."""
        low, high = self.durations[[0, -1]]
        means = means.clip(low + MARGIN, high - MARGIN)
        least, most = means % 1 * (1 - means % 1), (means - low) * (high - means)
        margin = MARGIN * np.minimum(1, most - least)
        variances = np.clip(np.square(deviations), least + margin, most - margin)
        return dict(zip(self.moments, (means, np.sqrt(variances)), strict=False))

    @cached_property
    def _nearest(self) -> dict[str, np.ndarray]:
        return self.feasible(*(self.arrays[key] for key in self.moments))

    @property
    def _is_feasible(self) -> bool:
        return all(np.abs(nearest - self.arrays[key]).max() <= ROUNDING for key, nearest in self._nearest.items())

    @cached_property
    def log_table(self) -> np.ndarray:
        """Newton's method finds the natural parameters, with features that have mean 0 at the solution."""
        moments = self._nearest
        offsets = self.durations - moments["means"][:, None]
        features = [offsets, offsets**2 - moments["deviations"][:, None] ** 2] if len(moments) > 1 else [offsets]
        stacked = np.stack(features, axis=1)
        logs = np.zeros(offsets.shape)
        if self.family == "poisson":
            logs -= gammaln(np.arange(self.size) + 1.0)
        for _ in range(200):
            probabilities = np.exp(logs := log_softmax(logs, axis=1))
            gradient = stacked @ probabilities[..., None]
            hessian = (stacked * probabilities[:, None]) @ stacked.mT
            if (gradient**2 <= 1e-26 * np.diagonal(hessian, axis1=1, axis2=2)[..., None]).all():
                break
            step = -((np.linalg.pinv(hessian, rtol=1e-15, hermitian=True) @ gradient).mT @ stacked)[:, 0]
            sizes = 2.0 ** np.arange(6, -20, -1)  # the log normaliser is convex; the size that lowers it most is taken
            trials = logs[:, None] + sizes[:, None] * step[:, None]
            normalisers = np.logaddexp.reduce(trials, axis=2)
            normalisers[:, sizes == 1] -= 1e-14  # Newton's own step wins a tie
            logs = trials[np.arange(len(logs)), normalisers.argmin(axis=1)]
        return log_softmax(logs, axis=1)

    @property
    def table(self) -> np.ndarray:
        return np.exp(self.log_table)

    def support(self) -> None:
        return None

    def prepare(self, data: Data) -> Self:
        if self.ready:
            return self
        ones = np.ones(self.declaration.rows)
        return self.replace(**self.feasible(self.durations.mean() * ones, self.durations.std() * ones))

    def scatter(self, data: Data, rng: np.random.Generator) -> Self:
        return self

    def maximise(self, statistics: np.ndarray) -> Self:
        table = ratio(statistics, statistics.sum(axis=1, keepdims=True), self.table)
        means = table @ self.durations
        return self.replace(
            **self.feasible(means, np.sqrt((table * (self.durations - means[:, None]) ** 2).sum(axis=1)))
        )

    def pseudo_counts(self) -> np.ndarray:
        """Far fewer than a table's, since a duration far from the mean pulls on the moments by its distance."""
        return np.full(self.size, 10 * STRENGTH / self.size**3)

    def log_weak_prior(self) -> float:
        return float((self.pseudo_counts() * (self.log_table + np.log(self.size))).sum())

    def within_limits(self, before: Self) -> Self:
        limited = self.replace(**self._nearest).with_constraints_of(self)
        return limited if limited._is_feasible else before

    def update(self, statistics: np.ndarray, prior: Prior | None) -> Self:
        """A moment that is fixed or shared stays, so the other's step is not taken if no durations have both."""
        found = super().update(statistics, prior)
        return found if found._is_feasible else self

    def shaped(self) -> dict[str, np.ndarray]:
        """Also `table`, the probability of each duration."""
        return super().shaped() | ({"table": self.table.reshape(*self.declaration.shape, -1)} if self.ready else {})

    def free_parameters(self) -> int:
        return self.declaration.rows * len(self.moments)
