from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs, corpus_files, model_files, pipeline_files
from dbnav.cli._report import print_json, progress, say
from dbnav.errors import DbnavError

if TYPE_CHECKING:
    from dbnav.corpora.manifest import Utterance
    from dbnav.speakers.comparison import Comparison
    from dbnav.speakers.protocol import Protocol

CHECKPOINTS = ".folds"
MOST_LISTED_TESTS = 8


def compare(
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST|FOLDER", help="A manifest, or a folder with a folder for each speaker.")
    ],
    test: Annotated[
        Path | None, typer.Option(metavar="MANIFEST|FOLDER", help="Test on these, in place of cross-validation.")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="A YAML file or a built-in.  [default: the paper's three]")
    ] = None,
    snr: Annotated[
        list[float] | None, typer.Option(help="A test SNR in dB; inf adds no noise.  [default: 30, 20, 10, 0]")
    ] = None,
    noise: Annotated[
        str, typer.Option(help="The test noise: white, pink, babble, a sound file, or a folder of them.")
    ] = "white",
    protocol: options.Protocol = "robust",
    train_snr: Annotated[float, typer.Option(help="The training SNR in dB, in white noise.")] = 30,
    folds: Annotated[
        int | None, typer.Option(help="For cross-validation.  [default: 10, or as many as the repetitions allow]")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for the report and tables. A run resumes from it.")
    ] = None,
    figures: Annotated[str, typer.Option(metavar="svg|pdf|png", help="The format of the figures' files.")] = "svg",
    lexicon: options.Lexicon = None,
    units: options.Units = None,
    constants: options.Constants = None,
    features: options.Features = None,
    silence: options.Silence = True,
    learn_weights: Annotated[
        bool, typer.Option("--learn-weights", help="Learn the balance of the streams on held-out training recordings.")
    ] = False,
    inference: options.Inference = "auto",
    sweeps: options.Sweeps = None,
    beam: options.Beam = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Compare models on speaker identification and verification."""
    from dbnav.speakers.protocol import Protocol
    from dbnav.speakers.recogniser import Training
    from dbnav.support.cluster import dask_cluster

    chosen = Protocol(
        training=Training(protocol.lower(), train_snr, seed),
        snrs_db=snr or Protocol.snrs_db,
        noise=noise,
        folds=folds,
        silence=silence,
        constants=options.constants(constants),
        features=options.pairs("--features", features),
        learn_weights=learn_weights,
        settings=options.settings(inference, sweeps, beam, workers),
        lexicon=lexicon,
        units=units,
    )
    with dask_cluster(scheduler):
        run(manifest, model, chosen, output, as_json, test, figures.lower().lstrip("."))


def run(
    manifest: Path,
    models: list[str] | None,
    protocol: "Protocol",
    output: Path | None,
    as_json: bool,
    test: Path | None = None,
    figures: str = "svg",
) -> None:
    """Run a comparison, write its files and print its results."""
    from dbnav.plots.accuracy_table import as_text
    from dbnav.recordings.corpus import open_corpus
    from dbnav.speakers import comparison

    corpus, tested = open_corpus(manifest), open_corpus(test) if test else None
    utterances = corpus.utterances + tested.utterances if tested else corpus.utterances
    models = models or _default_models(utterances, protocol.features)
    if output:
        from dbnav.plots.comparison_report import report_files, write_report

        names = *(f"{table}.csv" for table in comparison.TABLES), *report_files(figures), f"{CHECKPOINTS}/fold"
        listings = [Path(each) for each in (manifest, test, protocol.lexicon) if each and Path(each).is_file()]
        named = model_files(*models), pipeline_files(*protocol.features.values())
        check_outputs([output / name for name in names], listings, corpus_files(utterances), *named)
    with progress(f"Reading {len(utterances)} recordings") as advance:
        found = comparison.compare(corpus, models, protocol, advance, output and output / CHECKPOINTS, test=tested)
    if output:
        write_report(output, found.tables, found.settings, found.notes, figures)
    say(found.notes)
    if as_json:
        shown = {name: found.tables[name].to_dict("records") for name in ("results", "verification", "tests", "models")}
        print_json({"output": output and str(output), **shown, "settings": found.settings})
        return
    print(as_text(found.results, found.verification), *_findings(found), sep="\n")
    if output:
        print(f"Report: {output}/report.html")


def _default_models(utterances: Sequence["Utterance"], features: Mapping[str, str]) -> list[str]:
    """The names of the default models. If the recordings lack one of their streams, the error names one that suits."""
    from dbnav.language.documents import default_models
    from dbnav.model import load
    from dbnav.recordings.feeding import choose_front_end
    from dbnav.speakers.enrolment import default_model

    models = default_models("compare")
    try:
        choose_front_end(load(models[0]), utterances, features)
    except DbnavError as error:
        hint = f"To compare without that stream, name the models, as in --model {default_model(utterances, features)}"
        raise DbnavError(f"{error}\n{hint}") from None
    return models


def _findings(found: "Comparison") -> list[str]:
    """The lines that say which differences are significant."""
    from dbnav.plots.accuracy_table import snr_label

    if not len(found.tests):
        return []
    significant = found.tests[found.tests["significant"]].to_dict("records")
    count = f"{len(significant) or 'none'} of {len(found.tests)}"
    lines = [f"Significant differences in accuracy (paired, over speakers, Holm, 5%): {count}."]
    if len(significant) > MOST_LISTED_TESTS:
        return lines
    for test in significant:
        better, worse = (test["first"], test["second"]) if test["difference"] > 0 else (test["second"], test["first"])
        lines.append(f"  {snr_label(test['snr'])}: {better} above {worse}, p = {test['p_holm']:.2g}")
    return lines
