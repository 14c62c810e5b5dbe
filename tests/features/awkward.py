"""Seeded cases of awkward input. Each takes a `random.Random` and `Files`, and may raise only DbnavError."""

import copy
import typing
from functools import cached_property

import numpy as np
from media.synthetic import babble, write_clip, write_wav
from scipy import ndimage
from scipy.io import wavfile
from synchrony.talker import face, voice

from dbnav.errors import DbnavError
from dbnav.features import REQUIRED, FrontEnd, Recording, extract, names, registry
from dbnav.features.pipeline import parse
from dbnav.features.settings import setting_fields, show_value

NUMBERS = [0, 1, -1, 2, 3, 0.5, 1e-9, 5e-324, 67, 1e3, 1e6, 2**31, 2**63, 1e30, 1e308, -1e308]
VALUES = [*NUMBERS, np.nan, np.inf, -np.inf]
TOKENS = [
    *"|||(((,,,)))===[]{}'\"-+*/.:#@\\\n\t\0 ",
    *("1e999", "9" * 5000, "0x" + "f" * 5000, "1j", "...", "b''", "f'{1}'", "none", "true", "é", "\ud800", "**"),
    *("lambda:", " if ", " for a in ", "[" * 150, "-" * 3000, "| deltas" * 120, ".a" * 2000, "1if", "'\\d'", ":="),
]
AUDIO = ["mfcc", "mfcc(noise=mel)", "energy", "filterbank", "pitch", "pitch(track=false)", "formants"]
FACE = ["lips", "motion(kind=rigid)", "mouth_dct", "cross_dct", "synchrony", "synchrony(by=cue)", "asm", "aam"]
FACE += ["synchrony(by=learnt, any_face=true)", "speaking_face | lips", "aam(search=false)"]
FITTED = [
    "mfcc | standardize | pca(components=3)",
    "correlation(mfcc, lips)",
    "correlation(mfcc, lips, output=canonical, components=2, context_ms=80)",
    "asm(most_frames=3) | lips",
    "aam(most_frames=3)",
]


class Files:
    """A second of a simulated talker, with sound, pictures and landmarks."""

    def __init__(self, folder):
        self.folder, self.points = folder, face(1.2, fps=10)
        pictures = np.zeros((len(self.points), 120, 160))
        for picture, (x, y) in zip(pictures, self.points.round().astype(int).transpose(0, 2, 1), strict=True):
            picture[y, x] = 3000
        pictures = ndimage.gaussian_filter(pictures, (0, 2, 2)).clip(0, 255).astype(np.uint8)
        np.save(folder / "points.npy", self.points)
        video = write_clip(folder / "face.mp4", pictures, fps=10)
        self.talk = Recording(write_wav(folder / "voice.wav", voice(1.2)), video, folder / "points.npy")

    @cached_property
    def states(self):
        return [FrontEnd.choose({"node": [text]}, [self.talk]).fit([self.talk]).state() for text in FITTED]


def pipeline(rng, depth=2, wild=0.3):
    """Grammatical text, whose settings are at their limits, or with the chance `wild` anything."""
    plugin = registry.find(name := rng.choice(names()))
    count = len(plugin.inputs) + plugin.any_inputs * rng.randrange(2)
    needed = REQUIRED in plugin.inputs or rng.random() < 0.25
    arguments = [pipeline(rng, depth - 1, wild) if depth else "mfcc" for _ in range(count * needed)]
    for field in setting_fields(plugin):
        if rng.random() < 0.35 or not isinstance(field.default, int | float | str | None):
            hint = typing.get_type_hints(plugin)[field.name]
            usual = [each for each in typing.get_args(hint) if isinstance(each, str)]
            usual += [True, False] * (hint is bool) + list(field.metadata.values())
            lists = [tuple(rng.choices([0, 1, 36, 48, 54, 67], k=rng.choice([0, 2, 4])))] * ("tuple" in str(hint))
            value = rng.choice(NUMBERS if rng.random() < wild else usual or lists or NUMBERS)
            arguments.append(f"{field.name}={show_value(value)}")
    return f"{name}({', '.join(arguments)})"


