"""Graphs from other libraries' objects, and from the constructor."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from builders import column_of
from torch_geometric.data import Batch, Data

from graphwright import Graph, InputError
from graphwright.readers.arrays import check_consistent

PATH = torch.tensor([[0, 1, 2], [1, 2, 3]])


def test_the_last_nodes_of_a_pyg_graph_may_have_no_edges():
    assert Graph.from_pyg(Data(edge_index=PATH, y=torch.arange(6) % 2)).n_nodes == 6


def test_pyg_attributes_that_are_not_read_get_a_note():
    data = Data(edge_index=PATH, feat=torch.ones(4, 2), edge_weights=torch.ones(3), num_nodes=4)
    assert '"edge_weights", "feat": not read' in Graph.from_pyg(data).notes[-1]


def test_the_advice_for_several_pyg_graphs_keeps_them_all():
    graphs = [Data(x=torch.ones(4, 2), edge_index=PATH, y=torch.arange(4) % 2)] * 2
    with pytest.raises(InputError, match=r"Batch\.from_data_list"):
        Graph.from_pyg(graphs)
    graph = Graph.from_pyg(Batch.from_data_list(graphs))
    assert (graph.n_nodes, graph.n_edges, graph.notes) == (8, 6, ())


def test_networkx_attributes_may_be_tensors():
    network, x = nx.path_graph(4), torch.arange(12.0).reshape(4, 3).requires_grad_()
    nx.set_node_attributes(network, {row: {"x": x[row], "y": torch.tensor(row % 2)} for row in network})
    nx.set_edge_attributes(network, torch.tensor(2.5), "weight")
    graph = Graph.from_networkx(network, label="y")
    assert (graph.classes, graph.edge_weights.tolist()) == (("0", "1"), [2.5] * 3)
    assert column_of(graph, "x").vectors().tolist() == x.tolist()


def test_scipy_entries_at_one_place_add_up():
    graph = Graph.from_scipy(scipy.sparse.coo_matrix(([1, 1, 3, -3], ([0, 0, 1, 1], [1, 1, 2, 2])), shape=(3, 3)))
    assert (graph.edges.tolist(), graph.edge_weights.tolist()) == ([[0], [1]], [2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edges": PATH.numpy() + 1}, "edge 2 names row 4, and there are 4 nodes"),
        ({"edges": PATH.numpy() - 1}, "edge 0 names row -1"),
        ({"edges": PATH.numpy().T}, "edges of shape"),
        ({"edges": PATH.tolist()}, "NumPy array"),
        ({"labels": np.arange(3)}, "labels have the shape"),
        ({"labels": np.arange(4)}, "positions in its 2 classes"),
        ({"features": np.eye(3)}, "features have the shape"),
        ({"edge_weights": np.ones(2)}, "edge_weights have the shape"),
        ({"edge_types": np.zeros(3, int)}, "edge_type_names"),
        ({"splits": (np.ones((1, 3), bool),) * 3}, "split mask"),
    ],
)
def test_fields_that_do_not_fit_together(change, message):
    graph = Graph(np.arange(4).astype(str), PATH.numpy(), np.arange(4) % 2, ("a", "b"), np.eye(4))
    check_consistent(graph)
    with pytest.raises(InputError, match=message):
        check_consistent(replace(graph, **change))
