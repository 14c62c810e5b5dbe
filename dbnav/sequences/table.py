"""Reading sequences from a table: a row is a frame."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dbnav.errors import DbnavError, suggestion
from dbnav.language.states import States
from dbnav.model import Model
from dbnav.sequences.sequences import WEIGHTS_NOTE, Sequences, check_count, no_nodes, own_names, unknown
from dbnav.support.tables import MISSING, read_table

if TYPE_CHECKING:
    import pandas as pd

_REMARKS = re.compile(r"remarks?|comments?|notes", re.IGNORECASE)
"""Any other unknown column is refused: it could be a misspelt node, or say which rows belong together."""
_COMPONENT = re.compile(r"(.+?)(?:\[([0-9]{1,9})\]|[_. ]?([0-9]{1,9}))")


def read_csv(path: Path, model: Model, ignore: Collection[str]) -> Sequences:
    """The table's sequences, in the order in which they first appear. docs/sequences.md describes the columns."""
    graph = model.graph
    sequence, frame, _, weight = own_names([*graph.nodes, *graph.inputs])
    known = [*graph.nodes, *graph.inputs, sequence, frame, weight]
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
        numeric=lambda column: component(column) is not None or (column in (frame, weight) and column not in ignore),
        keep_empty_rows=True,
        values=[label for node in graph.nodes.values() if node.states for label in node.states.names or ()],
        categorical=True,
    )
    notes = table.attrs.pop("notes")
    empty = (table.isna() | (table == "")).all(axis=1)
    if empty.any() and (sequence in table or frame in table):
        table = table[~empty]
    elif empty.any():
        notes.append(f"{path}:{empty.idxmax()}: rows of empty cells ({empty.sum()}) are taken as missing frames")
    remarks = [column for column in table.columns if _REMARKS.fullmatch(column) and column not in (*known, *ignore)]
    notes += [f"{path}: the column '{column}' is left out" for column in remarks]
    table = table.drop(columns=[column for column in {*ignore, *remarks} if column in table])
    parts: dict[str, list[tuple[int, str]]] = {}
    values = {}
    for column in table.columns:
        if found := component(column):
            parts.setdefault(found[0], []).append((found[1], column))
        elif column in graph.nodes:
            values[column] = _state_values(path, table[column], graph.states(column))
        elif column not in known:
            hint = "" if sequence in table else f" If it tells sequences apart, call it '{sequence}'."
            raise DbnavError(unknown(path, "column", column, known) + hint)
    for node, own in parts.items():
        values[node] = np.array(table[_in_order(path, model, node, own)], order="C")
    if not values:
        raise DbnavError(no_nodes(path, "column", graph))
    names, order, ends = _group_rows(path, table, sequence, frame)
    if (np.diff(order) < 0).any():
        table, values = table.iloc[order], {node: array[order] for node, array in values.items()}
    inputs = {name: _input_of_each(path, table[name], ends) for name in graph.inputs if name in table}
    weights = [1.0] * len(names)
    if weight in table:
        weights = _weight_of_each(path, table[weight], ends)
        notes.append(WEIGHTS_NOTE.format(path=path, name=weight))
    spans, lines = list(map(slice, [0, *ends], ends)), table.index.to_numpy()
    return Sequences(
        frames=[{node: array[span] for node, array in values.items()} for span in spans],
        inputs=[{name: own[number] for name, own in inputs.items() if own[number]} for number in range(len(names))],
        names=names,
        files=[path] * len(names),
        lines=[lines[span] for span in spans],
        notes=notes,
        weights=weights,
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
    unnumbered = numbers == [-1] and dim == 1
    if not unnumbered and numbers not in (list(range(dim)), list(range(1, dim + 1))):
        needed = f"one column, '{node}'" if dim == 1 else f"{dim} columns, '{node}[0]' to '{node}[{dim - 1}]'"
        raise DbnavError(f"{path}: node '{node}' needs {needed}, but the header has {', '.join(columns)}")
    return columns


def _group_rows(
    path: Path, table: "pd.DataFrame", sequence: str, frame: str
) -> tuple[list[str], np.ndarray, list[int]]:
    """The sequences' names; the order of rows that puts them end to end, frame by frame; and where each ends."""
    codes, names = (
        _sequence_names(path, table[sequence]) if sequence in table else (np.zeros(len(table), int), [path.stem])
    )
    if frame in table:
        order = _order_of_frames(path, table[frame], codes, sequence)
    else:
        order = np.arange(len(table))
        goes_back = np.diff(codes, prepend=0) < 0
        if goes_back.any():
            row = int(goes_back.argmax())
            raise DbnavError(
                f"{path}:{table.index[row]}: sequence '{names[codes[row]]}' comes back after another one. "
                f"Keep its rows together, or number them in a column '{frame}'."
            )
    return names, order, np.cumsum(np.bincount(codes)).tolist()


def _sequence_names(path: Path, column: "pd.Series") -> tuple[np.ndarray, list[str]]:
    """The number of each row's sequence, and the sequences' names in the order in which they first appear."""
    import pandas as pd

    codes, written = column.factorize()
    check_count(path, len(written))
    same, distinct = pd.Index(written.tolist()).str.normalize("NFC").factorize()
    codes, names = same[codes], list(map(str, distinct.tolist()))
    if all(re.fullmatch(r"[0-9]+\.0", name) for name in names):  # as pandas writes whole numbers beside a missing one
        names = [name.removesuffix(".0") for name in names]
    spellings: dict[str, str] = {}
    for code, name in enumerate(names):
        folded = _fold(name).rstrip(".")
        first = spellings.setdefault(folded, name)
        cause = None
        if not name:
            cause = f"'{column.name}' is empty; give it in every row"
        elif first != name:
            cause = f"sequence '{name}' is almost '{first}'. Spell them alike, or rename one."
        elif folded.endswith(" total") and folded.removesuffix(" total") in spellings:
            cause = f"'{name}' is a spreadsheet's subtotal. Remove the subtotals."
        if cause:
            raise DbnavError(f"{path}:{column.index[(codes == code).argmax()]}: {cause}")
    return codes, names


def _order_of_frames(path: Path, column: "pd.Series", codes: np.ndarray, sequence: str) -> np.ndarray:
    """The rows in order of sequence and frame number. Within a sequence, the numbers may not skip or repeat."""
    times, lines = column.to_numpy(), column.index
    whole = (np.abs(times) < 1e15) & (times == np.round(times))
    if not whole.all():
        found = times[whole.argmin()]
        shown = "" if np.isnan(found) else f"{found:g}"
        raise DbnavError(f"{path}:{lines[whole.argmin()]}: '{column.name}' must be a whole number, not '{shown}'")
    steps = np.diff(codes)
    if ((steps > 0) | (steps == 0) & (np.diff(times) == 1)).all():  # already in order, as nearly every file is
        return np.arange(len(times))
    order = np.lexsort((times, codes))
    wrong = (np.diff(times[order]) != 1) & (np.diff(codes[order]) == 0)
    if wrong.any():
        before, here = order[wrong.argmax()], order[wrong.argmax() + 1]
        if times[before] == times[here]:
            cause = f"is also on line {lines[before]}. Name each '{sequence}' in a column."
        else:
            cause = f"follows frame {times[before]:.0f}. Give each missing frame a row, with empty values."
        raise DbnavError(f"{path}:{lines[here]}: frame {times[here]:.0f} {cause}")
    return order


def _input_of_each(path: Path, column: "pd.Series", ends: list[int]) -> list[str]:
    """Each sequence's value of an input, or "". It may be written in any or all of the sequence's rows."""
    codes, written = column.factorize()
    cells = np.array([" ".join(str(cell).split()) for cell in written.tolist()], dtype="O")[codes]
    rows = np.flatnonzero(cells != "")
    owners = np.searchsorted(ends, rows, side="right")
    changes = (np.diff(owners) == 0) & (cells[rows[1:]] != cells[rows[:-1]])
    if changes.any():
        before, here = rows[changes.argmax()], rows[changes.argmax() + 1]
        raise DbnavError(
            f"{path}:{column.index[here]}: input '{column.name}' changes from '{cells[before]}' to '{cells[here]}' "
            "within a sequence"
        )
    found = np.full(len(ends), "", object)
    found[owners] = cells[rows]
    return found.tolist()


def _weight_of_each(path: Path, column: "pd.Series", ends: list[int]) -> list[float]:
    """Each sequence's weight. It may be written in any or all of the sequence's rows."""
    cells, starts = column.to_numpy(), np.array([0, *ends[:-1]])
    by_sequence = column.groupby(np.repeat(np.arange(len(ends)), ends - starts))
    weights = by_sequence.transform("first").to_numpy()
    faults = {
        "must be a number of 0 or more": (cells < 0) | np.isinf(cells),
        "is empty in every row of this sequence": np.isnan(weights),
        "changes within a sequence, but it weighs the whole sequence": ~np.isnan(cells) & (cells != weights),
    }
    for cause, wrong in faults.items():
        if wrong.any():
            hint = f"To leave it out, use --ignore '{column.name}'."
            raise DbnavError(f"{path}:{column.index[wrong.argmax()]}: '{column.name}' {cause}. {hint}")
    return weights[starts].tolist()
