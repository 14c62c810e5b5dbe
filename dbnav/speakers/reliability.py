"""How far to trust each stream of a recording, judged from the recording alone.

A stream's fit is its mean log-likelihood a frame under a mixture of all speakers. Held-out training recordings give the
usual fit and its deviation. A stream that fits much worse, as in a noise that training never saw, loses weight.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dbnav.cpds import Data
from dbnav.cpds.moments import moments
from dbnav.model import Model
from dbnav.recordings.feeding import Fed
from dbnav.speakers.mixture import mixture_for, started

TOLERATED_DEVIATIONS = 1.5
DEVIATIONS_PER_E = 2.0
"""Beyond the tolerated misfit, the weight falls by a factor of e for this many deviations."""
LEAST_DEVIATION = 1.0
"""Nats. A few held-out recordings can agree by chance."""
HELD_OUT_SHARE, LEAST_HELD_OUT = 0.25, 3
MIXTURE_STEPS, MIXTURE_FRAMES = 6, 100_000
FROZEN_S, FROZEN_CHANGE = 0.3, 1e-3
"""A value is frozen if for this long it changes by less than this share of its deviation from frame to frame."""

Frames = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Reliability:
    mixture: Model
    usual: Mapping[str, np.ndarray]
    """For each stream, the mean and the deviation of its fit. A stream with too few recordings to tell is left out."""

    @classmethod
    def fit(cls, model: Model, fed: Fed, originals: int, seed: int) -> "Reliability":
        """`fed` holds `originals` recordings and then their noisy copies, in the same order."""
        rng = np.random.default_rng(seed)
        held = rng.permutation(originals)[: int(HELD_OUT_SHARE * originals)]
        rest = rng.permutation(np.flatnonzero(~np.isin(np.arange(len(fed.frames)) % originals, held)))
        lengths = np.array([len(fed.times[number]) for number in rest])
        mixture = mixture_for(model)
        chosen = rest[lengths.cumsum() - lengths < MIXTURE_FRAMES]
        frames = [{name: fed.frames[number][name] for name in mixture.distributions} for number in chosen]
        mixture = started(mixture, frames, seed).fit(frames, max_iter=MIXTURE_STEPS, workers=1)
        usual = {}
        for name in mixture.distributions:
            fits = _fits(mixture, name, fed.take(held.tolist()).frames)
            if len(fits := fits[~np.isnan(fits)]) >= LEAST_HELD_OUT:
                usual[name] = np.array([fits.mean(), max(fits.std(), LEAST_DEVIATION)])
        return cls(mixture, usual)

    def weights(self, frames: Sequence[Frames], by_width: bool = False) -> dict[str, np.ndarray]:
        """For each stream, its weight in each recording: 1 for the most reliable stream, and 0 for a missing one.

        With `by_width`, each is first divided by the root of its number of features.
        """
        logs = []
        for name, distribution in self.mixture.distributions.items():
            fits = _fits(self.mixture, name, frames)
            mean, deviation = self.usual.get(name, (-np.inf, 1))
            log = np.minimum(0, (fits - mean) / deviation + TOLERATED_DEVIATIONS) / DEVIATIONS_PER_E
            logs.append(log - np.log(distribution.dim or 1) / 2 if by_width else log)
        weights = np.nan_to_num(np.exp(logs - np.fmax.reduce(logs)))
        return dict(zip(self.mixture.distributions, weights, strict=True))


def deviations(frames: Sequence[Frames], streams: Sequence[str]) -> dict[str, np.ndarray]:
    """Each stream's (dim,) standard deviations over all the frames."""
    return {name: np.sqrt(moments(np.vstack([each[name] for each in frames]))[1]) for name in streams}


def without_frozen(fed: Fed, scales: Mapping[str, np.ndarray]) -> Fed:
    """Values that stand still become missing. A frozen picture fits a silence well, so its misfit would not show it."""
    thawed = []
    for frames, times in zip(fed.frames, fed.times, strict=True):
        own = {name: _thawed(frames[name], times, scale) for name, scale in scales.items() if name in frames}
        thawed.append({**frames, **own})
    return replace(fed, frames=thawed)


def _thawed(values: np.ndarray, times: np.ndarray, scale: np.ndarray) -> np.ndarray:
    # A column that never varied in training is not frozen but constant.
    still = np.abs(np.diff(values, axis=0)) < FROZEN_CHANGE * scale
    if len(times) < 2 or still.sum(axis=0).max() * (times[-1] - times[0]) / len(still) < FROZEN_S:
        return values
    edge, now = np.zeros((1, len(scale)), dtype=bool), times[:, None]
    began = np.maximum.accumulate(np.where(np.vstack([edge, still]), -np.inf, now))
    ends = np.minimum.accumulate(np.where(np.vstack([still, edge]), np.inf, now)[::-1])[::-1]
    frozen = ends - began >= FROZEN_S
    return np.where(frozen, np.nan, values) if frozen.any() else values


def _fits(mixture: Model, name: str, frames: Sequence[Frames]) -> np.ndarray:
    """Each recording's mean log-likelihood over its fullest frames; NaN if it has nothing of the stream."""
    fits = np.full(len(frames), np.nan)
    for number, values in enumerate(each.get(name) for each in frames):
        if values is not None and (present := (~np.isnan(values)).sum(axis=1)).any():
            full = values[present == present.max()]
            scores = mixture.distributions[name].log_prob(Data(full, np.empty((len(full), 0))), np.zeros(1, np.intp))
            fits[number] = scores.mean() * values.shape[1] / present.max()
    return fits
