"""The options that commands share."""

from importlib.metadata import version

import pytest
from typer.main import get_command

from dbnav.cli import COMMANDS, main, make_app


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command beside `data.csv`, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("sequence,umbrella,weight\na,1,3\na,0,3\nb,1,1\n")

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_the_version(run):
    assert run("--version") == (0, f"dbnav {version('dbnav')}\n")


def test_every_option_has_help():
    commands = get_command(make_app()).commands
    assert sorted(commands) == sorted(COMMANDS)
    options = [(name, each) for name in commands for each in commands[name].params if each.param_type_name == "option"]
    assert [(name, each.name) for name, each in options if not (each.help or "").partition("[default")[0]] == []


@pytest.mark.parametrize("command", ["infer", "forecast", "joint --node rain -o out.csv"])
def test_the_engines_options_reach_it(run, command):
    line = f"{command} umbrella data.csv --ignore weight --inference exact --budget"
    assert run(f"{line} 100")[0] == 0
    status, printed = run(f"{line} 1")
    assert status == 2 and "budget" in printed


def test_a_command_that_cannot_weigh_sequences_refuses_weights(run):
    status, printed = run("learn-structure -o out.yaml umbrella data.csv")
    assert status == 2 and "takes no weights" in printed
