"""The training labels, positions and points that a saved model reads, and how it finds their nodes in another graph."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from graphwright.graph.examples import Examples
from graphwright.graph.positions import with_new_nodes
from graphwright.nn.geometry import embedding
from graphwright.nn.inputs import History, Inputs
from graphwright.relational.label_paths import LabelPaths

_LEAST_CORRELATION, _LEAST_AGREEMENT = 0.4, 0.99


def _listed_ends(inputs: Inputs) -> np.ndarray:
    counts = np.zeros(inputs.n_nodes, np.int32)
    np.add.at(counts, inputs.store.edges.ravel(), np.int32(1))  # bincount would copy the edges in 64 bits
    return counts


def _marks(inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    """Return two numbers for each node that change little as it ages: a signed sum of its features, and its degree."""
    signs = np.sign(np.cos(np.arange(inputs.n_features, dtype=float) ** 2))
    degrees = inputs.cache.kept("listed ends", lambda: _listed_ends(inputs))[rows]
    if inputs.store.is_typed and inputs.store.aggregates is not None:  # whose edges only networks have
        degrees = np.abs(inputs.store.aggregates[rows, :1]).sum(1)
    return np.column_stack([inputs.store.features[rows] @ signs, np.log1p(degrees)]).astype(np.float32)


def _related(then: np.ndarray, now: np.ndarray) -> bool:
    """Return whether the marks are those of the same nodes. Degrees decide only where the features are all alike."""
    for old, new in zip(then.T, now.T, strict=True):
        if np.ptp(old) and np.ptp(new):
            ranks = [np.searchsorted(np.sort(x), x) for x in (old, new)]
            return bool(np.corrcoef(ranks)[0, 1] >= _LEAST_CORRELATION)
    return True


def _by_key(inputs: Inputs, rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    keys = inputs.store.keys.view(np.int64)
    rows = rows[np.argsort(keys[rows])]
    return keys[rows], values[rows], _marks(inputs, rows)


def _find(keys: np.ndarray, marks: np.ndarray, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the graph that are known nodes, and their places among the keys."""
    own = inputs.store.keys.view(np.int64)
    places = np.searchsorted(keys, own).clip(max=len(keys) - 1)
    rows = np.flatnonzero(keys[places] == own)
    if len(rows) and not _related(marks[places[rows]], _marks(inputs, rows)):
        rows = rows[:0]
    return rows, places[rows]


class KnownLabels(NamedTuple):
    """A model reads these labels and never those of the graph that it predicts, which may be there for testing."""

    keys: np.ndarray  # the ids' hashes, sorted
    labels: np.ndarray
    marks: np.ndarray  # where ids merely count the rows, node 7 of another graph is another node: these tell

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        return cls(*_by_key(inputs, np.flatnonzero(inputs.is_visible), inputs.visible_labels))

    def given_to(self, inputs: Inputs) -> Inputs:
        rows, places = _find(self.keys, self.marks, inputs)
        return inputs.showing(Examples(rows, self.labels[places]))


def _own_times(inputs: Inputs, nodes: np.ndarray) -> np.ndarray:
    assert isinstance(inputs.store.label_paths, LabelPaths)
    index = inputs.store.label_paths.index
    return index.tables[index.main].times[index.tables[index.main].renumbered(nodes)]


class KnownHistory(NamedTuple):
    """The same for timed examples. A label is read only once it is older than an example by the label delay."""

    keys: np.ndarray
    times: np.ndarray
    labels: np.ndarray
    since: np.ndarray  # each node's own time, which tells an event from another with the same row number

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        assert inputs.store.label_paths is not None
        nodes, times, labels = inputs.known_history()
        return cls(inputs.store.label_paths.keys.view(np.int64)[nodes], times, labels, _own_times(inputs, nodes))

    def given_to(self, inputs: Inputs) -> Inputs:
        assert inputs.store.label_paths is not None
        keys = inputs.store.label_paths.keys.view(np.int64)
        order = np.argsort(keys)
        nodes = order[np.searchsorted(keys[order], self.keys).clip(max=len(keys) - 1)]
        named = keys[nodes] == self.keys
        found = named & (_own_times(inputs, nodes) == self.since)
        if found.sum() < _LEAST_AGREEMENT * named.sum():  # the rows have moved, and the rest agree by chance
            found[:] = False
        history = History(nodes[found], self.times[found], self.labels[found])
        return Inputs(inputs.store, inputs.cache.for_other_labels(), history=history)


def known_labels_of(inputs: Inputs) -> KnownLabels | KnownHistory:
    return KnownHistory.of(inputs) if inputs.store.is_timed else KnownLabels.of(inputs)


class KnownPositions(NamedTuple):
    """Another graph's eigenvectors would mean something else, so its nodes get the positions that they had."""

    keys: np.ndarray
    positions: np.ndarray
    marks: np.ndarray

    @classmethod
    def of(cls, inputs: Inputs, count: int) -> Self:
        assert inputs.store.positions is not None
        return cls(*_by_key(inputs, np.arange(inputs.n_nodes), inputs.store.positions[:, :count]))

    def given_to(self, inputs: Inputs) -> Inputs:
        rows, places = _find(self.keys, self.marks, inputs)
        positions, is_known = (
            np.zeros((inputs.n_nodes, self.positions.shape[1]), np.float16),
            np.zeros(inputs.n_nodes, bool),
        )
        positions[rows], is_known[rows] = self.positions[places], True
        return inputs.with_positions(with_new_nodes(positions, is_known, inputs.near("undirected").members))


class KnownPoints(NamedTuple):
    """A new embedding could turn or mirror Geom-GCN's quadrants, so nodes get the points that they had."""

    keys: np.ndarray
    points: np.ndarray  # (n_nodes, n_embeddings, 2)
    marks: np.ndarray

    @classmethod
    def of(cls, inputs: Inputs, names: Sequence[embedding.Embedding]) -> Self:
        return cls(*_by_key(inputs, np.arange(inputs.n_nodes), np.stack([*map(inputs.points, names)], axis=1)))

    def given_to(self, inputs: Inputs, names: Sequence[embedding.Embedding]) -> Inputs:
        """A graph in which most nodes would have no point is left to be embedded anew."""
        rows, places = _find(self.keys, self.marks, inputs)
        known, links = np.full((len(names), inputs.n_nodes, 2), np.nan), inputs.near("undirected").members
        known[:, rows] = self.points[places].swapaxes(0, 1)
        points = [embedding.with_new_nodes(x, links, inputs.store.keys) for x in known]
        if np.isnan(points[0]).mean() > 0.5:
            return inputs
        return inputs.with_points(dict(zip(names, points, strict=True)))
