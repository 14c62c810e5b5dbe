"""Plug-ins run on sound in memory, and timed beside Praat if `praat-parselmouth` is installed."""

import importlib.util
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from dbnav.features.plugin import Clip, Feature, Plugin
from dbnav.media.audio import Audio
from dbnav.media.recording import Recording

HAS_PRAAT = importlib.util.find_spec("parselmouth") is not None


def extract(plugin: Plugin, audio: Audio) -> Feature:
    """Run a plug-in with no decoding and no cache, as Praat is run. Its resampling is included."""

    def resampled(rate_hz: int | None = None, clean: bool = False) -> Audio:
        return audio.resampled(rate_hz or audio.rate_hz)

    return plugin.compute(Clip(Recording(Path("memory")), resampled, list, print))


def praat_sound(audio: Audio):
    import parselmouth

    return parselmouth.Sound(audio.samples, audio.rate_hz)


def speeds(systems: dict[str, Callable[[Audio], object]], sounds: list[Audio]) -> list[dict]:
    """Processor time for a minute of 16 kHz speech, the best of five turns. Praat, if present, is the last system."""
    minute = Audio(np.concatenate([sound.resampled(16_000).samples for sound in sounds])[: 60 * 16_000], 16_000)
    best_s = dict.fromkeys(systems, np.inf)
    for _ in range(5):
        for name, system in systems.items():
            start_s = time.process_time()
            system(minute)
            best_s[name] = min(best_s[name], time.process_time() - start_s)
    praat_s = list(best_s.values())[-1] if HAS_PRAAT else None
    return [
        {"system": name, "ms_per_minute": 60_000 * s / minute.duration_s, "times_praat": praat_s and praat_s / s}
        for name, s in best_s.items()
    ]
