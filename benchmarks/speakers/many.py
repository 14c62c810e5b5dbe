"""The tables of docs/results.md on `enroll` and `identify`, as Markdown.

    python benchmarks/speakers/many.py DATA [PART ...] [--network FILE] [--landmarks FOLDER]

DATA holds the corpora. The parts are an4, changes, few, interviews, words and network, which needs the file of a
pretrained ONNX speaker network. `--landmarks` has the interviews' landmarks as PERSON/CLIP.npz, and saves tracking the
faces. Of the speakers in the order of their names, every third is a stranger. The methods were chosen on the first,
third, fifth and so on, and the "other half" is the rest.
"""

import argparse
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import av
import numpy as np
import pandas as pd
from scipy import signal
from scipy.io import wavfile

from dbnav import DbnavError
from dbnav.corpora import read_manifest
from dbnav.corpora.recipes import prepare
from dbnav.features import Recording
from dbnav.media.audio import read_audio
from dbnav.recordings.corpus import open_corpus
from dbnav.speakers import enroll
from dbnav.speakers.conditions import in_noise
from dbnav.speakers.folds import assign_folds
from dbnav.speakers.statistics import equal_error

ENROLMENT_FILES, TEST_SEED = 5, 1
HEADER = ["right", "chosen half", "other half", "EER", "strangers accepted", "enrolled rejected"]


def show(title, header, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in [header, *rows]]
    print(f"\n{title}\n", lines[0], "|---" + "|--:" * (len(header) - 1) + "|", *lines[1:], sep="\n", flush=True)


def by_speaker(utterances):
    names = sorted({each.speaker for each in utterances})
    return [[each for each in utterances if each.speaker == name] for name in names]


def first_files(people):
    return [each for own in people for each in own[:ENROLMENT_FILES]]


def later_files(people):
    return [each for own in people for each in own[ENROLMENT_FILES:]]


def not_strangers(people):
    return [own for number, own in enumerate(people) if number % 3 != 2]


def without_text(utterances):
    return [replace(each, words=()) for each in utterances]


def figures(speakers, tested, people):
    """The columns of `HEADER`, in percent. A recording that is refused counts as wrong and as rejected."""
    chosen, rows = {own[0].speaker for own in people[::2]}, []
    for each in tested:
        try:
            found = speakers.identify(each.recording, " ".join(each.words), workers=1)
            (closest, score), threshold = found.ranking[0], found.threshold
        except DbnavError:
            closest, score, threshold = None, -1e9, 0
        rows.append((each.speaker, closest == each.speaker, score - threshold if threshold > -np.inf else np.nan))
    table = pd.DataFrame(rows, columns=["speaker", "right", "above"])
    is_enrolled = table["speaker"].isin(speakers.speakers)
    known, strange = table[is_enrolled], table[~is_enrolled]
    is_chosen = known["speaker"].isin(chosen)
    shares = [known["right"].mean(), known["right"][is_chosen].mean(), known["right"][~is_chosen].mean()]
    if len(strange) and table["above"].notna().all():
        shares += [equal_error(known["above"], strange["above"])[1]]
        shares += [(strange["above"] >= 0).mean(), (known["above"] < 0).mean()]
    return [f"{100 * each:.1f}" for each in shares] + [""] * (len(HEADER) - len(shares))


def noisy(utterances, snr_db, noise="white"):
    return in_noise(utterances, snr_db, TEST_SEED, noise)


def rewritten(utterances, change, folder):
    """`change` takes an `Audio` and a path without a suffix, writes a file, and gives its path."""
    for number, each in enumerate(utterances):
        yield replace(each, recording=Recording(change(read_audio(each.recording.path), folder / str(number))))


def wave(samples, rate_hz, path):
    wavfile.write(path := path.with_suffix(".wav"), rate_hz, (32768 * samples).round().clip(-32768, 32767).astype("i2"))
    return path


