import json
from collections import Counter

import pytest
from media.synthetic import ramp, tone, write_clip

from dbnav.cli import main
from dbnav.corpora.labels import read_alignment
from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.recipes import prepare
from dbnav.errors import DbnavError


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.fixture
def prepared(tmp_path):
    def run(recipe, folder):
        prepare(recipe, folder, tmp_path / "out" / "m.csv")
        return read_manifest(tmp_path / "out" / "m.csv").utterances

    return run


def test_avletters_pairs_features_with_mouth_crops(corpora, prepared):
    utterances = prepared("avletters", corpora / "avletters")
    assert Counter(Counter((u.speaker, u.words) for u in utterances).values()) == {3: 260}
    assert [u.recording.path.stem for u in utterances[:4]] == ["A1_Anya", "A2_Anya", "A3_Anya", "B1_Anya"]
    assert all(u.recording.video.name == f"{u.recording.path.stem}-lips.mat" for u in utterances)
    assert all(u.session is None for u in utterances)


def test_grid_file_names_spell_the_words_of_the_alignments(corpora, prepared):
    utterances = prepared("grid", corpora / "grid")
    assert len(utterances) == 200
    for utterance in utterances:
        assert utterance.words == tuple(span.label for span in read_alignment(utterance.alignment))


def test_grid_as_its_archives_unpack(tmp_path, prepared):
    names = ("s10/video/mpg_6000/lgwzzp.mpg", "audio/s10/lgwzzp.wav", "alignments/s10/lgwzzp.align", "s2/lgwzzp.mpg")
    second, tenth = prepared("grid", touch(tmp_path / "grid", *names, "s2/Thumbs.db"))
    assert (second.speaker, second.alignment) == ("s2", None)
    assert (tenth.speaker, tenth.recording.path.suffix, tenth.alignment.name) == ("s10", ".mpg", "lgwzzp.align")
    assert tenth.words == ("lay", "green", "with", "z", "zero", "please")


def test_crema_d_takes_each_clip_once(tmp_path, prepared):
    names = ("AudioWAV/1002_IEO_SAD_HI.wav", "AudioMP3/1002_IEO_SAD_HI.mp3", "VideoFlash/1002_IEO_SAD_HI.flv")
    (clip,) = prepared("crema-d", touch(tmp_path / "crema", *names))
    assert (clip.speaker, clip.words, clip.recording.path.suffix) == ("1002", ("it's", "eleven", "o'clock"), ".flv")


def test_folders_pairs_files_of_one_name(tmp_path, prepared):
    folder = touch(tmp_path / "mine", "007/a.WAV", "007/a.mp4", "007/._a.wav", "=Zoë/day 1/my clip.mov", "notes.txt")
    (folder / "007" / "a.txt").write_text("Open\nsesame!\n")
    (folder / "007" / "loop").symlink_to(folder)
    first, second = prepared("folders", folder)
    assert (first.speaker, first.words, first.recording.video.name) == ("007", ("open", "sesame"), "a.mp4")
    assert (second.speaker, second.recording.path.name, second.recording.video) == ("=Zoë", "my clip.mov", None)


def test_the_command_writes_relative_paths_in_order(tmp_path, capsys):
    folder = touch(tmp_path / "fsdd", "recordings/7_bo_10.wav", "recordings/7_bo_2.wav", "recordings/0_al_0.wav")
    with pytest.raises(SystemExit, match="0"):
        main(["prepare", "fsdd", str(folder), "-o", str(tmp_path / "m.csv"), "--json"])
    assert json.loads(capsys.readouterr().out)["speakers"] == 2
    assert (tmp_path / "m.csv").read_text().split() == [
        "speaker,path,text",
        "al,fsdd/recordings/0_al_0.wav,zero",
        "bo,fsdd/recordings/7_bo_2.wav,seven",
        "bo,fsdd/recordings/7_bo_10.wav,seven",
    ]


@pytest.mark.parametrize(
    ("recipe", "folder", "output", "message"),
    [
        ("crema_d", ".", "m.csv", "Did you mean 'crema-d'"),
        ("fsdd", "absent", "m.csv", "no such folder"),
        ("grid", ".", "m.csv", "no recordings for the recipe 'grid'"),
        ("avletters", ".", "m.csv", "no mouth crops .A1_Al-lips.mat"),
        ("folders", ".", "m.csv", "in no speaker's folder"),
        ("fsdd", ".", "0_al_0.wav", "a file of the corpus"),
    ],
)
def test_mistakes_are_named(tmp_path, recipe, folder, output, message):
    touch(tmp_path, "0_al_0.wav", "A1_Al.mfcc")
    with pytest.raises(DbnavError, match=message):
        prepare(recipe, tmp_path / folder, tmp_path / output)


def write_sphere(path):
    fields = "channel_count -i 1\nsample_rate -i 16000\nsample_n_bytes -i 2\nsample_byte_format -s2 01\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(f"NIST_1A\n   1024\n{fields}sample_count -i 800\nend_head\n".encode().ljust(1024) + bytes(1600))


def test_any_recording_is_taken_and_the_other_files_are_named(tmp_path, prepared, caplog):
    corpus = touch(tmp_path / "corpus", "ann/notes.doc", "ann/more.doc", "ann/one.txt")
    write_sphere(corpus / "ann/one.sph")
    write_clip(corpus / "ann/two.caf", samples=tone(0.1), codecs=(None, "pcm_s16le"))
    write_clip(corpus / "ann/two.ts", ramp(50), codecs=("mpeg2video",))
    write_clip(corpus / "ann/portrait.png", ramp(1), codecs=("png",))
    (corpus / "ann/read.nfo").write_text("Recorded on a Monday.\n" * 50)
    found = [(each.recording.path.name, each.recording.video_path.name) for each in prepared("folders", corpus)]
    assert found == [("one.sph", "one.sph"), ("two.caf", "two.ts")]
    assert caplog.messages == ["Passed over 4 of 8 files: ann/more.doc and 1 like it; ann/portrait.png; ann/read.nfo"]


def test_timit_has_speakers_words_and_labels(tmp_path, prepared, caplog):
    for speaker in "TRAIN/DR1/FABC0", "TEST/DR2/MXYZ0":
        write_sphere(tmp_path / "timit" / speaker / "SX12.WAV")
        for suffix, text in {"TXT": "0 46797 Good day.", "WRD": "0 900 good\n900 1800 day", "PHN": "0 900 g"}.items():
            (tmp_path / "timit" / speaker / f"SX12.{suffix}").write_text(text)
    utterances = prepared("timit", tmp_path / "timit")
    assert [(each.speaker, each.words) for each in utterances] == [
        (name, ("good", "day")) for name in ("FABC0", "MXYZ0")
    ]
    assert [span.label for span in read_alignment(utterances[0].alignment)] == ["good", "day"]
    assert not caplog.messages
