"""The front-ends' own benchmarks, held to their targets. They are imported only in the process that runs them.

Two estimators of one quantity never agree exactly, so dbnav's answers are checked against published references.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from speed.measuring import isolated
from speed.reporting import ABSENT, DISAGREES, Target, print_table, ratio

# The front-ends' scripts run on their own too, so each imports its neighbours by their bare names.
sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("features", "synchrony")]

HTK_TOLERANCE = 1e-3
ERROR_MARGIN = 1.5
"""dbnav's error against the reference may be this many times Praat's."""
FLAT_MEMORY = 1.25
"""Memory counts as flat if ten times the clip takes at most this many times as much. The features themselves grow."""


def _mfcc(data):
    import mfcc

    tables = mfcc.measure(data)
    gap = max(row["largest_difference"] for row in tables["HTK"])
    ms = {row["system"]: row["ms_per_minute"] for row in tables["Speed"]}
    rows = [{"": name, "ms a minute of 16 kHz speech": each} for name, each in ms.items()]
    print_table("MFCC", rows, f"dbnav differs from HTK's own output by at most {gap:.1g}.")
    librosa_ms = min((each for name, each in ms.items() if name.startswith("librosa")), default=ABSENT)
    return [
        Target(f"MFCC, {name}, over warm librosa", ratio(librosa_ms, ms[name]) if gap < HTK_TOLERANCE else DISAGREES, 1)
        for name in ("dbnav", "dbnav, first call")
    ]


def _beside_praat(title, accuracy, speeds, errors, note):
    held_out = {row["system"]: row for row in accuracy if row["part"] == "held out"}
    ms = {row["system"]: row["ms_per_minute"] for row in speeds}
    rows = [
        {"": name, "ms a minute of 16 kHz speech": each, **{error: held_out[name][error] for error in errors}}
        for name, each in ms.items()
    ]
    print_table(title, rows, note)
    if "Praat" not in ms:
        return [Target(f"{title}, over Praat", ABSENT, 2)]
    accurate = all(held_out["dbnav"][error] <= ERROR_MARGIN * held_out["Praat"][error] for error in errors)
    return [Target(f"{title}, over Praat", ms["Praat"] / ms["dbnav"] if accurate else DISAGREES, 2)]


def _pitch(data):
    import pitch

    tables, note = pitch.measure(data), "Gross errors are against FDA's laryngograph, on the held-out sentences."
    return _beside_praat("Pitch", tables["FDA"], tables["Speed"], ["gross_%"], note)


def _formants(data):
    import formants

    tables, note = formants.measure(data), "Mean errors in Hz on Hillenbrand's held-out adults."
    return _beside_praat("Formants", tables["Hillenbrand"], tables["Speed"], ["F1", "F2", "F3"], note)


def _video(data):
    import video

    (speed_title, speeds), (memory_title, memory) = video.measure(data).items()
    print_table(f"Video to features. {speed_title}", speeds)
    print_table(f"Video to features. {memory_title}", memory)
    return [
        Target(f"Video, {row['video']}, `{row['pipeline']}`, over real time", row["times_real_time"], row["target"])
        for row in speeds
    ] + [
        Target(
            f"Video, `{row['pipeline']}`, memory at 10x the clip", row["MB_at_10x"] / row["MB"], FLAT_MEMORY, "x", True
        )
        for row in memory
    ]


def _sync(data):
    from timing import MONOLOGUES, PARTS, join, measure

    grid, rows = PARTS["s1, other half"], []
    with TemporaryDirectory() as folder:
        for size, sources in (("360x288", grid[:3]), ("360x288", grid[:30]), ("720p", MONOLOGUES[:1])):
            length_s = join(sources, path := Path(folder, "joined.mp4"))
            seconds, peak_mb = measure(path)
            rows.append({"video": size, "length, s": length_s, "times real time": length_s / seconds, "MB": peak_mb})
    print_table("`dbnav sync`", rows, "The whole command, start-up included.")
    short, long, large = rows
    return [
        Target("`sync`, 360x288, the short clip, over real time", short["times real time"], 4),
        Target("`sync`, 360x288, the long clip, over real time", long["times real time"], 4),
        Target("`sync`, 720p, over real time", large["times real time"], 2),
        Target("`sync`, memory at 10x the clip", long["MB"] / short["MB"], FLAT_MEMORY, at_most=True),
    ]


SECTIONS = {"mfcc": _mfcc, "pitch": _pitch, "formants": _formants, "video": _video, "sync": _sync}


def run(name, data):
    if not data or not data.is_dir():
        print(f"Skipped `{name}`: name the folder of corpora with --data or DBNAV_DATA.", end="\n\n")
        return []
    return isolated(SECTIONS[name], data, variables={"DBNAV_DATA": str(data), "DBNAV_CACHE": "off"})
