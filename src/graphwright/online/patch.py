"""A small part of a graph around one node, and copies of it that a model predicts in one pass."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from graphwright.graph.store import GraphStore
from graphwright.nn.aggregates import set_labels_along_keys
from graphwright.nn.inputs import History, Inputs


def _rows(matrix: Any, rows: np.ndarray) -> Any:
    return None if matrix is None else matrix[rows]


def with_edges(store: GraphStore, chosen: np.ndarray) -> GraphStore:
    """Return the store with these edges alone, by their positions or by a mask."""
    return replace(
        store,
        edges=store.edges[:, chosen],
        edge_weights=_rows(store.edge_weights, chosen),
        edge_types=_rows(store.edge_types, chosen),
        edge_features=_rows(store.edge_features, chosen),
    )


@dataclass(frozen=True)
class Patch:
    """One or more copies of a node's surroundings. Node ``i`` of copy ``k`` is row ``i * n_copies + k``.

    The node itself is each copy's first, so the first ``n_copies`` rows are those to predict.

    Attributes:
        labels: As `Inputs.visible_labels`.
        summary: In a typed graph, the known labels that reach each copy's node, from the whole ``history``.
    """

    store: GraphStore
    labels: np.ndarray
    summary: np.ndarray | None = None
    history: History | None = None
    n_copies: int = 1

    @property
    def n_nodes(self) -> int:
        return len(self.labels)

    def inputs(self) -> Inputs:
        inputs = Inputs(self.store, None, self.labels, self.history)
        if self.summary is not None:
            set_labels_along_keys(inputs, self.summary)
        return inputs

    def part(self, nodes: np.ndarray, edges: np.ndarray, ends: np.ndarray, n_copies: int = 1) -> Self:
        """Return some nodes and edges, which may repeat.

        Args:
            ends: The ``(2, n_edges)`` ends of those edges, as positions in ``nodes``.
        """
        store, predicted = self.store, nodes[:n_copies]
        store = replace(
            with_edges(store, edges),
            edges=ends.astype(np.int32),
            features=store.features[nodes],
            keys=store.keys[nodes],
            positions=_rows(store.positions, nodes),
            context=_rows(store.context, nodes),
            aggregates=_rows(store.aggregates, predicted if store.is_typed else nodes),
            label_paths=None,
        )
        summary = _rows(self.summary, predicted)
        return replace(self, store=store, labels=self.labels[nodes], summary=summary, n_copies=n_copies)

    def copied(self, count: int) -> Self:
        edges = self.store.edges
        ends = (edges[:, :, None] * count + np.arange(count)).reshape(2, -1)
        return self.part(np.arange(self.n_nodes).repeat(count), np.arange(edges.shape[1]).repeat(count), ends, count)
