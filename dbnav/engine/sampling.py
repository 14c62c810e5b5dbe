"""Drawing sequences from a model. The nodes on which others depend go frame by frame, in `walking.pyx`; the rest are
drawn afterwards, for all frames at once."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from dbnav.cpds import Affine
from dbnav.engine.evidence import Evidence
from dbnav.engine.interface import Parameters
from dbnav.engine.walking import Drawer, walk
from dbnav.errors import DbnavError
from dbnav.language.assignment import Assignment, Case
from dbnav.language.declaration import MAX_MAGNITUDE
from dbnav.language.expressions import Var
from dbnav.language.graph import Graph, Node, Rule, unique

FIRST_FRAMES = 1024
"""With `until`, the length asked for is only a limit, so the array starts small and grows."""
MAX_VALUES = 1_000_000_000


def sample(
    graph: Graph, parameters: Parameters, given: Evidence, count: int, rng: np.random.Generator
) -> list[dict[str, np.ndarray]]:
    """`count` sequences of at most `given.length` frames, as state labels and (frames, dim) values."""
    sampler = _Sampler(graph, parameters, given, count, rng)
    return [sampler.sequence(number, length) for number, length in enumerate(sampler.draw_from(0))]


def continued(
    graph: Graph,
    parameters: Parameters,
    given: Evidence,
    last: Mapping[Var, np.ndarray],
    start: int,
    count: int,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Each node's (frames, count, dim) values from frame `start` on. `last` has those of the frames just before."""
    sampler = _Sampler(graph, parameters, given, count, rng)
    for (name, lag), values in last.items():
        if lag < start:
            sampler.values[start - 1 - lag, :, sampler.columns[name]] = values
    sampler.draw_from(start)
    return {name: sampler.values[start:, :, columns] for name, columns in sampler.columns.items()}


