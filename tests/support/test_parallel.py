import operator
import os
import subprocess
import sys
import threading
import time
from importlib.machinery import EXTENSION_SUFFIXES

import joblib
import numpy  # noqa: F401 (loads BLAS)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from dbnav.errors import DbnavError
from dbnav.support.digests import code_digest
from dbnav.support.parallel import distributed, in_order, leaves_this_process, stop_if_asked, threads_each, when_done


def test_results_keep_their_order_whichever_finishes_first():
    assert in_order(lambda n: time.sleep(0.05 * (n == 0)) or -n, range(40), 3) == [-n for n in range(40)]


def test_a_result_is_taken_while_an_earlier_task_still_runs():
    second_is_taken, taken = threading.Event(), []

    def take(number, result):
        taken.append((number, result))
        second_is_taken.set()

    when_done(lambda item: item == "quick" or second_is_taken.wait(30), ["slow", "quick"], take, 2)
    assert taken == [(1, True), (0, True)]


def test_an_error_comes_out_as_it_is_and_no_further_task_starts():
    started, helper_is_past_the_first = [], threading.Event()

    def task(number):
        started.append(number)
        if number == 0:
            raise DbnavError("the first")
        if threading.current_thread() is threading.main_thread():
            helper_is_past_the_first.wait()  # and so its error is there to be found
            return
        helper_is_past_the_first.set()
        while True:
            stop_if_asked()
            time.sleep(0.001)

    with pytest.raises(DbnavError, match="the first"):
        when_done(task, range(50), lambda *_: None, 2)
    assert len(started) <= 3


# loky's own manager thread can lose a race with the cancelling of its tasks, which pytest reports as a UserWarning too.
@pytest.mark.filterwarnings("error::UserWarning", "default::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_work_goes_to_the_named_back_end_and_no_further(backend):
    with joblib.parallel_config(backend=backend, n_jobs=2):
        assert leaves_this_process() and threads_each(1, 8) == 1
        pid, nested, other = in_order(operator.call, [os.getpid, leaves_this_process, os.getpid])
        assert os.getpid() not in (pid, other) and not nested
        found = {}
        when_done(operator.neg, range(5), found.__setitem__, None)
        assert found == {number: -number for number in range(5)}
        with distributed(operator.neg, range(1, 20)) as results:
            assert next(results) == -1  # and leaving early is quiet


def test_threads_need_no_joblib():
    code = "import sys; from dbnav.support.parallel import *; print(in_order(abs, [-1, 2], 2), 'joblib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[1, 2] False"


def test_each_task_has_one_blas_thread_and_the_caller_gets_its_own_back():
    def blas_threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("this BLAS has no threads to set")
        assert in_order(operator.call, [blas_threads] * 2, 2) == [{1}, {1}]
        assert blas_threads() == {2}


def test_joblibs_own_settings_hold():
    with joblib.parallel_config(n_jobs=1):
        assert set(in_order(lambda _: threading.get_ident(), range(20), None)) == {threading.get_ident()}
    assert [threads_each(tasks, 8) for tasks in (0, 1, 3, 30)] == [8, 8, 2, 1]


def test_the_digest_of_code_sees_a_changed_kernel_in_a_wheel(tmp_path):
    for name, kernel in {"one": b"old", "same": b"old", "changed": b"new"}.items():
        (tmp_path / name / "engine").mkdir(parents=True)
        (tmp_path / name / "engine" / f"kernels{EXTENSION_SUFFIXES[0]}").write_bytes(kernel)
        (tmp_path / name / "model.pyc").write_text(name)
    assert code_digest(tmp_path / "one") == code_digest(tmp_path / "same") != code_digest(tmp_path / "changed")
