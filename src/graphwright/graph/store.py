"""A graph as models read it: encoded features and edges, and no label."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
import scipy.sparse

from graphwright.graph.graph import Graph
from graphwright.graph.hops import id_keys


class LabelPaths(Protocol):
    """How labels reach examples along a database's keys. See `relational.label_paths`."""

    @property
    def blocks(self) -> tuple[Any, ...]: ...
    @property
    def nodes(self) -> np.ndarray: ...
    @property
    def times(self) -> np.ndarray: ...
    @property
    def keys(self) -> np.ndarray: ...
    def of_examples(self, rows: np.ndarray) -> Self: ...
    def summary(self, nodes: np.ndarray, times: np.ndarray, values: np.ndarray, n_folds: int) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class GraphStore:
    """The arrays from which every input of a model is derived.

    Attributes:
        features: ``(n_nodes, n_features)``, a numpy or a scipy matrix.
        edges: ``(2, n_edges)``, sources then targets.
        keys: The hashes of the nodes' ids, which seed the sampling of hop sets.
        positions: A row for each node, if a model may read them. See `graph.positions`.
        edge_features: ``(n_edges, k)`` standardised float32, with a row for each column of ``edges``.
        aggregates: Those of linked tables, standardised, with a row for each example and 0 where they are undefined.
        is_typed: Whether the graph was made from a database. Its examples come first, and any other nodes are rows
            of tables, whose features are in ``context``.
        is_timed: Whether it is typed and its examples have times. Its edges may then be read only as they are given.
        points: Where a saved Geom-GCN has the nodes, by the name of its embedding. See `nn.geometry`.
    """

    features: Any
    edges: np.ndarray
    keys: np.ndarray
    directed: bool = True
    edge_weights: np.ndarray | None = None
    edge_types: np.ndarray | None = None
    edge_type_names: tuple[str, ...] = ()
    positions: np.ndarray | None = None
    edge_features: np.ndarray | None = None
    aggregates: np.ndarray | None = None
    is_typed: bool = False
    is_timed: bool = False
    context: scipy.sparse.csr_array | None = None
    label_paths: LabelPaths | None = None
    points: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        features, n_edges = self.edge_features, self.edges.shape[1]
        if features is not None and (features.ndim != 2 or len(features) != n_edges):  # kernels check no bounds
            raise ValueError(f"edge features of shape {features.shape} do not have a row for each of {n_edges} edges")

    @property
    def n_edge_features(self) -> int:
        return 0 if self.edge_features is None else self.edge_features.shape[1]

    @property
    def n_examples(self) -> int:
        return len(self.keys if self.aggregates is None else self.aggregates)

    def of_examples(self, rows: np.ndarray) -> Self:
        """Return a timed store with these examples alone, in this order, and with the rows of tables that they read."""
        assert self.is_timed and self.aggregates is not None
        is_read, is_kept = np.zeros(len(self.keys), bool), np.zeros(self.edges.shape[1], bool)
        is_read[rows] = True
        for _ in range(2):  # an example's rows, and then their parents
            is_kept = is_read[self.edges[1]]
            is_read[self.edges[0, is_kept]] = True
        nodes = np.append(rows, self.n_examples + np.flatnonzero(is_read[self.n_examples :]))
        position = np.full(len(self.keys), -1, np.int32)
        position[nodes] = np.arange(len(nodes))
        return replace(
            self,
            features=self.features[nodes],
            keys=self.keys[nodes],
            edges=position[self.edges[:, is_kept]],
            edge_types=None if self.edge_types is None else self.edge_types[is_kept],
            edge_features=None if self.edge_features is None else self.edge_features[is_kept],
            aggregates=self.aggregates[rows],
            context=None if self.context is None else self.context[nodes],
            label_paths=self.label_paths and self.label_paths.of_examples(rows),
        )

    @classmethod
    def plain(cls, features: Any, edges: np.ndarray, ids: np.ndarray) -> Self:
        """Hold edges that have no weights or types."""
        features = scipy.sparse.csr_array(features) if scipy.sparse.issparse(features) else features
        return cls(features, edges.astype(np.int32), id_keys(ids))

    @classmethod
    def of(cls, features: Any, graph: Graph) -> Self:
        """Hold a graph's edges with their weights and types. Without types, a weight's sign serves as one."""
        weights, types, names = graph.edge_weights, graph.edge_types, graph.edge_type_names
        if weights is not None:
            weights = np.nan_to_num(weights, nan=1.0).clip(-1e15, 1e15).astype(np.float32)
            if types is None:
                types, names = (weights < 0).astype(np.int8), ("(positive)", "(negative)")
        store = cls.plain(features, graph.edges, graph.ids)
        return replace(store, directed=graph.directed, edge_weights=weights, edge_types=types, edge_type_names=names)
