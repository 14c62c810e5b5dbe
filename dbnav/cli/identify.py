from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs, corpus_files
from dbnav.cli._report import print_json, say
from dbnav.errors import DbnavError, refuse

if TYPE_CHECKING:
    from dbnav.corpora.manifest import Utterance
    from dbnav.speakers.speaker_set import Identification


def identify(
    speakers: Annotated[Path, typer.Argument(help="A speaker set from `dbnav enroll`.")],
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Audio, video, ready features, or manifests of those.")
    ],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A CSV file with a row for each.")] = None,
    text: options.Text = None,
    video: options.Video = None,
    landmarks: options.Landmarks = None,
    fps: options.Fps = None,
    threshold: Annotated[
        float | None, typer.Option(help="A best score below this is an unknown speaker.  [default: enrolment's]")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many speakers to print. JSON has all.")] = 10,
    protocol: Annotated[str, typer.Option(metavar="robust|paper", help="paper does not weigh the streams.")] = "robust",
    inference: options.Inference = "auto",
    sweeps: options.Sweeps = None,
    beam: options.Beam = None,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    """Name the speaker of each recording.

    Of several, those that cannot be used are listed at the end, and the rest are still named.
    """
    from dbnav.speakers.recogniser import is_robust
    from dbnav.speakers.speaker_set import SpeakerSet
    from dbnav.support.parallel import in_order

    if len(files) > 1 and (video or landmarks):
        raise DbnavError("--video and --landmarks go with one file. For several, give a manifest with those columns.")
    if output and output.suffix.lower() != ".csv":
        raise DbnavError(f"{output}: the answers are a table. Give it a name such as answers.csv.")
    utterances, _ = data.utterances(files, text, video, landmarks)
    check_outputs([output], [speakers, *files], corpus_files(utterances))
    enrolled, weigh_streams = SpeakerSet.load(speakers), is_robust(protocol.lower())
    is_single = [each.recording.path for each in utterances] == files[:1]
    settings = options.settings(inference, sweeps, beam, workers if is_single else 1)

    def attempt(utterance: "Utterance") -> "Identification | str":
        recording = replace(utterance.recording, fps=fps or utterance.recording.fps)
        words = " ".join(utterance.words) or None
        try:
            return enrolled.identify(recording, words, threshold=threshold, weigh_streams=weigh_streams, **settings)
        except DbnavError as error:
            return str(error)

    answers = in_order(attempt, utterances, workers)
    problems = [answer for answer in answers if isinstance(answer, str)]
    found = [answer for answer in answers if not isinstance(answer, str)]
    if not found:
        refuse(problems)
    say(dict.fromkeys(note for answer in found for note in answer.notes))
    paths = [str(each.recording.path) for each in utterances]
    rows = [_row(path, answer) for path, answer in zip(paths, answers, strict=True)]
    if output:
        _write(rows, output)
    if as_json and is_single:
        print_json(_as_json(found[0]))
    elif as_json:
        print_json({"answers": [{"path": path, **_as_json(each)} for path, each in zip(paths, answers, strict=True)]})
    elif is_single:
        _print_one(found[0], top)
    else:
        _print_many(rows)
        print(*dict.fromkeys(answer.caution for answer in found), sep="\n")
    refuse(problems)


def _as_json(answer: "Identification | str") -> dict[str, Any]:
    if isinstance(answer, str):
        return {"speaker": None, "error": answer}
    return {**asdict(answer), "ranking": [{"speaker": name, "ratio": ratio} for name, ratio in answer.ranking]}


def _row(path: str, answer: "Identification | str") -> dict[str, Any]:
    """One line of the table. `speaker` is empty for an unknown speaker, and `closest` too after an error."""
    if isinstance(answer, str):
        return {"path": path, "speaker": "", "closest": "", "ratio": None, "error": answer}
    closest, ratio = answer.ranking[0]
    row = {"path": path, "speaker": answer.speaker or "", "closest": closest, "ratio": round(ratio, 6), "error": ""}
    return row | {f"score:{name}": round(own, 6) for name, own in sorted(answer.ranking)}


def _write(rows: Sequence[Mapping[str, Any]], output: Path) -> None:
    import pandas as pd

    from dbnav.support.tables import write_table

    write_table(pd.DataFrame(rows), output)


def _print_many(rows: Sequence[Mapping[str, Any]]) -> None:
    width = max(len(row["path"]) for row in rows)
    for row in rows:
        if row["error"]:
            answer = "cannot be used"
        elif row["speaker"]:
            answer = f"{row['speaker']} ({row['ratio']:.3f})"
        else:
            answer = f"unknown; the closest is {row['closest']} ({row['ratio']:.3f})"
        print(f"{row['path']:<{width}}  {answer}")


def _print_one(found: "Identification", top: int) -> None:
    closest, _ = found.ranking[0]
    if found.speaker is None:
        print(f"Unknown speaker; the closest is {closest}")
    else:
        print(f"Closest speaker: {closest}")
    limit = f"; unknown below {found.threshold:.3f}" if found.judges_strangers else ""
    print(f"\nScores ({found.model}){limit}:")
    for name, score in found.ranking[:top]:
        print(f"{score:9.3f}  {name}")
    for label, parts in ("Shares", found.shares), ("Stream weights", found.weights):
        if parts:
            print(f"{label}:", ", ".join(f"{name} {part:.2f}" for name, part in parts.items()))
    print(found.caution)
