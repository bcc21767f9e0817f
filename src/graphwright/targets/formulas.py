"""The arithmetic of the metrics for classes and for sets of labels."""

from typing import NamedTuple

import numpy as np


def confusion(labels: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the counts of true classes (rows) against predicted ones."""
    return np.bincount(labels * n_classes + predicted, minlength=n_classes**2).reshape(n_classes, n_classes)


def accuracy(counts: np.ndarray) -> float:
    return float(counts.diagonal().sum() / counts.sum())


def balanced_accuracy(counts: np.ndarray) -> float:
    true = counts.sum(1)
    return float(np.mean(counts.diagonal()[true > 0] / true[true > 0]))


def macro_f1(counts: np.ndarray) -> float:
    named = counts.sum(1) + counts.sum(0)
    return float(np.mean(2 * counts.diagonal()[named > 0] / named[named > 0]))


class Curve(NamedTuple):
    """Cuts on a score, highest first, and the positives (hits) and negatives (misses) that reach each."""

    cuts: np.ndarray
    hits: np.ndarray
    misses: np.ndarray


def curve(positive: np.ndarray, scores: np.ndarray) -> Curve:
    """Return the curve that cuts at each distinct score."""
    cuts, counts = np.unique(scores, return_counts=True)  # sorting values is several times quicker than argsort
    hits = np.bincount(np.searchsorted(cuts, np.sort(scores[positive])), minlength=len(cuts))[::-1].cumsum()
    return Curve(cuts[::-1], hits, counts[::-1].cumsum() - hits)


def roc_auc(hits: np.ndarray, misses: np.ndarray) -> float:
    pairs = np.trapezoid(np.append(0, hits), np.append(0, misses))  # exact, where a sum of shares can round above 1
    return float(pairs) / (int(hits[-1]) * int(misses[-1]))


def average_precision(hits: np.ndarray, misses: np.ndarray) -> float:
    return float(np.diff(hits, prepend=0) @ (hits / np.maximum(hits + misses, 1)) / hits[-1])


def micro_auc(labels: np.ndarray, probabilities: np.ndarray) -> float | None:
    """Return the ROC AUC over all pairs of a node and a class."""
    true = labels[:, None] == np.arange(probabilities.shape[1])
    return roc_auc(*curve(true.ravel(), probabilities.ravel())[1:]) if len(labels) else None
