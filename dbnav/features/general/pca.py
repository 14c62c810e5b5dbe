"""Principal component analysis."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.plugin import REQUIRED, Clip, Example, Feature, FittedPlugin, Layout, setting
from dbnav.media.spool import blocks

_WIDEST_INPUT = 5000
_WIDEST_WHOLLY_SOLVED = 1000
_FRAMES_AT_ONCE = 512


@dataclass(frozen=True)
class Pca(FittedPlugin):
    """The input's coordinates along the directions in which the training frames vary most.

    components: how many to keep.
    """

    inputs = (REQUIRED,)
    keep = "memory"
    components: int = setting(at_least=1, at_most=500)

    def fit(self, examples: Iterable[Example]) -> dict[str, np.ndarray]:
        """One pass that keeps only sums, so memory does not grow with the corpus. Incomplete frames are left out."""
        count = 0
        origin = total = scatter = np.empty(0)
        for clip, (feature,) in examples:
            for block in blocks(feature.values, _FRAMES_AT_ONCE):
                values = block.reshape(len(block), -1).astype(np.float64)
                if not len(values := values[~np.isnan(values).any(axis=1)]):
                    continue
                if not count:
                    self._check_width(dim := values.shape[1])
                    # Sums are taken about the first frame, so that a large mean does not cancel the variance.
                    origin, total, scatter = values[0].copy(), np.zeros(dim), np.zeros((dim, dim))
                self.check_dim(clip, feature, len(origin))
                values -= origin
                count, total = count + len(values), total + values.sum(axis=0)
                scatter += values.T @ values
        if count <= self.components:
            raise DbnavError(f"pca: {self.components} components need more than the {count} complete training frames.")
        axes = _leading_axes(scatter - np.outer(total, total / count), self.components)
        return {"mean": origin + total / count, "axes": axes * axis_signs(axes)}

    def layout(self) -> Layout:
        return {"mean": (float, "dim"), "axes": (float, "dim", self.components)}

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        self.check_dim(clip, inputs[0], len(self.learnt["mean"]))
        return Feature((inputs[0].matrix - self.learnt["mean"]) @ self.learnt["axes"], inputs[0].times)

    def _check_width(self, dim: int) -> None:
        if dim < self.components:
            raise DbnavError(f"pca: {self.components} components were asked of an input with {dim} values a frame.")
        if dim > _WIDEST_INPUT:
            raise DbnavError(f"pca: the input has {dim} values a frame, and the limit is {_WIDEST_INPUT}.")


def axis_signs(axes: np.ndarray) -> np.ndarray:
    """(count,) the sign of each column's largest entry. An axis has no sign of its own, and LAPACKs differ."""
    return np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


def _leading_axes(scatter: np.ndarray, count: int) -> np.ndarray:
    """(dim, count) eigenvectors, strongest first. To find all of a picture's would take seconds, deaf to Ctrl-C."""
    if len(scatter) <= _WIDEST_WHOLLY_SOLVED:
        return np.linalg.eigh(scatter)[1][:, ::-1][:, :count]
    if not (size := np.abs(scatter).max()):
        return np.eye(len(scatter), count)
    from scipy.sparse.linalg import eigsh

    start = np.random.default_rng(0).standard_normal(len(scatter))
    return eigsh(scatter / size, count, which="LA", v0=start)[1][:, ::-1]
