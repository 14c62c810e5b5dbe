"""Recipes: each turns the files of a corpus, as it is distributed, into manifest rows."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from dbnav.corpora.manifest import Row, write_manifest
from dbnav.errors import DbnavError, suggestion
from dbnav.media.probe import probe
from dbnav.support.files import read_text

logger = logging.getLogger(__name__)

MAX_TRANSCRIPT_BYTES = 2**20
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
# Of several versions of a recording, the first of these is used. Files of any other suffix are told by their content.
AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".m4a", ".aiff", ".mp3")
VIDEO_SUFFIXES = (".mpg", ".mpeg", ".flv", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")

_TEXT_SUFFIXES = (".txt", ".align", ".lab", ".phn", ".wrd", ".textgrid", ".csv", ".json")
_TIMIT_TIMES = re.compile(r"\A\d+ \d{4,} (?=[^\d\s])")

# One table for each character of a GRID file name: command, colour, preposition, letter, digit, adverb.
_GRID_WORDS = (
    {"b": "bin", "l": "lay", "p": "place", "s": "set"},
    {"b": "blue", "g": "green", "r": "red", "w": "white"},
    {"a": "at", "b": "by", "i": "in", "w": "with"},
    {letter: letter for letter in "abcdefghijklmnopqrstuvxyz"},
    dict(zip("z123456789", DIGITS, strict=True)),
    {"a": "again", "n": "now", "p": "please", "s": "soon"},
)
_CREMA_SENTENCES = {
    "IEO": "it's eleven o'clock",
    "TIE": "that is exactly what happened",
    "IOM": "i'm on my way to the meeting",
    "IWW": "i wonder what this is about",
    "TAI": "the airplane is almost full",
    "MTI": "maybe tomorrow it will be cold",
    "IWL": "i would like a new alarm clock",
    "ITH": "i think i have a doctor's appointment",
    "DFA": "don't forget a jacket",
    "ITS": "i think i've seen this before",
    "TSI": "the surface is slick",
    "WSI": "we'll stop in a couple of minutes",
}


def prepare(recipe: str, folder: str | os.PathLike[str], manifest: str | os.PathLike[str]) -> list[Row]:
    """Write the manifest of the corpus in `folder`, sorted by speaker, text and repetition, and return its rows.

    A warning in the log says which files were passed over.
    """
    if recipe not in RECIPES:
        raise DbnavError(f"Unknown recipe '{recipe}'. {suggestion(recipe, RECIPES)}")
    if not os.path.isdir(folder):
        raise DbnavError(f"{folder}: no such folder.")
    find_rows, wanted = RECIPES[recipe]
    root = Path(folder).resolve()
    files = files_below(root)
    rows = list(find_rows(root, files))
    if not rows:
        raise DbnavError(f"{folder}: no recordings for the recipe '{recipe}', which looks for {wanted}.")
    rows.sort(key=lambda row: (_natural(row["speaker"]), row.get("text", ""), _natural(row["path"])))
    write_manifest(rows, manifest)
    written = Path(manifest).resolve()
    _say_passed_over(root, [file for file in files if file != written], rows)
    return rows


def _say_passed_over(root: Path, files: list[Path], rows: list[Row]) -> None:
    """Log the files that are in no row, and are not the text of a recording that is."""
    used = {cell for row in rows for cell in row.values() if isinstance(cell, Path)}
    stems = {file.with_suffix("") for file in used}
    by_suffix = defaultdict(list)
    for file in files:
        if file not in used and not (file.suffix.lower() in (".txt", ".wrd") and file.with_suffix("") in stems):
            by_suffix[file.suffix.lower()].append(file.relative_to(root).as_posix())
    kinds = sorted(by_suffix.values(), key=len, reverse=True)
    shown = [names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} like it" for names in kinds[:8]]
    if kinds:
        logger.warning(
            "Passed over %s of %s files: %s", f"{sum(map(len, kinds)):,}", f"{len(files):,}", "; ".join(shown)
        )


def _avletters(root: Path, files: list[Path]) -> Iterator[Row]:
    lips = {file.name: file for file in files}
    sounds: dict[str, Path] = {}
    for file in files:
        if re.fullmatch(r"[A-Z]\d_\w+\.mfcc", file.name) and (file.parent.name == "Clean" or file.stem not in sounds):
            sounds[file.stem] = file
    if absent := [f"{stem}-lips.mat" for stem in sounds if f"{stem}-lips.mat" not in lips]:
        raise DbnavError(
            f"{root}: {len(absent)} recordings have no mouth crops ({', '.join(absent[:5])}"
            f"{', ...' if len(absent) > 5 else ''}). Name the folder that holds both Audio and Lips."
        )
    for stem, file in sounds.items():
        yield {"speaker": stem[3:], "path": file, "text": stem[0], "video": lips[f"{stem}-lips.mat"]}


def _fsdd(root: Path, files: list[Path]) -> Iterator[Row]:
    for (_, stem), versions in _group(files, lambda file: (str(file.parent), file.stem)).items():
        if (match := re.fullmatch(r"(\d)_(.+)_\d+", stem)) and (file := _audio(versions)):
            yield {"speaker": match[2], "path": file, "text": DIGITS[int(match[1])]}


def _grid(root: Path, files: list[Path]) -> Iterator[Row]:
    def speaker(file: Path) -> str:
        # The archives unpack to s1/, s1/video/mpg_6000/ or alignments/s1/.
        return next((part for part in reversed(file.parent.parts) if re.fullmatch(r"s\d+", part)), file.parent.name)

    name = re.compile("".join(f"[{''.join(words)}]" for words in _GRID_WORDS))
    for (talker, stem), versions in _group(files, lambda file: (speaker(file), file.stem)).items():
        # The separate audio files are trimmed, so only a video's own sound is on the clock of its frames.
        if name.fullmatch(stem) and (file := _video(versions) or _audio(versions)):
            text = " ".join(words[code] for words, code in zip(_GRID_WORDS, stem, strict=True))
            yield {"speaker": talker, "path": file, "text": text, "alignment": versions.get(".align", "")}


def _crema_d(root: Path, files: list[Path]) -> Iterator[Row]:
    for (_, stem), versions in _group(files, lambda file: ("", file.stem)).items():
        match = re.fullmatch(rf"(\d{{4}})_({'|'.join(_CREMA_SENTENCES)})_[A-Z]{{3}}_[A-Z]+", stem)
        if match and (file := _video(versions) or _audio(versions)):
            yield {"speaker": match[1], "path": file, "text": _CREMA_SENTENCES[match[2]]}


def _timit(root: Path, files: list[Path]) -> Iterator[Row]:
    for (_, stem), versions in _group(files, lambda file: (str(file.parent), file.stem.lower())).items():
        if re.fullmatch(r"s[aix]\d+", stem) and (file := _audio(versions)):
            yield {"speaker": file.parent.name, "path": file, **_text_and_alignment(versions)}


def _folders(root: Path, files: list[Path]) -> Iterator[Row]:
    for versions in _group(files, lambda file: (str(file.parent), file.stem)).values():
        audio, video = _audio(versions), _video(versions)
        if not (file := audio or video):
            continue
        if file.parent == root:
            raise DbnavError(f"{file}: this recording is in no speaker's folder. Give each speaker a folder in {root}.")
        yield {
            "speaker": file.relative_to(root).parts[0],
            "path": file,
            "video": video if audio and video else "",
            **_text_and_alignment(versions),
        }


def _text_and_alignment(versions: dict[str, Path]) -> Row:
    """The cells that the files beside a recording give. The two times that start a TIMIT transcript are left out."""
    transcript = read_text(versions[".txt"], MAX_TRANSCRIPT_BYTES, "a transcript") if ".txt" in versions else ""
    return {
        "text": _TIMIT_TIMES.sub("", " ".join(transcript.split())),
        "alignment": _preferred(versions, (".align", ".phn", ".wrd")) or "",
    }


RECIPES: dict[str, tuple[Callable[[Path, list[Path]], Iterator[Row]], str]] = {
    "avletters": (_avletters, "files such as A1_Anya.mfcc and A1_Anya-lips.mat"),
    "fsdd": (_fsdd, "files such as 0_george_0.wav"),
    "grid": (_grid, "files such as s1/bbaf2n.mpg"),
    "crema-d": (_crema_d, "files such as 1001_DFA_NEU_XX.flv"),
    "timit": (_timit, "files such as TRAIN/DR1/FCJF0/SA1.WAV"),
    "folders": (_folders, "a folder for each speaker, with audio or video files"),
}


def files_below(root: Path) -> list[Path]:
    """Every file below `root` but hidden ones. Linked folders are followed, unless they lead back up."""

    def refuse(error: OSError) -> None:
        raise DbnavError(f"{error.filename}: cannot read: {error.strerror}")

    files, seen = [], set()
    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files += [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
    return files


def _group(files: list[Path], key: Callable[[Path], tuple[str, str]]) -> dict[tuple[str, str], dict[str, Path]]:
    """The files of each utterance, by suffix."""
    groups: dict[tuple[str, str], dict[str, Path]] = {}
    for file in files:
        groups.setdefault(key(file), {}).setdefault(file.suffix.lower(), file)
    return groups


def _audio(versions: dict[str, Path]) -> Path | None:
    """The version that is sound alone, if there is one."""
    return _preferred(versions, AUDIO_SUFFIXES) or _other_recording(versions, has_video=False)


def _video(versions: dict[str, Path]) -> Path | None:
    return _preferred(versions, VIDEO_SUFFIXES) or _other_recording(versions, has_video=True)


def _other_recording(versions: dict[str, Path], has_video: bool) -> Path | None:
    """A file of a less usual format that dbnav can decode, such as SPHERE or MPEG-TS."""
    for suffix, file in versions.items():
        if suffix in AUDIO_SUFFIXES + VIDEO_SUFFIXES + _TEXT_SUFFIXES:
            continue
        try:
            contents = probe(file)
        except DbnavError:
            continue
        if contents.is_recording and contents.has_video == has_video:
            return file
    return None


def _preferred(versions: dict[str, Path], suffixes: tuple[str, ...]) -> Path | None:
    return next((versions[suffix] for suffix in suffixes if suffix in versions), None)


def _natural(name: str | Path) -> list[str | int]:
    """A sort key that puts take 2 before take 10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(name)))]