class _Sampler:
    """`values` is (frames, sequences, columns), with a state's index for a discrete node and, last, whether `until`
    holds. Methods work on the places (frames[i], sequences[i])."""

    def __init__(
        self, graph: Graph, parameters: Parameters, given: Evidence, count: int, rng: np.random.Generator
    ) -> None:
        self.inputs = {name: values[None] for name, values in given.inputs.items()}
        self.graph, self.parameters, self.given, self.rng = graph.sized(self.inputs), parameters, given, rng
        self.dims = {name: self._dim(node) for name, node in graph.nodes.items()}
        edges = [0, *accumulate(self.dims.values())]
        self.columns = {name: slice(*ends) for name, ends in zip(self.dims, pairwise(edges), strict=True)}
        self.values, self.count = np.zeros((0, 1, edges[-1] + 1)), count
        self.reserve(min(given.length, FIRST_FRAMES) if graph.until else given.length)

    def _dim(self, node: Node) -> int:
        if node.given:
            return self.given.values[node.name].shape[1]
        return 1 if node.states else self.parameters[node.rules[0].parameter or ""].dim or 1

    def reserve(self, frames: int) -> None:
        """Make `values` hold this many frames, with the given nodes filled in."""
        if frames * self.count * self.values.shape[2] > MAX_VALUES:
            raise DbnavError(
                f"{self.count:,} x {frames:,} frames would pass the limit of {MAX_VALUES:,} sampled values"
            )
        old, self.values = self.values, np.zeros((frames, self.count, self.values.shape[2]))
        self.values[: len(old)] = old
        for name in (name for name, node in self.graph.nodes.items() if node.given):
            self.values[..., self.columns[name]] = self.given.values[name][:frames, None]

    def draw_from(self, start: int) -> np.ndarray:
        """Draw every node from this frame on, and return the sequences' lengths."""
        graph = self.graph
        lengths = self.walk([node for name, node in graph.nodes.items() if name in graph.with_children], start)
        for name in graph.covariates:
            if not (np.abs(self.values[..., self.columns[name]]) <= MAX_MAGNITUDE).all():
                raise DbnavError(f"the samples of node '{name}' grow past {MAX_MAGNITUDE:g}: its `slopes` are unstable")
        frames, sequences = np.nonzero(np.arange(start, lengths.max())[:, None] < lengths)
        for name, node in graph.nodes.items():
            if not node.given and name not in graph.with_children:
                self.draw_everywhere(node, start + frames, sequences)
        return lengths

    def walk(self, nodes: list[Node], start: int) -> np.ndarray:
        """Draw the nodes up to the end of each sequence, and return the lengths."""
        nodes, limit, ending = [node for node in nodes if not node.given], self.given.length, []
        if self.graph.until:
            reads = self.places(self.graph.until.reads)
            ending = [
                Drawer(self.values.shape[2] - 1, 1, reads, [], self.ends, chooses=False, certain=True, stocked=True)
            ]
        first = [self.drawer(node, node.initial or node.rules) for node in nodes]
        later = [self.drawer(node, node.rules) for node in nodes]
        lengths = np.full(self.count, limit, dtype=np.intp)
        while start < lengths.max():
            if start == len(self.values):
                self.reserve(min(2 * start, limit))
            stop = min([len(self.values), *(node.order for node in nodes if node.order > start)])
            drawers = [(first if start < node.order else later)[n] for n, node in enumerate(nodes)]
            walk(drawers + ending, self.values, start, start := stop, lengths)
        return lengths

    def places(self, variables: Sequence[Var]) -> list[tuple[int, int]]:
        """The column and the lag of each of their dimensions."""
        return [(self.columns[name].start + k, lag) for name, lag in variables for k in range(self.dims[name])]

    def drawer(self, node: Node, rules: Sequence[Rule]) -> Drawer:
        """What `walk` needs in order to draw a node by these rules."""
        stocked = all(isinstance(self.parameters[rule.parameter or ""], Affine) for rule in rules if rule.covariates)
        covariates = self.places(unique(*(rule.covariates for rule in rules))) if stocked else []
        height = len(node.states) if covariates and node.states else self.dims[node.name]
        return Drawer(
            self.columns[node.name].start,
            height,
            self.places(unique(*(rule.reads for rule in rules))),
            covariates,
            partial(self.supply, node, rules, height, covariates),
            chooses=bool(covariates and node.states),
            certain=all(rule.equals for rule in rules),
            stocked=stocked,
        )

    def supply(
        self,
        node: Node,
        rules: Sequence[Rule],
        height: int,
        covariates: list[tuple[int, int]],
        frame: int,
        sequences: np.ndarray,
    ) -> np.ndarray:
        """Draws in the form that a `Drawer` takes."""
        frames, draws = np.full(len(sequences), frame), np.zeros((len(sequences), height, 1 + len(covariates)))
        for case in self.assignment(node, frames, sequences).cases(node.name, rules, len(frames)):
            rule, chosen = case.rule, case.positions
            if covariates and rule.covariates and isinstance(each := self.parameters[rule.parameter or ""], Affine):
                own = [0, *(1 + covariates.index(column) for column in self.places(rule.covariates))]
                draws[np.ix_(chosen, np.arange(height), np.array(own))] = each.sample_maps(case.rows(), self.rng)
            else:
                values = self.draw(case, frames[chosen], sequences[chosen])
                draws[chosen, :, 0] = values == np.arange(height) if covariates and node.states else values
        return draws

    def ends(self, frame: int, sequences: np.ndarray) -> np.ndarray:
        """Whether `until` holds, in the form that a `Drawer` takes."""
        assert self.graph.until is not None
        assignment = self.assignment_of(self.graph.until.reads, np.array(frame), sequences)
        return np.zeros((len(sequences), 1, 1)) + np.reshape(assignment.holds("", self.graph.until), (-1, 1, 1))

    def draw_everywhere(self, node: Node, frames: np.ndarray, sequences: np.ndarray) -> None:
        """Draw a node on which nothing depends, at all the places at once."""
        for case in self.assignment(node, frames, sequences).cases_in_frames(node, frames):
            place = frames[case.positions], sequences[case.positions]
            self.values[*place, self.columns[node.name]] = self.draw(case, *place)

    def draw(self, case: Case, frames: np.ndarray, sequences: np.ndarray) -> np.ndarray:
        """(places, dim) values, for the places at which one rule applies."""
        if case.rule.parameter is None:
            return case.states()[:, None]
        parents = [self.values[frames - lag, sequences, self.columns[name]] for name, lag in case.rule.covariates]
        covariates = np.hstack(parents) if parents else np.empty((len(frames), 0))
        return self.parameters[case.rule.parameter].sample(case.rows(), covariates, self.rng)

    def assignment(self, node: Node, frames: np.ndarray, sequences: np.ndarray) -> Assignment:
        """The discrete variables that a node's rules read."""
        return self.assignment_of(unique(*(rule.reads for rule in node.all_rules)), frames, sequences)

    def assignment_of(self, variables: Sequence[Var], frames: np.ndarray, sequences: np.ndarray) -> Assignment:
        """A variable that reaches back before frame 0 gets that frame's value, which no rule reads there."""
        columns = {
            var: self.values[np.maximum(frames - var.lag, 0), sequences, self.columns[var.name].start].astype(np.intp)
            for var in variables
        }
        return Assignment(self.graph, columns, self.inputs)

    def sequence(self, number: int, length: int) -> dict[str, np.ndarray]:
        """One finished sequence, as state labels and (frames, dim) values."""
        found = {}
        for name, node in self.graph.nodes.items():
            values = self.values[:length, number, self.columns[name]]
            found[name] = node.states.labels[values[:, 0].astype(np.intp)] if node.states else values.copy()
        return found
