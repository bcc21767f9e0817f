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
