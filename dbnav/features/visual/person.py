"""Telling whether a face is still the same person's, by the look of the head and what surrounds it.

This is not face recognition. It knows someone again in the same scene and light, and takes them for a stranger in
another. The distances were chosen on the interviews and on GRID's speakers, who all sit before one backdrop.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from dbnav.features.visual.face_texture import SIZE, pattern_histograms
from dbnav.features.visual.geometry import Similarity, bounding_box
from dbnav.features.visual.sampling import crop

ALIKE, ALIKE_COLOURS = 0.55, 0.33
"""Two looks show one person if they are this near, or their colours alone are: a turn of the head changes the texture.

A cut is a larger change from one frame to the next, and after it only a face that is this near is the same person's.
"""

UNLIKE_COLOURS, UNLIKE_SKIN, UNLIKE_TEXTURE = 0.78, 0.73, 0.68
"""Without a cut, as after a dissolve, a face is another's only if it is this far from a person's looks in all three.

A moving camera changes the surroundings alone, new light only the colours, and a turn of the head mostly the texture.
"""

LOOK_INTERVAL = 10  # frames between looks at a face that is followed
RECENT_LOOKS = 3  # these may be part of a dissolve, so they do not yet count as the person's
MOST_LOOKS = 100
_NEW_LOOK = 0.3  # a look that is nearer than this to a known one is not worth keeping
_SUDDEN_CHANGE = 0.3  # between two frames' sketches; under this, there is no need to compare their looks

_MARGIN, _SKETCH_SIZE = 1.5, 16
_FACE_IN_HEAD = Similarity(0.68, 10 + 10j)
_DOWN, _ACROSS = np.mgrid[: SIZE // 2, : SIZE // 2] - (SIZE / 2 - 1) / 2
_ZONES = np.select([(_ACROSS / 8) ** 2 + (_DOWN / 10) ** 2 < 1, _DOWN < -5, _DOWN > 5], [0, 1, 2], 3).ravel()
"""The face, what is above it, what is below it, and its sides."""
_BINS = (4, 9, 13, 13)  # zones, brightness, red less green, blue less green
_ZONE_SHARES = 1 / np.bincount(_ZONES)[_ZONES]
_USUAL_COLOURS, _USUAL_GREYS, _USUAL_TEXTURE = 2.46, 1.2, 1.73  # how far apart two people's histograms usually are
_COLOURFULNESS = (1.0, 4.0)  # the deviation of a grey picture's colours, and of a coloured one's, in levels of 255


@dataclass(frozen=True)
class Face:
    """A square round a face: its centre, and its top edge as a vector along the eyes."""

    centre: complex
    side: complex

    @classmethod
    def around(cls, points: np.ndarray, direction: complex = 1) -> "Face":
        centre, width, height = bounding_box(points, direction)
        return cls(centre, max(width, height) * direction)

    def overlaps(self, other: "Face") -> bool:
        return abs(self.centre - other.centre) < max(abs(self.side), abs(other.side)) / 2


@dataclass(frozen=True, eq=False)
class Look:
    """Histograms of the colours in and around a face, and of its texture. They change little as the head moves.

    usual: how far such colours usually are from another person's, which is less in grey footage.
    """

    colours: np.ndarray
    texture: np.ndarray
    usual: float

    @classmethod
    def of(cls, image: np.ndarray, face: Face) -> "Look":
        head = _head(image, face, SIZE)
        texture = pattern_histograms(crop(head @ np.full(3, 1 / 3, np.float32), _FACE_IN_HEAD, SIZE, SIZE))
        colourfulness = max((head[..., 0] - head[..., 1]).std(), (head[..., 2] - head[..., 1]).std())
        usual = float(np.interp(colourfulness, _COLOURFULNESS, (_USUAL_GREYS, _USUAL_COLOURS)))
        return cls(_colour_histograms(head), texture, usual)

    def colour_distance(self, other: "Look") -> float:
        return float(np.linalg.norm(self.colours - other.colours)) / max(self.usual, other.usual)

    def skin_distance(self, other: "Look") -> float:
        """The distance of the face's own colours, on the scale of that of all the zones."""
        distance = np.sqrt(len(self.colours)) * np.linalg.norm(self.colours[0] - other.colours[0])
        return float(distance) / _USUAL_COLOURS  # even in grey, where mere shading would otherwise pass for new skin

    def texture_distance(self, other: "Look") -> float:
        return float(np.linalg.norm(self.texture - other.texture)) / _USUAL_TEXTURE

    def distance(self, other: "Look") -> float:
        """0 for the same picture, and about 1 for two people in different places."""
        return float(np.hypot(self.colour_distance(other), self.texture_distance(other)) / np.sqrt(2))

    def is_like(self, other: "Look") -> bool:
        return self.colour_distance(other) < ALIKE_COLOURS or self.distance(other) < ALIKE


