"""Reading sequences from a .npz file: end to end with their `lengths`, or stacked."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from dbnav.errors import DbnavError
from dbnav.language.graph import Graph
from dbnav.sequences.sequences import WEIGHTS_NOTE, Sequences, check_count, no_nodes, own_names, unknown
from dbnav.support.archives import read_arrays


def read_npz(path: Path, graph: Graph, ignore: Collection[str]) -> Sequences:
    """The file's sequences. They count as stacked if there are no `lengths` and some array has three axes."""
    arrays = read_arrays(path, lambda name: name not in ignore)
    sequence, _, lengths_key, weight = own_names([*graph.nodes, *graph.inputs])
    for name, array in arrays.items():
        if name not in (known := [*graph.nodes, *graph.inputs, sequence, lengths_key, weight]):
            raise DbnavError(unknown(path, "array", name, known))
        if array.dtype.kind not in "biufU":
            raise DbnavError(f"{path}: array '{name}' must hold real numbers or text, not {array.dtype}")
    if not (values := {name: np.atleast_1d(array) for name, array in arrays.items() if name in graph.nodes}):
        raise DbnavError(no_nodes(path, "array", graph))
    stacked = lengths_key not in arrays and any(array.ndim == 3 for array in values.values())
    shared_axes = 2 if stacked else 1
    if len(shapes := {array.shape[:shared_axes] for array in values.values()}) > 1:
        found = ", ".join(f"'{name}' has shape {array.shape}" for name, array in values.items())
        raise DbnavError(f"{path}: the arrays differ in their number of frames: {found}")
    [shape] = shapes
    if not all(array.size for array in values.values()):
        raise DbnavError(f"{path}: the arrays have no frames")
    check_count(path, shape[0] if stacked else np.size(arrays.get(lengths_key, 1)))
    if stacked:
        frames = [{name: array[number] for name, array in values.items()} for number in range(shape[0])]
    else:
        lengths = arrays.get(lengths_key, np.array(shape)).ravel()
        in_range = lengths.dtype.kind in "iuf" and ((lengths >= 1) & (lengths <= np.float64(shape[0]))).all()
        if not in_range or (lengths % 1).any() or lengths.astype(np.intp).sum() != shape[0]:
            raise DbnavError(f"{path}: '{lengths_key}' must be positive whole numbers that add up to {shape[0]} frames")
        ends = lengths.astype(np.intp).cumsum()
        frames = [{name: array[a:b] for name, array in values.items()} for a, b in zip([0, *ends], ends, strict=False)]

    def each(name: str) -> list[Any]:
        if arrays[name].ndim and len(arrays[name]) != len(frames):
            raise DbnavError(
                f"{path}: '{name}' has {len(arrays[name])} entries, not one for each of {len(frames)} sequences"
            )
        return arrays[name].tolist() if arrays[name].ndim else [arrays[name].item()] * len(frames)

    inputs = {name: each(name) for name in graph.inputs if name in arrays}
    names = each(sequence) if sequence in arrays else range(len(frames)) if len(frames) > 1 else [path.stem]
    own = [{name: given[number] for name, given in inputs.items()} for number in range(len(frames))]
    weights, notes = [1.0] * len(frames), []
    if weight in arrays:
        given = arrays[weight]
        if given.dtype.kind == "U" or given.ndim > 1 or not (np.isfinite(given) & (given >= 0)).all():
            raise DbnavError(f"{path}: '{weight}' must hold a number of 0 or more for each sequence")
        weights, notes = list(map(float, each(weight))), [WEIGHTS_NOTE.format(path=path, name=weight)]
    return Sequences(frames, own, list(map(str, names)), [path] * len(frames), [None] * len(frames), notes, weights)
