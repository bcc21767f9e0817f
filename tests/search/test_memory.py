import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from builders import QUICK, QUICK_FEDERATION, small_graph

from graphwright import FederatedClassifier, InputError, NodeClassifier
from graphwright.base.memory import check_room, memory_limited, rounded_up
from graphwright.base.records import from_json
from graphwright.search import memory
from graphwright.search.options import Options
from graphwright.search.store import TrialStore
from graphwright.training.batching import Batching
from graphwright.training.task import Task


@pytest.fixture
def samples(monkeypatch):
    """Count memory from zero, and collect the size of every mini-batch's sample."""
    monkeypatch.setattr(memory, "_SLACK", 0)
    monkeypatch.setattr(memory, "_SMALLEST_SAMPLE", 100)
    monkeypatch.setattr("psutil.Process.memory_info", lambda self: SimpleNamespace(rss=0))
    sizes, view = [], Batching.view

    def counted(*arguments):
        sizes.append(len((made := view(*arguments)).nodes))
        return made

    monkeypatch.setattr(Batching, "view", counted)
    return sizes


@pytest.mark.parametrize(("typed", "size"), [(8, 2**33), ("0.5", 2**29), ("500MB", 5e8), ("2 GiB", 2**31)])
def test_a_limit_is_read_as_people_write_it(typed, size):
    assert from_json(Options, {"memory_limit": typed}, "it").memory_limit == size


def test_a_job_that_cannot_fit_is_refused_with_its_estimate(tmp_path):
    with pytest.raises(InputError, match=r"needs about \d+\.\d GiB.*limit is 0\.1 GiB.*\n.*--memory-limit"):
        NodeClassifier(memory_limit=0.1).fit(small_graph(), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.fixture
def garbage(monkeypatch):
    """Count 9 GiB as in use until the garbage collector frees a cycle, as it does an earlier run's."""
    gc.disable()
    cycle = [np.zeros(1)]
    cycle.append(cycle)
    array = weakref.ref(cycle[0])
    del cycle
    monkeypatch.setattr(
        "psutil.Process.memory_info", lambda self: SimpleNamespace(rss=9 * 2**30 * (array() is not None))
    )
    yield array
    gc.enable()


def test_an_earlier_runs_garbage_does_not_refuse_a_step(garbage):
    with memory_limited(10 * 2**30):
        check_room(2**20, "a small step")
        assert garbage() is not None  # there is room, so no time goes on collecting
        check_room(2 * 2**30, "a large step")
    assert garbage() is None


@pytest.mark.parametrize("limit", [4, 12])
def test_an_earlier_runs_garbage_takes_no_memory_from_a_fit(garbage, limit):
    NodeClassifier("sage", jobs=1, memory_limit=limit, settings={"epochs": 2}).fit(small_graph())
    assert garbage() is None


def test_a_need_is_rounded_up_to_a_limit_that_is_enough():
    assert rounded_up(1.21 * 2**30) == "1.3" and rounded_up(2 * 2**30) == "2.0"


def test_a_container_s_memory_is_the_default_limit(tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text("0::/\n")
    (tmp_path / "memory.max").write_text(f"{2**28}\n")
    monkeypatch.setattr("graphwright.base.machine._MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr("graphwright.base.machine._CGROUPS", tmp_path)
    with pytest.raises(InputError, match=r"limit is 0\.2 GiB"):
        NodeClassifier("gcn").fit(small_graph())


def test_mini_batches_start_by_themselves_and_learn_as_well(samples):
    def accuracy(limit):
        model = NodeClassifier("sage", jobs=1, memory_limit=limit, settings={"epochs": 30, "patience": 10})
        return model.fit(small_graph(2000, 0.7), 0).result_["scores"]["test"]["accuracy"]

    full = accuracy(1)
    assert not samples
    assert accuracy("7MB") > full - 0.04 and 0 < max(samples) < 1000


def test_a_supernet_takes_mini_batches_too(samples):
    settings = QUICK | {"trials": 0, "epochs": 2, "operators": "gcn,gat,cheb,fagcn", "drop": 1, "final_epochs": 2}
    model = NodeClassifier("autoheg", jobs=1, memory_limit="12MB", settings=settings).fit(small_graph(1200), 0)
    assert max(samples) < 1200 and np.isfinite(model.predict_proba(small_graph(1200))).all()


def test_the_seed_decides_the_batches(monkeypatch):
    view = Batching.view

    def fit(seed):
        batches = []

        def noted(self, network, inputs, rows, chosen):
            batches.append(tuple(rows[chosen].tolist()))
            return view(self, network, inputs, rows, chosen)

        monkeypatch.setattr(Batching, "view", noted)
        model = NodeClassifier("gat", seed=seed, settings={"epochs": 2, "batch": 16}).fit(small_graph(), 0)
        return batches, model.predict_proba(small_graph())

    (first, likely), (again, likely_again), (other, _) = map(fit, (0, 0, 1))
    assert first == again and np.array_equal(likely, likely_again)
    assert len(first) == len(other) == 8  # two epochs of 60 training nodes
    assert len({frozenset(batch) for batch in first + other}) == 16


@pytest.mark.parametrize(("method", "settings"), [("auto", {"trials": 4}), ("autoheg", QUICK)])
def test_a_fit_frees_its_tasks_and_trials_without_the_garbage_collector(method, settings):
    def held():
        return sum(type(each) in (Task, TrialStore) for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = held()
        NodeClassifier(method, jobs=1, settings=settings).fit(small_graph())
        assert held() == before
    finally:
        gc.enable()


def test_a_federation_takes_mini_batches_or_is_refused(samples):
    graphs = [small_graph(1500, draw=draw) for draw in range(2)]
    model = FederatedClassifier(jobs=1, memory_limit="10MB", settings=QUICK_FEDERATION | {"width": 64}).fit(graphs, 0)
    assert 0 < np.median(samples) < 1500 and model.result_["scores"]["test"]["accuracy"] > 0.6
    with pytest.raises(InputError, match="needs about"):
        FederatedClassifier(memory_limit="1MB").fit(graphs, 0)
