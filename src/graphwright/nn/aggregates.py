"""Columns that sum up a node's surroundings and have no weights: degrees, neighbours' means and known labels.

A saved model reads these columns by position, so what each holds must never change.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from graphwright.graph.hops import Flow, flows
from graphwright.nn.architecture import ModelConfig
from graphwright.nn.inputs import FOLDS, Inputs
from graphwright.nn.neighbourhood import inverse, scaled

_CACHED_ROWS = 1024  # that stay in the processor's cache while each part is written to them
_FEW_CLASSES = 8  # a dense row of so many is one read from memory, and a sparse row is three


def side_by_side(parts: list[Any]) -> Any:
    if any(map(scipy.sparse.issparse, parts)):
        return scipy.sparse.hstack([*map(scipy.sparse.csr_array, parts)], format="csr", dtype=np.float32)
    table = np.empty((len(parts[0]), sum(part.shape[1] for part in parts)), np.float32)
    for start in range(0, len(table), _CACHED_ROWS):
        rows = slice(start, start + _CACHED_ROWS)
        np.concatenate([part[rows] for part in parts], axis=1, out=table[rows])
    return table


def _all_flows(config: ModelConfig) -> tuple[Flow, ...]:
    return ("undirected", *flows("apart")) if config.direction == "apart" else flows(config.direction)


def _channels(inputs: Inputs, config: ModelConfig) -> list[scipy.sparse.csr_array]:
    """Return each set of neighbours that the model tells apart. None holds the node itself."""
    channels = [inputs.near(flow).members for flow in _all_flows(config)]
    for flow in flows(config.direction):
        channels += [inputs.near(flow, True).members] if config.weighted else []
        channels += inputs.related(flow, config.relations)[:-1] if config.relations else []
    return channels


def _n_channels(config: ModelConfig) -> int:
    return len(_all_flows(config)) + len(flows(config.direction)) * (config.weighted + len(config.relations))


def degrees_width(config: ModelConfig) -> int:
    return _n_channels(config) + 1


def degrees(inputs: Inputs, config: ModelConfig) -> np.ndarray:
    """Return the logarithm of each node's degree in each channel, and its neighbours' mean of the first of these."""

    def build() -> np.ndarray:
        columns = [np.log1p(channel.sum(1)) / 2 for channel in _channels(inputs, config)]
        columns.append(inputs.near(_all_flows(config)[0]).mean_of(columns[0]))
        return np.column_stack(columns).astype(np.float32)

    return inputs.cache.kept(("degrees", config.direction, config.weighted, config.relations), build)


def n_means(config: ModelConfig) -> int:
    """Return how many blocks `neighbour_means` gives."""
    return (config.aggregates > 0) * len(flows(config.direction)) + (config.aggregates > 1)


def neighbour_means(inputs: Inputs, config: ModelConfig, x: Any, name: Hashable, rows: np.ndarray) -> list[Any]:
    """Return, for some rows, the neighbours' mean of ``x`` in each direction, and then the mean of their means.

    Args:
        name: Tells this ``x`` from other forms of the features.
    """
    if not config.aggregates:
        return []

    def mean(flow: Flow, weighted: bool, steps: int) -> Any:
        near = inputs.near(flow, weighted)
        values = x if steps == 1 else inputs.cache.kept(("features", "mean", flow, name), lambda: near.mean_of(x))
        return inputs.cache.of_chunk((name, flow, weighted, steps, rows.tobytes()), lambda: near.mean_of(values, rows))

    means = [mean(flow, config.weighted, 1) for flow in flows(config.direction)]
    if config.aggregates > 1:
        means.append(mean(_all_flows(config)[0], False, 2))
    return means


def summary_width(config: ModelConfig, n_outputs: int) -> int:
    return (config.label_paths or _n_channels(config) + 1) * (n_outputs + 1)


def _shares(counts: Any) -> list[Any]:
    """Return each class's share, shrunk where the labels are few, and how many they are."""
    counts.sort_indices()  # the order of a sum shows in its rounding, and must not depend on a hidden label
    totals = counts.sum(1)
    return [scaled(1 / (totals + 0.5), counts), np.log1p(totals)[:, None] / 2]


class _KnownNeighbours(NamedTuple):
    """Each node's neighbours of each known class, as ``(n_nodes, n_outputs)``."""

    counts: scipy.sparse.csr_array
    thinned: Any  # divided by the node's degree
    by_fold: scipy.sparse.csr_array  # the counts within each fold, side by side


def _one_hot(inputs: Inputs, n_outputs: int, by_fold: bool = False) -> scipy.sparse.csr_array:
    def build() -> scipy.sparse.csr_array:
        nodes = np.flatnonzero(inputs.is_visible)
        columns = inputs.visible_labels[nodes] + (n_outputs * inputs.folds[nodes].astype(int) if by_fold else 0)
        entries = np.ones(len(nodes), np.float32), (nodes.astype(np.int32), columns.astype(np.int32))
        return scipy.sparse.csr_array(entries, shape=(inputs.n_nodes, n_outputs * (FOLDS if by_fold else 1)))

    return build() if by_fold else inputs.cache.of_labels(("one hot", n_outputs), build)


def _known_neighbours(inputs: Inputs, flow: Flow, n_outputs: int) -> _KnownNeighbours:
    def build() -> _KnownNeighbours:
        near = inputs.near(flow)
        by_fold = near.members @ _one_hot(inputs, n_outputs, by_fold=True)
        each_fold = scipy.sparse.vstack([scipy.sparse.eye_array(n_outputs, dtype=np.float32)] * FOLDS, format="csr")
        counts = by_fold @ each_fold
        thinned = scaled(inverse(near.degrees[0]), counts)
        return _KnownNeighbours(counts, thinned.toarray() if n_outputs <= _FEW_CLASSES else thinned, by_fold)

    return inputs.cache.of_labels(("known neighbours", flow, n_outputs), build)