def text(rng, files):
    """A pipeline with typing mistakes. If it is accepted, its saved form must read back the same."""
    typed = " | ".join(pipeline(rng, wild=0.05) for _ in range(rng.choice([1, 1, 2])))
    for _ in range(rng.randrange(3)):
        start = rng.randrange(len(typed) + 1)
        typed = typed[:start] + rng.choice([*TOKENS, *[""] * 10]) + typed[start + rng.choice([0, 0, 1, 5]) :]
    step = parse(typed)
    try:
        assert parse(step.text()).key == parse(step.text(in_full=True)).key == step.key
    except DbnavError as error:
        raise AssertionError("the saved form is refused") from error


def settings(rng, files):
    extract(files.talk, pipeline(rng, depth=1))


def sound(rng, files):
    rate_hz = rng.choice([1, 999, 1000, 2501, 6000, 7999, 11_025, 16_000, 44_101, 192_000, 999_983, 2**28])
    count = rng.choice([0, 1, 2, 399, 400, 401, min(rate_hz // 25, 50_000), min(rate_hz // 3, 60_000)])
    samples = rng.choice([np.zeros(count), np.ones(count), (-1.0) ** np.arange(count), np.resize(babble(1), count)])
    with np.errstate(all="ignore"):
        samples *= rng.choice([1, 1, 1, *VALUES])
    if count and rng.random() < 0.3:
        samples[rng.randrange(count)] = rng.choice(VALUES)
    wavfile.write(path := files.folder / "sound.wav", rate_hz, samples)
    recording = Recording(path)
    if rng.random() < 0.3:
        recording = recording.with_noise(rng.choice([-200, 0, 200]), 0, rng.choice(["white", "pink"]))
    extract(recording, rng.choice(AUDIO))


def landmarks(rng, files):
    path, times = files.folder / "landmarks.npz", (np.arange(len(files.points)) + 0.5) / 10
    np.savez(path, values=spoilt(rng, files.points), times=spoilt(rng, times) if rng.random() < 0.2 else times)
    video = files.talk.video if rng.random() < 0.8 else None
    extract(Recording(files.talk.path, video, path, fps=rng.choice([10, 10, 10, 1e-9, 1e4])), rng.choice(FACE))


def ready_values(rng, files):
    path, times = files.folder / "ready.npz", (np.arange(len(files.points)) + 0.5) / 10
    values = spoilt(rng, rng.choice([files.points, files.points[:, :8, 0]]))
    np.savez(path, values=values, times=spoilt(rng, times) if rng.random() < 0.3 else times)
    steps = ["deltas", "center", "standardize", "pca(components=1)", *FACE[:-2], "mouth"]
    ready = f"precomputed(audio) | {rng.choice(steps)}"
    both = ["concat(mfcc, precomputed(video))", "correlation(mfcc, precomputed(video), context_ms=80)"]
    if rng.random() < 0.6:
        extract(Recording(path, files.talk.video), ready)
    else:
        extract(Recording(files.talk.path, path), rng.choice(both))


def state(rng, files):
    saved, arrays = copy.deepcopy(rng.choice(files.states))
    if rng.random() < 0.3:
        place = rng.choice([saved, saved["versions"], saved["streams"][0]])
        key = rng.choice(list(place))
        place[key] = rng.choice([*VALUES, None, True, "", "mfcc", "lips | pca(components=2)", [], {}, [[]], [{}]])
        if rng.random() < 0.2:
            del place[key]
    else:
        array = arrays.pop(name := rng.choice(list(arrays)))
        forms = [array.astype(str), array.astype(complex), array.real > 0, array.real.astype(float), array[None]]
        arrays[name + "x" * (rng.random() < 0.1)] = rng.choice([*forms, *[spoilt(rng, array)] * 10])
    FrontEnd.restore(saved, arrays).frames(files.talk)


def spoilt(rng, array):
    """With some or all of its values replaced, scaled or moved, or with an axis cut short."""
    array, value = array.copy(), np.float64(rng.choice(VALUES))
    axis = rng.randrange(array.ndim)
    some = (slice(None),) * axis + (rng.randrange(array.shape[axis]),)
    with np.errstate(all="ignore"):
        match rng.randrange(6):
            case 0:
                array.flat[rng.randrange(array.size)] = value.astype(array.dtype)
            case 1:
                array[some] = value.astype(array.dtype)
            case 2:
                array[...] = array * value
            case 3:
                array[...] = array + value
            case 4:
                array[some] = array[some] * value
            case 5:
                array = array.take(range(min(rng.choice([0, 1, 2, 3]), array.shape[axis])), axis)
    return array


CASES = [text, settings, sound, landmarks, ready_values, state]
