"""Forced alignment: when each stream of a word model enters each word."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dbnav.corpora.manifest import Utterance
from dbnav.corpora.spans import Span
from dbnav.corpora.textgrid import write_textgrid
from dbnav.errors import DbnavError
from dbnav.model import Model
from dbnav.recordings.feeding import Fed, position_nodes
from dbnav.recordings.prompting import SILENCE
from dbnav.support.runs import written_together
from dbnav.support.tables import write_table

TABLE = "words.csv"


def stream_positions(model: Model) -> dict[str, str]:
    """`position_nodes`, of a model that must have some."""
    if not (nodes := position_nodes(model)):
        raise DbnavError(f"model '{model.name}' cannot align: its `roles` must name a `transcript` and a `position`")
    return nodes


def word_times(model: Model, fed: Fed, **settings: Any) -> pd.DataFrame:
    """One row for each spoken word, from the best path.

    `utterance` counts the utterances from 0 and `position` the words of each. Every stream has the columns
    STREAM_start_s and STREAM_end_s. With two or more streams, `lead_s` is the second's start minus the first's: for the
    built-in models, positive when the audio leads.
    """
    streams = stream_positions(model)
    with fed.naming_files():
        paths = model.viterbi(fed.frames, fed.inputs, **settings)
    rows = []
    for number, (utterance, path, times) in enumerate(zip(fed.utterances, paths, fed.times, strict=True)):
        sentence, edges = fed.inputs[number][model.graph.roles.transcript or ""], _frame_edges(times)
        bounds = {
            name: edges[np.searchsorted(path[node], np.arange(len(sentence) + 1))] for name, node in streams.items()
        }
        for position, place in enumerate(place for place, word in enumerate(sentence) if word != SILENCE):
            row = {"utterance": number, "path": str(utterance.recording.path), "speaker": utterance.speaker}
            row |= {"position": position, "word": sentence[place]}
            for name, each in bounds.items():
                row |= {f"{name}_start_s": each[place], f"{name}_end_s": each[place + 1]}
            rows.append(row)
    table = pd.DataFrame(rows)
    if len(streams) > 1:
        first, second, *_ = streams
        table["lead_s"] = table[f"{second}_start_s"] - table[f"{first}_start_s"]
    return table.round(6)


def grid_paths(utterances: Sequence[Utterance], folder: Path) -> list[Path]:
    """Where each utterance's TextGrid goes. The recordings' own folders are mirrored, and no two names are alike."""
    files = [each.recording.path.absolute() for each in utterances]
    root = os.path.commonpath([file.parent for file in files])
    names = [str(file.relative_to(root).with_suffix("")) for file in files]
    uses = Counter(name.casefold() for name in names)
    unique = [name if uses[name.casefold()] == 1 else f"{name}.{row}" for row, name in enumerate(names, 1)]
    return [folder / f"{name}.TextGrid" for name in unique]


def save(table: pd.DataFrame, streams: Sequence[str], fed: Fed, folder: Path) -> None:
    """Write `word_times` as one CSV file, and for each utterance a TextGrid with a tier per stream and one of leads."""
    names = [path.relative_to(folder).as_posix() for path in grid_paths(fed.utterances, folder)]
    # All alignments count as one run, so that the TextGrids of other recordings stay.
    with written_together(folder, [TABLE, *names], "alignment", run="") as scratches:
        write_table(table, scratches[TABLE])
        for (_, words), times, name in zip(table.groupby("utterance"), fed.times, names, strict=True):
            write_textgrid(_tiers(words, streams), round(float(_frame_edges(times)[-1]), 6), scratches[name])


def _tiers(words: pd.DataFrame, streams: Sequence[str]) -> dict[str, list[Span]]:
    """Each stream's words, and for two or more streams the stretches in which one of the first two leads."""
    tiers = {name: list(map(Span, words["word"], words[f"{name}_start_s"], words[f"{name}_end_s"])) for name in streams}
    if len(streams) > 1:
        first, second = (np.unique(words[[f"{name}_start_s", f"{name}_end_s"]]) for name in streams[:2])
        tiers["lead"] = [
            Span(streams[0] if a < b else streams[1], min(a, b), max(a, b))
            for a, b in zip(first, second, strict=True)
            if a != b
        ]
    return tiers


def _frame_edges(times: np.ndarray) -> np.ndarray:
    """Frames meet halfway between their centres."""
    half = np.diff(times) / 2 if len(times) > 1 else np.zeros(1)
    return np.maximum(np.r_[times[0] - half[0], times[:-1] + half[: len(times) - 1], times[-1] + half[-1]], 0)