def mp3(audio, path):
    with av.open(path := path.with_suffix(".mp3"), "w") as file:
        stream = file.add_stream("mp3", rate=audio.rate_hz, layout="mono", bit_rate=32_000)
        frame = av.AudioFrame.from_ndarray(audio.samples[None].astype("f4"), format="fltp", layout="mono")
        frame.sample_rate = audio.rate_hz
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def with_hiss(audio, path):
    samples = np.pad(audio.samples, 3 * audio.rate_hz)
    return wave(
        samples + np.random.default_rng(0).normal(0, audio.samples.std() / 100, len(samples)), audio.rate_hz, path
    )


def loudest_second(audio, path):
    sums = np.cumsum(np.pad(audio.samples, (0, audio.rate_hz)) ** 2)
    start = (sums[audio.rate_hz :] - sums[: -audio.rate_hz]).argmax()
    return wave(audio.samples[start : start + audio.rate_hz], audio.rate_hz, path)


def telephone(audio, path):
    band = signal.butter(6, [300, 3400], "bandpass", fs=8000, output="sos")
    return wave(signal.sosfilt(band, audio.resampled(8000).samples), 8000, path)


CHANGES = {
    "none": lambda audio, path: wave(audio.samples, audio.rate_hz, path),
    "30 dB quieter": lambda audio, path: wave(audio.samples * 10**-1.5, audio.rate_hz, path),
    "10 dB louder": lambda audio, path: wave(audio.samples * 10**0.5, audio.rate_hz, path),
    "3 s of digital silence at each end": lambda a, path: wave(np.pad(a.samples, 3 * a.rate_hz), a.rate_hz, path),
    "3 s more at each end, and hiss at 40 dB": with_hiss,
    "MP3 at 32 kbit/s": mp3,
    "resampled to 44.1 kHz": lambda audio, path: wave(audio.resampled(44_100).samples, 44_100, path),
    "resampled to 8 kHz": lambda audio, path: wave(audio.resampled(8000).samples, 8000, path),
}


@cache
def an4_people(data):
    return by_speaker(read_manifest(data / "an4" / "manifest.csv").utterances)


@cache
def an4_speakers(data):
    return enroll(first_files(not_strangers(an4_people(data))))


def an4(options, scratch):
    people, speakers = an4_people(options.data), an4_speakers(options.data)
    spoken, noises = later_files(people), options.data / "noises"
    tested = without_text(spoken)
    cases = {f"white, {snr_db} dB": noisy(tested, snr_db) for snr_db in (30, 10, 0)}
    cases |= {f"{name}, 5 dB": noisy(tested, 5, noises / f"{name}.flac") for name in ("babble", "tank")}
    cases["the loudest second"] = rewritten(tested, loudest_second, scratch)
    (narrow := scratch / "narrow").mkdir()
    cases["resampled to 8 kHz"] = rewritten(tested, CHANGES["resampled to 8 kHz"], narrow)
    cases |= {f"with text, white, {snr_db} dB": noisy(spoken, snr_db) for snr_db in (30, 0)}
    show("AN4", ["test", *HEADER], [[name, *figures(speakers, each, people)] for name, each in cases.items()])


def network(options, scratch):
    people, rows = an4_people(options.data), []
    for name, cues in ("the network alone", ["embedding"]), ("with the other cues", None):
        speakers = enroll(without_text(first_files(not_strangers(people))), embedding=options.network, cues=cues)
        for snr_db in 30, 0:
            rows.append([name, snr_db, *figures(speakers, noisy(without_text(later_files(people)), snr_db), people)])
    show("AN4 with a pretrained network", ["cues", "SNR", *HEADER], rows)


def changes(options, scratch):
    people, speakers, rows = an4_people(options.data), an4_speakers(options.data), []
    tested = without_text(later_files(not_strangers(people)))
    for name, change in CHANGES.items():
        rows.append([name, figures(speakers, rewritten(tested, change, scratch), people)[0]])
    refused = [speakers.cues.lacks_bass(each.recording) for each in rewritten(tested, telephone, scratch)]
    print(f"Of {len(refused)} recordings that were cut to the telephone's band, {sum(refused)} are refused.")
    show("AN4, changed test recordings", ["change", "right"], rows)


