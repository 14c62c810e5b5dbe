"""The commands on CSV and NPZ sequences, and on recordings."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dbnav
from dbnav.cli import main
from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.simulator import simulate
from dbnav.sequences import read_sequences, write_sequences

SIMPLE = "umbrella\n1\n1\n0\n1\n1\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder. Gives what it printed, parsed if it is JSON, and keeps stderr in `run.err`."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, code=0):
        with pytest.raises(SystemExit) as stopped:
            main([*line.split(), *map(str, more)])
        out, run.err = capsys.readouterr()
        assert stopped.value.code == code, run.err
        return json.loads(out, parse_constant=pytest.fail) if "--json" in line and not code else out

    return run


def score(run, text, model="umbrella", flags=""):
    Path("data.csv").write_bytes(text.encode())
    return run(f"infer {model} data.csv --json {flags}")


def test_the_simplest_table(run):
    report = score(run, SIMPLE, flags="--smoothed s.csv --filtered f.npz --viterbi v.csv")
    assert report["log_likelihood"] == pytest.approx(-3.372502, abs=1e-6)
    assert report["exact"]
    assert "missing: humidity" in run.err
    np.testing.assert_allclose(pd.read_csv("s.csv")["rain=wet"], [0.8673, 0.8204, 0.3075, 0.8204, 0.8673], atol=1e-4)
    np.testing.assert_allclose(np.load("f.npz")["rain"][:, 1], [0.8182, 0.8834, 0.1907, 0.7308, 0.8673], atol=1e-4)
    assert pd.read_csv("v.csv")["rain"].tolist() == ["wet", "wet", "dry", "wet", "wet"]


@pytest.mark.parametrize(
    "text",
    [
        "rain,umbrella,humidity\nwet,1,75.5\n,,\n,0,\ndry,NA,42\n",
        "\ufeffWeather\r\n\r\nRain;Umbrella;Humidity\r\nWET;1,0;75,5\r\n;;\r\n;0;\r\nDry;;42\r\n;;\r\n",
        ",rain,umbrella,humidity_0\n0,wet,TRUE,75.5\n1,,,\n2,,False,nan\n3,dry,,42\n",
        "frame,humidity[0],umbrella,rain\n4,42,,dry\n1,75.5,1.0,wet\n,,,\n2,,,\n3,,0,\n",
    ],
)
def test_names_missing_cells_and_spellings(run, text):
    frames = {"rain": ["wet", None, None, "dry"], "umbrella": [1, None, 0, None], "humidity": [75.5, None, None, 42]}
    assert score(run, text)["log_likelihood"] == pytest.approx(dbnav.load("umbrella").score(frames), abs=1e-12)
    assert "taken as labels: rain" in run.err


@pytest.mark.parametrize("header", ["x[1],x[0]", "x_1,x_0", "X2,X1", "x.2,x.1"])
def test_vectors_and_many_sequences(run, header):
    report = score(run, f"sequence,{header}\n007,2,1\n007,,3\nb,0,-1\n", "full-covariance-hmm")
    expected = dbnav.load("full-covariance-hmm").score([{"x": [[1, 2], [3, np.nan]]}, {"x": [[-1, 0]]}])
    assert [(row["name"], row["frames"]) for row in report["sequences"]] == [("007", 2), ("b", 1)]
    assert [row["log_likelihood"] for row in report["sequences"]] == pytest.approx(expected)
    assert report["log_likelihood"] == pytest.approx(expected.sum())


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        ("umbrella", "umbrela\n1\n", "data.csv: unknown column 'umbrela'. Did you mean 'umbrella'?"),
        ("umbrella", "rain\nwet\nwett\n", "data.csv:3: 'wett' in column 'rain' is no state. Did you mean 'wet'?"),
        ("umbrella", "umbrella\n1\n2\n", "data.csv:3: '2' in column 'umbrella' is no state"),
        ("umbrella", "humidity\n1\n80%\n", "data.csv:3: '80%'"),
        ("umbrella", "sequence,humidity\na,1\nb,2\nb,inf\n", "data.csv:4: sequence 'b': frame 1"),
        ("umbrella", "sequence,umbrella\na,1\nb,1\na,1\n", "data.csv:4: sequence 'a' comes back"),
        ("umbrella", "sequence,umbrella\na,1\n,1\n", "data.csv:3: 'sequence' is empty"),
        ("umbrella", "frame,umbrella\n0,1\n2,1\n", "data.csv:3: frame 2 follows frame 0"),
        ("umbrella", "frame,umbrella\n0,1\n0,1\n", "data.csv:3: frame 0 is also on line 2"),
        ("umbrella", "sequence,umbrella\nann,1\nAnn,1\n", "data.csv:3: sequence 'Ann' is almost 'ann'"),
        ("umbrella", "frame\n0\n", "no column is named after a node"),
        ("poisson-hmm", "spikes[1]\n1\n", "needs 2 columns, 'spikes[0]' to 'spikes[1]'"),
        ("poisson-hmm", "spikes0,spikes1\n1,2\n1,2.5\n", "data.csv:3: frame 1 of 'spikes' has 2.5"),
        ("input-output-hmm", "temperature,gas\n1,2\n,2\n", "data.csv:3: frame 1 has no value for 'temperature'"),
        ("word-lengths", "observation\n1\n", "data.csv:2: it lacks the input 'sentence'"),
        ("word-lengths", "sentence,observation\noh,1\ntwo,1\n", "data.csv:3: input 'sentence' changes"),
        ("word-lengths", "sentence,observation\nsevn,1\n", "data.csv:2: input 'sentence' has 'sevn'"),
        ("chmm", "audio.observation\n1\n", "dbnav fit"),
    ],
)
def test_mistakes_name_their_place(run, model, text, message):
    Path("data.csv").write_text(text)
    run(f"infer {model} data.csv", code=2)
    assert message in run.err


def test_accents_may_be_composed_either_way(tmp_path):
    model = dbnav.load({"nodes": {"m\xe9t\xe9o": {"states": ["\xe9t\xe9", "hiver"], "table": [0.5, 0.5]}}})
    text = "sequence,me\u0301te\u0301o\nZo\xeb,e\u0301te\u0301\nZoe\u0308,hiver\n"
    (tmp_path / "a.csv").write_text(text, "utf-8")
    found = read_sequences(tmp_path / "a.csv", model)
    assert (found.names, found.frames[0]["m\xe9t\xe9o"].tolist()) == (["Zo\xeb"], [0, 1])


def test_numbers_never_pass_for_the_positions_of_numerals_or_of_yes_and_no(run):
    Path("m.yaml").write_text(
        "nodes:\n  x: {states: [1, 2, 3+], table: [0.2, 0.3, 0.5]}\n  y: {states: [yes, no], table: [0.9, 0.1]}\n"
    )
    found = score(run, "x,y\n1,Yes\n2.0,\n3+,no\n", "m.yaml")["log_likelihood"]
    assert found == pytest.approx(np.log(0.2 * 0.9 * 0.3 * 0.5 * 0.1))
    for text in "x\n0\n", "y\n1\n":
        Path("data.csv").write_text(text)
        run("infer m.yaml data.csv", code=2)
        assert "is no state" in run.err


def test_impossible_data(run):
    report = score(run, "sequence,rain,wet_days\na,dry,0\nb,dry,0\nb,dry,1\n")
    assert report["log_likelihood"] is None
    assert [row["log_likelihood"] for row in report["sequences"]] == [pytest.approx(np.log(0.5)), None]
    assert "Impossible under the model: b" in run.err
    run("infer umbrella data.csv -o s.csv", code=2)
    assert "data.csv:4: sequence 'b'" in run.err


@pytest.mark.parametrize("suffix", ["csv", "npz"])
@pytest.mark.parametrize(
    ("model", "flags"),
    [("umbrella", []), ("factorial", []), ("hybrid-hmm", []), ("three-streams", ["--text", "no yes"])],
)
def test_samples_go_straight_into_infer_and_fit(run, model, flags, suffix):
    true, inputs = dbnav.load(model), {"sentence": flags[1]} if flags else {}
    drawn = true.sample(200, inputs, count=3, seed=4)
    observed = [{name: each[name] for name, node in true.graph.nodes.items() if node.observed} for each in drawn]
    for name, hidden in ("seen", ""), ("all", "--hidden"):
        run(f"sample {model} -n 200 --count 3 --seed 4 -o {name}.{suffix} {hidden}", *flags)
    for data, frames in (f"seen.{suffix}", observed), (f"all.{suffix} --no-labels", observed), (f"all.{suffix}", drawn):
        found = run(f"infer {model} {data} --json")["log_likelihood"]
        assert found == pytest.approx(true.score(frames, inputs).sum(), abs=1e-9)
        assert ("taken as labels" in run.err) == (frames is drawn)
    report = run(f"fit {model} seen.{suffix} -o trained.dbn --max-iter 3 --json")
    expected = true.fit(observed, inputs, max_iter=3).score(observed, inputs).sum()
    assert report["log_likelihood"] == pytest.approx(expected, abs=1e-9)
    assert run(f"infer trained.dbn seen.{suffix} --json")["log_likelihood"] == pytest.approx(expected, abs=1e-9)
    assert run("check trained.dbn --json")["trained"]


def test_given_nodes(run):
    run("sample input-output-hmm", code=2)
    assert "--given" in run.err
    Path("days.csv").write_text("day,sequence,temperature\nmon,a,-50\ntue,a,-50\nwed,a,50\nthu,b,0\n")
    Path("drawn.csv").write_text(run("sample input-output-hmm --given days.csv --ignore day --count 2 --hidden"))
    table = pd.read_csv("drawn.csv")
    assert table["temperature"].tolist() == [-50, -50, 50] * 2 + [0, 0]
    assert table["heating"][[1, 2, 4, 5]].tolist() == ["running", "idle"] * 2
    assert len(run("infer input-output-hmm drawn.csv --json")["sequences"]) == 4


def test_sentences_of_different_lengths_and_several_files(run):
    run("sample word-lengths -o a.csv --text", "oh two seven")
    run("sample word-lengths -o b.npz --count 2 --input sentence=two")
    report = run("infer word-lengths a.csv b.npz -o s.csv --node word_pos --json")
    assert [row["name"] for row in report["sequences"]] == ["a.csv", "b.npz:0", "b.npz:1"]
    last = pd.read_csv("s.csv").groupby("sequence").last()
    np.testing.assert_allclose(last[["word_pos=0", "word_pos=1", "word_pos=2"]], [[0, 0, 1], [1, 0, 0], [1, 0, 0]])


def test_npz_layouts(run):
    model, x = dbnav.load("full-covariance-hmm"), np.random.default_rng(0).normal(size=(3, 4, 2))
    np.savez("stacked.npz", x=x)
    np.savez("joined.npz", x=x.reshape(12, 2), lengths=[4, 4, 4])
    for name in "stacked", "joined":
        found = run(f"infer full-covariance-hmm {name}.npz --json")["log_likelihood"]
        assert found == pytest.approx(model.score([{"x": each} for each in x]).sum())
    for arrays, message in [
        ({"x": x[0], "lengths": [3, 3]}, "add up to 4 frames"),
        ({"xx": x[0]}, "Did you mean 'x'"),
        ({"x": np.array([x[0], x[1, :2]], dtype=object)}, "Python objects"),
        ({"x": x[0], "sequence": np.array([2**31], "u4").view("U1")}, "damaged"),
        ({"x": x[0] * 1j}, "real numbers or text"),
        ({"x": x[0], "lengths": [np.inf]}, "add up to 4 frames"),
        ({"x": x[0], "regime": [0, 1]}, "differ in their number of frames"),
    ]:
        np.savez("bad.npz", **arrays)
        run("infer full-covariance-hmm bad.npz", code=2)
        assert "bad.npz" in run.err
        assert message in run.err


@settings(max_examples=15)
@given(
    names=st.lists(st.sampled_from(["NA", "none", "010", "10", "=1", "a, b", "A", "a", "é"]), min_size=2, unique=True),
    lengths=st.lists(st.integers(1, 4), min_size=1, max_size=3),
    suffix=st.sampled_from([".csv", ".npz"]),
)
def test_what_is_written_is_read_back(tmp_path_factory, names, lengths, suffix):
    """Also when the nodes take the names of the file's own columns."""
    nodes = {
        "sequence": {"states": names, "table": np.full(len(names), 1 / len(names))},
        "frame": {"observed": True, "dim": 11, "gaussian": {"means": np.arange(11), "variances": np.ones(11)}},
    }
    model, path = dbnav.load({"nodes": nodes}), tmp_path_factory.mktemp("written") / f"data{suffix}"
    drawn = [model.sample(length, seed=seed) for seed, length in enumerate(lengths)]
    write_sequences(path, drawn)
    found = read_sequences(path, model).frames
    np.testing.assert_array_equal(model.score(found), model.score(drawn))
    for one, other in zip(model.viterbi(found), drawn, strict=True):
        assert one["sequence"].tolist() == other["sequence"].tolist()


