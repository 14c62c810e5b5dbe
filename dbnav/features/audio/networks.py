"""Pretrained speaker networks in ONNX: finding one, on disk or on the Hugging Face hub, and running it."""

import importlib
from functools import lru_cache
from pathlib import Path
from types import ModuleType

import numpy as np

from dbnav.errors import DbnavError
from dbnav.media.probe import Stamp, stamp

HUB = "hf://"
USUAL_CHANNELS = 80


class Network:
    """It maps (1, frames, channels) filterbanks to one vector."""

    def __init__(self, path: Path) -> None:
        runtime = _library("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # recordings already run side by side
        options.log_severity_level = 4
        self.path = path
        try:
            self._session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no common class
            raise DbnavError(f"{path}: not an ONNX network that can be run: {error!s:.300}") from None
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 3:
            found = ", ".join(f"{each.name} {each.shape}" for each in inputs)
            raise DbnavError(f"{path}: the network must take filterbanks as (batch, frames, channels), not {found}.")
        self._input, channels = inputs[0].name, inputs[0].shape[2]
        self.channels = channels if isinstance(channels, int) else USUAL_CHANNELS

    def embed(self, filterbanks: np.ndarray) -> np.ndarray:
        """The network's first output for (frames, channels), as a vector of length 1."""
        try:
            output = np.squeeze(self._session.run(None, {self._input: filterbanks[None].astype(np.float32)})[0])
        except Exception as error:
            raise DbnavError(f"{self.path}: the network fails on {len(filterbanks)} frames: {error!s:.300}") from None
        if output.ndim != 1 or not 0 < np.linalg.norm(output) < np.inf:
            raise DbnavError(f"{self.path}: the network must give one vector of numbers, but gave {output.shape}.")
        return output / np.linalg.norm(output)


def open_network(path: Path) -> Network:
    """It is loaded once, and again if its file changes."""
    return _opened(path, stamp(path))


def network_file(name: str) -> Path:
    """The file `name`, or the local copy of `hf://owner/repository/file.onnx`, which is downloaded once."""
    return _downloaded(name) if name.startswith(HUB) else Path(name)


@lru_cache(maxsize=2)
def _opened(path: Path, _: Stamp) -> Network:
    return Network(path)


@lru_cache
def _downloaded(name: str) -> Path:
    parts = name.removeprefix(HUB).split("/", 2)
    if len(parts) < 3:
        raise DbnavError(f"{name}: name a network on the hub as {HUB}owner/repository/file.onnx.")
    hub = _library("huggingface_hub")
    try:
        return Path(hub.hf_hub_download("/".join(parts[:2]), parts[2]))
    except Exception as error:  # its own errors, its HTTP library's and the system's
        cause = error.__cause__ or error  # The hub's library reports a refusal as if the connection had failed.
        raise DbnavError(f"{name}: it cannot be had from the hub: {cause!s:.300}") from None


def _library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise DbnavError(
            'a pretrained network needs the extra `embedding`: in a clone of dbnav, run pip install ".[embedding]"'
        ) from None
