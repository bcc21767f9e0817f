"""Columns that sum up a node's surroundings and have no weights: degrees, neighbours' means and known labels.

A saved model reads these columns by position, so what each holds must never change.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import scipy.sparse

from graphwright.graph.hops import Flow, flows
from graphwright.nn.architecture import ModelConfig
from graphwright.nn.inputs import FOLDS, Inputs
from graphwright.nn.neighbourhood import inverse, scaled


def side_by_side(parts: list[Any]) -> Any:
    if any(map(scipy.sparse.issparse, parts)):
        return scipy.sparse.hstack([*map(scipy.sparse.csr_array, parts)], format="csr", dtype=np.float32)
    return np.hstack(parts, dtype=np.float32)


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
        columns.append(inputs.near(_all_flows(config)[0]).mean.matrix @ columns[0])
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
    means = [inputs.near(flow, config.weighted).mean.matrix[rows] @ x for flow in flows(config.direction)]
    if config.aggregates > 1:
        flow = _all_flows(config)[0]
        mean = inputs.near(flow).mean.matrix
        means.append(mean[rows] @ inputs.cache.recent(("features", "mean", flow, name), lambda: mean @ x))
    return means


def summary_width(config: ModelConfig, n_outputs: int) -> int:
    return (_n_channels(config) + 1) * (n_outputs + 1)


def _shares(counts: Any) -> list[Any]:
    """Return each class's share, shrunk where the labels are few, and how many they are."""
    counts.sort_indices()  # the order of a sum shows in its rounding, and must not depend on a hidden label
    totals = counts.sum(1)
    return [scaled(1 / (totals + 0.5), counts), np.log1p(totals)[:, None] / 2]


def label_summary(inputs: Inputs, config: ModelConfig, n_outputs: int, rows: np.ndarray) -> scipy.sparse.csr_array:
    """Return the known classes among the rows' neighbours in each channel, and among the nodes two steps away.

    A row's own label is in none of its columns. It is in its neighbours', so no graph layer may read these.
    """

    def one_hot(shown: np.ndarray) -> scipy.sparse.csr_array:
        nodes = np.flatnonzero(shown)
        entries = np.ones(len(nodes), np.float32), (nodes, inputs.visible_labels[nodes])
        return scipy.sparse.csr_array(entries, shape=(inputs.n_nodes, n_outputs))

    visible = inputs.visible_labels >= 0
    every = one_hot(visible)
    parts = [part for channel in _channels(inputs, config) for part in _shares(channel[rows] @ every)]

    # Two steps lead back to the start. Taking out just the row's own label would not do: around a hub, the rest
    # would then be lower exactly where that label is, and trees learn this. So its whole fold is left out.
    flow = _all_flows(config)[0]
    near = inputs.near(flow)
    counts, *of_folds = inputs.cache.recent(
        ("label counts", flow, n_outputs),
        lambda: [near.members @ one_hot(visible & x) for x in (True, *(inputs.folds == k for k in range(FOLDS)))],
    )
    groups, thinning = np.where(visible[rows], inputs.folds[rows], FOLDS), inverse(near.degrees[0])
    # Whole numbers subtract exactly, so no trace of the fold is left.
    farther = [
        near.members[rows[groups == k]].multiply(thinning).tocsr() @ (counts - of_folds[k] if k < FOLDS else counts)
        for k in range(FOLDS + 1)
    ]
    in_order = scipy.sparse.vstack(farther, format="csr")[np.argsort(np.argsort(groups, kind="stable"))]
    return side_by_side([*parts, *_shares(in_order)])


def within_reach(inputs: Inputs) -> np.ndarray:
    """Tell which nodes have another node's known label within two steps."""
    near, visible = inputs.near("undirected"), (inputs.visible_labels >= 0).astype(np.float64)
    first = near.members @ visible
    return (first > 0) | (near.members @ first > visible * near.degrees[0])
