import operator
import os

import pandas as pd
import pytest

from dbnav.errors import DbnavError
from dbnav.speakers.comparison import compare
from dbnav.speakers.protocol import Protocol
from dbnav.support.cluster import dask_cluster
from dbnav.support.parallel import in_order, when_done

distributed = pytest.importorskip("distributed")


def test_dask_gives_the_same_results_when_a_worker_is_lost(small_corpus, dbnav_command, tmp_path):
    protocol = Protocol(snrs_db=[0], constants={"mixtures": 1})
    expected = compare(small_corpus, ["chmm"], protocol).trials
    enrol = ["enroll", small_corpus.path, "--model", "audio-only", "--set", "mixtures=1", "--protocol", "paper"]
    assert dbnav_command(*enrol, "-o", tmp_path / "here.dbn")[0] == 0
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:

        def kill_the_first_worker(marker):
            if not marker.exists():
                marker.write_text(str(os.getpid()))
                os._exit(1)
            return os.getpid()

        with dask_cluster(cluster.scheduler_address):
            assert os.getpid() not in in_order(operator.call, [os.getpid] * 2)
            survivors = []
            when_done(kill_the_first_worker, [tmp_path / "lost"], lambda _, pid: survivors.append(pid), None)
            assert len(survivors) == 1 and survivors[0] != int((tmp_path / "lost").read_text())
            found = compare(small_corpus, ["chmm"], protocol).trials
        assert dbnav_command(*enrol, "-o", tmp_path / "there.dbn", "--scheduler", cluster.scheduler_address)[0] == 0
        cluster.scheduler.allowed_failures = 0
        with pytest.raises(DbnavError, match="every worker that tried"), dask_cluster(cluster.scheduler_address):
            when_done(os._exit, [1], print, None)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert (tmp_path / "there.dbn").read_bytes() == (tmp_path / "here.dbn").read_bytes()
