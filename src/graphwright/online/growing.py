"""Predicting a new node, from the part of the graph that it joins."""

from dataclasses import replace

import numpy as np

from graphwright.graph.database import LinkedTable
from graphwright.graph.graph import Graph
from graphwright.graph.hops import id_keys, neighbours
from graphwright.graph.labels import code_text
from graphwright.graph.positions import with_new_nodes
from graphwright.graph.store import GraphStore
from graphwright.online.excerpt import Tie, joined, rows_of
from graphwright.online.new_node import NewNode
from graphwright.online.patch import Patch
from graphwright.online.prepared import Prepared, moved, stacked, with_unknown_labels
from graphwright.readers.edge_database import EDGES, NODES
from graphwright.relational.edge_table import weight_and_type_columns
from graphwright.relational.paths import Key
from graphwright.tables.cells import as_text
from graphwright.tables.numbers import parse_numbers

MOST_NODES, MOST_ROWS = 20_000, 20_000  # around a new node: of a graph, and of a table by one key


def predict_new(prepared: Prepared, node: NewNode, time: float) -> np.ndarray:
    """Return what the pipeline would predict for the node in a graph that had it, as one row."""
    features = prepared.pipeline.encoder.transform(node.graph)
    if prepared.store.is_typed:
        return prepared.predict(prepared.typed_patch(prepared.excerpt(node, time, MOST_ROWS), time, [()], features))

    n_nodes, none = prepared.nodes.graph.n_nodes, np.zeros(0, np.int64)
    ends = np.stack([node.parents.get(Key(EDGES, end, NODES), none) for end in ("source", "target")])
    partners = np.unique(ends[ends < n_nodes])
    found = prepared.nearby.around(partners, prepared.reach - 1, MOST_NODES)
    old = prepared.whole.part(*found)
    new = _edges_of(prepared, node, np.where(ends < n_nodes, 1 + np.searchsorted(partners, ends), 0))
    store = replace(
        _with_edges_of(replace(old.store, edges=old.store.edges + 1, edge_features=None), new),
        features=stacked(features, old.store.features),
        keys=np.append(id_keys(node.graph.ids), old.store.keys),
    )
    if store.positions is not None:
        positions = np.pad(store.positions, ((1, 0), (0, 0)))
        links = neighbours(store.edges, len(positions), "undirected")
        store = replace(store, positions=with_new_nodes(positions, np.arange(len(positions)) > 0, links))
    if store.aggregates is not None:
        changed = _aggregates(prepared, node, partners, time)
        store = replace(store, aggregates=np.concatenate([changed, store.aggregates[len(partners) :]]))
    if old.store.edge_features is not None:
        store = replace(store, edge_features=_edge_features(prepared, node, found.edges))
    return prepared.predict(Patch(store, with_unknown_labels(old.labels, 1, 0)))


def _edges_of(prepared: Prepared, node: NewNode, ends: np.ndarray) -> GraphStore:
    """Return a store of the new edges alone, with their weights and types."""
    graph, table = prepared.nodes.graph, node.tables.get(EDGES)
    new: Graph = replace(node.graph, edges=ends)
    weight, relation = weight_and_type_columns(graph)
    if table is not None and graph.edge_weights is not None:
        values = parse_numbers(table.columns[weight], table.schema.notation.get(weight)).values
        new = replace(new, edge_weights=values)
    if table is not None and graph.edge_types is not None:
        types, names = code_text(as_text(table.columns[relation]))
        new = replace(new, edge_types=types, edge_type_names=names)
    return GraphStore.of(np.zeros((1, 0)), prepared.pipeline.encoder.clip_weights(new))


def _with_edges_of(store: GraphStore, new: GraphStore) -> GraphStore:
    store = replace(store, edges=np.hstack([store.edges, new.edges]))
    if store.edge_weights is not None and new.edge_weights is not None:
        store = replace(store, edge_weights=np.append(store.edge_weights, new.edge_weights))
    if store.edge_types is not None and new.edge_types is not None:
        names = tuple(dict.fromkeys([*store.edge_type_names, *new.edge_type_names]))
        types = np.array([*map(names.index, new.edge_type_names), -1])[new.edge_types]
        store = replace(store, edge_types=np.append(store.edge_types, types), edge_type_names=names)
    return store


def _aggregates(prepared: Prepared, node: NewNode, partners: np.ndarray, time: float) -> np.ndarray:
    """Return the aggregates of the node, and then those of its partners, which its edges change."""
    excerpt, n_edges = prepared.excerpt(node, time, MOST_ROWS, partners), prepared.nodes.graph.n_edges
    keys = tuple(key for key in prepared.linked.aggregator.keys if key.table == EDGES)
    new_edges = [Tie(keys, row) for row in np.flatnonzero(excerpt.rows[EDGES] >= n_edges).tolist()]
    local = prepared.aggregator_of(excerpt.copies_without([(), new_edges]))
    places = 2 * (1 + np.searchsorted(excerpt.rows[NODES][1:], partners))
    rows = np.concatenate([[0], places, places + 1])
    own, after, before = np.split(local.unscaled(rows, np.full(len(rows), time)), [1, 1 + len(partners)])
    exact = prepared.aggregator.unscaled(partners, np.full(len(partners), time))
    return np.nan_to_num(local.scaled(np.concatenate([own, moved(exact, before, after)])))


def _edge_features(prepared: Prepared, node: NewNode, edges: np.ndarray) -> np.ndarray:
    """Return the features of some edges and then of the new ones. Their ages count from the latest of all."""
    encoder, table = prepared.linked.edges, prepared.nodes.database.tables[EDGES]
    assert encoder is not None
    latest = prepared.aggregator.index.tables[EDGES]
    last = latest.original[max(0, latest.n_dated - 1) : latest.n_dated]
    rows: LinkedTable = rows_of(table, np.append(last, edges))
    return encoder.transform(joined(rows, node.tables[EDGES]) if EDGES in node.tables else rows)[len(last) :]
