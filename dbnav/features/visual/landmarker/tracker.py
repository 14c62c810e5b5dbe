"""Following one face through the frames of a clip."""

import math
from itertools import product

import numpy as np

from dbnav.features.visual.landmarker.networks import Face, Networks

SURVEY_INTERVAL = 50  # frames between looks for other faces while one is followed
SEARCH_INTERVAL = 10  # frames between looks for small faces while none is followed


class FaceTracker:
    """Call it with each RGB frame in turn, for the 468 points of one person's face, or None where it is not seen.

    `rank` chooses the person. Faces are numbered from 1 as they appear, and the larger first if they appear together.
    `most_faces` is the most that were seen at once.
    """

    def __init__(self, rank: int = 1) -> None:
        self.most_faces = 0
        self._rank = rank
        self._networks = Networks()
        self._followed: Face | None = None  # where it was last seen
        self._others: list[Face] = []
        self._frames_seen = self._frames_lost = 0

    def __call__(self, image: np.ndarray) -> np.ndarray | None:
        points = self._networks.mesh(image, self._followed) if self._followed and not self._frames_lost else None
        if points is None:
            points = self._find(image)
        elif self._frames_seen % SURVEY_INTERVAL == 0:
            self._note_others(self._survey(image, closely=True), Face.around(points))
        if points is None:
            self._frames_lost += 1
        else:
            self._followed, self._frames_lost = Face.around(points), 0
            self._frames_seen += 1
        return points

    def _find(self, image: np.ndarray) -> np.ndarray | None:
        faces = self._survey(image, closely=self._frames_lost % SEARCH_INTERVAL == 0)
        strangers = [face for face in faces if not any(face.overlaps(other) for other in self._others)]
        if strangers and self._frames_lost % SEARCH_INTERVAL:  # a choice is made among all the faces, small ones too
            faces = self._survey(image, closely=True)
        if (last := self._followed) is None:
            self._others = _in_order_of_appearance(self._others, faces)
            candidates = [face for face in self._others[self._rank - 1 :] if face in faces]
        else:
            # Never pass to a bystander: a face nearer to where one of them was is taken to be theirs.
            candidates = [face for face in faces if _nearest([last, *self._others], face) is last]
            candidates.sort(key=lambda face: abs(face.centre - last.centre))
        if not candidates:
            return None
        self._note_others(faces, candidates[0])
        return self._networks.mesh(image, candidates[0])

    def _note_others(self, faces: list[Face], followed: Face) -> None:
        self._others = [face for face in faces if not face.overlaps(followed)]

    def _survey(self, image: np.ndarray, closely: bool) -> list[Face]:
        """The faces that the detector proposes and the mesh confirms."""
        views = _views(image.shape[0], image.shape[1], closely)
        candidates = [found for view in views for found in self._networks.detect(image, *view)]
        tried: list[Face] = []
        faces: list[Face] = []
        for _, candidate in sorted(candidates, key=lambda found: -found[0]):
            if not any(candidate.overlaps(face) for face in tried + faces):
                tried.append(candidate)
                if (points := self._networks.mesh(image, candidate)) is not None:
                    faces.append(Face.around(points))
        self.most_faces = max(self.most_faces, len(faces))
        return faces


def _in_order_of_appearance(known: list[Face], seen: list[Face]) -> list[Face]:
    """The `known` faces, each moved to where it is now seen, and then those left over, largest first."""
    moved, waiting, left = list(known), set(range(len(known))), list(seen)
    while waiting and left:
        number, face = min(product(waiting, left), key=lambda pair: abs(known[pair[0]].centre - pair[1].centre))
        moved[number] = face
        waiting.remove(number)
        left.remove(face)
    return moved + sorted(left, key=lambda face: -abs(face.side))


def _nearest(faces: list[Face], target: Face) -> Face:
    return min(faces, key=lambda face: abs(face.centre - target.centre))


def _views(height: int, width: int, closely: bool) -> list[tuple[complex, float]]:
    """Squares (centre, side) for the detector: the whole frame and, as it misses small faces, overlapping parts."""
    whole = max(height, width)
    views = [(complex(width, height) / 2, float(whole))]
    if closely:
        side = whole / 2

        def centres(length: int) -> np.ndarray:
            count = max(1, math.ceil((length - side) / (0.75 * side)) + 1)
            return np.linspace(min(side, length) / 2, length - side / 2, count)

        views += [(complex(x, y), side) for x in centres(width) for y in centres(height)]
    return views
