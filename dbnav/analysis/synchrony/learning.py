"""Learning a synchrony map from clips of talking faces, with no labels and no knowledge of their offsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.joint import cues
from dbnav.features.joint.lags import NEAR_S, lag_curve
from dbnav.features.joint.learnt_map import (
    COMPONENTS,
    FACE_MEASURES,
    FALSE_ALARMS,
    Signal,
    SynchronyMap,
    Weights,
    project,
)
from dbnav.features.joint.measures import (
    SCALES_S,
    SHAPE_MEASURES,
    STEP_S,
    Changes,
    face_changes,
    face_measures,
    sound_changes,
)
from dbnav.features.joint.regression import whitening
from dbnav.features.plugin import Clip, Feature

ROUNDS = 3
FOLDS = 4
FEWEST_CLIPS, FEWEST_SECONDS = 8, 60
LEAST_ANSWERED = 0.2
FACE_RIDGE, SOUND_RIDGE = 0.3, 0.2
WRONG_TRACKS = 4000
LOWEST_THRESHOLD = 3.2
"""About what a large set of clips needs for `FALSE_ALARMS`. A few clips may happen to suggest less."""

_NEAR_LAGS_S = STEP_S * np.arange(-round(NEAR_S / STEP_S), round(NEAR_S / STEP_S) + 1)


@dataclass(frozen=True, eq=False)
class Example:
    """One clip. `opening` is how the mouth's opening goes with loudness, at each near lag."""

    person: str
    face: Changes
    sound: Changes
    opening: np.ndarray

    @classmethod
    def of(cls, person: str, clip: Clip, landmarks: Feature) -> "Example":
        mouth, heard = cues.mouth_cues(clip, landmarks), cues.sound_cues(clip)
        products = [(mouth.values * cues.resample(heard, mouth.times + lag_s)).mean() for lag_s in _NEAR_LAGS_S]
        return cls(person, face_changes(face_measures(clip, landmarks)), sound_changes(clip), np.array(products))


@dataclass(frozen=True)
class Learnt:
    """A map, and what cross-validation says of it.

    answered: the share of held-out clips that pass the threshold.
    folds_by: what was held out: "person", or "clip" if there are too few people.
    notes:    the clips that were left out, and why.
    """

    map: SynchronyMap
    clips: int
    seconds: float
    answered: float
    folds_by: str
    notes: tuple[str, ...] = ()

    def summary(self) -> dict[str, Any]:
        """All but the weights, ready for JSON."""
        names = ("clips", "seconds", "answered", "folds_by", "notes")
        return {name: getattr(self, name) for name in names} | {"threshold": self.map.threshold}


def learn_from(examples: Sequence[Example]) -> Learnt:
    """Fit the weights to all the examples, and set the threshold on people that the weights of a fold never saw."""
    seconds = STEP_S * float(sum(each.face.presence.sum() for each in examples))
    if len(examples) < FEWEST_CLIPS or seconds < FEWEST_SECONDS:
        raise DbnavError(
            f"a synchrony map needs at least {FEWEST_CLIPS} clips and {FEWEST_SECONDS} s of a talking face, and there "
            f"are {len(examples)} with {seconds:.0f} s."
        )
    folds, folds_by = np.unique([each.person for each in examples], return_inverse=True)[1] % FOLDS, "person"
    if folds.max() == 0 or np.bincount(folds).min() < 2:  # a fold needs two clips, to swap their sounds
        folds, folds_by = np.arange(len(examples)) % FOLDS, "clip"
    own: list[tuple[Changes, float]] = []
    wrong: list[float] = []
    for fold in range(folds.max() + 1):
        training = [each for each, its in zip(examples, folds, strict=True) if its != fold]
        held_out = [each for each, its in zip(examples, folds, strict=True) if its == fold]
        trial = SynchronyMap(fit_weights(training), threshold=0)
        pairs = [trial.signals(each.face, each.sound) for each in held_out]
        own += [(each.face, lag_curve(*pair).strength) for each, pair in zip(held_out, pairs, strict=True)]
        wrong += _with_wrong_tracks(pairs)
    threshold = max(LOWEST_THRESHOLD, float(np.quantile(wrong, 1 - FALSE_ALARMS)))
    learnt = SynchronyMap(fit_weights(examples), threshold)
    answered = float(np.mean([strength >= learnt.threshold_for(face) for face, strength in own]))
    if answered < LEAST_ANSWERED:
        raise DbnavError(
            f"no link between the faces and the sound was found: {answered:.0%} of held-out clips get an offset. Each "
            "clip needs its own sound, within half a second, and none may be a copy of another."
        )
    return Learnt(learnt, len(examples), seconds, answered, folds_by)


