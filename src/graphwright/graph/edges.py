"""Counts on an edge list."""

import numpy as np

from graphwright.base.wording import counted


def _sorted_keys(edges: np.ndarray, n_nodes: int) -> np.ndarray:
    keys = edges[0] * n_nodes
    keys += edges[1]
    keys.sort()
    return keys


def count_repeats(edges: np.ndarray, n_nodes: int) -> int:
    """Count the edges that have the same source and target as an earlier one."""
    keys = _sorted_keys(edges, n_nodes)
    return int((keys[1:] == keys[:-1]).sum())


def has_repeats(edges: np.ndarray, types: np.ndarray | None, n_nodes: int) -> bool:
    """Say whether two edges have the same source, target and type."""
    by_type = edges if types is None else np.stack([edges[0] + (types + 1) * n_nodes, edges[1]])
    return count_repeats(by_type, n_nodes) > 0


def count_self_loops(edges: np.ndarray) -> int:
    """Count the edges from a node to itself."""
    return int((edges[0] == edges[1]).sum())


def merged(edges: np.ndarray, n_nodes: int, *, both_ways: bool) -> np.ndarray:
    """Return each edge once, and with ``both_ways`` its reverse too."""
    keys = _sorted_keys(np.hstack([edges, edges[::-1]]) if both_ways else edges, n_nodes)
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], max(n_nodes, 1)))


def is_symmetric(edges: np.ndarray, n_nodes: int) -> bool:
    """Say whether every edge has its reverse."""
    return merged(edges, n_nodes, both_ways=True).size == merged(edges, n_nodes, both_ways=False).size


def edge_notes(edges: np.ndarray, n_nodes: int) -> list[str]:
    """Return sentences on repeated edges and self-loops."""
    counts = {"repeated edge": count_repeats(edges, n_nodes), "self-loop": count_self_loops(edges)}
    return [f"The graph has {counted(count, noun)}." for noun, count in counts.items() if count]
