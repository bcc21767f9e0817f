"""Finding the nodes and edges around a node, with a bound on the work."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from graphwright.graph.hops import neighbours
from graphwright.graph.store import GraphStore
from graphwright.relational.index import grouped


class Nearby(NamedTuple):
    """Some nodes, nearest first, and the edges among them, whose ``ends`` are positions in ``nodes``."""

    nodes: np.ndarray
    edges: np.ndarray
    ends: np.ndarray


def ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return the numbers from each start up to its stop, one range after another."""
    sizes = stops - starts
    return np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum())


class NearbyNodes:
    """A graph's edges, sorted for walks from any node."""

    def __init__(self, store: GraphStore) -> None:
        self._edges, self._keys = store.edges, store.keys
        self._links: scipy.sparse.csr_array = neighbours(store.edges, len(store.keys), "undirected")
        self._starts, self._leaving = grouped(np.ascontiguousarray(store.edges[0], np.int32), len(store.keys))

    def degree(self, node: int) -> int:
        return int(self._links.indptr[node + 1] - self._links.indptr[node])

    def around(self, first: np.ndarray, steps: int, most: int) -> Nearby:
        """Return the ``first`` nodes, and up to ``most`` in all within some steps of them.

        Where a step has too many, those stay that a random walk is likeliest to reach, and ties go by the ids' hashes.
        """
        position = np.full(len(self._keys), -1, np.int32)
        position[first] = np.arange(len(first))
        nodes, front = first, first
        chances: np.ndarray = np.ones(len(first))
        for step in range(steps):
            room = most - len(nodes) if step or len(first) > 1 else 3 * most // 4  # a hub's neighbours have theirs too
            if room <= 0 or not len(front):
                break
            starts, stops = self._links.indptr[front], self._links.indptr[front + 1]
            reached = self._links.indices[ranges(starts, stops)]
            shares, is_new = np.repeat(chances / (stops - starts).clip(1), stops - starts), position[reached] < 0
            front, places = np.unique(reached[is_new], return_inverse=True)
            chances = np.bincount(places, shares[is_new], len(front))
            kept = np.lexsort((self._keys[front], -chances))[:room]
            front, chances = front[kept], chances[kept]
            position[front] = len(nodes) + np.arange(len(front))
            nodes = np.append(nodes, front)
        edges = self._leaving[ranges(self._starts[nodes], self._starts[nodes + 1])]
        edges = np.sort(edges[position[self._edges[1, edges]] >= 0])
        return Nearby(nodes, edges, position[self._edges[:, edges]])
