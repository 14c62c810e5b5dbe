"""What the learnt synchrony map is given: measures of the mouth and of the sound, and their changes over time."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from dbnav.features.audio.framing import even_triangles, mel
from dbnav.features.clock import nearest_frames, period_s
from dbnav.features.joint import cues
from dbnav.features.joint.face import lip_and_jaw_distances
from dbnav.features.joint.mouth_picture import REGION, picture_measures
from dbnav.features.plugin import Clip, Feature
from dbnav.media.probe import probe

STEP_S = 0.02
SCALES_S = ((0.01, 0.035), (0.035, 0.08), (0.08, 0.25))
"""Each time scale is the difference of two Gaussian smoothings, with these deviations: phones, syllables and words."""

MEL_BANDS, LOWEST_HZ, HIGHEST_HZ = 12, 60, 7600
FLOORS_DB = (40, 10)
"""Each band comes twice: with a low floor it shows closures and weak consonants, and with a high one only its peaks."""

SHAPE_MEASURES = 11
SOUND_MEASURES = MEL_BANDS * (len(FLOORS_DB) + 1)

_NEARLY_CLOSED = 0.025  # in eye distances
_GAIN_S, _GAIN_FLOOR = 0.07, 0.15
_LEAST_MOTION, _LEAST_LEVEL_CHANGE = 1e-5, 0.005  # a measure that varies by less is constant


@dataclass(frozen=True, eq=False)
class Changes:
    """How a stream's measures change, every `STEP_S` from `start_s`.

    values:   (steps, scales, measures, 2): each band-passed measure and its slope. They have no unit, and are 0 where
              the measure is constant or missing.
    presence: (steps,) from 0 to 1: whether the face is seen, or how much the sound varies like speech.
    """

    values: np.ndarray
    presence: np.ndarray
    start_s: float

    @property
    def has_pictures(self) -> bool:
        """For a face: whether there are measures of the mouth's picture too."""
        return self.values.shape[2] > SHAPE_MEASURES


def face_measures(clip: Clip, landmarks: Feature) -> Feature:
    """(frames, measures) of the mouth's shape, and then of its picture if the recording has a video."""
    measures = _mouth_shape(clip, landmarks)
    if probe(clip.recording.video_path).has_video:
        pictures = (row.values for row in REGION.rows(clip, landmarks.rows()))
        measures = np.hstack([measures, picture_measures(pictures)])
    return Feature(measures, landmarks.times)


def face_changes(measures: Feature) -> Changes:
    """The changes of `face_measures`, which are NaN in frames without a face."""
    seen, times = np.isfinite(measures.values).all(axis=1), _steps(measures.times)
    if seen.sum() < 2:
        return Changes(np.zeros((len(times), len(SCALES_S), SHAPE_MEASURES, 2)), np.zeros(len(times)), times[0])
    known = measures.times[seen]
    covered = np.abs(known[nearest_frames(known, times)] - times) <= 1.5 * period_s(measures.times)
    values = _band_passed(_interpolated(measures.values[seen], known, times), _LEAST_MOTION, covered)
    if not values[:, :, SHAPE_MEASURES:].any():  # blank pictures
        values = values[:, :, :SHAPE_MEASURES]
    return Changes(values, covered.astype(float), times[0])


def sound_changes(clip: Clip) -> Changes:
    """The changes of the sound's level in each mel band, and of each band's share of the whole."""
    powers = _band_powers(clip)
    logs = [np.log(powers.values + 10 ** (-floor_db / 10)) for floor_db in FLOORS_DB]
    compressed = (powers.values + 1e-3) ** 0.7
    levels = np.hstack([*logs, MEL_BANDS * compressed / compressed.sum(axis=1, keepdims=True)])
    times = _steps(powers.times)
    levels = _interpolated(ndimage.gaussian_filter1d(levels, 0.8, axis=0, mode="nearest"), powers.times, times)
    values = _band_passed(levels, _LEAST_LEVEL_CHANGE, np.ones(len(times), bool))
    return Changes(values, _speech_likeness(levels[:, :MEL_BANDS]), times[0])


def smooth(values: np.ndarray, deviation_s: float) -> np.ndarray:
    """A Gaussian average along the steps of the first axis."""
    return ndimage.gaussian_filter1d(values, deviation_s / STEP_S, axis=0, mode="nearest", truncate=3)


def _mouth_shape(clip: Clip, landmarks: Feature) -> np.ndarray:
    """(frames, SHAPE_MEASURES). The last millimetres of the gap change the sound most, so two measures magnify them."""
    distances = lip_and_jaw_distances(clip, landmarks.values)
    gap = distances[:, 0] / _NEARLY_CLOSED
    return np.column_stack([distances, np.log1p(gap), np.tanh(gap)])


def _band_powers(clip: Clip) -> Feature:
    """(frames, MEL_BANDS) every 10 ms: each band's power, relative to its loud frames."""
    powers = cues.band_powers(clip, even_triangles(mel(cues.BINS_HZ), mel(LOWEST_HZ), mel(HIGHEST_HZ), MEL_BANDS))
    sounding = powers.values[powers.values.max(axis=1) > cues.FAINTEST_POWER]  # padding with silence changes nothing
    loud = np.percentile(sounding, 95, axis=0) if len(sounding) else 0
    return Feature(cues.relative_to(loud, powers.values), powers.times)


def _speech_likeness(levels: np.ndarray) -> np.ndarray:
    """(steps,) near 1 where log levels rise and fall at the rate of syllables, near 0 in silence or steady noise."""
    fine_s, coarse_s = SCALES_S[1]
    variance = smooth(((smooth(levels, fine_s) - smooth(levels, coarse_s)) ** 2).mean(axis=1), 0.1)
    return variance**2 / (variance**2 + 0.05**2)


def _steps(times: np.ndarray) -> np.ndarray:
    """Two or more times, `STEP_S` apart, over the span of `times`."""
    return times[0] + STEP_S * np.arange(max(2, round((times[-1] - times[0]) / STEP_S) + 1))


def _interpolated(values: np.ndarray, times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(wanted, times, column) for column in values.T])


def _band_passed(measures: np.ndarray, least: float, covered: np.ndarray) -> np.ndarray:
    """The `values` of `Changes`. Only the `covered` steps count, and a deviation under `least` is none."""
    measures = (measures - measures[0]).astype(np.float32)
    values = np.zeros((len(measures), len(SCALES_S), measures.shape[1], 2), np.float32)
    for scale, (fine_s, coarse_s) in enumerate(SCALES_S):
        band = smooth(measures, fine_s) - smooth(measures, coarse_s)
        both = np.stack([band, np.gradient(band, axis=0)], axis=2)
        both[~covered] = 0
        deviations = np.sqrt((both**2).sum(axis=0, dtype=float) / max(1, covered.sum()))
        both /= np.where((deviations[:, :1] > least) & (deviations > 0), deviations, np.inf)
        # Gain control, so that one loud syllable, a wide gesture or a cut does not decide alone.
        values[:, scale] = both / np.sqrt(smooth((both**2).mean(axis=(1, 2)), _GAIN_S) + _GAIN_FLOOR)[:, None, None]
    return values