def _two_steps_away(inputs: Inputs, flow: Flow, n_outputs: int, rows: np.ndarray) -> scipy.sparse.csr_array:
    """Return the sum over the rows' neighbours of their own neighbours' classes, each divided by its degree.

    Two steps lead back to the start. Taking out just the row's own label would not do: around a hub, the rest would
    then be lower exactly where that label is, and trees learn this. So a known row's whole fold is left out.
    """
    near, known = inputs.near(flow), _known_neighbours(inputs, flow, n_outputs)

    def without(fold: int, rows: np.ndarray) -> scipy.sparse.csr_array:
        steps = near.members[rows]
        between, columns = np.unique(steps.indices, return_inverse=True)
        steps = scipy.sparse.csr_array((steps.data, columns, steps.indptr), shape=(len(rows), len(between)))
        # Whole numbers subtract exactly, so no trace of the fold is left.
        others = known.counts[between] - known.by_fold[between][:, fold * n_outputs : (fold + 1) * n_outputs]
        return steps @ scaled(inverse(near.degrees[0][between]), others)

    groups = np.where(inputs.is_visible[rows], inputs.folds[rows], FOLDS)
    parts = [without(fold, rows[groups == fold]) for fold in np.unique(groups[groups < FOLDS]).tolist()]
    parts.append(scipy.sparse.csr_array(near.members[rows[groups == FOLDS]] @ known.thinned))
    return scipy.sparse.vstack(parts, format="csr")[np.argsort(np.argsort(groups, kind="stable"))]


def label_summary(inputs: Inputs, config: ModelConfig, n_outputs: int, rows: np.ndarray) -> scipy.sparse.csr_array:
    """Return the known labels among the rows' neighbours in each channel, and among the nodes two steps away.

    A row's own label is in none of its columns. It is in its neighbours', so no graph layer may read these.
    """
    if config.label_paths:
        return scipy.sparse.csr_array(labels_along_keys(inputs, n_outputs)[rows])
    key = "summary", config.direction, config.weighted, config.relations, n_outputs, rows.tobytes()
    return inputs.cache.of_chunk(key, lambda: _summary(inputs, config, n_outputs, rows))


def labels_along_keys(inputs: Inputs, n_outputs: int) -> np.ndarray:
    """Return the summary of the known labels that reach each example of a typed graph."""
    return inputs.cache.of_labels("along keys", lambda: _along_keys(inputs, n_outputs))


def set_labels_along_keys(inputs: Inputs, summary: np.ndarray) -> None:
    """Give new inputs a summary that was found on a larger graph."""
    inputs.cache.of_labels("along keys", lambda: summary)


def _along_keys(inputs: Inputs, n_outputs: int) -> np.ndarray:
    assert inputs.store.label_paths is not None
    nodes, times, labels = inputs.known_history()
    values = np.eye(n_outputs)[labels] if labels.ndim == 1 else labels
    return inputs.store.label_paths.summary(nodes, times, values, FOLDS)


def _summary(inputs: Inputs, config: ModelConfig, n_outputs: int, rows: np.ndarray) -> scipy.sparse.csr_array:
    if not inputs.has_classes:
        return _summary_of_values(inputs, config, rows)
    flow, every = _all_flows(config)[0], _one_hot(inputs, n_outputs)
    counts = [
        _known_neighbours(inputs, flow, n_outputs).counts[rows],
        *(channel[rows] @ every for channel in _channels(inputs, config)[1:]),
        _two_steps_away(inputs, flow, n_outputs, rows),
    ]
    return side_by_side([part for each in counts for part in _shares(each)])


def _summary_of_values(inputs: Inputs, config: ModelConfig, rows: np.ndarray) -> scipy.sparse.csr_array:
    """The same for numbers or sets: each block holds the labels' shrunk mean, and how many they are."""

    def counted_values() -> np.ndarray:
        return np.column_stack([np.nan_to_num(inputs.visible_labels), inputs.is_visible]).astype(np.float32)

    def two_steps_away() -> np.ndarray:
        near, groups = inputs.near(flow), np.where(inputs.is_visible, inputs.folds, FOLDS)
        sums = np.zeros_like(values)
        for fold in np.unique(groups):
            own = np.flatnonzero(groups == fold)
            sums[own] = near.members[own] @ near.mean_of(np.where((groups != fold)[:, None], values, 0))
        return sums

    flow, values = _all_flows(config)[0], inputs.cache.of_labels("counted values", counted_values)
    blocks = [channel[rows] @ values for channel in _channels(inputs, config)]
    blocks.append(inputs.cache.of_labels(("two steps away", flow), two_steps_away)[rows])
    parts = [part for sums in blocks for part in (sums[:, :-1] / (sums[:, -1:] + 0.5), np.log1p(sums[:, -1:]) / 2)]
    return scipy.sparse.csr_array(side_by_side(parts))


def within_reach(inputs: Inputs) -> np.ndarray:
    """Tell which nodes have another node's known label within two steps. Along keys, any may reach them."""
    if inputs.store.is_typed:
        return np.full(inputs.n_nodes, inputs.has_labels)

    def build() -> np.ndarray:
        near, visible = inputs.near("undirected"), inputs.is_visible
        first = near.members @ visible.astype(np.float32)
        reached = first > 0
        # A node with no known neighbour is reached through a neighbour that has a known one besides the node itself.
        for known in (False, True):
            rows = np.flatnonzero(~reached & (visible == known))
            reached[rows] = near.members[rows] @ (first > known).astype(np.float32) > 0
        return reached

    return inputs.cache.of_labels("within reach", build)
