"""A fit as an applied paper reports it: its likelihood, and each estimate with its standard error."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dbnav.cpds import Distribution
from dbnav.language.graph import Graph


class Estimate(NamedTuple):
    """One number of `model.parameters[distribution][array]`."""

    distribution: str
    array: str
    given: str
    """The states of the parents that pick its row; empty if it serves all rows."""
    entry: str
    """Its place in the row, such as a state's name; empty if the row has one number."""
    value: float
    standard_error: float
    """0 if the number is fixed, and NaN if the data do not determine it."""


@dataclass(frozen=True, repr=False)
class Summary:
    """`print` shows it. `pandas.DataFrame(summary.estimates)` is its table."""

    name: str
    sequences: float
    frames: float
    """Both count a sequence as many times as its weight says."""
    log_likelihood: float
    free_parameters: int
    stopped: str | None
    """As in `model.history`."""
    estimates: tuple[Estimate, ...]

    @property
    def aic(self) -> float:
        return aic(self.log_likelihood, self.free_parameters)

    @property
    def bic(self) -> float:
        return bic(self.log_likelihood, self.free_parameters, self.frames)

    def __repr__(self) -> str:
        training = {None: "not trained", "converged": "training converged"}.get(
            self.stopped, "training did not converge"
        )
        sequences = "1 sequence" if self.sequences == 1 else f"{self.sequences:,.10g} sequences"
        lines = [
            f"{self.name}: {self.frames:,.10g} frames in {sequences}; {training}",
            f"Log-likelihood {self.log_likelihood:.4f}, {self.free_parameters:,} free parameters, "
            f"AIC {self.aic:.2f}, BIC {self.bic:.2f}",
            "",
            *_aligned([("distribution", "array", "given", "entry", "estimate", "std. error"), *self._rows()]),
        ]
        if any(math.isnan(each.standard_error) for each in self.estimates):
            lines += ["", "A dash marks a number that lies on a boundary, or that the data do not determine."]
        return "\n".join(lines)

    def _rows(self) -> Iterator[tuple[str, ...]]:
        """A name is printed only where it, or one to its left, changes."""
        before: tuple[str, ...] = ("", "", "")
        for each in self.estimates:
            names = each.distribution, each.array, each.given
            shown = [name if names[: place + 1] != before[: place + 1] else "" for place, name in enumerate(names)]
            yield (*shown, each.entry, f"{each.value:.5g}", _error_text(each.standard_error))
            before = names


def aic(log_likelihood: float, free_parameters: int) -> float:
    return 2 * free_parameters - 2 * log_likelihood


def bic(log_likelihood: float, free_parameters: int, frames: float) -> float:
    return free_parameters * math.log(frames) - 2 * log_likelihood


def as_count(total: float) -> float:
    """A sum of weights, as an `int` if it is whole."""
    return int(total) if total.is_integer() else total


def _error_text(error: float) -> str:
    if math.isnan(error):
        return "-"
    return f"{error:.4g}" if error else "fixed"


def _aligned(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<<<<>>"
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)) for row in rows
    ]


def estimates(
    graph: Graph, distributions: Mapping[str, Distribution], errors: Mapping[str, Mapping[str, np.ndarray]]
) -> tuple[Estimate, ...]:
    """Each number once, named parameters first. Those that only follow from others are left out."""
    found = []
    for name in sorted(distributions, key=lambda name: bool(graph.users[name])):
        each = distributions[name]
        for key in each.parameter_names():
            if key in each.axes and key not in each.declaration.formulas and each.domain(key) is not None:
                found += _of_array(graph, each, key, errors[name][key])
    return tuple(found)


def _of_array(graph: Graph, each: Distribution, key: str, errors: np.ndarray) -> list[Estimate]:
    declared, axes, equal = each.declaration, each.axes[key], each.equal_axes(key)
    array = each.arrays[key]
    errors, found = errors.reshape(array.shape), []
    for index in np.ndindex(array.shape):
        repeats = any(index[axis] for axis in equal) or (axes[-2:] == ("dim", "dim") and index[-1] > index[-2])
        if repeats:
            continue
        given = declared.describe_row(index[0]) if each.by_row(key) and 0 not in equal else ""
        labels = [
            _label(graph, each, axis, place)
            for number, (axis, place) in enumerate(zip(axes, index, strict=True))
            if axis != "rows" and number not in equal and (array.shape[number] > 1 or axis == "covariates")
        ]
        found.append(Estimate(declared.name, key, given, ", ".join(labels), float(array[index]), float(errors[index])))
    return found


def _label(graph: Graph, each: Distribution, axis: str, place: int) -> str:
    declared = each.declaration
    if axis == "states" and declared.states:
        return str(declared.states.labels[place])
    if axis == "components":
        return f"component {place}"
    if axis == "covariates":
        _, rule = graph.users[declared.name][0]
        dims = {var: graph.nodes[var.name].dim or 1 for var in rule.covariates}
        return [f"{var}[{k}]" if dim > 1 else str(var) for var, dim in dims.items() for k in range(dim)][place]
    return f"[{place}]"