def test_approximation_is_announced(run):
    run("sample coupled-chains --set N=40 -n 5 -o long.csv")
    assert not run("infer coupled-chains long.csv --set N=40 --json")["exact"]
    assert run.err.startswith("model 'coupled-chains' is too large for exact inference")
    assert run.err.count("\n") == 1
    run("sample coupled-chains -n 5 -o short.csv")
    for flags, exact in ("", True), ("--inference ff", False), ("--beam 5", False):
        assert run(f"infer coupled-chains short.csv --json {flags}")["exact"] == exact
    assert not run("check coupled-chains --inference ff --json")["exact"]


@pytest.mark.parametrize(
    "line",
    [
        "infer umbrella data.csv -o data.csv",
        "infer umbrella data.csv -o out.csv --viterbi ./out.csv",
        "fit umbrella data.csv -o data.csv",
        "fit umbrella data.csv -o out.yaml",
        "sample input-output-hmm --given data.csv -o data.csv",
        "sample umbrella -o out.xlsx",
        "sample umbrella -o out.csv -n 1000000 --count 1000000",
    ],
)
def test_bad_outputs_are_refused(run, line):
    Path("data.csv").write_text(SIMPLE)
    run(line, code=2)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"data.csv": SIMPLE}


def test_models_and_check(run):
    assert "umbrella" in [each["name"] for each in run("models --json")["models"]]
    report = run("check poisson-hmm --json")
    assert [report[key] for key in ("free_parameters", "frontier_states", "exact", "trained")] == [7, 2, True, False]
    assert run("check coupled-chains --set N=6 --json")["frontier_states"] == 2**6
    assert "not known until" in run("check chmm")
    Path("bad.yaml").write_text("nodes:\n  x: {states: 2, table: [0.5, 0.4]}\n")
    run("check bad.yaml", code=2)
    assert "bad.yaml:2" in run.err


