"""Running independent tasks through joblib: on threads, or on the back end that `joblib.parallel_config` names."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from dbnav.errors import check_number

Result = TypeVar("Result")


def as_finished(tasks: Sequence[Callable[[], Result]], workers: int | None) -> Iterator[tuple[int, Result]]:
    """Each task's number and result, as soon as it is done. After an error, no further task is started."""
    run = joblib.Parallel(
        _jobs(workers), prefer="threads", return_as="generator_unordered", pre_dispatch="n_jobs", batch_size=1
    )
    # joblib limits BLAS in the processes that it starts, but not in threads: each would use every core.
    with threadpool_limits(1, "blas"):
        # Its Dask back end would put a task's arguments on one worker, to be lost with it. A partial has none.
        results = run(joblib.delayed(partial(_numbered, number, task))() for number, task in enumerate(tasks))
        try:
            for result in results:  # noqa: UP028 (`yield from` would close it before the warning is silenced)
                yield result
        except GeneratorExit:
            with warnings.catch_warnings(action="ignore"):  # "some tasks have been cancelled"
                results.close()
            raise


def in_order(work: Callable[[Any], Result], items: Sequence[Any], workers: int | None) -> list[Result]:
    """`work` on every item. The items go out in a few shares for each worker, since most take a millisecond."""
    if workers == 1 or len(items) < 2:
        return [work(item) for item in items]
    size = -(-len(items) // (8 * joblib.effective_n_jobs(_jobs(workers))))
    tasks = [partial(in_order, work, items[first : first + size], 1) for first in range(0, len(items), size)]
    done = dict(as_finished(tasks, workers))
    return [result for number in range(len(tasks)) for result in done[number]]


def threads_each(tasks: int, workers: int | None) -> int:
    """How many threads each of so many tasks may use. In another process it has one: the cores there are not ours."""
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    on_threads = getattr(backend, "uses_threads", False)
    return max(1, backend.effective_n_jobs(_jobs(workers)) // max(1, tasks)) if on_threads else 1


def _jobs(workers: int | None) -> int:
    """`workers`, or else the count that `joblib.parallel_config` gives, or else all."""
    check_number("workers", 1 if workers is None else workers, 1, 4096, whole=True)
    return workers or joblib.parallel.get_active_backend()[1] or -1


def _numbered(number: int, task: Callable[[], Result]) -> tuple[int, Result]:
    with joblib.parallel_config(backend="threading"):  # a task's own work stays on its worker
        return number, task()
