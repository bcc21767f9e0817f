"""Louvain's communities (Blondel et al. 2008), compiled, in time nearly linear in the edges."""

import numba
import numpy as np
from scipy.sparse import csr_array

_LEAST_GAIN = 1e-4  # in modularity, for a sweep to be followed by another
_MOST_SWEEPS = 20  # at each level. Where a graph has no communities, nodes would drift for hundreds


def communities(links: csr_array, seed: int) -> np.ndarray:
    """Return each node's community, numbered from 0. ``links`` is symmetric."""
    random, community = np.random.default_rng(seed), np.arange(links.shape[0])
    links = links.astype(np.float64)
    while links.nnz:
        size = links.shape[0]
        starts, neighbours = links.indptr.astype(np.int64), links.indices.astype(np.int32)
        degrees = links.sum(1)
        order = random.permutation(size)
        group = np.arange(size)
        totals = degrees.copy()
        for _ in range(_MOST_SWEEPS):
            if _sweep(starts, neighbours, links.data, degrees, order, group, totals, degrees.sum()) < _LEAST_GAIN:
                break
        names, group = np.unique(group, return_inverse=True)
        if len(names) == size:
            break
        members = csr_array((np.ones(size), (np.arange(size), group)))
        community, links = group[community], csr_array(members.T @ (links @ members))
    return community


@numba.njit(cache=True)
def _sweep(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    order: np.ndarray,
    group: np.ndarray,
    totals: np.ndarray,
    volume: float,
) -> float:
    """Move each node to the neighbouring group that raises the modularity most, and return the whole rise.

    Args:
        totals: The summed degrees of each group, which change with ``group``.
        volume: The sum of all degrees.
    """
    towards = np.zeros(len(group))
    reached = np.empty(len(group), np.int64)
    rise = 0.0
    for node in order:
        count = 0
        for edge in range(starts[node], starts[node + 1]):
            if neighbours[edge] != node:
                other = group[neighbours[edge]]
                if towards[other] == 0:
                    reached[count] = other
                    count += 1
                towards[other] += weights[edge]
        best, share = group[node], degrees[node] / volume
        totals[best] -= degrees[node]
        staying = highest = towards[best] - share * totals[best]
        for k in range(count):
            other = reached[k]
            gain = towards[other] - share * totals[other]
            if gain > highest:
                best, highest = other, gain
            towards[other] = 0
        group[node] = best
        totals[best] += degrees[node]
        rise += highest - staying
    return 2 * rise / volume