@pytest.mark.parametrize(("line", "more"), [("--help", {"numpy"}), ("check umbrella", set())])
def test_quick_commands_import_nothing_heavy(line, more):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "dbnav", *line.split()], capture_output=True)
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.decode().splitlines()}
    assert done.returncode == 0
    assert "typer" in imported
    assert not imported & {"pandas", "sklearn", "av", "matplotlib", "pgmpy", *more}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """A simulated speaker's manifests: two repetitions to train on, and one to test on."""
    manifest = simulate(tmp_path_factory.mktemp("corpus"), speakers=1, sentences=4, repetitions=3)
    table = pd.read_csv(manifest)
    held_out = table.groupby("text").cumcount() == 2
    table[~held_out].to_csv(manifest.with_name("train.csv"), index=False)
    table[held_out].to_csv(manifest.with_name("test.csv"), index=False)
    return manifest.with_name("train.csv"), manifest.with_name("test.csv")


def test_a_saved_model_scores_recordings_as_in_training(run, corpus):
    pipeline = "audio=mfcc | pca(components=5)"
    report = run("fit audio-only -o words.dbn --set mixtures=1 --json", corpus[0], "--features", pipeline)
    assert "SIMULATED" in run.err
    scored = run("infer words.dbn --json", corpus[0])
    assert scored["log_likelihood"] == pytest.approx(report["log_likelihood"], rel=1e-12)
    first = read_manifest(corpus[0]).utterances[0]
    alone = run("infer words.dbn --viterbi path.csv --json", first.recording.path, "--text", " ".join(first.words))
    assert alone["log_likelihood"] == pytest.approx(scored["sequences"][0]["log_likelihood"], rel=1e-9)
    np.testing.assert_allclose(np.diff(pd.read_csv("path.csv")["time_s"]), 0.01)
    run("infer words.dbn", first.recording.path, code=2)
    assert "no transcript" in run.err


def test_the_word_loop_learns_from_transcripts_and_runs_without(run, corpus):
    run("fit word-loop -o loop.dbn --set mixtures=1", corpus[0])
    table = pd.read_csv(corpus[1])
    table.drop(columns="text").to_csv(bare := corpus[1].with_name("bare.csv"), index=False)
    assert [row["words"] for row in run("infer loop.dbn --json", bare)["sequences"]] == table["text"].tolist()
