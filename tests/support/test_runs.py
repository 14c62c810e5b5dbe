import os
import threading
from pathlib import Path

import pytest

from dbnav.errors import DbnavError
from dbnav.support.runs import written_together


def write(folder, run, *names, kind="test"):
    with written_together(folder, names, kind, run) as scratches:
        for scratch in scratches.values():
            scratch.write_text(run)


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir() if not file.name.startswith(".")}


def test_a_run_adds_to_its_own_files_and_replaces_anothers_but_never_the_users(tmp_path):
    write(tmp_path, "one", "a", "b")
    write(tmp_path, "one", "c", "edited")
    assert contents(tmp_path) == dict.fromkeys(["a", "b", "c", "edited"], "one")
    for name in "edited", "notes":
        (tmp_path / name).write_text("mine")
    (tmp_path / "a").chmod(0o640)
    mode = (tmp_path / "a").stat().st_mode
    write(tmp_path, "mine", "notes", kind="other")
    write(tmp_path, "two", "a", "d")
    assert contents(tmp_path) == {"a": "two", "d": "two", "edited": "mine", "notes": "mine"}
    assert (tmp_path / "a").stat().st_mode == mode


def test_a_run_that_fails_while_writing_changes_nothing(tmp_path):
    write(tmp_path, "one", "a", "b")
    before = set(tmp_path.iterdir())
    with (
        pytest.raises(DbnavError, match="No space"),
        written_together(tmp_path, ["a", "b"], "test", "two") as scratches,
    ):
        scratches["a"].write_text("two")
        raise OSError(28, "No space left on device")
    assert contents(tmp_path) == {"a": "one", "b": "one"} and set(tmp_path.iterdir()) == before


def test_at_no_moment_do_two_runs_files_stand_together(tmp_path, monkeypatch):
    """The folder is looked at after every renaming, which is wherever a kill could leave it."""
    seen, replace = [], Path.replace

    def watched(self, target):
        replace(self, target)
        seen.append(set(contents(tmp_path).values()))

    monkeypatch.setattr(Path, "replace", watched)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    runs = [threading.Thread(target=write, args=(tmp_path, str(n), "a", "b", "c", f"own{n}")) for n in range(6)]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert len(seen) == 6 * 5 and max(map(len, seen)) == 1 and len(contents(tmp_path)) == 4


def test_a_file_that_another_run_removes_meanwhile_is_written_anew(tmp_path, monkeypatch):
    write(tmp_path, "one", "a")
    target, look = tmp_path / "a", Path.stat

    def removed_once_seen(self, **options):
        found = look(self, **options)
        if self == target and target.read_text() == "one":
            target.unlink()
        return found

    monkeypatch.setattr(Path, "stat", removed_once_seen)
    write(tmp_path, "two", "a")
    assert contents(tmp_path) == {"a": "two"}
