"""Random tiny models, and inference on them by listing every path. It shares no code with dbnav."""

import itertools
from dataclasses import dataclass, field

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import norm

MAX_PATHS = 20_000


def written(parent):
    name, lag = parent
    return "prev(" * lag + name + ")" * lag


def random_table(rng, shape, zeros):
    table = rng.dirichlet(np.ones(shape[-1]), shape[:-1])
    if zeros:
        table = np.where((rng.random(shape) < 0.35) & (table < table.max(axis=-1, keepdims=True)), 0, table)
    return table / table.sum(axis=-1, keepdims=True)


@dataclass
class Hidden:
    """`kind` is "table", "sum" (of the parents, wrapped round) or "switch" (the sum if the first parent is 0)."""

    size: int
    parents: list
    kind: str
    table: np.ndarray
    initial: np.ndarray

    @property
    def order(self):
        return max([lag for _, lag in self.parents], default=0)

    @property
    def now(self):
        return [parent for parent in self.parents if parent[1] == 0]


@dataclass
class Tiny:
    hidden: dict
    symbol_parents: list
    symbol_table: np.ndarray
    signal_parents: list
    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    signal_weight: float
    until: str | None
    frames: dict = field(default_factory=dict)
    observed: list = field(default_factory=list)
    """The nodes of `hidden` that are declared observed after all. They have any rule, and may have children."""

    def spec(self):
        nodes = {}
        for name, node in self.hidden.items():
            parents = [written(parent) for parent in node.parents]
            drawn = {"parents": parents, "table": node.table}
            summed = {"equals": f"({' + '.join(['1', *parents])}) % {node.size}"}
            switch = {"cases": [{"when": f"{parents[0]} == 0", **summed}, drawn]} if parents else drawn
            nodes[name] = {"states": node.size, **{"table": drawn, "sum": summed, "switch": switch}[node.kind]}
            nodes[name]["observed"] = name in self.observed
            if node.order:
                nodes[name]["initial"] = {"parents": [written(parent) for parent in node.now], "table": node.initial}
        nodes["symbol"] = {"states": 3, "observed": True, "parents": [n for n, _ in self.symbol_parents]}
        nodes["symbol"]["table"] = self.symbol_table
        nodes["signal"] = {"dim": 2, "observed": True, "parents": [n for n, _ in self.signal_parents]}
        nodes["signal"]["weight"] = self.signal_weight
        nodes["signal"]["gaussian"] = {"mixtures": 2, "weights": self.weights, "means": self.means}
        nodes["signal"]["gaussian"]["variances"] = self.variances
        return {"nodes": nodes, **({"until": f"{self.until} == 1"} if self.until else {})}

    @property
    def length(self):
        return len(self.frames["signal"])

    def paths(self, length):
        """Node -> (paths, length) states."""
        sizes = [node.size for node in self.hidden.values() for _ in range(length)]
        every = np.array(list(itertools.product(*map(range, sizes)))).reshape(-1, len(self.hidden), length)
        return {name: every[:, position] for position, name in enumerate(self.hidden)}

    def log_joint(self, paths, ends=True):
        """log p(path, data) for each path. Unless it `ends`, the sequence may or may not stop after the last frame."""
        count, length = next(iter(paths.values())).shape
        total = np.zeros(count)
        with np.errstate(divide="ignore"):
            for t in range(length):
                for name, node in self.hidden.items():
                    total += np.log(self.probability(name, node, paths, t))
                    if name in self.frames and self.frames[name][t] is not None:
                        total += np.log(paths[name][:, t] == self.frames[name][t])
                if self.frames["symbol"][t] is not None:
                    total += np.log(self.symbol_table[(*at(paths, self.symbol_parents, t), self.frames["symbol"][t])])
                total += self.signal_weight * logsumexp(self.components(t), axis=-1)[at(paths, self.signal_parents, t)]
                if self.until and (ends or t < length - 1):
                    total += np.log((paths[self.until][:, t] == 1) == (t == length - 1))
        return total

    def components(self, t):
        densities = norm.logpdf(self.frames["signal"][t], self.means, np.sqrt(self.variances))
        return np.log(self.weights) + np.nansum(densities, axis=-1)

    def probability(self, name, node, paths, t):
        own = paths[name][:, t]
        if t < node.order:
            return node.initial[(*at(paths, node.now, t), own)]
        values = at(paths, node.parents, t)
        return np.where(self.is_drawn(node, paths, t), node.table[(*values, own)], own == (1 + sum(values)) % node.size)

    def is_drawn(self, node, paths, t):
        if node.kind == "switch" and node.parents:
            return at(paths, node.parents, t)[0] != 0
        return node.kind != "sum"

    def posterior(self, length=None, ends=True):
        """The paths, their posterior probabilities, and the log-likelihood."""
        paths = self.paths(length or self.length)
        joint = self.log_joint(paths, ends)
        total = logsumexp(joint)
        return paths, np.exp(joint - total) if total > -np.inf else None, total

    def marginal(self, paths, posterior, name, t):
        return np.bincount(paths[name][:, t], posterior, self.hidden[name].size)

    def log_summed(self, paths, wanted):
        """log p(hidden path, data), summed over missing observations: for the path `wanted`, and for the best one."""
        names = [name for name in self.hidden if name not in self.observed]
        joint, count = self.log_joint(paths), len(next(iter(paths.values())))
        keys = np.hstack([np.zeros((count, 1), int), *(paths[name] for name in names)])
        distinct, which = np.unique(keys, axis=0, return_inverse=True)
        totals = np.full(len(distinct), -np.inf)
        np.logaddexp.at(totals, which.ravel(), joint)
        own = np.hstack([[0], *(wanted[name] for name in names)])
        return totals[(distinct == own).all(axis=1)][0], totals.max()


