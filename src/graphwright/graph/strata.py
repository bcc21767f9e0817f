"""Groups of nodes with like labels, within which splits, folds and partitions are drawn."""

import numpy as np

_MOST_BINS = 10


def has_label(labels: np.ndarray) -> np.ndarray:
    """Mark the rows that are labelled, of class codes, numbers or sets."""
    if labels.ndim == 2:
        return np.any(labels[:, :1] >= 0, axis=1)
    return ~np.isnan(labels) if labels.dtype.kind == "f" else labels >= 0


def spread_over(n_nodes: int, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return every node's label from those of some rows. The others are unlabelled."""
    every = np.full((n_nodes, *labels.shape[1:]), np.nan if labels.dtype.kind == "f" else -1, labels.dtype)
    every[rows] = labels
    return every


def quantile_cuts(values: np.ndarray, bins: int) -> np.ndarray:
    """Return the upper ends of all bins but the last. Equal values stay together, so the bins may be fewer."""
    return np.unique(np.quantile(values, np.arange(1, bins) / bins, method="lower")) if len(values) else values


def strata(labels: np.ndarray) -> np.ndarray:
    """Return each row's class, the quantile bin of its number, or its rarest label, and -1 if it is unlabelled."""
    known = has_label(labels)
    if labels.ndim == 2:
        held = labels > 0
        by_rarity = np.argsort(held.sum(0), kind="stable")
        return np.where(known, np.column_stack([held[:, by_rarity], known]).argmax(1), -1)
    if labels.dtype.kind != "f":
        return labels
    cuts = quantile_cuts(labels[known], min(_MOST_BINS, max(1, int(known.sum()) // 10)))
    return np.where(known, np.searchsorted(cuts, labels), -1)
