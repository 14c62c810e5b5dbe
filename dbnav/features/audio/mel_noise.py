"""Noise for cepstra whose waveform is not to be had.

The cepstra give each frame's smoothed mel spectrum, and the energy its level. Real noise is put through the same
analysis, the two are added in power in each channel, and the change goes back through the cosine transform. Babble is
the sum, in power, of other recordings' mel spectra.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbnav.features.audio.cepstrum import MelAnalysis, cosine_basis
from dbnav.media.audio import looped, noise_generator, noise_samples
from dbnav.media.recording import Noise

_TINY = 1e-30  # recorded noise can hold digital silence


class Cepstra(NamedTuple):
    values: np.ndarray
    """(frames, N + 1) unliftered c1 ... cN and c0. c0 is all zeros if it is not known."""
    log_energy: np.ndarray | None
    """(frames,) log of each frame's sum of squares, up to a constant. None if it is not known."""


def add_mel_noise(
    speech: Cepstra, noise: Noise, talkers: Sequence[Cepstra], analysis: MelAnalysis, shift: int
) -> tuple[np.ndarray, np.ndarray]:
    """The cepstra and log energy that noise at `noise.snr_db` below the mean power would have given.

    `talkers` are the `voices` of `noise`, and `shift` is the samples from one frame to the next.
    """
    log_speech, energy = _spectra(speech, analysis)
    rng, count, window = noise_generator(noise, speech.values), len(energy), len(analysis.taper)
    if talkers:
        voices = [_spectra(talker, analysis) for talker in talkers]
        powers = [np.column_stack([2 * channels, level]) - _log_mean(level) for channels, level in voices]
        mixed = np.logaddexp.reduce([looped(each, count, rng) for each in powers])
        log_power, noise_energy = mixed[:, :-1], mixed[:, -1]
        log_level = _log_mean(noise_energy)
    else:
        samples = noise_samples(noise, (count - 1) * shift + window, analysis.rate_hz, rng)
        frames = np.lib.stride_tricks.sliding_window_view(samples, window)[::shift]
        log_power = np.empty_like(log_speech)
        for block, channels in analysis.channels(samples, shift):
            log_power[block] = 2 * np.log(channels + _TINY)
        noise_energy = np.log(np.vecdot(frames, frames) + _TINY)
        log_level = _log_mean(noise_energy) if noise.talkers else np.log(window)
    log_gain = _log_mean(energy) - log_level - noise.snr_db * np.log(10) / 10

    change = np.logaddexp(0, log_power + log_gain - 2 * log_speech) / 2
    basis = cosine_basis(log_speech.shape[1], speech.values.shape[1] - 1)
    return speech.values + change @ basis, np.logaddexp(energy, noise_energy + log_gain)


def _spectra(cepstra: Cepstra, analysis: MelAnalysis) -> tuple[np.ndarray, np.ndarray]:
    """(frames, channels) log magnitudes and (frames,) log energy, on one scale."""
    window, channels = len(analysis.taper), analysis.filters.shape[1]
    basis = cosine_basis(channels, cepstra.values.shape[1] - 1)
    log_speech = cepstra.values @ (basis / (basis**2).sum(axis=0)).T

    # A channel's power per sample is its squared ratio to white noise's output, times its share of the band.
    share = analysis.filters.sum(axis=0) / (analysis.size / 2)
    implied = np.logaddexp.reduce(2 * (log_speech - np.log(analysis.white_response())) + np.log(share * window), axis=1)
    energy = implied if cepstra.log_energy is None else cepstra.log_energy
    if cepstra.values[:, -1].any():  # c0 follows the level better than the energy, which also counts rumble
        return log_speech + (_log_mean(energy) - _log_mean(implied)) / 2, energy
    return log_speech + (energy - implied)[:, None] / 2, energy


def _log_mean(logs: np.ndarray) -> float:
    return float(np.logaddexp.reduce(logs) - np.log(len(logs)))
