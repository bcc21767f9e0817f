"""struc2vec (Ribeiro et al. 2017): nodes lie near each other if the degrees around them are alike, linked or not."""

import math

import numba
import numpy as np
import scipy.sparse

_RINGS = 3  # the node itself, its neighbours, and the nodes two steps away
_BIN_RATIO = 1.25  # degrees are rounded to its powers, which bounds the cost of comparing two rings
_WALKS, _LENGTH, _STAY = 5, 40, 0.3
_WINDOW, _NEGATIVES, _RATE = 5, 5, 0.025


def struc2vec(links: scipy.sparse.csr_array) -> np.ndarray:
    """Return ``(n_nodes, 2)``, by skip-gram on walks between similar nodes."""
    chance, n_nodes = np.random.default_rng(0), links.shape[0]
    peers = _peers(links)
    distances = structural_distances(links, peers)
    is_open = np.isfinite(distances).any(2)
    weights = np.exp(np.where(is_open, distances.min(2), 0)[..., None] - distances)
    strengths = np.exp(-distances)
    above_the_mean = (strengths > strengths.mean((0, 2), keepdims=True)).sum(2)
    # A walk tends to climb where a layer finds many nodes similar, and so tells them apart poorly.
    up = np.log(above_the_mean + math.e)
    climbs = np.where(np.arange(_RINGS) == 0, 1, up / (1 + up))
    climbs *= np.column_stack([is_open[:, 1:], np.zeros(n_nodes)])
    points, contexts, totals = chance.uniform(-0.25, 0.25, (n_nodes, 2)), np.zeros((n_nodes, 2)), weights.cumsum(2)
    for number in range(_WALKS):
        walks = _walks(chance.permutation(n_nodes), peers, totals, climbs, chance)
        _skip_gram(points, contexts, walks, _RATE * (1 - number / _WALKS), chance)
    return points


def _peers(links: scipy.sparse.csr_array) -> np.ndarray:
    """Return about 2 log n nodes for each: those next to it by degree, and then by their neighbours' degrees."""
    degrees, n_nodes = np.diff(links.indptr), links.shape[0]
    order, count = np.lexsort((links @ degrees, degrees)), min(n_nodes - 1, 2 * math.ceil(math.log2(n_nodes)))
    ranks = np.argsort(order)[:, None]
    places = (ranks - count // 2).clip(0, n_nodes - 1 - count) + np.arange(count)
    return order[places + (places >= ranks)]


def structural_distances(links: scipy.sparse.csr_array, peers: np.ndarray) -> np.ndarray:
    """Return ``(n_nodes, rings, n_peers)``: how unlike the rings up to each are, or infinity past a node's last."""
    bins = np.round(np.log(np.diff(links.indptr) + 1.0) / math.log(_BIN_RATIO)).astype(np.int64)
    counts = _ring_counts(links.indptr.astype(np.int64), links.indices.astype(np.int64), bins, bins.max() + 1)
    return _ring_distances(counts, peers).cumsum(1)


@numba.njit(cache=True)
def _ring_counts(starts: np.ndarray, neighbours: np.ndarray, bins: np.ndarray, n_bins: int) -> np.ndarray:
    """Count the nodes in each bin of degrees, at each distance from each node."""
    n_nodes = len(bins)
    counts = np.zeros((n_nodes, _RINGS, n_bins), np.int32)
    seen_from, queue = np.full(n_nodes, -1), np.empty(n_nodes, np.int64)
    for origin in range(n_nodes):
        queue[0], seen_from[origin], first, size = origin, origin, 0, 1
        for ring in range(_RINGS):
            members, first = queue[first:size], size
            for node in members:
                counts[origin, ring, bins[node]] += 1
                if ring + 1 == _RINGS:
                    continue
                for other in neighbours[starts[node] : starts[node + 1]]:
                    if seen_from[other] != origin:
                        queue[size], seen_from[other] = other, origin
                        size += 1
    return counts


@numba.njit(cache=True)
def _ring_distances(counts: np.ndarray, peers: np.ndarray) -> np.ndarray:
    """Dynamic time warping over the bins that are not empty. A pair costs its ratio less 1, times its larger count."""
    n_nodes, _, n_bins = counts.shape
    distances, costs = np.empty((n_nodes, _RINGS, peers.shape[1])), _BIN_RATIO ** np.arange(n_bins) - 1
    for node in range(n_nodes):
        for ring in range(_RINGS):
            own = counts[node, ring]
            for place, peer in enumerate(peers[node]):
                other = counts[peer, ring]
                theirs = np.flatnonzero(other)
                best = np.full(len(theirs) + 1, np.inf)  # of the warpings that end in each of their bins
                best[0] = 0
                for a in np.flatnonzero(own):
                    diagonal, best[0] = best[0], np.inf
                    for k, b in enumerate(theirs):
                        cost = costs[abs(a - b)] * max(own[a], other[b])
                        diagonal, best[k + 1] = best[k + 1], cost + min(diagonal, best[k], best[k + 1])
                distances[node, ring, place] = best[-1] if len(theirs) else np.inf
    return distances


@numba.njit(cache=True)
def _walks(
    origins: np.ndarray, peers: np.ndarray, totals: np.ndarray, climbs: np.ndarray, chance: np.random.Generator
) -> np.ndarray:
    """Walk in a graph with a layer for each ring. ``totals`` are the running sums of the peers' weights."""
    walks = np.empty((len(origins), _LENGTH), np.int64)
    for number, node in enumerate(origins):
        layer = 0
        for step in range(_LENGTH):
            walks[number, step] = node
            while chance.random() > _STAY:
                layer = layer + 1 if chance.random() < climbs[node, layer] else max(0, layer - 1)
            while totals[node, layer, -1] == 0:  # none of its own peers has this ring
                layer -= 1
            drawn, place = chance.random() * totals[node, layer, -1], 0
            while totals[node, layer, place] < drawn:
                place += 1
            node = peers[node, place]
    return walks


@numba.njit(cache=True)
def _skip_gram(
    points: np.ndarray, contexts: np.ndarray, walks: np.ndarray, rate: float, chance: np.random.Generator
) -> None:
    """One pass of skip-gram with negative sampling (Mikolov et al. 2013)."""
    for walk in walks:
        for step, node in enumerate(walk):
            for near in range(max(0, step - _WINDOW), min(_LENGTH, step + _WINDOW + 1)):
                if near == step:
                    continue
                x, y = points[node, 0], points[node, 1]
                for k in range(1 + _NEGATIVES):
                    other = int(chance.random() * len(points)) if k else walk[near]
                    a, b = contexts[other, 0], contexts[other, 1]
                    pull = rate * ((k == 0) - 1 / (1 + math.exp(-a * x - b * y)))
                    points[node, 0] += pull * a
                    points[node, 1] += pull * b
                    contexts[other, 0] += pull * x
                    contexts[other, 1] += pull * y
