"""Models work the same whatever their parts are called, and the released files still get their roles."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import dbnav
from dbnav.cli import main
from dbnav.corpora import read_manifest, simulate
from dbnav.errors import DbnavError
from dbnav.language.roles import Roles
from dbnav.recordings import fit_recordings, load_for, word_times
from dbnav.speakers import Protocol, Training, compare

STORED = Path(__file__).parents[1] / "stored" / "format-1"
SMALL = {"mixtures": 1, "audio_states": 3, "video_states": 2}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return read_manifest(simulate(tmp_path_factory.mktemp("roles"), speakers=2, sentences=1, repetitions=2, seed=1))


def renamed(name, path, **constants):
    """The built-in as one file, in which every node, input, constant, plate and instance has another name."""
    model = dbnav.load(name, SMALL | constants)
    document = model.graph.document.plain()
    names = {part for node in model.graph.nodes for part in node.split(".")}
    names |= {*model.graph.inputs, *model.constants, *model.graph.plates}
    pattern = re.compile(rf"\b({'|'.join(names)})\b")

    def rename(value, keys=True):
        if isinstance(value, dict):
            kept = {"mixtures"} if "relative_floor" in value else set() if keys else value.keys()
            return {key if key in kept else rename(key): rename(each) for key, each in value.items()}
        if isinstance(value, list):
            return [rename(each) for each in value]
        return pattern.sub(lambda found: f"my_{found[0][::-1]}", value) if isinstance(value, str) else value

    pipelines, roles = document.pop("streams"), document.pop("roles")
    document = rename(document) | {"roles": rename(roles, keys=False)}
    document["streams"] = {rename(node): each for node, each in pipelines.items()}
    document["constants"] |= {rename(key): value for key, value in constants.items()}
    path.write_text(yaml.safe_dump(document, sort_keys=False))
    assert not dbnav.load(path).graph.nodes.keys() & model.graph.nodes.keys()
    return path


def test_renaming_everything_changes_neither_training_nor_alignment_nor_comparison(corpus, tmp_path):
    other, results = renamed("durational-avcm", tmp_path / "other.yaml"), []
    for source, constants in ("durational-avcm", SMALL), (other, {}):
        model = load_for(source, corpus.utterances, constants)
        model, fed = fit_recordings(model, corpus.utterances, {}, max_iter=1)
        protocol = Protocol(Training("paper"), snrs_db=[10], constants=constants)
        results.append((model.history.objective, word_times(model, fed), compare(corpus, [source], protocol).trials))
    (objective, times, trials), (own_objective, own_times, own_trials) = results
    np.testing.assert_allclose(own_objective, objective, rtol=1e-12)
    pd.testing.assert_frame_equal(own_times.set_axis(times.columns, axis=1), times)
    np.testing.assert_allclose(own_trials["score"], trials["score"], atol=2e-4)


def test_a_renamed_word_loop_and_teacher_recognise_the_same_words(corpus, tmp_path, capsys):
    teacher = renamed("chmm", tmp_path / "teacher.yaml")
    loop, found = renamed("word-loop", tmp_path / "loop.yaml", trained_as=str(teacher)), []
    for model in ["word-loop", *(f"--set={name}={value}" for name, value in SMALL.items())], [loop]:
        fit = ["fit", *model, corpus.path, "--max-iter=1", "-o", tmp_path / "loop.dbn"]
        for command in fit, ["infer", tmp_path / "loop.dbn", corpus.path, "--json"]:
            capsys.readouterr()
            with pytest.raises(SystemExit, match="0"):
                main(list(map(str, command)))
        found.append(json.loads(capsys.readouterr().out))
    assert found[1]["log_likelihood"] == pytest.approx(found[0]["log_likelihood"], rel=1e-12)
    assert [each["words"] for each in found[1]["sequences"]] == [" ".join(each.words) for each in corpus.utterances]


WORD_MODEL = Roles(
    transcript="sentence",
    vocabulary="words",
    position=("audio.word_pos", "video.word_pos"),
    word=("audio.word", "video.word"),
    word_state=("audio.state_pos", "video.state_pos"),
)
LOOP = {"transcript": None, "position": (), "word": ("spoken",), "word_start": "word_start", "teacher": "chmm"}
RELEASED = {
    "word-streams": {},
    "chmm": {},
    "durational-avcm": {"cheap_start": {"lead_limit": 0}},
    "word-loop": LOOP,
    "word-lengths": {"position": ("word_pos",), "word": ("word",), "word_state": ("state_pos",)},
}


def stated(model):
    return {role: getattr(model.graph.roles, role) for role in ("transcript", "vocabulary", "position", "word",
            "word_state", "word_start", "teacher", "cheap_start")}  # fmt: skip


@pytest.mark.parametrize("name", RELEASED)
def test_released_model_files_get_the_roles_that_their_names_meant(name, tmp_path):
    """Both over the released base, which has no roles, and over today's built-in, whose roles they may undo."""
    expected = {role: getattr(WORD_MODEL, role) for role in stated(dbnav.load("umbrella"))} | RELEASED[name]
    text = (STORED / "model-files" / f"{name}.yaml").read_text()
    for each in (STORED / "model-files").iterdir():
        (tmp_path / each.name).write_text(re.sub(r"(extends: \S+)", r"\1.yaml", each.read_text()))
    (tmp_path / "variant.yaml").write_text(text)
    for source in tmp_path / f"{name}.yaml", tmp_path / "variant.yaml", name:
        assert stated(model := dbnav.load(source)) == expected
        assert stated(dbnav.load(model.graph.document.plain())) == expected


def test_a_released_saved_model_gets_its_roles():
    assert dbnav.load(STORED / "durational-avcm.dbn").graph.roles == WORD_MODEL


def test_having_no_roles_outlasts_saving(tmp_path):
    dbnav.load({"extends": "word-lengths", "roles": None}).save(tmp_path / "plain.dbn")
    assert dbnav.load(tmp_path / "plain.dbn").graph.roles == Roles()


def test_a_lost_position_is_never_silent(corpus, tmp_path):
    document = dbnav.load("audio-only", SMALL).graph.document.plain()
    roles = document.pop("roles")
    document = json.loads(json.dumps(document).replace("word_pos", "place"))
    with pytest.raises(DbnavError, match=r"unknown node 'stream\.word_pos'"):
        dbnav.load(document | {"roles": roles})
    _, fed = fit_recordings(load_for(document, corpus.utterances, {}), corpus.utterances, {}, max_iter=0)
    assert "no `position`" in fed.notes[0]


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"positon": "x"}, "Did you mean 'position'"),
        ({"position": "stream.wordpos"}, "Did you mean 'stream.word_pos'"),
        ({"position": "audio.observation"}, "is continuous"),
        ({"transcript": "words"}, "unknown input 'words'"),
        ({"transcript": None}, "`position` needs the role `transcript`"),
        ({"cheap_start": 3}, "must give constants other values"),
    ],
)
def test_mistakes_in_roles(roles, message):
    with pytest.raises(DbnavError, match=message):
        dbnav.load({"extends": "chmm", "roles": roles})
