import json
import signal
from dataclasses import replace

import numpy as np
import pytest
from builders import small_graph, tangled_graph, with_other_test_labels, with_split

from graphwright import Graph, InputError, NodeClassifier
from graphwright.cli.summaries import fitted
from graphwright.readers.synthetic import payment_network, planted_classes
from graphwright.runs import fitting
from graphwright.runtime import checkpoint
from graphwright.search import jobs
from graphwright.search.auto import portfolio
from graphwright.search.auto.search import default_time_limit


@pytest.fixture(autouse=True)
def _short_trials(monkeypatch):
    usual = portfolio.TrainConfig
    monkeypatch.setattr(portfolio, "TrainConfig", lambda *given, **named: replace(usual(*given, **named), epochs=40))


def auto(trials, jobs=1, **settings):
    return NodeClassifier(jobs=jobs, settings={"trials": trials, **settings})


def test_test_labels_change_no_prediction():
    graph = tangled_graph(120)
    first, second = (auto(12).fit(g, 0) for g in (graph, with_other_test_labels(graph)))
    assert first._run.model.known_labels is not None
    assert np.array_equal(first.predict_proba(graph), second.predict_proba(graph)[:, :4])
    assert np.array_equal(first.predict_proba(graph), first.predict_proba(with_other_test_labels(graph)))
    assert first.result_["scores"]["test"] != second.result_["scores"]["test"]


