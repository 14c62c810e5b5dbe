"""A scikit-learn classifier of whole sequences."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from dbnav.engine.evidence import SequenceError, renumbered
from dbnav.engine.options import Settings
from dbnav.errors import DbnavError
from dbnav.model import Model, load, score_models
from dbnav.model.discrimination import discriminate_classes
from dbnav.model.loading import source_of
from dbnav.model.model import TOLERANCE

_CONSTANT = "constants__"


class InvalidInput(DbnavError, ValueError):
    """scikit-learn's rules want a `ValueError` for bad data or parameters."""


@contextmanager
def _as_invalid_input(kind: type[Exception] = DbnavError) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise InvalidInput(str(error)) from error


class SequenceClassifier(ClassifierMixin, BaseEstimator):
    """Trains one copy of `model` for each class, and picks the class with the highest posterior probability.

    `model` is a `Model`, or anything that `dbnav.load` takes. A search sets a constant as `constants__NAME`. Each
    sample of X is a dictionary of one sequence's nodes and inputs or, if the model observes one node, that node's
    array. After `fit`, `models_`, `n_iter_` and `class_prior_` follow the order of `classes_`.

    If it is `discriminative`, the models are then trained together, to make each sequence's own class more probable.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str] | Mapping[str, Any],
        constants: Mapping[str, Any] | None = None,
        *,
        max_iter: int = 500,
        tolerance: float = TOLERANCE,
        restarts: int = 1,
        discriminative: bool = False,
        inference: str = "auto",
        workers: int | None = 1,
        random_state: Any = 0,
    ) -> None:
        self.model, self.constants = model, constants
        self.max_iter, self.tolerance, self.restarts = max_iter, tolerance, restarts
        self.discriminative = discriminative
        self.inference, self.workers, self.random_state = inference, workers, random_state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        constants = self.constants if deep and isinstance(self.constants, Mapping) else {}
        return {**super().get_params(deep), **{_CONSTANT + name: value for name, value in constants.items()}}

    def set_params(self, **params: Any) -> Self:
        constants = {key.removeprefix(_CONSTANT): params.pop(key) for key in list(params) if key.startswith(_CONSTANT)}
        super().set_params(**params)
        if constants:
            self.constants = {**(self.constants or {}), **constants}
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = tags.input_tags.dict = True
        return tags

    @_as_invalid_input()
    def fit(self, X: Sequence[Any], y: Any) -> Self:
        with _as_invalid_input(ValueError):
            y = column_or_1d(y, warn=True)
            check_classification_targets(y)
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        start = self._start()
        frames, inputs = _split(start, X)
        if len(frames) != len(y) or not len(y):
            raise DbnavError(f"there are {len(frames)} sequences and {len(y)} labels; each sequence needs one")
        classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        models = []
        for members in (np.flatnonzero(codes == code).tolist() for code in range(len(counts))):
            with renumbered(members):
                models.append(
                    start.fit(
                        [frames[member] for member in members],
                        [inputs[member] for member in members],
                        max_iter=self.max_iter,
                        tolerance=self.tolerance,
                        restarts=self.restarts,
                        seed=seed,
                        **self._settings(),
                    )
                )
        if self.discriminative and len(models) > 1:
            models = discriminate_classes(models, frames, codes, inputs, **self._settings())
        self.classes_, self.models_, self.class_prior_ = classes, models, counts / len(y)
        self.n_iter_ = np.array([max(0, len(model.history.objective) - 1) for model in models])
        return self

    @_as_invalid_input()
    def predict_joint_log_proba(self, X: Sequence[Any]) -> np.ndarray:
        """(sequences, classes) log p(sequence, class)"""
        check_is_fitted(self, "models_")
        return score_models(self.models_, *_split(self.models_[0], X), **self._settings()) + np.log(self.class_prior_)

    @_as_invalid_input()
    def predict_log_proba(self, X: Sequence[Any]) -> np.ndarray:
        joint = self.predict_joint_log_proba(X)
        impossible = np.isneginf(joint).all(axis=1)
        if impossible.any():
            cause = "it is impossible in every class. A `prior` on a table keeps what training never saw possible."
            raise SequenceError(int(impossible.argmax()), cause)
        return log_softmax(joint, axis=1)

    def predict_proba(self, X: Sequence[Any]) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Sequence[Any]) -> np.ndarray:
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _start(self) -> Model:
        if not isinstance(self.model, Model):
            return load(self.model, self.constants)
        if self.constants and self.model.history.stopped:
            raise DbnavError(f"model '{self.model.name}' is trained, so its constants cannot be changed")
        return load(source_of(self.model), self.constants) if self.constants else self.model

    def _settings(self) -> Settings:
        return {"inference": self.inference, "workers": self.workers}


def _split(model: Model, samples: Any) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Each sample's frames, and its inputs."""
    if issparse(samples) or (hasattr(samples, "keys") and not hasattr(samples, "dtype")):
        raise DbnavError("X must be a list with one entry for each sequence, not a table, dictionary or sparse array")
    samples = np.asarray(samples) if hasattr(samples, "__array__") else samples
    observed = [name for name, node in model.graph.nodes.items() if node.observed]
    frames, inputs = [], []
    for number, sample in enumerate(samples):
        if not hasattr(sample, "keys") or hasattr(sample, "dtype"):
            if len(observed) != 1:
                cause = f"the model observes {len(observed)} nodes, so a sequence must be a dictionary by node name"
                raise SequenceError(number, cause)
            sample = {observed[0]: sample}
        frames.append({name: values for name, values in sample.items() if name not in model.graph.inputs})
        inputs.append({name: values for name, values in sample.items() if name in model.graph.inputs})
    return frames, inputs