def at(paths, parents, t):
    return tuple(paths[name][:, t - lag] for name, lag in parents)


@st.composite
def tiny_models(draw, max_lag=2):
    """A model of up to four hidden nodes, with frames for it that have gaps and some labels."""
    rng = np.random.default_rng(draw(st.integers(0, 2**31)))
    sizes = {f"h{n}": draw(st.sampled_from([2, 2, 3])) for n in range(draw(st.integers(1, 4)))}
    zeros, hidden = draw(st.booleans()), {}

    def shape(parents, *own):
        return (*(sizes[name] for name, _ in parents), *own)

    def some(choices, most):
        return [choices[n] for n in rng.permutation(len(choices))[: draw(st.integers(0, most))]]

    for name, size in sizes.items():
        lags = [1, 1, 2][: 1 + max_lag] if draw(st.integers(0, 3)) == 0 else [1]
        parents = some([(other, 0) for other in hidden] + [(other, lag) for other in sizes for lag in set(lags)], 3)
        now = [parent for parent in parents if parent[1] == 0]
        kind = draw(st.sampled_from(["table", "table", "sum", "switch"]))
        tables = (random_table(rng, shape(each, size), zeros) for each in (parents, now))
        hidden[name] = Hidden(size, parents, kind, *tables)
    symbol, signal = some([(name, 0) for name in sizes], 2), some([(name, 0) for name in sizes], 2)
    tiny = Tiny(
        hidden,
        symbol,
        random_table(rng, shape(symbol, 3), False),
        signal,
        random_table(rng, shape(signal, 2), False),
        rng.normal(0, 2, shape(signal, 2, 2)),
        rng.uniform(0.3, 2, shape(signal, 2, 2)),
        draw(st.sampled_from([1.0, 1.0, 0.5])),
        draw(st.sampled_from([None, None, None, *sizes])),
    )
    length = draw(st.integers(1, min(6, int(np.log(MAX_PATHS) / np.log(np.prod(list(sizes.values())))))))
    tiny.frames["symbol"] = [None if rng.random() < 0.2 else int(rng.integers(3)) for _ in range(length)]
    tiny.frames["signal"] = np.where(rng.random((length, 2)) < 0.2, np.nan, rng.normal(0, 2, (length, 2)))
    for name in some(list(sizes), 1):
        tiny.frames[name] = [int(rng.integers(sizes[name])) if rng.random() < 0.3 else None for _ in range(length)]
    return tiny


@st.composite
def partly_observed_models(draw):
    """A tiny model in which some nodes with any rule, with or without children, are observed but often missing."""
    tiny, rng = draw(tiny_models()), np.random.default_rng(draw(st.integers(0, 2**31)))
    paths, posterior, _ = tiny.posterior()
    assume(posterior is not None)
    drawn, missing = rng.choice(len(posterior), p=posterior), draw(st.sampled_from([0, 0.5, 0.5, 1]))
    tiny.observed = [name for name in tiny.hidden if rng.random() < 0.5]
    for name in tiny.observed:
        tiny.frames[name] = [None if rng.random() < missing else int(state) for state in paths[name][drawn]]
    return tiny


def hmm(start, transitions, means, variances, **more):
    """The dictionary for an HMM with one Gaussian a state."""
    state = {"states": len(start), "parents": ["prev(state)"], "initial": {"table": start}, "table": transitions}
    gaussian = {"means": means, "variances": variances}
    return {"nodes": {"state": state, "x": {"observed": True, "parents": ["state"], "gaussian": gaussian}}, **more}


def chains(count, rng, zeros=False):
    """A line of binary chains with random tables. Each depends on itself and its neighbours, and is observed."""
    nodes = {}
    for n in range(count):
        parents = [f"prev(x{k})" for k in (n - 1, n, n + 1) if 0 <= k < count]
        nodes[f"x{n}"] = {"states": 2, "parents": parents, "initial": {"table": random_table(rng, (2,), False)}}
        nodes[f"x{n}"]["table"] = random_table(rng, (2,) * (len(parents) + 1), zeros)
        nodes[f"y{n}"] = {
            "states": 2,
            "observed": True,
            "parents": [f"x{n}"],
            "table": random_table(rng, (2, 2), False),
        }
    return {"nodes": nodes}


def observed(model, sample):
    """What a sample shows of the observed and given nodes."""
    return {name: sample[name] for name, node in model.graph.nodes.items() if node.observed or node.given}
