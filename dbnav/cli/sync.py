from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs, check_plot_name, pipeline_files
from dbnav.cli._report import print_json, say
from dbnav.errors import DbnavError

if TYPE_CHECKING:
    from dbnav.analysis.synchrony import Offset
    from dbnav.media.recording import Recording

PAINTED, PLOTTED = ".synchrony.mp4", ".lags.png"


def sync(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO", help="Clips of a talking face, with sound.")],
    fix: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a copy with the sound in step; the pictures are kept.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the agreement against the lag: .png, .svg or .pdf.")
    ] = None,
    tables: Annotated[
        bool, typer.Option("--tables", help="Also print the tables of the synchrony paper's method.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for all values, as NPZ and CSV, and the plot.")
    ] = None,
    paint: Annotated[bool, typer.Option("--paint", help="Also write each clip with its synchrony painted on.")] = False,
    paint_motion: Annotated[Literal["nonrigid", "rigid", "combined"], typer.Option(help="What to paint.")] = "combined",
    paint_stage: Annotated[Literal["raw", "filtered"], typer.Option(help="Before or after the event filter.")] = "raw",
    sound: Annotated[
        Literal["pitch", "loudness"],
        typer.Option(help="For --tables and -o. The synchrony paper has pitch; loudness does better."),
    ] = "pitch",
    audio: Annotated[Path | None, typer.Option(help="The sound of a single clip, in place of its own.")] = None,
    landmarks: options.Landmarks = None,
    tracker: Annotated[str, typer.Option(help="The pipeline that gives landmarks, such as asm.")] = "landmarks",
    fps: options.Fps = None,
    window_ms: Annotated[int, typer.Option(min=40, max=10_000, help="The window of mutual information.")] = 840,
    search_ms: Annotated[int | None, typer.Option(min=50, help="The largest offset to accept.  [default: any]")] = None,
    map_file: Annotated[
        Path | None, typer.Option("--map", metavar="FILE", help="A map from learn-sync, in place of dbnav's own.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Measure the audio-video offset, say which face speaks, and show which parts of it move with the voice."""
    from dbnav.analysis.synchrony import measure_offset, report, study_clip
    from dbnav.media.recording import Recording

    if len(videos) > 1 and (audio or landmarks or fix or plot):
        raise DbnavError("--audio, --landmarks, --fix and --plot belong to one clip, but several were given.")
    if paint and output is None:
        raise DbnavError("--paint needs a folder to write to; add -o FOLDER.")
    _check_files(videos, paint, fix, plot)
    names, outputs = report.clip_names(videos), [fix, plot]
    if output:
        outputs += [output / name for name in report.TABLES]
        outputs += [output / (name + end) for name in names for end in (*report.FRAME_SUFFIXES, PAINTED, PLOTTED)]
    check_outputs(outputs, [*videos, audio, landmarks, map_file], pipeline_files(tracker))

    recordings = [Recording(audio or video, video if audio else None, landmarks, fps=fps) for video in videos]
    summaries = []
    for index, (recording, name) in enumerate(zip(recordings, names, strict=True)):
        if tables or output or as_json:
            control = recordings[(index + 1) % len(videos)] if len(videos) > 1 else None
            study = study_clip(
                recording, control, sound=sound, tracker=tracker, window_ms=window_ms, search_ms=search_ms, map=map_file
            )
            summaries.append(report.Summary.of(study, name))
            offset, notes = study.offset, study.notes
        else:
            offset = measure_offset(recording, search_ms, tracker=tracker, map=map_file)
            notes = offset.notes
        say(f"{recording.video_path}: {note}" for note in notes)
        if not as_json:
            print(f"{name}: {offset.verdict}.", flush=True)
        if plot:
            _plot(offset, name, plot)
        if output:
            report.save_frames(study, output, name)
            _plot(offset, name, output / (name + PLOTTED))
        if output and paint:
            from dbnav.plots.painting import paint_clip

            paint_clip(study, output / (name + PAINTED), paint_motion, paint_stage)
    if output:
        report.save_tables(summaries, output)
    if as_json:
        print_json(report.as_json(summaries))
    elif tables:
        print(f"\n{report.as_text(summaries)}")
    if fix:
        _fix(recordings[0], offset, fix)


def _check_files(videos: list[Path], paint: bool, fix: Path | None, plot: Path | None) -> None:
    from dbnav.media import shifting
    from dbnav.media.probe import probe

    for video in videos:
        contents = probe(video)
        if paint and not contents.has_video:
            raise DbnavError(f"{video}: the file has no video track to paint.")
        if fix and not (contents.has_video and contents.is_recording):
            raise DbnavError(f"{video}: --fix needs a file with a video track to copy.")
    if fix:
        shifting.check_name(fix)
    check_plot_name(plot)


def _plot(offset: "Offset", name: str, path: Path) -> None:
    from dbnav.plots.figures import save_figure
    from dbnav.plots.lags import plot_lags

    save_figure(plot_lags(offset, name), path)


def _fix(recording: "Recording", offset: "Offset", path: Path) -> None:
    from dbnav.media.shifting import write_shifted

    if offset.offset_ms is None:
        raise DbnavError(f"{path}: no corrected copy was written, because there is no reliable offset.")
    write_shifted(recording.video_path, recording.path, offset.offset_ms, path)
    say([f"Wrote {path}"])
