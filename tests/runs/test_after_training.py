"""Held-out predictions, scores on later labels, fresh labels and warnings of shift."""

import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import QUICK_FEDERATION, small_graph
from linked.data import shop, timed
from sklearn import metrics
from task_graphs import numbers_graph, sets_graph

from graphwright import FederatedClassifier, Graph, InputError, NodeClassifier, NodeRegressor, TableOptions
from graphwright.evaluation.insights import _aggregate_groups
from graphwright.report.phrases import verdict_on_evaluation

MASKED = {"architecture": {"layers": [{"operator": "gcn"}] * 2, "labels": "masked"}, "training": {"epochs": 30}}
GRAPHS = {"classification": small_graph(300), "regression": numbers_graph(), "multilabel": sets_graph()}


def quiet(message):
    pass


def kind_of(graph):
    return NodeRegressor if graph.task == "regression" else NodeClassifier


def table_of(model, name):
    return pd.read_csv(io.BytesIO(model._run.extras[name]), keep_default_na=False)


def only_labelled(graph, mask):
    labels = graph.labels.copy()
    labels[~mask] = np.nan if graph.task == "regression" else -1
    return replace(graph, labels=labels, splits=None)


def outputs(model, graph, **keywords):
    return (model.predict if graph.task == "regression" else model.predict_proba)(graph, **keywords)


@pytest.fixture(scope="module", params=GRAPHS)
def early(request):
    """A model that was refitted on the first half of the labels, with the graph that has them all."""
    graph = GRAPHS[request.param]
    first = np.arange(graph.n_nodes) < graph.n_nodes // 2
    return kind_of(graph)("linear", jobs=1).fit(only_labelled(graph, first), log=quiet), graph, first


def scores_of(table, task):
    if task == "regression":
        scores = {"r2": metrics.r2_score(table["label"], table["prediction"])}
        inside = table["label"].between(table["lower"] - 1e-4, table["upper"] + 1e-4)  # one label is at an end
        return scores | {"coverage": inside.mean()}
    if task == "classification":
        return {"macro_f1": metrics.f1_score(table["label"], table["prediction"], average="macro")}
    sets = table["label"].str.get_dummies(";").drop(columns="", errors="ignore").add_prefix("probability_")
    return {"average_precision": metrics.average_precision_score(sets, table[sets.columns])}


def test_the_reported_scores_follow_from_the_held_out_file(early):
    model, graph, _ = early
    table = table_of(model, "held_out.csv")
    assert model.result_["refitted"] and list(table) == [*table_of(model, "predictions.csv"), "split", "label"]
    for part, rows in table.groupby("split"):
        for name, score in scores_of(rows, graph.task).items():
            assert model.result_["scores"][part][name] == pytest.approx(score, abs=1e-4)
    assert set(table["split"]) == {"validation", "test"}


def test_only_unseen_labels_are_scored(early):
    model, graph, first = early
    figures, later = model.evaluate(graph), ~first & graph.labelled
    assert (figures["scored"], figures["left_out"]) == (later.sum(), (first & graph.labelled).sum())
    true, found = graph.labels[later], outputs(model, graph)[later]
    if graph.task == "classification":
        expected = metrics.accuracy_score(true, found.argmax(1))
    else:
        expected = (metrics.r2_score if graph.task == "regression" else metrics.average_precision_score)(true, found)
    low, high = figures["intervals"][figures["metric"]]
    assert low < model.score(graph) == pytest.approx(expected, abs=1e-5) and expected <= high
    assert figures["at_training"]["scores"] == model.result_["scores"]["test"] and json.dumps(figures, allow_nan=False)
    with pytest.raises(InputError, match="has seen all"):
        model.evaluate(only_labelled(graph, first))
    anew = model.evaluate(only_labelled(graph, first), new_nodes=True)
    assert anew["scored"] == figures["left_out"] and "none of those nodes" in " ".join(anew["warnings"])


def test_no_scored_label_is_read_with_fresh_labels(early):
    model, graph, first = early
    assert model.evaluate(graph, fresh_labels=True)["scores"] == pytest.approx(model.evaluate(graph)["scores"])
    rows = pd.DataFrame({"id": graph.ids[~first][::2]})
    others = only_labelled(graph, ~np.isin(graph.ids, rows["id"]))
    chosen = np.isin(graph.ids, rows["id"]) & graph.labelled
    true, found = graph.labels[chosen], outputs(model, others, fresh_labels=True)[chosen]
    name, expected = {
        "classification": lambda: (
            "micro_auc",
            metrics.roc_auc_score(np.eye(found.shape[1])[true].ravel(), found.ravel()),
        ),
        "regression": lambda: ("r2", metrics.r2_score(true, found)),
        "multilabel": lambda: ("roc_auc", metrics.roc_auc_score(true, found)),
    }[graph.task]()
    assert model.evaluate(graph, rows=rows, fresh_labels=True)["scores"][name] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("task", GRAPHS)
