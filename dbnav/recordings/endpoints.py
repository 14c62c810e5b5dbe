"""A rough first placing of the words, from which training starts.

A flat start shares each recording out evenly among its words and silences. Where the silences are long, the first and
last words then learn to be silence, and EM never recovers.
"""

from collections.abc import Sequence

import numpy as np

from dbnav.cpds.moments import moments
from dbnav.model import Model
from dbnav.recordings.prompting import SILENCE
from dbnav.recordings.units import Pieces

EDGE_FRAMES = 3


def guess_words(model: Model, pieces: Pieces) -> list[dict[str, np.ndarray]] | None:
    """`guesses` for `Model.fit`: the first stream's place in the sentence. None if the model has no use for them."""
    node, fed = next(iter(model.graph.roles.position), None), pieces.fed
    if node is None or model.ready:
        return None
    if pieces.positions is not None:
        return [{node: positions} for positions in pieces.positions]
    streams = [next(iter(frames.values())) for frames in fed.frames]
    guesses = []
    for stream, span, inputs in zip(streams, speech_spans(streams), fed.inputs, strict=True):
        (sentence,) = inputs.values()
        places, padded = len(sentence), sentence[0] == SILENCE
        least = max(1, int(min(model.shortest(inputs), len(stream)) // places))
        usable = padded and len(stream) >= places
        guesses.append({node: even_positions(len(stream), span, places, least)} if usable else {})
    return guesses


def speech_spans(streams: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """For each (frames, dim) array, the first frame of speech and the one after its last.

    Recordings begin and end in silence, so the direction from their edges to their mean measures loudness, whatever the
    features are. Two-means puts a threshold on it, and the span is the stretch that exceeds it by the most in total.
    """
    quiet, _ = moments(np.concatenate([part for x in streams for part in (x[:EDGE_FRAMES], x[-EDGE_FRAMES:])]))
    mean, variance = moments(np.concatenate(streams))
    direction = (mean - quiet) / np.where(variance > 0, variance, np.inf)
    levels = [np.nan_to_num(x - quiet) @ direction for x in streams]
    pooled = np.concatenate(levels)
    threshold = pooled.mean()
    for _ in range(20 if np.ptp(pooled) else 0):
        threshold = (pooled[pooled > threshold].mean() + pooled[pooled <= threshold].mean()) / 2
    spans = []
    for level in levels:
        gained = np.r_[0, np.cumsum(level - threshold)]
        end = int((gained - np.minimum.accumulate(gained)).argmax())
        spans.append((int(gained[: end + 1].argmin()), end))
    return spans


def even_positions(length: int, span: tuple[int, int], places: int, least: int) -> np.ndarray:
    """Each frame's place in a sentence that has a silence at each end, with the words spread evenly over `span`.

    Every place gets at least `least` frames.
    """
    words = places - 2
    first = int(np.clip(span[0], least, length - least * (words + 1)))
    end = int(np.clip(span[1], first + least * words, length - least))
    return np.searchsorted(first + np.arange(words + 1) * (end - first) // words, np.arange(length), side="right")
