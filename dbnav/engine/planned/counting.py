"""The E step for one batch."""

from collections.abc import Collection
from typing import Any

import numpy as np

from dbnav.engine.planned.marginals import Posteriors
from dbnav.engine.planned.runs import Run
from dbnav.engine.planned.scores import Window


def count_batch(
    names: Collection[str], weights: np.ndarray | None, run: Run
) -> list[tuple[np.ndarray, dict[str, Any]]]:
    """For each of the run's sets of parameters: its sequences' log-likelihoods, and the statistics of `names`.

    `weights` has one for each sequence of the whole call.
    """
    batch, sets = run.batch, run.sets
    found: list[dict[str, Any]] = [{} for _ in sets]
    own_weights = np.ones(len(batch.members)) if weights is None else np.asarray(weights, dtype=float)[batch.members]

    def learn(window: Window, posteriors: Posteriors) -> None:
        for factor, all_sets in posteriors.items():
            for parameters, own, sums in zip(sets, all_sets.reshape(len(sets), window.size, -1), found, strict=True):
                if weights is not None:
                    own *= own_weights.repeat(np.diff(window.bounds))[:, None]
                for member, statistics in window.statistics(factor, parameters, names, own):
                    assert member.parameter is not None
                    add_statistics(sums, member.parameter, statistics)

    scored = [
        factor for factor in batch.plan.by_kind["score"] if any(each.parameter in names for each in factor.members)
    ]
    counts = run.count(scored, learn, own_weights.repeat(len(sets)))
    for parameters, own, sums in zip(sets, counts.reshape(len(sets), batch.binding.count, -1), found, strict=True):
        for use in batch.binding.tables:
            if use.name in names:
                add_statistics(sums, use.name, batch.binding.statistics(use, parameters, own))
    return list(zip(run.log_likelihoods.reshape(-1, len(sets)).T, found, strict=True))


def add_statistics(sums: dict[str, Any], name: str, statistics: Any) -> None:
    """Add to a distribution's statistics, or start them."""
    sums[name] = sums[name] + statistics if name in sums else statistics
