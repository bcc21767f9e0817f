"""A graph in the form that networks read. The only labels in it are those that it is shown."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from graphwright.base.errors import InputError
from graphwright.base.wording import counted
from graphwright.graph.examples import Examples
from graphwright.graph.hops import Direction, Flow, adjacency, flows, hop_set, neighbours
from graphwright.graph.store import GraphStore
from graphwright.kernels.messages import EdgeRows
from graphwright.kernels.sparse import Sparse
from graphwright.kernels.typed import Typed
from graphwright.nn.cache import Cache
from graphwright.nn.geometry.embedding import Embedding, embed
from graphwright.nn.geometry.relations import relations as geometric_relations
from graphwright.nn.messages import edge_rows
from graphwright.nn.neighbourhood import Neighbourhood, inverse, scaled

FOLDS = 8


def as_operand(matrix: Any, device: torch.device) -> Tensor | Sparse:
    if scipy.sparse.issparse(matrix):
        return Sparse(matrix)
    return torch.from_numpy(np.require(matrix, np.float32, ["C", "W"])).to(device)


class History(NamedTuple):
    """The labels that rows of a database's main table had at some times, in the form of `Inputs.visible_labels`."""

    nodes: np.ndarray
    times: np.ndarray
    labels: np.ndarray


class Inputs:
    """The matrices that a model reads, derived from a store on first use.

    Attributes:
        visible_labels: Each node's class if a model may read it, and else -1. Labels that are numbers or sets are
            ``(n_nodes, width)`` floats, with NaN in place of -1.
        history: For timed examples, labels that a model may read in place of those of the examples themselves.
    """

    def __init__(
        self,
        store: GraphStore,
        cache: Cache | None = None,
        visible_labels: np.ndarray | None = None,
        history: History | None = None,
    ) -> None:
        self.history = history
        self.store, self.cache = store, cache or Cache()
        self.n_nodes, self.n_features = store.features.shape
        self.visible_labels = np.full(self.n_nodes, -1) if visible_labels is None else visible_labels

    def showing(self, examples: Examples) -> Inputs:
        """Return the same graph with these labels visible, and no others."""
        y = examples.y
        if y.dtype.kind == "f":
            y = y if y.ndim == 2 else y[:, None]
            labels = np.full((self.n_nodes, y.shape[1]), np.nan, np.float32)
        else:
            labels = np.full(self.n_nodes, -1)
        labels[examples.nodes] = y
        return Inputs(self.store, self.cache.for_other_labels(), labels)

    @property
    def has_classes(self) -> bool:
        return self.visible_labels.ndim == 1

    @cached_property
    def is_visible(self) -> np.ndarray:
        """Marks the nodes whose labels a model may read."""
        return self.visible_labels >= 0 if self.has_classes else ~np.isnan(self.visible_labels[:, 0])

    @property
    def has_labels(self) -> bool:
        return bool(self.is_visible.any() if self.history is None else len(self.history.nodes))

    def known_history(self) -> History:
        """Return the labels that may travel along the keys of a typed graph."""
        assert self.store.label_paths is not None
        rows, paths = np.flatnonzero(self.is_visible), self.store.label_paths
        return self.history or History(paths.nodes[rows], paths.times[rows], self.visible_labels[rows])

    def aggregates(self, width: int, rows: Any) -> np.ndarray:
        """Return some examples' aggregates of linked tables, for a model that reads so many."""
        assert self.store.aggregates is not None and self.store.aggregates.shape[1] == width
        return self.store.aggregates[rows]

    def with_positions(self, positions: np.ndarray) -> Inputs:
        """Return the same graph with a position for each node."""
        return Inputs(replace(self.store, positions=positions), self.cache, self.visible_labels)

    def positions(self, count: int, rows: Any) -> np.ndarray:
        """Return the first ``count`` coordinates of some rows' positions, at unit length. Zeros stand for none."""
        assert self.store.positions is not None
        leading = self.store.positions[rows, :count].astype(np.float32)
        return leading * inverse(np.linalg.norm(leading, axis=1))[:, None]

    def with_features(self, features: Any) -> Inputs:
        """Return the same graph with other values in its features. The hop sets are shared."""
        return Inputs(
            replace(self.store, features=features), self.cache.for_other_features(), self.visible_labels, self.history
        )

    def for_one_chunk(self) -> Inputs:
        """Return the same graph with tables of rows that go when it does, and that displace none of these inputs'."""
        return Inputs(self.store, self.cache.for_one_chunk(), self.visible_labels, self.history)

    @property
    def folds(self) -> np.ndarray:
        """Each node's fold, by its id. What is computed for a known node leaves out the labels of its fold."""
        return self.cache.kept("folds", lambda: (self.store.keys % np.uint64(FOLDS)).astype(np.int8))

    def make_room(self, spare: float = math.inf) -> None:
        self.cache.make_room(spare, self.store.features, self.store.edge_features, self.store.aggregates)

    def matrix(self, scaling: str) -> Any:
        """Return the features, scaled, as a numpy or a scipy matrix."""
        x = self.store.features
        if scaling == "as-given":
            return x

        def build() -> Any:
            sizes = abs(x).sum(1) if scaling == "unit-sum" else np.sqrt((x * x).sum(1))
            return scaled(inverse(sizes), x)

        return self.cache.kept(("matrix", scaling), build)

    def features(self, scaling: str, device: torch.device) -> Tensor | Sparse:
        return self.cache.kept(("features", scaling, device), lambda: as_operand(self.matrix(scaling), device))

    def _adjacency(self, flow: Flow, weighted: bool = False, chosen: Any = slice(None)) -> scipy.sparse.csr_array:
        weights = self.store.edge_weights[chosen] if weighted and self.store.edge_weights is not None else None
        return adjacency(self.store.edges[:, chosen], self.n_nodes, flow, weights)

    def _self_loops(self) -> scipy.sparse.csr_array:
        return self._adjacency("as-given", chosen=self.store.edges[0] == self.store.edges[1])

    def _hop_set(self, matrix: scipy.sparse.csr_array, hop: int, limit: int | None, walks: int) -> Any:
        order = self.cache.kept("order", lambda: np.argsort(self.store.keys, kind="stable"))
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
            if hop == 1 and (not weighted or self.store.edge_weights is None):
                return Neighbourhood.of_ones(neighbours(self.store.edges, self.n_nodes, flow), flow == "undirected")
            matrix = self._adjacency(flow, weighted) if hop == 1 else self.near(flow).members + self._self_loops()
            return Neighbourhood(self._hop_set(matrix, hop, limit, hop))

        return self.cache.kept(("hop set", hop, flow, limit if hop > 1 else None, self_loops, weighted), build)

    def near(self, flow: Flow, weighted: bool = False) -> Neighbourhood:
        return self.neighbourhood(1, flow, None, False, weighted)

    def beyond(self, flow: Flow, limit: int | None) -> Neighbourhood:
        """Return the nodes that are two steps away and no nearer."""

        def build() -> Neighbourhood:
            near = self.near(flow).members
            reached = self._hop_set(near, 2, limit, 1)
            return Neighbourhood(scipy.sparse.csr_array(reached - reached.multiply(near)))

        return self.cache.kept(("beyond", flow, limit), build)

    def related(self, flow: Flow, relations: Sequence[str]) -> list[scipy.sparse.csr_array]:
        """Return the first hop set for each of these edge types, and last for all other edges."""

        def build() -> list[scipy.sparse.csr_array]:
            names = self.store.edge_type_names
            places = [relations.index(name) if name in relations else len(relations) for name in names]
            types = np.full(self.store.edges.shape[1], -1) if self.store.edge_types is None else self.store.edge_types
            groups = np.array([*places, len(relations)])[types]
            return [neighbours(self.store.edges[:, groups == k], self.n_nodes, flow) for k in range(len(relations) + 1)]

        return self.cache.kept(("related", flow, tuple(relations)), build)

    def typed(self, flow: Flow, relations: Sequence[str]) -> Typed:
        """Return the neighbours' mean within each edge type, as one matrix."""

        def build() -> Typed:
            means = [scaled(inverse(matrix.sum(1)), matrix).tocoo() for matrix in self.related(flow, relations)]
            parts = [(mean.row, mean.col, mean.data, np.full(mean.nnz, k)) for k, mean in enumerate(means)]
            return Typed(self.n_nodes, *map(np.concatenate, zip(*parts, strict=True)))

        return self.cache.kept(("typed", flow, tuple(relations)), build)

    def with_points(self, points: Mapping[str, np.ndarray]) -> Inputs:
        """Return the same graph with these embeddings in place of its own."""
        return Inputs(replace(self.store, points=points), self.cache, self.visible_labels, self.history)

    def points(self, embedding: Embedding) -> np.ndarray:
        """Return each node's point in the plane."""
        if embedding in self.store.points:
            return self.store.points[embedding]
        return self.cache.kept(
            ("points", embedding), lambda: embed(embedding, self.near("undirected").members, self.store.keys)
        )

    def geometric(self, embedding: Embedding, flow: Flow) -> Typed:
        """Return Geom-GCN's relations. Models that share a cache may have brought different points."""
        points = self.points(embedding)
        return self.cache.kept(
            ("geometric", embedding, flow, points.tobytes()),
            lambda: geometric_relations(points, self.near(flow).members, hyperbolic=embedding == "poincare"),
        )

    def edge_rows(self, flow: Flow, n_features: int) -> EdgeRows:
        """Return each node's edges, repeats and self-loops included, for a network that reads so many features."""
        if n_features != (found := self.store.n_edge_features):
            raise InputError(
                f"the network reads {counted(n_features, 'edge feature')}, but the graph has {found}.\n"
                f"Give the edges the columns that it was trained on, or train one with edge_features={found}."
            )
        return self.cache.kept(("edge rows", flow), lambda: edge_rows(self.store, flow))

    def links(self, direction: Direction) -> np.ndarray:
        """Return the distinct edges between different nodes, as ``(2, n_edges)``."""
        return np.stack(self.near(flows(direction)[0]).members.nonzero()[::-1]).astype(np.int64)
