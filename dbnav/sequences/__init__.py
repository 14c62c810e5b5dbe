"""Sequences in CSV and NPZ files: a row for each frame, and a column or an array for each node."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dbnav.errors import DbnavError
from dbnav.model import Model
from dbnav.sequences.npz import read_npz
from dbnav.sequences.sequences import Sequences, own_names
from dbnav.sequences.table import read_csv
from dbnav.support.archives import array_names, write_arrays
from dbnav.support.tables import has_column, write_table

__all__ = ["Sequences", "read_sequences", "write_sequences"]

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def read_sequences(path: str | os.PathLike[str], model: Model, ignore: Collection[str] = ()) -> Sequences:
    """Read a table or a .npz file. Any column or array that the model does not know must be in `ignore`."""
    path = Path(path)
    return read_npz(path, model.graph, ignore) if is_npz(path) else read_csv(path, model, ignore)


def write_sequences(
    path: str | os.PathLike[str],
    sequences: Sequence[Mapping[str, np.ndarray]],
    inputs: Sequence[Mapping[str, Any]] = (),
    names: Sequence[str] | None = None,
    states: Mapping[str, Sequence[Any]] | None = None,
) -> None:
    """Write sequences that have the same nodes. In a table, `states` name the columns of a node's probabilities.

    A single number or name, as a static node may have, is written in every frame.
    """
    arrays, lengths = _end_to_end(path, sequences)
    texts = {
        name: np.array([" ".join(map(str, np.atleast_1d(each[name]))) for each in inputs])
        for name in (inputs[0] if inputs else ())
    }
    sequence, frame, lengths_key, _ = own_names([*arrays, *texts])
    numbered = np.arange(len(sequences)) if names is None else np.array(names)
    if is_npz(Path(path)):
        write_arrays(path, {**arrays, **texts, lengths_key: lengths, sequence: numbered})
        return
    import pandas as pd

    def in_every_row(values: np.ndarray) -> pd.Categorical:
        return pd.Categorical(values).repeat(lengths)

    starts = lengths.cumsum() - lengths
    columns: dict[str, Any] = {
        sequence: in_every_row(numbered),
        frame: np.arange(lengths.sum()) - starts.repeat(lengths),
    }
    columns |= {name: in_every_row(text) for name, text in texts.items()}
    for node, array in arrays.items():
        parts = array.reshape(len(array), -1).T
        if states and node in states:
            columns |= {f"{node}={state}": part for state, part in zip(states[node], parts, strict=True)}
        else:
            columns |= {f"{node}[{index}]" if len(parts) > 1 else node: part for index, part in enumerate(parts)}
    write_table(pd.DataFrame(columns, copy=False), path)


def _end_to_end(
    path: str | os.PathLike[str], sequences: Sequence[Mapping[str, np.ndarray]]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each node's frames in all the sequences, and the sequences' lengths."""
    if not (isinstance(sequences, Sequence) and sequences):
        raise DbnavError(f"{path}: give a list of one or more sequences, each a dictionary of its nodes' frames")
    parts: dict[str, list[np.ndarray]] = {node: [] for node in sequences[0]}
    lengths = []
    for number, sequence in enumerate(sequences):
        own = {node: np.asarray(sequence[node]) for node in sequence}
        if own.keys() != parts.keys():
            raise DbnavError(f"{path}: only one of the sequences 0 and {number} has '{min(own.keys() ^ parts.keys())}'")
        counts = {node: len(values) for node, values in own.items() if values.ndim}
        if len(set(counts.values())) != 1:
            raise DbnavError(f"{path}: the nodes of sequence {number} need one number of frames, but have {counts}")
        lengths.append(max(counts.values()))
        for node, values in own.items():
            parts[node].append(values if values.ndim else values.repeat(lengths[-1]))
    return {node: np.concatenate(each) for node, each in parts.items()}, np.array(lengths)


def is_npz(path: Path) -> bool:
    """Whether a file of sequences is NumPy's kind or a table, by its name."""
    if path.suffix.lower() not in (".npz", *TABLE_SUFFIXES):
        raise DbnavError(f"{path}: sequences are kept in .csv and .npz files")
    return path.suffix.lower() == ".npz"


def holds_sequences(path: Path, model: Model) -> bool:
    """Whether a file is neither a manifest (a table with `path`), ready features (a .npz with `values`) nor media."""
    nodes = model.graph.nodes
    if path.suffix.lower() in TABLE_SUFFIXES:
        return "path" in nodes or not has_column(path, "path", ["speaker", *nodes])
    return path.suffix.lower() == ".npz" and ("values" in nodes or "values" not in array_names(path))
