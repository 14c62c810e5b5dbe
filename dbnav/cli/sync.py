from pathlib import Path
from typing import Annotated, Literal

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs, pipeline_files
from dbnav.cli._report import print_json, say
from dbnav.errors import DbnavError

PAINTED = ".synchrony.mp4"


def sync(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Clips of a talking face, with sound.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for all values, as NPZ and CSV.")
    ] = None,
    paint: Annotated[bool, typer.Option("--paint", help="Also write each clip with its synchrony painted on.")] = False,
    paint_motion: Annotated[Literal["nonrigid", "rigid", "combined"], typer.Option(help="What to paint.")] = "combined",
    paint_stage: Annotated[Literal["raw", "filtered"], typer.Option(help="Before or after the event filter.")] = "raw",
    sound: Annotated[
        Literal["pitch", "loudness"], typer.Option(help="Pitch is the paper's; loudness does better.")
    ] = "pitch",
    audio: Annotated[Path | None, typer.Option(help="The sound of a single clip, in place of its own.")] = None,
    landmarks: options.Landmarks = None,
    tracker: Annotated[str, typer.Option(help="The pipeline that gives landmarks, such as asm.")] = "landmarks",
    fps: options.Fps = None,
    window_ms: Annotated[int, typer.Option(min=40, max=10_000, help="The window of mutual information.")] = 840,
    search_ms: Annotated[int, typer.Option(min=50, max=5000, help="The largest offset to look for.")] = 600,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Measure the audio-video offset, and the synchrony of each part of the face."""
    from dbnav.analysis.synchrony import report, study_clip
    from dbnav.media.probe import probe
    from dbnav.media.recording import Recording
    from dbnav.plots.painting import paint_clip

    if len(videos) > 1 and (audio or landmarks):
        raise DbnavError("--audio and --landmarks belong to one clip, but several were given.")
    if paint and output is None:
        raise DbnavError("--paint needs a folder to write to; add -o FOLDER.")
    for video in videos:
        if not probe(video).has_video and paint:
            raise DbnavError(f"{video}: the file has no video track to paint.")
    names = report.clip_names(videos)
    if output:
        files = *report.TABLES, *(name + end for name in names for end in (*report.FRAME_SUFFIXES, PAINTED))
        check_outputs([output / file for file in files], [*videos, audio, landmarks], pipeline_files(tracker))

    recordings = [Recording(audio or video, video if audio else None, landmarks, fps=fps) for video in videos]
    summaries = []
    for index, (recording, name) in enumerate(zip(recordings, names, strict=True)):
        control = recordings[(index + 1) % len(videos)] if len(videos) > 1 else None
        found = study_clip(
            recording, control, sound=sound, tracker=tracker, window_ms=window_ms, search_ms=search_ms, seed=seed
        )
        summaries.append(report.Summary.of(found, name))
        say(f"{recording.video_path}: {note}" for note in found.notes)
        if output:
            report.save_frames(found, output, name)
            if paint:
                paint_clip(found, output / (name + PAINTED), paint_motion, paint_stage)
    if output:
        report.save_tables(summaries, output)
    if as_json:
        print_json(report.as_json(summaries))
    else:
        print(report.as_text(summaries))
