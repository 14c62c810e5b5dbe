"""Following the sound's source through a clip: which face agrees with it, and at which lag, from moment to moment.

This is a hidden Markov model over pieces of about a syllable. Its states are each face at each lag, and nobody. It
rarely changes state, so the lag is the clip's own constant offset, but a cut to another shot or speaker is followed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbnav.features.joint.lags import NEAR_S, chance_variance
from dbnav.features.joint.learnt_map import Signal
from dbnav.features.joint.measures import STEP_S

PIECE_STEPS = 10
PIECE_S = PIECE_STEPS * STEP_S
USUAL_CORRELATION = 0.4
LEAST_EVIDENCE = 0.2  # a piece with less has no face or no voice
CHANGE_EVERY_S = 10.0
LAG_SPREADS_S = (0.03, 0.15)
"""A lag is drawn from an even mixture of normal distributions about the clip's offset, with these deviations."""

_REACH_STEPS = round(NEAR_S / STEP_S)
_LARGEST_LOG_RATIO = 20.0


@dataclass(frozen=True, eq=False)
class Followed:
    """Values for each piece of the video.

    times:     (pieces,) the pieces' centres.
    speaking:  (pieces, faces) the probability that each face is the source of the sound.
    agreement: (pieces,) the correlation with the sound, for the face and the lag that the *other* pieces suggest. A
               piece has no say in that choice, so wrong sound averages 0 however many lags are tried.
    evidence:  (pieces,) from 0 to 1: how far there is both a face and a voice to compare.
    """

    times: np.ndarray
    speaking: np.ndarray
    agreement: np.ndarray
    evidence: np.ndarray


def follow(pairs: Sequence[tuple[Signal, Signal]], offset_s: float) -> Followed:
    """`pairs` has the (face, sound) signals of each face of one video. The lags tried lie around `offset_s`."""
    compared = [Comparison.of(face, sound, offset_s) for face, sound in pairs]
    pieces, faces = len(compared[0].products), len(pairs)
    prior = np.append(source_prior(faces), 1) / 2  # the last state is nobody
    ratios = np.column_stack([*(each.likelihood_ratios(USUAL_CORRELATION) for each in compared), np.ones(pieces)])

    before, after = _predictions(ratios, prior), _predictions(ratios[::-1], prior)[::-1]
    posterior = _normalised(before * ratios * after / prior)
    # Smoothing makes neighbouring pieces alike, so they have no say either.
    before = np.vstack([prior, _moved(before[:-1], prior)])
    after = np.vstack([_moved(after[1:], prior), prior])
    suggested = _normalised((before * after / prior)[:, :-1])
    return Followed(
        times=piece_times(pairs[0][0]),
        speaking=posterior[:, :-1].reshape(pieces, faces, -1).sum(axis=2),
        agreement=(suggested * np.hstack([each.correlations for each in compared])).sum(axis=1),
        evidence=np.max([each.evidence for each in compared], axis=0),
    )


def piece_times(face: Signal) -> np.ndarray:
    """(pieces,) the centres of the video's pieces."""
    return face.start_s + STEP_S * (np.arange(0, len(face.values), PIECE_STEPS) + (PIECE_STEPS - 1) / 2)


def source_prior(faces: int) -> np.ndarray:
    """(faces * lags,) the probability of each face at each lag, if one of them is the source of the sound."""
    lags_s = STEP_S * np.arange(-_REACH_STEPS, _REACH_STEPS + 1)
    lag_prior = sum(np.exp(-0.5 * (lags_s / spread_s) ** 2) / spread_s for spread_s in LAG_SPREADS_S)
    return np.tile(lag_prior / np.sum(lag_prior), faces) / faces


@dataclass(frozen=True, eq=False)
class Comparison:
    """One face with the sound. `products` and `lengths` are (pieces, lags): sums of u . v, and of |u| |v|."""

    products: np.ndarray
    lengths: np.ndarray
    evidence: np.ndarray
    chance_variance: float

    @classmethod
    def of(cls, face: Signal, sound: Signal, offset_s: float) -> "Comparison":
        steps = -(-len(face.values) // PIECE_STEPS) * PIECE_STEPS
        first = round((face.start_s + offset_s - sound.start_s) / STEP_S)
        seen, heard = _cut(face.values, 0, steps), _cut(sound.values, first - _REACH_STEPS, steps + 2 * _REACH_STEPS)

        def piece_sums(seen: np.ndarray, heard: np.ndarray) -> np.ndarray:
            lagged = np.lib.stride_tricks.sliding_window_view(heard, 2 * _REACH_STEPS + 1, axis=0)
            return np.einsum("td,tdl->tl", seen, lagged).reshape(-1, PIECE_STEPS, lagged.shape[2]).sum(axis=1)

        lengths = (np.linalg.norm(each, axis=1, keepdims=True) for each in (seen, heard))
        present = _cut(face.presence, 0, steps) * _cut(sound.presence, first, steps)
        evidence = present.reshape(-1, PIECE_STEPS).sum(axis=1) / _steps_in_pieces(len(face.values))
        return cls(piece_sums(seen, heard), piece_sums(*lengths), evidence, chance_variance(face, sound))

    @property
    def correlations(self) -> np.ndarray:
        """The floor keeps a pause, in which both signals are faint, near 0."""
        return self.products / (self.lengths + 0.1 * PIECE_STEPS)

    def likelihood_ratios(self, correlation: float | np.ndarray) -> np.ndarray:
        """(pieces, lags): of a sum that is normal about this correlation, against one that is normal about 0."""
        log_ratios = correlation * (self.products - correlation * self.lengths / 2) / self.chance_variance
        return np.exp(np.clip(log_ratios, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO))


def _steps_in_pieces(steps: int) -> np.ndarray:
    return np.bincount(np.arange(steps) // PIECE_STEPS)


def _cut(values: np.ndarray, first: int, count: int) -> np.ndarray:
    """`count` rows from row `first`, with 0 for those outside the array."""
    rows = np.arange(first, first + count)
    inside = (rows >= 0) & (rows < len(values))
    cut = np.zeros((count, *values.shape[1:]), values.dtype)
    cut[inside] = values[rows[inside]]
    return cut


def _predictions(ratios: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """(pieces, states): the forward algorithm's belief about each piece, from the pieces before it alone."""
    beliefs, belief = np.empty_like(ratios), prior
    for piece, ratio in enumerate(ratios):
        beliefs[piece] = belief
        belief = _moved(_normalised(belief * ratio), prior)
    return beliefs


def _moved(belief: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """One piece later: the state has stayed, or has been drawn anew."""
    change = PIECE_S / CHANGE_EVERY_S
    return (1 - change) * belief + change * prior


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)
