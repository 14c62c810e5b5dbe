"""MFCCs against HTK's own output, and their processor time on a minute of 16 kHz speech beside warm librosa.

dbnav's first call is timed too, because it is meant to need no warm-up. librosa, if it is installed, is given the same
frames and filters, in float64 and in its usual float32. Each time is the best of ten turns; a first call's turns are
fresh processes.
"""

import importlib.util
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from printing import report
from threadpoolctl import threadpool_limits
from waveforms import extract

from dbnav.features.audio.framing import INT16_SCALE
from dbnav.features.audio.mfcc import Mfcc
from dbnav.media.audio import Audio
from dbnav.media.htk import read_htk

TURNS = 10


def milliseconds(call: Callable[[], object]) -> float:
    start_s = time.thread_time()
    call()
    return 1000 * (time.thread_time() - start_s)


def a_minute(samples: np.ndarray) -> Audio:
    return Audio(np.resize(samples, 60 * 16_000), 16_000)


def first_call_ms(samples: np.ndarray) -> float:
    minute = a_minute(samples)
    with threadpool_limits(1):
        return milliseconds(lambda: extract(Mfcc(), minute))


def speed_rows(samples: np.ndarray) -> list[dict]:
    minute = a_minute(samples)
    systems = {"dbnav": lambda: extract(Mfcc(), minute)}
    if importlib.util.find_spec("librosa"):
        import librosa

        settings = {"sr": 16_000, "n_mfcc": 13, "n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 26}
        single = minute.samples.astype(np.float32)
        systems["librosa, float64"] = lambda: librosa.feature.mfcc(y=minute.samples, **settings)
        systems["librosa, float32"] = lambda: librosa.feature.mfcc(y=single, **settings)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        best_ms = {"dbnav, first call": min(pool.map(first_call_ms, [samples] * TURNS))}
    for call in systems.values():
        call()
    with threadpool_limits(1):  # again, for the libraries that librosa has loaded
        turns = [[milliseconds(call) for call in systems.values()] for _ in range(TURNS)]
    best_ms |= zip(systems, np.min(turns, axis=0), strict=True)
    return [{"system": name, "ms_per_minute": ms} for name, ms in best_ms.items()]


def measure(data: Path) -> dict[str, list[dict]]:
    folder, agreement = data / "htk_reference", []
    samples = np.fromfile(folder / "file.raw", "<i2") / INT16_SCALE
    for rate_hz, name in ((16_000, "file.htk"), (8_000, "file8k.htk")):
        errors = extract(Mfcc(), Audio(samples, rate_hz)).values[:, :13] - read_htk(folder / name).values[:, :13]
        agreement.append({"rate_hz": rate_hz, "largest_difference": np.abs(errors).max()})
    return {"HTK": agreement, "Speed": speed_rows(samples)}


if __name__ == "__main__":
    report(__doc__, measure)
