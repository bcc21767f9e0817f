"""Spectral positions: what they are, when models read them, and how they reach another graph."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from task_graphs import communities, graph_of

from graphwright import NodeClassifier
from graphwright.graph.hops import id_keys, neighbours
from graphwright.graph.positions import spectral_positions

GROUP, EDGES = communities(400, 8, np.random.default_rng(0))
FEATURELESS = graph_of(EDGES, pd.DataFrame(index=range(400)), GROUP, tuple("abcdefgh"))


def test_positions_are_the_rows_of_the_leading_eigenvectors():
    links = neighbours(EDGES, 400, "undirected")
    roots = (links.sum(1) + 1) ** -0.5
    exact = np.linalg.eigh(roots[:, None] * links.toarray() * roots)[1][:, ::-1][:, :128]
    exact /= np.linalg.norm(exact, axis=1, keepdims=True)
    found = spectral_positions(links, id_keys(FEATURELESS.ids)).astype(float)
    cosines = np.abs((found * exact).sum(0)) / np.linalg.norm(found, axis=0) / np.linalg.norm(exact, axis=0)
    assert cosines[:8].min() > 0.99


@pytest.mark.parametrize("nodes", [1, 3])
def test_a_tiny_graph_has_positions_and_an_isolated_node_none(nodes):
    links = neighbours(np.array([[0], [1]]) * (nodes > 1), nodes, "undirected")
    lengths = np.linalg.norm(spectral_positions(links, np.arange(nodes)).astype(float), axis=1)
    assert lengths == pytest.approx([1, 1, 0][-nodes:], abs=0.01)


@pytest.fixture(scope="module")
def model():
    return NodeClassifier("mlp", jobs=1, settings={"positions": True, "epochs": 60}).fit(FEATURELESS, 0)


def test_positions_tell_communities_apart_where_there_are_no_features(model):
    without = NodeClassifier("mlp", jobs=1, settings={"epochs": 60}).fit(FEATURELESS, 0)
    assert without.result_["scores"]["test"]["accuracy"] < 0.3 < 0.65 < model.result_["scores"]["test"]["accuracy"]


def test_in_a_grown_graph_old_nodes_keep_their_positions_and_new_ones_take_their_neighbours(model, tmp_path):
    model.save(tmp_path)
    links = [[400] * 4 + [401] * 4, [0, 8, 16, 24, 3, 11, 19, 27]]
    grown = graph_of(np.hstack([EDGES, links]), pd.DataFrame(index=range(402)), np.full(402, -1))
    reversed_rows = grown.subgraph(np.arange(402)[::-1])
    predicted = NodeClassifier.load(tmp_path).predict(reversed_rows)[::-1]
    assert predicted[400:].tolist() == ["a", "d"] and np.mean(predicted[:400] == model.predict(FEATURELESS)) > 0.99


def test_another_graph_has_no_positions(model):
    with pytest.warns(UserWarning, match="Fit it with --set positions=false"):
        model.predict(replace(FEATURELESS, ids=FEATURELESS.ids + "x"))


@pytest.mark.parametrize(
    ("settings", "reads"), [({}, True), ({"labels": False}, False), ({"positions": False}, False)], ids=str
)
def test_the_default_search_tries_positions_unless_the_model_is_for_other_graphs(settings, reads):
    board = NodeClassifier(jobs=1, settings={"trials": 4, **settings}).fit(FEATURELESS, 0).leaderboard()
    assert board["architecture"].str.contains("positions").any() == reads


def test_a_network_for_sets_reads_positions_where_there_are_no_features():
    graph = replace(FEATURELESS, labels=np.column_stack([GROUP < 3, GROUP % 2]).astype(np.int8), classes=("a", "b"))
    result = NodeClassifier("gcn", jobs=1, settings={"epochs": 40}).fit(graph, 0).result_
    assert "positions" in result["architecture"] and result["scores"]["test"]["average_precision"] > 0.9
