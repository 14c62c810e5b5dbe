import threading
import time
from functools import partial

import joblib
import numpy  # noqa: F401 (loads BLAS)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from dbnav.errors import DbnavError
from dbnav.speakers.workers import as_finished, in_order, threads_each


def test_results_keep_their_order_whichever_finishes_first():
    assert in_order(lambda n: time.sleep(0.05 * (n == 0)) or -n, range(40), 3) == [-n for n in range(40)]


def test_an_error_comes_out_as_it_is_and_no_further_task_starts():
    started = []

    def task(number):
        started.append(number)
        if number == 0:
            raise DbnavError("the first")
        time.sleep(0.05)

    with pytest.raises(DbnavError, match="the first"):
        list(as_finished([partial(task, number) for number in range(50)], 2))
    assert len(started) < 25


@pytest.mark.filterwarnings("error")
def test_leaving_early_is_quiet():
    results = as_finished([partial(time.sleep, 0.01)] * 20, 2)
    next(results)
    results.close()


def test_each_task_has_one_blas_thread_and_the_caller_gets_its_own_back():
    def blas_threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("this BLAS has no threads to set")
        assert dict(as_finished([blas_threads] * 2, 2)) == {0: {1}, 1: {1}}
        assert blas_threads() == {2}


def test_joblibs_own_settings_hold():
    with joblib.parallel_config(n_jobs=1):
        assert set(in_order(lambda _: threading.get_ident(), range(20), None)) == {threading.get_ident()}
    assert [threads_each(tasks, 8) for tasks in (0, 1, 3, 30)] == [8, 8, 2, 1]
    with joblib.parallel_config(backend="loky"):
        assert threads_each(1, 8) == 1
