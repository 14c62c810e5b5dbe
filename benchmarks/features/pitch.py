"""Pitch against FDA's laryngograph and Sun's own program, and its speed, beside Praat. All run with their defaults.

The tracker's constants were tuned on sentences 1, 5, 9, ... of both speakers. Sentences 3, 7, 11, ... were held out.
Each reference frame is compared with the nearest output frame. A gross error is more than 20% off.
"""

from pathlib import Path

import numpy as np
from printing import report
from scipy.io import loadmat
from waveforms import HAS_PRAAT, extract, praat_sound, speeds

from dbnav.features.audio.pitch import Pitch
from dbnav.media.audio import Audio, read_audio
from dbnav.media.recording import Noise

REFERENCE_SHIFT_S = 0.015


def dbnav(audio: Audio, **settings) -> tuple[np.ndarray, np.ndarray]:
    feature = extract(Pitch(**settings), audio)
    return feature.times, feature.values[:, 0]


def praat(audio: Audio) -> tuple[np.ndarray, np.ndarray]:
    pitch = praat_sound(audio).to_pitch()
    return pitch.xs(), pitch.selected_array["frequency"]


def accuracy(tracks: list[tuple[np.ndarray, np.ndarray]], references: list[np.ndarray]) -> dict[str, float]:
    found = np.concatenate(
        [
            pitch_hz[np.abs(times - REFERENCE_SHIFT_S * np.arange(len(reference))[:, None]).round(6).argmin(axis=1)]
            for (times, pitch_hz), reference in zip(tracks, references, strict=True)
        ]
    )
    true = np.concatenate(references)
    both = (true > 0) & (found > 0)
    errors = np.abs(found[both] / true[both] - 1)
    return {
        "gross_%": 100 * np.mean(errors > 0.2),
        "voiced_found_%": 100 * np.mean(found[true > 0] > 0),
        "false_voiced_%": 100 * np.mean(found[true == 0] > 0),
        "fine_%": 100 * np.mean(errors[errors <= 0.2]),
    }


def agreement_with_sun(path: Path) -> dict[str, float]:
    """Frames that the reference has and dbnav does not, at the very end, count as disagreeing."""
    saved = {name: value.ravel() for name, value in loadmat(path).items() if not name.startswith("_")}
    _, found = dbnav(
        Audio(saved["Y"], int(saved["Fs"][0])),
        track=False,
        min_hz=saved["F0MinMax"][0],
        max_hz=saved["F0MinMax"][1],
        window_ms=saved["frame_length"][0],
        shift_ms=saved["timestep"][0],
        threshold=saved["SHR_Threshold"][0],
    )
    true = saved["f0_value"]
    return {
        "frames": len(true),
        "equal_to_1e-6_%": 100 * np.sum(abs(found / true[: len(found)] - 1) < 1e-6) / len(true),
    }


def measure(data: Path) -> dict[str, list[dict]]:
    files = sorted((data / "pitch_fda").glob("*.wav"))
    sounds, references = [read_audio(file) for file in files], [np.loadtxt(f.with_suffix(".f0ref")) for f in files]
    held_out = [i for i, file in enumerate(files) if int(file.stem[2:]) % 4 != 1]
    parts = {"all": range(len(files)), "tuning": sorted(set(range(len(files))) - set(held_out)), "held out": held_out}
    systems = {"dbnav": dbnav, "plain SHR": lambda audio: dbnav(audio, track=False)}
    systems |= {"Praat": praat} if HAS_PRAAT else {}
    rows = []
    for name, system in systems.items():
        tracks = [system(sound) for sound in sounds]
        for part, chosen in parts.items():
            scores = accuracy([tracks[i] for i in chosen], [references[i] for i in chosen])
            rows.append({"system": name, "part": part, **scores})
        noisy = [system(sounds[i].with_noise(Noise(5, seed=0))) for i in held_out]
        rows.append({"system": name, "part": "held out, 5 dB", **accuracy(noisy, [references[i] for i in held_out])})
    tables = {"FDA": rows, "Sun's program": [agreement_with_sun(data / "shr_reference" / "shrp_data.mat")]}
    return tables | {"Speed": speeds(systems, sounds)}


if __name__ == "__main__":
    report(__doc__, measure)
