"""PyG's objects that hold more than one table."""

import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToUndirected

from graphwright import Graph, InputError
from graphwright.readers.arrays import check_consistent


def library():
    data = HeteroData()
    data["author"].x, data["author"].y = torch.eye(4), torch.tensor([0, 1, 0, 1])
    data["paper"].x, data["paper"].time = torch.ones(3, 40), torch.tensor([2019, 2020, 2021])
    data["author", "writes", "paper"].edge_index = torch.tensor([[0, 1, 3], [2, 0, 0]])
    data["author", "writes", "paper"].edge_attr = torch.tensor([[1.0, 2], [3, 4], [5, 6]])
    data["author", "knows", "author"].edge_index = torch.tensor([[0, 1], [1, 0]])
    return data


def test_each_type_is_a_table_and_reverses_are_not_doubled():
    graph = Graph.from_pyg(ToUndirected()(library()))
    check_consistent(graph)
    tables = graph.database.tables
    assert list(tables) == ["author", "paper", "author__writes__paper", "author__knows__author"]
    assert list(tables["paper"].columns) == ["x"] and graph.features.shape == (4, 4)
    assert list(tables["author__writes__paper"].columns) == ["edge_attr_0", "edge_attr_1"]
    assert tables["author__writes__paper"].times.tolist() == [2021, 2019, 2019]
    assert graph.edges.tolist() == [[0, 1], [1, 0]]


def test_the_type_to_predict_and_the_edges_are_checked():
    data = library()
    data["paper"].y = torch.tensor([0, 1, 1])
    with pytest.raises(InputError, match='table=, one of: "author", "paper"'):
        Graph.from_pyg(data)
    assert Graph.from_pyg(data, table="paper", label_delay=1).reading["label_delay"] == 1
    data["author", "writes", "paper"].edge_index[1, 0] = 3
    with pytest.raises(InputError, match='edge 0 names row 3 of "paper"'):
        Graph.from_pyg(data, table="paper")


def test_a_data_has_a_database_only_with_edge_attributes():
    data = Data(x=torch.eye(3), edge_index=torch.tensor([[0, 1], [1, 2]]), edge_type=torch.tensor([4, 7]))
    assert Graph.from_pyg(data).database is None
    data.edge_attr = torch.tensor([0.5, 1.5])
    graph = Graph.from_pyg(data)
    assert graph.features.shape == (3, 3)
    assert graph.database.tables["edges"].columns.to_dict("list") == {"edge_attr": [0.5, 1.5], "edge_type": ["4", "7"]}
