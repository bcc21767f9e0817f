"""A hash of a graph's content, by which a resumed run knows its data."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from graphwright.graph.graph import Graph
from graphwright.tables.cells import as_text, cell_text, holds_lists
from graphwright.tables.schema import Schema


def fingerprint(graph: Graph) -> str:
    """Return a hash that changes when the graph's content does."""
    digest = hashlib.sha256()

    def add(part: Any) -> None:
        if isinstance(part, np.ndarray):
            add([part.dtype.str, part.shape])
            digest.update(np.ascontiguousarray(part).tobytes())
        else:
            digest.update(json.dumps(part, sort_keys=True).encode())

    add([graph.ids.tolist(), graph.classes, graph.directed, graph.edge_type_names])
    schema = Schema.of(graph.reading)
    add([schema.kinds, schema.notation])
    for array in (graph.edges, graph.labels, graph.edge_weights, graph.edge_types, *(graph.splits or ())):
        add(array)
    if isinstance(graph.features, pd.DataFrame):
        for name, column in graph.features.items():
            add(name)
            if column.dtype.kind == "f":
                add(column.to_numpy(float, na_value=np.nan))
            elif holds_lists(column):
                for cell in column.array:
                    add(cell if isinstance(cell, np.ndarray) and cell.dtype != object else cell_text(cell))
            else:
                add(as_text(column).to_pylist())
    elif scipy.sparse.issparse(graph.features):
        matrix = graph.features.tocsr().sorted_indices()
        for array in (matrix.shape, matrix.indptr.astype(int), matrix.indices.astype(int), matrix.data):
            add(array)
    else:
        add(graph.features)
    return digest.hexdigest()
