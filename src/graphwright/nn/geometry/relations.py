"""Geom-GCN's two neighbourhoods, each cut into four by where a neighbour lies."""

import numpy as np
import scipy.sparse
from scipy.spatial import KDTree

from graphwright.kernels.typed import Typed

QUADRANTS = 4
RELATIONS = 2 * QUADRANTS  # and the node itself is one more
_LEAST_RADIUS = 1e-9
_BISECTIONS = 30


def relations(points: np.ndarray, members: scipy.sparse.csr_array, hyperbolic: bool) -> Typed:
    """Return the matrix whose types 0 to 3 are the quadrants of a node's neighbours, and 4 to 7 those of its nearest.

    Each type is normalised alone, by the roots of its rows' and its columns' sums.

    Args:
        points: ``(n_nodes, 2)``. A node whose point is NaN is near to none, and in the first quadrant of any.
        members: Row v lists v's neighbours in the graph.
    """
    n_nodes, linked = len(points), np.stack(members.nonzero())
    rows, columns = np.hstack([linked, _nearest_pairs(points, members.nnz, hyperbolic)])
    types = _quadrants(points[rows], points[columns], hyperbolic)
    types[linked.shape[1] :] += QUADRANTS
    readers, sources = types * n_nodes + rows, types * n_nodes + columns
    values = (np.bincount(readers)[readers] * np.bincount(sources)[sources]) ** -0.5
    return Typed(n_nodes, rows, columns, values, types)


def _quadrants(own: np.ndarray, other: np.ndarray, hyperbolic: bool) -> np.ndarray:
    """In the plane, to the right or not and above or not. In the disc, anticlockwise or not and further out or not."""
    if hyperbolic:
        first, second = own[:, 0] * other[:, 1] > own[:, 1] * other[:, 0], (other**2).sum(1) > (own**2).sum(1)
    else:
        first, second = (other > own).T
    return first + 2 * second.astype(np.int64)


def _balls(points: np.ndarray, radius: float, hyperbolic: bool) -> tuple[np.ndarray, np.ndarray | float]:
    """Return the Euclidean centre and radius of each point's ball. A hyperbolic one is a disc, nearer the origin."""
    if not hyperbolic:
        return points, radius
    reach, squares = np.tanh(radius / 2), (points**2).sum(1)
    divisors = 1 - reach**2 * squares
    return points * ((1 - reach**2) / divisors)[:, None], reach * (1 - squares) / divisors


def _nearest_pairs(points: np.ndarray, count: int, hyperbolic: bool) -> np.ndarray:
    """Return the ``(2, n_pairs)`` ordered pairs within the least radius that holds ``count`` of them."""
    placed = np.flatnonzero(~np.isnan(points[:, 0]))
    points, count = points[placed], min(count, len(placed) * (len(placed) - 1))
    if not count:
        return np.zeros((2, 0), np.int64)
    tree = KDTree(points)

    def is_enough(radius: float) -> bool:
        sizes = tree.query_ball_point(*_balls(points, radius, hyperbolic), return_length=True)
        return sizes.sum() - len(points) >= count

    low, high = 0.0, _LEAST_RADIUS
    while not is_enough(high):
        low, high = high, 2 * high
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    found = tree.query_ball_point(*_balls(points, high, hyperbolic))
    rows, columns = np.repeat(np.arange(len(points)), [*map(len, found)]), np.concatenate(found).astype(np.int64)
    return placed[np.stack([rows, columns])[:, rows != columns]]
