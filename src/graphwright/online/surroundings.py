"""What one pipeline predicts for a node when parts of its surroundings are taken away."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from graphwright.nn.architecture import Architecture
from graphwright.nn.costs import Shape, prediction_seconds
from graphwright.online.excerpt import Neighbour, Tie
from graphwright.online.features import Feature, MatrixName, features_of, with_usual_values
from graphwright.online.patch import Patch, with_edges
from graphwright.online.prepared import Prepared, moved
from graphwright.readers.edge_database import NODES

_SECONDS, _COPIES = 0.8, 150  # that an explanation should take, by estimate, and how many copies of a patch it reads
_FEWEST_NODES, _MOST_NODES, _MOST_EDGES = 150, 3000, 40_000
_ROWS_BY_KEY, _MOST_ROWS = (12_800, 3200, 800, 200), 6000  # the bounds that are tried in turn, and that of all rows
_MOST_READ = 64
_NODES_FOR_ESTIMATES = 100_000


def _affordable_nodes(prepared: Prepared) -> int:
    """Return how many nodes a patch may have. It follows from the model and the graph, and from no clock."""
    shape = Shape.of(prepared.whole.inputs(), prepared.pipeline.target, 0)
    seconds = 1e-6 + 3e-7 * shape.degree + 1e-8 * shape.stored * (1 + 4 * shape.sparse)  # to copy a node
    factor = _NODES_FOR_ESTIMATES / shape.nodes  # so that what a pass costs at any size does not count
    sizes = (int(factor * size) for size in (shape.edges, shape.table_rows, shape.context))
    large = shape._replace(nodes=_NODES_FOR_ESTIMATES, edges=next(sizes), table_rows=next(sizes), context=next(sizes))
    for member in prepared.pipeline.members:
        if (design := member.predictor.architecture).layers:
            seconds += prediction_seconds(design, large, 0) / large.nodes
        elif design.aggregates:
            seconds += 2e-9 * shape.degree * min(shape.stored, 128)
    return int(np.clip(_SECONDS / (_COPIES * seconds), _FEWEST_NODES, _MOST_NODES))


def _affordable_patch(prepared: Prepared, row: int, time: float) -> tuple[Patch, np.ndarray]:
    """Among hubs, a patch has far more edges than the mean degree suggests, so it then gets fewer nodes."""
    patch, nodes = prepared.patch(row, time, _affordable_nodes(prepared))
    while patch.store.edges.shape[1] > _MOST_EDGES and len(nodes) > _FEWEST_NODES:
        patch, nodes = prepared.patch(row, time, max(_FEWEST_NODES, len(nodes) // 2))
    return patch, nodes


class Surroundings:
    """One example with what a pipeline reads around it, as far as the bounds on the work allow.

    Attributes:
        neighbours: Those that are in the patch, each with the number of edges or rows that join it to the node.
        aggregates: The example's own, in their units, if the pipeline has any.
        is_partial: Whether the node has more neighbours than those.
    """

    def __init__(self, prepared: Prepared, usual: Mapping[MatrixName, np.ndarray], row: int, time: float) -> None:
        self._prepared, self._usual, self._row, self._time = prepared, usual, row, time
        self.patch, self._nodes = _affordable_patch(prepared, row, time)
        self.features = features_of(prepared, self.patch, usual)
        self.neighbours: dict[Neighbour, int] = {}
        self.aggregates: np.ndarray | None = None
        self.is_partial = False
        self._read = np.zeros(0, np.int64)  # the neighbours whose own aggregates follow a cut, by place in the patch
        if not prepared.store.is_typed:
            edges = self.patch.store.edges
            others, counts = np.unique(edges[:, (edges == 0).sum(0) == 1].sum(0), return_counts=True)
            self.neighbours = {
                Neighbour(NODES, int(self._nodes[x])): int(n) for x, n in zip(others, counts, strict=True)
            }
            self.is_partial = len(others) < prepared.nearby.degree(row)
            if any(design.layers and design.tables for design in prepared.designs):
                self._read = others[:_MOST_READ]
        if prepared.pipeline.linked:
            self.aggregates = prepared.aggregator.unscaled(np.array([row]), np.array([time]))
            for most in _ROWS_BY_KEY:
                self._excerpt = prepared.excerpt(row, time, most, self._nodes[self._read])
                if sum(map(len, self._excerpt.rows.values())) <= _MOST_ROWS:
                    break
            self._ties = self._excerpt.ties(prepared.nodes.database, time)
            self.neighbours = {x: len(ties) for x, ties in self._ties.items()} | self.neighbours
            self.is_partial |= sum(map(len, self._ties.values())) >= most

    @property
    def size(self) -> int:
        """Roughly how many values a pass computes for one copy of the patch."""
        store, n_nodes = self.patch.store, self.patch.n_nodes
        states = sum(x.width * len(x.layers) for x in self._prepared.designs if isinstance(x, Architecture))
        stored = sum(x.size for x in (store.features, store.aggregates, store.context) if x is not None)
        return stored + store.features.shape[1] + n_nodes * states + 16 * store.edges.shape[1]

    def without_features(self, groups: Sequence[Sequence[Feature]]) -> np.ndarray:
        """Return two predictions for each group of features, with those at their usual values."""
        changed = [[cells for feature in group for cells in self.features.get(feature, ())] for group in groups]
        return self._prepared.predict(with_usual_values(self.patch, changed, self._usual))

    def without_neighbours(self, groups: Sequence[Sequence[Neighbour]]) -> np.ndarray:
        """Return a prediction for each group of neighbours, without its links to the node. The first must be empty."""
        prepared = self._prepared
        if self.aggregates is None:
            return prepared.predict(self._without_edges(groups))
        removed = [[tie for neighbour in group for tie in self._ties.get(neighbour, ())] for group in groups]
        if prepared.store.is_typed:
            features = prepared.store.features[[self._row]]
            patch = prepared.typed_patch(self._excerpt, self._time, removed, features, self.aggregates)
            if patch.summary is not None:
                patch = replace(patch, summary=patch.summary - patch.summary[:1] + self.patch.summary)
            return prepared.predict(patch)
        return prepared.predict(self._with_aggregates_of(self._without_edges(groups), removed))

    def _with_aggregates_of(self, patch: Patch, removed: Sequence[Sequence[Tie]]) -> Patch:
        """Return the copies with the aggregates of the node, and of the neighbours that are read, without some rows."""
        prepared, count, places = self._prepared, len(removed), np.append(0, self._read)
        local, nodes = prepared.aggregator_of(self._excerpt.copies_without(removed)), self._nodes[places]
        rows = (pd.Index(self._excerpt.rows[NODES]).get_indexer(nodes)[:, None] * count + np.arange(count)).ravel()
        after = local.unscaled(rows, np.full(len(rows), self._time))
        exact = prepared.aggregator.unscaled(nodes, np.full(len(nodes), self._time))
        values = moved(exact.repeat(count, 0), after[::count].repeat(count, 0), after)
        assert patch.store.aggregates is not None
        aggregates = patch.store.aggregates.copy()
        aggregates[(places[:, None] * count + np.arange(count)).ravel()] = np.nan_to_num(local.scaled(values))
        return replace(patch, store=replace(patch.store, aggregates=aggregates))

    def _without_edges(self, groups: Sequence[Sequence[Neighbour]]) -> Patch:
        edges, copies = self.patch.store.edges, self.patch.copied(len(groups))
        partners = np.where((edges == 0).sum(0) == 1, self._nodes[edges.sum(0).clip(max=len(self._nodes) - 1)], -1)
        cut = np.column_stack([np.isin(partners, [x.row for x in group if x.table == NODES]) for group in groups])
        return replace(copies, store=with_edges(copies.store, ~cut.ravel()))
