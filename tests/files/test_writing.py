"""A failure while saving leaves the earlier file whole."""

import errno
import os
import signal
import stat
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from media.synthetic import babble, ramp

import dbnav
from dbnav.corpora.spans import Span
from dbnav.corpora.textgrid import write_textgrid
from dbnav.media.audio import Audio
from dbnav.media.htk import USER, HtkFile, write_htk
from dbnav.media.writing import write_video
from dbnav.support.archives import write_arrays
from dbnav.support.files import UNFINISHED, atomic_path
from dbnav.support.tables import write_table

resource = pytest.importorskip("resource")

VALUES = np.random.default_rng(0).normal(size=(500, 4))
PICTURES = [(index / 25, np.dstack([picture] * 3)) for index, picture in enumerate(ramp(10))]
WRITERS = {
    "a.csv": lambda path: write_table(pd.DataFrame(VALUES), path),
    "a.npz": lambda path: write_arrays(path, {"values": VALUES}),
    "a.htk": lambda path: write_htk(path, HtkFile(VALUES, 0.01, USER)),
    "a.TextGrid": lambda path: write_textgrid({"words": [Span("one", 0, 1)]}, 2, path),
    "a.mp4": lambda path: write_video(path, PICTURES, Audio(babble(0.4), 16_000), 25),
    "a.dbn": lambda path: dbnav.load("umbrella").save(path),
}


def save(path, text="new"):
    with atomic_path(path) as scratch:
        scratch.write_text(text)


@pytest.mark.parametrize("share", [0.1, 0.999])
@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk(tmp_path, name, share):
    WRITERS[name](path := tmp_path / name)
    earlier, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(dbnav.DbnavError, match=f"{name}: cannot write: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(earlier)), limits[1]))
        try:
            WRITERS[name](path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {name: earlier}


def test_a_disk_that_turns_out_full_only_on_syncing(tmp_path, monkeypatch):
    def fail(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    save(path := tmp_path / "a.txt", "old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(dbnav.DbnavError, match="No space left"):
        save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_kill(tmp_path):
    save(path := tmp_path / "a.txt", "old")
    script = (
        "import os, sys\nfrom dbnav.support.files import atomic_path\n"
        "with atomic_path(sys.argv[1]) as scratch:\n    scratch.write_text('ne')\n    os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_text() == "old"
    assert [file.read_text() for file in tmp_path.glob(f"{UNFINISHED}*")] == ["ne"]


def test_links_and_permissions_are_kept(tmp_path):
    save(real := tmp_path / "real", "old")
    real.chmod(0o640)
    (link := tmp_path / "link.txt").symlink_to("real")
    with atomic_path(link) as scratch:
        assert (scratch.suffix, scratch.stat().st_mode & 0o077) == (".txt", 0)
        scratch.write_text("new")
    assert (link.is_symlink(), real.read_text(), stat.S_IMODE(real.stat().st_mode)) == (True, "new", 0o640)


def test_only_ordinary_writable_files_are_replaced(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    for path in tmp_path, tmp_path / "pipe":
        with pytest.raises(dbnav.DbnavError, match="a folder or a device"):
            save(path)
    save(path := tmp_path / "a.txt", "old")
    monkeypatch.setattr(os, "open", Mock(side_effect=PermissionError))  # no mode keeps the superuser out
    with pytest.raises(dbnav.DbnavError, match="read-only"):
        save(path)
    assert path.read_text() == "old"