def fit_weights(examples: Sequence[Example]) -> dict[str, Weights]:
    """Canonical correlation analysis, in turn with a new estimate of each clip's own offset.

    That alone would fix the offsets only relative to each other. Their zero is where, over all the clips, the mouth's
    opening goes best with loudness. So the clips may all be late, as one camera's often are.
    """
    lags_s = _anchored(examples, np.zeros(len(examples)))
    for _ in range(ROUNDS):
        weights = _canonical(examples, lags_s, SHAPE_MEASURES)
        lags_s = _anchored(examples, np.array([_near_lag_s(each, weights) for each in examples]))
    return {name: _canonical(examples, lags_s, count) for name, count in FACE_MEASURES.items()}


def _with_wrong_tracks(pairs: Sequence[tuple[Signal, Signal]]) -> list[float]:
    """The strength of each face's best lag with the sounds of some of the other clips."""
    turns = min(len(pairs) - 1, max(1, WRONG_TRACKS // FOLDS // len(pairs)))
    return [
        lag_curve(face, pairs[index - turn][1]).strength
        for turn in range(1, turns + 1)
        for index, (face, _) in enumerate(pairs)
    ]


def _near_lag_s(example: Example, weights: Weights) -> float:
    curve = lag_curve(project(example.face, weights.face), project(example.sound, weights.sound))
    return float(_NEAR_LAGS_S[np.interp(_NEAR_LAGS_S, curve.lags_s, curve.z, left=0, right=0).argmax()])


def _anchored(examples: Sequence[Example], lags_s: np.ndarray) -> np.ndarray:
    """The lags, all moved alike to where opening and loudness agree best."""
    shifts_s = np.arange(-NEAR_S, NEAR_S, 0.005)
    curves = [
        np.interp(lag_s + shifts_s, _NEAR_LAGS_S, each.opening, left=0, right=0)
        for each, lag_s in zip(examples, lags_s, strict=True)
    ]
    return lags_s + shifts_s[np.sum(curves, axis=0).argmax()]


def _canonical(examples: Sequence[Example], lags_s: np.ndarray, face_measures: int) -> Weights:
    """For each time scale, the pairs of directions that correlate most, each scaled by its correlation."""
    faces, sounds = [], []
    for scale in range(len(SCALES_S)):
        rows = (_paired(each, lag_s, scale, face_measures) for each, lag_s in zip(examples, lags_s, strict=True))
        products = np.sum([each.T @ each for each in rows], axis=0, dtype=float)
        width = 2 * face_measures
        face, sound, cross = products[:width, :width], products[width:, width:], products[:width, width:]
        to_face = whitening(face, FACE_RIDGE * face.diagonal().mean())
        to_sound = whitening(sound, SOUND_RIDGE * sound.diagonal().mean())
        left, correlations, right = np.linalg.svd(to_face @ cross @ to_sound.T, full_matrices=False)
        faces.append(_scaled(to_face.T @ left, face, correlations))
        sounds.append(_scaled(to_sound.T @ right.T, sound, correlations))
    return Weights(np.array(faces), np.array(sounds))


def _scaled(axes: np.ndarray, products: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """(measures, 2, COMPONENTS): the first axes, with deviations in proportion to their correlations."""
    axes, sizes = axes[:, :COMPONENTS], correlations[:COMPONENTS]
    variances = (axes * (products @ axes)).sum(axis=0) / products.diagonal().mean()
    return (axes * sizes / np.sqrt(np.maximum(variances, 1e-12))).reshape(-1, 2, COMPONENTS)


def _paired(example: Example, lag_s: float, scale: int, face_measures: int) -> np.ndarray:
    """(steps, face and sound values) where both exist, with the sound brought forward by `lag_s`."""
    seen, heard = example.face.values[:, scale, :face_measures], example.sound.values[:, scale]
    seen = np.pad(seen, ((0, 0), (0, face_measures - seen.shape[1]), (0, 0)))  # a clip may have no pictures
    places = np.arange(len(seen)) + round((example.face.start_s + lag_s - example.sound.start_s) / STEP_S)
    kept = (places >= 0) & (places < len(heard)) & (example.face.presence > 0)
    return np.hstack([seen.reshape(len(seen), -1)[kept], heard.reshape(len(heard), -1)[places[kept]]])
