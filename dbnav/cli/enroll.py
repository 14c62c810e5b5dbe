from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs, corpus_files, model_files, pipeline_files
from dbnav.cli._report import print_json, say
from dbnav.errors import DbnavError


def enroll(
    corpus: Annotated[Path, typer.Argument(help="A manifest, or a folder that has a folder for each speaker.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The speaker set to write.")],
    model: Annotated[
        str | None, typer.Option(help="A YAML file or a built-in.  [default: one that suits the recordings]")
    ] = None,
    add_to: Annotated[
        Path | None, typer.Option(metavar="SPEAKERS", help="Start from this speaker set, and train only the new ones.")
    ] = None,
    protocol: options.Protocol = "robust",
    constants: options.Constants = None,
    features: options.Features = None,
    silence: options.Silence = True,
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
    from dbnav.speakers.speaker_set import SpeakerSet, read_corpus
    from dbnav.support.cluster import dask_cluster

    if add_to and (model or constants or features or seed or not silence or protocol.lower() != "robust"):
        raise DbnavError("--add-to trains as its speaker set was trained, so it takes no model, protocol or seed")
    utterances, settings = read_corpus(corpus), options.settings(inference, sweeps, beam, workers)
    pipelines = options.pairs("--features", features)
    transcripts = (each.recording.path.with_suffix(".txt") for each in utterances)
    inputs = corpus_files(utterances), transcripts, model_files(model), pipeline_files(*pipelines.values())
    check_outputs([output], [corpus if corpus.is_file() else None, add_to], *inputs)
    with dask_cluster(scheduler):
        if add_to:
            found = SpeakerSet.load(add_to).add(utterances, **settings)
        else:
            found = enrolment.enroll(
                utterances,
                model,
                protocol=protocol.lower(),
                constants=options.constants(constants),
                features=pipelines,
                silence=silence,
                seed=seed,
                **settings,
            )
    found.save(output)
    first = next(iter(found.recognisers.values()))
    say(first.notes)
    uses = {
        use: {"model": found.recognisers[use].shared.name, **asdict(each)} for use, each in found.calibrations.items()
    }
    if as_json:
        described = first.front_end.describe()
        print_json({"output": str(output), "speakers": found.speakers, "features": described, **uses})
        return
    print(f"Wrote {output}, with {len(found.speakers)} speakers.")
    for node, pipeline in first.front_end.describe().items():
        print(f"Features: {node} = {pipeline}")
    for use, each in uses.items():
        rate = "too few recordings to measure an equal error rate"
        if each["equal_error_rate"] is not None:
            trials = f"{each['genuine_trials']} genuine and {each['impostor_trials']} impostor trials"
            rate = f"equal error rate {each['equal_error_rate']:.1f}% in {trials}"
        label = use.replace("_", " ").capitalize()
        print(f"{label}: {each['model']}; unknown below a ratio of {each['threshold']:.3f}; {rate}.")
    print("The threshold does not reliably tell strangers from enrolled speakers: real ones can pass far more often.")
