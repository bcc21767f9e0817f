import copy
import itertools
import json
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from builders import QUICK, small_graph, with_other_test_labels
from hypothesis import given, settings
from hypothesis import strategies as st
from search.controllers.toy import FakeModel
from torch_geometric.data import Data

from graphwright import Graph, InputError, NodeClassifier
from graphwright.nn.operators import OPERATORS
from graphwright.readers.synthetic import payment_network, planted_classes
from graphwright.search import autoheg, refit
from graphwright.search.fixed import NETWORKS
from graphwright.search.methods import METHODS

CONTROLLED = {"iterations": 2, "candidates": 2, "candidate_epochs": 3, "trials": 1, "epochs": 6}


def quick(method="autoheg", **options):
    changes = (
        {"epochs": 30} if method in NETWORKS else QUICK if method in ("autoheg", "sane", "sane-hete") else CONTROLLED
    )
    return NodeClassifier(method, **{"jobs": 1, "settings": changes} | options)


@pytest.fixture(scope="module")
def payments():
    nodes, edges = payment_network(400)
    graph = Graph.from_tables(nodes, edges)
    return nodes, edges, graph, quick("sage").fit(graph)


@pytest.mark.parametrize("method", ["autoheg", "sane", "graphnas", "snag", "evolution", "gcn"])
def test_test_labels_change_no_prediction(method):
    graph = small_graph()
    first, second = (quick(method).fit(g, 0) for g in (graph, with_other_test_labels(graph)))
    assert np.array_equal(first.predict_proba(graph), second.predict_proba(graph)[:, :4])
    assert np.array_equal(first.predict(graph), second.predict(graph))
    assert first.result_["scores"]["test"] != second.result_["scores"]["test"]


def test_the_seed_decides_the_result_on_any_number_of_cores():
    graph, changes = small_graph(2400), {"shrink_rounds": 0, "final_epochs": 1, "trials": 0, "epochs": 2}
    state = torch.get_rng_state()
    one, two, other = (
        NodeClassifier("autoheg", seed=seed, jobs=jobs, settings=changes).fit(graph, 0).predict_proba(graph)
        for seed, jobs in [(1, 1), (1, 2), (2, 1)]
    )
    assert np.array_equal(one, two) and not np.array_equal(one, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("method", NETWORKS)
def test_each_fixed_network_learns(method):
    graph = small_graph(400)
    model, test = quick(method).fit(graph, 0), graph.splits[2][0]
    rewired = replace(graph, edges=np.random.default_rng(0).permutation(graph.n_nodes)[graph.edges])
    accuracy, without_true_edges = (np.mean((model.predict(g) == graph.labels)[test]) for g in (graph, rewired))
    assert accuracy == model.result_["scores"]["test"]["accuracy"] > 0.5
    if method == "mlp":
        assert np.array_equal(model.predict_proba(rewired), model.predict_proba(graph))
    elif method in ("geom_gcn_i", "geom_gcn_p"):  # the points that the model keeps still tell of the true edges
        assert accuracy > 0.9 and without_true_edges < accuracy - 0.05
    else:
        assert accuracy > 0.9 and without_true_edges < 0.75  # the features alone give about 0.67


def test_an_llm_can_search_one_graph(monkeypatch):
    monkeypatch.setattr("graphwright.search.methods.connect", lambda name, seed: FakeModel())
    model = quick("llm", llm="fake").fit(small_graph(), 0)
    assert list(model.leaderboard().query("stage == 'search'")["origin"]) == ["llm"] * 4
    assert len(model._run.search["transcript"]) >= 2


def test_without_a_split_the_score_precedes_the_refit(payments, tmp_path):
    nodes, edges, graph, model = payments
    model.save(tmp_path)
    split = pd.read_csv(tmp_path / "split.csv", keep_default_na=False)
    assert list(split["split"] == "") == list(nodes["label"] == "")
    given = quick("sage").fit(Graph.from_tables(nodes.assign(part=split["split"]), edges), "part")
    assert model.result_["refitted"] and not given.result_["refitted"]
    assert model.result_["scores"] == given.result_["scores"]
    assert not np.allclose(model.predict_proba(graph), given.predict_proba(graph))
    low, high = model.result_["details"]["interval"]
    assert low < model.result_["scores"]["test"][model.result_["metric"]] < high


def test_a_split_without_test_nodes_has_no_test_score():
    result = quick("gcn").fit(small_graph(), "0.7/0.3/0").result_
    assert result["scores"]["test"] is None and result["details"]["on"] == "validation"


def test_prediction_on_a_grown_and_reordered_graph(payments):
    nodes, edges, graph, model = payments
    newcomer = nodes.iloc[:1].assign(id="new", region="overseas", balance=np.nan)
    grown = pd.concat([newcomer, nodes.iloc[::-1]]).drop(columns="label").iloc[:, ::-1]
    likely = model.predict_proba(Graph.from_tables(grown, edges))
    np.testing.assert_allclose(likely[:0:-1], model.predict_proba(graph), atol=1e-5)
    assert likely[0].sum() == pytest.approx(1)
    alone = Graph.from_tables(newcomer, edges.iloc[:0])
    np.testing.assert_allclose(model.predict_proba(alone), likely[:1], atol=1e-5)
    with pytest.raises(InputError, match="balance"):
        model.predict(Graph.from_tables(nodes.drop(columns="balance"), edges))


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(list(OPERATORS)), st.integers(1, 3)), max_size=3),
    st.sampled_from(["last", "concat", "max", "lstm"]),
    st.sampled_from(["accuracy", "macro_f1"]),
)
def test_save_then_load_gives_the_same_probabilities(tmp_path_factory, payments, layers, join, metric):
    graph, folder = payments[2], tmp_path_factory.mktemp("run")
    recipe = {"architecture": {"layers": [{"operator": name, "hop": hop} for name, hop in layers], "join": join}}
    model = NodeClassifier(architecture=recipe, metric=metric, jobs=1, settings={"epochs": 2}).fit(graph)
    model.save(folder)
    loaded = NodeClassifier.load(folder)
    assert np.array_equal(loaded.predict_proba(graph), model.predict_proba(graph))
    assert np.array_equal(loaded.predict(graph), model.predict(graph))
    assert loaded.result_ == model.result_ and loaded.leaderboard().equals(model.leaderboard())