@pytest.mark.parametrize("way", [{"method": "linear"}, {"architecture": MASKED}], ids=["summary", "masked"])
def test_fresh_labels_reach_the_neighbours_and_never_their_own_node(task, way):
    graph = GRAPHS[task]
    model = kind_of(graph)(jobs=1, **way).fit(graph, 0, log=quiet)
    node = int(np.flatnonzero(graph.splits[2][0] & np.isin(np.arange(graph.n_nodes), graph.edges))[0])
    labels = graph.labels.copy()
    labels[node] = next(label for label in labels[graph.labelled] if np.any(label != labels[node]))
    changed = replace(graph, labels=labels)
    assert np.array_equal(outputs(model, graph), outputs(model, changed))
    before, after = (outputs(model, each, fresh_labels=True) for each in (graph, changed))
    np.testing.assert_allclose(before[node], after[node], rtol=1e-6)
    assert np.abs(before - after).max() > 1e-4


def test_timed_examples_are_told_apart_by_their_times():
    tables, labels = shop()
    past = labels[labels["time"] <= "2024-07-01"].assign(split="")
    model = NodeClassifier("linear", jobs=1).fit(timed(tables, past, label_delay="45d"), log=quiet)
    assert "gap" in set(table_of(model, "split.csv")["split"])
    written_otherwise = labels.assign(time=labels["time"].dt.strftime("%Y-%m-%d %H:%M"))
    graph = timed(tables, written_otherwise, label_delay="45d")
    figures = model.evaluate(graph)
    assert (figures["scored"], figures["left_out"], figures["warnings"]) == (240, len(past), [])
    assert figures["period"] == ["2024-07-29 00:00", "2024-08-28 00:00"]
    for at, moves in (("2024-09-11", False), ("2024-09-12", True)):  # the label delay after 29 July
        gap = model.predict_proba(graph, at=at, fresh_labels=True) - model.predict_proba(graph, at=at)
        assert (np.abs(gap).max() > 1e-5) == moves


def test_predicting_every_node_warns_of_those_whose_examples_had_stopped(tmp_path):
    tables, labels = shop()
    have_left = (labels["customer_id"] < 30) & (labels["time"] > "2024-05-01")
    graph = timed(tables, labels[~have_left])
    model = NodeClassifier("linear", jobs=1).fit(graph, log=quiet)

    def told(graph, **asked):
        lines = []
        model.save_predictions(tmp_path / "new.csv", graph, overwrite=True, log=lines.append, **asked)
        return " ".join(lines)

    without_labels = Graph.from_tables(tables, reading=model.reading_)
    for said in (told(graph, at="2024-09-01"), told(without_labels, at="2024-09-01"), told(without_labels)):
        assert "30 nodes whose examples had stopped" in said
    rows = pd.DataFrame({"id": range(120), "time": "2024-09-01"})
    for said in (told(graph), told(graph, rows=rows), told(graph, at="2024-05-01")):
        assert "had stopped" not in said
    with pytest.raises(InputError, match=r"no labels were read.\n.*--labels"):
        model.evaluate(without_labels)


@pytest.mark.parametrize("of_orders", ["%Y-%m-%d", "%m/%d/%Y"])
def test_the_runs_own_times_are_read_as_in_training_when_the_labels_are_not_given(of_orders, recwarn):
    tables, labels = shop()
    tables["orders"]["ordered"] = tables["orders"]["ordered"].dt.strftime(of_orders)
    labels = labels[(labels["customer_id"] >= 30) | (labels["time"] < "2024-05-01")]
    labels = labels.assign(time=(labels["time"] - pd.offsets.MonthBegin()).dt.strftime("%d/%m/%Y"))
    graph = timed(tables, labels.drop_duplicates(["customer_id", "time"]), options=TableOptions(date_order="dmy"))
    model = NodeClassifier("linear", jobs=1).fit(graph, log=quiet)
    assert len(model.predict(Graph.from_tables(tables, reading=model.reading_), at="2024-09-01")) == 120
    assert any("30 nodes whose examples had stopped" in str(each.message) for each in recwarn)


@pytest.mark.parametrize(
    ("metric", "now", "words"),
    [
        ("roc_auc", 0.55, "is worse than"),  # though the two intervals meet
        ("roc_auc", 0.57, "cannot be told from"),
        ("roc_auc", 0.85, "is better than"),
        ("mae", 0.55, "is better than"),
    ],
)
def test_a_change_is_called_by_the_interval_of_the_difference(metric, now, words):
    evaluated = {"metric": metric, "scores": {metric: now}, "intervals": {metric: [now - 0.1, now + 0.1]}}
    assert words in verdict_on_evaluation(
        evaluated | {"at_training": {"scores": {metric: 0.7}, "interval": [0.6, 0.8]}}
    )


