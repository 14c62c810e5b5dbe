"""Mouth width and lip heights: the visual features of the audio-visual word models."""

from dataclasses import dataclass

import numpy as np

from dbnav.features.plugin import Clip, Feature, Plugin
from dbnav.features.visual.geometry import from_pairs
from dbnav.features.visual.layouts import part_indices
from dbnav.media.spool import columns


@dataclass(frozen=True)
class Lips(Plugin):
    """Mouth width, upper lip height and lower lip height, in eye distances.

    eyes, lips: the points to use, for landmarks of an unknown layout.
    """

    inputs = ("landmarks",)
    eyes: tuple[int, ...] | None = None
    lips: tuple[int, ...] | None = None

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        points = inputs[0].values
        eyes = from_pairs(columns(points, part_indices(clip, points[0], "eyes", self.eyes)))
        lips = from_pairs(columns(points, part_indices(clip, points[0], "lips", self.lips)))
        return Feature(lip_measures(eyes, lips), inputs[0].times)


def lip_measures(eyes: np.ndarray, lips: np.ndarray) -> np.ndarray:
    """(frames, 3) from the outer eye corners (frames, 2) and the lips' corner, top, corner and bottom (frames, 4).

    The width joins the corners. The heights run from that line to the outer edges of the lips, so they add up to the
    mouth's height; a smile that lifts the corners above the upper lip makes its height negative. None of the three
    changes when the head moves, rolls or nears the camera.
    """
    corner, top, other_corner, bottom = lips.T
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):  # a lost face may be written as zeros
        width = np.abs(other_corner - corner)

        def height(point: np.ndarray) -> np.ndarray:
            return ((point - corner) * width / (other_corner - corner)).imag

        up = np.sign(height(eyes.mean(axis=1)))
        measures = np.array([width, up * height(top), -up * height(bottom)]) / np.abs(eyes[:, 1] - eyes[:, 0])
    return np.where(np.isfinite(measures), measures, np.nan).T
