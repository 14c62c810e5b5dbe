import struct
import tracemalloc

import av
import numpy as np
import pytest
from media.synthetic import babble, ramp, tone, write_clip, write_wav
from PIL import ExifTags, Image, ImageOps

from dbnav.errors import DbnavError
from dbnav.media.audio import Audio, read_audio
from dbnav.media.probe import probe
from dbnav.media.recording import Noise, Recording
from dbnav.media.video import read_video

FORMATS = {
    "mp4": ("mpeg4", "aac"),
    "mov": ("mpeg4", "pcm_s16le"),
    "mkv": ("mpeg4", "flac"),
    "webm": ("libvpx", "libopus"),
    "mpg": ("mpeg1video", "mp2"),
    "flv": ("flv", "aac"),
    "avi": ("mpeg4", "pcm_s16le"),
}


def test_wav_is_exact_and_stereo_is_the_mean(tmp_path):
    stereo = np.random.default_rng(0).integers(-30_000, 30_000, (5000, 2)) / 32768
    audio = read_audio(write_wav(tmp_path / "a.WAV", stereo, 11_025))
    assert (audio.rate_hz, audio.start_s) == (11_025, 0)
    np.testing.assert_array_equal(audio.samples, stereo.mean(axis=1))


@pytest.mark.parametrize("channels", [6, 8, 12])
def test_many_channels(tmp_path, channels):
    samples = np.random.default_rng(0).integers(-30_000, 30_000, (3000, channels)) / 32768
    np.testing.assert_allclose(read_audio(write_wav(tmp_path / "a.wav", samples)).samples, samples.mean(1), atol=1e-15)


@pytest.mark.parametrize(("suffix", "codec"), [("flac", "flac"), ("mp3", "libmp3lame"), ("m4a", "aac")])
def test_compressed_audio_keeps_its_level_length_and_phase(tmp_path, suffix, codec):
    samples = tone(1, 44_100)
    audio = read_audio(write_clip(tmp_path / f"a.{suffix}", samples=samples, codecs=(None, codec)))
    assert abs(audio.start_s) < 1e-4
    assert len(audio.samples) == len(samples)
    assert np.abs(audio.samples - samples)[2000:-2000].mean() < 0.01


def test_tags_that_are_not_utf_8(tmp_path):
    data = write_wav(path := tmp_path / "a.wav", tone(0.1)).read_bytes()
    path.write_bytes(data[:36] + b"LIST\x10\0\0\0INFOIART\4\0\0\0Zo\xeb\0" + data[36:])
    assert len(read_audio(path).samples) == 1600


def test_mp3_with_tags_after_the_sound(tmp_path):
    path = write_clip(tmp_path / "a.mp3", samples=tone(1, 44_100), codecs=(None, "libmp3lame"))
    plain = read_audio(path).samples
    path.write_bytes(path.read_bytes() + b"LYRICSBEGIN" + b"la " * 300 + b"LYRICS200" + b"TAG" + bytes(125))
    np.testing.assert_array_equal(read_audio(path).samples[: len(plain)], plain)


@pytest.mark.parametrize("audio_start_s", [0, 0.2])
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_flash_and_its_beep_share_a_clock(tmp_path, suffix, audio_start_s):
    if suffix == "avi" and audio_start_s:
        pytest.skip("AVI has no timestamps for audio")
    pictures = [np.full((32, 48), 200 if index >= 15 else 20, np.uint8) for index in range(25)]
    samples = tone(1 - audio_start_s, 48_000, 2000)
    samples[: round((0.6 - audio_start_s) * 48_000)] = 0
    path = tmp_path / f"my clip.{suffix}"
    write_clip(path, pictures, samples, rate_hz=48_000, codecs=FORMATS[suffix], audio_start_s=audio_start_s)
    audio, frames = read_audio(path), list(read_video(path))
    beep_s = audio.start_s + np.argmax(np.abs(audio.samples) > 0.1) / audio.rate_hz
    flash_s = next(frame.time_s for frame in frames if frame.gray.mean() > 100) - 0.02
    assert len(frames) == 25
    assert beep_s == pytest.approx(flash_s, abs=0.003)
    assert frames[-1].gray.mean() == pytest.approx(200, abs=3)


