"""A face's landmarks in every frame: from the recording's landmark file, else from the automatic landmarker."""

import importlib.util
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.frame_rate import ASSUMED
from dbnav.features.plugin import Clip, Row, StreamedPlugin, setting
from dbnav.features.visual.geometry import to_pairs
from dbnav.features.visual.landmark_files import MOST_FRAMES, LandmarkFile, read_landmarks
from dbnav.media.probe import probe, stamp
from dbnav.media.recording import DEFAULT_FPS, Recording
from dbnav.media.video import image_files

MESH_POINTS = 468
SPARE_FRAMES = 2  # decoders disagree by this many on the length of a video


class NoSuchFace(DbnavError):
    """The face that was asked for is in no frame."""


@dataclass(frozen=True)
class Landmarks(StreamedPlugin):
    """The face's points, (points, 2): x and y in pixels from the centre of the top left one. NaN without a face.

    face:        which of several faces to follow. They count from 1 as they appear, the larger first.
    first_frame: the number that a landmark file gives to the video's first frame, where that is not evident.
    one_person:  true follows the face across every cut, for a video that is known to show only one person.

    The feature's `info` has the number of its `face`, and how many `faces` there are.
    """

    reads = ("video",)
    face: int = setting(1, at_least=1)
    first_frame: int | None = setting(None, at_least=0, at_most=MOST_FRAMES)
    one_person: bool = False

    def lacks(self, recording: Recording) -> str | None:
        if recording.landmarks:
            stamp(recording.landmarks)
            return None
        if reason := super().lacks(recording):
            return reason
        if importlib.util.find_spec("ai_edge_litert") is None:
            return (
                f"{recording.video_path}: finding a face needs a landmark file, or the extra `face`: in a clone of "
                'dbnav, run pip install ".[face]"'
            )
        return None

    def rows(self, clip: Clip, *inputs: Iterator[Row]) -> Iterator[Row]:
        if path := clip.recording.landmarks:
            return counting_missing(self._from_file(clip, path), path, clip.note, "no landmarks")
        return counting_missing(self._tracked(clip), clip.recording.video_path, clip.note, "no face")

    def _tracked(self, clip: Clip) -> Iterator[Row]:
        from dbnav.features.visual.landmarker.tracker import FaceTracker

        tracker, first_cut_s = FaceTracker(self.face, self.one_person), None
        for frame in clip.frames():
            points = pairs_or_missing(tracker(frame.rgb), MESH_POINTS)
            if first_cut_s is None and tracker.is_cut_away:
                first_cut_s = frame.time_s - frame.duration_s / 2
            yield Row(frame.time_s, points, {"face": self.face, "faces": tracker.people})
        self._report_faces(clip, clip.recording.video_path, tracker.people)
        if first_cut_s is not None and tracker.people > 1 and not self.one_person:
            clip.note(cut_note(first_cut_s))

    def _report_faces(self, clip: Clip, path: Path, count: int) -> None:
        if self.face > count > 0:
            raise NoSuchFace(f"{path}: face={self.face} was asked for, but no more than {count} were seen.")
        if count > 1 and self.face == 1:
            clip.note(
                f"{count} faces were seen. `landmarks` follows the largest of the first to appear, landmarks(face=2) "
                "the next, and speaking_face the one that speaks."
            )

    def _from_file(self, clip: Clip, path: Path) -> Iterator[Row]:
        file = read_landmarks(path, self.face)
        self._report_faces(clip, path, file.faces)
        if not np.isfinite(file.points).any():
            raise DbnavError(f"{path}: no landmarks in any frame.")
        if probe(clip.recording.video_path).has_video:
            return self._on_video(clip, path, file)
        return self._on_own_clock(clip, path, file)

    def _on_video(self, clip: Clip, path: Path, file: LandmarkFile) -> Iterator[Row]:
        """One row for each frame of the video, at its time."""
        video = clip.recording.video_path
        indices = _indices_by_name(file, video) or self._indices(path, file)
        points, relative = dict(zip(indices, file.points, strict=True)), file.relative
        missing = np.full_like(file.points[0], np.nan)
        count = 0
        for count, frame in enumerate(clip.frames(), 1):
            values = points.get(count - 1, missing)
            if relative:
                values = values * frame.gray.shape[::-1]
            elif not file.has_square_pixels:
                values = values * frame.stretch
            yield Row(frame.time_s, values.astype(np.float32), {"face": self.face, "faces": file.faces})
        if file.numbers is None and not file.names and len(points) != count:
            raise DbnavError(
                f"{path}: {len(points)} rows for the {count} frames of {video}; give every frame a row, or add a "
                "column `frame`."
            )
        if max(indices) >= count + SPARE_FRAMES:
            raise DbnavError(f"{path}: the landmarks run to frame {max(indices) + 1}, but {video} has only {count}.")

    def _on_own_clock(self, clip: Clip, path: Path, file: LandmarkFile) -> Iterator[Row]:
        """Without a video, times come from the file's timestamps, else from the recording's frame rate."""
        if file.relative:
            raise DbnavError(f"{path}: the points are fractions of the picture's size, so the video is needed too.")
        indices = np.array(self._indices(path, file))
        order = indices.argsort()
        indices, frames = indices[order], np.arange(indices.max() + 1)
        period_s = 1 / (clip.recording.fps or DEFAULT_FPS)
        starts_s = indices * period_s if file.starts_s is None else file.starts_s[order]
        if len(indices) > 1:
            if (np.diff(starts_s) <= 0).any():
                raise DbnavError(f"{path}: the timestamps do not rise from frame to frame.")
            period_s = (starts_s[-1] - starts_s[0]) / (indices[-1] - indices[0])
        if file.starts_s is None and clip.recording.fps is None:
            clip.note(f"the landmarks have no timestamps and no video, {ASSUMED}")
        times_s = np.interp(frames, indices, starts_s - indices * period_s) + (frames + 0.5) * period_s
        points = dict(zip(indices.tolist(), file.points[order].astype(np.float32), strict=True))
        missing = np.full(file.points.shape[1:], np.nan, np.float32)
        for index, time_s in enumerate(times_s):
            yield Row(float(time_s), points.get(index, missing), {"face": self.face, "faces": file.faces})

    def _indices(self, path: Path, file: LandmarkFile) -> list[int]:
        """The frame of each row, from 0."""
        if (numbers := file.numbers) is None:
            if len(file.names) > 1:
                raise DbnavError(f"{path}: name each file after its picture, or end its name with its frame number.")
            return list(range(len(file.points)))
        if (
            (numbers % 1).any()
            or len(set(numbers)) < len(numbers)
            or not 0 <= min(numbers) <= max(numbers) <= MOST_FRAMES
        ):
            raise DbnavError(f"{path}: frame numbers must be whole, all different, and from 0 to {MOST_FRAMES:,}.")
        first = self.first_frame
        if first is None:
            first = _evident_first_frame(numbers, file.first_frame)
        if first is None:
            raise DbnavError(
                f"{path}: it is not evident whether frames count from 0 or from 1; start the pipeline with "
                "landmarks(first_frame=0) or landmarks(first_frame=1)."
            )
        if numbers.min() < first:
            raise DbnavError(f"{path}: there is a frame {numbers.min():.0f}, before first_frame={first}.")
        return [int(number) - first for number in numbers]


