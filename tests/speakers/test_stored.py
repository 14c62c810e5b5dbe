"""A speaker set of format 1, and damaged copies of it.

It was enrolled on two simulated speakers. The recording beside it is `sim02/001_8` of `simulate(folder, 2, 1, 8)`.
They stand for users' files, so never rewrite them.
"""

import io
import json
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from dbnav.errors import DbnavError
from dbnav.features import Recording
from dbnav.speakers.speaker_set import SpeakerSet

FOLDER = Path(__file__).parents[1] / "stored" / "format-1" / "speaker-set"
CASES = json.loads((FOLDER / "scores.json").read_text())
HEADER = "dbnav.json"
ODD = [None, True, 0, -1, 2, 0.5, 10**400, 1e308, float("nan"), "", "x", "sim01", [], [[]], ["x"], {}, {"x": 1}]


def identified(speakers, case):
    return speakers.identify(
        Recording(FOLDER / "simulated.wav", case["video"] and FOLDER / case["video"]), case["text"]
    )


@pytest.mark.parametrize("case", CASES)
def test_it_keeps_its_scores(case):
    found = identified(SpeakerSet.load(FOLDER / "speakers.dbn"), case)
    assert (found.speaker, found.threshold) == (case["speaker"], case["threshold"])
    assert dict(found.ranking) == pytest.approx(case["ratios"], abs=1e-7)
    assert found.weights == pytest.approx(case["weights"], abs=1e-7)


def places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from places(value)


def damage_json(members, rng):
    """Half of the changes spare the models' own structure, which is most of the text."""
    header, everywhere = json.loads(members[HEADER]), rng.random() < 0.5
    models = [part["model"] for use in header["calibrations"] for part in header[use].values() if "model" in part]
    spared = set() if everywhere else {id(holder) for each in [*models, header["arrays"]] for holder, _ in places(each)}
    holder, key = rng.choice([place for place in places(header) if id(place[0]) not in spared])
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = rng.choice(ODD)
    members[HEADER] = json.dumps(header)


def damage_array(members, rng):
    names = [name for name in members if name != HEADER]
    changed = rng.choice(names)
    array, other = (np.load(io.BytesIO(members[name])) for name in (changed, rng.choice(names)))
    shapes = [other, array[:0], array[1:], array[..., :1], array[..., :0], array[None], array.T, np.array(1.0)]
    values = [array * 0, -array, array + 10**6, *(np.full(array.shape, each) for each in (np.nan, np.inf, 1e300))]
    kinds = [array.astype(kind) for kind in (bool, complex, "U3", ">f4", float)]
    np.save(content := io.BytesIO(), rng.choice(shapes + values + kinds))
    members[changed] = content.getvalue()


def damaged(kind, seed):
    rng, content = random.Random(seed), bytearray((FOLDER / "speakers.dbn").read_bytes())
    if kind == "bytes":
        # The archive's directory is at the end, and has no checksum.
        place = rng.randrange(rng.choice([0, content.index(b"PK\x01\x02")]), len(content))
        content[place : place + rng.choice([1, 1, 1, 0, 9, len(content)])] = rng.randbytes(1)
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    {"json": damage_json, "array": damage_array}[kind](members, rng)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def is_refused(kind, seed, path):
    """A refusal names the file. What opens must identify, or refuse to; after damaged bytes, as it did before."""
    path.write_bytes(damaged(kind, seed))
    try:
        speakers = SpeakerSet.load(path)
    except DbnavError as error:
        assert path.name in str(error)
        return True
    for case in CASES[:2]:
        with suppress(() if kind == "bytes" else DbnavError):
            found = identified(speakers, case)
            assert all(isinstance(name, str) and ratio < np.inf for name, ratio in found.ranking)
            assert kind != "bytes" or dict(found.ranking) == pytest.approx(case["ratios"], abs=1e-7)
    return False


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["bytes", "json", "array"])
def test_damage_gives_only_dbnav_errors(kind, tmp_path):
    assert sum(is_refused(kind, seed, tmp_path / "damaged.dbn") for seed in range(15)) >= 5


WITH_CUES = FOLDER.with_name("speaker-cues")
"""Twelve simulated speakers and three in the background, with a mixture, a cosine, a word model and a threshold."""
CASES_WITH_CUES = json.loads((WITH_CUES / "scores.json").read_text())


@pytest.mark.parametrize("case", CASES_WITH_CUES)
def test_a_set_with_cues_keeps_its_scores(case):
    found = identified(SpeakerSet.load(WITH_CUES / "speakers.dbn"), case)
    assert found.speaker == case["speaker"] and found.threshold == pytest.approx(case["threshold"])
    assert dict(found.ranking) == pytest.approx(case["scores"], abs=1e-3)  # the cues use single precision
    assert found.shares == pytest.approx(case["shares"], abs=1e-4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_damaged_cues_and_rules_give_only_dbnav_errors(seed, tmp_path):
    with zipfile.ZipFile(WITH_CUES / "speakers.dbn") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    rng, header = random.Random(seed), json.loads(members[HEADER])
    holder, key = rng.choice([*places(header["cues"]), *places(header["rules"][:1]), (header, "background")])
    holder[key] = rng.choice(ODD)
    with zipfile.ZipFile(file := tmp_path / "damaged.dbn", "w") as archive:
        for name, member in {**members, HEADER: json.dumps(header)}.items():
            archive.writestr(name, member)
    with suppress(DbnavError):
        found = identified(SpeakerSet.load(file), CASES_WITH_CUES[0])
        assert all(isinstance(name, str) and np.isfinite(score) for name, score in found.ranking)


def test_a_set_of_the_first_release_survives_being_saved_again(tmp_path):
    SpeakerSet.load(FOLDER / "speakers.dbn").save(tmp_path / "again.dbn")
    for case in CASES:
        found = identified(SpeakerSet.load(tmp_path / "again.dbn"), case)
        assert dict(found.ranking) == pytest.approx(case["ratios"], abs=1e-7) and found.threshold == case["threshold"]
