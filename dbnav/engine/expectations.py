"""The E step: expected statistics, from threads or from the processes or cluster that joblib is set to use."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from dbnav.compiler.plan import Request
from dbnav.compiler.planner import Planner
from dbnav.cpds import Categorical
from dbnav.engine.batches import Batch
from dbnav.engine.binding import Parameters
from dbnav.engine.evidence import Evidence
from dbnav.engine.inference import Job, attempt
from dbnav.engine.options import Options
from dbnav.engine.runs import Run
from dbnav.engine.scores import parameter_of
from dbnav.support.parallel import distributed, leaves_this_process

Sums = tuple[float, dict[str, Any]]


def expectations(job: Job, batches: Sequence[Batch], parameters: Parameters, names: Collection[str]) -> Sums:
    """The summed log-likelihood, and the expected statistics of those distributions `names` that the data reach."""
    work = partial(_of_batch, parameters, names)
    totals: list[float] = []
    sums: dict[str, Any] = {}

    def take(_: Batch, part: Sums) -> None:
        totals.append(part[0])
        for name, statistics in part[1].items():
            _add(sums, name, statistics)

    if len(batches) > 1 and leaves_this_process():
        send = partial(_elsewhere, work, job.planner, job.request(), job.options)
        with distributed(send, [(each.members, each.sequences, each.window) for each in batches]) as parts:
            for batch, part in zip(batches, parts, strict=True):
                take(batch, part)
    else:
        job.run(work, batches, take)
    return sum(totals), sums


def _of_batch(parameters: Parameters, names: Collection[str], batch: Batch, options: Options) -> Sums:
    scored = [factor for factor in batch.plan.by_kind["score"] if factor.owned and parameter_of(factor) in names]
    tables = [table for table in batch.binding.tables if table[0].owned and table[1] in names]
    run = Run(batch, [parameters], options, scored, counting=bool(tables))
    found: dict[str, Any] = {}
    for window, posteriors in run.backward("smooth", {}, scored):
        for factor in scored:
            name = parameter_of(factor)
            for statistics in window.statistics(factor, parameters[name], posteriors[factor]):
                _add(found, name, statistics)
    for factor, name, place in tables:
        table, rows, states = parameters[name], batch.binding.rows(factor), batch.binding.states(factor)
        assert isinstance(table, Categorical) and run.counts is not None
        _add(found, name, table.count(rows.ravel(), states.ravel(), run.counts[:, place].ravel()))
    return float(run.log_likelihoods.sum()), found


def _add(sums: dict[str, Any], name: str, statistics: Any) -> None:
    sums[name] = sums[name] + statistics if name in sums else statistics


def _elsewhere(
    work: Any,
    planner: Planner,
    request: Request,
    options: Options,
    part: tuple[list[int], list[Evidence], int],
) -> Sums:
    members, sequences, window = part
    batch = Batch(planner.plan(request, sequences[0].inputs), members, sequences, range(1), window)
    return attempt(work, batch, options)
