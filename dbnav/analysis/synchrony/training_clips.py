"""From a folder or a manifest of talking faces to a synchrony map."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dbnav.analysis.synchrony.learning import Example, Learnt, learn_from
from dbnav.analysis.synchrony.study import open_clip
from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.recipes import VIDEO_SUFFIXES, files_below
from dbnav.errors import DbnavError
from dbnav.features.front_end import shared_feature
from dbnav.media.probe import probe
from dbnav.media.recording import Recording
from dbnav.support.parallel import distributed


class TrainingClip(NamedTuple):
    person: str
    recording: Recording


def learn_map(
    clips: str | os.PathLike[str],
    *,
    workers: int | None = None,
    progress: Callable[[int, int, str], None] | None = None,
) -> Learnt:
    """Learn a map from the clips that `find_clips` finds. Those that cannot be used are left out, with a note.

    `progress` is called with the number of clips that are read, their total, and the last one's name.
    """
    found, examples, notes = find_clips(Path(clips)), [], []
    with distributed(_example_or_fault, found, workers) as results:
        for number, (clip, result) in enumerate(zip(found, results, strict=True), 1):
            if progress:
                progress(number, len(found), str(clip.recording.video_path))
            if isinstance(result, Example):
                examples.append(result)
            else:
                notes.append(f"Left out {result}")
    try:
        return replace(learn_from(examples), notes=tuple(notes))
    except DbnavError as error:
        raise DbnavError("\n".join([*notes[:10], f"{clips}: {error}"])) from None


def find_clips(source: Path) -> list[TrainingClip]:
    """A manifest's rows, or the videos in a folder and below it. The clips of one subfolder are one person's."""
    if not source.is_dir():
        return [TrainingClip(each.speaker, each.recording) for each in read_manifest(source).utterances]
    clips = []
    for file in filter(_may_be_video, files_below(source)):
        parts = file.relative_to(source).parts
        clips.append(TrainingClip(parts[0] if len(parts) > 1 else "", Recording(file)))
    if not clips:
        raise DbnavError(f"{source}: there are no videos in this folder or below it.")
    return clips


def _may_be_video(file: Path) -> bool:
    """A damaged video counts, so that the user is told of it."""
    try:
        contents = probe(file)
    except DbnavError:
        return file.suffix.lower() in VIDEO_SUFFIXES
    return contents.is_recording and contents.has_video


def _example_or_fault(training_clip: TrainingClip) -> Example | str:
    person, recording = training_clip
    try:
        example = Example.of(person, open_clip(recording), shared_feature(recording, "landmarks"))
    except DbnavError as error:
        return str(error)
    if not (example.face.values.any() and example.sound.values.any()):
        return f"{recording.path}: the audio is silent, or the face is still."
    return example