def test_an_aggregate_of_one_type_of_row_counts_for_both_its_columns():
    tables, labels = shop()
    tables["orders"]["status"] = np.resize(["paid", "paid", "failed"], len(tables["orders"]))
    model = NodeClassifier("linear", jobs=1).fit(timed(tables, labels), log=quiet)
    aggregator = model._run.model.pipelines[0].linked.aggregator
    both = {place for place, name in enumerate(aggregator.names) if "amount where status" in name}
    groups = _aggregate_groups(aggregator)
    assert both and both <= set(groups["orders.amount"]) & set(groups["orders.status"])


def test_an_explanation_gives_the_threshold_where_the_less_likely_class_is_predicted():
    graph = small_graph()
    rare = np.random.default_rng(0).random(graph.n_nodes) < 0.1
    graph = replace(graph, labels=rare.astype(int), classes=("common", "rare"), splits=None)
    model = NodeClassifier("linear", jobs=1, metric="average_precision").fit(graph, log=quiet)
    table, note = model.predict_frame(graph), f'"rare" above a probability of {model.result_["threshold"]:.3f}'
    unlikely = table[table["probability_rare"] < 0.5]
    for name, is_noted in (("rare", True), ("common", False)):
        node = unlikely.index[unlikely["prediction"] == name][0]
        assert (note in " ".join(model.explain(graph, node).notes)) == is_noted


@pytest.fixture(scope="module")
def weighted():
    graph = small_graph(300)
    types = np.arange(graph.n_edges) % 4 // 3
    graph = replace(graph, edge_weights=1.0 + types, edge_types=types, edge_type_names=("pays", "owns"))
    return NodeClassifier("linear", jobs=1).fit(graph, 0, log=quiet), graph


def with_edges(graph, kept):
    parts = {name: getattr(graph, name)[..., kept] for name in ("edges", "edge_weights", "edge_types")}
    return replace(graph, **parts)


SHIFTS = {
    "has none": lambda graph: with_edges(graph, slice(0)),
    "edges for each node": lambda graph: with_edges(graph, slice(None, None, 5)),
    "median edge weight is 100": lambda graph: replace(graph, edge_weights=100 * graph.edge_weights),
    "of the edges have the type": lambda graph: replace(graph, edge_types=1 - graph.edge_types),
    "pass --fresh-labels": lambda graph: with_edges(graph, graph.splits[0][0][graph.edges].sum(0) != 1),
}


@pytest.mark.parametrize("words", SHIFTS)
def test_a_shifted_graph_gets_a_warning(weighted, words, tmp_path):
    (model, graph), said = weighted, []
    model.save_predictions(tmp_path / "new.csv", graph, log=said.append)
    assert said == []
    model.save(tmp_path / "run")
    NodeClassifier.load(tmp_path / "run").save_predictions(tmp_path / "new.csv", SHIFTS[words](graph), log=said.append)
    assert words in " ".join(said)


def test_a_run_of_format_1_is_evaluated():
    folder = Path(__file__).parent / "format-1"
    model, graph = NodeClassifier.load(folder / "dense"), Graph.load(folder / "dense.npz")
    assert model.score(graph) == pytest.approx(model.result_["scores"]["test"]["accuracy"])
    assert model.evaluate(graph, new_nodes=True)["scored"] == graph.labelled.sum()


def test_a_site_that_was_cut_from_a_graph_leaves_out_what_any_site_has_seen():
    graph = small_graph()
    site = FederatedClassifier(jobs=1, settings=QUICK_FEDERATION).fit(graph, 0, log=quiet).sites_["1"]
    assert site.evaluate(graph)["scored"] == graph.splits[2].sum()


def test_a_class_in_another_spelling_gets_a_warning(weighted):
    model, graph = weighted
    graph = replace(graph, classes=("Zero", *graph.classes[1:]))
    assert 'has not learned these labels: "Zero"' in " ".join(model.evaluate(graph)["warnings"])
    with pytest.warns(UserWarning, match="Zero"):
        model.predict(graph, fresh_labels=True)


def test_known_labels_explain_a_node_and_fresh_ones_reach_the_scorer():
    ids, pairs = np.arange(400), [(a, b) for a in range(400) for b in range(a - a % 8, a)]
    noise = np.random.default_rng(0).random(400)
    nodes = pd.DataFrame({"id": ids, "noise": noise, "label": np.where(ids // 8 % 2, "fraud", "ok")})
    edges = pd.DataFrame(pairs, columns=["source", "target"])
    model = NodeClassifier("lightgbm", jobs=1).fit(Graph.from_tables(nodes[:240], edges[edges["source"] < 240]))
    grown = Graph.from_tables(nodes, edges)
    scorer, expected = model.scorer(grown, fresh_labels=True), model.predict_proba(grown, fresh_labels=True)
    np.testing.assert_allclose(scorer.predict_proba(grown.ids), expected)
    explanations = [scorer.explain(node) for node in (392, 384)]
    assert [x.prediction for x in explanations] == ["fraud", "ok"]
    top = max((x.to_json()["features"][0] for x in explanations), key=lambda feature: feature["effect"])
    assert top["of"] == "labels" and top["effect"] > 0.3
