"""Parallel work that Ctrl-C, or an error in any part of it, can stop.

`side_by_side` always uses threads. `distributed`, `in_order` and `when_done` use the processes or the cluster that
`joblib.parallel_config` names, and threads if it names none. Only then is joblib imported, and then the work, its items
and its results must be fit for `pickle`.
"""

import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from dbnav.errors import check_number

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_WORKERS = 4096
SHARES_PER_WORKER = 8

_worker = threading.local()


class Abandoned(Exception):
    """Nobody is waiting for this thread's result any more."""


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def side_by_side(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Iterator[Iterator[Result]]:
    """The results of `work`, in the order of the items. Leaving the block stops whatever is still to do.

    The caller is one of the threads: waking it for each result would cost a tenth of the speed of two cores.
    """
    if min(threads, len(items)) < 2:
        yield map(work, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    left, pool = threading.Event(), ThreadPoolExecutor(threads - 1)
    futures = deque(Future[Result]() for _ in items)
    waiting = deque(zip(items, futures, strict=True))

    def do_next(caught: type[BaseException]) -> bool:
        try:
            item, future = waiting.popleft()
        except IndexError:
            return False
        try:
            future.set_result(work(item))
        except caught as error:
            future.set_exception(error)
        return True

    def assist() -> None:
        _worker.left = left
        while do_next(BaseException):
            pass

    def results() -> Iterator[Result]:
        while futures:
            if futures[0].done() or not do_next(Exception):
                yield futures.popleft().result()

    try:
        for _ in range(min(threads, len(items)) - 1):
            pool.submit(assist)
        yield results()
    finally:
        waiting.clear()
        left.set()
        pool.shutdown()


def stop_if_asked() -> None:
    """Long kernels call this now and then. In the main thread the call itself lets Python raise KeyboardInterrupt."""
    if hasattr(_worker, "left") and _worker.left.is_set():
        raise Abandoned


@contextmanager
def distributed(
    work: Callable[[Item], Result], items: Sequence[Item], workers: int | None = None
) -> Iterator[Iterator[Result]]:
    """The results of `work`, in the order of the items. Leaving the block stops whatever is still to do.

    `workers` is by default the count that `joblib.parallel_config` gives, or else all.
    """
    pool = _pool(workers)
    if pool.backend is None or len(items) < 2:
        with side_by_side(work, items, pool.size) as results:
            yield results
    else:
        with _through_joblib(work, items, pool, "generator") as results:
            yield results


def in_order(work: Callable[[Item], Result], items: Sequence[Item], workers: int | None = None) -> list[Result]:
    """The results of `work` on many small items, as a list. They go out in a few shares for each worker."""
    if workers == 1 or len(items) < 2:
        return _on_each(work, items)
    size = -(-len(items) // (SHARES_PER_WORKER * _pool(workers).size))
    shares = [items[first : first + size] for first in range(0, len(items), size)]
    with one_blas_thread(), distributed(partial(_on_each, work), shares, workers) as done:
        return [result for share in done for result in share]


def when_done(
    work: Callable[[Item], Result], items: Sequence[Item], take: Callable[[int, Result], None], workers: int | None
) -> None:
    """Call `take(number, result)` for each long task as soon as it is done, in this process and one call at a time."""
    pool, numbered, lock = _pool(workers), list(enumerate(items)), threading.Lock()

    def work_and_take(pair: tuple[int, Item]) -> None:
        number, result = _keeping_number(work, pair)
        with lock:
            take(number, result)

    with one_blas_thread():
        if pool.backend is None:
            with side_by_side(work_and_take, numbered, pool.size) as finished:
                list(finished)
        else:
            with _through_joblib(partial(_keeping_number, work), numbered, pool, "generator_unordered") as results:
                for number, result in results:
                    take(number, result)


def leaves_this_process() -> bool:
    """Whether `distributed` would send its work to other processes."""
    return _pool(None).backend is not None


def threads_each(tasks: int, workers: int | None) -> int:
    """How many threads each of so many tasks may use. In another process it has one: the cores there are not ours."""
    pool = _pool(workers)
    return max(1, pool.size // max(1, tasks)) if pool.backend is None else 1


class _Pool(NamedTuple):
    backend: Any
    """joblib's back end for other processes, or None for this one's threads."""
    size: int


def _pool(workers: int | None) -> _Pool:
    if workers is not None:
        check_number("workers", workers, 1, MOST_WORKERS, whole=True)
    joblib_parallel = sys.modules.get("joblib.parallel")  # whoever has named a back end has imported it
    if joblib_parallel is None or getattr(_worker, "is_sent_work", False):
        return _Pool(None, workers or cores())
    backend, jobs = joblib_parallel.get_active_backend(prefer="threads")
    if backend.nesting_level:  # This is one of joblib's workers, as in scikit-learn's searches.
        return _Pool(None, workers or cores())
    size = backend.effective_n_jobs(workers or jobs or -1)
    if size == 1 or getattr(backend, "uses_threads", False):
        return _Pool(None, size)
    return _Pool(backend, size)


@contextmanager
def _through_joblib(
    work: Callable[[Item], Result], items: Sequence[Item], pool: _Pool, return_as: str
) -> Iterator[Iterator[Result]]:
    import joblib

    # joblib's Dask back end would put a task's arguments on one worker, to be lost with it. A partial has none.
    tasks = (joblib.delayed(partial(_as_sent_work, work, item))() for item in items)
    if not pool.backend.supports_return_generator:
        yield iter(joblib.Parallel(pool.size, batch_size=1)(tasks))
        return
    results = joblib.Parallel(pool.size, return_as=return_as, pre_dispatch="n_jobs", batch_size=1)(tasks)
    try:
        yield results
    finally:
        with warnings.catch_warnings(action="ignore"):  # "some tasks have been cancelled"
            results.close()


def _as_sent_work(work: Callable[[Item], Result], item: Item) -> Result:
    """Whatever the work does in parallel stays on the worker that got it."""
    _worker.is_sent_work = True
    try:
        return work(item)
    finally:
        _worker.is_sent_work = False


def one_blas_thread() -> Any:
    """A context in which BLAS has one thread. Otherwise each of ours would use every core."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")


def _on_each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    results = []
    for item in items:
        stop_if_asked()
        results.append(work(item))
    return results


def _keeping_number(work: Callable[[Item], Result], pair: tuple[int, Item]) -> tuple[int, Result]:
    number, item = pair
    return number, work(item)
