"""The settings that every kind of inference takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypedDict

from dbnav.compiler.plan import BUDGET, PRODUCT_BUDGET, Clusters
from dbnav.errors import DbnavError, check_number, suggestion
from dbnav.language.building import read_clusters
from dbnav.language.graph import Graph
from dbnav.language.reading import read_python
from dbnav.support.parallel import cores

METHODS = ("auto", "exact", "ff", "sparse", "collapsing", "reference")
_RANGES = {
    "budget": (1, 2**31 - 1, True),
    "sweeps": (1, 100_000, True),
    "damping": (0, 0.999, False),
    "beam": (1e-3, math.inf, False),
    "max_error": (1e-9, 1, False),
    "workers": (1, 4096, True),
}


class Settings(TypedDict, total=False):
    """The keyword arguments of inference and training; docs/inference.md describes them."""

    inference: str
    clusters: Sequence[Sequence[str] | str] | None
    budget: int
    sweeps: int | None
    damping: float
    beam: float | None
    max_error: float
    workers: int | None


class Pruning(NamedTuple):
    """How one run of the sparse frontier prunes."""

    arcs: int | None = None
    """The most arcs a frame, if that is less than the budget allows."""
    seed: int | None = None
    """With a seed, some of the less likely states are drawn to stand for those that are dropped."""
    allowed: bool = True
    """If it is not allowed, a model that needs it is too large."""


@dataclass(slots=True)
class Options:
    """`Settings` as the engines take them."""

    inference: str = "auto"
    clusters: Clusters | None = None
    budget: int = BUDGET
    sweeps: int | None = None
    damping: float = 0.0
    beam: float | None = None
    max_error: float = 0.02
    workers: int | None = None
    product_budget: int = PRODUCT_BUDGET
    """The budget for full products of tables. The setting `budget` replaces both defaults."""
    pruning: Pruning = field(default_factory=Pruning)
    """No setting of users: `inference` "auto" and "sparse" choose it."""
    depth: int = 1
    """No setting of users: for how many frames the collapsing filter keeps modes apart. "auto" chooses it."""
    training: bool = False
    """No setting of users: the parameters are on their way, so a poor approximation is no reason to refuse."""

    @property
    def threads(self) -> int:
        return self.workers or cores()


def read_options(graph: Graph, settings: Mapping[str, Any]) -> Options:
    """A call's `Settings`, checked and with the defaults filled in."""
    for name in settings:
        if name not in (known := Settings.__annotations__):
            raise DbnavError(f"unknown setting '{name}'. {suggestion(name, known)}")
    options = Options(**{name: value for name, value in settings.items() if value is not None})
    if options.inference not in METHODS:
        raise DbnavError(f"unknown inference '{options.inference}'. {suggestion(str(options.inference), METHODS)}")
    for name, value in settings.items():
        if name in _RANGES and value is not None:
            check_number(name, value, *_RANGES[name])
    if settings.get("budget") is not None:
        options.product_budget = options.budget
    if options.clusters is None:
        return options
    return replace(options, clusters=read_clusters(read_python(options.clusters, "clusters"), graph))
