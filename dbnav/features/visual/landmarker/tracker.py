"""Following one face through the frames of a clip."""

import math
from itertools import product

import numpy as np

from dbnav.features.visual.landmarker.networks import Networks, face_around
from dbnav.features.visual.person import Anyone, Face, Look, Person

SURVEY_INTERVAL = 50  # frames between looks for other faces while one is followed
SEARCH_INTERVAL = 10  # frames between looks for small faces while none is followed
MOST_PEOPLE = 100  # more are not counted, so that a long film's later frames cost no more than its first


class FaceTracker:
    """Call it with each RGB frame in turn, for the 468 points of one person's face, or None where it is not seen.

    `rank` chooses the person. People are numbered from 1 as they appear, and the larger first if they appear together.
    With `one_person`, a face that takes another's place at a cut is taken for the same person's.
    """

    def __init__(self, rank: int = 1, one_person: bool = False) -> None:
        self._rank = rank
        self._new_person = Anyone if one_person else Person
        self._networks = Networks()
        self._people: list[Person] = []
        self._followed: Person | None = None
        self._bystanders: list[Face] = []  # the faces last seen beside the followed one, or in place of it
        self._frames_seen = self._frames_lost = 0

    @property
    def people(self) -> int:
        """How many people have been seen."""
        return len(self._people)

    @property
    def is_cut_away(self) -> bool:
        """Whether the picture has been cut from the followed person to something else."""
        return self._followed is not None and self._followed.is_gone

    def __call__(self, image: np.ndarray) -> np.ndarray | None:
        for person in self._people:
            person.watch(image)
        points = self._follow(image)
        if points is None:
            points = self._find(image)
        if points is None:
            self._frames_lost += 1
        else:
            self._frames_lost = 0
            self._frames_seen += 1
        return points

    def _follow(self, image: np.ndarray) -> np.ndarray | None:
        """The points of the followed face, if it is still where it was in the last frame."""
        if self._followed is None or self._frames_lost:
            return None
        points = self._networks.mesh(image, self._followed.face)
        if points is None or not self._followed.claims(face_around(points)):
            return None
        if self._frames_seen % SURVEY_INTERVAL == 0:
            self._bystanders = _apart_from(self._followed.face, self._survey(image, closely=True))
            # The shot has not changed, so there is someone new only if there are more faces than people.
            self._place(image, self._bystanders, most_new=len(self._bystanders) + 1 - self.people)
        return points

    def _find(self, image: np.ndarray) -> np.ndarray | None:
        """The points of the wanted person, from a search of the whole frame."""
        closely = self._frames_lost % SEARCH_INTERVAL == 0
        faces = self._survey(image, closely)
        if not closely and any(self._may_be_wanted(image, face) for face in faces):
            faces = self._survey(image, closely=True)  # a choice is made among all the faces, small ones too
        if self._followed is None:
            self._place(image, faces)
            self._bystanders = [person.face for person in self._people]
            if self.people < self._rank:
                return None
            self._followed = self._people[self._rank - 1]
            candidates = [self._followed.face]
        else:
            # Never pass to a bystander: a face nearer to where one of them was is taken to be theirs.
            last = self._followed.face
            candidates = [face for face in faces if _nearest([last, *self._bystanders], face) is last]
            candidates = [face for face in candidates if self._followed.resembles(Look.of(image, face))]
            candidates.sort(key=lambda face: abs(face.centre - last.centre))
            self._place(image, _apart_from(candidates[0], faces) if candidates else faces)
        if not candidates:
            return None
        self._bystanders = _apart_from(candidates[0], faces)
        points = self._networks.mesh(image, candidates[0])
        return points if points is not None and self._followed.claims(face_around(points)) else None

    def _may_be_wanted(self, image: np.ndarray, face: Face) -> bool:
        if any(face.overlaps(other) for other in self._bystanders):
            return False
        return self._followed is None or self._followed.resembles(Look.of(image, face))

    def _place(self, image: np.ndarray, faces: list[Face], most_new: int = MOST_PEOPLE) -> None:
        """Give each face to the nearest person whom it resembles, except the followed one. The rest are new people."""
        looks = {face: Look.of(image, face) for face in faces}
        waiting = [person for person in self._people if person is not self._followed]
        pairs = sorted(product(waiting, faces), key=lambda pair: abs(pair[0].face.centre - pair[1].centre))
        for person, face in pairs:
            if person in waiting and face in looks and person.resembles(looks[face]):
                person.claims(face)
                waiting.remove(person)
                del looks[face]
        room = max(0, min(most_new, MOST_PEOPLE - self.people))
        for face in sorted(looks, key=lambda face: -abs(face.side))[:room]:
            self._people.append(self._new_person(image, face))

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
                    faces.append(face_around(points))
        return faces


def _apart_from(followed: Face, faces: list[Face]) -> list[Face]:
    return [face for face in faces if not face.overlaps(followed)]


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
