from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from dbnav.cli import _options as options
from dbnav.cli._report import print_json, say


def identify(
    speakers: Annotated[Path, typer.Argument(help="A speaker set from `dbnav enroll`.")],
    file: Annotated[Path, typer.Argument(help="Audio, a video with sound, or ready features.")],
    text: options.Text = None,
    video: options.Video = None,
    landmarks: options.Landmarks = None,
    fps: options.Fps = None,
    threshold: Annotated[
        float | None, typer.Option(help="A best ratio below this is an unknown speaker.  [default: enrolment's]")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many speakers to print. JSON has all.")] = 10,
    protocol: Annotated[str, typer.Option(metavar="robust|paper", help="paper does not weigh the streams.")] = "robust",
    inference: options.Inference = "auto",
    sweeps: options.Sweeps = 1,
    beam: options.Beam = None,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    """Name the speaker of a recording."""
    from dbnav.media.recording import Recording
    from dbnav.speakers.recogniser import is_robust
    from dbnav.speakers.speaker_set import SpeakerSet

    found = SpeakerSet.load(speakers).identify(
        Recording(file, video, landmarks, fps=fps),
        text,
        threshold=threshold,
        weigh_streams=is_robust(protocol.lower()),
        **options.settings(inference, sweeps, beam, workers),
    )
    say(found.notes)
    if as_json:
        ranking = [{"speaker": name, "ratio": ratio} for name, ratio in found.ranking]
        print_json({**asdict(found), "ranking": ranking})
        return
    closest, _ = found.ranking[0]
    print(
        f"Unknown speaker, perhaps; the closest is {closest}"
        if found.speaker is None
        else f"Closest speaker: {closest}"
    )
    print(f"\nRatio against the shared model ({found.model}), in nats a frame; unknown below {found.threshold:.3f}:")
    for name, ratio in found.ranking[:top]:
        print(f"{ratio:9.3f}  {name}")
    if found.weights:
        print("Stream weights:", ", ".join(f"{name} {weight:.2f}" for name, weight in found.weights.items()))
    print(found.caution)
