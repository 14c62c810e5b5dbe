"""What the readers of both formats give, and the names and messages that they share."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dbnav.engine.evidence import SequenceError
from dbnav.errors import DbnavError, suggestion
from dbnav.language.graph import Graph

MAX_SEQUENCES = 1_000_000
WEIGHTS_NOTE = "{path}: '{name}' is taken as the weight of each sequence in training. --ignore {name} leaves it out."


@dataclass(frozen=True)
class Sequences:
    """`frames` and `inputs` are as `Model.fit` takes them. The rest says where each sequence came from."""

    frames: list[dict[str, np.ndarray]]
    inputs: list[dict[str, Any]]
    names: list[str]
    files: list[Path]
    lines: Sequence[np.ndarray | None]
    """For a sequence from a table, the line of each frame."""
    notes: list[str]
    weights: list[float]
    """How many times each sequence counts in training: 1, unless the file says otherwise."""

    @property
    def lengths(self) -> list[int]:
        return [len(next(iter(frames.values()))) for frames in self.frames]

    def __add__(self, other: "Sequences") -> "Sequences":
        return Sequences(**{name: [*own, *getattr(other, name)] for name, own in vars(self).items()})

    @contextmanager
    def naming_places(self) -> Iterator[None]:
        """Errors about a sequence name its file, and the line of the frame that they speak of."""
        try:
            yield
        except SequenceError as error:
            file, lines = self.files[error.sequence], self.lines[error.sequence]
            line = "" if lines is None else f":{lines[min(error.frame or 0, len(lines) - 1)]}"
            which = f" sequence '{self.names[error.sequence]}':" if self.files.count(file) > 1 else ""
            raise DbnavError(f"{file}{line}:{which} {error.cause}") from None


def own_names(taken: Collection[str]) -> list[str]:
    """What the file calls its own columns. They give way to a node or an input of the same name."""
    return [f"#{name}" if name in taken else name for name in ("sequence", "frame", "lengths", "weight")]


def check_count(path: Path, sequences: int) -> None:
    if sequences > MAX_SEQUENCES:
        raise DbnavError(f"{path}: {sequences:,} sequences are over the limit of {MAX_SEQUENCES:,} for one file")


def unknown(path: Path, what: str, name: str, known: Collection[str]) -> str:
    return f"{path}: unknown {what} '{name}'. {suggestion(name, known)} To leave it out, use --ignore '{name}'."


def no_nodes(path: Path, what: str, graph: Graph) -> str:
    observed = [name for name, node in graph.nodes.items() if node.observed] or graph.nodes
    return f"{path}: no {what} is named after a node. {suggestion('', observed)}"
