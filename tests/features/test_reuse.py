"""Work is done once: within a clip, within a process, and across processes."""

import io
import os
import shutil
import subprocess
import sys
import time
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from media.synthetic import babble, ramp, write_clip, write_wav
from synchrony import talker

from dbnav.errors import DbnavError
from dbnav.features import (
    Feature,
    FrontEnd,
    Plugin,
    Recording,
    Row,
    StreamedPlugin,
    cache,
    extract,
    extraction,
    register,
)
from dbnav.features.memo import MEMO, Memo
from dbnav.media import spool

CALLS = Counter()


@dataclass(frozen=True)
class Slow(Plugin):
    reads = ("audio",)
    gain: float = 1

    def compute(self, clip, *inputs):
        CALLS["slow"] += 1
        time.sleep(cache.WORTH_KEEPING_S)
        clip.note("that took a while.")
        frames, times = clip.audio_frames(25, 10)
        return Feature(self.gain * frames.max(axis=1), times, {"unit": "peak"})


class Track(StreamedPlugin):
    reads = ("video",)

    def rows(self, clip, *inputs):
        CALLS["track"] += 1
        for frame in clip.frames():
            yield Row(frame.time_s, frame.gray[0, :1])
        clip.note("3 faces found.")


class Region(StreamedPlugin):
    reads = ("video",)
    inputs = ("track",)
    keep = "never"

    def rows(self, clip, *inputs):
        for frame, row in zip(clip.frames(), inputs[0], strict=True):
            yield Row(frame.time_s, frame.gray + 0.0 * row.values[0])


@pytest.fixture(autouse=True)
def plugins(isolated, monkeypatch):
    def counted(name):
        original = getattr(extraction, name)

        def read(*arguments):
            CALLS[name] += 1
            return original(*arguments)

        monkeypatch.setattr(extraction, name, read)

    CALLS.clear()
    counted("read_audio")
    counted("read_video")
    for plugin in (Slow, Track, Region):
        register(plugin.__name__.lower(), plugin)


@pytest.fixture
def wav(tmp_path):
    return write_wav(tmp_path / "a.wav", babble(0.5))


def frames_of(recording, *pipelines):
    return FrontEnd.choose({text: [text] for text in pipelines}, [recording]).frames(recording)


def test_a_clip_is_decoded_and_tracked_once(tmp_path):
    recording = Recording(write_clip(tmp_path / "a.mp4", ramp(25), babble(1, rate_hz=44_100)))
    pipelines = ("mfcc", "energy", "track | deltas", "region | mouth_dct | center", "region | cross_dct")
    frames = frames_of(recording, *pipelines)
    assert CALLS == {"read_audio": 1, "read_video": 1, "track": 1}
    assert frames.notes == ("3 faces found.",)
    frames_of(recording.with_noise(10, 0), *pipelines)
    assert CALLS == {"read_audio": 1, "read_video": 1, "track": 1}


def test_a_whole_clip_step_between_streamed_ones_is_tracked_once(tmp_path):
    recording = Recording(write_clip(tmp_path / "a.mp4", ramp(25)))
    frames = frames_of(recording, "track | center | region | mouth_dct", "region | mouth_dct")
    assert CALLS == {"read_video": 2, "track": 1}
    np.testing.assert_array_equal(*frames.values.values())


def test_memory_is_flat_in_the_length_of_the_clip(tmp_path):
    peaks = []
    for count in (20, 20, 200):
        recording = Recording(write_clip(tmp_path / f"{len(peaks)}.mp4", ramp(count, 120, 160)))
        tracemalloc.start()
        frames_of(recording, "track", "region | mouth_dct", "region | cross_dct")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 5 * 120 * 160 * 8


