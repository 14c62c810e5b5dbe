"""No command harms an input or an earlier output, however it is called or stopped."""

import errno
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dbnav.analysis.correlation.study import OUTPUTS
from dbnav.cli import COMMANDS, main
from dbnav.corpora.simulator import simulate

STORED = Path(__file__).parents[1] / "stored" / "format-1"
SOUND, LIPS = "sim01/001_1.wav", "sim01/001_1.npz"
DBNAV = [sys.executable, "-m", "dbnav"]
posix = pytest.mark.skipif(os.name != "posix", reason="it needs links and signals")

# A command, a file that it writes, and files that it reads.
WRITERS = [
    ("align words.yaml manifest.csv -o out", "out/words.csv", ["manifest.csv", LIPS]),
    ("align words.yaml manifest.csv -o out", "out/sim01/001_1.TextGrid", [SOUND]),
    ("align words.yaml manifest.csv --plot out/a.png", "out/a.png", ["words.yaml"]),
    ("compare manifest.csv --model words.yaml -o out", "out/trials.csv", ["manifest.csv", "words.yaml", LIPS]),
    ("correlate manifest.csv -o out", f"out/{OUTPUTS[0]}", ["manifest.csv", SOUND]),
    ("demo -o out", "out/results.csv", []),
    ("draw child.yaml --diff words.yaml -o out/a.svg", "out/a.svg", ["child.yaml", "base.yaml", "words.yaml"]),
    ("enroll manifest.csv --model words.yaml -o out/a.dbn", "out/a.dbn", ["manifest.csv", "words.yaml", SOUND]),
    ("enroll manifest.csv --add-to set.dbn -o out/a.dbn", "out/a.dbn", ["set.dbn"]),
    (f"features {SOUND} --video {LIPS} -o out/a.npz", "out/a.npz", [SOUND, LIPS]),
    ("features frames -o out/a.npz", "out/a.npz", ["frames/1.png"]),
    ("fit child.yaml data.csv -o out/a.dbn", "out/a.dbn", ["base.yaml", "data.csv"]),
    ("fit words.yaml manifest.csv -o out/a.dbn", "out/a.dbn", [LIPS]),
    ("forecast child.yaml data.csv -o out/a.csv", "out/a.csv", ["base.yaml", "data.csv"]),
    ("forecast words.dbn manifest.csv -o out/a.npz", "out/a.npz", [LIPS]),
    (f"identify set.dbn {SOUND} -o out/a.csv", "out/a.csv", ["set.dbn", SOUND]),
    ("infer child.yaml data.csv --viterbi out/a.csv", "out/a.csv", ["base.yaml", "data.csv"]),
    ("infer words.dbn manifest.csv -o out/a.npz", "out/a.npz", ["words.dbn", LIPS]),
    ("joint child.yaml data.csv --node rain --node 'prev(rain)' -o out/a.csv", "out/a.csv", ["base.yaml", "data.csv"]),
    ("learn-structure child.yaml data.csv -o out/a.yaml", "out/a.yaml", ["base.yaml", "data.csv"]),
    ("learn-sync manifest.csv -o out/a.npz", "out/a.npz", ["manifest.csv", LIPS]),
    ("plot posteriors child.yaml data.csv -o out/a.png", "out/a.png", ["base.yaml", "data.csv"]),
    ("plot posteriors words.dbn manifest.csv -o out/a.png", "out/a.png", [SOUND]),
    ("prepare folders sim01 -o out/a.csv", "out/a.csv", [SOUND]),
    ("residuals child.yaml data.csv --plot out/a.png", "out/a.png", ["base.yaml", "data.csv"]),
    ("sample child.yaml -o out/a.csv", "out/a.csv", ["base.yaml"]),
    ("schema -o out/a.json", "out/a.json", []),
    ("sizes child.yaml data.csv --vary a=1..2 -o out/a.dbn", "out/a.dbn", ["base.yaml", "data.csv"]),
    ("summary child.yaml data.csv -o out/a.csv", "out/a.csv", ["base.yaml", "data.csv"]),
    (f"sync {SOUND} --landmarks {LIPS} -o out", "out/001_1.synchrony.mp4", [SOUND, LIPS]),
]


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    folder = simulate(tmp_path_factory.mktemp("inputs"), speakers=2, sentences=1, repetitions=4).parent
    texts = {"base.yaml": "extends: umbrella\nconstants: {a: 1}", "child.yaml": "extends: base.yaml"}
    texts |= {"words.yaml": "extends: chmm", "data.csv": "umbrella\n1\n0\n", "frames/1.png": "a picture"}
    (folder / "frames").mkdir()
    for name, text in texts.items():
        (folder / name).write_text(text)
    shutil.copy(STORED / "durational-avcm.dbn", folder / "words.dbn")
    shutil.copy(STORED / "speaker-set" / "speakers.dbn", folder / "set.dbn")
    return folder


