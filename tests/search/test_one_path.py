from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from builders import small_graph, task_of

from graphwright.nn.architecture import Architecture, Layer
from graphwright.runtime.context import RunContext
from graphwright.search import one_path
from graphwright.targets.metrics import ValidationScore
from graphwright.training.loop import TrainConfig

OPERATORS = ("fc", "gcn", "gin")


def search(graph, layers, operators, seed=0):
    template = Architecture((Layer("fc", own_state=False),) * layers, "last", width=16, dropout=0)
    found = one_path.one_path_search(task_of(graph), template, TrainConfig(0.02), operators, seed, RunContext())
    return [layer.operator for layer in found.layers]


def path_of(supernet):
    return (*supernet.active["layer_1"], *supernet.active["layer_2"])


@pytest.mark.parametrize("operators", [("fc", "gcn"), ("gcn", "fc")])
def test_the_search_finds_whether_the_neighbours_or_the_node_tell_the_class(operators):
    assert search(small_graph(400, homophily=1.0), 1, operators) == ["gcn"]
    unrelated = small_graph(400, homophily=0.25)
    telling = unrelated.features + 3 * np.eye(16, dtype=np.float32)[unrelated.labels]
    assert search(replace(unrelated, features=telling), 1, operators) == ["fc"]


def test_each_step_trains_one_random_path_and_only_its_operators(monkeypatch):
    paths, step = [], one_path.step

    def watched(supernet, *arguments):
        loss = step(supernet, *arguments)
        paths.append(path_of(supernet))
        names = [name.split(".") for name, x in supernet.network.layers.named_parameters() if x.grad is not None]
        assert {(int(name[0]), name[2]) for name in names if name[1] == "operators"} == set(enumerate(paths[-1]))
        return loss

    monkeypatch.setattr(one_path, "step", watched)
    for seed in (0, 0, 1):
        search(small_graph(), 2, OPERATORS, seed)
    assert len(paths) == 3 * 90  # 30 steps for each operator
    first, again, other = paths[:90], paths[90:180], paths[180:]
    assert first == again != other
    counts = Counter(first)
    assert len(counts) == 9 and max(counts.values()) <= 20  # 10 are expected of each, give or take 3


@pytest.mark.parametrize("seed", range(3))
def test_layers_are_decided_in_turn_by_the_validation_loss(seed, monkeypatch):
    # Whatever follows it, gcn is the best first layer. Only after gcn is gin the best second one.
    losses = {
        "fc": {"fc": 0.7, "gcn": 0.8, "gin": 0.9},
        "gcn": {"fc": 0.5, "gcn": 0.6, "gin": 0.4},
        "gin": {"fc": 0.8, "gcn": 0.7, "gin": 0.9},
    }
    scored = []

    def validate(supernet, task, calibrated):
        first, second = path_of(supernet)
        scored.append((first, second))
        loss = losses[first][second]
        return ValidationScore(score=loss, negative_loss=-loss)  # the score would choose otherwise

    monkeypatch.setattr(one_path, "validate", validate)
    monkeypatch.setattr(one_path, "STEPS_PER_OPERATOR", 1)
    assert search(small_graph(), 2, OPERATORS, seed) == ["gcn", "gin"]
    assert [first for first, _ in scored] == [*OPERATORS, "gcn", "gcn", "gcn"]
