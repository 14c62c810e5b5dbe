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

    def as_dict(self) -> dict[str, Any]:
        """Ready for JSON, with the offset's keys at the top level."""
        trials = [asdict(trial) for trial in self.trials]
        rest = {"trials": trials, "regions": self.regions, "control": self.control, "notes": self.notes}
        return {"clip": self.clip, **self.offset.as_dict(), **rest}


def clip_names(paths: Sequence[Path]) -> list[str]:
    """Each file's stem. If any two are alike, all are numbered."""
    stems = [path.absolute().stem for path in paths]
    if len({stem.casefold() for stem in stems}) == len(stems):
        return stems
    return [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]


def as_json(summaries: Sequence[Summary]) -> dict[str, Any]:
    """The offset of a single clip is at the top level too."""
    trials = [trial for each in summaries for trial in each.trials]
    won = {audio: {stage: percent_won(trials, audio, stage) for stage in STAGES} for audio in _AUDIOS}
    single = summaries[0].offset.as_dict() if len(summaries) == 1 else {}
    return {**single, "percent_won": won, "clips": [each.as_dict() for each in summaries]}


def as_text(summaries: Sequence[Summary]) -> str:
    """For each stage the paper's table, with the control below it; then the regions."""
    if not (compared := [each for each in summaries if each.trials]):
        return "There is no synchrony to put in a table."
    control = "another clip's audio" if len(summaries) > 1 else summaries[0].control
    heading = (
        "Histogram distance from the audio shifted by so many seconds; above 0, the unshifted audio wins.\n"
        f"NR is non-rigid motion and R rigid. The control is {control}."
    )
    regions = _regions(compared).pivot_table("bits", "region", ["stage", "motion"], sort=False)
    regions = regions[list(STAGES)].rename(columns=_HEADINGS).rename_axis(index=None, columns=["", ""])
    by_region = f"Mean synchrony by region, in bits\n{regions.to_string(float_format='{:.3f}'.format)}"
    return "\n\n".join([heading, *(_distance_table(compared, stage) for stage in STAGES), by_region])


def save_tables(summaries: Sequence[Summary], folder: Path) -> None:
    """Write the `TABLES`, with the rows of all the clips."""
    offsets = pd.DataFrame([{"clip": each.clip, **each.offset.as_dict()} for each in summaries]).drop(columns="faces")
    offsets = offsets.astype({"offset_ms": "Int64", "best_lag_ms": "Int64", "face": "Int64"})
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
