"""What every distribution provides to inference, sampling and learning."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from dbnav.cpds.data import Data, Pieces, Prior, too_large
from dbnav.cpds.domains import Fractions, Positives, Probabilities, Reals
from dbnav.cpds.moments import standardised
from dbnav.errors import DbnavError
from dbnav.language import forms
from dbnav.language.declaration import Declaration
from dbnav.language.forms import Setting
from dbnav.language.source import Entry
from dbnav.support.kmeans import kmeans

RELATIVE_STEP = 1e-5
MAX_STORED = 1e250
"""Learnt numbers can be squares of the data."""
SPLIT_DEVIATIONS = 0.2
"""How far the halves of a mixture's component start from it."""


class Distribution(ABC):
    """p(node | parents), with one row per combination of the discrete parents. Instances never change.

    A subclass lists its arrays in `axes`, its other keys in `settings`, and implements the abstract methods. From the
    two lists dbnav reads and checks model files, makes the schema, and saves and edits models.
    """

    axes: Mapping[str, tuple[str, ...]]
    """Each array's axes, by the names of their sizes. `rows`, `states`, `dim` and `covariates` are the declaration's,
    and any other name must merely agree between the arrays. The first array is the one that sets the rows apart."""
    settings: ClassVar[Mapping[str, Setting] | None] = None
    """Its keys other than the arrays. If they are not stated, the schema lets any pass."""
    description: ClassVar[str] = "A distribution from an installed package."
    """What editors show for its key."""
    positive: tuple[str, ...] = ()
    """The arrays whose numbers are above 0."""
    probabilities: tuple[str, ...] = ()
    """The arrays whose last axis sums to 1."""
    fractions: tuple[str, ...] = ()
    """The arrays whose numbers each lie between 0 and 1."""
    for_training: tuple[str, ...] = ()
    """The arrays that only guide training, such as floors. They are saved, but are no parameters."""
    derived: ClassVar[tuple[str, ...]] = ()
    """The arrays that `shaped` works out from the others."""
    discrete: ClassVar[bool] = False
    """Whether it is for a node with `states`."""
    mixes: ClassVar[bool] = True
    """Whether a continuous family takes `mixtures`."""
    takes_covariates: ClassVar[bool] = False
    """Whether it can have continuous parents."""
    solves_constraints: bool = False
    """Whether `update` keeps the declaration's `held` and `shared` arrays so. If not, dbnav finds the M step by
    Newton's method on `expected_log_prob`."""
    rules_out_invalid: bool = False
    """Whether `invalid` values make a likelihood absurdly low, so that only then need they be searched for."""

    def __init__(self, declaration: Declaration, **arrays: np.ndarray) -> None:
        self.declaration = declaration
        self.arrays = MappingProxyType({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        for array in self.arrays.values():
            array.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), self.declaration, **self.arrays), ()

    @classmethod
    def keys(cls) -> dict[str, Setting]:
        """All that a model file may say under its key: the arrays, and then the other settings."""
        found = {}
        for name, axes in cls.axes.items():
            if name not in cls.for_training:
                form = forms.POSITIVE if name in cls.positive else forms.NUMBERS
                form = forms.PROBABILITIES if name in (*cls.probabilities, *cls.fractions) else form
                found[name] = Setting(form, f"({', '.join(axes).replace('rows', 'parents...')})")
        return found | dict(cls.settings or {})

    @classmethod
    def form(cls, added: Mapping[str, Setting]) -> Setting:
        """For the schema: what its key takes, with the settings that dbnav has `added`."""
        if cls.settings is None:
            return Setting(forms.one_of(forms.keys({**cls.keys(), **added}, closed=False), {}), cls.description)
        return Setting(forms.keys({**cls.keys(), **added}), cls.description)

    @classmethod
    def declare(cls, declaration: Declaration) -> "Distribution":
        """Check the file's settings, and keep the numbers that it gives."""
        declaration.allow(*cls.keys())
        sizes = _sizes(declaration) | {"dim": cls.given_dim(declaration)}
        declaration.limit_size(max(math.prod(sizes.get(axis, 1) for axis in own[1:]) for own in cls.axes.values()))
        return cls(declaration, **cls.given_arrays(declaration))

    @classmethod
    def given_dim(cls, declaration: Declaration) -> int:
        """The node's `dim`, or else that of the file's numbers, or else 1."""
        if declaration.dim:
            return declaration.dim
        for name, axes in cls.axes.items():
            if axes == ("rows", "dim") and name in declaration.settings:
                return max(1, declaration.numbers(declaration.settings[name]).size // declaration.rows)
        return 1

    @classmethod
    def given_arrays(cls, declaration: Declaration) -> dict[str, np.ndarray]:
        """Those of its arrays that the file gives, checked."""
        sizes, arrays = _sizes(declaration) | {"dim": cls.given_dim(declaration)}, {}
        for name, axes in cls.axes.items():
            if name not in declaration.settings:
                continue
            entry, own = declaration.settings[name], [sizes[axis] for axis in axes if axis != "rows"]
            once = name in declaration.shared | declaration.held and declaration.numbers(entry).size == math.prod(own)
            reader = declaration.without_parents() if once or "rows" not in axes else declaration
            if name in cls.probabilities:
                array = reader.probabilities(entry, *own)
            else:
                array = reader.array(entry, *own, positive=name in cls.positive)
            if name in cls.fractions and ((array < 0) | (array > 1)).any():
                raise entry.error("every number must lie between 0 and 1")
            arrays[name] = np.broadcast_to(array, (declaration.rows, *own)) if "rows" in axes else array[0]
        return arrays

    def check(self) -> None:  # noqa: B027 (most families have nothing to add)
        """Refuse numbers that have the right shapes and signs, but are no distribution."""

    @abstractmethod
    def prepare(self, data: Data) -> Self:
        """Fill in the arrays that are still missing, alike in every row, to suit the training data."""

    @abstractmethod
    def log_prob(self, data: Data, rows: np.ndarray) -> np.ndarray:
        """(frames, len(rows)) log p(value | row, covariates); 0 where the value is missing."""

    @abstractmethod
    def statistics(self, data: Data, rows: np.ndarray, posteriors: np.ndarray) -> Any:
        """What `maximise` needs, given (frames, len(rows)) weights for distinct `rows`. Results must add with `+`."""

    @abstractmethod
    def maximise(self, statistics: Any) -> Self:
        """The parameters that fit the statistics best, or at least no worse than the present ones."""

    @abstractmethod
    def sample(self, rows: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(len(rows), dim) values, one from each row."""

    @abstractmethod
    def free_parameters(self) -> int:
        """How many numbers training can choose independently."""

    def holding(self, **arrays: np.ndarray) -> Self:
        """The same distribution with only these arrays."""
        return type(self)(self.declaration, **arrays)

    def replace(self, **arrays: np.ndarray) -> Self:
        """The same distribution with these arrays changed or added."""
        return self.holding(**{**self.arrays, **arrays})

    def by_row(self, name: str) -> bool:
        """Whether an array has its own numbers for each row."""
        return self.axes[name][:1] == ("rows",)

    def in_words(self) -> str:
        """What `explain` calls it."""
        return f"the distribution `{self.declaration.kind}`"

    @property
    def open(self) -> bool:
        """Whether training has to find it a start."""
        return not self.arrays

    @property
    def ready(self) -> bool:
        """Whether it has all the numbers that inference needs."""
        if not self.for_training:
            return self.prepared
        return self.arrays.keys() >= self.axes.keys() & set(self.parameter_names())

    @property
    def prepared(self) -> bool:
        """Whether it also has those that only training needs."""
        return self.arrays.keys() >= self.axes.keys()

    @cached_property
    def dim(self) -> int | None:
        """The number of values in a frame, if that is known yet."""
        for name, array in self.arrays.items():
            if "dim" in self.axes[name]:
                return int(array.shape[self.axes[name].index("dim")])
        return self.declaration.dim

    @cached_property
    def variety(self) -> Hashable:
        """Equal for distributions that accept the same values, and that inference treats alike."""
        return type(self), self.dim, *self.parameter_names()

    def expecting(self, frames: float) -> Self:
        """The prepared distribution, told how many of the frames its rules cover. A weak prior may depend on that."""
        return self

    def invalid(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        """Which values cannot be observations at all, and what is expected instead."""
        return too_large(values)

    def scatter(self, data: Data, rng: np.random.Generator) -> Self:
        """A start in which the rows differ: by default, each is fitted to one k-means cluster of the data."""
        count = self.declaration.rows
        seen = np.flatnonzero(~np.isnan(data.values).all(axis=1))
        chosen = rng.permutation(seen)[: max(5000, 30 * count)]
        if not 1 < count <= len(chosen):
            return self
        data = Data(data.values[chosen], data.covariates[chosen])
        points = np.nan_to_num(standardised(data.values))
        labels = kmeans(points, count, rng, tries=2)
        members = (labels[:, None] == np.arange(count)).astype(float)
        return self.update(self.statistics(data, np.arange(count), members), None)

    def grow(self) -> Self | None:
        """A larger form of a distribution that starts small, such as a mixture with one more component."""
        return None

    def halves(self) -> tuple[Self, Self]:
        """For mixtures: two distributions that lie a little to either side of this one, in every row."""
        name = self.parameter_names()[0]
        array = self.arrays[name]
        if name in self.positive:
            lower, upper = array * np.exp(-SPLIT_DEVIATIONS), array * np.exp(SPLIT_DEVIATIONS)
        else:
            rows = np.repeat(np.arange(self.declaration.rows), 32)
            drawn = self.sample(rows, np.zeros((len(rows), self.declaration.covariate_dim)), np.random.default_rng(0))
            deviations = drawn.reshape(self.declaration.rows, -1, drawn.shape[1]).std(axis=1).mean(axis=1)
            step = SPLIT_DEVIATIONS * deviations.reshape(-1, *[1] * (array.ndim - 1))
            lower, upper = array - step, array + step
        return self.replace(**{name: lower}), self.replace(**{name: upper})

    def rough_log_prob(self, value: np.ndarray, states: Mapping[int, np.ndarray]) -> np.ndarray | None:
        """A guess at log p(one frame's value | some of the discrete parents), up to a constant; None if it has none.

        `states` has those parents' states, by their positions. The sparse frontier prunes by it until all are known.
        """
        return None

    def mixture_kernel(self, log_weights: np.ndarray) -> Any:
        """A faster way to score and count mixtures of its rows, like `diagonal_gaussian.Kernel`, or None."""
        return None

    def unvisited(self, statistics: Any) -> np.ndarray:
        """The rows that the statistics say nothing about."""
        return np.empty(0, dtype=int)

    @property
    def takes_priors(self) -> bool:
        """Whether `prior` and `adapt` work: it gives `imagined`, or an `update` of its own."""
        family = type(self)
        return family.imagined is not Distribution.imagined or family.update is not Distribution.update

    def update(self, statistics: Any, prior: Prior | None) -> Self:
        """The M step. Without a `prior` the family's weak one applies, unless the file says `prior: 0`.

        Unless it `solves_constraints`, it leaves the fixed and the shared arrays as they are, for `joint` to train.
        """
        if prior is not None:
            found = self.maximise(statistics + self._imagined_by(prior))
        elif self.declaration.weak_prior:
            found = self.maximise_with_weak_prior(statistics)
        else:
            found = self.maximise(statistics)
        return found if self.solves_constraints else found.with_constraints_of(self)

    def with_constraints_of(self, before: Self) -> Self:
        """Itself, but with the numbers that `before` has in the arrays that the file fixes or shares."""
        names = before.arrays.keys() & (self.declaration.held | self.declaration.shared)
        return self.replace(**{name: before.arrays[name] for name in names}) if names else self

    def maximise_with_weak_prior(self, statistics: Any) -> Self:
        """A family that has a weak prior gives this and `log_weak_prior`."""
        return self.maximise(statistics)

    def log_weak_prior(self) -> float:
        """The term that `maximise_with_weak_prior` adds to the log-likelihood."""
        return 0.0

    def log_prior(self, prior: Prior | None) -> float:
        """The term that `update` adds to the log-likelihood: 0 at the prior's centre, and negative elsewhere."""
        if prior is None:
            return self.log_weak_prior() if self.declaration.weak_prior else 0.0
        here, there = (each.expected_log_prob(each._imagined_by(prior)) for each in (self, prior.centre))
        return here - there

    def _imagined_by(self, prior: Prior) -> Any:
        """The statistics of all the prior's observations."""
        imagined = prior.strength * self.imagined(prior.centre)
        if prior.shares is None:
            return imagined
        if isinstance(imagined, np.ndarray) and imagined.shape[:1] == prior.shares.shape:
            return (imagined.T * prior.shares).T
        return float(prior.shares.mean()) * imagined  # The rows cannot be told apart in statistics of another form.

    def imagined(self, centre: Self) -> Any:
        """For priors: the expected statistics of one observation per row drawn from `centre`."""
        raise NotImplementedError

    def expected_log_prob(self, statistics: Any) -> float:
        """For priors and constraints: the log-likelihood, up to a constant, of data that have these statistics."""
        raise NotImplementedError

    @property
    def takes_constraints(self) -> bool:
        """Whether lists under `fixed` and `shared`, and formulas, work: it gives `expected_log_prob`."""
        return type(self).expected_log_prob is not Distribution.expected_log_prob

    def derivative(self, statistics: Any, name: str) -> np.ndarray:
        """The gradient of `expected_log_prob` in one array. By default it comes from central differences."""
        array, found = self.arrays[name].astype(float), np.zeros(self.arrays[name].shape)
        is_scale = name in (*self.positive, *self.probabilities, *self.fractions)
        for index in np.ndindex(array.shape):
            step = RELATIVE_STEP * (array[index] if is_scale else max(abs(array[index]), np.abs(array).mean(), 1e-3))
            for sign in (1, -1) if step else ():
                changed = array.copy()
                changed[index] += sign * step
                moved = self.replace(**{name: changed})
                found[index] += sign * moved.expected_log_prob(moved.recentred(statistics, self)) / (2 * step)
        return found

    def recentred(self, statistics: Any, before: Self) -> Any:
        """Statistics that `before` gathered, as this distribution would have them. Most do not depend on that."""
        return statistics

    def trained_arrays(self) -> list[str]:
        """The parameters that training chooses itself."""
        if self.declaration.fixed:
            return []
        return [name for name in self.parameter_names() if name in self.axes and name not in self.declaration.not_free]

    def domain(self, name: str) -> Reals | None:
        """The set in which an array lies, or None if it has no place among a model's `FreeNumbers`."""
        array = self.arrays[name]
        if name in self.probabilities:
            return Probabilities(array)
        if name in self.fractions:
            return Fractions(array)
        return Positives(array) if name in self.positive else Reals(array)

    def equal_axes(self, name: str) -> tuple[int, ...]:
        """The axes along which an array's numbers must be equal."""
        return (0,) if name in self.declaration.shared and self.by_row(name) else ()

    def within_limits(self, before: Self) -> Self:
        """The nearest distribution that a step of training from `before` could reach."""
        return self

    def row_shape(self, name: str) -> tuple[int, ...]:
        """The shape of one row of an array."""
        sizes = {"dim": self.dim or 1} | _sizes(self.declaration)
        return tuple(sizes.get(axis, 1) for axis in self.axes[name] if axis != "rows")

    def free_in_row(self, name: str) -> int:
        """How many numbers of one row of an array can be chosen independently."""
        shape = self.row_shape(name)
        return math.prod(shape[:-1]) * (shape[-1] - 1) if name in self.probabilities else math.prod(shape)

    def trained_parameters(self) -> int:
        """`free_parameters`, less those that the file fixes or shares."""
        declared, count = self.declaration, self.free_parameters()
        for name in declared.not_free | declared.shared:
            if name in self.axes:
                reader = declared if self.by_row(name) else declared.without_parents()
                count -= (reader.rows - reader.own_rows(name)) * self.free_in_row(name)
        return max(0, count) if self.trained_arrays() else 0

    def score_sequences(self, pieces: Pieces, rows: np.ndarray, out: np.ndarray) -> None:
        """Write `log_prob` for sequences that each have their own rows."""
        if (rows == rows[0]).all():
            out[:] = self.log_prob(pieces.joined(), rows[0])
            return
        distinct, columns = np.unique(rows, return_inverse=True)
        scores = self.log_prob(pieces.joined(), distinct)
        for start, end, own in _runs(pieces.bounds, columns.reshape(rows.shape)):
            out[start:end] = scores[start:end, own]

    def scorer(self, pieces: Pieces, rows: np.ndarray, out: np.ndarray) -> Callable[[], None]:
        """`score_sequences` for an online filter, which writes each new frame into the same arrays."""
        return partial(self.score_sequences, pieces, rows, out)

    def sequence_statistics(self, pieces: Pieces, rows: np.ndarray, posteriors: np.ndarray) -> Any:
        """`statistics` for sequences that each have their own rows, some of which may repeat."""
        if (rows == rows[0]).all() and (rows[0, 1:] > rows[0, :-1]).all():
            return self.statistics(pieces.joined(), rows[0], posteriors)
        distinct, columns = np.unique(rows, return_inverse=True)
        merged = np.zeros((len(posteriors), len(distinct)))
        for start, end, own in _runs(pieces.bounds, columns.reshape(rows.shape)):
            if len(set(own.tolist())) == len(own):
                merged[start:end, own] = posteriors[start:end]
            else:
                np.add.at(merged[start:end].T, own, posteriors[start:end].T)
        return self.statistics(pieces.joined(), distinct, merged)

    def parameter_names(self) -> list[str]:
        """The keys of `shaped`, once it has all its numbers."""
        return [*(name for name in self.axes if name not in self.for_training), *self.derived]

    def shaped(self) -> dict[str, np.ndarray]:
        """The parameters as a model file has them, with one axis per parent in place of the rows."""
        names = self.parameter_names()
        return {
            name: array.reshape(self.declaration.shape + array.shape[1:]) if self.by_row(name) else array
            for name, array in self.arrays.items()
            if name in names
        }

    def options(self) -> dict[str, Entry]:
        """What the file says of it, apart from its numbers."""
        numbers = (*self.shaped(), *self.derived, "every_row")
        return {key: entry for key, entry in self.declaration.settings.items() if key not in numbers}

    def written(self) -> Any:
        """What its key holds in a model file that gives its present numbers."""
        options = {key: entry.plain() for key, entry in self.options().items()}
        numbers = {name: array.tolist() for name, array in self.shaped().items() if name not in self.derived}
        return options | numbers | {name: formula.entry.plain() for name, formula in self.declaration.formulas.items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        """The distribution with arrays from outside, such as a saved file's, after checking them."""
        node, sizes = self.declaration.node, _sizes(self.declaration)
        for name, array in arrays.items():
            if not self._can_hold(name, array, sizes):
                raise DbnavError(f"node '{node}' cannot have this '{name}' array, of shape {array.shape}")
        widened = {
            name: np.asarray(array, float if array.dtype.kind == "f" else np.int64) for name, array in arrays.items()
        }
        restored = self.holding(**widened)
        if not (restored.ready or arrays.keys() >= self.arrays.keys()):
            raise DbnavError(f"node '{node}' lacks some of its arrays")
        restored.check()
        return restored

    def _can_hold(self, name: str, array: np.ndarray, sizes: dict[str, int]) -> bool:
        """Whether an array fits. The sizes of axes that are met for the first time are added to `sizes`."""
        axes = self.axes.get(name, ())
        if not axes or array.ndim != len(axes) or array.dtype.kind not in "fi":
            return False
        if array.shape != tuple(map(sizes.setdefault, axes, array.shape)):
            return False
        if any(sizes[axis] == 0 and axis not in ("stored", "covariates") for axis in axes):
            return False
        return self.allows(name, np.asarray(array, float))

    def allows(self, name: str, numbers: np.ndarray) -> bool:
        """Whether these numbers are within an array's range."""
        if not -MAX_STORED <= numbers.min(initial=0) <= numbers.max(initial=0) <= MAX_STORED:
            return False
        if name in self.fractions:
            return bool(((numbers >= 0) & (numbers <= 1)).all())
        if name in self.probabilities:
            return bool((numbers >= 0).all() and np.allclose(numbers.sum(axis=-1), 1))
        if self.declaration.may_lack_noise and name not in self.for_training:
            numbers = numbers[numbers != 0]
        return name not in self.positive or bool((numbers >= 1e-300).all())


def _sizes(declaration: Declaration) -> dict[str, int]:
    """The sizes of the axes that a declaration fixes."""
    covariates = declaration.covariate_dim
    sizes = {"rows": declaration.rows, "covariates": covariates, "regressors": covariates + 1}
    if declaration.states is not None:
        sizes["states"] = len(declaration.states)
    elif declaration.dim:
        sizes["dim"] = declaration.dim
    return sizes


def _runs(bounds: np.ndarray, rows: np.ndarray) -> list[tuple[int, int, np.ndarray]]:
    """(first frame, end frame, rows) for each run of neighbouring sequences that have the same rows."""
    starts = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)])
    return list(zip(bounds[starts], bounds[np.r_[starts[1:], len(rows)]], rows[starts], strict=True))
