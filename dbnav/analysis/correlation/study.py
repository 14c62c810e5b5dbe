"""The whole study of a corpus, and its results."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from dbnav.analysis.correlation import labelling
from dbnav.analysis.correlation.corpus import Corpus
from dbnav.analysis.correlation.measures import MEASURES, by_class, overall
from dbnav.analysis.correlation.pairing import VIDEO, Pair
from dbnav.analysis.correlation.sweep import RATE_HZ, TRANSFORMS, sweep
from dbnav.corpora.manifest import Manifest
from dbnav.errors import DbnavError
from dbnav.media.probe import probe
from dbnav.support.files import atomic_path
from dbnav.support.tables import write_table

AUDIO = (f"filterbank(spectrum=power, rate_hz={RATE_HZ})", "precomputed(audio)")
VISUAL = ("mouth_dct", "precomputed(video)")
TABLES = ("channels", "classes", "sweep", "formants")
OUTPUTS = ("summary.json", *(f"{name}.csv" for name in TABLES))
LONGEST_CONTEXT_MS = 2000


@dataclass(frozen=True)
class Study:
    """facts: what was measured, and how. tables: those of `TABLES` that the study has, with a row for each:

    channels: predictor and channel.
    classes:  predictor, class and channel.
    sweep:    visual feature, predictor, number of dimensions and number of channels.
    formants: visual feature, predictor and formant.
    """

    facts: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    notes: Sequence[str]

    def means(self, table: str = "channels") -> pd.DataFrame:
        """Each predictor's R, averaged over the channels, and for "classes" over the classes too."""
        rows = self.tables[table]
        return rows.groupby("predictor", sort=False)[[name for name in MEASURES if name in rows]].mean()

    def summary(self) -> dict[str, Any]:
        """Ready for JSON. A value that does not apply is None."""
        within = self._with_controls("classes") if "classes" in self.tables else None
        channels = self.tables["channels"].set_index("predictor").loc[[VIDEO]].to_dict("records")
        return dict.fromkeys(MEASURES) | self._with_controls("channels") | self.facts | {
            "within_classes": within,
            "channels": channels,
            "notes": list(self.notes),
        }  # fmt: skip

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write each table as CSV, and the summary as JSON."""
        for name, table in self.tables.items():
            write_table(table.round(6).assign(data=self.facts["data"]), Path(folder, f"{name}.csv"))
        with atomic_path(Path(folder, "summary.json")) as scratch:
            scratch.write_text(json.dumps(self.summary(), indent=2) + "\n", "utf-8")

    def _with_controls(self, table: str) -> dict[str, Any]:
        rows = {str(name).replace(" ", "_"): row.dropna().to_dict() for name, row in self.means(table).iterrows()}
        own = rows.pop(VIDEO)
        return {str(name): value for name, value in own.items()} | {"controls": rows}


def correlate(
    manifest: Manifest,
    audio: str | None = None,
    visual: str | None = None,
    *,
    context_ms: float | None = None,
    tier: str | None = None,
    model: str | os.PathLike[str] | None = None,
    swept: Sequence[str] | None = None,
    folds: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> Study:
    """Regress each value of the `audio` pipeline on the `visual` one; by default the paper's pair.

    context_ms: use ridge regression, with the video from this long before each frame to this long after it.
    tier:       which tier of the manifest's label files gives the classes.
    model:      a word model whose states are the classes instead.
    swept:      also run the sweep, on these visual pipelines, or on the paper's three if it is empty.
    workers:    how many recordings to take features from at once; by default one for each core.
    """
    if context_ms is not None and not 0 <= context_ms <= LONGEST_CONTEXT_MS:
        raise DbnavError(f"The context must lie between 0 and {LONGEST_CONTEXT_MS} ms, not {context_ms}.")
    corpus = Corpus(manifest, folds, seed, progress, workers)
    pipelines = {"audio": [audio] if audio else AUDIO, "visual": [visual] if visual else VISUAL}
    has_sound = all(probe(recording.path).rate_hz for recording in corpus.recordings)
    if has_sound:
        pipelines["energy"] = ["energy"]
    sweeps_paper_visuals = has_sound and swept is not None and not swept
    streams = corpus.streams(corpus.choose(pipelines), TRANSFORMS.values() if sweeps_paper_visuals else ())
    energies = streams["energy"].features if has_sound else ()
    left_out = labelling.digital_silence(corpus, energies) if has_sound else [()] * len(corpus.recordings)

    from_files = labelling.from_files(corpus, tier, streams["audio"].features)
    classes = labelling.from_model(corpus, model, seed) if model else from_files
    speech = from_files or classes or (labelling.from_energy(energies) if has_sound else None)
    if speech is None:
        corpus.notes["With no waveforms, label files or word model, speech cannot be told from pauses."] = None

    pair = Pair(corpus, streams["audio"], streams["visual"], left_out)
    table = overall(replace(pair, context_ms=context_ms or 0), speech, use_ridge=context_ms is not None)
    tables = {"channels": table[table["dims"].isin([0, table["dims"].max()])]}
    if classes and speech:
        within, label_alone = by_class(pair, classes, speech)
        tables["channels"] = pd.concat([tables["channels"], label_alone])
        if len(within):
            tables["classes"] = within
    tables["channels"] = tables["channels"].drop(columns="dims").reset_index(drop=True)
    if swept is not None and not has_sound:
        corpus.notes["The sweep was left out: its filterbanks and formants need waveforms."] = None
    elif swept is not None:
        tables["sweep"], tables["formants"] = sweep(pair, speech, swept)

    facts = {
        "audio": pair.audio.text,
        "visual": pair.video.text,
        "regression": "least squares" if context_ms is None else "ridge",
        "context_ms": context_ms or 0,
        "recordings": len(corpus.recordings),
        "tested_recordings": int((corpus.folds >= pair.first_tested).sum()),
        "folds": int(corpus.folds.max()) + 1,
        "speech_from": speech and speech.source,
        "classes_from": classes and classes.source,
        "data": "simulated" if manifest.simulated else "recorded",
    }
    return Study(facts, tables, list(corpus.notes))