@pytest.mark.parametrize(("edges", "trials", "split"), [(None, 44, 0), (0, 14, None)])
def test_every_stage_runs_and_a_killed_search_ends_as_an_unbroken_one(edges, trials, split, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_INTERVAL", 0)
    monkeypatch.setattr(checkpoint, "_SHARE_OF_TIME", np.inf)
    graph = replace(small_graph(), edges=small_graph().edges[:, :edges])
    unbroken = auto(trials).fit(graph, split)
    board = unbroken.leaderboard()
    assert len(board) == trials and set(board["stage"]) == {"portfolio", "refinement"}
    assert board["weight"].sum() == pytest.approx(1) and (board["seconds"] > 0).all()

    def kill(step, done):
        if done > 0.85:
            raise SystemExit

    with pytest.raises(SystemExit):
        auto(trials).fit(graph, split, out=tmp_path, progress=kill)
    shares = []
    resumed = auto(trials).fit(graph, split, out=tmp_path, resume=True, progress=lambda step, done: shares.append(done))
    assert shares[0] > 0.7 and resumed.result_["refitted"] == (split is None)
    assert np.array_equal(resumed.predict_proba(graph), unbroken.predict_proba(graph))
    assert np.array_equal(NodeClassifier.load(tmp_path).predict_proba(graph), unbroken.predict_proba(graph))


def test_ctrl_c_in_the_first_trial_still_gives_a_model(tmp_path):
    calls = []

    def progress(step, done):
        if not calls:
            calls.append(signal.raise_signal(signal.SIGINT))

    model = NodeClassifier(time_limit=1000, jobs=1).fit(small_graph(), out=tmp_path, progress=progress)
    assert model.result_["interrupted"] and model.result_["trials"] <= 2
    assert NodeClassifier.load(tmp_path).predict_proba(small_graph()).shape == (120, 4)


def test_the_shortest_limit_gives_a_model_and_says_what_it_lacks():
    result = NodeClassifier(time_limit=0.001, jobs=1).fit(small_graph(400), 0).result_
    assert result["trials"] == 1 and "No trial read the graph" in result["notes"][0]
    assert "gain_from_graph" not in result


def test_a_trial_that_raises_costs_only_itself(monkeypatch):
    def missing(*_):
        raise OSError("libomp is missing")

    monkeypatch.setattr("graphwright.search.executors.base._SURVIVED", Exception)
    monkeypatch.setattr("graphwright.search.jobs.TreeTrainer", missing)
    graph = small_graph()
    result = auto(5).fit(replace(graph, edges=graph.edges[:, :0]), 0).result_
    assert result["trials"] == 5 and "1 trial failed, the first with OSError: libomp is missing" in result["notes"]
    monkeypatch.setattr("graphwright.search.jobs.Training", missing)
    with pytest.raises(RuntimeError, match="libomp is missing"):
        auto(4).fit(graph, 0)


def test_a_candidate_of_another_method_that_raises_costs_only_itself(monkeypatch):
    def flaky(network, *rest):
        if not calls:
            calls.append(network)
            raise ValueError("no such luck")
        return usual(network, *rest)

    calls, usual = [], jobs.NetworkTrainer
    monkeypatch.setattr("graphwright.search.executors.base._SURVIVED", Exception)
    monkeypatch.setattr(jobs, "NetworkTrainer", flaky)
    model = NodeClassifier("random", settings={"iterations": 1, "candidates": 3, "trials": 0, "epochs": 2})
    assert model.fit(small_graph(), 0).result_["notes"] == ["1 trial failed, the first with ValueError: no such luck"]
    with pytest.raises(ZeroDivisionError):  # the user's own error is not a trial's
        model.fit(small_graph(), 0, progress=lambda step, done: 1 / (done > 0.1))


def test_the_default_limit_grows_with_the_graph_and_is_announced(monkeypatch):
    limits = [default_time_limit(n, 10 * n) for n in (100, 10_000, 100_000, 10**7)]
    assert limits == [20, 140, 450, 1800]
    monkeypatch.setattr(fitting, "default_time_limit", lambda nodes, edges: 1.0)
    told = []
    model = NodeClassifier(jobs=1).fit(small_graph(), 0, log=told.append)
    assert model.result_["time_limit"] == 1 and "The time limit is 1 s" in told[0]


def test_known_labels_carry_a_graph_whose_features_say_nothing():
    graph = replace(small_graph(600, homophily=0.9), features=np.ones((600, 1), np.float32))
    scores = [auto(6, labels=labels).fit(graph, 0).result_["scores"]["test"]["accuracy"] for labels in (True, False)]
    assert scores[0] > 0.8 and scores[1] < 0.5


@pytest.mark.parametrize("carrier", ["direction", "weights", "types", "signs"])
def test_what_only_the_edges_details_carry_is_found(carrier):
    """Each node has one edge to a node whose first feature is its label, and one to a decoy."""
    random, nodes = np.random.default_rng(0), 600
    marks, (true, decoy) = random.integers(0, 2, nodes), random.integers(0, nodes, (2, nodes))
    first, second = np.stack([true, np.arange(nodes)]), np.stack([decoy, np.arange(nodes)])
    is_true = np.arange(2 * nodes) < nodes
    details = {
        "direction": {},
        "weights": {"edge_weights": np.where(is_true, 100.0, 1.0)},
        "signs": {"edge_weights": np.where(is_true, 1.0, -1.0)},
        "types": {"edge_types": is_true.astype(int), "edge_type_names": ("decoy", "true")},
    }[carrier]
    edges = np.hstack([first, second[::-1] if carrier == "direction" else second])
    features = np.column_stack([marks, random.random(nodes)]).astype(np.float32)
    graph = Graph(np.arange(nodes).astype(str).astype(object), edges, marks[true], ("0", "1"), features, **details)
    model = auto(12, labels=False).fit(with_split(graph), 0)
    assert model.result_["scores"]["test"]["accuracy"] > 0.85  # 0.75 without them
    if details:
        with pytest.warns(UserWarning, match="--weight|--relation"):
            model.predict(replace(graph, edge_weights=None, edge_types=None, edge_type_names=()))


def test_another_graph_is_predicted_without_this_ones_labels():
    graph, other = planted_classes(400, 0.95, 0), planted_classes(400, 0.95, 0, draw=1)
    order = np.random.default_rng(0).permutation(400)
    other = replace(other.subgraph(order), ids=graph.ids)  # the same row numbers, for other nodes
    model = auto(10).fit(graph)
    assert (model.inputs(graph).visible_labels >= 0).all() and not (model.inputs(other).visible_labels >= 0).any()
    with pytest.warns(UserWarning, match="stand in"):
        assert np.mean(model.predict(other) == other.labels) > 0.85


@pytest.mark.parametrize("columns", [["id", "label"], slice(None)], ids=["no features", "features"])
def test_a_table_with_the_same_ids_for_other_nodes_gets_none_of_the_labels(columns):
    first, other = (Graph.from_tables(x.loc[:, columns], y) for x, y in (payment_network(400, k) for k in (0, 1)))
    assert set(first.ids) == set(other.ids)
    model = NodeClassifier("linear", jobs=1, settings={"epochs": 2}).fit(first)
    assert (model.inputs(first).visible_labels >= 0).any() and not (model.inputs(other).visible_labels >= 0).any()


def test_known_labels_follow_their_ids_into_a_changed_table():
    nodes, edges = payment_network(300)
    model = NodeClassifier("linear", jobs=1, settings={"epochs": 5}).fit(Graph.from_tables(nodes, edges))
    later = nodes.iloc[::-1].drop(columns="label").assign(balance=1.0)
    known = model.inputs(Graph.from_tables(later, edges)).visible_labels[::-1]
    assert list(np.array(["fraud", "honest", ""])[known]) == list(nodes["label"])
    with pytest.warns(UserWarning, match="labels=false"):
        model.predict(Graph.from_tables(nodes.assign(id="x" + nodes["id"]), "x" + edges))


@pytest.mark.parametrize(("homophily", "words"), [(0.95, "helped"), (0.25, "it is a tie")])
def test_the_summary_says_whether_the_graph_helped(homophily, words, tmp_path):
    result = auto(8).fit(small_graph(600, homophily), 0).result_
    summary = fitted(result, tmp_path)
    assert words in summary and "commonest class" in summary
    assert f"without the graph scores {result['baselines']['without_graph']['test']['accuracy']:.1%}" in summary


def test_the_probabilities_are_calibrated():
    graph = small_graph(3000, 0.5)
    likely, test = auto(4).fit(graph, 0).predict_proba(graph), graph.splits[2][0]
    assert abs(likely[test].max(1).mean() - np.mean(likely[test].argmax(1) == graph.labels[test])) < 0.04


def test_the_best_single_network_can_be_asked_for():
    graph = small_graph()
    model = auto(6, ensemble=False).fit(graph, 0)
    networks = model.leaderboard().query("width > 0")
    assert networks.sort_values("loss")["weight"].tolist() == [1.0] + [0.0] * (len(networks) - 1)
    assert np.array_equal(model.network_(model.inputs(graph)).argmax(1), model.predict(graph))


def test_boosted_trees_save_export_and_have_no_network(tmp_path):
    graph = Graph.from_tables(*payment_network(600))
    model = NodeClassifier("lightgbm", jobs=1, metric="roc_auc").fit(graph, out=tmp_path)
    assert model.result_["scores"]["test"]["roc_auc"] > 0.9 and model.result_["refitted"]
    assert np.array_equal(NodeClassifier.load(tmp_path).predict_proba(graph), model.predict_proba(graph))
    again = NodeClassifier(architecture=tmp_path / "architecture.json", jobs=1, metric="roc_auc").fit(graph)
    assert again.result_["scores"] == model.result_["scores"]
    assert json.loads((tmp_path / "model.json").read_text())["members"][0]["kind"] == "trees"
    with pytest.raises(InputError, match="trees=false"):
        model.network_  # noqa: B018


@pytest.mark.parametrize("nodes", [8, 120])
def test_a_graph_without_edges_works(nodes):
    graph = small_graph(nodes)
    model = auto(10).fit(replace(graph, edges=graph.edges[:, :0], labels=graph.labels % 2, classes=("a", "b")))
    assert model.leaderboard()["architecture"].str.endswith("without the graph").all()


def test_the_metric_steers_the_trials_and_the_ensemble():
    graph, chosen = small_graph(400, 0.5), set()
    graph = replace(graph, labels=(graph.labels == 0).astype(int), classes=("common", "rare"))
    for metric in ("accuracy", "balanced_accuracy", "average_precision"):
        model = NodeClassifier(metric=metric, jobs=1, settings={"trials": 4, "trees": False}).fit(graph, 0)
        chosen.add(model.predict_proba(graph).tobytes())
    assert len(chosen) == 3


def test_with_a_tenth_of_fraud_the_summary_leads_with_how_it_is_found(tmp_path):
    graph, split = Graph.from_tables(*payment_network()), "0.6/0.2/0.2"
    result = NodeClassifier("linear", jobs=1, settings={"epochs": 2}).fit(graph, split).result_
    fraud = next(row for row in result["details"]["per_class"] if row["class"] == "fraud")
    summary = fitted(result, tmp_path)
    assert f'average precision {result["scores"]["test"]["average_precision"]:.3f} for "fraud"' in summary
    assert f"at random scores {fraud['nodes'] / result['nodes']['test']:.3f}" in summary and "accuracy" not in summary
    asked = NodeClassifier("linear", metric="accuracy", jobs=1, settings={"epochs": 2}).fit(graph, split).result_
    assert all(words in fitted(asked, tmp_path) for words in ("recall", "accuracy flatters"))
