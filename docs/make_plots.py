"""Make the pictures of plots.md from simulated and sampled data: python docs/make_plots.py [FOLDER]"""

import sys
import tempfile
from pathlib import Path

import dbnav
from dbnav.corpora import read_manifest, simulate
from dbnav.plots import (
    plot_factored,
    plot_lattice,
    plot_leads,
    plot_learning,
    plot_posteriors,
    plot_residuals,
    save_figure,
)
from dbnav.recordings import fit_recordings, load_for, word_times

DPI = 85


def main(folder: Path) -> None:
    umbrella, chains = dbnav.load("umbrella"), dbnav.load("coupled-chains")
    seen, drawn = {"umbrella": umbrella.sample(40, seed=0)["umbrella"]}, chains.sample(60, seed=0)
    sensors = {name: values for name, values in drawn.items() if name.endswith(".y")}
    figures = {
        "posteriors": plot_posteriors(umbrella, seen, simulated=True),
        "factored": plot_factored(chains, sensors, nodes=["chain0.x", "chain1.x"], simulated=True),
    }
    tracker = dbnav.load("tracker")
    walk = {name: values for name, values in tracker.sample(150, seed=0).items() if name in ("bearing", "position")}
    figures["tracker"] = plot_posteriors(tracker, walk, simulated=True, inference="collapsing")
    days = {"humidity": umbrella.sample(200, seed=0)["humidity"]}
    figures["residuals"] = plot_residuals(umbrella.residuals(days), title="umbrella: residuals", simulated=True)
    with tempfile.TemporaryDirectory() as corpus:
        said = read_manifest(simulate(corpus, speakers=3, repetitions=2)).utterances
        trained = [fit_recordings(load_for(name, said, {}), said, {}) for name in ("chmm", "avcm", "durational-avcm")]
        models, first = [model for model, _ in trained], trained[-1][1].take([0])
        paths = [model.viterbi(first.frames[0], first.inputs[0]) for model in models]
        figures["lattice"] = plot_lattice(models, first.inputs[0], paths=paths, simulated=True)
        figures["leads"] = plot_leads(models[-1], said[0].recording, word_times(models[-1], first), simulated=True)
        figures["learning"] = plot_learning(models, simulated=True)
    for name, figure in figures.items():
        save_figure(figure, folder / f"plot-{name}.png", DPI)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "images")
