"""The settings of a comparison."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dbnav.engine.options import Settings
from dbnav.errors import DbnavError
from dbnav.speakers.conditions import check_noise, noise_files
from dbnav.speakers.recogniser import Training, is_robust


@dataclass(frozen=True)
class Protocol:
    """Train as `training` says, and test in `noise` at each of `snrs_db`. An SNR of infinity adds none."""

    training: Training = field(default_factory=Training)
    snrs_db: Sequence[float] = (30, 20, 10, 0)
    noise: str = "white"
    """`white`, `pink`, `babble`, or the path of a sound file or of a folder of them."""
    folds: int | None = None
    silence: bool = True
    constants: Mapping[str, Any] = field(default_factory=dict)
    """Set in each model that declares them."""
    features: Mapping[str, str] = field(default_factory=dict)
    settings: Settings = field(default_factory=lambda: Settings())
    lexicon: str | os.PathLike[str] | None = None
    """A file of pronunciations. The models then have phones in place of words."""
    units: int | None = None
    """How many units the models learn in place of words. A corpus with no transcripts gets the usual number."""
    learn_weights: bool = False
    """Whether each fold learns the balance of its streams, from recordings that it holds out of its training part."""

    def __post_init__(self) -> None:
        if self.learn_weights and not is_robust(self.training.protocol):
            raise DbnavError("the paper's protocol has no stream weights to learn")
        if not len(self.snrs_db):
            raise DbnavError("a comparison needs at least one test SNR")
        object.__setattr__(self, "noise", os.fspath(self.noise) if noise_files(self.noise) else self.noise.lower())
        for snr_db in self.snrs_db:
            check_noise(snr_db, self.noise)
        levels = sorted({float(snr_db) for snr_db in self.snrs_db}, reverse=True)
        object.__setattr__(self, "snrs_db", tuple(int(each) if each.is_integer() else each for each in levels))
