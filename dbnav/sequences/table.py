"""Reading sequences from a table: a row is a frame."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dbnav.errors import DbnavError, suggestion
from dbnav.language.states import States
from dbnav.model import Model
from dbnav.sequences.sequences import Sequences, check_count, no_nodes, own_names, unknown
from dbnav.support.tables import MISSING, read_table

if TYPE_CHECKING:
    import pandas as pd

_COMPONENT = re.compile(r"(.+?)(?:\[([0-9]{1,9})\]|[_. ]?([0-9]{1,9}))")


def read_csv(path: Path, model: Model, ignore: Collection[str]) -> Sequences:
    graph = model.graph
    sequence, frame, _ = own_names([*graph.nodes, *graph.inputs])
    known = [*graph.nodes, *graph.inputs, sequence, frame]
    vectors = [name for name, node in graph.nodes.items() if node.states is None]
    spelt = {name.casefold(): name for name in vectors} | {name: name for name in vectors}

    def component(column: str) -> tuple[str, int] | None:
        """The continuous node that a column belongs to, and the number in the column's name, or -1."""
        if column in ignore or column in known:
            return (column, -1) if column in vectors and column not in ignore else None
        match = _COMPONENT.fullmatch(column)
        node = match and (spelt.get(match[1]) or spelt.get(match[1].casefold()))
        return (node, int(match[2] or match[3])) if match and node else None

    firsts = [name + ending for name in vectors for ending in ("[0]", "[1]", "_0", "_1", ".0", ".1")]
    table = read_table(
        path,
        optional=[*firsts, *known, *ignore],
        numeric=lambda column: component(column) is not None,
        keep_empty_rows=True,
    )
    empty = (table.isna() | (table == "")).all(axis=1)
    notes = []
    if sequence in table or frame in table:
        table = table[~empty]
    elif empty.any():
        notes.append(f"{path}:{empty.idxmax()}: rows of empty cells ({empty.sum()}) are taken as missing frames")
    table = table.drop(columns=[column for column in ignore if column in table])
    parts: dict[str, list[tuple[int, str]]] = {}
    values = {}
    for column in table.columns:
        if found := component(column):
            parts.setdefault(found[0], []).append((found[1], column))
        elif column in graph.nodes:
            values[column] = _state_values(path, table[column], graph.states(column))
        elif column not in known:
            raise DbnavError(unknown(path, "column", column, known))
    values |= {node: table[_in_order(path, model, node, own)].to_numpy() for node, own in parts.items()}
    if not values:
        raise DbnavError(no_nodes(path, "column", graph))
    groups, lines = _group_rows(path, table, sequence, frame), table.index.to_numpy()
    cells = {
        name: np.array([" ".join(cell.split()) for cell in table[name]], object)
        for name in graph.inputs
        if name in table
    }
    return Sequences(
        [{node: array[rows] for node, array in values.items()} for rows in groups.values()],
        [_inputs(path, {name: own[rows] for name, own in cells.items()}, lines[rows]) for rows in groups.values()],
        list(groups),
        [path] * len(groups),
        [lines[rows] for rows in groups.values()],
        notes,
    )


def _state_values(path: Path, column: "pd.Series", states: States) -> np.ndarray:
    """The value of the state that each cell names, or NaN. Where a number would be ambiguous, the state's name."""
    codes, cells = column.factorize()
    labels = [str(label) for label in states.labels]
    meanings = states.numbers if states.takes_numbers else np.array(labels, object)
    folded: dict[str, list[int]] = {"false": [0], "true": [1]} if labels == ["0", "1"] else {}
    for index, label in enumerate(labels):
        folded.setdefault(_fold(label), []).append(index)
    values = np.empty(len(cells), meanings.dtype)
    for code, cell in enumerate(cells):
        if (index := states.index_of(cell)) >= 0:
            values[code] = meanings[index]
        elif len(alike := folded.get(_fold(cell), [])) == 1:
            values[code] = meanings[alike[0]]
        elif cell.casefold() in MISSING:
            values[code] = np.nan
        elif np.isfinite(number := _number(cell)) and (states.length_of or states.index_of(number) >= 0):
            values[code] = number if states.length_of else meanings[states.index_of(number)]
        else:
            hint = suggestion(cell, labels) if states.names else f"The states are {states}."
            line = column.index[(codes == code).argmax()]
            raise DbnavError(f"{path}:{line}: '{cell}' in column '{column.name}' is no state. {hint}")
    return values[codes]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _number(cell: str) -> float:
    """A whole number as spreadsheets write one: 3, 3.0 or 3,0. NaN for anything else."""
    match = re.fullmatch(r"([+-]?[0-9]{1,15})(\.0*|,00?)?", cell.replace("\N{MINUS SIGN}", "-"))
    return float(match[1]) if match else np.nan


