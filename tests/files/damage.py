"""Small, valid files of every format that dbnav parses, and seeded ways of damaging them."""

import io
import random
import re
import struct
import warnings
import zipfile
from pathlib import Path

import numpy as np
from scipy.io import savemat

import dbnav
from dbnav.corpora.labels import read_labels
from dbnav.corpora.manifest import read_manifest
from dbnav.features.visual.landmark_files import read_landmarks
from dbnav.media.arrays import read_array
from dbnav.media.htk import read_htk
from dbnav.sequences import read_sequences

PIECES = [
    *(piece.encode() for piece in "\n\r\t\0 ,;|\"'\\.-+#!=[]{}()_é²٣\ufeff"),
    *b"0 1 -1 2 0.5 1e308 1e-320 1e999 nan inf NA 99999999999 /// sil True None O U0 V8 c16 M8[s] \\777 .. ".split(),
    *(b"\xff", b"\xff\xff\xff\x7f", bytes(4), b"9" * 5000),
]
VALUES = np.arange(24.0).reshape(4, 3, 2)
ARRAYS = [
    *(np.array(value) for value in (1, "a", "", [], [[]], [np.nan] * 4, [np.inf] * 4, [2, 2], [-1, 5], [1e300, 1])),
    *(VALUES[:, 0, 0].astype(kind) for kind in ("?", "u1", "u8", "f2", ">f4", "c16", "U3", "S3", "m8[s]", "i1,i1")),
    *(VALUES, VALUES[0], VALUES[:, 0], VALUES[:, :0], VALUES[..., None], VALUES * 1e306, np.array(["wet", "dry"] * 2)),
]


def saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def mutated(data, rng):
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        start, end = rng.choice([word.span() for word in re.finditer(rb"[\w.]+", data)] or [(0, 0)])
        lines = data.splitlines(keepends=True) or [b""]
        line = rng.randrange(len(lines))
        data = rng.choice(
            [
                data[:at] + bytes([rng.randrange(256)]) + data[at + 1 :],
                data[:at] + (piece := rng.choice(PIECES)) + data[at:],
                data[:at] + piece + data[at + len(piece) :],
                data[:start] + piece + data[end:],
                data[:start] + piece.ljust(end - start) + data[start + max(len(piece), end - start) :],
                data[:at] + data[other : other + 20] + data[at:],
                data[:at] + data[at + rng.choice([1, 1, 4, 20, 9999]) :],
                b"".join([*lines[:line], *rng.choices(lines, k=rng.randrange(3)), *lines[line + 1 :]]),
            ]
        )
    return data


def damaged_npz(arrays, rng):
    """Damage to the zip's own bytes only meets its checksums, so most goes into the arrays."""
    members, way = {name: saved(np.save, array) for name, array in arrays.items()}, rng.randrange(4)
    for name in rng.choices(list(members), k=rng.choice([1, 2]) if way else 0):
        members[name] = mutated(members[name], rng) if way == 1 else saved(np.save, rng.choice(ARRAYS))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            if rng.random() > 0.1:
                archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content, rng.choice([0, 0, 8, 12]))
    return file.getvalue() if way else mutated(file.getvalue(), rng)


def infer(name):
    model = dbnav.load(name)

    def read(path):
        found = read_sequences(path, model)
        with found.naming_places():
            model.score(found.frames, found.inputs)

    return read


def labels(path):
    read_labels(path, recording=Path("a.wav"))


