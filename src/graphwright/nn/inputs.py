"""A graph in the form that networks read. The only labels in it are those that it is told to know."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from graphwright.graph.graph import Graph
from graphwright.graph.hops import Direction, Flow, adjacency, flows, hop_set, id_keys
from graphwright.kernels.sparse import Sparse
from graphwright.kernels.typed import Typed
from graphwright.nn.neighbourhood import Neighbourhood, inverse, scaled

FOLDS = 8
_RECENT_TABLES = 12

T = TypeVar("T")


def as_operand(matrix: Any, device: torch.device) -> Tensor | Sparse:
    if scipy.sparse.issparse(matrix):
        return Sparse(matrix)
    return torch.from_numpy(np.require(matrix, np.float32, ["C", "W"])).to(device)


def _bytes_in(value: Any, seen: set[int]) -> int:
    if id(value) in seen:
        return 0
    seen.add(id(value))
    if isinstance(value, np.ndarray | Tensor):
        return value.nbytes
    parts = (
        value
        if isinstance(value, list | tuple)
        else (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    )
    return sum(_bytes_in(part, seen) for part in parts)


class Inputs:
    """Encoded features and edges. Scaled features and hop sets are built on first use and kept.

    Args:
        features: ``(n_nodes, n_features)``, a numpy or a scipy matrix.
        edges: ``(2, n_edges)``, sources then targets.
        ids: The nodes' ids, which seed the sampling of hop sets.

    Attributes:
        known: Each node's class if a model may read it, and else -1.
        allowance: The bytes that `make_room` leaves built.
    """

    def __init__(self, features: Any, edges: np.ndarray, ids: np.ndarray) -> None:
        self.n_nodes, self.n_features = features.shape
        self.raw = scipy.sparse.csr_array(features) if scipy.sparse.issparse(features) else features
        self.edges, self.keys = edges.astype(np.int32), id_keys(ids)
        self.known = np.full(self.n_nodes, -1)
        self.directed, self.allowance = True, math.inf
        self.edge_weights: np.ndarray | None = None
        self.edge_types: np.ndarray | None = None
        self.edge_type_names: tuple[str, ...] = ()
        self._kept: dict[Any, Any] = {}
        self._recent: dict[Any, Any] = {}

    @classmethod
    def of(cls, features: Any, graph: Graph) -> Self:
        """Read a graph's edges with their weights and types. Without types, a weight's sign serves as one."""
        inputs = cls(features, graph.edges, graph.ids)
        inputs.directed, inputs.edge_types = graph.directed, graph.edge_types
        inputs.edge_type_names = graph.edge_type_names
        if graph.edge_weights is not None:
            inputs.edge_weights = np.nan_to_num(graph.edge_weights, nan=1.0).clip(-1e15, 1e15).astype(np.float32)
            if graph.edge_types is None:
                inputs.edge_types = (inputs.edge_weights < 0).astype(np.int8)
                inputs.edge_type_names = ("(positive)", "(negative)")
        return inputs

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kept": {}, "_recent": {}}

    def knowing(self, rows: np.ndarray, labels: np.ndarray) -> Self:
        """Return the same graph with these labels known, and no others."""
        other = copy.copy(self)
        other.known, other._kept = np.full(self.n_nodes, -1), self._kept
        other.known[rows] = labels
        return other

    def with_features(self, features: Any) -> Self:
        """Return the same graph with other values in its features. The hop sets are shared."""
        other = copy.copy(self)
        other.raw = features
        other._kept, other._recent = (
            {key: value for key, value in store.items() if key[0] not in ("matrix", "features")}
            for store in (self._kept, self._recent)
        )
        return other

    @property
    def folds(self) -> np.ndarray:
        """Each node's fold, by its id. What is computed for a known node leaves out the labels of its fold."""
        return self.kept("folds", lambda: (self.keys % np.uint64(FOLDS)).astype(np.int8))

    def kept(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return something that depends on no label, and build it only once."""
        value = self._kept.pop(key) if key in self._kept else build()
        self._kept[key] = value
        return value

    def recent(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return a table of some rows, and keep the last few of them."""
        table = self._recent.pop(key) if key in self._recent else build()
        self._recent[key] = table
        if len(self._recent) > _RECENT_TABLES:
            del self._recent[next(iter(self._recent))]
        return table

    def make_room(self, spare: float = math.inf) -> None:
        """Free what was used longest ago, until the rest takes no more than the allowance or ``spare`` bytes."""
        room, seen = min(self.allowance, spare), {id(self.raw)}
        for store in () if math.isinf(room) else (self._kept, self._recent):
            for key in reversed(list(store)):
                room -= _bytes_in(store[key], seen)
                if room < 0:
                    del store[key]

    def matrix(self, scaling: str) -> Any:
        """Return the features, scaled, as a numpy or a scipy matrix."""
        x = self.raw
        if scaling == "as-given":
            return x
        size = (lambda: abs(x).sum(1)) if scaling == "unit-sum" else (lambda: np.sqrt((x * x).sum(1)))
        return self.kept(("matrix", scaling), lambda: scaled(inverse(size()), x))

    def features(self, scaling: str, device: torch.device) -> Tensor | Sparse:
        return self.kept(("features", scaling, device), lambda: as_operand(self.matrix(scaling), device))

    def _adjacency(self, flow: Flow, weighted: bool = False, chosen: Any = slice(None)) -> scipy.sparse.csr_array:
        weights = self.edge_weights[chosen] if weighted and self.edge_weights is not None else None
        return adjacency(self.edges[:, chosen], self.n_nodes, flow, weights)

    def _self_loops(self) -> scipy.sparse.csr_array:
        return self._adjacency("as-given", chosen=self.edges[0] == self.edges[1])

    def _hop_set(self, matrix: scipy.sparse.csr_array, hop: int, limit: int | None, walks: int) -> Any:
        order = self.kept("order", lambda: np.argsort(self.keys, kind="stable"))
        return hop_set(matrix, hop, limit, order, walks)

    def neighbourhood(
        self, hop: int, flow: Flow, limit: int | None, self_loops: bool, weighted: bool = False
    ) -> Neighbourhood:
        """Return a hop set. Edge weights count in the first alone."""
        weighted = weighted and hop == 1

        def build() -> Neighbourhood:
            if self_loops:
                plain = self.neighbourhood(hop, flow, limit, False, weighted)
                return plain.with_loops(plain.loop_strengths)
            matrix = self._adjacency(flow, weighted) if hop == 1 else self.near(flow).members + self._self_loops()
            return Neighbourhood(self._hop_set(matrix, hop, limit, hop))

        return self.kept(("hop set", hop, flow, limit if hop > 1 else None, self_loops, weighted), build)

    def near(self, flow: Flow, weighted: bool = False) -> Neighbourhood:
        return self.neighbourhood(1, flow, None, False, weighted)

    def beyond(self, flow: Flow, limit: int | None) -> Neighbourhood:
        """Return the nodes that are two steps away and no nearer."""

        def build() -> Neighbourhood:
            near = self.near(flow).members
            reached = self._hop_set(near, 2, limit, 1)
            return Neighbourhood(scipy.sparse.csr_array(reached - reached.multiply(near)))

        return self.kept(("beyond", flow, limit), build)

    def related(self, flow: Flow, relations: Sequence[str]) -> list[scipy.sparse.csr_array]:
        """Return the first hop set for each of these edge types, and last for all other edges."""

        def build() -> list[scipy.sparse.csr_array]:
            places = [relations.index(name) if name in relations else len(relations) for name in self.edge_type_names]
            types = np.full(self.edges.shape[1], -1) if self.edge_types is None else self.edge_types
            groups = np.array([*places, len(relations)])[types]
            matrices = (self._adjacency(flow, chosen=groups == k) for k in range(len(relations) + 1))
            return [self._hop_set(matrix, 1, None, 1) for matrix in matrices]

        return self.kept(("related", flow, tuple(relations)), build)

    def typed(self, flow: Flow, relations: Sequence[str]) -> Typed:
        """Return the neighbours' mean within each edge type, as one matrix."""

        def build() -> Typed:
            means = [scaled(inverse(matrix.sum(1)), matrix).tocoo() for matrix in self.related(flow, relations)]
            parts = [(mean.row, mean.col, mean.data, np.full(mean.nnz, k)) for k, mean in enumerate(means)]
            return Typed(self.n_nodes, *map(np.concatenate, zip(*parts, strict=True)))

        return self.kept(("typed", flow, tuple(relations)), build)

    def links(self, direction: Direction) -> np.ndarray:
        """Return the distinct edges between different nodes, as ``(2, n_edges)``."""
        return np.stack(self.near(flows(direction)[0]).members.nonzero()[::-1]).astype(np.int64)
