"""The paper's sweep: 1 to 30 filterbank channels, and the formants, against 1 to 30 values of each visual feature."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dbnav.analysis.correlation.corpus import Corpus, Stream
from dbnav.analysis.correlation.labelling import Labelling
from dbnav.analysis.correlation.measures import FLAG, overall
from dbnav.analysis.correlation.pairing import Pair
from dbnav.errors import DbnavError
from dbnav.features import Clip, Feature, FrontEnd, Plugin, Recording
from dbnav.features.audio.filterbank import Filterbank
from dbnav.features.pipeline import Step

LARGEST = 30
RATE_HZ = 8000
SIZES = np.arange(1, LARGEST + 1)
TRANSFORMS = {"2-D DCT": f"mouth_dct(coefficients={LARGEST})", "cross-DCT": f"cross_dct(coefficients={LARGEST})"}
# The AAM learns from half of a tenth of the recordings: 5% of the frames. The face has been tracked already.
PAPER_VISUALS = {"AAM": "aam(share=0.5, search=false)", **TRANSFORMS}


@dataclass(frozen=True)
class Filterbanks(Plugin):
    """The filterbanks of 1, 2, ... 30 channels side by side: 465 values a frame."""

    reads = ("audio",)

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        banks = [Filterbank(int(size), "power", rate_hz=RATE_HZ).compute(clip) for size in SIZES]
        return Feature(np.hstack([bank.values for bank in banks]), banks[0].times)


class _OnDemand(Sequence[Feature]):
    """Each recording's filterbanks, from the cache when asked for. An hour of them takes 1.3 GB."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._recordings, self._front_end = recordings, FrontEnd({"banks": Step("filterbanks", Filterbanks())})

    def __len__(self) -> int:
        return len(self._recordings)

    def __getitem__(self, number: Any) -> Any:
        return self._front_end.features(self._recordings[number])["banks"]


def sweep(pair: Pair, speech: Labelling | None, pipelines: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two tables: the mean R of each filterbank for each number of dimensions, and each formant's R with them all.

    Every size comes from one set of sums. By default the visual features are those of the paper that the corpus can
    supply, or else the pair's own.
    """
    corpus = pair.corpus
    formants, banks = _stream(corpus, "formants"), Stream("filterbank", _OnDemand(corpus.recordings))
    visuals = {text: _stream(corpus, text) for text in pipelines} or _paper_visuals(corpus)
    sweeps, resonances = [], []
    for name, stream in (visuals or {pair.video.text: pair.video}).items():
        first = [replace(feature, values=feature.matrix[:, :LARGEST]) for feature in stream.features]
        both = replace(pair, video=replace(stream, features=first), context_ms=0)
        table = overall(replace(both, audio=banks), speech)
        table["channels"] = np.repeat(SIZES, SIZES)[table.pop("channel") - 1]
        sweeps.append(table.groupby(["predictor", "dims", "channels"], sort=False).mean().reset_index())
        table = overall(replace(both, audio=formants), speech).rename(columns={"channel": "formant"})
        resonances.append(table[(table["dims"] == table["dims"].max()) | (table["predictor"] == FLAG)].copy())
        for each in (sweeps[-1], resonances[-1]):
            each.insert(0, "visual", name)
    return pd.concat(sweeps, ignore_index=True), pd.concat(resonances, ignore_index=True)


def _stream(corpus: Corpus, pipeline: str) -> Stream:
    return corpus.streams(corpus.choose({"the sweep": [pipeline]}))["the sweep"]


def _paper_visuals(corpus: Corpus) -> dict[str, Stream]:
    """Mouth crops have no AAM, for one. The others are still swept."""
    supplied = {}
    for name, pipeline in PAPER_VISUALS.items():
        try:
            supplied[name] = _stream(corpus, pipeline)
        except DbnavError as error:
            corpus.notes[f"The sweep leaves out {name}: {str(error).splitlines()[-1].strip()}"] = None
    return supplied
