"""Work on several threads that Ctrl-C, or an error in any part of it, can stop."""

import os
import threading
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
    """The results of `work`, in the order of the items. Leaving the block stops whatever is still to do."""
    if min(threads, len(items)) < 2:
        yield map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    left = threading.Event()
    pool = ThreadPoolExecutor(min(threads, len(items)), initializer=setattr, initargs=(_worker, "left", left))
    try:
        yield pool.map(work, items)
    finally:
        left.set()
        pool.shutdown(cancel_futures=True)


def stop_if_asked() -> None:
    """Long kernels call this now and then. In the main thread the call itself lets Python raise KeyboardInterrupt."""
    if hasattr(_worker, "left") and _worker.left.is_set():
        raise Abandoned
