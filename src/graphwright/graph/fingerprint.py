"""A hash of a graph's content, by which a resumed run knows its data."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import scipy.sparse
from zlib_ng import zlib_ng

from graphwright.graph.database import Database
from graphwright.graph.graph import Graph
from graphwright.tables.cells import as_text, cell_text, holds_lists
from graphwright.tables.schema import Schema

_MANY_NODES = 2_000_000  # above this, SHA-256 of every value would take longer than loading does
_BLOCK = 2**16  # bytes


def _checksums(content: np.ndarray) -> bytes:
    blocks = (content[start : start + _BLOCK].data for start in range(0, len(content), _BLOCK))
    return b"".join(zlib_ng.crc32(block).to_bytes(4) for block in blocks)


class _Digest:
    def __init__(self, is_large: bool) -> None:
        self.hash = hashlib.sha256()
        self.is_large = is_large

    def add(self, part: Any) -> None:
        if isinstance(part, np.ndarray):
            self.add([part.dtype.str, part.shape])
            content = np.ascontiguousarray(part).reshape(-1).view(np.uint8)
            self.hash.update(_checksums(content) if self.is_large else content.data)
        else:
            self.hash.update(json.dumps(part, sort_keys=True).encode())

    def add_column(self, column: pd.Series) -> None:
        if column.dtype.kind in ("biuf" if self.is_large else "f"):
            self.add(column.to_numpy(float, na_value=np.nan))
        elif holds_lists(column):
            for cell in column.array:
                self.add(cell if isinstance(cell, np.ndarray) and cell.dtype != object else cell_text(cell))
        elif self.is_large:
            text = as_text(column)
            self.add(lengths := pc.binary_length(text).to_numpy())
            self.add(np.frombuffer(text.buffers()[2], np.uint8, lengths.sum()))
        else:
            self.add(as_text(column).to_pylist())


def fingerprint(graph: Graph) -> str:
    """Return a hash that changes when the graph's content does."""
    digest = _Digest(graph.n_nodes > _MANY_NODES)
    digest.add([graph.ids.tolist(), graph.classes, graph.directed, graph.edge_type_names])
    schema = Schema.of(graph.reading)
    digest.add([schema.kinds, schema.notation])
    for array in (graph.edges, graph.labels, graph.edge_weights, graph.edge_types, *(graph.splits or ())):
        digest.add(array)
    if isinstance(graph.features, pd.DataFrame):
        for name, column in graph.features.items():
            digest.add(name)
            digest.add_column(column)
    elif scipy.sparse.issparse(graph.features):
        matrix = graph.features.tocsr().sorted_indices()
        for array in (matrix.shape, matrix.indptr.astype(int), matrix.indices.astype(int), matrix.data):
            digest.add(array)
    else:
        digest.add(graph.features)
    if graph.database is not None:
        digest.is_large = True  # the other tables may have many times the rows
        digest.add(schema.label_delay)
        _add_database(digest, graph.database)
    if (timed := graph.timed_labels) is not None:
        for array in (timed.nodes, timed.times, timed.labels):
            digest.add(array)
        _add_frame(digest, timed.splits)
    return digest.hash.hexdigest()


def _add_database(digest: _Digest, database: Database) -> None:
    digest.add([database.main, database.clock])
    for name, table in database.tables.items():
        digest.add([name, len(table), table.schema.kinds, table.schema.notation])
        digest.add(table.times)
        _add_frame(digest, table.columns)
    for link in database.links:
        digest.add([link.table, link.column, link.parent])
        digest.add(link.rows)


def _add_frame(digest: _Digest, frame: pd.DataFrame) -> None:
    for name, column in frame.items():
        digest.add(name)
        digest.add_column(pd.util.hash_pandas_object(column, index=False) if column.dtype.kind in "mM" else column)
