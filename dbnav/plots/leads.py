"""One recording's sound and lips, with each stream's word boundaries and the leads between them."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy import signal

from dbnav.cpds.moments import standardised
from dbnav.errors import DbnavError
from dbnav.features import Feature, FrontEnd, Recording
from dbnav.features.pipeline import Step
from dbnav.media.audio import read_audio
from dbnav.media.probe import probe
from dbnav.model import Model
from dbnav.plots.figures import BLUE, GREY, ORANGE, finish, open_sides
from dbnav.recordings.alignment import stream_positions
from dbnav.recordings.feeding import front_end_of

HIGHEST_HZ, WINDOW_S, SHIFT_S, RANGE_DB, MOST_COLUMNS = 8000, 0.016, 0.002, 55, 4000
MOST_WORDS = 60
MARGIN_S = 0.3
"""How much of the silence around the words is shown."""
PREEMPHASIS = 0.9
"""Without it, the low harmonics of real speech take the whole scale."""
LIP_MEASURES = ("mouth width", "upper lip", "lower lip")


def plot_leads(model: Model, recording: Recording, words: pd.DataFrame, *, simulated: bool = False) -> Figure:
    """The spectrogram above, the lips below, and between them the words of both streams.

    `words` are this recording's rows of `recordings.word_times`. Ready audio features stand in for the
    spectrogram, and the curves are the first three visual features that the model sees.
    """
    if words["utterance"].nunique() != 1:
        raise DbnavError(f"the words must be those of one utterance, not of {words['utterance'].nunique()}")
    if len(words) > MOST_WORDS:
        raise DbnavError(f"{recording.path}: a plot shows at most {MOST_WORDS} words, not {len(words):,}")
    front_end, streams = front_end_of(model), list(stream_positions(model))[:2]
    sound, lips = (_pipeline(front_end, stream) for stream in ("audio", "video"))
    heights = {"sound": 2.0 if sound else 0, "words": 0.45 + 0.8 * (len(streams) - 1), "lips": 1.6 if lips else 0}
    heights = {name: height for name, height in heights.items() if height}
    figure = Figure((max(9.5, 0.9 * len(words)), 1.3 + sum(heights.values())), layout="constrained")
    column = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=list(heights.values()))[:, 0]
    panels = dict(zip(heights, column, strict=True))

    def extracted(step: Step) -> Feature:
        return FrontEnd({"": step}, front_end.rate_hz).features(recording)[""]

    bounds = [np.r_[words[f"{name}_start_s"], words[f"{name}_end_s"].iloc[-1]] for name in streams]
    spans = []
    if sound:
        ready = probe(recording.path).rate_hz is None
        spans.append(
            _features(panels["sound"], extracted(sound)) if ready else _spectrogram(panels["sound"], recording)
        )
    if lips:
        spans.append(_lips(panels["lips"], extracted(lips), lips))
    for name, own, colour in (("sound", bounds[0], BLUE), ("lips", bounds[-1], ORANGE)):
        if name in panels:
            for time_s in own:
                panels[name].axvline(time_s, color=colour, lw=1.4)
    everything = np.concatenate([*spans, *bounds])
    first_s, last_s = np.clip(
        [np.min(bounds) - MARGIN_S, np.max(bounds) + MARGIN_S], everything.min(), everything.max()
    )
    column[-1].set(xlabel="time, s", xlim=(first_s, last_s))
    _tiers(panels["words"], list(words["word"]), streams, bounds, 72 * (figure.get_figwidth() - 1) / (last_s - first_s))
    key: list[Artist] = list(panels["lips"].get_legend_handles_labels()[0]) if lips else []
    if len(streams) > 1:
        shades = zip((BLUE, ORANGE), streams, strict=True)
        key = [Patch(color=colour, alpha=0.45, lw=0, label=f"{name} leads") for colour, name in shades] + key
    if key:
        figure.legend(key, [str(each.get_label()) for each in key], loc="outside lower center", ncols=5, frameon=False)
    return finish(figure, f"{recording.path.name}, aligned by {model.name}", simulated)


def _pipeline(front_end: FrontEnd, stream: str) -> Step | None:
    """The first whole pipeline, or else the longest part of one, that reads this stream alone."""
    whole = [step for step in front_end.steps.values() if step.streams == {stream}]
    parts = [part for step in front_end.steps.values() for part in step.walk() if part.streams == {stream}]
    return whole[0] if whole else max(parts, key=lambda step: len(step.text()), default=None)


def _spectrogram(axes: Axes, recording: Recording) -> np.ndarray:
    """Draw the sound. Like the other panels, it returns the first and last time that it shows."""
    audio = read_audio(recording.path)
    audio = audio.with_noise(recording.noise) if recording.noise else audio
    audio = audio.resampled(min(audio.rate_hz, 2 * HIGHEST_HZ))
    shift = max(round(SHIFT_S * audio.rate_hz), len(audio.samples) // MOST_COLUMNS, 1)
    window = signal.get_window("hann", round(WINDOW_S * audio.rate_hz))
    transform = signal.ShortTimeFFT(window, shift, audio.rate_hz, mfft=2 * len(window))
    level_db = 10 * np.log10(transform.spectrogram(signal.lfilter([1, -PREEMPHASIS], 1, audio.samples)) + 1e-20)
    first_s, last_s, _, top_hz = transform.extent(len(audio.samples), center_bins=True)
    box = (audio.start_s + first_s, audio.start_s + last_s, 0, top_hz / 1000)
    axes.imshow(level_db, "Greys", aspect="auto", origin="lower", extent=box, vmin=level_db.max() - RANGE_DB)
    axes.set_ylabel("frequency, kHz")
    return audio.start_s + np.array([0, audio.duration_s])


def _features(axes: Axes, feature: Feature) -> np.ndarray:
    scaled = standardised(feature.matrix).T
    axes.pcolormesh(feature.times, np.arange(len(scaled)), scaled, cmap="Greys", vmin=-2.5, vmax=2.5, rasterized=True)
    axes.set_ylabel("audio features,\nstandardised")
    return feature.times[[0, -1]]


def _lips(axes: Axes, feature: Feature, step: Step) -> np.ndarray:
    """Only the `lips` plug-in says what its columns are."""
    curves = standardised(feature.matrix[:, : len(LIP_MEASURES)])
    known = [each.name for each in step.walk() if each.name not in ("center", "deltas", "standardize")][-1] == "lips"
    styles = zip(curves.T, ("black", "#555555", "#AAAAAA"), ("-", "--", "-"), strict=False)
    for number, (curve, colour, dashes) in enumerate(styles):
        axes.plot(
            feature.times,
            curve,
            dashes,
            color=colour,
            lw=1.3,
            label=LIP_MEASURES[number] if known else f"feature {number}",
        )
    axes.set_ylabel("lips,\nstandardised")
    open_sides(axes)
    return feature.times[[0, -1]]


def _tiers(axes: Axes, words: list[str], streams: list[str], bounds: list[np.ndarray], points_per_s: float) -> None:
    """A row of words for each stream. Between the rows, a band as wide as each lead, with its size."""
    rows = [2, 0][: len(streams)]
    for row, own, colour in zip(rows, bounds, (BLUE, ORANGE), strict=False):
        axes.barh(row, np.diff(own), 1, own[:-1], color=(colour, 0.1), edgecolor=colour, lw=1.4)
        for word, start_s, end_s in zip(words, own, own[1:], strict=False):
            size = np.clip((end_s - start_s) * points_per_s / (0.65 * len(word)), 6, 11)
            axes.text((start_s + end_s) / 2, row, word, ha="center", va="center_baseline", fontsize=size)
    ticks = dict(zip(rows, streams, strict=True))
    if len(streams) > 1:
        ticks[1] = "lead, ms"
        for number, (first_s, second_s) in enumerate(zip(*bounds, strict=True)):
            colour = BLUE if first_s < second_s else ORANGE if second_s < first_s else GREY
            axes.fill_betweenx([0.5, 1.5], first_s, second_s, color=colour, alpha=0.45, lw=1 if colour == GREY else 0)
            # The sizes stand high and low in turn, so that those of a short word stay apart.
            place, size_ms = (max(first_s, second_s), 0.78 + 0.42 * (number % 2)), 1000 * abs(second_s - first_s)
            axes.annotate(f"{size_ms:.0f}", place, (2, 0), textcoords="offset points", va="center", fontsize=9)
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set_ylim(rows[-1] - 0.55, 2.55)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
