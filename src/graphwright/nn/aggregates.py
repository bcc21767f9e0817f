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


def _all_flows(design: ModelConfig) -> tuple[Flow, ...]:
    return ("undirected", *flows("apart")) if design.direction == "apart" else flows(design.direction)


def _channels(inputs: Inputs, design: ModelConfig) -> list[scipy.sparse.csr_array]:
    """Return each set of neighbours that the design tells apart. None holds the node itself."""
    channels = [inputs.near(flow).members for flow in _all_flows(design)]
    for flow in flows(design.direction):
        channels += [inputs.near(flow, True).members] if design.weighted else []
        channels += inputs.related(flow, design.relations)[:-1] if design.relations else []
    return channels


def _n_channels(design: ModelConfig) -> int:
    return len(_all_flows(design)) + len(flows(design.direction)) * (design.weighted + len(design.relations))


def degrees_width(design: ModelConfig) -> int:
    return _n_channels(design) + 1


def degrees(inputs: Inputs, design: ModelConfig) -> np.ndarray:
    """Return the logarithm of each node's degree in each channel, and its neighbours' mean of the first of these."""

    def build() -> np.ndarray:
        columns = [np.log1p(channel.sum(1)) / 2 for channel in _channels(inputs, design)]
        columns.append(inputs.near(_all_flows(design)[0]).mean.matrix @ columns[0])
        return np.column_stack(columns).astype(np.float32)

    return inputs.cache.kept(("degrees", design.direction, design.weighted, design.relations), build)


def n_means(design: ModelConfig) -> int:
    """Return how many blocks `neighbour_means` gives."""
    return (design.aggregates > 0) * len(flows(design.direction)) + (design.aggregates > 1)


def neighbour_means(inputs: Inputs, design: ModelConfig, x: Any, name: Hashable, rows: np.ndarray) -> list[Any]:
    """Return, for some rows, the neighbours' mean of ``x`` in each direction, and then the mean of their means.

    Args:
        name: Tells this ``x`` from other forms of the features.
    """
    if not design.aggregates:
        return []
    means = [inputs.near(flow, design.weighted).mean.matrix[rows] @ x for flow in flows(design.direction)]
    if design.aggregates > 1:
        flow = _all_flows(design)[0]
        mean = inputs.near(flow).mean.matrix
        means.append(mean[rows] @ inputs.cache.recent(("features", "mean", flow, name), lambda: mean @ x))
    return means


def summary_width(design: ModelConfig, n_outputs: int) -> int:
    return (_n_channels(design) + 1) * (n_outputs + 1)


def _shares(counts: Any) -> list[Any]:
    """Return each class's share, shrunk where the labels are few, and how many they are."""
    counts.sort_indices()  # the order of a sum shows in its rounding, and must not depend on a hidden label
    totals = counts.sum(1)
    return [scaled(1 / (totals + 0.5), counts), np.log1p(totals)[:, None] / 2]


def label_summary(inputs: Inputs, design: ModelConfig, n_outputs: int, rows: np.ndarray) -> scipy.sparse.csr_array:
    """Return the known classes among the rows' neighbours in each channel, and among the nodes two steps away.

    A row's own label is in none of its columns. It is in its neighbours', so no graph layer may read these.
    """

    def one_hot(shown: np.ndarray) -> scipy.sparse.csr_array:
        nodes = np.flatnonzero(shown)
        entries = np.ones(len(nodes), np.float32), (nodes, inputs.visible_labels[nodes])
        return scipy.sparse.csr_array(entries, shape=(inputs.n_nodes, n_outputs))

    known = inputs.visible_labels >= 0
    every = one_hot(known)
    parts = [part for channel in _channels(inputs, design) for part in _shares(channel[rows] @ every)]

    # Two steps lead back to the start. Taking out just the row's own label would not do: around a hub, the rest
    # would then be lower exactly where that label is, and trees learn this. So its whole fold is left out.
    flow = _all_flows(design)[0]
    near = inputs.near(flow)
    counts, *of_folds = inputs.cache.recent(
        ("label counts", flow, n_outputs),
        lambda: [near.members @ one_hot(known & x) for x in (True, *(inputs.folds == k for k in range(FOLDS)))],
    )
    groups, thinning = np.where(known[rows], inputs.folds[rows], FOLDS), inverse(near.degrees[0])
    # Whole numbers subtract exactly, so no trace of the fold is left.
    farther = [
        near.members[rows[groups == k]].multiply(thinning).tocsr() @ (counts - of_folds[k] if k < FOLDS else counts)
        for k in range(FOLDS + 1)
    ]
    in_order = scipy.sparse.vstack(farther, format="csr")[np.argsort(np.argsort(groups, kind="stable"))]
    return side_by_side([*parts, *_shares(in_order)])


def within_reach(inputs: Inputs) -> np.ndarray:
    """Tell which nodes have another node's known label within two steps."""
    near, known = inputs.near("undirected"), (inputs.visible_labels >= 0).astype(np.float64)
    first = near.members @ known
    return (first > 0) | (near.members @ first > known * near.degrees[0])
