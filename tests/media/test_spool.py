import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnav.media import spool


def spooled(values, step):
    grown = spool.Spool()
    for start in range(0, len(values), step):
        grown.extend(values[start : start + step])
    return grown.array()


@given(st.integers(1, 60), st.integers(1, 20), st.sampled_from(["f4", "f8", "u1"]))
def test_a_spooled_array_reads_like_any_other(count, step, dtype):
    values = np.arange(count * 6).astype(dtype).reshape(count, 3, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "LARGEST_IN_MEMORY_BYTES", 200)
        patch.setattr(spool, "BLOCK_BYTES", 100)
        array, some = spooled(values, step), np.arange(0, count, step)
        for found, expected in [
            (np.concatenate(list(spool.blocks(array))), values),
            (spool.columns(array, [2, 0]), values[:, [2, 0]]),
            (spool.rows(array, some), values[some]),
            (spool.in_memory(array), values),
        ]:
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_pages_are_given_back():
    def resident_mb():
        return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    before_mb, array = resident_mb(), spooled(np.broadcast_to(1.0, (8000, 1000)), 100)
    windows = np.lib.stride_tricks.sliding_window_view(array, 2, axis=1)
    assert sum(block.sum() for block in spool.blocks(windows)) == 8000 * 999 * 2
    assert resident_mb() - before_mb < array.nbytes / 2**20 / 4


def test_without_a_temporary_folder_it_grows_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    values = np.arange(1e6)
    np.testing.assert_array_equal(spooled(values, 50_000), values)


def test_a_disk_that_fills_part_way_loses_nothing():
    resource, values = pytest.importorskip("resource"), np.arange(1e6)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_001, limits[1]))
    try:
        array = spooled(values, 50_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    np.testing.assert_array_equal(array, values)


def test_frames_are_never_cut_to_fit():
    grown = spool.Spool()
    grown.extend(np.zeros((1, 2), int))
    with pytest.raises(TypeError):
        grown.extend(np.full((1, 2), 0.5))
    with pytest.raises(ValueError, match="shape"):
        grown.extend(np.zeros((1, 3), int))
