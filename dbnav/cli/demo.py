import tempfile
from pathlib import Path
from typing import Annotated

import typer

from dbnav.cli import _options as options
from dbnav.cli._outputs import check_outputs
from dbnav.cli.compare import run

SPEAKERS, SENTENCES = 8, 5


def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder to keep the corpus and results in.")
    ] = None,
    protocol: options.Protocol = "robust",
    inference: options.Inference = "auto",
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Compare the paper's three models on a simulated corpus."""
    from dbnav.corpora.simulator import simulate
    from dbnav.speakers.protocol import Protocol
    from dbnav.speakers.recogniser import Training

    chosen = Protocol(Training(protocol.lower(), seed=seed), settings={"inference": inference.lower()})
    check_outputs([output and output / "results.csv"])
    with tempfile.TemporaryDirectory() as scratch:
        manifest = simulate(Path(output or scratch, "simulated-corpus"), SPEAKERS, SENTENCES, seed=seed)
        run(manifest, None, chosen, output, as_json)
