"""Files that are, or claim to be, too large. One process with little memory and time must refuse them all."""

import io
import json
import os
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
from media.synthetic import tone, write_clip, write_wav

pytest.importorskip("resource")

SCRIPT = """
import json, resource, sys
from pathlib import Path
import av, pandas, dbnav
from dbnav.corpora.labels import read_labels
from dbnav.corpora.manifest import read_manifest
from dbnav.features.visual.landmark_files import read_landmarks
from dbnav.media.arrays import read_array
from dbnav.media.audio import read_audio
from dbnav.media.htk import read_htk
from dbnav.sequences import read_sequences

model = dbnav.load("umbrella")
readers = dict(labels=read_labels, manifest=read_manifest, points=read_landmarks, array=read_array, htk=read_htk,
               audio=read_audio, sequences=lambda path: read_sequences(path, model))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
if sys.platform == "linux":
    room = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + (500 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (room, room))
messages = {}
for path in Path().iterdir():
    try:
        readers[path.name.split("-")[0]](path)
    except dbnav.DbnavError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""


def sparse(size, start=b""):
    def write(path):
        path.write_bytes(start)
        os.truncate(path, size)

    return write


def content(make):
    return lambda path: path.write_bytes(make())


def npy(shape, descr="<f8"):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue()


def npz(name, data, stated_size=None):
    def write(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"{name}.npy", data)
            archive.filelist[0].file_size = stated_size or len(data)

    return write


def matlab_bomb():
    """A matrix that states its true size, followed in the same stream by 20 MB that it does not state."""
    matrix = struct.pack(
        "<12I4s", 14, 56, 6, 8, 6, 0, 5, 8, 1, 1, 1 | 3 << 16, int.from_bytes(b"vid", "little"), b"\x09"
    )
    packed = zlib.compress(matrix + struct.pack("<I", 8) + bytes(20 << 20), 1)
    return bytes(124) + b"\x00\x01IM" + struct.pack("<II", 15, len(packed)) + packed


def long_flac(path):
    data = bytearray(write_clip(path, samples=tone(0.1), codecs=(None, "flac")).read_bytes())
    data[22:26] = b"\xff" * 4  # the count of samples
    path.write_bytes(data)


CASES = {
    "sequences-bytes.csv": (sparse(3 << 30), "limit of 2,048 MB"),
    "sequences-line.csv": (sparse(1 << 30, b"umbrella\n"), "a line is over the limit"),
    "sequences-lines.csv": (content(lambda: b"umbrella\n" + b"1\n" * 20_000_001), "limit of 20,000,000 lines"),
    "sequences-columns.csv": (content(lambda: b"," * 20_000 + b"umbrella\n1\n"), "20,000 columns"),
    "manifest-cells.csv": (content(lambda: b"speaker" + b"," * 9999 + b"path" + b"\na" * 60_000), "500,000,000 cells"),
    "sequences-shape.npz": (npz("humidity", npy((10**12,))), "cannot fit"),
    "sequences-hollow.npz": (npz("humidity", npy((10**12, 1, 0))), "cannot fit"),
    "sequences-unpacked.npz": (npz("humidity", npy((2 * 10**9,)), 16 * 10**9 + 128), "limit of 8 GB"),
    "sequences-count.npz": (npz("humidity", npy((2 * 10**6, 1, 1), "u1") + bytes(2 * 10**6)), "limit of 1,000,000"),
    "array-shape.npy": (content(lambda: npy((10**9, 10**9))), "cannot fit"),
    "array-nothing.npy": (content(lambda: npy((10**6, 10**6), "<U0")), "cannot fit"),
    "array-bytes.npy": (sparse(9 << 30), "limit of 8,192 MB"),
    "array-bomb.mat": (content(matlab_bomb), "damaged"),
    "htk-claim.htk": (content(lambda: struct.pack(">iihh", 2**31 - 1, 100_000, 32_764, 9)), "truncated"),
    "htk-other.htk": (sparse(4 << 30), "not an HTK feature file"),
    "labels-bytes.mlf": (sparse(1 << 30), "limit of 64 MB"),
    "labels-time.lab": (content(lambda: b"0 999999999999999 a"), "limit of 1,000,000 s"),
    "labels-size.TextGrid": (content(lambda: b'"ooTextFile" "TextGrid" 0 1 1e99'), "the file ends"),
    "labels-quote.TextGrid": (content(lambda: b'"' + b"a" * 30_000_000), "the file ends"),
    "labels-pipe.lab": (getattr(os, "mkfifo", None), "not an ordinary file"),
    "points-bytes.pts": (sparse(1 << 30), "limit of 1 MB"),
    "points-number.csv": (content(lambda: b"x0,y0,x999999,y999999\n1,2,3,4"), "no column x_1"),
    "audio-rate.wav": (lambda path: write_wav(path, tone(0.1), 2_000_000), "sample rate"),
    "audio-length.flac": (long_flac, "limit of 2,000,000,000 samples"),
}
if sys.platform == "linux":
    CASES["array-memory.npy"] = (sparse(128 + (4 << 30), npy((2**29,))), "not enough memory")


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    for name, (write, _) in CASES.items():
        write(folder / name)
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=folder, capture_output=True, text=True, timeout=120)
    for name in CASES:
        (folder / name).unlink()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", CASES)
def test_the_refusal_names_the_file_and_the_cause(messages, name):
    assert messages[name].startswith(name)
    assert CASES[name][1] in messages[name]
