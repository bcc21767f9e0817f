import json

import networkx as nx
import numpy as np
import pytest

from graphwright.graph.graph import Graph
from graphwright.targets.statistics import describe, site_profile


@pytest.mark.parametrize("directed", [True, False])
def test_homophily_equals_pygs(tmp_path, directed):
    import torch
    from torch_geometric.utils import homophily, to_undirected

    random = np.random.default_rng(0)
    labels, edges = random.integers(0, 3, 40), random.integers(0, 36, (90, 2))
    np.savez(tmp_path / "g.npz", node_labels=labels, edges=edges)
    found = describe(Graph.load(tmp_path / "g.npz", directed=directed))["homophily"]
    index = torch.tensor(edges.T) if directed else to_undirected(torch.tensor(edges.T))
    for name, method in (("edge", "edge"), ("node", "node"), ("class_insensitive", "edge_insensitive")):
        assert found[name] == pytest.approx(homophily(index, torch.tensor(labels), method=method), abs=1e-6)


def test_adjusted_homophily_is_assortativity():
    karate = nx.karate_club_graph()
    figures = describe(Graph.from_networkx(karate, label="club"))
    assert figures["homophily"]["adjusted"] == pytest.approx(nx.attribute_assortativity_coefficient(karate, "club"))
    assert "mostly alike" in figures["reading"]


def test_counts_leave_out_unlabelled_ends(read):
    figures = describe(read("id,label\na,x\nb,y\nc,\nd,x\ne,x\n", "source,target\na,b\na,b\nb,a\nb,c\n"))
    counts = [figures[key] for key in ("repeated_edges", "isolated_nodes", "components", "largest_component")]
    assert counts == [1, 2, 3, 3]
    assert (figures["classes"], figures["class_connections"]) == ({"x": 3, "y": 1}, [[0, 1], [1, 0]])
    assert "heterophily" in figures["reading"]


@pytest.mark.parametrize(
    ("nodes", "edges"), [("id\na\nb\n", "a,b\n"), ("id,label\na,x\nb,y\n", ""), ("id,label\na,x\nb,x\n", "a,b\n")]
)
def test_undefined_figures_are_none(read, nodes, edges):
    assert json.loads(json.dumps(describe(read(nodes, edges)), allow_nan=False))["homophily"]["adjusted"] is None


def test_site_profile():
    path = np.array([[0, 1, 1, 2, 3], [1, 0, 2, 3, 3]])
    assert site_profile(path, 5, np.array([0, 0, 1, -1, 1]), seed=0) == pytest.approx(
        {"nodes": 5, "edges": 3, "density": 0.3, "mean_shortest_path": 5 / 3, "edge_homophily": 0.5}
    )
    lonely = site_profile(np.zeros((2, 0), int), 1, np.array([0]), seed=0)
    assert list(lonely.values()) == [1, 0, None, None, None]
