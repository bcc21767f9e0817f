"""What is measured on a graph before any trial, from its edges, features and training labels."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from graphwright.features.encoding import Encoder
from graphwright.graph.hops import Direction
from graphwright.nn.channels import MOST_RELATIONS
from graphwright.nn.costs import Shape
from graphwright.nn.suiting import LinkedWidths
from graphwright.targets.homophily import MOST_EDGES
from graphwright.training.task import Task

_FEWEST_EDGES = 10  # of a type that is told apart
_MANY_COLUMNS = 200


@dataclass(frozen=True)
class MetaFeatures:
    """The figures of a graph by which the default search shapes and orders its trials."""

    shape: Shape
    folds: int
    homophily: float  # adjusted, on the edges between training nodes; 0 without any
    directed: bool  # some edge lacks its reverse
    weighted: bool  # the weights differ
    relations: tuple[str, ...]  # the commonest edge types, if there are several
    unscaled: bool  # the features are a sparse matrix, which the encoder leaves as it is
    length: float  # of a row of such a matrix, as a root mean square
    has_positions: bool = False
    has_features: bool = True
    is_regression: bool = False
    linked: LinkedWidths = LinkedWidths()  # noqa: RUF009

    @classmethod
    def of(cls, task: Task, encoder: Encoder) -> Self:
        inputs, store = task.inputs, task.inputs.store
        directed = store.directed and not store.is_typed
        directed = directed and inputs.near("as-given").members.nnz < inputs.near("undirected").members.nnz
        weights = store.edge_weights
        weighted = weights is not None and len(weights) > 0 and bool(np.ptp(np.abs(weights)))
        unscaled = bool(encoder.matrix and encoder.sparse)
        mean_square = float(np.square(store.features.data, dtype=float).sum()) / inputs.n_nodes if unscaled else 1.0
        return cls(
            task.shape,
            task.folds,
            _homophily(task),
            directed,
            weighted,
            _relations(task),
            unscaled,
            math.sqrt(mean_square),
            store.positions is not None,
            bool(encoder.columns or encoder.matrix),
            task.target.task == "regression",
            LinkedWidths.of(store),
        )

    def usual_decay(self, scaling: str) -> float:
        """Weight decay acts as a prior, which thousands of labels soon outweigh. Longer rows need more of it."""
        lengths = {"as-given": min(30.0, max(0.1, self.length)), "unit-sum": max(1.0, self.shape.stored) ** -0.5}
        return 2e-3 * min(1.0, 3000 / self.shape.labelled) ** 2 * lengths.get(scaling, 1.0)

    @property
    def sparse_and_wide(self) -> bool:
        """Whether the features are many and sparse, so that a network can tell training nodes apart by them."""
        return self.shape.sparse and self.shape.features > _MANY_COLUMNS

    @property
    def direction(self) -> Direction:
        return "apart" if self.directed else "undirected"

    @property
    def all_of_the_edges(self) -> dict[str, Any]:
        """The fields of a `ModelConfig` that reads all that the edges offer."""
        edges = {"direction": self.direction, "weighted": self.weighted, "relations": self.relations, "degrees": True}
        return edges | {"tables": self.linked.tables}

    @property
    def has_links(self) -> bool:
        return self.shape.edges > 0 or self.linked.tables > 0


def _homophily(task: Task) -> float:
    inputs, edges = task.inputs, task.inputs.store.edges
    edges = edges[:, (edges[0] != edges[1]) & inputs.is_visible[edges].all(0)]
    if not inputs.has_classes:
        edges = edges[:, :: max(1, edges.shape[1] // MOST_EDGES)]
    return task.target.homophily(inputs.visible_labels[edges])


def _relations(task: Task) -> tuple[str, ...]:
    types, names = task.inputs.store.edge_types, task.inputs.store.edge_type_names
    if types is None or task.inputs.store.is_timed:
        return ()
    counts = np.bincount(types[types >= 0])
    common = [names[k] for k in np.argsort(-counts, kind="stable")[:MOST_RELATIONS] if counts[k] >= _FEWEST_EDGES]
    return tuple(common) if counts.max(initial=0) < len(types) else ()
