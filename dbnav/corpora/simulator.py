"""A seeded, simulated corpus of digit strings, in which the word times of both streams are known."""

import os
import wave
from pathlib import Path

import numpy as np
import pandas as pd

from dbnav.corpora.manifest import Row, write_manifest
from dbnav.corpora.recipes import DIGITS
from dbnav.corpora.voices import SAMPLE_RATE, Voice
from dbnav.errors import DbnavError
from dbnav.media.arrays import write_array
from dbnav.support.files import atomic_path
from dbnav.support.tables import read_table, write_table

TRUTH_FILE = "truth.csv"
MIN_WORD_S = 0.2
MAX_LEAD_S = 0.1
_WORD_S = np.array([0.36, 0.30, 0.27, 0.30, 0.31, 0.34, 0.35, 0.38, 0.28, 0.34])
_TIME_COLUMNS = ("audio_start_s", "audio_end_s", "video_start_s", "video_end_s", "lead_s", "typical_lead_s")


def simulate(
    folder: str | os.PathLike[str], speakers: int = 10, sentences: int = 10, repetitions: int = 3, seed: int = 0
) -> Path:
    """Write a corpus into `folder` and return the path of its manifest.

    Every speaker says the same `sentences` strings of 2 to 6 digits, `repetitions` times each. An utterance is a
    waveform (.wav) and lip measures (.npz). Both streams start and stop together, between short silences. At each
    boundary between words one stream leads, by an amount that is typical of the pair of words, give or take 12 ms.
    `read_truth` gives the times. More speakers or repetitions leave the earlier utterances as they were.
    """
    if min(speakers, sentences, repetitions) < 1 or seed < 0:
        raise DbnavError("A simulated corpus needs at least one speaker, sentence and repetition, and a seed from 0.")
    folder = Path(folder).resolve()
    rng = np.random.default_rng([seed, 0])
    typical_leads_s = rng.uniform(-0.085, 0.085, (len(DIGITS), len(DIGITS)))
    strings = _digit_strings(sentences, rng)
    rows: list[Row] = []
    truth = []
    for index in range(speakers):
        speaker, voice = f"sim{index + 1:02}", Voice.draw(np.random.default_rng([seed, 1, index]))
        for sentence, repetition in np.ndindex(sentences, repetitions):
            rng = np.random.default_rng([seed, 2, index, sentence, repetition])
            digits = strings[sentence]
            typical_s = typical_leads_s[digits[:-1], digits[1:]]
            audio_s, video_s = _word_bounds(_WORD_S[digits] / voice.tempo, typical_s, rng)
            length_s = audio_s[-1] + rng.uniform(0.1, 0.16)

            name = f"{speaker}/{sentence + 1:03}_{repetition + 1}"
            sound, lips = folder / f"{name}.wav", folder / f"{name}.npz"
            _write_wave(sound, voice.speak(digits, audio_s, length_s, rng))
            values, times = voice.move_lips(digits, video_s, length_s, rng)
            write_array(lips, values, times)

            words = [DIGITS[digit] for digit in digits]
            for i, word in enumerate(words):
                leads_s = (video_s[i] - audio_s[i], typical_s[i - 1]) if i else (np.nan, np.nan)
                truth.append((len(rows), f"{name}.wav", i, word, *audio_s[i : i + 2], *video_s[i : i + 2], *leads_s))
            rows.append({"speaker": speaker, "path": sound, "text": " ".join(words), "video": lips, "simulated": "yes"})
    table = pd.DataFrame(truth, columns=["utterance", "path", "position", "word", *_TIME_COLUMNS])
    write_table(table.round(6), folder / TRUTH_FILE)
    write_manifest(rows, folder / "manifest.csv")
    return folder / "manifest.csv"


def read_truth(manifest: str | os.PathLike[str]) -> pd.DataFrame:
    """The true word times of the simulated corpus with this manifest, one row per spoken word.

    `utterance` counts the manifest's rows from 0 and `position` the words of each. `audio_start_s`, `audio_end_s`,
    `video_start_s` and `video_end_s` give the word's span in each stream. `lead_s` is the video's start minus the
    audio's, so it is positive when the audio leads, and `typical_lead_s` is the centre of its distribution for this
    word and the one before. Both are NaN for a first word.
    """
    table = read_table(Path(manifest).with_name(TRUTH_FILE), numeric=("utterance", "position", *_TIME_COLUMNS))
    return table.astype({"utterance": int, "position": int}).reset_index(drop=True)


def _digit_strings(count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Strings of every length in turn, dealt from shuffled packs so that all digits are equally common."""
    lengths = np.resize([4, 3, 5, 2, 6], count)
    packs = np.concatenate([rng.permutation(len(DIGITS)) for _ in range(count)])
    return np.split(packs, np.cumsum(lengths))[:count]


def _word_bounds(
    typical_words_s: np.ndarray, typical_leads_s: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The times of the words' boundaries, ends included, in the audio and in the video."""
    leads_s = np.pad(np.clip(rng.normal(typical_leads_s, 0.012), -MAX_LEAD_S, MAX_LEAD_S), 1)
    words_s = typical_words_s * rng.lognormal(0, 0.05) * rng.lognormal(0, 0.07, len(typical_words_s))
    # Each stream takes half of a lead, which shortens the word in one of them.
    words_s = np.maximum(words_s, MIN_WORD_S + 0.001 + np.abs(np.diff(leads_s)) / 2)
    middles_s = rng.uniform(0.1, 0.16) + np.r_[0, np.cumsum(words_s)]
    return middles_s - leads_s / 2, middles_s + leads_s / 2


def _write_wave(path: Path, samples: np.ndarray) -> None:
    with atomic_path(path) as scratch, wave.open(str(scratch), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
        file.writeframes(np.round(samples * 32767).astype(np.int16).tobytes())
