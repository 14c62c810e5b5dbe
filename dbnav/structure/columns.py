"""The data of a search, as a table with a row for each frame and a column for each node at each lag."""

from collections.abc import Mapping, Sequence

import numpy as np

from dbnav.cpds.moments import standardised
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph

Values = Mapping[str, np.ndarray]
"""One sequence, as `Evidence.values` holds it."""

MOST_BLOCK_FRAMES = 100


class Columns:
    """Only the frames that have a past of `history` frames are rows, so that all families are judged on the same ones.

    Variable v is node v % len(names), v // len(names) frames ago.
    """

    def __init__(self, graph: Graph, draws: Sequence[Sequence[Values]], history: int) -> None:
        """Each of the `draws` is all the sequences, with their own guesses of the values that the data lack."""
        self.names = list(graph.nodes)
        self.variables = [Var(name, lag) for lag in range(history + 1) for name in self.names]
        sequences = [sequence for draw in draws for sequence in draw]
        lengths = np.array([len(next(iter(sequence.values()))) for sequence in sequences])
        within = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        frames = np.flatnonzero(within >= history)
        self.draws = len(draws)
        self.weights = np.full(len(frames), 1 / len(draws))
        self.discrete = np.zeros((len(self.variables) + 1, len(frames)), dtype=np.intc)
        """Each discrete variable's states. The last column is all 0, and stands for no variable."""
        self.sizes = np.ones(len(self.variables) + 1, dtype=np.intc)
        self.continuous: dict[int, np.ndarray] = {}
        """Each continuous variable's (frames, dim) values, standardised."""
        self.complete = np.zeros(len(self.variables), dtype=bool)
        """Whether a variable has a value in every row."""
        for number, name in enumerate(self.names):
            states = graph.nodes[name].states
            if not all(name in sequence for sequence in sequences) or (states and states.length_of):
                continue
            values = np.concatenate([sequence[name] for sequence in sequences])
            is_complete = not np.isnan(values).any()
            for lag in range(history + 1):
                v = lag * len(self.names) + number
                self.complete[v] = is_complete
                if states is None:
                    self.continuous[v] = standardised(values)[frames - lag]
                elif is_complete:
                    self.discrete[v], self.sizes[v] = values[frames - lag, 0], len(states)

    def resampled_weights(self, rng: np.random.Generator) -> np.ndarray:
        """The weights of a bootstrap sample. Frames are drawn in blocks, since neighbours are alike."""
        frames = len(self.weights) // self.draws
        blocks = np.arange(frames) // min(MOST_BLOCK_FRAMES, max(1, round(frames**0.5)))
        count = blocks[-1] + 1
        return self.weights * np.tile(rng.multinomial(count, np.full(count, 1 / count))[blocks], self.draws)