def _evident_first_frame(numbers: np.ndarray, of_format: int | None) -> int | None:
    """The number of the video's first frame, if the frame numbers or the file's format show it."""
    if numbers.min() == 0:
        return 0
    if numbers.max() == len(numbers):  # they run 1, 2, 3, ... without a gap
        return 1
    return of_format


def _indices_by_name(file: LandmarkFile, video: Path) -> list[int] | None:
    """The frame of each per-frame file, if they are named after the pictures."""
    pictures = {picture.stem: index for index, picture in enumerate(image_files(video) if video.is_dir() else [video])}
    if not pictures.keys() & file.names:
        return None
    if strays := [name for name in file.names if name not in pictures]:
        raise DbnavError(f"{video}: there are landmarks for '{strays[0]}', but no picture of that name.")
    return [pictures[name] for name in file.names]


def cut_note(time_s: float) -> str:
    """What a tracker says when it has left out another shot's face."""
    return (
        f"the picture cuts away from the followed face at {time_s:.2f} s, and faces that look different are left out. "
        "If every shot shows the same person, set one_person=true, as in landmarks(one_person=true) | lips."
    )


def pairs_or_missing(shape: np.ndarray | None, count: int) -> np.ndarray:
    """One frame of landmarks, (count, 2); NaN if there is no shape."""
    return np.full((count, 2), np.nan, np.float32) if shape is None else to_pairs(shape)


def counting_missing(rows: Iterable[Row], path: Path, note: Callable[[str], None], lack: str) -> Iterator[Row]:
    """Pass rows on, then say how many were missing. It is an error if all were."""
    missing = total = 0
    for row in rows:
        total += 1
        missing += bool(np.isnan(row.values).all())
        yield row
    if missing == total:
        raise NoSuchFace(f"{path}: {lack} in any of the {total} frames.")
    if missing:
        note(f"{lack} in {missing} of {total} frames; they are missing observations.")
