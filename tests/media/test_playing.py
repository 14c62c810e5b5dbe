"""Ordinary files with a quirk, which must give what a player shows and plays."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition
from hypothesis import given
from hypothesis import strategies as st
from media.synthetic import babble, ramp, tone, write_clip, write_wav

from dbnav.errors import DbnavError
from dbnav.features import extract
from dbnav.media.audio import read_audio
from dbnav.media.placing import Stamps, placed
from dbnav.media.recording import Recording
from dbnav.media.video import read_video

RATE_HZ, PACKET = 8000, 160


def write_packets(path, samples, starts_s):
    """Packets of 20 ms, each with its own timestamp."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("pcm_f32le", rate=RATE_HZ, layout="mono")
        for block, start_s in zip(samples.reshape(-1, 1, PACKET), starts_s, strict=True):
            frame = av.AudioFrame.from_ndarray(block.astype(np.float32), format="flt", layout="mono")
            frame.sample_rate, frame.pts = RATE_HZ, round(start_s * RATE_HZ)
            container.mux(stream.encode(frame))
    return path


@given(st.sets(st.integers(1, 198), max_size=30))
def test_lost_packets_become_silence_and_the_rest_is_untouched(lost):
    packets = np.arange(1.0, 1 + 200 * PACKET).reshape(200, PACKET)
    kept = [number for number in range(200) if number not in lost]
    stamps = Stamps([PACKET * place for place in range(len(kept))], [3 + 0.02 * number for number in kept])
    samples, start_s = placed(packets[kept].ravel(), RATE_HZ, stamps)
    packets[list(lost)] = 0
    np.testing.assert_array_equal(samples, packets.ravel())
    assert start_s == pytest.approx(3)


@pytest.mark.parametrize("speed", [0.999, 1.001, 1.02])
def test_a_wrong_clock_is_undone_without_clicks(tmp_path, speed):
    times_s = np.arange(30 * RATE_HZ) / RATE_HZ * speed
    audio = read_audio(write_packets(tmp_path / "a.mkv", np.sin(2 * np.pi * 10 * times_s), times_s[::PACKET]))
    expected = np.sin(2 * np.pi * 10 * np.arange(len(audio.samples)) / RATE_HZ)
    assert audio.duration_s == pytest.approx(30 * speed, abs=0.002)
    assert np.abs(audio.samples - expected).max() < 2 * np.pi * 10 * 0.001  # the file's timestamps count milliseconds
    assert np.abs(np.diff(audio.samples[20:-20], 2)).max() < 1.1 * np.abs(np.diff(expected, 2)).max()


@pytest.mark.parametrize("jitter_s", [0.003, 0.009])
def test_jitter_changes_nothing(tmp_path, jitter_s):
    starts_s = 1 + 0.02 * np.arange(500) + np.random.default_rng(0).uniform(-jitter_s, jitter_s, 500)
    samples = babble(10, rate_hz=RATE_HZ).astype(np.float32)
    np.testing.assert_array_equal(read_audio(write_packets(tmp_path / "a.mkv", samples, starts_s)).samples, samples)


def test_the_default_track_is_heard(tmp_path):
    with av.open(str(path := tmp_path / "a.mkv"), "w") as container:
        streams = [container.add_stream("pcm_s16le", rate=RATE_HZ, layout="mono") for _ in range(2)]
        streams[1].disposition = Disposition.default.value
        for level, stream in enumerate(streams):
            frame = av.AudioFrame.from_ndarray(np.full((1, 800), 8192 * level, np.int16), format="s16", layout="mono")
            frame.sample_rate, frame.pts = RATE_HZ, 0
            container.mux(stream.encode(frame))
    np.testing.assert_array_equal(read_audio(path).samples, np.full(800, 0.25))


@pytest.mark.parametrize("gains", [(1, -1), (1, -0.5), (1, -1, -1, 1)])
def test_inverted_channels_add_up(tmp_path, gains):
    path = write_wav(tmp_path / "a.wav", tone(0.5)[:, None] * gains + 0.3)
    samples = read_audio(path).samples
    np.testing.assert_allclose(samples - samples.mean(), tone(0.5) * np.abs(gains).mean(), atol=1e-4)
    assert "cancel" in extract(path, "energy").notes[0]


@pytest.mark.parametrize(("place", "size"), [(4, 10**6), (4, 36), (40, 0x7FFFF000), (40, 0xFFFFFFFF), (40, 32_044)])
def test_a_wav_with_wrong_sizes_is_whole(tmp_path, place, size):
    content = bytearray(write_wav(path := tmp_path / "a.wav", tone(1)).read_bytes())
    content[place : place + 4] = size.to_bytes(4, "little")
    path.write_bytes(content)
    np.testing.assert_allclose(read_audio(path).samples, tone(1), atol=2e-5)


