"""The paper's tuning and the wide one."""

import random

import numpy as np
import pytest
from builders import small_graph, tangled_graph, with_other_test_labels

from graphwright import NodeClassifier
from graphwright.search import tpe
from graphwright.search.space import Choice, Range, Space
from graphwright.search.study import Study

WIDE = {"tuning": "wide", "trials": 14, "epochs": 8}
SUPERNET = {"shrink_rounds": 0, "final_epochs": 2, "operators": "gcn,sage_mean,fagcn"}


@pytest.fixture
def tuned(monkeypatch):
    """Fit, and return the trials."""
    studies, begin = [], Study.__init__
    monkeypatch.setattr(Study, "__init__", lambda self, *rest: studies.append(self) or begin(self, *rest))

    def tuned(method, graph=None, **settings):
        NodeClassifier(method, jobs=1, settings=WIDE | settings).fit(graph or tangled_graph(), 0)
        return studies[-1].trials

    return tuned


def choices(trials):
    configs = [trial.architecture for trial in trials]
    return {
        "depth": {len(config.layers) for config in configs},
        "direction": {config.direction for config in configs},
        "scaling": {config.scaling for config in configs},
        "operator": {layer.operator for config in configs for layer in config.layers},
    }


def test_wide_tuning_varies_a_fixed_network_but_not_its_operator(tuned):
    trials = tuned("sage")
    found = choices(trials)
    assert len(found["depth"]) > 1 and len(found["direction"]) > 1 and found["operator"] == {"sage_mean"}
    assert all(trial.architecture.labels == "none" for trial in trials)
    assert sum(trial.stage == "tuning" for trial in trials) == 14


def test_wide_tuning_keeps_to_what_the_settings_fix(tuned):
    trials = tuned("sage", layers=3, direction="as-given", scaling="unit-sum", epochs=5, batch=16)
    assert choices(trials) == {
        "depth": {3},
        "direction": {"as-given"},
        "scaling": {"unit-sum"},
        "operator": {"sage_mean"},
    }
    assert {(trial.training.epochs, trial.training.batch) for trial in trials} == {(5, 16)}


def test_after_a_supernet_every_listed_operator_is_tried_and_layers_is_the_most(tuned):
    found = choices(tuned("autoheg", **SUPERNET, layers=2))
    assert found["operator"] == {"gcn", "sage_mean", "fagcn"} and found["depth"] == {1, 2}


def test_the_papers_tuning_keeps_the_architecture(tuned):
    trials = tuned("sage", tuning="paper", trials=6)
    assert all(len(values) == 1 for values in choices(trials).values())
    assert len({trial.training.learning_rate for trial in trials}) == 7


def test_wide_tuning_is_repeatable_and_blind_to_test_labels():
    def probabilities(graph):
        model = NodeClassifier("autoheg", jobs=1, settings=WIDE | SUPERNET).fit(graph, 0)
        return model.predict_proba(graph)[:, :4]

    graph = small_graph()
    assert np.array_equal(probabilities(graph), probabilities(with_other_test_labels(graph)))


def test_tpe_homes_in_on_the_best_point():
    """A single seed may settle on the wrong kind, and which seed does depends on Optuna's version."""
    space, gains, bests = Space({"rate": Range(1e-4, 1.0), "kind": Choice(("a", "b", "c"))}), [], []
    for seed in range(5):
        points, results, chance = [], [], random.Random(seed)
        for _ in range(45):
            points.append(tpe.suggest(space, points, results, chance))
            results.append((points[-1]["kind"] == "b") - abs(np.log10(points[-1]["rate"]) + 3))
        gains.append(np.mean(results[-15:]) - np.mean(results[:10]))
        bests.append(max(results))
    assert np.median(gains) > 0.8  # random points gain nothing
    assert np.median(bests) > 0.85
