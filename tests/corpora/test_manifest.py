import pytest

from dbnav.corpora.manifest import read_manifest
from dbnav.errors import DbnavError
from dbnav.media.recording import Recording


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "my clips").mkdir()
    for name in ("a.wav", "a.mp4", "a.csv", "a.align", "b.wav"):
        (tmp_path / "my clips" / name).touch()

    def read(text):
        (tmp_path / "m.csv").write_text(text, encoding="utf-8")
        return read_manifest(tmp_path / "m.csv")

    return read


def test_every_column_is_read_relative_to_the_manifest(manifest, tmp_path):
    corpus = manifest(
        "My corpus\nSpeaker;Path;Text;Session;Video;Landmarks;Alignment;notes\n"
        "010;my clips/a.wav;Bin  BLUE, don't.;01;my clips/a.mp4;my clips/a.csv;my clips/a.align;loud\n\n"
        "NA;my clips\\b.wav;;1\n"
    )
    first, second = corpus.utterances
    clips = tmp_path.resolve() / "my clips"
    assert (first.speaker, first.words, first.session, first.line) == ("010", ("bin", "blue", "don't"), "01", 3)
    assert first.recording == Recording(clips / "a.wav", clips / "a.mp4", clips / "a.csv")
    assert first.alignment == clips / "a.align"
    assert (second.speaker, second.words, second.session, second.alignment, second.line) == ("NA", (), "1", None, 5)
    assert second.recording == Recording(clips / "b.wav")
    assert not corpus.simulated


@pytest.mark.parametrize(("cell", "simulated"), [("TRUE", True), ("yes", True), ("no", False), ("", False)])
def test_a_column_marks_a_simulated_corpus(manifest, cell, simulated):
    assert manifest(f"speaker,path,simulated\nann,my clips/a.wav,{cell}\n").simulated is simulated


def test_all_faults_are_listed_at_once(manifest):
    with pytest.raises(DbnavError) as error:
        manifest(
            "speaker,path,video,session,simulated\nann,x.wav,x.mp4,1\n,my clips/a.wav,,1\n"
            "Ann,my clips/a.wav,,1\nbo,y.wav,,,maybe\n"
        )
    for expected in (
        "m.csv:2: no such file: x.wav",
        "m.csv:2: no such file: x.mp4",
        "m.csv:3: 'speaker' is empty",
        "m.csv:4: speaker 'Ann' differs from 'ann' only in case",
        "m.csv:5: no such file: y.wav",
        "m.csv:5: 'session' is empty",
        "m.csv:5: 'simulated' must be yes or no",
    ):
        assert expected in str(error.value)


def test_a_misspelt_optional_column_is_not_ignored(manifest):
    with pytest.raises(DbnavError, match=r"'sesion'\. Did you mean 'session'"):
        manifest("speaker,path,sesion\nann,my clips/a.wav,1\n")


@pytest.mark.parametrize("names", [("\xe9", "e\u0301"), ("e\u0301", "\xe9")])
def test_accents_in_paths_may_be_composed_either_way(manifest, tmp_path, names):
    (tmp_path / f"{names[0]}.wav").write_text("sound")
    assert manifest(f"speaker,path\nann,{names[1]}.wav\n").utterances[0].recording.path.read_text() == "sound"


def test_a_manifest_in_the_wrong_folder_does_not_flood_the_screen(manifest):
    with pytest.raises(DbnavError, match="below line 102 were not checked") as error:
        manifest("speaker,path\n" + "ann,x.wav\n" * 5000)
    assert str(error.value).count("no such file") == 101