@pytest.fixture
def refusal(stocked, tmp_path, monkeypatch, capsys):
    """In a copy of the inputs, runs a command that must exit 2 and change nothing, and gives its message."""
    monkeypatch.chdir(shutil.copytree(stocked, tmp_path / "work"))

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    def run(line):
        before = contents()
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        assert stop.value.code == 2 and contents() == before
        return capsys.readouterr().err

    return run


def test_every_command_that_writes_is_tried():
    assert set(COMMANDS) - {line.split()[0] for line, _, _ in WRITERS} == {"check", "explain", "models"}


@posix
@pytest.mark.parametrize(("line", "output", "inputs"), [each for each in WRITERS if each[2]])
def test_an_output_that_is_linked_to_an_input_is_refused(refusal, line, output, inputs):
    (output := Path(output)).parent.mkdir(parents=True)
    for file in inputs:
        for link in os.symlink, os.link:
            link(Path(file).absolute(), output)
            assert "would overwrite an input" in refusal(line)
            output.unlink()


def test_an_output_is_replaced_though_the_model_needs_its_constants_set(tmp_path):
    (model := tmp_path / "model.yaml").write_text("constants: {n: 0}\nnodes: {x: {states: n, table: null}}")
    (output := tmp_path / "model.dot").write_text("earlier")
    with pytest.raises(SystemExit) as stop:
        main(["draw", str(model), "--set", "n=2", "-o", str(output)])
    assert stop.value.code == 0 and "digraph" in output.read_text()


def test_an_input_under_another_spelling_or_in_the_output_folder(refusal):
    assert "would overwrite an input" in refusal("infer umbrella data.csv -o frames/../data.csv")
    assert "a file of its own" in refusal("infer umbrella data.csv -o a.csv --viterbi frames/../a.csv")
    shutil.copy("manifest.csv", "results.csv")
    assert "would overwrite an input" in refusal("compare results.csv -o .")


@pytest.mark.parametrize(("line", "output"), [each[:2] for each in WRITERS])
def test_a_place_that_cannot_be_written_is_refused_before_the_work(refusal, monkeypatch, line, output):
    Path("out").touch()
    assert "this is a file" in refusal(line)
    Path("out").unlink()
    Path(output).mkdir(parents=True)
    assert "cannot write: this is a folder" in refusal(line)
    Path(output).rmdir()

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert "cannot write: No space left on device" in refusal(line)


@posix
@pytest.mark.parametrize("line", ["models", "sample umbrella -n 5000"])
def test_a_closed_pipe_ends_quietly(line, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*DBNAV, *line.split()], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is always full")
def test_a_full_standard_output(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with open("/dev/full", "w") as full:
        done = subprocess.run([*DBNAV, "models"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"dbnav: No space left on device\n")


# The command sends itself a signal at its second line of progress. One from outside might come after it had finished.
STOPPER = """
import itertools, os, signal, sys
from dbnav.cli import _report, main

def say_and_stop(notes):
    say(notes)
    if next(lines) == 2:
        os.kill(os.getpid(), stop)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts deaf to Ctrl-C
say, lines, stop = _report.say, itertools.count(1), signal.Signals[sys.argv.pop(1)]
_report.say = say_and_stop
main()
"""


@posix
def test_a_comparison_that_is_interrupted_and_then_killed_resumes(stocked, tmp_path):
    line = ["compare", stocked / "manifest.csv", "--model", "chmm", "--model", "avcm", "--workers", "2", "-o", tmp_path]
    line += ["--set", "mixtures=1", "--snr", "0"]
    (tmp_path / "results.csv").write_text("earlier")
    done = 0
    for stop in signal.SIGINT, signal.SIGKILL:
        ended = subprocess.run([sys.executable, "-c", STOPPER, stop.name, *line], stderr=subprocess.PIPE, text=True)
        first, second, *later = ended.stderr.splitlines()
        assert ended.returncode == -stop and int(first[1]) >= done
        assert [each for each in later if not each.startswith("[")] == []
        done = int(second[1])
    assert 2 <= done <= len(list((tmp_path / ".folds").iterdir())) < 8
    assert (tmp_path / "results.csv").read_text() == "earlier"
