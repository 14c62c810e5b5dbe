"""The odds that the sound is a face's own, from moment to moment.

This is a hidden Markov model over the pieces of `following`. A state is a face, a lag, and whether the sound is its
own. The face and the lag outlive a dubbed stretch, so true sound beside one is judged at the lag that the rest of the
clip shows. The numbers were chosen on eight interviewees and the tuning half of GRID.
"""

from collections.abc import Sequence

import numpy as np

from dbnav.features.joint.following import LEAST_EVIDENCE, Comparison, source_prior
from dbnav.features.joint.speaking_face import Candidate

WITH_PICTURES, WITHOUT_PICTURES = 0.46, 0.39
"""The correlation that is expected of a face's own sound. Landmarks alone show less of what is said."""

FAINTEST_SHARE = 0.25
"""In noise, less of the voice shows: the expected correlation falls with a piece's evidence, to this share of it."""

PIECE_WEIGHT = 0.8
"""Neighbouring pieces are alike, so each counts as this much of an independent one."""

FIRST_PIECE = np.array([0.95, 0.05])
NEXT_PIECE = np.array([[0.964, 0.036], [0.05, 0.95]])
"""The probabilities of own and of other sound: at the start, and after a piece of each."""

NEW_SOURCE = 0.01  # the chance in each piece that the face and the lag are drawn anew
LARGEST_LOG_ODDS = 4.0


def own_sound_odds(faces: Sequence[Candidate], offset_s: float) -> tuple[np.ndarray, np.ndarray]:
    """For each piece: the log odds that the sound is one of the faces' own, and how far there are a face and a voice.

    The lags tried lie around `offset_s`.
    """
    compared = [Comparison.of(each.face, each.sound, offset_s) for each in faces]
    ratios = np.stack([_ratios(face, each) for face, each in zip(faces, compared, strict=True)], axis=1)
    evidence = np.column_stack([each.evidence for each in compared])
    is_seen = (evidence > LEAST_EVIDENCE)[:, :, None]
    # A face that is out of the picture would excuse any sound, so the one that is best seen stands in for it.
    best_seen = np.where(is_seen, ratios, 1)[np.arange(len(ratios)), evidence.argmax(axis=1), None]
    ratios = np.where(is_seen, ratios, best_seen).reshape(len(ratios), -1) ** PIECE_WEIGHT
    own, other = _posteriors(ratios, source_prior(len(faces))).T
    return np.clip(np.log(own / other), -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS), evidence.max(axis=1)


def _ratios(face: Candidate, compared: Comparison) -> np.ndarray:
    """(pieces, lags) how much likelier each piece is if the sound is this face's own than if it is another's."""
    at_best = WITH_PICTURES if face.has_pictures else WITHOUT_PICTURES
    shares = FAINTEST_SHARE + (1 - FAINTEST_SHARE) * compared.evidence
    return compared.likelihood_ratios(at_best * shares[:, None])


def _posteriors(ratios: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """(pieces, 2) in proportion to the probabilities of own and other sound, by the forward-backward algorithm.

    ratios:  (pieces, sources) how much likelier each piece is if its sound is that source's own.
    sources: the prior of each face at each lag.
    """
    likelihoods = np.stack([ratios, np.ones_like(ratios)], axis=1)
    beliefs, belief = np.empty(likelihoods.shape), np.outer(FIRST_PIECE, sources)
    for piece, likelihood in enumerate(likelihoods):
        beliefs[piece] = belief * likelihood / np.vdot(belief, likelihood)
        belief = NEXT_PIECE.T @ beliefs[piece]
        belief = (1 - NEW_SOURCE) * belief + NEW_SOURCE * np.outer(belief.sum(axis=1), sources)
    later = np.ones_like(belief)
    for piece in reversed(range(len(likelihoods))):
        beliefs[piece] *= later
        later = NEXT_PIECE @ (later * likelihoods[piece])
        later = (1 - NEW_SOURCE) * later + NEW_SOURCE * (later @ sources)[:, None]
        later /= later.sum()
    return beliefs.sum(axis=2)
