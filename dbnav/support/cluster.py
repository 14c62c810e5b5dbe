"""Sending joblib's tasks to a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import joblib

from dbnav.errors import DbnavError

CONNECT_TIMEOUT_S, WORKERS_TIMEOUT_S = 10, 60


@contextmanager
def dask_cluster(address: str | None) -> Iterator[None]:
    """Inside the block, tasks and EM statistics run on the cluster whose scheduler has this address, if any."""
    if address is None:
        yield
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise DbnavError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise DbnavError(f"{address}: no Dask scheduler answers there: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKERS_TIMEOUT_S)
        except TimeoutError:
            raise DbnavError(f"{address}: the Dask scheduler has no workers") from None
        try:
            with joblib.parallel_config(backend=_Backend(client), n_jobs=-1):
                yield
        except KilledWorker:
            raise DbnavError(f"{address}: every worker that tried one task died, perhaps for lack of memory") from None
        except CancelledError:
            raise DbnavError(f"{address}: the Dask scheduler was lost, or it cancelled the work") from None


class _Backend(joblib.parallel.ParallelBackendBase):
    """joblib's own back end for Dask waits for ever once the scheduler gives up on a task that kills its workers."""

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__(nesting_level=0)
        self.client, self.running = client, set[Any]()

    def effective_n_jobs(self, n_jobs: int) -> int:
        """With a count of 1, joblib would run everything here."""
        return max(2, sum(self.client.nthreads().values()))

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Any:
        """The task travels with its arguments, so the scheduler can give it to another worker if one is lost."""
        self.running.add(future := self.client.submit(func, pure=False))
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        self.running.discard(future)
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        if self.client.status == "running":
            self.client.cancel(list(self.running))
        self.running.clear()