def test_variable_frame_rate(tmp_path):
    starts_ms = [0, 40, 80, 200, 240, 400, 440]
    frames = list(read_video(write_clip(tmp_path / "v.mkv", ramp(7), starts_ms=starts_ms)))
    np.testing.assert_allclose([frame.time_s for frame in frames], [0.02, 0.06, 0.14, 0.22, 0.32, 0.42, 0.46])


def test_dropped_sound_becomes_silence(tmp_path):
    with av.open(str(tmp_path / "gap.mkv"), "w") as container:
        stream = container.add_stream("pcm_s16le", rate=8000, layout="mono")
        for start in (0, 800, 4000):
            frame = av.AudioFrame.from_ndarray(np.full((1, 800), 8192, np.int16), format="s16", layout="mono")
            frame.sample_rate, frame.pts = 8000, start
            container.mux(stream.encode(frame))
    np.testing.assert_array_equal(
        read_audio(tmp_path / "gap.mkv").samples, np.repeat([0.25, 0, 0.25], [1600, 2400, 800])
    )


def test_a_phone_held_upright(tmp_path):
    picture = np.zeros((32, 48), np.uint8)
    picture[:16, :16] = 255
    path = write_clip(tmp_path / "phone.mp4", [picture] * 2)
    data = bytearray(path.read_bytes())
    # The track header's matrix for "turn clockwise by 90 degrees", as phones write it.
    struct.pack_into(">9i", data, data.index(b"tkhd") + 44, 0, 1 << 16, 0, -(1 << 16), 0, 0, 0, 0, 1 << 30)
    path.write_bytes(data)
    for frame in read_video(path):
        assert frame.rgb.shape == (48, 32, 3)
        assert frame.gray[:16, 16:].min() > 200
        assert frame.gray[:16, :16].max() < 50


@pytest.mark.parametrize("orientation", range(1, 9))
def test_turned_and_mirrored_pictures_agree_with_pillow(tmp_path, orientation):
    picture, exif = np.zeros((32, 48), np.uint8), Image.Exif()
    picture[:16, :16], exif[ExifTags.Base.Orientation] = 255, orientation
    Image.fromarray(picture).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as image:
        np.testing.assert_allclose(next(read_video(tmp_path)).gray, np.array(ImageOps.exif_transpose(image)), atol=1)


@pytest.mark.parametrize("suffix", ["avi", "mp4", "mkv"])
def test_reordered_pictures_keep_their_times(tmp_path, suffix):
    scene = np.random.default_rng(0).integers(0, 255, (8, 20), np.uint8).repeat(8, 0).repeat(8, 1)
    path = write_clip(tmp_path / f"pan.{suffix}", [scene[:, x : x + 96].copy() for x in range(30)], codecs=["libx264"])
    with av.open(str(path)) as container:
        assert container.streams.video[0].codec_context.has_b_frames
    np.testing.assert_allclose([frame.time_s for frame in read_video(path)], (np.arange(30) + 0.5) / 25)


def test_image_folder_in_natural_order(tmp_path):
    folder = tmp_path / "100% shots"
    folder.mkdir()
    for index, picture in enumerate(ramp(11)):
        write_clip(tmp_path / "one.png", [picture], codecs=("png",)).rename(folder / f"f%d {index}.PNG")
    (folder / "Thumbs.db").write_bytes(b"x")
    (folder / "._f1.png").write_bytes(b"x")
    frames = list(read_video(folder, fps=10))
    assert [frame.gray[0, 0] for frame in frames] == list(range(20, 42, 2))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(11) / 10 + 0.05)


