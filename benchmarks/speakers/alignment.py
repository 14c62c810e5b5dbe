"""Forced alignment against known times: word boundaries on GRID, and lead limits on the simulated corpus.

    python benchmarks/speakers/alignment.py [GRID_FOLDER]

The models train from the transcripts alone; the known times are used only to measure.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from dbnav.corpora.labels import read_alignment
from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.recipes import prepare
from dbnav.corpora.simulator import read_truth, simulate
from dbnav.recordings.alignment import word_times
from dbnav.recordings.prompting import load_for
from dbnav.recordings.training import fit_recordings

MODELS = ("chmm", "avcm", "durational-avcm")
FRAME_S = 0.011


def aligned(name, utterances):
    model, fed = fit_recordings(load_for(name, utterances, {}), utterances, {})
    return model, word_times(model, fed), {node: values.shape[1] for node, values in fed.frames[0].items()}


def grid(folder, scratch):
    prepare("grid", folder, scratch / "grid.csv")
    utterances = read_manifest(scratch / "grid.csv").utterances
    known = [read_alignment(each.alignment) for each in utterances]
    truth = np.concatenate([[*(word.start_s for word in words), words[-1].end_s] for words in known])
    for name in MODELS:
        _, table, dims = aligned(name, utterances)
        groups = table.groupby("utterance")
        found = np.concatenate([[*words["audio_start_s"], words["audio_end_s"].iloc[-1]] for _, words in groups])
        error = 1000 * np.abs(found - truth).reshape(len(utterances), -1)
        print(
            f"GRID, {name}, {list(dims.values())} features, {error.size} audio word boundaries: median error "
            f"{np.median(error):.0f} ms ({np.median(error[1::2]):.0f} ms on every second sentence, on which the "
            f"start was not chosen), 90th percentile {np.percentile(error, 90):.0f} ms"
        )


def simulated(scratch):
    manifest = simulate(scratch / "simulated")
    truth = read_truth(manifest)
    model, table, _ = aligned(MODELS[-1], read_manifest(manifest).utterances)
    truth["before"], inner = truth["word"].shift(), truth["position"] > 0
    error = 1000 * np.abs(table["lead_s"] - truth["lead_s"])[inner]
    print(
        f"Simulated leads: r = {table['lead_s'][inner].corr(truth['lead_s']):.2f}, median error {error.median():.0f} ms"
    )
    limits, words, pairs = model.parameters["max_advance"]["values"], model.states("audio.word"), []
    for (before, word), group in truth[inner].groupby(["before", "word"]):
        sign = int(np.sign(group["lead_s"].median()))
        audio, video = (word, before)[::sign]
        true = (sign * group["lead_s"] / FRAME_S).quantile(0.9)
        pairs.append((true, limits[1 + sign, words.index(audio), words.index(video)]))
    true, learnt = np.array(pairs).T
    print(
        f"Simulated lead limits of {len(pairs)} word pairs, in frames: true {true.min():.1f} to {true.max():.1f} "
        f"(mean {true.mean():.1f}), learnt mean {learnt.mean():.1f}, mean error {np.abs(true - learnt).mean():.1f}, "
        f"r = {np.corrcoef(true, learnt)[0, 1]:.2f}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        simulated(Path(scratch))
        for folder in sys.argv[1:]:
            grid(Path(folder), Path(scratch))
