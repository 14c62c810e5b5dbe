"""The landmarker's weights (Apache-2.0), which Google publishes inside its mediapipe wheel."""

import hashlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from dbnav.errors import DbnavError
from dbnav.support.files import atomic_path

WHEEL = "mediapipe==0.10.21"
DETECTOR = "face_detection_short_range.tflite"
MESH = "face_landmark_with_attention.tflite"
SHA256 = {
    DETECTOR: "bbff11cebd1eb27a1e004cae0b0e63ec8c551cbf34a4451148b4908b8db3eca8",
    MESH: "e06a804e0144f9929eda782122916b35d60c697c3c9344013ca2bbe76a6ce2b4",
}
FOLDER_VARIABLE = "DBNAV_FACE_WEIGHTS"
# The wheel is only unpacked, so one platform's wheel serves every machine and Python version.
_ANY_MACHINE = ("--no-deps", "--only-binary=:all:", "--python-version=3.11")

logger = logging.getLogger(__name__)


def load_weights() -> dict[str, bytes]:
    """Both networks by file name: from the folder in DBNAV_FACE_WEIGHTS, else from the user's cache, filled once."""
    if named := os.environ.get(FOLDER_VARIABLE):
        return _read_folder(Path(named))
    cache = platformdirs.user_cache_path("dbnav") / "face"
    try:
        return _read_folder(cache)
    except DbnavError:  # absent or damaged
        logger.warning(
            "Fetching Google's face landmark weights (Apache-2.0) once: %s (36 MB) is downloaded from your package "
            "index but not installed, and two of its files are kept in %s.",
            WHEEL,
            cache,
        )
    weights = _download()
    try:
        for name, content in weights.items():
            with atomic_path(cache / name) as scratch:
                scratch.write_bytes(content)
    except DbnavError as error:
        logger.warning("The weights cannot be kept, so the next run will fetch them again: %s", error)
    return weights


def _read_folder(folder: Path) -> dict[str, bytes]:
    try:
        return _checked({name: (folder / name).read_bytes() for name in SHA256}, str(folder))
    except OSError as error:
        raise DbnavError(
            f"{error.filename}: {error.strerror}; {FOLDER_VARIABLE} must name a folder with {DETECTOR} and {MESH}."
        ) from error


def _checked(weights: dict[str, bytes], source: str) -> dict[str, bytes]:
    for name, expected in SHA256.items():
        if hashlib.sha256(weights.get(name, b"")).hexdigest() != expected:
            raise DbnavError(
                f"{source}: {name} is not the file that Google published in {WHEEL} (its SHA-256 differs)."
            )
    return weights


def _download() -> dict[str, bytes]:
    """Through pip or uv, which know the user's package index and proxy."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if find_spec("pip"):
            found = _with_pip(sys.executable, folder)
        elif uv := shutil.which("uv"):
            found = _with_uv(uv, folder)
        else:  # Python can give a new environment a pip of its own
            _run([sys.executable, "-m", "venv", str(folder / "venv")])
            found = _with_pip(str(folder / "venv" / ("Scripts" if os.name == "nt" else "bin") / "python"), folder)
    return _checked(found, WHEEL)


def _with_pip(python: str, folder: Path) -> dict[str, bytes]:
    options = [*_ANY_MACHINE, "--platform=manylinux_2_28_x86_64", "--no-input", "--disable-pip-version-check"]
    _run([python, "-m", "pip", "download", WHEEL, *options, "--dest", str(folder)])
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return {Path(member).name: wheel.read(member) for member in wheel.namelist() if Path(member).name in SHA256}


def _with_uv(uv: str, folder: Path) -> dict[str, bytes]:
    options = [*_ANY_MACHINE, "--python-platform=x86_64-manylinux_2_28", f"--python={sys.executable}", "--no-cache"]
    _run([uv, "pip", "install", WHEEL, *options, "--target", str(folder)])
    return {file.name: file.read_bytes() for file in folder.rglob("*.tflite") if file.name in SHA256}


def _run(command: list[str]) -> None:
    run = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if run.returncode:
        cause = (run.stderr or run.stdout).strip().rpartition("\n")[2]
        raise DbnavError(
            f"{WHEEL} could not be downloaded for the face landmarker ({cause}); to work offline, set "
            f"{FOLDER_VARIABLE} to a folder with that wheel's {DETECTOR} and {MESH}."
        )