def test_frames_are_streamed(tmp_path):
    path = write_clip(tmp_path / "long.mp4", ramp(300, 120, 160))
    tracemalloc.start()
    total = sum(np.rot90(frame.rgb).copy().nbytes for frame in read_video(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < total / 30


def test_missing_tracks(tmp_path):
    with pytest.raises(DbnavError, match=r"mute\.mp4: the file has no audio track\.$"):
        read_audio(write_clip(tmp_path / "mute.mp4", ramp(3)))
    with pytest.raises(DbnavError, match=r"a\.wav: the file has no video track\.$"):
        next(read_video(write_wav(tmp_path / "a.wav", tone(0.1))))


SOUNDS = {
    "wav": "pcm_s16le",
    "aiff": "pcm_s16be",
    "au": "pcm_s16be",
    "flac": "flac",
    "mp3": "libmp3lame",
    "caf": "pcm_s16be",
    "w64": "pcm_s16le",
    "ogg": "libopus",
    "wma": "mp2",
}
OPTIONS = {"fast.mp4": {"movflags": "faststart"}, "long.wav": {"rf64": "always"}}


@pytest.mark.parametrize("name", [*(f"a.{suffix}" for suffix in [*SOUNDS, *FORMATS]), *OPTIONS])
def test_truncated_files_are_refused(tmp_path, name):
    path, suffix = tmp_path / name, name.split(".")[1]
    pictures, codecs = (ramp(75), FORMATS[suffix]) if suffix in FORMATS else (None, (None, SOUNDS[suffix]))
    write_clip(path, pictures, babble(3, rate_hz=48_000), rate_hz=48_000, codecs=codecs, options=OPTIONS.get(name))
    assert read_audio(path).duration_s > 2.9
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 99])
    with pytest.raises(DbnavError, match=f"{name}: the file is truncated"):
        read_audio(path)
    if suffix in FORMATS:
        with pytest.raises(DbnavError, match=f"{name}: the file is truncated"):
            list(read_video(path))


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "cannot read: No such file"), (b"", "is empty"), (b"hello" * 99, "not audio or video")],
)
def test_unusable_files(tmp_path, content, message):
    if content is not None:
        (tmp_path / "x.mp4").write_bytes(content)
    with pytest.raises(DbnavError, match=message):
        probe(tmp_path / "x.mp4")


def test_a_name_with_a_colon_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wav(tmp_path / "take:1.wav", tone(0.1))
    assert len(read_audio(Recording("take:1.wav").path).samples) == 1600


@pytest.mark.parametrize("rate_hz", [8000, 22_050])
def test_resampling_adds_no_delay(rate_hz):
    resampled = Audio(tone(1), 16_000).resampled(rate_hz).samples
    assert len(resampled) == rate_hz
    np.testing.assert_allclose(resampled[100:-100], tone(1, rate_hz)[100:-100], atol=1e-4)


@pytest.mark.parametrize("snr_db", [30, 0, -5])
def test_noise_is_white_and_at_the_snr(snr_db):
    clean = Audio(babble(2), 16_000)
    noise = clean.with_noise(Noise(snr_db, 3)).samples - clean.samples
    assert 10 * np.log10(clean.samples.var() / np.mean(noise**2)) == pytest.approx(snr_db, abs=1e-9)
    bands = (np.abs(np.fft.rfft(noise)[1:]) ** 2).reshape(8, -1).mean(axis=1)
    assert bands.max() / bands.min() < 1.15


def test_noise_differs_between_recordings_seeds_and_levels():
    def noise(content, snr_db, seed):
        clean = Audio(babble(1, content), 16_000)
        return clean.with_noise(Noise(snr_db, seed)).samples - clean.samples

    correlations = np.corrcoef([noise(0, 10, 0), noise(1, 10, 0), noise(0, 20, 0), noise(0, 10, -1)])
    assert np.abs(correlations - np.eye(4)).max() < 0.04
    np.testing.assert_array_equal(noise(0, 10, 0), noise(0, 10.0, 0))
    with pytest.raises(DbnavError, match="signal-to-noise"):
        Noise(float("nan"), 0)


@pytest.mark.parametrize("pattern", ["grid/s1/bbaf2n.mp4", "grid_speakers/*/*.mpg", "crema_d/*.flv"])
def test_real_clips(corpora, pattern):
    paths = sorted(corpora.glob(pattern))
    assert paths
    for path in paths:
        audio, last = read_audio(path), list(read_video(path))[-1]
        assert audio.start_s + audio.duration_s == pytest.approx(last.time_s, abs=0.08)
