"""A speaker embedding from a pretrained network."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.audio.activity import Activity, levelled
from dbnav.features.audio.kaldi import Window, kaldi_filterbank
from dbnav.features.audio.networks import HUB, network_file, open_network
from dbnav.features.cache import content_digest
from dbnav.features.clock import nearest_frames
from dbnav.features.plugin import Clip, Example, Feature, FittedPlugin, Layout, setting

FEWEST_FRAMES, MOST_FRAMES = 100, 1500
"""Of speech in one run of the network. Less is repeated, and more is cut into equal pieces."""
FRAMES_PER_ROW = 10


@dataclass(frozen=True)
class Embedding(FittedPlugin):
    """What a pretrained ONNX speaker network makes of the speech: a vector of length 1, repeated every 100 ms.

    The network gets Kaldi's filterbanks of the speech alone, less their mean, as WeSpeaker's and 3D-Speaker's expect.
    Each 15 s of speech has its own vector. Training only remembers the network's digest, so that another is refused.

    model:   a file, or hf://owner/repository/file.onnx on the Hugging Face hub.
    window:  3D-Speaker's networks were trained with `povey`, and WeSpeaker's with `hamming`.
    rate_hz: the sample rate that the network was trained at.
    """

    reads = ("audio",)
    steady = True
    model: str = setting()
    window: Window = "povey"
    rate_hz: int = setting(16_000, at_least=4000, at_most=96_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.model.startswith(HUB):  # a saved model is used from any folder
            object.__setattr__(self, "model", os.path.abspath(os.path.expanduser(self.model)))

    def files(self) -> tuple[Path, ...]:
        return (network_file(self.model),)

    def fit(self, examples: Iterable[Example]) -> dict[str, np.ndarray]:
        return {"digest": self._digest()}

    def layout(self) -> Layout:
        return {"digest": (np.uint8, 32)}

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        if not np.array_equal(self._digest(), self.learnt["digest"]):
            raise DbnavError(f"{self.model}: this is not the network that the model was trained with.")
        network, audio = open_network(network_file(self.model)), clip.audio(self.rate_hz)
        activity = Activity.of(audio)
        filterbanks, times = kaldi_filterbank(levelled(audio), network.channels, self.window, clip.recording.path)
        speech = np.flatnonzero(activity.is_speech[nearest_frames(activity.times, times)])
        pieces = np.array_split(speech, -(-len(speech) // MOST_FRAMES))
        vectors = []
        for piece in pieces:
            frames = filterbanks[np.resize(piece, max(len(piece), FEWEST_FRAMES))]
            vectors.append(network.embed(frames - frames.mean(axis=0)))
        rows = np.arange(0, len(times), FRAMES_PER_ROW)
        values = np.array(vectors)[np.searchsorted([piece[0] for piece in pieces[1:]], rows, side="right")]
        if not activity.is_voice():
            clip.note("no speech was found in the sound.")
            values = np.full_like(values, np.nan)
        return Feature(values, times[rows])

    def _digest(self) -> np.ndarray:
        return np.frombuffer(bytes.fromhex(content_digest(network_file(self.model))), np.uint8)
