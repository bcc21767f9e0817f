"""Writing a graph in any supported form and reading it back gives the same graph."""

import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from graphwright.features.encoding import Encoder
from graphwright.graph.graph import Graph

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=15)

names = st.one_of(
    st.sampled_from(["007", "7", "NA", "NAN", "null", "1e3", "1.0", "9223372036854775807", "#tag", "True"]),
    st.text("aB0 é字,;|'\"", min_size=1, max_size=6).filter(lambda name: name == name.strip()),
)


@st.composite
def tables(draw):
    ids = draw(st.lists(names, min_size=2, max_size=10, unique=True))

    def column(cells):
        return draw(st.lists(cells, min_size=len(ids), max_size=len(ids)))

    nodes = {
        "id": ids,
        "amount": column(st.integers(-(10**7), 10**7).map(lambda cents: cents / 100) | st.just(np.nan)),
        "city": column(st.sampled_from(["Oslo", "São Paulo", "NA", None])),
        "member": column(st.booleans()),
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(column(st.integers(0, 50_000)), "h"),
        "note": column(st.sampled_from(["paid late, again", 'said "no"\nand left', "paid in full; thanks"])),
        "label": column(st.sampled_from(draw(st.lists(names, min_size=1, max_size=3))) | st.none()),
    }
    ends = st.sampled_from(ids)
    edges = draw(st.lists(st.tuples(ends, ends, st.integers(1, 99).map(lambda w: w / 4)), max_size=12))
    return pd.DataFrame(nodes), pd.DataFrame(edges, columns=["source", "target", "weight"])


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path),
    "excel.csv": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", decimal=",", encoding="utf-8-sig", date_format="%d.%m.%Y %H:%M"
    ),
    "txt": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16", lineterminator="\r\n"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def encoded(graph):
    return scipy.sparse.csr_matrix(Encoder.fit(graph).transform(graph)).toarray()


def assert_same(graph, nodes, edges):
    assert graph.ids.tolist() == nodes["id"].tolist()
    assert [(*graph.classes, "")[code] for code in graph.labels] == nodes["label"].fillna("").tolist()
    weights = graph.edge_weights if graph.n_edges else []
    assert sorted(zip(*graph.ids[graph.edges], weights, strict=True)) == sorted(map(tuple, edges.to_numpy()))
    np.testing.assert_allclose(encoded(graph), encoded(Graph.from_tables(nodes, edges)), atol=1e-5)


@pytest.mark.parametrize("form", WRITERS)
@seeded
@given(tables())
def test_files(form, pair):
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in zip(("nodes", "edges"), pair, strict=True):
            WRITERS[form](frame, Path(folder) / f"{name}.{form}")
        assert_same(Graph.load(folder), *pair)


@seeded
@given(tables())
def test_networkx(pair):
    nodes, edges = pair
    network = nx.MultiDiGraph()
    network.add_nodes_from(nodes.set_index("id").to_dict("index").items())
    network.add_weighted_edges_from(edges.to_numpy())
    assert_same(Graph.from_networkx(network), nodes, edges)


@seeded
@given(st.integers(1, 12), st.integers(0, 2**32))
def test_arrays(n_nodes, seed):
    import torch
    from torch_geometric.data import Data

    random = np.random.default_rng(seed)
    adjacency = random.random((n_nodes, n_nodes)) < 0.2
    edges, x, y = np.argwhere(adjacency), random.normal(size=(n_nodes, 3)), random.integers(-1, 3, n_nodes)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "graph.npz", node_features=x, node_labels=y, edges=edges)
        from_file = Graph.load(Path(folder) / "graph.npz")
    data = Data(x=torch.tensor(x), y=torch.tensor(y), edge_index=torch.tensor(edges.T))
    for graph in (from_file, Graph.from_pyg(data), Graph.from_scipy(scipy.sparse.csr_array(adjacency), x, y)):
        assert graph.ids.tolist() == [str(row) for row in range(n_nodes)]
        assert graph.edges.T.tolist() == edges.tolist()
        assert [int((*graph.classes, -1)[code]) for code in graph.labels] == y.tolist()
        assert graph.features.tolist() == x.tolist()
