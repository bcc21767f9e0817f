"""A graph as models read it: encoded features and edges, and no label."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse

from graphwright.graph.graph import Graph
from graphwright.graph.hops import id_keys


@dataclass(frozen=True, eq=False)
class GraphStore:
    """The arrays from which every input of a model is derived.

    Attributes:
        features: ``(n_nodes, n_features)``, a numpy or a scipy matrix.
        edges: ``(2, n_edges)``, sources then targets.
        keys: The hashes of the nodes' ids, which seed the sampling of hop sets.
        positions: A row for each node, if a model may read them. See `graph.positions`.
        edge_features: ``(n_edges, k)`` standardised float32, with a row for each column of ``edges``.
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

    def __post_init__(self) -> None:
        features, n_edges = self.edge_features, self.edges.shape[1]
        if features is not None and (features.ndim != 2 or len(features) != n_edges):  # kernels check no bounds
            raise ValueError(f"edge features of shape {features.shape} do not have a row for each of {n_edges} edges")

    @property
    def n_edge_features(self) -> int:
        return 0 if self.edge_features is None else self.edge_features.shape[1]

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
