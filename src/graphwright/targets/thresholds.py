"""Choosing the rule that turns probabilities into a class, on validation labels."""

import numpy as np

from graphwright.targets.decision import Decision
from graphwright.targets.formulas import curve
from graphwright.targets.metrics import ACCURACY, BALANCED_ACCURACY, MACRO_F1, Metric

LEAST_THRESHOLD = 0.1  # where a rare label cannot be learned, the best F1 comes from giving it to every node


def positive_class(counts: np.ndarray) -> int | None:
    """Return the rarer of two classes, or None with more classes."""
    return int(counts[1] <= counts[0]) if len(counts) == 2 else None


def provisional_decision(metric: Metric, counts: np.ndarray) -> Decision:
    """Return a rule for training. Where the metric weighs classes alike, the chosen one will favour rare ones too."""
    favour = {"balanced_accuracy": 1.0, "macro_f1": 0.5}.get(metric.name, 0.0)
    return Decision(tuple((1 / counts.clip(1) ** favour).tolist()), positive_class(counts))


def choose_decision(metric: Metric, counts: np.ndarray, labels: np.ndarray, probabilities: np.ndarray) -> Decision:
    """Return the rule that does best on these validation labels. For accuracy that is the likeliest class.

    A ranking metric says nothing of where to cut, so F1 decides: the rare class's, or the mean over several classes.
    """
    positive = positive_class(counts)
    if metric == ACCURACY or len(set(labels.tolist())) < 2:
        return Decision((1.0,) * len(counts), positive)
    if positive is None:
        judge = metric if metric == BALANCED_ACCURACY else MACRO_F1
        rules = [Decision(tuple((counts.max() / counts.clip(1)) ** power)) for power in (0, 0.25, 0.5, 0.75, 1)]
        return max(rules, key=lambda rule: judge.or_worst(judge.of_examples(labels, probabilities, rule)))
    return best_threshold(metric, positive, *curve(labels == positive, probabilities[:, positive].astype(np.float64)))


def best_threshold(metric: Metric, positive: int, cuts: np.ndarray, hits: np.ndarray, misses: np.ndarray) -> Decision:
    """Choose among falling ``cuts``, each with the positives and the negatives that reach it."""
    lost, cleared = hits[-1] - hits, misses[-1] - misses
    merit = 2 * hits / (2 * hits + misses + lost)
    if metric == MACRO_F1:
        merit = merit + 2 * cleared / (2 * cleared + misses + lost)
    elif metric == BALANCED_ACCURACY:
        merit = hits / hits[-1] + cleared / misses[-1]
    best = int(merit.argmax())
    threshold = float(cuts[best] + np.append(cuts, 0.0)[best + 1]) / 2
    return Decision((threshold, 1 - threshold) if positive else (1 - threshold, threshold), positive)


def threshold_for_f1(probabilities: np.ndarray) -> float:
    """Return the threshold with the best F1 that calibrated probabilities promise, which is half of that F1.

    See Lipton et al. 2014. A cut that is chosen on the labels themselves follows the luck of a rare label's few nodes.
    """
    hits = np.sort(probabilities)[::-1].cumsum()
    return max(LEAST_THRESHOLD, float((hits / (np.arange(1, len(hits) + 1) + hits[-1])).max()))
