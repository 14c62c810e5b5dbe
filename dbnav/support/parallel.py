"""Work on several threads that Ctrl-C, or an error in any part of it, can stop."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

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
