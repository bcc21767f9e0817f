"""Scores of class probabilities. They equal scikit-learn's, whose input checks cost more than a small epoch."""

from typing import Literal, get_args

import numpy as np

Metric = Literal["accuracy", "balanced_accuracy", "macro_f1", "roc_auc", "average_precision"]
METRICS: tuple[Metric, ...] = get_args(Metric)


def confusion(labels: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the counts of true classes (rows) against predicted ones."""
    return np.bincount(labels * n_classes + predicted, minlength=n_classes**2).reshape(n_classes, n_classes)


def from_confusion(metric: Metric, counts: np.ndarray) -> float:
    right, true, predicted = counts.diagonal(), counts.sum(1), counts.sum(0)
    if metric == "accuracy":
        return float(right.sum() / true.sum())
    if metric == "balanced_accuracy":
        return float(np.mean(right[true > 0] / true[true > 0]))
    seen = true + predicted > 0
    return float(np.mean(2 * right[seen] / (true + predicted)[seen]))


def flagged(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct scores, highest first, and the positives and negatives that reach each."""
    order = np.argsort(-scores)
    last = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    hits = np.cumsum(positive[order])[last]
    return scores[order][last], hits, last + 1 - hits


def ranking(metric: Metric, positive: np.ndarray, scores: np.ndarray) -> float:
    """Return the ROC AUC or the average precision of one class."""
    _, hits, misses = flagged(positive, scores)
    if metric == "roc_auc":
        return float(np.trapezoid(np.append(0, hits / hits[-1]), np.append(0, misses / misses[-1])))
    return float(np.diff(hits, prepend=0) @ (hits / (hits + misses)) / hits[-1])


def score(
    metric: Metric, labels: np.ndarray, probabilities: np.ndarray, predicted: np.ndarray, positive: int | None
) -> float | None:
    """Return one metric, or None where the labels do not define it.

    ROC AUC and average precision are those of the class ``positive`` or, without one, the mean over the classes.
    """
    if not len(labels):
        return None
    if metric not in ("roc_auc", "average_precision"):
        return from_confusion(metric, confusion(labels, predicted, probabilities.shape[1]))
    counts = np.bincount(labels, minlength=probabilities.shape[1])
    classes = [
        c for c in (range(len(counts)) if positive is None else [positive]) if 0 < counts[c] < len(labels)
    ]
    return (
        float(np.mean([ranking(metric, labels == c, probabilities[:, c]) for c in classes]))
        if classes
        else None
    )


def micro_auc(labels: np.ndarray, probabilities: np.ndarray) -> float | None:
    """Return the ROC AUC over all pairs of a node and a class."""
    true = labels[:, None] == np.arange(probabilities.shape[1])
    return ranking("roc_auc", true.ravel(), probabilities.ravel()) if len(labels) else None
