"""Each script has a process of its own: a threading layer is chosen once, and these faults end the process."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
import torch

from graphwright.kernels import threads
from graphwright.kernels.threads import cores

PREAMBLE = """
import numpy as np
from graphwright import NodeClassifier
from graphwright.readers.synthetic import planted_classes

graph = planted_classes(1500, 0.9, 0)  # enough for a kernel to have several blocks
recipe = {"architecture": {"leaves": 6, "aggregates": 1}, "training": {"epochs": 8}}

def fitted(jobs):
    models = NodeClassifier("gcn", jobs=jobs, settings={"epochs": 8}), NodeClassifier(architecture=recipe, jobs=jobs)
    return [model.fit(graph, "0.6/0.2/0.2") for model in models]

def answers(models):
    return np.stack([model.predict_proba(graph) for model in models])
"""


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stderr


def test_threads_fit_and_predict_at_once_under_the_layer_that_serves_one_at_a_time():
    script = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(3) as pool:
    first, *others = pool.map(fitted, [2, 2, 1])
    found = list(pool.map(answers, [first, first, first, *others]))
expected = answers(fitted(2))
assert all(np.array_equal(x, expected) for x in found)
"""
    run(PREAMBLE + script, NUMBA_THREADING_LAYER="workqueue")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_a_process_forked_after_a_fit_loads_predicts_and_fits_alike(tmp_path):
    script = """
import multiprocessing, os, torch
models = fitted(2)
folders = [os.path.join(os.environ["RUNS"], name) for name in "ab"]
for model, folder in zip(models, folders):
    model.save(folder)
expected = answers(models)
torch.set_num_threads(2)
torch.ones(10**6).sum()

def in_child():
    torch.ones(10**6).sum()  # as in loading a large network
    for again in (models, map(NodeClassifier.load, folders), fitted(2)):
        assert np.array_equal(answers(again), expected)

child = multiprocessing.get_context("fork").Process(target=in_child)
child.start()
child.join(300)
child.kill()
assert child.exitcode == 0, child.exitcode
"""
    run(PREAMBLE + script, RUNS=str(tmp_path))


@pytest.mark.skipif(sys.platform != "linux", reason="it watches GNU OpenMP, which names its threads when asked to")
def test_on_macos_no_openmp_thread_is_started():
    script = """
import sys, tempfile
import numba, torch
import graphwright.base.machine
sys.platform = "darwin"
import graphwright.kernels.threads
sys.platform = "linux"
"""
    after = """
with tempfile.TemporaryDirectory() as folder:
    fitted(2)[1].save(folder)
    answers([NodeClassifier.load(folder)])
assert numba.threading_layer() != "omp"
"""
    watching = {"OMP_DISPLAY_AFFINITY": "true", "OMP_AFFINITY_FORMAT": "a team of %N"}
    command = [sys.executable, "-c", script + PREAMBLE + after]
    done = subprocess.run(command, env=os.environ | watching, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0 and "a team of 2" not in done.stderr, done.stderr


def test_overlapping_runs_leave_torch_as_they_found_it(monkeypatch):
    monkeypatch.setattr(threads, "_torch_threads", {})  # as outside the fixture's `cores`
    torch.set_num_threads(3)
    first_is_in, second_is_in, first_is_out = (threading.Event() for _ in range(3))

    def first():
        with cores(1):
            first_is_in.set()
            second_is_in.wait()
        first_is_out.set()

    def second():
        first_is_in.wait()
        with cores(1):
            second_is_in.set()
            first_is_out.wait()
            return torch.get_num_threads()

    with ThreadPoolExecutor(2) as pool:
        pool.submit(first)
        assert pool.submit(second).result() == 1
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == 3


@pytest.mark.parametrize("asked", [None, 2])
def test_a_container_s_quota_limits_the_cores(asked, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("NUMBA_NUM_THREADS")
        patch.setattr("joblib.cpu_count", lambda: 1)
        with cores(asked):
            assert numba.get_num_threads() == threads.openmp_threads() == 1
    with cores(asked):
        assert numba.get_num_threads() == 2
