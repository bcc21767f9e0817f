"""Edge files that are not tables: Matrix Market, adjacency lists, SIF, and networkx's edge lists."""

import io
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from graphwright.base.errors import InputError
from graphwright.tables.grid import Table
from graphwright.tables.limits import check_limit

MULTILINE_ADVICE = "This looks like networkx's multiline adjacency list. Write the graph with write_edgelist instead."
# Columns are numbered as the file's cells are, so that --weight 3 means what it does for any file without a header.
_ENDS = ["1", "2"]
_WITH_ATTRIBUTES = re.compile(rb"(?:#.*\n|\s*\n)*[^\s,;]+([ \t,;])[^\s,;]+\1\{(?:'.*)?\}[ \t]*$", re.MULTILINE)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # as NumPy 2 prints its numbers


def read_matrix_market(data: bytes, name: str) -> Table:
    """Read a square matrix whose entry (i, j) is an edge from node i to node j, counted from 1."""
    import scipy.io
    import scipy.sparse

    try:
        n_rows, n_columns, n_entries, _, field, symmetry = scipy.io.mminfo(io.BytesIO(data))
        check_limit("nodes", n_rows, name)
        check_limit("edges", n_entries, name)
        if n_rows != n_columns or field == "complex":
            raise InputError(f"{name} is a {field} matrix of {n_rows:,} by {n_columns:,}. Give a real, square one.")
        matrix = scipy.sparse.coo_matrix(scipy.io.mmread(io.BytesIO(data)))
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(f"{name} is not a Matrix Market file ({error}). Correct it.") from error
    undirected = symmetry == "symmetric"
    stored = matrix.row >= matrix.col if undirected else slice(None)  # SciPy adds the reverse edges
    frame = pd.DataFrame({"1": matrix.row[stored] + 1, "2": matrix.col[stored] + 1})
    defaults: dict[str, Any] = {"directed": not undirected, "numbered_nodes": True}
    if field != "pattern":
        frame["3"] = matrix.data[stored]
        defaults["weight"] = "3"
    return _table(name, frame, defaults, range(1, n_rows + 1))


def read_adjacency_list(data: bytes, name: str) -> Table:
    """Read lines of a node and its neighbours."""
    import networkx as nx

    lines = _lines(data.decode())
    if any(line.rstrip().endswith("}") for line in lines):
        raise InputError(f"{name}: {MULTILINE_ADVICE}")
    if not any(re.search(r"[^\s,;]\s+[^\s,;]", line) for line in lines):  # no space stands alone between two nodes
        lines = _lines(re.sub("[,;]", " ", "\n".join(lines)))
    graph = nx.parse_adjlist(lines, comments="\0", create_using=nx.MultiDiGraph)
    return _table(name, pd.DataFrame(list(graph.edges()), columns=_ENDS), {}, graph.nodes)


def read_sif(data: bytes, name: str) -> Table:
    """Read Cytoscape's lines of a source, a type and targets. If any line has a tab, names may hold spaces."""
    text = data.decode()
    separator = "\t" if "\t" in text else None
    rows, nodes = [], []
    for number, line in enumerate(text.split("\n"), 1):
        cells = [cell.strip() for cell in line.split(separator) if cell.strip()]
        if len(cells) == 2:
            raise InputError(f"{name}, line {number}: two cells. Write a source, a type and a target, or a node alone.")
        rows += [(cells[0], cells[1], target) for target in cells[2:]]
        nodes += cells[:1] + cells[2:]
    defaults = {"source": "1", "relation": "2", "target": "3"}
    return _table(name, pd.DataFrame(rows, columns=["1", "2", "3"]), defaults, dict.fromkeys(nodes))


def read_attributed_edges(data: bytes, name: str) -> Table | None:
    """Read lines such as ``a b {'weight': 1.2}``, which networkx writes. Return ``None`` for any other file."""
    if not (first := _WITH_ATTRIBUTES.match(data[:100_000])):
        return None
    import networkx as nx

    lines = _lines(_NUMPY_SCALAR.sub(r"\1", data.decode()))
    separator = first[1].decode()
    try:
        graph = nx.parse_edgelist(lines, None, None if separator.isspace() else separator, nx.MultiDiGraph)
    except TypeError as error:
        raise InputError(f"{name}: {error} Write the edges as CSV, with networkx.to_pandas_edgelist.") from error
    rows = [{"1": start, "2": end} | attributes for start, end, attributes in graph.edges(data=True)]
    return _table(name, pd.DataFrame(rows, dtype=object).rename(columns=str), {}, None)


def _lines(text: str) -> list[str]:
    """Return the lines that are not comments. networkx itself would also cut an id such as C# short."""
    return [line for line in text.split("\n") if line.strip() and not line.startswith("#")]


def _table(name: str, frame: pd.DataFrame, defaults: Mapping[str, Any], nodes: Iterable[object] | None) -> Table:
    ids = None if nodes is None else pa.array(map(str, nodes), pa.large_string())
    defaults = {"source": "1", "target": "2", **defaults}
    return Table(name=name, frame=frame, lines=np.arange(len(frame)) + 1, unit="edge", defaults=defaults, nodes=ids)


EDGE_FORMATS: dict[str, Callable[[bytes, str], Table]] = {
    ".mtx": read_matrix_market,
    ".adjlist": read_adjacency_list,
    ".sif": read_sif,
}
