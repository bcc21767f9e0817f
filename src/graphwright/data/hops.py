"""Auto-HeG's hop sets: the nodes u ≠ v that reach v by at least k walks of length k."""

from typing import Literal

import numba
import numpy as np
import pandas as pd
import scipy.sparse

Direction = Literal["undirected", "as-given", "apart"]  # apart: incoming and outgoing edges, each with its own weights
Flow = Literal["undirected", "as-given", "reversed"]

_FAN_OUT = 64  # with a limit: the most edges followed out of one node, and the most nodes that walks go on from
_ROWS_AT_ONCE = 4096


def flows(direction: Direction) -> tuple[Flow, ...]:
    return ("as-given", "reversed") if direction == "apart" else (direction,)


def adjacency(edges: np.ndarray, n_nodes: int, flow: Flow, weights: np.ndarray | None = None) -> scipy.sparse.csr_array:
    """Return the 0/1 matrix whose row v lists the sources of v's edges. Self-loops stay and repeats merge.

    With weights, an entry is the root of their summed sizes, so that no one large amount drowns the rest.
    """
    sizes = np.ones(edges.shape[1], np.float32) if weights is None else np.abs(weights)
    sources, targets = edges[::-1] if flow == "reversed" else edges
    matrix = scipy.sparse.csr_array((sizes, (targets, sources)), shape=(n_nodes, n_nodes))
    if flow == "undirected":
        matrix = matrix + matrix.T
    matrix.data[:] = 1 if weights is None else np.sqrt(matrix.data)
    return matrix


def id_keys(ids: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each id.

    Samples and ties follow the keys' order, so a node keeps its hop sets when rows are reordered or far nodes added.
    """
    return pd.util.hash_array(np.asarray(ids, dtype=object), categorize=False)


def hop_set(
    matrix: scipy.sparse.csr_array, hop: int, limit: int | None, order: np.ndarray, walks: int | None = None
) -> scipy.sparse.csr_array:
    """Return the 0/1 matrix whose row v lists v's hop set.

    Args:
        matrix: From `adjacency`. Its self-loops count as steps of a walk.
        limit: For ``hop >= 2``, keep this many members, those with the most walks, and sample the walks through
            hubs, so that the cost per node is bounded. None gives the exact sets.
        order: The nodes, sorted by `id_keys`.
        walks: The fewest that a member needs; by default ``hop``.
    """
    n_nodes = matrix.shape[0]
    if hop == 1:
        result = scipy.sparse.csr_array(matrix - scipy.sparse.diags_array(matrix.diagonal(), dtype=np.float32))
        result.eliminate_zeros()
        return result
    shuffled = matrix[order][:, order]
    shuffled.sort_indices()
    starts, sources = shuffled.indptr.astype(np.int64), shuffled.indices.astype(np.int32)
    fan_out = n_nodes if limit is None else max(_FAN_OUT, limit)
    parts = [
        _members(
            starts, sources, first, min(first + _ROWS_AT_ONCE, n_nodes), hop, walks or hop, limit or n_nodes, fan_out
        )
        for first in range(0, n_nodes, _ROWS_AT_ONCE)
    ]
    sizes, members = map(np.concatenate, zip(*parts, strict=True))
    edges = np.stack([order[members], np.repeat(order, sizes)], dtype=np.int32)
    return adjacency(edges, n_nodes, "as-given")


@numba.njit(cache=True)
def _keep_most_walks(nodes: np.ndarray, size: int, walks: np.ndarray, most: int, origin: int) -> int:
    """Move the best-connected of ``nodes[:size]`` to the front, and return how many those are.

    Ties go to the nodes that follow ``origin`` in the cyclic order, so that no node is everybody's choice.
    """
    if size <= most:
        return size
    n_nodes = len(walks)
    keys = np.empty(size, np.int64)
    for k in range(size):
        keys[k] = (nodes[k] - origin) % n_nodes - min(walks[nodes[k]], 1 << 30) * n_nodes
    keys = np.partition(keys, most)
    for k in range(most):
        nodes[k] = (keys[k] + origin) % n_nodes
    return most


@numba.njit(cache=True)
def _members(
    starts: np.ndarray, sources: np.ndarray, first: int, stop: int, hop: int, fewest: int, limit: int, fan_out: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sizes and the members of the hop sets of rows ``first`` to ``stop``."""
    n_nodes = len(starts) - 1
    walks, seen = np.empty(n_nodes, np.int64), np.zeros(n_nodes, np.int32)
    reached, front, front_walks = (
        np.empty(n_nodes, np.int64),
        np.empty(fan_out, np.int64),
        np.empty(fan_out, np.int64),
    )
    sizes, members, visit = np.empty(stop - first, np.int64), [np.int32(0)][:0], 0
    for origin in range(first, stop):
        reached[0], walks[origin], size = origin, 1, 1
        for _ in range(hop):
            width = _keep_most_walks(reached, size, walks, fan_out, origin)
            for k in range(width):
                front[k], front_walks[k] = reached[k], walks[reached[k]]
            size, visit = 0, visit + 1
            for k in range(width):
                row = sources[starts[front[k]] : starts[front[k] + 1]]
                # Every hub is sampled from the origin on. Samples of two hubs then overlap where the hubs do.
                place = np.searchsorted(row, origin) if len(row) > fan_out else 0
                for _ in range(min(len(row), fan_out)):
                    place = 0 if place == len(row) else place
                    node = row[place]
                    if seen[node] != visit:
                        seen[node], walks[node], reached[size] = visit, 0, node
                        size += 1
                    walks[node] += front_walks[k]
                    place += 1
        kept = 0
        for k in range(size):
            if reached[k] != origin and walks[reached[k]] >= fewest:
                reached[kept] = reached[k]
                kept += 1
        sizes[origin - first] = _keep_most_walks(reached, kept, walks, limit, origin)
        for k in range(sizes[origin - first]):
            members.append(np.int32(reached[k]))
    return sizes, np.array(members)
