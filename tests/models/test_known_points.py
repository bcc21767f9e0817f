"""Geom-GCN as a saved model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from builders import small_graph, with_other_test_labels

from graphwright import Graph, InputError, NodeClassifier
from graphwright.readers.synthetic import payment_network

NODES, EDGES = payment_network(200)
GRAPH = Graph.from_tables(NODES, EDGES)


def fitted(method, graph, *split):
    return NodeClassifier(method, jobs=1, settings={"epochs": 20}).fit(graph, *split)


@pytest.fixture(scope="module", params=["geom_gcn_i", "geom_gcn_p", "geom_gcn_s"])
def model(request):
    return fitted(request.param, GRAPH)


def test_a_loaded_model_predicts_the_same_without_embedding_anew(model, tmp_path, monkeypatch):
    model.save(tmp_path)
    monkeypatch.setattr("graphwright.nn.inputs.embed", None)
    loaded = NodeClassifier.load(tmp_path)
    np.testing.assert_allclose(loaded.predict_proba(GRAPH), model.predict_frame().filter(like="probability"), atol=1e-5)
    assert np.array_equal(loaded.predict_proba(GRAPH), model.predict_proba(GRAPH))
    assert "anew" not in str(model.result_["warnings"])


def test_a_grown_and_reordered_graph_keeps_its_quadrants(model):
    reordered = model.predict_proba(Graph.from_tables(NODES.iloc[::-1], EDGES))
    np.testing.assert_allclose(reordered[::-1], model.predict_proba(GRAPH), atol=1e-5)
    nodes = pd.concat([NODES.iloc[:1].assign(id="new"), NODES.iloc[::-1]])
    edges = pd.concat([EDGES, EDGES.iloc[:1].assign(source="new")])
    likely = model.predict_proba(Graph.from_tables(nodes, edges))
    changes = np.abs(likely[:0:-1] - model.predict_proba(GRAPH)).max(1)
    assert np.median(changes) < 0.005 and changes.max() > 1e-4 and likely[0].sum() == pytest.approx(1)


def test_the_edges_matter(model):
    rewired = replace(GRAPH, edges=np.random.default_rng(0).permutation(GRAPH.n_nodes)[GRAPH.edges])
    assert np.abs(model.predict_proba(rewired) - model.predict_proba(GRAPH)).max() > 0.1


def test_a_graph_of_other_nodes_is_embedded_anew_with_a_warning(model):
    other = replace(GRAPH, ids=np.array([f"other {name}" for name in GRAPH.ids], object))
    with pytest.warns(UserWarning, match="embeds them anew"):
        assert np.isfinite(model.predict_proba(other)).all()


def test_a_scorer_looks_up_nodes_and_refuses_what_needs_only_a_part_of_the_graph(model):
    scorer = model.scorer(GRAPH)
    np.testing.assert_allclose(scorer.predict_proba([GRAPH.ids[3]]), model.predict_proba(GRAPH)[3:4], atol=1e-6)
    with pytest.raises(InputError, match="anywhere in the graph"):
        model.explain(GRAPH, GRAPH.ids[3])
    with pytest.raises(InputError, match="anywhere in the graph"):
        scorer.predict_proba([{"id": "new", "columns": NODES.drop(columns=["id", "label"]).iloc[0].to_dict()}])


def test_test_labels_change_no_prediction():
    graph = small_graph()
    first, second = (fitted("geom_gcn_i", x, 0) for x in (graph, with_other_test_labels(graph)))
    assert np.array_equal(first.predict_proba(graph), second.predict_proba(graph)[:, :4])


@pytest.mark.parametrize("limit", ["MOST_NODES", "MOST_LINKS"])
def test_a_graph_past_the_limit_is_refused_before_any_training(limit, monkeypatch):
    monkeypatch.setattr(f"graphwright.nn.geometry.embedding.{limit}", 100)
    monkeypatch.setattr("graphwright.search.methods.Study", None)
    with pytest.raises(InputError, match=r"embeds up to .*100 .* this graph has 200"):
        fitted("geom_gcn_p", GRAPH)