def test_threads_and_front_ends_share_one_computation(wav, monkeypatch):
    monkeypatch.setenv("DBNAV_CACHE", "off")
    recordings = [Recording(wav).with_noise(snr_db, 0) for snr_db in (30, 0)] * 8
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda recording: frames_of(recording, "slow | deltas"), recordings))
    assert CALLS["slow"] == 2
    assert len({frames.values["slow | deltas"].tobytes() for frames in results}) == 2


def test_a_caller_cannot_spoil_what_is_remembered(wav):
    frames_of(Recording(wav), "slow").values["slow"][:] = 0
    extract(wav, "slow").values[:] = 0
    assert frames_of(Recording(wav), "slow").values["slow"].all()


def test_a_changed_file_is_read_again(wav):
    before = extract(wav, "slow").values
    write_wav(wav, babble(0.6, seed=1))
    assert len(extract(wav, "slow").values) == len(before) + 10


def test_the_memo_forgets_the_least_recently_used():
    memo, feature = Memo(25_000), Feature(np.zeros((100, 10)), np.arange(100.0))
    for key in "abc":
        memo.put(key, feature)
        memo.get("a")
    assert [key for key in "abc" if memo.get(key)] == ["a", "c"]


def test_the_disk_cache_goes_by_content_settings_and_version(wav, tmp_path, monkeypatch):
    def computes(source, pipeline="slow"):
        MEMO.clear()
        before = CALLS["slow"]
        extract(source, pipeline)
        return CALLS["slow"] > before

    first = extract(wav, "slow")
    copy = shutil.copy(wav, tmp_path / "copy.wav")
    assert not computes(copy)
    again = extract(copy, "slow")
    assert (again.values.tobytes(), again.info, again.notes) == (first.values.tobytes(), first.info, first.notes)
    assert computes(wav, "slow(gain=2)")
    assert computes(Recording(wav).with_noise(10, 0))
    assert computes(write_wav(copy, babble(0.5, seed=1)))
    monkeypatch.setattr(Slow, "version", 2)
    assert computes(wav)
    assert not computes(wav)


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty", "another entry", "another archive"])
def test_a_damaged_entry_is_computed_again(wav, damage):
    extract(wav, "slow(gain=2)")
    (other,) = cache.folder().iterdir()
    expected = extract(wav, "slow").values
    (entry,) = set(cache.folder().iterdir()) - {other}
    data, archive = entry.read_bytes(), io.BytesIO()
    np.savez(archive, values=2 * expected, times=np.arange(len(expected)))
    flipped = data[:500] + bytes([data[500] ^ 1]) + data[501:]
    contents = {"cut": data[:500], "flipped": flipped, "empty": b""}
    entry.write_bytes((contents | {"another entry": other.read_bytes(), "another archive": archive.getvalue()})[damage])
    for _ in range(2):
        MEMO.clear()
        np.testing.assert_array_equal(extract(wav, "slow").values, expected)
    assert CALLS["slow"] == 3


def test_no_changed_byte_or_cut_gives_a_wrong_feature(wav):
    expected = extract(wav, "slow")
    (entry,) = cache.folder().iterdir()
    data, refused = entry.read_bytes(), 0
    for place in range(0, len(data), 7):
        for content in (data[:place], data[:place] + bytes([data[place] ^ 1 << place % 8]) + data[place + 1 :]):
            entry.write_bytes(content)
            if (found := cache.load(entry)) is None:
                refused += 1
            else:  # the byte was one that nothing reads, such as a date
                np.testing.assert_equal(vars(found), vars(expected))
    assert refused > 1.5 * len(data) / 7


def test_a_file_that_changes_while_it_is_read_is_not_cached(wav):
    class Overtaken(Slow):
        def compute(self, clip, *inputs):
            feature = super().compute(clip)
            write_wav(wav, babble(0.6))
            return feature

    register("overtaken", Overtaken)
    assert [len(extract(wav, "overtaken").times) for _ in range(2)] == [48, 58]


