"""Formants against the measurements of Hillenbrand, Getty, Clark and Wheeler (1995), and their speed, beside Praat.

dbnav runs with its defaults. Praat is told the talker's sex: a ceiling of 5000 Hz for men, and 5500 Hz for the others.
Errors are mean absolute, in Hz. F1 to F3 are read at the steady state (the first judge's) and at 20, 50 and 80% of the
vowel; F4 was measured at the steady state only.

The constants were tuned on every other adult, in order of name from the first. The rest were held out.
"""

from pathlib import Path

import numpy as np
from printing import report
from waveforms import HAS_PRAAT, extract, praat_sound, speeds

from dbnav.features.audio.formants import Formants
from dbnav.media.audio import Audio, read_audio


def dbnav(audio: Audio, name: str, times: np.ndarray) -> np.ndarray:
    feature = extract(Formants(), audio)
    return np.column_stack([np.interp(times, feature.times, track) for track in feature.values.T])


def praat(audio: Audio, name: str, times: np.ndarray) -> np.ndarray:
    formants = praat_sound(audio).to_formant_burg(time_step=0.01, maximum_formant=5000 if name[0] == "m" else 5500)
    return np.array([[formants.get_value_at_time(number, time_s) for number in (1, 2, 3, 4)] for time_s in times])


def read_rows(path: Path, names: set[str]) -> dict[str, np.ndarray]:
    rows = (line.split() for line in path.read_text().splitlines())
    return {cells[0]: np.array(cells[1:], float) for cells in rows if cells and cells[0] in names}


def references(folder: Path, names: set[str]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each vowel: four times, and F1 to F4 at each, NaN where not measured."""
    times_ms, found = read_rows(folder / "timedata.dat", names), {}
    for name, row in read_rows(folder / "vowdata.dat", names).items():
        start, end, steady, _ = times_ms[name] / 1000
        hz = np.vstack([row[2:6], np.pad(row[6:].reshape(3, 3), ((0, 0), (0, 1)))])
        found[name] = np.r_[steady, start + (end - start) * np.array([0.2, 0.5, 0.8])], np.where(hz > 0, hz, np.nan)
    return found


def measure(data: Path) -> dict[str, list[dict]]:
    folder = data / "formants_hillenbrand"
    sounds = {file.stem: read_audio(file) for file in sorted((folder / "wav").glob("*.wav"))}
    truth = references(folder, set(sounds))
    talkers = sorted({name[:3] for name in truth})
    adults = [talker for talker in talkers if talker[0] in "mw"]
    parts = {"adults": adults, "tuning": adults[::2], "held out": adults[1::2], "children": set(talkers) - set(adults)}
    systems = {"dbnav": dbnav} | ({"Praat": praat} if HAS_PRAAT else {})
    rows = []
    for system_name, system in systems.items():
        errors = {name: np.abs(system(sounds[name], name, times) - hz) for name, (times, hz) in truth.items()}
        for part, chosen in parts.items():
            picked = np.array([error for name, error in errors.items() if name[:3] in chosen])
            means = {f"F{i}": mean for i, mean in enumerate(np.nanmean(picked, axis=(0, 1)), 1)}
            steady = {f"steady_F{i}": mean for i, mean in enumerate(np.nanmean(picked[:, 0, :3], axis=0), 1)}
            rows.append({"system": system_name, "part": part, "vowels": len(picked), **means, **steady})
    timings = {name: lambda audio, system=system: system(audio, "w", np.ones(1)) for name, system in systems.items()}
    return {"Hillenbrand": rows, "Speed": speeds(timings, list(sounds.values()))}


if __name__ == "__main__":
    report(__doc__, measure)
