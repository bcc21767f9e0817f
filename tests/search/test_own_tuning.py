"""The fixed networks' own settings, and their tuning."""

import math

import numpy as np
import pytest
from builders import small_graph, tangled_graph, with_other_test_labels

from graphwright import InputError, NodeClassifier
from graphwright.base.records import to_json
from graphwright.nn.architecture import Layer
from graphwright.search.fixed import NETWORKS


def fitted(method, graph=None, **settings):
    return NodeClassifier(method, jobs=1, settings={"epochs": 3} | settings).fit(graph or small_graph(), 0)


def tried(model):
    return [trial["architecture"] for trial in model._run.search["trials"]]


def test_settings_reach_the_layers_and_the_saved_model(tmp_path):
    graph, model = small_graph(), fitted("gcnii", alpha="0.2", theta="0.5", layers=3)
    layers = model.architecture_["architecture"]["layers"]
    assert [(x["alpha"], x["beta"]) for x in layers] == [(0.2, pytest.approx(math.log(0.5 / k + 1))) for k in (1, 2, 3)]
    model.save(tmp_path)
    assert np.array_equal(NodeClassifier.load(tmp_path).predict_proba(graph), model.predict_proba(graph))
    assert not np.allclose(fitted("gcnii", layers=3).predict_proba(graph), model.predict_proba(graph), atol=1e-3)


@pytest.mark.parametrize(
    ("method", "key", "values"),
    [
        ("fagcn", "epsilon", {0.2, 0.5, 1.0}),
        ("gprgnn", "alpha", {0.1, 0.2, 0.5, 0.9}),
        ("appnp", "steps", {2, 5, 10}),
        ("sgc", "steps", {1, 2, 3, 4}),
        ("gcnii", "alpha", {0.2, 0.5, 0.8}),
    ],
)
def test_trials_sweep_a_networks_constants(method, key, values):
    assert {config["layers"][0][key] for config in tried(fitted(method, trials=6))} == values


def test_gcnii_is_tried_deep_early_unless_its_depth_is_set():
    def depths_and_dropouts(**settings):
        return {(len(x["layers"]), x["input_dropout"]) for x in tried(fitted("gcnii", trials=2, **settings))}

    assert depths_and_dropouts() == {(2, 0.0), (16, 0.6)}
    assert depths_and_dropouts(layers=3) == {(3, 0.0), (3, 0.6)}


def test_tuning_varies_depth_and_direction_unless_the_settings_fix_them():
    def choices(**settings):
        configs = tried(fitted("fagcn", tangled_graph(), trials=14, **settings))
        return {(len(x["layers"]), x["direction"], x["layers"][0]["epsilon"]) for x in configs}

    assert [len(set(values)) for values in zip(*choices(), strict=True)] == [3, 2, 3]
    assert choices(layers=3, direction="apart", epsilon=0.3) == {(3, "apart", 0.3)}


@pytest.mark.parametrize("method", NETWORKS)
def test_tuning_keeps_the_best_on_validation_from_a_start_outside_its_space(method):
    model = fitted(method, trials=13, width=24, learning_rate=0.2, weight_decay=0, dropout=0.1)
    board = model.leaderboard()
    assert len(board) == 14 and board["score"].max() == model.result_["scores"]["validation"][model.result_["metric"]]


def test_test_labels_change_no_choice():
    graph = small_graph()
    first, second = (fitted("gcnii", x, trials=14) for x in (graph, with_other_test_labels(graph)))
    assert tried(first) == tried(second) and first.architecture_ == second.architecture_


def test_a_constant_of_another_operator_is_refused():
    with pytest.raises(InputError, match='unknown setting "alpha"'):
        fitted("fagcn", alpha=0.5)
    with pytest.raises(InputError, match="gcn has no steps, which is for appnp, gprgnn, sgc"):
        NodeClassifier(architecture={"architecture": {"layers": [{"operator": "gcn", "steps": 2}]}}).fit(small_graph())


def test_a_layer_without_constants_is_stored_and_sent_as_by_earlier_releases():
    keys = {"operator", "hop", "activation", "own_state", "self_loops", "skip", "residual", "norm"}
    assert set(to_json(Layer("fagcn"))) == keys and set(to_json(Layer("fagcn", epsilon=0.0))) == {*keys, "epsilon"}
