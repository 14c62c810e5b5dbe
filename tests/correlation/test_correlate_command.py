import json
import subprocess
import sys

import pytest

from dbnav.analysis.correlation import correlate
from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.simulator import simulate
from dbnav.plots.correlation import save_figures
from dbnav.speakers.comparison import compare
from dbnav.speakers.protocol import Protocol
from dbnav.support.tables import read_table


def run(*arguments):
    return subprocess.run([sys.executable, "-m", "dbnav", *map(str, arguments)], capture_output=True, text=True)


def test_the_command_writes_the_whole_study(simulated, tmp_path):
    done = run("correlate", simulated.path, "--model", "audio-only", "--folds", 2, "-o", tmp_path, "--json")
    summary = json.loads(done.stdout, parse_constant=pytest.fail)
    assert summary == json.loads((tmp_path / "summary.json").read_text())
    assert summary["r"] > summary["r_cv"] > summary["controls"]["shifted_video"]["r_cv"]
    assert summary["data"] == "simulated" and "word model" in summary["classes_from"]
    names = {f"{name}.{kind}" for name in ("channels", "classes", "sweep", "formants") for kind in ("csv", "png")}
    assert {path.name for path in tmp_path.iterdir()} == names | {"summary.json"}


def test_an_output_never_replaces_the_manifest(ready, tmp_path):
    path = ready().manifest.path.rename(tmp_path / "channels.csv")
    done = run("correlate", path, "-o", tmp_path)
    assert done.returncode == 2 and "would overwrite an input" in done.stderr


def test_labels_stay_text(ready, tmp_path):
    study = correlate(ready().manifest)
    study.save(tmp_path / "out")
    save_figures(study, tmp_path / "out")  # as mathtext, the first label cannot be drawn
    assert set(read_table(tmp_path / "out/classes.csv", required=["class"])["class"]) == {"$a_{$", "=b"}
    assert ",'=b," in (tmp_path / "out/classes.csv").read_text()


def test_the_shipped_model_identifies_speakers(tmp_path):
    """Over four corpora, since each has only 24 trials, and some have speakers that are nearly alike."""
    rows = []
    for seed in range(4):
        corpus = read_manifest(simulate(tmp_path / str(seed), speakers=3, sentences=2, repetitions=4, seed=seed))
        rows += compare(corpus, ["avcm-correlation"], Protocol(snrs_db=[30], folds=2)).results.to_dict("records")
    assert sum(row["accuracy"] for row in rows) / len(rows) > 90
    assert "correlation = correlation(" in rows[0]["features"]
