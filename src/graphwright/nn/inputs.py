"""A graph in the form that networks read. It holds no labels."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from graphwright.data.hops import Direction, adjacency, hop_set, sampling_order
from graphwright.kernels.sparse import Sparse


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(len(values), np.float32), where=values > 0)


def _scaled(rows: np.ndarray, matrix: Any) -> Any:
    return scipy.sparse.diags_array(rows) @ matrix


class Neighbourhood:
    """One hop set, with each of its normalisations built once. Row v lists the nodes that v reads."""

    def __init__(self, members: scipy.sparse.csr_array, wanted: np.ndarray | None = None) -> None:
        self._members, self._wanted = members, wanted
        self._narrowed: dict[bytes, Neighbourhood] = {}

    def _sparse(self, matrix: Any) -> Sparse:
        return Sparse(matrix if self._wanted is None else _scaled(self._wanted, matrix))

    def _divided_by_roots(self, degrees: np.ndarray) -> Sparse:
        roots = _inverse(np.sqrt(degrees))
        return self._sparse(_scaled(roots, self._members) @ scipy.sparse.diags_array(roots))

    @cached_property
    def ones(self) -> Sparse:
        return self._sparse(self._members)

    @cached_property
    def mean(self) -> Sparse:
        return self._sparse(_scaled(_inverse(self._members.sum(1)), self._members))

    @cached_property
    def normalised(self) -> Sparse:
        """GCN's D^-1/2 A D^-1/2, with in-degrees."""
        return self._divided_by_roots(self._members.sum(1))

    @cached_property
    def normalised_by_sources(self) -> Sparse:
        """The same with out-degrees, as in PyG's Laplacian."""
        if np.array_equal(self._members.sum(0), self._members.sum(1)):
            return self.normalised
        return self._divided_by_roots(self._members.sum(0))

    def narrowed(self, rows: Tensor) -> Neighbourhood:
        """Return the same matrices with every other row empty, for a last layer whose other rows nobody reads."""
        index = rows.numpy(force=True)
        key = index.tobytes()
        if key not in self._narrowed:
            if len(self._narrowed) == 4:
                del self._narrowed[next(iter(self._narrowed))]
            wanted = np.zeros(self._members.shape[0], np.float32)
            wanted[index] = 1
            self._narrowed[key] = Neighbourhood(self._members, wanted)
        return self._narrowed[key]


class Inputs:
    """Encoded features and edges. Scaled features and hop sets are built on first use and kept.

    Args:
        features: ``(n_nodes, n_features)``, a numpy or a scipy matrix.
        edges: ``(2, n_edges)``, sources then targets.
        ids: The nodes' ids, which seed the sampling of hop sets.
    """

    def __init__(self, features: Any, edges: np.ndarray, ids: np.ndarray) -> None:
        self.n_nodes, self.n_features = features.shape
        self._raw, self._edges, self._ids = features, edges, ids
        self._features: dict[tuple[str, torch.device], Tensor | Sparse] = {}
        self._neighbourhoods: dict[tuple[object, ...], Neighbourhood] = {}

    def features(self, scaling: str, device: torch.device) -> Tensor | Sparse:
        if (scaling, device) not in self._features:
            x = scipy.sparse.csr_array(self._raw) if scipy.sparse.issparse(self._raw) else self._raw
            if scaling != "as-given":
                x = _scaled(_inverse(abs(x).sum(1) if scaling == "unit-sum" else np.sqrt((x * x).sum(1))), x)
            self._features[scaling, device] = (
                Sparse(x) if scipy.sparse.issparse(x) else torch.tensor(x, dtype=torch.float32, device=device)
            )
        return self._features[scaling, device]

    def neighbourhood(self, hop: int, direction: Direction, limit: int | None, self_loops: bool) -> Neighbourhood:
        key = hop, direction, limit if hop > 1 else None, self_loops
        if key not in self._neighbourhoods:
            members = hop_set(adjacency(self._edges, self.n_nodes, direction), hop, limit, self._order)
            if self_loops:
                members = members + scipy.sparse.eye_array(self.n_nodes, dtype=np.float32, format="csr")
            self._neighbourhoods[key] = Neighbourhood(members)
        return self._neighbourhoods[key]

    def links(self, direction: Direction) -> np.ndarray:
        """Return the distinct edges between different nodes, as ``(2, n_edges)``."""
        return np.stack(self.neighbourhood(1, direction, None, False).ones.matrix.nonzero()[::-1]).astype(np.int64)

    @cached_property
    def _order(self) -> np.ndarray:
        return sampling_order(self._ids)
