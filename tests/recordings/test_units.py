"""Word models on recordings without transcripts."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import dbnav
from dbnav.errors import DbnavError
from dbnav.features import Recording
from dbnav.recordings import load_for
from dbnav.recordings.feeding import Fed, spoken
from dbnav.recordings.training import fit_fed, score_fed
from dbnav.recordings.units import UNITS_A_PIECE, cut, with_learnt_units

AUDIO, VIDEO = "audio.observation", "video.observation"


def babble(lengths, seed=0):
    """Recordings of three sounds, each with its own offset and gain, and every frame's true sound."""
    rng, frames, sounds = np.random.default_rng(seed), [], []
    for count in lengths:
        own = np.repeat(np.cumsum(rng.integers(1, 3, count)) % 3, rng.integers(9, 20, count))
        values = rng.uniform(0.5, 2) * rng.normal(np.eye(3)[own], 0.1) + rng.normal(0, 5, 3)
        frames.append({AUDIO: values, VIDEO: rng.normal(own[:, None], 0.1)})
        sounds.append(own)
    utterances = [spoken(Recording(Path(f"{number}.wav")), None) for number in range(len(frames))]
    return Fed(utterances, frames, [{}] * len(frames), [0.01 * np.arange(len(own)) for own in sounds], []), sounds


def untrained(name="chmm"):
    return load_for(name, [], {"mixtures": 1}, units=3)


def test_units_are_the_sounds_whatever_a_recordings_offset_and_gain():
    model = with_learnt_units(untrained(), babble([30] * 4)[0])
    fed, sounds = babble([25, 31], seed=1)
    for streams in [AUDIO, VIDEO], [VIDEO]:
        kept = [{name: each[name] for name in streams} for each in fed.frames]
        pieces = cut(model, Fed(fed.utterances, kept, fed.inputs, fed.times, []))
        said = [np.array(each["sentence"]) for each in pieces.fed.inputs]
        found = np.concatenate([units[places] for units, places in zip(said, pieces.positions, strict=True)])
        assert adjusted_rand_score(np.concatenate(sounds), found) == 1
        assert [len(each) for each in said] == [6, 6, 6, 6, 1, 6, 6, 6, 6, 6, 1]


def test_pieces_cover_a_recording_of_any_length_once_and_their_scores_add(tmp_path):
    fit_fed(untrained("avcm"), babble([30] * 3)[0], max_iter=1).save(tmp_path / "units.dbn")
    model, (whole, _) = dbnav.load(tmp_path / "units.dbn"), babble([40], seed=2)
    lengths = [5, 7, 8, 9, 17, 100, 101, 333]
    frames = [{name: values[:length] for name, values in whole.frames[0].items()} for length in lengths]
    fed = Fed([whole.utterances[0]] * 8, frames, [{}] * 8, [whole.times[0][:length] for length in lengths], [])
    pieces, scores = cut(model, fed), score_fed([model], fed)[:, 0]
    assert max(len(each["sentence"]) for each in pieces.fed.inputs) == UNITS_A_PIECE and np.isfinite(scores).all()
    for number in range(len(lengths)):
        own = pieces.fed.take(np.flatnonzero(pieces.recordings == number))
        np.testing.assert_array_equal(np.vstack([each[AUDIO] for each in own.frames]), frames[number][AUDIO])
        assert scores[number] == pytest.approx(model.score(own.frames, own.inputs).sum(), rel=1e-12)


def test_what_cannot_have_units_is_refused():
    with pytest.raises(DbnavError, match="too few for 40 units"):
        with_learnt_units(load_for("chmm", [], {}, units=40), babble([4])[0])
    with pytest.raises(DbnavError, match="fixed vocabulary"):
        load_for("chmm", [], {"words": ["a", "b"]}, units=4)
    with pytest.raises(DbnavError, match="`units` must be"):
        load_for("chmm", [], {}, units=1)
