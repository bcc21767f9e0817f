"""The rule that turns probabilities into a class, chosen on validation labels."""

import numpy as np

from graphwright.base.records import record
from graphwright.targets.metrics import Metric, confusion, flagged, from_confusion, positive_class


@record
class Decision:
    """Predict the class whose probability times its factor is largest."""

    factors: tuple[float, ...]
    positive: int | None = None  # the rarer of two classes

    @property
    def threshold(self) -> float | None:
        """The probability above which the positive class is predicted."""
        return None if self.positive is None else 1 - self.factors[self.positive] / sum(self.factors)

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities * np.array(self.factors)).argmax(1)


def provisional_classes(metric: Metric, counts: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Decide before a rule is chosen. Where the metric weighs classes alike, that rule will favour rare ones too."""
    favour = {"balanced_accuracy": 1.0, "macro_f1": 0.5}.get(metric, 0.0)
    return (probabilities / counts.clip(1) ** favour).argmax(1)


def choose_decision(metric: Metric, counts: np.ndarray, labels: np.ndarray, probabilities: np.ndarray) -> Decision:
    """Return the rule that does best on these validation labels. For accuracy that is the likeliest class.

    A ranking metric says nothing of where to cut, so F1 decides: the rare class's, or the mean over several classes.
    """
    positive = positive_class(counts)
    if metric == "accuracy" or len(set(labels.tolist())) < 2:
        return Decision((1.0,) * len(counts), positive)
    if positive is None:
        judge: Metric = metric if metric == "balanced_accuracy" else "macro_f1"
        rules = [Decision(tuple((counts.max() / counts.clip(1)) ** power)) for power in (0, 0.25, 0.5, 0.75, 1)]
        return max(rules, key=lambda rule: from_confusion(judge, confusion(labels, rule(probabilities), len(counts))))
    return best_threshold(metric, positive, *flagged(labels == positive, probabilities[:, positive].astype(np.float64)))


def best_threshold(metric: Metric, positive: int, cuts: np.ndarray, hits: np.ndarray, misses: np.ndarray) -> Decision:
    """Choose among falling ``cuts``, each with the positives and the negatives that reach it."""
    lost, cleared = hits[-1] - hits, misses[-1] - misses
    merit = 2 * hits / (2 * hits + misses + lost)
    if metric == "macro_f1":
        merit = merit + 2 * cleared / (2 * cleared + misses + lost)
    elif metric == "balanced_accuracy":
        merit = hits / hits[-1] + cleared / misses[-1]
    best = int(merit.argmax())
    threshold = float(cuts[best] + np.append(cuts, 0.0)[best + 1]) / 2
    return Decision((threshold, 1 - threshold) if positive else (1 - threshold, threshold), positive)
