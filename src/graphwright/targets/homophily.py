"""How alike the labels at the two ends of edges are: 1 if they are equal, and 0 if they are as by chance."""

import numpy as np

MOST_EDGES = 100_000  # that are read of sets of labels, each of which is a row


def assortativity(ends: np.ndarray) -> float | None:
    """Return the correlation of ``(2, n_edges)`` numbers, with each edge taken both ways (Newman 2003)."""
    if not ends.size or not np.ptp(ends):
        return None
    centred = ends - ends.mean()
    return float(np.mean(centred[0] * centred[1]) / np.mean(centred**2))


def label_overlap(ends: np.ndarray) -> float | None:
    """Return the mean share of two nodes' labels that both have (Jaccard), from ``(2, n_edges, n_labels)``."""
    either = (ends > 0).any(0).sum(1)
    return float(np.mean((ends > 0).all(0).sum(1)[either > 0] / either[either > 0])) if either.any() else None


def adjusted_overlap(ends: np.ndarray) -> float | None:
    """Compare the labels in which two ends differ with chance. With one label a node, it is the adjusted homophily."""
    if not ends.size:
        return None
    rates = ends.mean((0, 1), dtype=float)
    by_chance = float(2 * rates @ (1 - rates))
    return 1 - float((ends[0] != ends[1]).sum(1).mean()) / by_chance if by_chance else None
