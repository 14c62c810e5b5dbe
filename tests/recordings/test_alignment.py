"""`dbnav align`."""

import json
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest

from dbnav.cli import main
from dbnav.corpora.labels import read_alignment, read_labels
from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.simulator import simulate
from dbnav.recordings.endpoints import even_positions, speech_spans


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("simulated"), speakers=2, sentences=3, repetitions=3)


def test_the_table_and_the_textgrids_agree(manifest, tmp_path, capsys):
    assert run("align", "avcm", manifest, "-o", tmp_path) == 0
    assert "SIMULATED" in capsys.readouterr().out
    table, utterances = pd.read_csv(tmp_path / "words.csv"), read_manifest(manifest).utterances
    assert list(table["word"]) == [word for each in utterances for word in each.words]
    np.testing.assert_allclose(table["lead_s"], table["video_start_s"] - table["audio_start_s"], atol=2e-6)
    last = table[table["utterance"] == len(utterances) - 1]
    for stream in ("audio", "video"):
        spans = read_labels(tmp_path / "sim02" / "003_3.TextGrid", tier=stream)[1]
        assert [astuple(span) for span in spans] == list(
            zip(last["word"], last[f"{stream}_start_s"], last[f"{stream}_end_s"], strict=True)
        )


def test_a_saved_model_aligns_one_file_as_it_did_in_the_manifest(manifest, tmp_path, capsys):
    assert run("fit", "chmm", manifest, "-o", tmp_path / "m.dbn") == 0
    capsys.readouterr()
    assert run("align", tmp_path / "m.dbn", manifest, "--json") == 0
    expected = [row for row in json.loads(capsys.readouterr().out)["words"] if row["utterance"] == 0]
    first = read_manifest(manifest).utterances[0]
    one = [first.recording.path, "--video", first.recording.video, "--json", "--text"]
    assert run("align", tmp_path / "m.dbn", *one, " ".join(first.words).upper()) == 0
    assert [row | {"speaker": first.speaker} for row in json.loads(capsys.readouterr().out)["words"]] == expected
    assert {row["lead_s"] for row in expected} == {0}
    for model, text, message in ((tmp_path / "m.dbn", "fore", "no word 'fore'"), ("umbrella", "one", "cannot align")):
        assert run("align", model, *one, text) == 2
        assert message in capsys.readouterr().err


def test_speech_is_found_whatever_the_sign_of_its_features_and_despite_a_click():
    rng, spans = np.random.default_rng(0), [(30, 70), (10, 45), (55, 95)]
    streams = [rng.normal(size=(100, 4)) for _ in spans]
    for stream, (first, end) in zip(streams, spans, strict=True):
        stream[first:end] += [-9, 7, 0, 0]
    streams[0][8] += [-9, 7, 0, 0]
    assert speech_spans(streams) == spans
    assert np.bincount(even_positions(100, (30, 70), 4, 5)).tolist() == [30, 20, 20, 30]
    assert np.bincount(even_positions(20, (0, 3), 4, 5)).tolist() == [5, 5, 5, 5]


def test_grid_word_boundaries_from_the_sound(corpora, tmp_path):
    assert run("prepare", "grid", corpora / "grid", "-o", tmp_path / "grid.csv") == 0
    assert run("align", "audio-only", tmp_path / "grid.csv", "-o", tmp_path / "out") == 0
    truth = [
        word.start_s
        for each in read_manifest(tmp_path / "grid.csv").utterances
        for word in read_alignment(each.alignment)
    ]
    assert np.median(np.abs(pd.read_csv(tmp_path / "out" / "words.csv")["audio_start_s"] - truth)) < 0.03
