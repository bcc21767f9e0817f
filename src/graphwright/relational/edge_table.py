"""The edge table of a graph whose nodes have no times, which networks read edge by edge."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse

from graphwright.features.encoding import Encoder
from graphwright.graph.database import Database, Link, LinkedTable
from graphwright.graph.graph import Graph
from graphwright.readers.edge_database import EDGES, NODES
from graphwright.relational.table_encoders import encode_rows, fit_encoder
from graphwright.tables.schema import Schema

_MOST_FEATURES, _MOST_VALUES = 32, 200_000_000  # of an edge, and of all
_ROWS_AT_ONCE = 2**16
_LEAST_REPEATS = 0.01  # of the edges


def edge_database(graph: Graph) -> Database:
    """Return the graph's edges as a database, without the nodes' columns, which models read through the graph.

    A graph from arrays has none of its own, and one whose edges were replaced has that of other edges.
    """
    bare, database = pd.DataFrame(index=range(graph.n_nodes)), graph.database
    ends = {} if database is None else {link.column: link.rows for link in database.links if link.table == EDGES}
    if database is not None and np.array_equal([ends.get("source", []), ends.get("target", [])], graph.edges):
        nodes = replace(database.tables[NODES], columns=bare)
        return replace(database, tables={**database.tables, NODES: nodes})
    names, columns = weight_and_type_columns(graph), pd.DataFrame(index=range(graph.n_edges))
    if graph.edge_weights is not None:
        columns[names[0]] = graph.edge_weights
    if graph.edge_types is not None:
        columns[names[1]] = np.array([*graph.edge_type_names, ""], object)[graph.edge_types]
    edges = LinkedTable(columns, Schema(kinds={names[1]: "category"}))
    links = tuple(Link(EDGES, name, NODES, rows) for name, rows in zip(("source", "target"), graph.edges, strict=True))
    return Database({NODES: LinkedTable(bare, ids=graph.ids), EDGES: edges}, links, NODES)


def weight_and_type_columns(graph: Graph) -> tuple[str, str]:
    schema = Schema.of(graph.reading)
    return schema.weight or "edge_weight", schema.relation or "edge_type"


def says_more_than_pairs(graph: Graph) -> bool:
    """Say whether the edges have columns beyond a weight and a type, or times, or more than a few stray repeats."""
    if (database := graph.database) is not None:
        edges = database.tables[EDGES]
        if (
            len(database.tables) > 2
            or edges.times is not None
            or set(edges.columns) - set(weight_and_type_columns(graph))
        ):
            return True
    keys = graph.edges[0] * graph.n_nodes + graph.edges[1]
    if graph.edge_types is not None:
        keys = keys * (len(graph.edge_type_names) + 1) + graph.edge_types
    keys.sort()
    return int(np.count_nonzero(keys[1:] == keys[:-1])) > _LEAST_REPEATS * graph.n_edges


class EdgeEncoder(NamedTuple):
    """Gives each edge the features of its columns that vary most, and its age if edges have times."""

    encoder: Encoder | None
    kept: tuple[int, ...]
    usual_age: float | None

    @classmethod
    def fit(cls, table: LinkedTable) -> Self:
        ages = _ages(table)
        usual_age = float(np.median(ages[ages > 0])) if (ages > 0).any() else None
        if (encoder := fit_encoder(EDGES, table, np.inf)) is None:
            return cls(None, (), usual_age)
        sample = np.arange(0, len(table), 1 + len(table) // _ROWS_AT_ONCE)
        x = scipy.sparse.csr_array(encode_rows(encoder, EDGES, table, sample))
        most = max(1, min(_MOST_FEATURES, _MOST_VALUES // len(table)))
        kept = np.argsort(x.mean(0) ** 2 - (x * x).mean(0), kind="stable")[:most]
        return cls(encoder, tuple(sorted(kept.tolist())), usual_age)

    def transform(self, table: LinkedTable) -> np.ndarray:
        features = np.zeros((len(table), len(self.kept) + (self.usual_age is not None)), np.float32)
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = np.arange(start, min(len(table), start + _ROWS_AT_ONCE))
            if self.encoder:
                x = encode_rows(self.encoder, EDGES, table, rows)[:, list(self.kept)]
                features[rows, : len(self.kept)] = x.toarray() if scipy.sparse.issparse(x) else x
        if self.usual_age is not None:
            features[:, -1] = 2 * np.nan_to_num(np.log1p(_ages(table) / self.usual_age) - np.log(2)).clip(max=3)
        return features


def _ages(table: LinkedTable) -> np.ndarray:
    """Return the time from each row to the latest, or NaN for a row without one."""
    if table.times is None or not (dated := np.isfinite(table.times)).any():
        return np.full(len(table), np.nan)
    return np.where(dated, table.times[dated].max() - table.times, np.nan)
