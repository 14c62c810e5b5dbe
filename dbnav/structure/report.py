"""What a structure search found, and how firmly."""

import os
from typing import TYPE_CHECKING

import numpy as np
import yaml

from dbnav.errors import check_number
from dbnav.model import Model
from dbnav.structure import arrows
from dbnav.structure.climbing import Climber
from dbnav.structure.columns import Columns
from dbnav.structure.space import Space
from dbnav.structure.trials import Trials
from dbnav.support.files import atomic_path

if TYPE_CHECKING:
    import pandas as pd


class Structure:
    """The trained `model` that a search ended with, and the model that it had as its `start`."""

    def __init__(
        self, model: Model, start: Model, space: Space, graph: np.ndarray, columns: Columns, trials: Trials | None
    ) -> None:
        self.model, self.start = model, start
        self._space, self._graph, self._columns, self._trials = space, graph, columns, trials

    def arrows(self, bootstrap: int = 0, seed: int | None = 0) -> "pd.DataFrame":
        """A row for each arrow that was `added`, `kept` or `removed`, among those that could change.

        `gain` is how many nats the score is higher with the arrow than without it, all else being as found. With a
        number of `bootstrap` samples, that column is the share of them in which a new search has the arrow.
        """
        import pandas as pd

        check_number("bootstrap", bootstrap, 0, 100_000, whole=True)
        space, found = self._space, self._graph
        written = space.array({name: arrows.written_parents(self.start.graph, name) for name in space.editable})
        pairs = np.argwhere(found | written)
        changes = np.select([found & written, found], ["kept", "added"], "removed")
        table = pd.DataFrame(
            {
                "parent": [str(space.variables[variable]) for _, variable in pairs],
                "child": [space.names[child] for child, _ in pairs],
                "change": changes[*pairs.T],
                "gain": self._gains(pairs),
            }
        )
        if bootstrap:
            table["bootstrap"] = self._bootstrap(bootstrap, np.random.default_rng(seed))[*pairs.T]
        return table

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write a model file with the arrows that were found. The nodes whose parents changed say `learn`."""
        document = self.model.graph.document.plain()
        text = yaml.dump(document, Dumper=_Typist, sort_keys=False, allow_unicode=True, width=120)
        with atomic_path(path) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def _gains(self, pairs: np.ndarray) -> list[float]:
        """An arrow at a hidden node is judged by training without it, since filled-in data would overrate it."""
        families, gains = self._space.families(self._columns, self._columns.weights), []
        for child, variable in pairs.tolist():
            parents = frozenset(np.flatnonzero(self._graph[child]).tolist())
            if self._trials and variable in parents and self._trials.touching_hidden()[child, variable]:
                without = self._graph.copy()
                without[child, variable] = False
                gains.append(self._trials.trial(self._graph).score - self._trials.trial(without).score)
            else:
                gains.append(families[child].score(parents | {variable}) - families[child].score(parents - {variable}))
        return gains

    def _bootstrap(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """For each arrow, the share of the samples whose search has it."""
        space, total = self._space, np.zeros(self._graph.shape)
        for _ in range(count):
            families = space.families(self._columns, self._columns.resampled_weights(rng))
            total += Climber(space, families, space.start).climb()
        return total / count


class _Typist(yaml.SafeDumper):
    """Writes as people type models: a key to a line, and lists in brackets unless they hold mappings."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def listed(self, items: list[object]) -> yaml.Node:
        inline = not any(isinstance(item, dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=inline)


_Typist.add_representer(list, _Typist.listed)