def test_a_broadcast_stopped_anywhere_is_a_shorter_recording(tmp_path):
    codecs = "mpeg2video", "aac"
    path = write_clip(tmp_path / "a.ts", ramp(50), babble(2, rate_hz=48_000), rate_hz=48_000, codecs=codecs)
    content, whole = path.read_bytes(), read_audio(path).samples
    for size in np.linspace(0.6, 0.99, 12) * len(content):
        path.write_bytes(content[: int(size)])
        samples = read_audio(path).samples[:-2304]
        assert len(samples) > len(whole) / 3 and len(list(read_video(path))) > 15
        np.testing.assert_array_equal(samples, whole[: len(samples)])


@pytest.mark.parametrize(
    ("suffix", "codec", "boundary"), [("ogg", "libopus", b"OggS"), ("mpg", "mp2", b"\x00\x00\x01\xc0")]
)
def test_a_file_without_an_end_marker_is_whole(tmp_path, suffix, codec, boundary):
    path = write_clip(tmp_path / f"a.{suffix}", None, babble(3, rate_hz=48_000), rate_hz=48_000, codecs=(None, codec))
    content = path.read_bytes()
    path.write_bytes(content[: content.rindex(boundary)])
    assert read_audio(path).duration_s > 1.9


@pytest.mark.parametrize(("suffix", "codec"), [("caf", "pcm_s16be"), ("w64", "pcm_s16le"), ("ogg", "libopus")])
def test_a_tag_after_the_last_chunk_is_no_cut(tmp_path, suffix, codec):
    path = write_clip(tmp_path / f"a.{suffix}", None, babble(1, rate_hz=48_000), rate_hz=48_000, codecs=(None, codec))
    path.write_bytes(path.read_bytes() + b"TAGAn evening's talk".ljust(128, b"\0"))
    assert read_audio(path).duration_s == pytest.approx(1, abs=0.03)


def test_a_download_whose_end_is_still_zeros_is_refused(tmp_path):
    path = write_clip(tmp_path / "a.mp4", samples=babble(3, rate_hz=44_100), options={"movflags": "faststart"})
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(DbnavError, match=r"truncated: it ends after 1\.\d\d s of 3"):
        read_audio(path)


def test_joined_recordings_stay_in_step_and_keep_the_first_size(tmp_path):
    content = b""
    for width, rate_hz in (48, 48_000), (96, 48_000), (48, 32_000):
        pictures = [np.full((32, width), 200 if index >= 15 else 20, np.uint8) for index in range(25)]
        samples = np.where(np.arange(rate_hz) < 0.6 * rate_hz, 0, tone(1, rate_hz, 2000))
        part = write_clip(tmp_path / "a.mpg", pictures, samples, rate_hz=rate_hz, codecs=("mpeg2video", "mp2"))
        content += part.read_bytes()
    (path := tmp_path / "joined.mpg").write_bytes(content)
    audio, frames = read_audio(path), list(read_video(path))
    loud = np.flatnonzero(np.abs(audio.samples) > 0.1)
    beeps_s = audio.start_s + loud[np.diff(loud, prepend=-(10**6)) > 10_000] / audio.rate_hz
    flashes = [frames[index] for index in np.flatnonzero(np.diff([int(f.gray[16, 24]) for f in frames]) > 100) + 1]
    np.testing.assert_allclose(beeps_s, [frame.time_s - frame.duration_s / 2 for frame in flashes], atol=0.01)
    assert len(flashes) == 3 and {frame.gray.shape for frame in frames} == {(32, 48)}
    np.testing.assert_allclose(flashes[1].gray[:, 24], np.repeat([0, 200, 0], [8, 16, 8]), atol=3)


def test_wide_pixels_are_made_square_and_other_trackers_landmarks_follow(tmp_path):
    picture = np.zeros((32, 48), np.uint8)
    picture[8:24, 16:24] = 255
    with av.open(str(path := tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("mpeg4", rate=25)
        codec = stream.codec_context
        codec.height, codec.width, codec.sample_aspect_ratio = 32, 48, Fraction(2)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(picture, format="gray")), *stream.encode(None)])
    [frame] = read_video(path)
    np.testing.assert_array_equal(frame.gray > 128, picture.repeat(2, axis=1) > 128)
    (points := tmp_path / "a.csv").write_text("x0,y0,x1,y1\n16,8,24,24\n")
    assert extract(Recording(path, landmarks=points), "landmarks").values.tolist() == [[[32, 8], [48, 24]]]


@pytest.mark.parametrize("damaged", [[20], range(10, 40), [-1]])
def test_a_glitch_is_passed_over_and_much_damage_is_refused(tmp_path, damaged):
    path = write_clip(tmp_path / "a.mov", ramp(60), codecs=("png",))
    content = bytearray(path.read_bytes())
    starts = [place for place in range(len(content)) if content.startswith(b"\x89PNG", place)]
    for number in damaged:
        content[starts[number]] = 0
    path.write_bytes(content)
    notes = []
    if len(damaged) > 1:
        with pytest.raises(DbnavError, match="30 packets of its video cannot be decoded"):
            list(read_video(path))
    else:
        assert len(list(read_video(path, note=notes.append))) == 59
        assert len(notes) == (0 if damaged == [-1] else 1)
