"""Isomap (Tenenbaum et al. 2000): points whose distances are near the lengths of the shortest paths."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components, shortest_path

_LANDMARKS = 256


def isomap(links: scipy.sparse.csr_array) -> np.ndarray:
    """Return ``(n_nodes, 2)``. No path joins two components, so each is scaled alone, and they lie far apart."""
    _, components = connected_components(links, directed=False)
    order = np.argsort(components, kind="stable")
    grouped, stops = links[order][:, order], np.cumsum(np.bincount(components))
    points = np.zeros((len(order), 2))
    for start, stop in zip((0, *stops), stops, strict=False):
        if stop - start > 1:
            points[order[start:stop]] = _scaled(grouped[start:stop, start:stop])
    points[:, 0] += components * 4 * (1 + np.abs(points).max())
    return points


def _scaled(links: scipy.sparse.csr_array) -> np.ndarray:
    """Classical scaling of the first nodes, whose distances then place the others (de Silva and Tenenbaum 2002)."""
    count = min(_LANDMARKS, links.shape[0])
    squares = shortest_path(links, "D", unweighted=True, indices=np.arange(count)) ** 2
    squares -= squares[:, :count].mean(1, keepdims=True)
    products = -0.5 * (squares - squares.mean(0))
    values, vectors = np.linalg.eigh(products[:, :count])
    values, vectors = values[:-3:-1], vectors[:, :-3:-1]
    is_spread = values > 1e-9 * values[0]  # a path has one dimension
    return products.T @ vectors * is_spread / np.sqrt(np.where(is_spread, values, 1))
