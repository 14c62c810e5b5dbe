"""A Gaussian whose mean is the sum of one contribution from each parent, as in a factorial HMM."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, reduce
from typing import Self

import numpy as np

from dbnav.cpds.arithmetic import Sums
from dbnav.cpds.data import Data, Pieces
from dbnav.cpds.diagonal_gaussian import DiagonalGaussian, Kernel
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.gaussian import (
    FLOORS,
    NO_PRIOR,
    SCALE_AXES,
    VariancePrior,
    log_variance_prior,
    measure_scales,
    pooled_variances,
    variance_floor,
    variance_prior,
)
from dbnav.cpds.moments import moments
from dbnav.cpds.weak_priors import scarcity
from dbnav.errors import DbnavError
from dbnav.language import forms
from dbnav.language.declaration import Declaration
from dbnav.language.forms import Setting

LISTED_NUMBERS = 2**21


class Additive(Distribution):
    """`means` has one row for each state of each parent, parent after parent. All rows share the `variances`.

    Its statistics are those of a regression on the parents' states, about the present means: the normal matrices
    (dim, effects, effects), the sums of the residuals (effects, dim), and the sums of their squares (dim,).
    """

    axes = {"means": ("effects", "dim"), "variances": ("dim",), **SCALE_AXES}
    description = "A Gaussian whose mean is the sum of one contribution from each parent."
    settings = {"means": Setting(forms.NUMBERS, "For each parent, a (states, dim) table of what it adds."), **FLOORS}
    positive = DiagonalGaussian.positive
    for_training = tuple(SCALE_AXES)
    solves_constraints = True
    mixes = False

    @classmethod
    def declare(cls, declaration: Declaration) -> Distribution:
        declaration.allow(*cls.keys())
        declaration.limit_size(declaration.dim or 1, sum(declaration.shape))
        variance_floor(declaration, np.ones(1))
        given, plain = declaration.settings, declaration.without_parents()
        if not declaration.parents:
            raise declaration.error("`additive` needs discrete parents")
        if "means" not in given:
            if "variances" in given:
                raise declaration.error("`variances` cannot be given without `means`", key="variances")
            return cls(declaration)
        means = _read_means(declaration)
        if "variances" not in given:
            return cls(declaration, means=means)
        return cls(
            declaration, means=means, variances=plain.array(given["variances"], means.shape[1], positive=True)[0]
        )

    def in_words(self) -> str:
        return "a Gaussian whose mean is a sum, with one term for each parent"

    def _effects(self, rows: np.ndarray) -> list[np.ndarray]:
        """For each parent, the row of `means` that it adds to each of the rows."""
        shape = self.declaration.shape
        return [sum(shape[:axis]) + states for axis, states in enumerate(np.unravel_index(rows, shape))]

    def _means(self, rows: np.ndarray) -> np.ndarray:
        return reduce(np.add, (self.arrays["means"].take(own, axis=0) for own in self._effects(rows)))

    def _kernel_of(self, rows: np.ndarray) -> Kernel:
        means = self._means(rows)
        return Kernel(np.zeros((len(rows), 1)), means, np.broadcast_to(self.arrays["variances"], means.shape))

    @cached_property
    def _whole_kernel(self) -> Kernel:
        return self._kernel_of(np.arange(self.declaration.rows))

    def _kernel(self, rows: np.ndarray) -> tuple[Kernel, np.ndarray]:
        """A kernel that has the rows, and their places in it. Many parents have far too many rows to list them all."""
        if (
            self.declaration.rows * self.arrays["means"].shape[1] <= LISTED_NUMBERS
            or len(rows) == self.declaration.rows
        ):
            return self._whole_kernel, rows
        return self._kernel_of(rows), np.arange(len(rows))

    def prepare(self, data: Data) -> Self:
        self.declaration.limit_size(data.values.shape[1], sum(self.declaration.shape))
        mean, variance = moments(data.values)
        scales, shape = measure_scales(self.declaration, data.values, variance), self.declaration.shape
        flat = {"means": np.tile(mean / len(shape), (sum(shape), 1)), "variances": scales["data_variance"]}
        return self.replace(**{**flat, **scales, **self.arrays}).expecting(len(data.values))

    def expecting(self, frames: float) -> Self:
        return self.replace(scarcity=np.array([scarcity(frames, sum(self.declaration.shape))]))

    @cached_property
    def weak_prior(self) -> VariancePrior:
        if "noise" not in self.arrays:
            return NO_PRIOR
        return variance_prior(self.arrays, self.arrays["noise"], self.arrays["data_variance"])

    def scatter(self, data: Data, rng: np.random.Generator) -> Self:
        deviation = np.sqrt(self.arrays["variances"] / len(self.declaration.shape))
        return self.replace(means=rng.normal(self.arrays["means"], deviation))

    def maximise(self, statistics: Sums) -> Self:
        return self._fitted(statistics, NO_PRIOR)

    def maximise_with_weak_prior(self, statistics: Sums) -> Self:
        return self._fitted(statistics, self.weak_prior)

    def log_weak_prior(self) -> float:
        return log_variance_prior(self.weak_prior, self.arrays["variances"])

    def _fitted(self, statistics: Sums, prior: VariancePrior) -> Self:
        normal, targets, second = statistics
        shift, variances = np.zeros_like(targets), self.arrays["variances"]
        if "means" not in self.declaration.held:
            # A constant can move between the parents without changing any mean; the pseudo-inverse moves none.
            shift = (np.linalg.pinv(normal, rtol=1e-12, hermitian=True) @ targets.T[..., None])[..., 0].T
        if "variances" not in self.declaration.held:
            squares = second - (shift * targets).sum(axis=0)
            found = pooled_variances(squares, self._frames(normal), prior, ())
            variances = np.where(np.isnan(found), variances, found)
        return self.replace(means=self.arrays["means"] + shift, variances=variances).within_limits(self)

    def within_limits(self, before: Self) -> Self:
        least = np.minimum(self.arrays.get("floor", 0), before.arrays["variances"])
        return self.replace(variances=np.maximum(self.arrays["variances"], least))

    def _frames(self, normal: np.ndarray) -> np.ndarray:
        """The weight of the frames that have each dimension."""
        return np.trace(normal, axis1=1, axis2=2) / len(self.declaration.shape)

    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        (kernel, places), out = self._kernel(rows), np.empty((len(data.values), len(rows)))
        kernel.score(Pieces.of(data), places[None], out)
        return out

    def rough_log_prob(self, value: np.ndarray, states: Mapping[int, np.ndarray]) -> np.ndarray | None:
        """What the other parents add is taken for Gaussian noise, with the mean and covariance of their terms."""
        present = ~np.isnan(value)
        if not present.any():
            return None
        whitening, centre, tables = self._whitened(tuple(states), present.tobytes())
        residuals = (value[present] - centre) @ whitening
        for axis, own in states.items():
            residuals = residuals - tables[axis].take(own, axis=0)
        return -0.5 * np.einsum("rd,rd->r", residuals, residuals)

    @cached_property
    def _whitened(self) -> Callable[[tuple[int, ...], bytes], tuple[np.ndarray, np.ndarray, list[np.ndarray]]]:
        """For some known parents and present dimensions: the matrix that whitens the rest, its mean, and each parent's
        whitened terms."""
        means, noise, edges = self.arrays["means"], self.arrays["variances"], np.cumsum(self.declaration.shape)[:-1]

        @lru_cache(256)
        def whitened(known: tuple[int, ...], flags: bytes) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
            present = np.frombuffer(flags, dtype=bool)
            tables = np.split(means[:, present], edges)
            others = [table for axis, table in enumerate(tables) if axis not in known]
            spread = np.vstack([(table - table.mean(axis=0)) / np.sqrt(len(table)) for table in others])
            variances, axes = np.linalg.eigh(spread.T @ spread + np.diag(noise[present]))
            whitening = axes / np.sqrt(np.maximum(variances, noise.min()))
            return (
                whitening,
                np.sum([table.mean(axis=0) for table in others], axis=0),
                [table @ whitening for table in tables],
            )

        return whitened

    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> Sums:
        kernel, places = self._kernel(rows)
        sums = kernel.statistics(Pieces.of(data), places[None], posteriors)[1][places]
        present, first, second = sums.swapaxes(0, 1)
        design = np.zeros((len(rows), len(self.arrays["means"])))
        np.put_along_axis(design, np.column_stack(self._effects(rows)), 1, axis=1)
        if np.isnan(data.values).any():
            normal = np.stack([(design.T * weight) @ design for weight in present.T])
        else:
            normal = np.stack([(design.T * present[:, 0]) @ design] * present.shape[1])
        return Sums(normal, design.T @ first, second.sum(axis=0))

    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(self._means(rows), np.sqrt(self.arrays["variances"]))

    def imagined(self, centre: Self) -> Sums:
        """Over all rows, each parent has each of its states equally often, and the parents are independent."""
        shape, rows, means = self.declaration.shape, float(self.declaration.rows), self.arrays["means"]
        parent, shares = np.repeat(np.arange(len(shape)), shape), np.repeat(1 / np.array(shape), shape)
        pairs = np.where(parent[:, None] == parent, np.diag(shares), np.outer(shares, shares))
        sums = Sums(np.stack([pairs] * means.shape[1]), np.zeros_like(means), centre.arrays["variances"])
        return self.recentred(rows * sums, centre)

    def recentred(self, statistics: Sums, before: Self) -> Sums:
        normal, targets, second = statistics
        offset = before.arrays["means"] - self.arrays["means"]
        moved = np.einsum("def,fd->ed", normal, offset)
        return Sums(normal, targets + moved, second + (offset * (2 * targets + moved)).sum(axis=0))

    def row_shape(self, name: str) -> tuple[int, ...]:
        return (sum(self.declaration.shape), self.dim or 1) if name == "means" else (self.dim or 1,)

    def free_in_row(self, name: str) -> int:
        """A constant can move between the parents without changing any mean."""
        shape = self.declaration.shape
        return (sum(shape) - len(shape) + 1 if name == "means" else 1) * (self.dim or 0)

    def expected_log_prob(self, statistics: Sums) -> float:
        normal, _, second = statistics
        variances = self.arrays["variances"]
        return -0.5 * float((self._frames(normal) * np.log(variances) + second / variances).sum())

    def check(self) -> None:
        if "means" in self.arrays and len(self.arrays["means"]) != sum(self.declaration.shape):
            raise DbnavError(f"node '{self.declaration.node}' needs a mean for each state of each parent")

    def free_parameters(self) -> int:
        return self.free_in_row("means") + self.free_in_row("variances")


def _read_means(declaration: Declaration) -> np.ndarray:
    """From a table for each parent, or from those tables one below the other, as `model.parameters` has them."""
    entry, shape = declaration.settings["means"], declaration.shape
    parts = entry.items()
    if len(parts) == sum(shape):
        parts, shape = [entry], (sum(shape),)
    if len(parts) != len(shape):
        raise declaration.error(f"`means` needs one table for each of the {len(shape)} parents", key="means")
    dim = declaration.dim or max(1, declaration.numbers(parts[0]).size // shape[0])
    plain = declaration.without_parents()
    return np.concatenate([plain.array(part, size, dim)[0] for part, size in zip(parts, shape, strict=True)])
