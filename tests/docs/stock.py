"""Small made-up files, under the names that the pages use."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.image import imsave
from media.synthetic import write_clip, write_wav
from synchrony import talker

from dbnav.corpora.labels import read_alignment
from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.simulator import simulate
from dbnav.corpora.textgrid import write_textgrid
from dbnav.recordings.prompting import load_for
from dbnav.recordings.training import fit_recordings

SECONDS, FPS, SIDE = 2, 25, 128
SPEAKERS, TAKES, WORDS = ("ann", "bob", "eve"), 3, ("seven", "three", "one")
GRID_SENTENCE = ("bin", "blue", "at", "f", "two", "now")
FACES = ("talk.mp4", "clip.mp4", "new.mp4", "a.mp4", "b.mp4", "c.mp4")
SIMULATED_MANIFESTS = ("corpus.csv", "manifest.csv", "train.csv", "test.csv", "avletters.csv", "fsdd.csv")


def fill(folder):
    rows = [_take(folder, speaker, take) for speaker in SPEAKERS for take in range(1, TAKES + 1)]
    pd.DataFrame(rows).to_csv(folder / "grid.csv", index=False)
    _one_talker(folder)

    simulated = pd.read_csv(simulate(folder / "made-up", speakers=3, sentences=3, repetitions=2))
    simulated[["path", "video"]] = "made-up/" + simulated[["path", "video"]]
    for name in SIMULATED_MANIFESTS:
        simulated.to_csv(folder / name, index=False)
    shutil.copy(folder / simulated["path"][0], folder / "seven.wav")

    takes = [replace(each, words=GRID_SENTENCE) for each in read_manifest(folder / "grid.csv").utterances[:2]]
    fit_recordings(load_for("avcm", takes, {"mixtures": 1}), takes, {})[0].save(folder / "trained.dbn")
    write_textgrid({"words": read_alignment(takes[0].alignment)}, SECONDS, folder / "take.TextGrid")


def real_faces(corpora):
    """File name -> a real clip, for every video that has no landmark file."""
    names = [*FACES, *(f"recordings/{speaker}/take{take}.mp4" for speaker in SPEAKERS for take in range(1, TAKES + 1))]
    return dict(zip(names, sorted(corpora.glob("grid/s1/*.mp4")), strict=False))


def _take(folder, speaker, take):
    """A drawn face that moves with a buzzing voice, its landmarks, transcript and word times."""
    seed, name = SPEAKERS.index(speaker) * TAKES + take, f"recordings/{speaker}/take{take}"
    points, path = talker.face(SECONDS, seed, FPS), folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    hiss = np.random.default_rng(seed).normal(0, 1e-3, SECONDS * talker.RATE_HZ)
    write_clip(path.with_suffix(".mp4"), _pictures(points), talker.voice(SECONDS, seed) + hiss, rate_hz=talker.RATE_HZ)
    np.save(path.with_suffix(".npy"), points)
    path.with_suffix(".txt").write_text(" ".join(WORDS))
    edges = np.linspace(0, SECONDS * 25_000, len(WORDS) + 3, dtype=int)
    labels = zip(edges, edges[1:], ["sil", *WORDS, "sil"], strict=False)
    path.with_suffix(".align").write_text("".join(f"{start} {end} {word}\n" for start, end, word in labels))
    files = {"path": f"{name}.mp4", "landmarks": f"{name}.npy", "alignment": f"{name}.align"}
    return {"speaker": speaker, "text": " ".join(WORDS), **files}


def _one_talker(folder):
    """The first take again, in every form that the pages name."""
    points = talker.face(SECONDS, 1, FPS)
    for name in FACES:
        shutil.copy(folder / "recordings/ann/take1.mp4", folder / name)
    for name in ("talk.wav", "speech.wav"):
        write_wav(folder / name, talker.voice(SECONDS, 1))
    columns = [f"{axis}_{point}" for point in range(points.shape[1]) for axis in "xy"]
    table = pd.DataFrame(points.reshape(len(points), -1), columns=columns).rename_axis("frame")
    for name, rows in {"points.csv": table, "openface.csv": table, "five-frames.csv": table[::10]}.items():
        rows.to_csv(folder / name)
    (folder / "frames").mkdir()
    for number, picture in enumerate(pictures := _pictures(points)):
        imsave(folder / f"frames/{number}.png", picture, cmap="gray", vmin=0, vmax=255)
    np.savez(folder / "crops.npz", values=pictures[:, 62:94, 64:96], times=(np.arange(len(points)) + 0.5) / FPS)


def _pictures(points):
    """A dark spot on each landmark."""
    across, down = np.exp(-(((np.arange(SIDE) - np.moveaxis(points, 2, 0)[..., None]) / 3) ** 2))
    return (220 - 180 * np.tanh(down.transpose(0, 2, 1) @ across)).astype(np.uint8)