def few(options, scratch):
    """The smallest cohort that judges strangers. Everyone outside the cohort and the added speakers is a stranger."""
    people = [without_text(own) for own in an4_people(options.data)]
    cohort, added = people[::6] + people[-1:], people[3::6]
    strangers = [own for own in people if own not in cohort + added]
    fifteen = enroll(first_files(cohort))
    sets = {
        "15 enrolled": (fifteen, cohort),
        "the same, and 14 added": (fifteen.add(first_files(added)), cohort + added),
        "5 enrolled, 10 in the background": (
            enroll(first_files(cohort[::3]), background=first_files(cohort[1::3] + cohort[2::3])),
            cohort[::3],
        ),
    }
    rows = []
    for name, (speakers, enrolled) in sets.items():
        tested = later_files(enrolled) + [each for own in strangers for each in own[-4:]]
        for snr_db in 30, 0:
            right, _, _, *rest = figures(speakers, noisy(tested, snr_db), people)
            rows.append([name, snr_db, right, *rest])
    show("AN4, few speakers", ["speakers", "SNR", HEADER[0], *HEADER[3:]], rows)


def interviews(options, scratch):
    """So few speakers give a rough figure, so each third of them are the strangers in turn."""
    utterances = open_corpus(options.data / "interviews").utterances
    if options.landmarks:
        files = [options.landmarks / each.speaker / f"{each.recording.path.stem}.npz" for each in utterances]
        utterances = [
            replace(each, recording=replace(each.recording, landmarks=file))
            for each, file in zip(utterances, files, strict=True)
        ]
    people, rows = by_speaker(utterances), []
    for turn in range(3):
        enrolled = not_strangers(people[turn:] + people[:turn])
        speakers, tested = enroll(first_files(enrolled)), later_files(enrolled)
        sound = list(rewritten(tested, CHANGES["none"], scratch))
        silent = rewritten(tested, lambda audio, path: wave(0 * audio.samples, audio.rate_hz, path), scratch)
        cases = {f"sound and face, {snr_db} dB": noisy(tested, snr_db) for snr_db in (30, 0)}
        cases["sound and face, babble at 0 dB"] = noisy(tested, 0, options.data / "noises" / "babble.flac")
        cases |= {f"sound alone, {snr_db} dB": noisy(sound, snr_db) for snr_db in (30, 0)}
        cases["face alone"] = (
            replace(each, recording=replace(each.recording, path=mute.recording.path, video=each.recording.path))
            for each, mute in zip(tested, silent, strict=True)
        )
        rows += [(name, turn, *map(float, figures(speakers, each, people)[:3])) for name, each in cases.items()]
    table = pd.DataFrame(rows, columns=["test", "turn", *HEADER[:3]]).groupby("test", sort=False)
    means = table[HEADER[:3]].mean().assign(first=table["right"].first()).round(1).reset_index()
    show("Interviews", ["test", *HEADER[:3], "first turn alone"], means.to_numpy().tolist())


def words(options, scratch):
    """Enrol the first fold's training part without every third speaker, and test on its test part."""
    rows = []
    for name in "avletters", "fsdd":
        prepare(name, options.data / name, scratch / f"{name}.csv")
        utterances = read_manifest(scratch / f"{name}.csv").utterances
        people, folds = by_speaker(utterances), assign_folds(utterances, 3)
        strangers = {own[0].speaker for own in people[::3]}
        kept = [(each, fold) for each, fold in zip(utterances, folds, strict=True) if each.speaker not in strangers]
        speakers, tested = enroll([each for each, fold in kept if fold]), [each for each, fold in kept if not fold]
        for text, own in ("with", tested), ("without", without_text(tested)):
            rows.append([name, text, *(figures(speakers, noisy(own, snr_db), people)[0] for snr_db in (30, 0))])
    show("Single words", ["corpus", "transcript", "30 dB", "0 dB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--network")
    parser.add_argument("--landmarks", type=Path)
    options = parser.parse_args()
    for part in an4, changes, few, interviews, words, network:
        if part.__name__ in options.parts or not (options.parts or (part is network and not options.network)):
            with tempfile.TemporaryDirectory() as scratch:
                part(options, Path(scratch))


if __name__ == "__main__":
    main()
