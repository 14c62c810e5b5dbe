import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from dbnav.corpora import read_manifest, simulate
from dbnav.plots.comparison_report import write_report
from dbnav.speakers.comparison import compare
from dbnav.speakers.protocol import Protocol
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
        (["--figures", "eps", "-o", "nowhere"], "Known: svg, pdf, png"),
        (["--units", 4, "--lexicon", "words.dic"], "not both"),
        (["--workers", 0], "`workers` must be"),
        (["--features", "vidoe=lips"], "Did you mean 'video'"),
        (["--set", "mixture=2"], "Did you mean 'mixtures'"),
    ],
)
def test_mistakes(small_corpus, dbnav_command, flags, message):
    status, _, err = dbnav_command("compare", small_corpus.path, "--model", "video-only", *flags)
    assert status == 2 and message in err


def test_default_models_on_sound_alone_name_one_that_suits(small_corpus, dbnav_command):
    status, _, err = dbnav_command("compare", small_corpus.path.parent)  # as a folder, it has only the waveforms
    assert status == 2 and "'video.observation'" in err and "--model audio-only" in err


def test_a_folder_without_transcripts_and_a_separate_test_set(tmp_path, dbnav_command):
    for number, each in enumerate(read_manifest(simulate(tmp_path / "all", 3, 1, 3, seed=1)).utterances):
        part = "test" if number % 3 == 2 else "train"
        if part == "test" or each.speaker != "sim03":
            (folder := tmp_path / part / each.speaker).mkdir(parents=True, exist_ok=True)
            shutil.copy(each.recording.path, folder / f"{number}.wav")
    command = ["compare", tmp_path / "train", "--test", tmp_path / "test", "--model", "audio-only", "--units", 4]
    command += [*QUICK[:4], "--snr", 30, "-o", tmp_path / "out"]
    status, out, err = dbnav_command(*command, "--figures", "pdf")
    assert status == 0 and "Prompt of audio-only: 4 learnt units" in out and "impostors in verification: sim03" in err
    scores, trials, rates = (pd.read_csv(tmp_path / "out" / f"{n}.csv") for n in ("scores", "trials", "verification"))
    assert scores["path"].tolist() == ["sim01/2.wav", "sim02/5.wav", "sim03/8.wav"]
    assert scores.filter(like="score:").idxmax(axis=1)[:2].tolist() == ["score:sim01", "score:sim02"]
    assert trials["predicted"].tolist() == ["sim01", "sim02"]
    assert rates[["targets", "non_targets"]].to_numpy().tolist() == [[2, 4]]
    assert (tmp_path / "out" / "det.pdf").read_bytes().startswith(b"%PDF")

    assert dbnav_command(*command, "--snr", 0)[0] == 0
    figures = {file.name for file in (tmp_path / "out").iterdir() if file.suffix in (".svg", ".pdf")}
    assert figures == {"accuracy.svg", "det.svg", "confusions.svg"}

    shutil.copy(tmp_path / "train" / "sim01" / "0.wav", tmp_path / "test" / "sim02" / "copy.wav")
    status, _, err = dbnav_command(*command)
    assert status == 2 and re.search(r"copy.wav: this test recording is trained on, as .*0.wav", err)


def test_identify_names_many_files_and_lists_those_it_cannot(tmp_path, dbnav_command):
    stored = Path(__file__).parents[1] / "stored" / "format-1" / "speaker-set"
    good, bad = stored / "simulated.wav", tmp_path / "bad.wav"
    bad.write_text("no sound")
    (manifest := tmp_path / "new.csv").write_text(f"speaker,path,video\n?,{good},{stored / 'simulated-lips.npz'}\n")
    command = ["identify", stored / "speakers.dbn"]
    alone = [
        json.loads(dbnav_command(*command, good, *video, "--json")[1])
        for video in ([], ["--video", stored / "simulated-lips.npz"])
    ]
    status, out, err = dbnav_command(*command, good, bad, manifest, "--json", "-o", tmp_path / "answers.csv")
    first, failed, last = json.loads(out)["answers"]
    assert [first, last] == [{"path": str(good), **each} for each in alone] and alone[0] != alone[1]
    assert status == 2 and failed["error"] in err and "bad.wav" in failed["error"]
    table = pd.read_csv(tmp_path / "answers.csv")
    assert table["closest"].fillna("").tolist() == ["sim02", "", "sim02"]
    assert table["score:sim02"][2] == pytest.approx(alone[1]["ranking"][0]["ratio"], abs=1e-6)
    status, out, _ = dbnav_command(*command, good, good)
    assert status == 0 and len(re.findall(r"simulated.wav  .*sim02", out)) == 2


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
    assert "<title>Speaker identification on manifest.csvtrue,true,true,true</title>" in shown
    assert re.findall(r'<h2 id="(\w+)"', shown) == [
        "accuracy",
        "tests",
        "verification",
        "confusions",
        "leads",
        "cost",
        "settings",
    ]