class Person:
    """Someone in a video. Show it every RGB frame with `watch`, and then any face that may be theirs with `claims`.

    face:    where they were last seen.
    is_gone: whether the picture has been cut to something else since.
    """

    def __init__(self, image: np.ndarray, face: Face) -> None:
        self.face, self.is_gone = face, False
        self._image = image
        self._looks = deque([Look.of(image, face)], MOST_LOOKS)
        self._recent: deque[Look] = deque()
        self._frames_unseen = self._frames_since_look = 0
        self._change = 0.0  # of the sketch of their place, in the last frame

    def watch(self, image: np.ndarray) -> None:
        """Go on to the next frame, and notice a cut: the place where they were looks different at once."""
        before, self._image = self._image, image
        self._frames_unseen += 1
        self._frames_since_look += 1
        if self.is_gone:
            return
        motion = self._change
        self._change = float(np.linalg.norm(_sketch(image, self.face) - _sketch(before, self.face)))
        if self._change < _SUDDEN_CHANGE:
            return
        last, now = Look.of(before, self.face), Look.of(image, self.face)
        # Fast motion changes the colours too, but it does not start at once.
        if not last.is_like(now) and last.colour_distance(now) > min(1.5 * motion, ALIKE):
            self.is_gone, self._change = True, 0.0
            if self._frames_unseen == 1:
                self._recent.append(last)
            self._settle(leaving=0)

    def resembles(self, look: Look) -> bool:
        """Whether a face of this look may be theirs."""
        if self.is_gone:
            return any(map(look.is_like, self._looks))
        return any(
            look.colour_distance(known) < UNLIKE_COLOURS
            or look.skin_distance(known) < UNLIKE_SKIN
            or look.texture_distance(known) < UNLIKE_TEXTURE
            for known in reversed(self._looks)
        )

    def claims(self, face: Face) -> bool:
        """Whether this face of the current frame is theirs. If so, that is where they now are."""
        if self.is_gone or self._frames_unseen > 1 or self._frames_since_look >= LOOK_INTERVAL:
            look = Look.of(self._image, face)
            if not self.resembles(look):
                self.is_gone = True
                self._recent.clear()
                return False
            self._recent.append(look)
            self._settle(leaving=RECENT_LOOKS)
            self._frames_since_look = 0
        self.face, self.is_gone, self._frames_unseen = face, False, 0
        return True

    def _settle(self, leaving: int) -> None:
        """Count all but the last few of the recent looks as the person's."""
        while len(self._recent) > leaving:
            look = self._recent.popleft()
            if min(map(look.distance, self._looks)) > _NEW_LOOK:
                self._looks.append(look)


class Anyone(Person):
    """Stands for a person in a video that is known to show no one else in their place, whatever they look like."""

    def resembles(self, look: Look) -> bool:
        return True


def _head(image: np.ndarray, face: Face, size: int) -> np.ndarray:
    """(size, size, 3): the face with some of its surroundings."""
    return crop(image, Similarity.onto_square(face.centre, _MARGIN * face.side, size), size, size)


def _sketch(image: np.ndarray, face: Face) -> np.ndarray:
    """A tiny picture of the head, of length 1 unless it is blank, which brightness and contrast do not change."""
    values = _head(image, face, _SKETCH_SIZE).ravel()
    values -= values.mean()
    return values / (np.linalg.norm(values) + 1)


def _colour_histograms(head: np.ndarray) -> np.ndarray:
    """(zones, bins) square roots of the colours' shares. A pixel is split among the eight bins round its colour."""
    rows = head[::2] + head[1::2]
    red, green, blue = ((rows[:, ::2] + rows[:, 1::2]) / 4).reshape(-1, 3).T
    places = ((red + green + blue) * 7 / 765, (red - green) / 12 + 3, (blue - green) / 12 + 5)
    bins, shares = _ZONES[None], _ZONE_SHARES[None]
    for place, count in zip(places, _BINS[1:], strict=True):
        fraction, lower = np.modf(np.clip(place, 0, count - 2))
        bins = bins * count + lower.astype(int)
        bins, shares = np.vstack([bins, bins + 1]), np.vstack([shares * (1 - fraction), shares * fraction])
    counts = np.bincount(bins.ravel(), shares.ravel(), math.prod(_BINS))
    return np.sqrt(counts, dtype=np.float32).reshape(_BINS[0], -1)
