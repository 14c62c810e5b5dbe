"""Stream weights that are learnt discriminatively: they make the right speaker most probable in held-out recordings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Unpack

import numpy as np
from scipy.special import log_softmax

from dbnav.corpora.manifest import Utterance
from dbnav.engine.options import Settings
from dbnav.errors import DbnavError
from dbnav.speakers.recogniser import Recogniser

HELD_OUT_EVERY = 4
FACTORS = (1.0, 0.5, 2.0, 0.25, 4.0)
"""What each stream's weight may be multiplied by. The first stream's stays."""
SCALES = np.geomspace(0.01, 1000, 60)
"""Scores a frame are no calibrated log-odds, so each candidate is judged at its best scale."""


def with_learnt_balance(
    recogniser: Recogniser, utterances: Sequence[Utterance], **settings: Unpack[Settings]
) -> Recogniser:
    """The recogniser with the best `balance`. `utterances` are those that it was trained on.

    Speakers are adapted anew without every fourth of their recordings, and are then tested on those, noisy copies too.
    """
    if recogniser.reliability is None:
        return recogniser
    speakers = np.array([each.speaker for each in utterances])
    held = np.zeros(len(utterances), dtype=bool)
    for speaker in recogniser.speakers:
        held[np.flatnonzero(speakers == speaker)[1::HELD_OUT_EVERY]] = True
    if not held.any():
        raise DbnavError("learning the stream weights needs two or more training recordings of some speaker")
    trial = replace(recogniser, speakers={}).add(list(compress(utterances, ~held)), **settings)
    copies = recogniser.training.copies(recogniser.front_end, list(compress(utterances, held)))
    fed = trial.feed(copies, settings.get("workers"))
    right = [list(trial.speakers).index(each.speaker) for each in fed.utterances]

    def log_probability(balance: dict[str, float]) -> float:
        ratios = replace(trial, balance=balance).score(fed, **settings).ratios
        return max(log_softmax(scale * ratios, axis=1)[np.arange(len(right)), right].sum() for scale in SCALES)

    balance: dict[str, float] = {}
    for name in list(recogniser.reliability.mixture.distributions)[1:]:
        balance = max((balance | {name: factor} for factor in FACTORS), key=log_probability)
    return replace(recogniser, balance=balance)