def test_an_exported_architecture_trains_elsewhere(tmp_path):
    found = quick().fit(small_graph(), 0, out=tmp_path)
    other = Graph.from_tables(*payment_network(200))
    again = NodeClassifier(architecture=tmp_path / "architecture.json", jobs=1).fit(other)
    assert again.architecture_ == found.architecture_ == json.loads((tmp_path / "architecture.json").read_text())
    assert set(again.predict(other)) <= {"fraud", "honest"}


def test_the_network_is_an_ordinary_module(payments):
    *_, graph, model = payments
    network = copy.deepcopy(model.network_)
    logits = network(model.inputs(graph))
    np.testing.assert_allclose(logits.softmax(1).detach(), model.predict_proba(graph), atol=1e-6)
    logits.square().mean().backward()
    torch.optim.SGD(network.parameters(), 0.01).step()
    assert network(model.inputs(graph)).square().mean() < logits.square().mean()


def test_pyg_data_gives_integer_classes():
    graph = small_graph(400)
    data = Data(x=torch.tensor(graph.features), edge_index=torch.tensor(graph.edges), y=torch.tensor(graph.labels))
    predicted = quick("gcn").fit(Graph.from_pyg(data)).predict(Graph.from_pyg(data))
    assert np.mean(predicted == graph.labels) > 0.7


def test_classes_of_one_and_two_nodes_work():
    graph = small_graph()
    labels = np.concatenate([[4, 5, 5], graph.labels[3:]])
    model = quick("gcn", metric="macro_f1").fit(replace(graph, labels=labels, classes=tuple("012345")))
    assert model.predict_proba(graph).min() > 0 and model.result_["refitted"]
    assert 'no scored node has them: "4"' in model.result_["notes"][0]


def test_a_time_limit_shortens_the_schedule_and_says_so(monkeypatch):
    ticks = itertools.count(100 * time.monotonic())
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks) / 100)  # a clock that the machine's speed cannot move
    monkeypatch.setattr(autoheg, "_EPOCH_COST", 0.01)
    result = NodeClassifier("autoheg", time_limit=4, jobs=1).fit(small_graph(), 0).result_
    assert any(note.startswith("The time limit shortened the supernet to") for note in result["notes"])
    assert any(note.startswith("The time limit shortened the t") for note in result["notes"])


def test_a_note_says_how_much_more_time_a_supernet_needs(monkeypatch):
    monkeypatch.setattr(autoheg, "_seconds_lacking", lambda *_: 14.0)  # of its 15% of the limit
    result = NodeClassifier("autoheg", time_limit=100, jobs=1, settings=QUICK).fit(small_graph(), 0).result_
    assert any(note.endswith("About 100 s more would do.") for note in result["notes"])


def test_a_refit_that_has_no_time_to_start_anew_goes_on_from_the_scored_weights(monkeypatch):
    monkeypatch.setattr(refit, "_WITHOUT_VALIDATION", 1e9)
    graph = planted_classes(400, 0.9, 0)
    model, scored = quick("gcn", time_limit=1e4).fit(graph), quick("gcn").fit(graph, "0.6/0.2/0.2")
    assert model.result_["refitted"] and "from the scored weights" in model.result_["notes"][0]
    assert 0 < np.abs(model.predict_proba(graph) - scored.predict_proba(graph)).mean() < 0.03


