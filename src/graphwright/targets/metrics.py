"""Scores of class probabilities. They equal scikit-learn's, whose input checks cost more than a small epoch."""

from typing import Literal, get_args

import numpy as np

Metric = Literal["accuracy", "balanced_accuracy", "macro_f1", "roc_auc", "average_precision"]
METRICS: tuple[Metric, ...] = get_args(Metric)
RANKING = ("roc_auc", "average_precision")
DOMINANT = 0.8  # the share of the labels above which one class makes any model's accuracy look good


def positive_class(class_counts: np.ndarray) -> int | None:
    """Return the rarer of two classes, or None with more classes."""
    return int(class_counts[1] <= class_counts[0]) if len(class_counts) == 2 else None


def default_metric(class_counts: np.ndarray) -> Metric:
    """Return accuracy, unless a class is so rare that never predicting it would hardly lower that.

    A class is rare if it has under a fifth of an even share, or if another dominates. With several classes, one of
    under ten nodes is too small to score.
    """
    rare = class_counts < class_counts.mean() / 5
    if class_counts.max() > DOMINANT * class_counts.sum():
        rare = class_counts < class_counts.max()
    if len(class_counts) == 2:
        return "average_precision" if rare.any() else "accuracy"
    return "macro_f1" if (rare & (class_counts >= 10)).any() else "accuracy"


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
    cuts, counts = np.unique(scores, return_counts=True)  # sorting values is several times quicker than argsort
    hits = np.bincount(np.searchsorted(cuts, np.sort(scores[positive])), minlength=len(cuts))[::-1].cumsum()
    return cuts[::-1], hits, counts[::-1].cumsum() - hits


def from_curve(metric: Metric, hits: np.ndarray, misses: np.ndarray) -> float:
    """Return the ROC AUC or the average precision, from the positives and negatives that reach each falling score."""
    if metric == "roc_auc":
        # Counting pairs is exact. A sum of shares can round to more than 1.
        pairs = np.trapezoid(np.append(0, hits), np.append(0, misses))
        return float(pairs) / (int(hits[-1]) * int(misses[-1]))
    return float(np.diff(hits, prepend=0) @ (hits / np.maximum(hits + misses, 1)) / hits[-1])


def ranking(metric: Metric, positive: np.ndarray, scores: np.ndarray) -> float:
    return from_curve(metric, *flagged(positive, scores)[1:])


def score(
    metric: Metric, labels: np.ndarray, probabilities: np.ndarray, predicted: np.ndarray, positive: int | None
) -> float | None:
    """Return one metric, or None where the labels do not define it.

    ROC AUC and average precision are those of the class ``positive`` or, without one, the mean over the classes.
    """
    if not len(labels):
        return None
    if metric not in RANKING:
        return from_confusion(metric, confusion(labels, predicted, probabilities.shape[1]))
    counts = np.bincount(labels, minlength=probabilities.shape[1])
    classes = [c for c in (range(len(counts)) if positive is None else [positive]) if 0 < counts[c] < len(labels)]
    return float(np.mean([ranking(metric, labels == c, probabilities[:, c]) for c in classes])) if classes else None


def micro_auc(labels: np.ndarray, probabilities: np.ndarray) -> float | None:
    """Return the ROC AUC over all pairs of a node and a class."""
    true = labels[:, None] == np.arange(probabilities.shape[1])
    return ranking("roc_auc", true.ravel(), probabilities.ravel()) if len(labels) else None