SHARER = """
import sys, numpy as np
from dbnav.features import cache, extract
from dbnav.features.memo import MEMO
cache.WORTH_KEEPING_S, cache.LIMIT_BYTES = 0, 10_000
print(flush=True), input()
for turn in range(60):
    MEMO.clear(), cache._prune.cache_clear()
    print(extract(sys.argv[1], f"mfcc(lifter={turn % 3})").values.sum())
"""


def test_two_processes_write_read_and_prune_one_cache(wav):
    command = [sys.executable, "-c", SHARER, wav]
    runs = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        print(file=run.stdin, flush=True)
    outputs = [run.communicate()[0] for run in runs]
    assert any(cache.folder().iterdir())
    expected = [extract(wav, f"mfcc(lifter={lifter})").values.sum() for lifter in range(3)] * 20
    for output in outputs:
        np.testing.assert_allclose(np.array(output.split(), float), expected, rtol=1e-12)


def test_a_full_disk_costs_neither_the_result_nor_space(wav):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (400, limits[1]))
    try:
        feature = extract(wav, "slow")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(feature.values) == 48
    assert not any(cache.folder().iterdir())


def test_spooled_features_are_those_held_in_memory(tmp_path, monkeypatch):
    talk = talker.recording(tmp_path, talker.voice(3), talker.face(3))
    pipelines = ("landmarks", "lips", "motion(kind=nonrigid)", "synchrony", "mfcc")
    monkeypatch.setattr(cache, "WORTH_KEEPING_S", 1e3)
    expected = frames_of(talk, *pipelines).values
    monkeypatch.setattr(cache, "WORTH_KEEPING_S", 0)
    monkeypatch.setattr(spool, "LARGEST_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(spool, "BLOCK_BYTES", 4000)
    for _ in ("computed", "read from the cache"):
        MEMO.clear()
        for name, values in frames_of(talk, *pipelines).values.items():
            np.testing.assert_allclose(values, expected[name], rtol=1e-6)
    assert CALLS["read_audio"] == 2


def test_cheap_features_are_not_written_and_an_unwritable_cache_is_harmless(wav, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cache, "WORTH_KEEPING_S", 1e3)
        extract(wav, "mfcc")
    assert not cache.folder().exists()
    monkeypatch.setenv("DBNAV_CACHE", str(wav))
    assert len(extract(wav, "slow").values) == 48


def test_old_entries_are_pruned(wav, monkeypatch):
    for gain in (1, 2, 3):
        extract(wav, f"slow(gain={gain})")
    entries = sorted(cache.folder().iterdir())
    for day, entry in enumerate(entries, 1):  # a file system's clock may be too coarse to tell them apart
        os.utime(entry, (86_400 * day, 86_400 * day))
    monkeypatch.setattr(cache, "LIMIT_BYTES", entries[0].stat().st_size)
    cache._prune.cache_clear()
    extract(wav, "slow(gain=4)")
    assert [entry.exists() for entry in entries] == [False, False, True]


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda clip: np.zeros(3), "returned ndarray, not a Feature"),
        (lambda clip: Feature(np.zeros((2, 3)), np.arange(3)), r"shape \(2, 3\) for times of shape \(3,\)"),
        (lambda clip: Feature(np.zeros(2), np.zeros(2)), "times that do not rise"),
        (lambda clip: Feature(np.full(2, -np.inf), np.arange(2)), "an infinite value"),
        (lambda clip: Feature(np.zeros(2), np.arange(2), {"points": np.zeros(2)}), "not JSON"),
        (lambda clip: np.empty(1 << 58), "more memory than there is"),
        (lambda clip: clip.frames(), "its `reads` must name 'video'"),
    ],
)
def test_a_faulty_plug_in_is_named(wav, compute, message):
    register("faulty", type("Faulty", (Plugin,), {"reads": ("audio",), "compute": lambda self, clip: compute(clip)}))
    with pytest.raises(DbnavError, match=f"'faulty'.*{message}"):
        extract(wav, "faulty")