def test_with_no_time_for_a_supernet_plain_networks_stand_in():
    result = NodeClassifier("autoheg-paper", time_limit=0.001, jobs=1).fit(small_graph(), 0).result_
    assert "plain networks stood in" in result["notes"][0] and result["architecture"] == "sage_mean → sage_mean"


def test_with_no_time_for_a_supernet_wide_tuning_keeps_to_the_operators():
    model = NodeClassifier("autoheg", time_limit=0.001, jobs=1, settings={"operators": "gat,gin"})
    result = model.fit(small_graph(), 0).result_
    assert "tuning chose among all operators" in result["notes"][0] and result["architecture"] == "gin"


@pytest.mark.parametrize("split", [np.int64(0), np.array([0.6, 0.2, 0.2])])
def test_numpy_splits_work_and_so_does_fitting_without_gradients(split):
    with torch.no_grad():
        assert quick("mlp").fit(small_graph(), split).result_["request"]["split"] in ("0", "0.6/0.2/0.2")


@pytest.mark.parametrize("split", [0.2, {"train": []}, pd.Series(["train"] * 120)])
def test_what_is_no_split_is_refused(split):
    with pytest.raises(InputError, match="not a split"):
        quick("mlp").fit(small_graph(), split)


def test_a_column_that_gives_the_label_away_is_named(payments):
    nodes, edges, *_ = payments
    leaky = nodes.assign(case=nodes["label"].map({"fraud": "closed", "honest": "open"}))
    with pytest.warns(UserWarning, match='"case"'):
        quick("mlp").fit(Graph.from_tables(leaky, edges))


def test_a_rare_class_is_flagged_better_than_by_flagging_all(real_data):
    graph = Graph.load(real_data / "npz" / "reddit_banned.npz")
    model = NodeClassifier("sage", jobs=1, settings={"epochs": 60, "width": 32}).fit(graph, "0.6/0.2/0.2")
    rare = model.result_["details"]["per_class"][1]
    f1, share = 2 / (1 / rare["precision"] + 1 / rare["recall"]), graph.labels.mean()
    assert model.result_["metric"] == "average_precision" and model.result_["threshold"] < 0.5
    assert f1 > 2 * share / (1 + share)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"method": "gnc"}, ", ".join(METHODS)),
        ({"method": "autoheg", "settings": {"trails": 3}}, 'Did you mean "trials".*\n.*shrink_rounds'),
        ({"method": "autoheg", "settings": {"drop": "-1"}}, "drop='-1'"),
        ({"method": "autoheg", "settings": {"operators": "gcn,gnc"}}, "the operators are"),
        ({"metric": "f1"}, "macro_f1"),
        ({"time_limit": float("nan")}, "time_limit"),
        ({"memory_limit": "plenty"}, "memory_limit"),
        ({"method": "gcn", "cluster": "tcp://127.0.0.1:1"}, "only the method auto"),
        ({"method": "llm"}, "--llm"),
        ({"architecture": "nowhere.json"}, "nowhere.json"),
    ],
)
def test_wrong_choices_are_refused_at_once(arguments, cause):
    with pytest.raises(InputError, match=cause):
        NodeClassifier(**arguments)


@pytest.mark.parametrize("dtype", [object, "boolean", bool, "array"])
def test_boolean_labels_come_back_as_booleans(dtype, tmp_path):
    graph = small_graph()
    truth = graph.labels < 2
    if dtype == "array":
        graph = Graph.from_scipy(scipy.sparse.eye_array(120), truth[:, None] * 1.0, truth)
    else:
        labels = pd.Series([*truth[:-1].tolist(), None if dtype is not bool else truth[-1]], dtype=dtype)
        nodes = pd.DataFrame({"id": range(120), "x": truth * 1.0, "label": labels})
        graph = Graph.from_tables(nodes, pd.DataFrame(graph.edges.T, columns=["source", "target"]))
    NodeClassifier("mlp", jobs=1, settings={"epochs": 40}).fit(graph, out=tmp_path)
    predicted = NodeClassifier.load(tmp_path).predict(graph)
    assert predicted.dtype == bool and predicted.tolist() == truth.tolist()


def test_a_loaded_model_trains_anew_with_its_metric_and_seed(tmp_path):
    NodeClassifier("gcn", metric="macro_f1", seed=7, settings={"epochs": 2}).fit(small_graph(), 0, out=tmp_path)
    result = NodeClassifier.load(tmp_path, jobs=1).fit(small_graph(), 0).result_
    assert (result["metric"], result["request"]["seed"]) == ("macro_f1", 7)


def test_a_subgraph_of_ids_is_refused_with_the_way_to_get_it():
    with pytest.raises(InputError, match="isin"):
        small_graph().subgraph(["A-1"])
