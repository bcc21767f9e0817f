"""Trials on a real Dask scheduler, with workers in processes of their own."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
from builders import small_graph

from graphwright import InputError, NodeClassifier

pytestmark = [
    pytest.mark.network,
    pytest.mark.skipif(not os.environ.get("GRAPHWRIGHT_LOOPBACK_ONLY"), reason="starts Dask; run make test-network"),
]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster():
    """A scheduler's client, and a function that starts a worker."""
    from distributed import Client, LocalCluster

    workers = []

    def start_worker():
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, *LOOPBACK]
        workers.append(subprocess.Popen([*command, "--nthreads", "1", "--no-nanny"], stderr=subprocess.DEVNULL))
        return workers[-1]

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as scheduler:
        with Client(scheduler) as client:
            yield client, start_worker
        for worker in workers:
            worker.kill()
            worker.wait()


def fit(trials, progress=None, **options):
    return NodeClassifier(jobs=1, settings={"trials": trials}, **options).fit(small_graph(), progress=progress)


def test_workers_come_and_go_and_no_finished_trial_is_lost(cluster):
    client, start_worker = cluster
    alone, without_workers = fit(5), fit(5, cluster=client)
    assert "ran on this machine" in without_workers.result_["notes"][0]

    first, _ = start_worker(), start_worker()
    client.wait_for_workers(2, timeout=120)
    remote = fit(5, cluster=client.scheduler.address)
    assert remote.result_["notes"] == []
    for model in (without_workers, remote):
        assert np.array_equal(model.predict_proba(small_graph()), alone.predict_proba(small_graph()))

    def kill_one(step, done):
        if done > 0.25 and first.poll() is None:
            first.kill()

    board = fit(16, kill_one, cluster=client).leaderboard()
    assert first.poll() is not None and len(board) == 16 and board["score"].isna().sum() <= 1
    assert set(board.query("score.isna()")["status"]) <= {"lost"}
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert len(plugins) == 1 and not any("graphwright" in name for names in plugins.values() for name in names)


def test_a_worker_that_is_busy_with_other_work_cannot_hold_a_run(cluster):
    client, start_worker = cluster
    start_worker()
    client.wait_for_workers(1, timeout=120)
    other_work = client.submit(time.sleep, 3600)
    result = NodeClassifier(time_limit=2, jobs=1, cluster=client).fit(small_graph()).result_
    assert result["trials"] == 1 and not result["refitted"] and not other_work.done()


def test_an_address_where_nothing_answers_is_named():
    with pytest.raises(InputError, match=r"no Dask scheduler answers at tcp://127\.0\.0\.1:9"):
        fit(1, cluster="tcp://127.0.0.1:9")
