"""Learnt units, which stand in for the words of recordings that have no transcript.

A unit is a cluster of short stretches of speech. Each recording's features are first standardised by its own mean and
deviation, so that units tell sounds apart rather than speakers or noise. A small HMM writes a recording down as units,
and a word model is prompted with those. It gets a few at a time, since its work a frame grows with the sentence.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.clock import period_s
from dbnav.language.roles import Units
from dbnav.model import Model, load
from dbnav.recordings.feeding import Fed
from dbnav.recordings.prompting import vocabulary, with_roles

UNITS_A_PIECE = 6
LEAST_UNIT_S = 0.08
CHANCE_OF_ENDING = 0.1
"""In each frame, once a unit has lasted its least time."""
LEARNING_STEPS, LEARNING_FRAMES = 4, 100_000


class Pieces(NamedTuple):
    """The sequences that a model runs on. Only a model of units cuts a recording into several."""

    fed: Fed
    recordings: np.ndarray
    """For each piece, the number of its recording."""
    positions: list[np.ndarray] | None
    """For each piece, each frame's place among its units."""


def cut(model: Model, fed: Fed, workers: int | None = None) -> Pieces:
    """The recordings of `fed` as pieces of up to `UNITS_A_PIECE` units, each with those units as its transcript."""
    units, transcript = model.graph.roles.units, model.graph.roles.transcript
    if units is None or transcript is None:
        return Pieces(fed, np.arange(len(fed.frames)), None)
    if not units.centres:
        raise DbnavError(f"model '{model.name}' has not learnt its units yet")
    widths = {name: centres.shape[1] for name, centres in units.centres.items()}
    with fed.naming_files():
        labels = _likeliest_units(
            _standardised(fed, widths), np.hstack(list(units.centres.values())), units.least_frames, workers
        )
    names, recordings, positions, frames, inputs, times = vocabulary(model), [], [], [], [], []
    for number, own in enumerate(labels):
        edges = _unit_edges(own, units.least_frames)
        for first in range(0, len(edges) - 1, UNITS_A_PIECE):
            bounds = edges[first : first + UNITS_A_PIECE + 1]
            span = slice(bounds[0], bounds[-1])
            recordings.append(number)
            positions.append(np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)))
            frames.append({name: values[span] for name, values in fed.frames[number].items()})
            inputs.append({transcript: tuple(names[unit] for unit in own[bounds[:-1]])})
            times.append(fed.times[number][span])
    utterances = [fed.utterances[number] for number in recordings]
    return Pieces(Fed(utterances, frames, inputs, times, fed.notes), np.array(recordings), positions)


def with_learnt_units(model: Model, fed: Fed, seed: int | None = 0, workers: int | None = None) -> Model:
    """The model with its units learnt from these recordings, if it has some to learn. They are found by k-means, and
    then by turns the recordings are written down as units and each unit moves to the mean of its frames.
    """
    units = model.graph.roles.units
    if units is None or units.centres:
        return model
    widths = {name: fed.frames[0][name].shape[1] for name in model.graph.streams if not model.graph.nodes[name].states}
    if not widths:
        raise DbnavError(f"model '{model.name}' has no continuous stream to learn units from, so it needs transcripts")
    rng, least = np.random.default_rng(seed), _least_frames(model, fed)
    order = rng.permutation(len(fed.frames))
    lengths = np.array([len(fed.times[number]) for number in order])
    sequences = _standardised(fed.take(order[lengths.cumsum() - lengths < LEARNING_FRAMES].tolist()), widths)
    centres = _k_means(sequences, len(vocabulary(model)), least, rng)
    values = np.vstack(sequences)
    for _ in range(LEARNING_STEPS):
        labels = np.concatenate(_likeliest_units(sequences, centres, least, workers))
        for unit in np.unique(labels):
            centres[unit] = _mean(values[labels == unit])
    parts = np.hsplit(centres.round(4), np.cumsum(list(widths.values()))[:-1])
    return with_roles(model, units=Units(least, dict(zip(widths, parts, strict=True))).as_written())


def _least_frames(model: Model, fed: Fed) -> int:
    """How long a unit lasts at least. The model must be able to say any piece in its frames."""
    transcript, unit = model.graph.roles.transcript or "", vocabulary(model)[0]
    needed = max(model.shortest({transcript: [unit] * count}) / count for count in range(1, UNITS_A_PIECE + 1))
    shift_s = max(map(period_s, fed.times))
    return max(2, math.ceil(needed), round(LEAST_UNIT_S / shift_s) if shift_s else 1)


def _standardised(fed: Fed, widths: Mapping[str, int]) -> list[np.ndarray]:
    """For each recording, these streams side by side, with mean 0 and deviation 1. What is absent is NaN."""
    sequences = []
    for frames, times in zip(fed.frames, fed.times, strict=True):
        values = np.hstack([frames.get(name, np.full((len(times), width), np.nan)) for name, width in widths.items()])
        centred = values - _mean(values)
        deviation = np.sqrt(_mean(centred**2))
        varies = deviation > 1e-9 * _mean(np.abs(values))
        sequences.append(centred / np.where(varies, deviation, np.inf))
    return sequences


def _mean(values: np.ndarray) -> np.ndarray:
    """Each column's mean over the values that are present, or 0."""
    return np.nansum(values, axis=0) / np.maximum(1, (~np.isnan(values)).sum(axis=0))


def _k_means(sequences: Sequence[np.ndarray], count: int, least: int, rng: np.random.Generator) -> np.ndarray:
    """(count, dim) centres of the stretches of `least` frames."""
    from sklearn.cluster import KMeans

    stretches = [_mean(each[first : first + least]) for each in sequences for first in range(0, len(each), least)]
    distinct = np.unique(stretches, axis=0)
    if len(distinct) < count:
        raise DbnavError(
            f"the training recordings have only {len(distinct)} distinct stretches of {least} frames, "
            f"too few for {count} units; record more, or ask for fewer with --units"
        )
    return KMeans(count, n_init=1, random_state=int(rng.integers(2**31))).fit(distinct).cluster_centers_


def _likeliest_units(
    sequences: Sequence[np.ndarray], centres: np.ndarray, least: int, workers: int | None
) -> list[np.ndarray]:
    """Each frame's unit, on the best path on which every unit but the last lasts `least` frames or more."""
    count = len(centres)
    any_other = (1 - np.eye(count)) / (count - 1)
    coin = [1 - CHANCE_OF_ENDING, CHANCE_OF_ENDING]
    nodes: dict[str, Any] = {
        "age": {
            "states": least,
            "initial": {"equals": 0},
            "equals": f"0 if prev(ends) else min(prev(age) + 1, {least - 1})",
        },
        "ends": {"states": 2, "cases": [{"when": f"age == {least - 1}", "table": coin}, {"equals": 0}]},
        "unit": {
            "states": count,
            "initial": {"table": np.full(count, 1 / count)},
            "cases": [{"when": "age == 0", "parents": ["prev(unit)"], "table": any_other}, {"equals": "prev(unit)"}],
        },
        "values": {
            "observed": True,
            "parents": ["unit"],
            "gaussian": {"means": centres, "variances": np.ones(centres.shape)},
        },
    }
    paths = load({"name": "units", "nodes": nodes}).viterbi([{"values": each} for each in sequences], workers=workers)
    return [path["unit"] for path in paths]


def _unit_edges(labels: np.ndarray, least: int) -> np.ndarray:
    """The first frame of each unit, and the frame after the last. A short last unit joins the one before."""
    starts = np.flatnonzero(np.diff(labels)) + 1
    return np.r_[0, starts[starts <= len(labels) - least], len(labels)]
