"""Studies as JSON, text and files."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dbnav.analysis.synchrony.offset import Offset
from dbnav.analysis.synchrony.study import Study
from dbnav.analysis.synchrony.trials import STAGES, Trial, percent_won
from dbnav.support.archives import write_arrays
from dbnav.support.tables import write_table

TABLES = ("offsets.csv", "trials.csv", "regions.csv")
FRAME_SUFFIXES = (".synchrony.npz", ".synchrony.csv")
_HEADINGS = {"nonrigid": "NR", "rigid": "R", "combined": "NR+R"}
_AUDIOS = ("true", "control")


@dataclass(frozen=True)
class Summary:
    """A study without its per-frame values, so that many clips take little memory."""

    clip: str
    offset: Offset
    trials: list[Trial]
    regions: dict[str, dict[str, dict[str, float]]]
    control: str
    notes: tuple[str, ...]

    @classmethod
    def of(cls, study: Study, clip: str) -> "Summary":
        return cls(clip, study.offset, study.trials, study.by_region(), study.control, study.notes)


def clip_names(paths: Sequence[Path]) -> list[str]:
    """Each file's stem. If any two are alike, all are numbered."""
    stems = [path.absolute().stem for path in paths]
    if len({stem.casefold() for stem in stems}) == len(stems):
        return stems
    return [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]


def as_json(summaries: Sequence[Summary]) -> dict[str, Any]:
    """The offset of a single clip is at the top level too."""
    clips = [asdict(each) for each in summaries]
    clips = [{"clip": clip["clip"], **clip.pop("offset"), **clip} for clip in clips]
    trials = [trial for each in summaries for trial in each.trials]
    won = {audio: {stage: percent_won(trials, audio, stage) for stage in STAGES} for audio in _AUDIOS}
    return {**(asdict(summaries[0].offset) if len(summaries) == 1 else {}), "percent_won": won, "clips": clips}


def as_text(summaries: Sequence[Summary]) -> str:
    """The offsets; then for each stage the paper's table, with the control below it; then the regions."""
    parts = ["\n".join(_offset_line(each) for each in summaries)]
    if compared := [each for each in summaries if each.trials]:
        control = "another clip's audio" if len(summaries) > 1 else summaries[0].control
        parts.append(
            "Histogram distance from the audio shifted by so many seconds; above 0, the unshifted audio wins.\n"
            f"NR is non-rigid motion and R rigid. The control is {control}."
        )
        parts += [_distance_table(compared, stage) for stage in STAGES]
        regions = _regions(compared).pivot_table("bits", "region", ["stage", "motion"], sort=False)
        regions = regions[list(STAGES)].rename(columns=_HEADINGS).rename_axis(index=None, columns=["", ""])
        parts.append(f"Mean synchrony by region, in bits\n{regions.to_string(float_format='{:.3f}'.format)}")
    return "\n\n".join(parts)


def save_tables(summaries: Sequence[Summary], folder: Path) -> None:
    offsets = pd.DataFrame([{"clip": each.clip, **asdict(each.offset)} for each in summaries])
    offsets = offsets.astype({"offset_ms": "Int64", "best_lag_ms": "Int64"})
    for name, table in zip(TABLES, (offsets, _trials(summaries), _regions(summaries)), strict=True):
        write_table(table, folder / name)


def save_frames(study: Study, folder: Path, clip: str) -> None:
    """Each landmark's synchrony in each frame, as NPZ and as CSV with a column for each landmark."""
    times, (archive, table) = study.landmarks.times, (folder / f"{clip}{suffix}" for suffix in FRAME_SUFFIXES)
    arrays = {
        (motion, stage): values
        for motion, stages in study.synchrony.items()
        for stage, values in zip(STAGES, stages, strict=True)
    }
    named = {f"{motion}_{stage}": values for (motion, stage), values in arrays.items()}
    write_arrays(archive, {"times": times, "regions": study.regions, "landmarks": study.landmarks.values, **named})
    columns = [f"{region}_{index}" for index, region in enumerate(study.regions)]
    rows = pd.MultiIndex.from_product([study.synchrony, STAGES, times.round(4)], names=["motion", "stage", "time_s"])
    write_table(pd.DataFrame(np.concatenate(list(arrays.values())).round(4), rows, columns).reset_index(), table)


def _offset_line(summary: Summary) -> str:
    offset = summary.offset
    evidence = f" (correlation {offset.correlation:.2f}, confidence {offset.confidence:.4f})"
    return f"{summary.clip}: {offset.verdict}{evidence if offset.best_lag_ms is not None else ''}"


def _distance_table(summaries: Sequence[Summary], stage: str) -> str:
    trials = _trials(summaries).astype({"distance": float})
    trials = trials[trials["stage"] == stage].sort_values("shift_s", kind="stable")
    columns = pd.MultiIndex.from_frame(trials[["shift_s", "motion"]].drop_duplicates())
    blocks, wins = {}, []
    for audio in _AUDIOS:
        own = trials[trials["audio"] == audio]
        block = own.pivot(index="clip", columns=["shift_s", "motion"], values="distance")
        block = block.reindex(index=[each.clip for each in summaries], columns=columns).rename_axis(index=None)
        blocks[audio] = pd.concat([block, block.mean().to_frame("average").T]) if len(summaries) > 1 else block
        wins.append(f"{audio} audio wins {own['won'].sum()} of {len(own)} ({100 * own['won'].mean():.1f}%)")
    table = pd.concat(blocks).rename(columns=_HEADINGS).rename(columns="{:g} s".format, level=0)
    text = table.rename_axis(columns=["", ""]).to_string(float_format="%.2f", na_rep="-")
    return f"{stage.capitalize()}: {', '.join(wins)}\n{text}"


def _trials(summaries: Sequence[Summary]) -> pd.DataFrame:
    rows = [{"clip": each.clip, **asdict(trial)} for each in summaries for trial in each.trials]
    return pd.DataFrame(rows, columns=["clip", *Trial.__dataclass_fields__])


def _regions(summaries: Sequence[Summary]) -> pd.DataFrame:
    rows = [
        (each.clip, stage, region, motion, bits)
        for each in summaries
        for stage, regions in each.regions.items()
        for region, motions in regions.items()
        for motion, bits in motions.items()
    ]
    return pd.DataFrame(rows, columns=["clip", "stage", "region", "motion", "bits"])
