from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs, corpus_files, model_files, pipeline_files
from dbnav.cli._report import print_json, progress, say

if TYPE_CHECKING:
    from dbnav.speakers.comparison import Comparison, Protocol

CHECKPOINTS = ".folds"
MOST_LISTED_TESTS = 8


def compare(
    manifest: Annotated[Path, typer.Argument(help="A CSV file with the columns speaker, path and text.")],
    model: Annotated[
        list[str] | None, typer.Option(help="A YAML file or a built-in.  [default: the paper's three]")
    ] = None,
    snr: Annotated[
        list[float] | None, typer.Option(help="A test SNR in dB; inf adds no noise.  [default: 30, 20, 10, 0]")
    ] = None,
    noise: Annotated[str, typer.Option(metavar="white|pink|babble", help="The test noise.")] = "white",
    protocol: options.Protocol = "robust",
    train_snr: Annotated[float, typer.Option(help="The training SNR in dB, in white noise.")] = 30,
    folds: Annotated[int | None, typer.Option(help="[default: 10, or as many as the repetitions allow]")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for the report and tables. A run resumes from it.")
    ] = None,
    constants: options.Constants = None,
    features: options.Features = None,
    silence: options.Silence = True,
    inference: options.Inference = "auto",
    sweeps: options.Sweeps = 1,
    beam: options.Beam = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Compare models on cross-validated speaker identification."""
    from dbnav.speakers.comparison import Protocol
    from dbnav.speakers.recogniser import Training
    from dbnav.support.cluster import dask_cluster

    chosen = Protocol(
        training=Training(protocol.lower(), train_snr, seed),
        snrs_db=snr or Protocol.snrs_db,
        noise=noise.lower(),
        folds=folds,
        silence=silence,
        constants=options.constants(constants),
        features=options.pairs("--features", features),
        settings=options.settings(inference, sweeps, beam, workers),
    )
    with dask_cluster(scheduler):
        run(manifest, model, chosen, output, as_json)


def run(manifest: Path, models: list[str] | None, protocol: "Protocol", output: Path | None, as_json: bool) -> None:
    from dbnav.corpora.manifest import read_manifest
    from dbnav.language.documents import default_models
    from dbnav.plots.accuracy_table import as_text
    from dbnav.speakers import comparison

    corpus, models = read_manifest(manifest), models or default_models("compare")
    if output:
        from dbnav.plots.comparison_report import REPORT_FILES, write_report

        names = *(f"{table}.csv" for table in comparison.TABLES), *REPORT_FILES, f"{CHECKPOINTS}/fold"
        named = model_files(*models), pipeline_files(*protocol.features.values())
        check_outputs([output / name for name in names], [manifest], corpus_files(corpus.utterances), *named)
    with progress(f"Reading {len(corpus.utterances)} recordings") as advance:
        found = comparison.compare(corpus, models, protocol, advance, output and output / CHECKPOINTS)
    if output:
        found.save(output)
        write_report(output, found.tables, found.settings, found.notes)
    say(found.notes)
    if as_json:
        tables = {name: found.tables[name].to_dict("records") for name in ("results", "tests", "models")}
        print_json({"output": output and str(output), **tables, "settings": found.settings})
    else:
        print(as_text(found.results), *_findings(found), *[f"Report: {output}/report.html"] * bool(output), sep="\n")


def _findings(found: "Comparison") -> list[str]:
    from dbnav.plots.accuracy_table import snr_label

    if not len(found.tests):
        return []
    significant = found.tests[found.tests["significant"]].to_dict("records")
    lines = [f"Significant differences (McNemar, Holm, 5%): {len(significant) or 'none'} of {len(found.tests)}."]
    for test in significant if len(significant) <= MOST_LISTED_TESTS else []:
        better, worse = (test["first"], test["second"])[:: 1 if test["difference"] > 0 else -1]
        lines.append(f"  {snr_label(test['snr'])}: {better} above {worse}, p = {test['p_holm']:.2g}")
    return lines
