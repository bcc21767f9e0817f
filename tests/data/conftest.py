import numpy as np
import pandas as pd
import pytest

from graphwright.data.graph import Graph
from graphwright.data.options import TableOptions


@pytest.fixture
def read(tmp_path):
    """Load a graph from the text, or bytes, of its two files."""

    def read(nodes, edges="source,target\n", reading=None, **options):
        for name, content in (("nodes.csv", nodes), ("edges.csv", edges)):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Graph.load(tmp_path, options=TableOptions(**options), reading=reading)

    return read


@pytest.fixture
def table():
    """Make a graph without edges from feature columns."""

    def table(kinds=None, **columns):
        nodes = pd.DataFrame(columns)
        nodes.insert(0, "id", [f"n{row}" for row in range(len(nodes))])
        return Graph.from_tables(nodes, pd.DataFrame(columns=["source", "target"]), kinds=kinds)

    return table


@pytest.fixture
def shop():
    """Return the node and edge tables of a small graph: 24 nodes, 21 of them labelled, and 48 edges."""
    rows = np.arange(24)
    ids = np.array([f"n{row:02d}" for row in rows], object)
    labels = np.array(["red", "green", "blue"], object)[rows % 3]
    labels[-3:] = None
    nodes = pd.DataFrame({"id": ids, "size": rows + 0.25, "zone": ["east", "west"] * 12, "label": labels})
    edges = pd.DataFrame({"source": np.repeat(ids, 2), "target": ids[(np.repeat(rows, 2) + [1, 5] * 24) % 24]})
    return nodes, edges
