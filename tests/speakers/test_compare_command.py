import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pandas as pd
import pytest

from dbnav.plots.comparison_report import write_report
from dbnav.speakers.comparison import Protocol, compare
from dbnav.speakers.recogniser import Training

QUICK = ["--protocol", "paper", "--set", "mixtures=1", "--folds", 2]
ODD = "<script>document.title='x'</script> a|b_$1$ & 100%"


def test_outputs_and_progress(small_corpus, tmp_path, dbnav_command):
    command = ["compare", small_corpus.path, "--model", "audio-only", "--model", "video-only", *QUICK, "-o", tmp_path]
    status, out, err = dbnav_command(*command, "--snr", 0, "--snr", "inf", "--snr", 7.5)
    assert status == 0 and re.search(r"model +clean +7.5 dB +0 dB", out) and "SIMULATED" in out
    assert [line[:5] for line in err.splitlines()] == [f"[{done}/4]" for done in range(5)]
    results, trials = (pd.read_csv(tmp_path / name) for name in ("results.csv", "trials.csv"))
    right = (trials["speaker"] == trials["predicted"]).groupby([trials["model"], trials["snr"]], sort=False).mean()
    assert results["accuracy"].tolist() == pytest.approx(100 * right.to_numpy())
    for name in ("results.md", "results.tex", "report.html"):
        assert all(f"{r.accuracy:.1f} ({r.low:.1f}-" in (tmp_path / name).read_text() for r in results.itertuples())
    _, out, err = dbnav_command(*command, "--snr", 7.5, "--snr", 0, "--snr", "inf", "--json")
    assert err == "[4/4] kept from an earlier run\n"
    assert [row["snr"] for row in json.loads(out)["results"]] == [None, 7.5, 0] * 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--protocol", "papr"], "Did you mean 'paper'"),
        (["--noise", "pnk"], "Did you mean 'pink'"),
        (["--snr", "nan"], "between -200 and 200 dB"),
        (["--workers", 0], "`workers` must be"),
        (["--features", "vidoe=lips"], "Did you mean 'video'"),
        (["--set", "mixture=2"], "Did you mean 'mixtures'"),
    ],
)
def test_mistakes(small_corpus, dbnav_command, flags, message):
    status, _, err = dbnav_command("compare", small_corpus.path, "--model", "video-only", *flags)
    assert status == 2 and message in err


def test_demo(dbnav_command, monkeypatch):
    monkeypatch.setattr("dbnav.cli.demo.SPEAKERS", 2)
    monkeypatch.setattr("dbnav.cli.demo.SENTENCES", 1)
    status, out, _ = dbnav_command("demo", "--protocol", "paper", "--json")
    results = pd.DataFrame(json.loads(out)["results"])
    assert status == 0 and results["model"].unique().tolist() == ["chmm", "avcm", "durational-avcm"]
    assert results["snr"].tolist() == [30, 20, 10, 0] * 3 and set(results["data"]) == {"simulated"}


@pytest.fixture(scope="module")
def report(small_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (model := folder / "odd.yaml").write_text(f"extends: avcm\nname: {json.dumps(ODD)}\n")
    utterances = [replace(each, speaker=each.speaker + r"$\x$") for each in small_corpus.utterances]
    protocol = Protocol(Training("paper"), [30, 0], folds=2, constants={"mixtures": 1})
    found = compare(replace(small_corpus, utterances=utterances), [model, "video-only"], protocol)
    write_report(folder, found.tables, found.settings, [ODD])
    return folder


def test_names_stay_text(report):
    page = (report / "report.html").read_text()
    assert "<script" not in page and all(url.startswith("data:") for url in re.findall(r'(?:src|href)="(.*?)"', page))
    assert r"a\|b\_\$1\$ \& 100% |" in (report / "results.md").read_text()
    assert r"a\textbar{}b\_\$1\$ \& 100\% &" in (report / "results.tex").read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_shows_its_figures_in_a_browser(report, tmp_path):
    probe = "<script>onload = () => document.title += [...document.images].map(i => i.naturalWidth > 300)</script>"
    (page := tmp_path / "page.html").write_text((report / "report.html").read_text() + probe)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --dump-dom" + " --no-sandbox" * (hasattr(os, "geteuid") and not os.geteuid())
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>Speaker identification on manifest.csvtrue,true,true</title>" in shown
    assert re.findall(r'<h2 id="(\w+)"', shown) == ["accuracy", "tests", "confusions", "leads", "cost", "settings"]
