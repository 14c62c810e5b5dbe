import pytest

import dbnav
from dbnav.cli import main


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["draw", *map(str, arguments)])
    return stop.value.code


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.svg", b"<?xml"), ("a.tex", b"% Needs"), ("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("new/a.dot", b"digraph")],
)
def test_each_format_needs_no_other_program(name, start, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    assert run("umbrella", "-o", tmp_path / name) == 0
    assert (tmp_path / name).read_bytes().startswith(start)
    assert capsys.readouterr().err == ""


def test_a_saved_model_draws_as_its_source(tmp_path):
    dbnav.load("coupled-chains", {"N": 30}).save(tmp_path / "m.dbn")
    assert run(tmp_path / "m.dbn", "-o", tmp_path / "a.svg") == 0
    assert run("coupled-chains", "--set", "N=30", "-o", tmp_path / "b.svg") == 0
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()


def test_set_reaches_both_models_of_a_diff(tmp_path):
    settings = "--set", "audio_states=2", "--set", "lead_limit=3"
    assert run("durational-avcm", "--diff", "avcm", *settings, "-o", tmp_path / "a.dot") == 0
    assert run("durational-avcm", "--diff", "avcm", "-o", tmp_path / "b.dot") == 0
    assert (tmp_path / "a.dot").read_bytes() == (tmp_path / "b.dot").read_bytes()


def test_characters_without_a_font_are_named(tmp_path, capsys):
    assert run("umbrella", "--label", "rain=$\\x$\U0010fffd", "-o", tmp_path / "a.png") == 0
    [line] = capsys.readouterr().err.splitlines()
    assert "'\U0010fffd'" in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "a.jpg"], "must end in .svg"),
        (["--hide", "rian"], "Did you mean 'rain'?"),
        (["--label", "rian=R"], "Did you mean 'rain'?"),
        (["--beside", "chmm", "-o", "a.dot"], "cannot put models side by side"),
        (["--label", "rain"], "NAME=VALUE"),
        (["--label", "rain=" + "r" * 25], "24 characters"),
        (["--frames", "1"], "it takes 2"),
        (["--diff", "avmc"], "Did you mean 'avcm'?"),
        ([f"--hide={name}" for name in ("rain", "umbrella", "wet_days", "humidity")], "nothing to draw"),
    ],
)
def test_mistakes_exit_2_and_write_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run("umbrella", "-o", "a.svg", *arguments) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_model_file_is_never_overwritten(tmp_path):
    (path := tmp_path / "model.dot").write_text("extends: umbrella")
    assert run(path, "-o", path) == 2
    assert path.read_text() == "extends: umbrella"
