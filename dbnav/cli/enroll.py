import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs, corpus_files, model_files, pipeline_files
from dbnav.cli._report import print_json, say
from dbnav.errors import DbnavError

if TYPE_CHECKING:
    from dbnav.speakers.speaker_set import SpeakerSet


def enroll(
    corpus: Annotated[Path, typer.Argument(help="A manifest, or a folder that has a folder for each speaker.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The speaker set to write.")],
    model: Annotated[
        str | None, typer.Option(help="A YAML file or a built-in.  [default: one that suits the recordings]")
    ] = None,
    add_to: Annotated[
        Path | None, typer.Option(metavar="SPEAKERS", help="Start from this speaker set, and train only the new ones.")
    ] = None,
    background: Annotated[
        Path | None, typer.Option(help="A manifest or folder of other people, who show what strangers are like.")
    ] = None,
    embedding: Annotated[
        str | None, typer.Option(help="A pretrained ONNX speaker network: a file, or hf://OWNER/REPOSITORY/FILE.")
    ] = None,
    cue: Annotated[list[str] | None, typer.Option(help="Keep only this cue; repeat it. `none` keeps none.")] = None,
    noise: Annotated[
        list[str] | None, typer.Option(help="A sound file, or a folder of them, to train in too; repeat it.")
    ] = None,
    protocol: options.Protocol = "robust",
    constants: options.Constants = None,
    features: options.Features = None,
    silence: options.Silence = True,
    lexicon: options.Lexicon = None,
    units: options.Units = None,
    inference: options.Inference = "auto",
    sweeps: options.Sweeps = None,
    beam: options.Beam = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Train speakers for `dbnav identify`."""
    from dbnav.speakers import enrolment
    from dbnav.speakers.conditions import noise_files
    from dbnav.speakers.speaker_set import SpeakerSet, read_corpus
    from dbnav.support.cluster import dask_cluster

    choices = model, background, embedding, cue, noise, constants, features, lexicon, units, seed
    if add_to and (any(choices) or not silence or protocol.lower() != "robust"):
        raise DbnavError("--add-to trains as its speaker set was trained, so it takes no option that chooses how")
    utterances, settings = read_corpus(corpus), options.settings(inference, sweeps, beam, workers)
    pipelines = options.pairs("--features", features)
    others = read_corpus(background) if background else None
    everyone = [*utterances, *(others or ())]
    transcripts = (each.recording.path.with_suffix(".txt") for each in everyone)
    sounds = (file for each in noise or () for file in noise_files(each))
    named = [file for file in (corpus, background, add_to, lexicon, Path(embedding or "")) if file and file.is_file()]
    inputs = corpus_files(everyone), transcripts, sounds, model_files(model), pipeline_files(*pipelines.values())
    check_outputs([output], named, *inputs)
    with dask_cluster(scheduler):
        if add_to:
            found = SpeakerSet.load(add_to).add(utterances, **settings)
        else:
            found = enrolment.enroll(
                utterances,
                model,
                background=others,
                embedding=embedding,
                cues=None if cue is None else [name for name in cue if name.lower() != "none"],
                noises=noise or (),
                protocol=protocol.lower(),
                constants=options.constants(constants),
                features=pipelines,
                silence=silence,
                lexicon=lexicon,
                units=units,
                seed=seed,
                **settings,
            )
    found.save(output)
    say(found.notes)
    report = _report(found)
    if as_json:
        print_json({"output": str(output), **report})
        return
    print(f"Wrote {output}, with {len(found.speakers)} speakers.")
    for name, pipeline in report["cues"].items():
        print(f"Cue: {name} = {pipeline}")
    for node, pipeline in report["features"].items():
        print(f"Features: {node} = {pipeline}")
    for use, label in ("with_text", "With text"), ("without_text", "Without text"):
        if use in report:
            print(f"{label}: {_in_words(report[use])}.")
    print(found.rules[0].caution())


def _report(speakers: "SpeakerSet") -> dict[str, Any]:
    """The speakers, the features, and the threshold for a whole recording with its text and without."""
    from dbnav.speakers.panel import WITH_TEXT, WITHOUT_TEXT

    report: dict[str, Any] = {"speakers": speakers.speakers, "cues": speakers.cues.front_end.describe(), "features": {}}
    for use in WITHOUT_TEXT, WITH_TEXT:
        rules = [rule for rule in speakers.rules if (WITH_TEXT in rule.sources) == (use == WITH_TEXT)]
        if rules:
            recogniser = speakers.recognisers.get(use)
            report["features"] |= recogniser.front_end.describe() if recogniser else {}
            report[use] = {
                "model": recogniser.shared.name if recogniser else "mixture",
                "threshold": rules[0].threshold_for(len(speakers.speakers)),
                "equal_error_rate": rules[0].equal_error_rate,
            }
    return report


def _in_words(use: dict[str, Any]) -> str:
    parts = [use["model"]]
    if math.isfinite(use["threshold"]):
        parts.append(f"unknown below a score of {use['threshold']:.3f}")
    if use["equal_error_rate"] is not None:
        parts.append(f"equal error rate {use['equal_error_rate']:.1f}% over all noise levels")
    return "; ".join(parts)
