"""Ctrl-C in the middle of a kernel. Each call here would take minutes if it were left to run."""

import signal
import threading
import time

import numpy as np
import pytest
from oracle import chains, hmm

import dbnav


def sweeping(workers):
    model = dbnav.load(chains(30, np.random.default_rng(0)))
    frames, settings = [{"y0": np.zeros(3000)}] * 24, {"inference": "ff", "workers": workers}
    model.smooth({"y0": [0]}, **settings)
    return lambda: model.smooth(frames, sweeps=100_000, **settings)


def dense(workers):
    model = dbnav.load(hmm(np.full(500, 1 / 500), np.full((500, 500), 1 / 500), np.arange(500), np.ones(500)))
    model.score({"x": [0]})
    return lambda: model.score([{"x": np.zeros(1_000_000)}] * 2, workers=workers)


def many_gaussians(workers):
    numbers = {"mixtures": 10_000, "means": np.zeros((10_000, 50)), "variances": np.ones((10_000, 50))}
    model = dbnav.load({"nodes": {"x": {"dim": 50, "observed": True, "gaussian": numbers}}})
    frames = [{"x": np.zeros((300_000, 50))}] * 16
    return lambda: model.score(frames, workers=workers)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("job", [sweeping, dense, many_gaussians])
def test_ctrl_c_stops_a_kernel_and_its_threads(job, workers):
    call, threads = job(workers), threading.active_count()
    main = threading.main_thread().ident
    timer = threading.Timer(0.3, signal.pthread_kill, (main, signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    try:
        start = time.process_time()
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, before)
    assert time.process_time() - start < 2
    assert threading.active_count() == threads
