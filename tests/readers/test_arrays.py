import shutil
import subprocess
import sys
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

from graphwright.base.errors import InputError
from graphwright.graph.fingerprint import fingerprint
from graphwright.graph.graph import Graph

ARRAYS = {
    "node_features": np.arange(8.0).reshape(4, 2),
    "node_labels": np.array([0, 2, -1, 0]),
    "edges": np.array([[0, 1], [1, 2], [3, 1]]),
    "train_masks": np.array([[1, 1, 0, 0], [0, 0, 0, 1]], bool),
}


@pytest.fixture
def npz(tmp_path):
    def npz(directed=None, **changes):
        np.savez(tmp_path / "g.npz", **{k: v for k, v in (ARRAYS | changes).items() if v is not None})
        return Graph.load(tmp_path / "g.npz", directed=directed)

    return npz


def test_an_npz_file_is_undirected_unless_told(npz):
    assert (npz().directed, npz(directed=True).directed, npz().classes) == (False, True, ("0", "2"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": None}, "Save it with the arrays"),
        ({"edges": np.array([[0, 4]])}, "from 0 to 3"),
        ({"edges": np.zeros((3, 3))}, "edges of shape"),
        ({"node_labels": np.zeros(3)}, "labels of shape"),
        ({"node_labels": np.array([0, 0.5, 1, np.inf])}, "row 3: the label inf"),
        ({"node_labels": np.arange(1_001), "node_features": None}, "the limit is 1,000"),
        ({"node_labels": np.array([{}, 0, 0, 0])}, "not objects"),
        ({"train_masks": np.ones(3, bool)}, "split mask"),
    ],
)
def test_a_bad_npz_file_names_its_fault(npz, changes, message):
    with pytest.raises(InputError, match=message):
        npz(**changes)


def test_a_subgraph_keeps_the_edges_among_its_nodes(npz):
    graph = replace(npz(), edge_weights=np.array([1.0, 2, 3]))
    part = graph.subgraph([3, 1, 2])
    assert (part.ids.tolist(), part.classes) == (["3", "1", "2"], graph.classes)
    assert (part.edges.tolist(), part.edge_weights.tolist()) == ([[1, 0], [2, 1]], [2, 3])
    assert part.features[:, 0].tolist() == [6, 2, 4]
    assert part.splits[0].tolist() == [[False, True, False], [True, False, False]]
    assert graph.subgraph([]).n_nodes == 0


def test_the_fingerprint_follows_the_content(npz, table):
    assert fingerprint(npz()) == fingerprint(npz())
    graphs = [npz(), npz(directed=True), *(npz(**{key: value[::-1]}) for key, value in ARRAYS.items())]
    graphs += [table(x=["a", "bc"]), table(x=["ab", "c"]), table(x=[1.5, 2]), table({"x": "text"}, x=[1.5, 2])]
    graphs += [table(x=[np.ones(2), None]), table(x=[np.zeros(2), None])]
    assert len({fingerprint(graph) for graph in graphs}) == len(graphs)


def test_direction_and_weights_come_from_the_content():
    assert not Graph.from_scipy(np.array([[0, 1], [1, 0]])).directed
    graph = Graph.from_scipy(np.array([[0, 2], [0, 0]]), labels=["b", None])
    assert (graph.directed, graph.edge_weights.tolist(), graph.labels.tolist()) == (True, [2], [0, -1])
    karate = Graph.from_networkx(nx.karate_club_graph(), label="club")
    assert (karate.directed, karate.n_edges, karate.classes) == (False, 78, ("Mr. Hi", "Officer"))


def test_pyg_masks_and_sparse_features():
    import torch
    from torch_geometric.data import Data, HeteroData

    edges, mask = torch.tensor([[0, 1], [1, 0]]), torch.tensor([True, False, False])
    graph = Graph.from_pyg(Data(x=torch.eye(3).to_sparse(), edge_index=edges, train_mask=mask))
    assert not graph.directed
    assert graph.features.toarray().tolist() == np.eye(3).tolist()
    assert [part.sum(axis=1).tolist() for part in graph.splits] == [[1], [0], [0]]
    with pytest.raises(InputError, match="labels y on 0 node types"):
        Graph.from_pyg(HeteroData())


@pytest.mark.parametrize(("name", "sizes", "directed"), [("Texas", (183, 325), True), ("cora", (2708, 10556), False)])
def test_benchmarks_load_from_a_cache_even_a_damaged_one(real_data, tmp_path, monkeypatch, name, sizes, directed):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    graph = Graph.load(name)
    assert ((graph.n_nodes, graph.n_edges), graph.directed, len(graph.splits[0])) == (sizes, directed, 10)
    assert fingerprint(Graph.load(name)) == fingerprint(graph)
    (cached,) = (tmp_path / "graphwright").iterdir()
    cached.write_bytes(b"half")
    assert fingerprint(Graph.load(name)) == fingerprint(graph)


def test_missing_raw_files_are_not_downloaded(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHWRIGHT_DATA", str(tmp_path))
    with pytest.raises(InputError, match="holds no files"):
        Graph.load("texas")
    (tmp_path / "texas/raw").mkdir(parents=True)
    shutil.copy(real_data / "pyg/texas/raw/out1_graph_edges.txt", tmp_path / "texas/raw")
    with pytest.raises(InputError, match="lacks out1_node_feature_label"):
        Graph.load("texas")


def test_importing_the_data_layer_leaves_torch_alone():
    code = "import sys, graphwright.readers.sources, graphwright.targets.statistics; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
