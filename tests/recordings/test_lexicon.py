from dataclasses import replace

import numpy as np
import pytest

import dbnav
from dbnav.corpora import read_manifest, simulate
from dbnav.corpora.lexicon import read_lexicon
from dbnav.errors import DbnavError
from dbnav.recordings import fit_recordings, load_for
from dbnav.recordings.feeding import feed_ready

FORMS = {
    "sphinx": "A                    AH\nA(2)                 EY\nSEVEN   S EH V AH N\nIT'S IH T S\n",
    "cmudict 0.7": ";;; # CMUdict\nA.  EY1\nA  AH0\nA(1)  EY1\nIT'S  IH1 T S\nSEVEN  S EH1 V AH0 N\n",
    "cmudict today": "a AH0\na(2) EY1\nit's IH1 T S # a contraction\nseven S EH1 V AH0 N\n",
    "htk": "A [a] AH\nA [a] 0.5 EY\nIT'S [] IH T S\nSEVEN [7] 1.0 S EH V AH N\n",
    "kaldi with probabilities": "a\t1.0\tAH\na\t0.3\tEY\nit's\t1\t0.13\t1.4\t0.9\tIH T S\nseven\t1e-2\tS EH V AH N",
    "windows": "\ufeffA AH\r\n\r\nIT\N{RIGHT SINGLE QUOTATION MARK}S IH T S \r\nSeven S EH V AH N\r\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_the_usual_files_read_alike(form, tmp_path):
    (path := tmp_path / "words.dic").write_bytes(FORMS[form].encode())
    assert read_lexicon(path) == {"a": "AH", "it's": "IH T S", "seven": "S EH V AH N"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("one W AH N\ntwo\n", r"words.dic:2: 'two' has no phones"),
        (";;; nothing\n", "has no words"),
        ("".join(f"w{number} p{number}\n" for number in range(501)), "spaces between"),
    ],
    ids=["no phones", "empty", "unspaced"],
)
def test_mistakes(text, message, tmp_path):
    (path := tmp_path / "words.dic").write_text(text)
    with pytest.raises(DbnavError, match=message):
        read_lexicon(path)


def test_a_saved_model_spells_a_word_and_a_phone_that_training_never_heard(tmp_path):
    utterances = read_manifest(simulate(tmp_path, speakers=2, sentences=1, repetitions=2)).utterances
    heard = {word for each in utterances for word in each.words}
    (lexicon := tmp_path / "words.dic").write_text("".join(f"{w} {w[0]} {w[1]}\n" for w in heard) + "new n ZH\n")
    model = load_for("audio-only", utterances, {"mixtures": 1}, lexicon=lexicon)
    assert model.constants["audio_states"] == 3
    fit_recordings(model, utterances, {}, max_iter=1)[0].save(tmp_path / "phones.dbn")
    lexicon.unlink()
    model, word = dbnav.load(tmp_path / "phones.dbn"), utterances[0].words[0]
    fed = feed_ready(model, [replace(utterances[0], words=("new", word))])
    assert fed.inputs == [{"sentence": ("<sil>", "n", "ZH", word[0], word[1], "<sil>")}]
    assert np.isfinite(model.score(fed.frames, fed.inputs)).all()
    with pytest.raises(DbnavError, match=r"the lexicon has no word 'news'\. Did you mean 'new'"):
        feed_ready(model, [replace(utterances[0], words=("news",))])


def test_an4s_own_file_spells_all_its_transcripts(corpora):
    lexicon = read_lexicon(corpora / "an4" / "an4.dic")
    assert {word for each in read_manifest(corpora / "an4" / "manifest.csv").utterances for word in each.words} <= set(
        lexicon
    )
    assert lexicon["apostrophe"] == "AH P AA S T R AH F IY"