def _in_order(path: Path, model: Model, node: str, parts: list[tuple[int, str]]) -> list[str]:
    """A continuous node's columns. They may be numbered from 0 or from 1."""
    numbers, columns = map(list, zip(*sorted(parts), strict=True))
    used = [model.distributions[rule.parameter] for rule in model.graph.nodes[node].all_rules if rule.parameter]
    dim = next((each.dim for each in used if each.dim), model.graph.nodes[node].dim or len(parts))
    if numbers not in ([-1] * (dim == 1), list(range(dim)), list(range(1, dim + 1))):
        needed = f"one column, '{node}'" if dim == 1 else f"{dim} columns, '{node}[0]' to '{node}[{dim - 1}]'"
        raise DbnavError(f"{path}: node '{node}' needs {needed}, but the header has {', '.join(columns)}")
    return columns


def _group_rows(path: Path, table: "pd.DataFrame", sequence: str, frame: str) -> dict[str, np.ndarray]:
    """The positions of each sequence's rows, in the order of its frames."""
    import pandas as pd

    codes, names = np.zeros(len(table), int), [path.stem]
    if sequence in table:
        codes, written = table[sequence].factorize()
        same, distinct = pd.Index(written).str.normalize("NFC").factorize()
        codes, names = same[codes], list(distinct)
    check_count(path, len(names))
    if "" in names:
        raise DbnavError(f"{path}:{(table[sequence] == '').idxmax()}: '{sequence}' is empty; give it in every row")
    spellings: dict[str, str] = {}
    for code, name in enumerate(names):
        if (first := spellings.setdefault(_fold(name).rstrip("."), name)) != name:
            line = table.index[(codes == code).argmax()]
            raise DbnavError(f"{path}:{line}: sequence '{name}' is almost '{first}'. Spell them alike, or rename one.")
    if frame in table:
        places, cells = table[frame].factorize()
        times = np.array([_number(cell) for cell in cells])[places]
        for row in np.flatnonzero(np.isnan(times))[:1]:
            raise DbnavError(
                f"{path}:{table.index[row]}: '{frame}' must be a whole number, not '{table[frame].iloc[row]}'"
            )
        order = np.lexsort((times, codes))
        for step in np.flatnonzero((np.diff(times[order]) != 1) & (np.diff(codes[order]) == 0))[:1]:
            before, here = times[order[step : step + 2]]
            cause = (
                f"frame {here:.0f} is also on line {table.index[order[step]]}. Name each '{sequence}' in a column."
                if before == here
                else f"frame {here:.0f} follows frame {before:.0f}. Give each missing frame a row, with empty values."
            )
            raise DbnavError(f"{path}:{table.index[order[step + 1]]}: {cause}")
    else:
        order = np.arange(len(table))
        for row in np.flatnonzero(np.diff(codes) < 0)[:1] + 1:
            raise DbnavError(
                f"{path}:{table.index[row]}: sequence '{names[codes[row]]}' comes back after another one. "
                f"Keep its rows together, or number them in a column '{frame}'."
            )
    return dict(zip(names, np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=True))


def _inputs(path: Path, cells: Mapping[str, np.ndarray], lines: np.ndarray) -> dict[str, str]:
    """One sequence's inputs. Each is written in any or all of its rows."""
    found = {}
    for name, own in cells.items():
        for first in own[own != ""][:1]:
            found[name] = first
            for row in np.flatnonzero((own != "") & (own != first))[:1]:
                raise DbnavError(
                    f"{path}:{lines[row]}: input '{name}' changes from '{first}' to '{own[row]}' within a sequence"
                )
    return found
