"""Trials on a real Dask scheduler, with workers in processes of their own."""

import gc
import os
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from builders import small_graph, task_of
from task_graphs import numbers_graph, sets_graph

from graphwright import InputError, NodeClassifier, NodeRegressor
from graphwright.nn.architecture import Architecture, Layer
from graphwright.search.jobs import Job
from graphwright.search.trial import Trial
from graphwright.training.config import TrainConfig
from graphwright.training.loop import Budget
from graphwright.training.task import Task

pytestmark = [
    pytest.mark.network,
    pytest.mark.skipif(not os.environ.get("GRAPHWRIGHT_LOOPBACK_ONLY"), reason="starts Dask; run make test-network"),
]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
JOB = Job(Trial("test", 1, Architecture((Layer("gcn"),), width=8), TrainConfig(epochs=2)), seed=0)
ENDLESS = replace(JOB, trial=replace(JOB.trial, training=TrainConfig(epochs=10**6, patience=10**6)))


@pytest.fixture
def cluster():
    """A scheduler's client, and a function that starts a worker."""
    from distributed import Client, LocalCluster

    workers = []

    def start_worker(*flags, first_on_path=None):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, *LOOPBACK]
        command += ["--nthreads", "1", "--no-nanny", *flags]
        path = os.pathsep.join(map(str, filter(None, [first_on_path, os.environ.get("PYTHONPATH")])))
        workers.append(subprocess.Popen(command, stderr=subprocess.DEVNULL, env={**os.environ, "PYTHONPATH": path}))
        return workers[-1]

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as scheduler:
        with Client(scheduler) as client:
            yield client, start_worker
        for worker in workers:
            worker.kill()
            worker.wait()


def fit(trials, progress=None, **options):
    return NodeClassifier(jobs=1, settings={"trials": trials}, **options).fit(small_graph(), progress=progress)


def executor_on(client, notes):
    from graphwright.search.executors.cluster import Cluster

    return closing(Cluster(task_of(small_graph()), client, 1, False, notes))


def until(condition):
    """Return the condition's first true value. Dask acts on a message some time after it is sent."""
    end = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < end
        time.sleep(0.1)
    return value


def outcome(executor, job):
    executor.submit(job)
    return until(executor.collect)[0].trial


def is_training(client):
    return any(client.processing().values()) and graphs_held(client)


def graphs_held(client):
    """Count the tasks in the workers' memory, wherever they are kept."""

    def count():
        gc.collect()
        return sum(type(x) is Task for x in gc.get_objects())

    return sum(client.run(count).values())


def is_clean(client):
    scheduler = client.cluster.scheduler
    on_workers = client.run(lambda dask_worker: len(dask_worker.state.tasks) + len(dask_worker.state.actors))
    plugins = [name for name in scheduler.worker_plugins if "graphwright" in name]
    return not (scheduler.tasks or plugins or any(on_workers.values()) or graphs_held(client))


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
    until(lambda: is_clean(client))


def test_a_worker_of_another_version_is_left_out_if_it_is_late_and_refused_if_it_is_there(cluster, tmp_path):
    client, start_worker = cluster
    (tmp_path / "graphwright-0.0.1.dist-info").mkdir()
    (tmp_path / "graphwright-0.0.1.dist-info" / "METADATA").write_text("Name: graphwright\nVersion: 0.0.1\n")
    notes = []
    with executor_on(client, notes) as executor:
        start_worker(first_on_path=tmp_path)
        client.wait_for_workers(1, timeout=120)
        assert outcome(executor, JOB).status == "done"
        assert "has Graphwright 0.0.1, not" in notes[0] and "ran on this machine" in notes[1]
        assert is_clean(client)
    with pytest.raises(InputError, match=r"has Graphwright 0\.0\.1, not .*\nInstall this version"):
        fit(1, cluster=client)


def test_a_graph_travels_in_pieces_and_again_to_a_worker_that_restarts(cluster, monkeypatch):
    client, start_worker = cluster
    monkeypatch.setattr("graphwright.search.executors.cluster._PIECE", 2000)
    scheduler, sizes = client.cluster.scheduler, []
    broadcast = scheduler.broadcast

    async def measured(msg, **options):
        sizes.append(sum(len(part) for part in msg.values() if isinstance(part, bytes)))
        return await broadcast(msg=msg, **options)

    monkeypatch.setattr(scheduler, "broadcast", measured)
    monkeypatch.setitem(scheduler.handlers, "broadcast", measured)
    first, notes = start_worker("--worker-port", "9100"), []
    client.wait_for_workers(1, timeout=120)
    with executor_on(client, notes) as executor:
        here, there = outcome(executor, replace(JOB, budget=Budget(needed=True))), outcome(executor, JOB)
        assert there.validation_score == here.validation_score and notes == []
        assert max(sizes) < 2500 < small_graph().features.size * 4 < sum(sizes)

        first.kill()
        until(lambda: not client.nthreads())
        start_worker("--worker-port", "9100")
        client.wait_for_workers(1, timeout=120)
        lost, again = (outcome(executor, JOB) for _ in range(2))
        assert lost.status == "lost" and again.validation_score == here.validation_score
        assert graphs_held(client) == 1 and notes == []


def test_nothing_stays_on_the_cluster_after_an_error_a_ctrl_c_or_a_kill(cluster):
    client, start_worker = cluster
    start_worker()
    client.wait_for_workers(1, timeout=120)
    for error in (ZeroDivisionError, KeyboardInterrupt):
        with pytest.raises(error), executor_on(client, []) as executor:
            executor.submit(ENDLESS)
            until(lambda: is_training(client))
            raise error
        until(lambda: is_clean(client))

    script = (
        "import sys; from graphwright import NodeClassifier; from graphwright.readers.synthetic import planted_classes;"
        "NodeClassifier(time_limit=600, jobs=1, cluster=sys.argv[1]).fit(planted_classes(120, 0.9, 0, 0))"
    )
    with subprocess.Popen([sys.executable, "-c", script, client.scheduler.address]) as run:
        try:
            until(lambda: any(client.run(lambda dask_worker: len(dask_worker.state.actors)).values()))
        finally:
            run.kill()
    until(lambda: is_clean(client))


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


def test_numbers_and_sets_give_the_same_model_on_a_cluster(cluster):
    client, start_worker = cluster
    start_worker()
    for kind, graph in ((NodeRegressor, numbers_graph()), (NodeClassifier, sets_graph())):
        here, there = (kind(jobs=1, settings={"trials": 8}, cluster=x).fit(graph, 0) for x in (None, client))
        assert there.result_["scores"]["test"] == pytest.approx(here.result_["scores"]["test"])