LAB = b"0 1000000 sil -8.5 SENT-START\n1000000 2000000 ay+s -1e2 caf\\303\\251\n2000000 3000000 ay-s -70\n"
TEXTGRID = b""""ooTextFile" "TextGrid" 0 3 <exists> 2
"TextTier" "tones" 0 3 1 ! a comment
1.5 "H*"
class = "IntervalTier" name = "words" 0 3 size = 2
0 0.5 ""
0.5 3 "a ""b"" c"
"""
OPENFACE = b"frame, face_id, timestamp, success, x_0, x_1, y_0, y_1, X_0, Z_0\n" + b"".join(
    b"%d, %d, 0.0%d, 1, 10.5, 30, 20, 4%d, 7, 8\n" % (n, face, n, face) for n in (1, 2) for face in (0, 1)
)
CROPS = {"vid": VALUES.reshape(6, 4), "siz": [3.0, 2.0, 4.0]}
SEQUENCES = {"humidity": VALUES[:, 0, 0], "umbrella": [0, 1, 1, 0], "lengths": [2, 2], "sequence": ["a", "b"]}
SAMPLES = {
    "plain.htk": (read_htk, struct.pack(">iihh8f", 4, 100_000, 8, 0o106, *range(8))),
    "compressed.htk": (read_htk, struct.pack(">iihh4f4h", 6, 100_000, 4, 0o2006, 2, 3, 4, 5, 6, 7, 8, 9)),
    "checksum.htk": (read_htk, struct.pack("<iihh2fh", 2, 100_000, 4, 0o10011, 0, 0, 0)),
    "a.align": (labels, b"0 12500 sil\n12500 25000 set\n25000 50000 red\n"),
    "a.lab": (labels, LAB),
    "a.mlf": (labels, b'#!MLF!#\n"*/a.lab"\n' + LAB + b'.\n"*/s1/b.lab"\n0 1000000 x\n.\n'),
    "a.TextGrid": (labels, TEXTGRID),
    "a.pts": (read_landmarks, b"version: 1\nn_points: 3\n{\n11 21\n31 23\n21.5 41\n}\n"),
    "a.asf": (read_landmarks, b"# shape\n2\n0 4 0.125 0.4 0 0 1\n0 4 0.375 0.44 1 0 2\n01 a.jpg\n"),
    "openface.csv": (read_landmarks, OPENFACE),
    "points.csv": (read_landmarks, b"Title\nframe;x1;y1;x2;y2\n0;10;20,5;30;40\n;;;;\n2;11;21;31;41\n"),
    "points.npz": (read_landmarks, {"values": VALUES.reshape(4, 6), "times": range(4), "frame_shape": [3, 2]}),
    "manifest.csv": (read_manifest, b'speaker,path,text,session,simulated\n007,.,"a, b",1,yes\nNA,./,c,2,\n'),
    "days.csv": (infer("umbrella"), b"sequence,frame,rain,umbrella,humidity\na,0,wet,1,75.5\na,1,,0,\nb,0,dry,1,3\n"),
    "words.csv": (infer("word-lengths"), b"sentence;observation[0]\noh two;1,5\n;\n;2\n;3\n"),
    "scores.csv": (infer("hybrid-hmm"), b"scores_1\tscores_2\tscores_3\n0.8\t0.15\t0.05\n0\t1\t0\n"),
    "days.npz": (infer("umbrella"), SEQUENCES),
    "words.npz": (infer("word-lengths"), {"observation": VALUES[:, :, :1], "sentence": "oh"}),
    "features.npz": (read_array, {"values": VALUES.reshape(4, 6), "times": range(4), "frame_shape": [3, 2]}),
    "a.npy": (read_array, saved(np.save, VALUES)),
    "plain.mat": (read_array, saved(savemat, CROPS)),
    "packed.mat": (read_array, saved(savemat, CROPS, do_compression=True)),
}


def is_read(folder, name, seed):
    """Whether the sample, damaged by `seed` unless that is None, is read. Any error but a DbnavError escapes."""
    (read, sample), rng = SAMPLES[name], random.Random(seed)
    if isinstance(sample, dict):
        sample = saved(np.savez, **sample) if seed is None else damaged_npz(sample, rng)
    elif seed is not None:
        sample = mutated(sample, rng)
    (folder / name).write_bytes(sample)
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            read(folder / name)
    except dbnav.DbnavError as error:
        assert name in str(error)
        return False
    return True
