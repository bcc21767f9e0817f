"""The metrics. They equal scikit-learn's, whose input checks cost more than a small epoch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from graphwright.targets import formulas
from graphwright.targets.decision import Decision
from graphwright.targets.metric_state import MetricState

MetricName = Literal["accuracy", "balanced_accuracy", "macro_f1", "roc_auc", "average_precision"]


@dataclass(frozen=True)
class Metric(ABC):
    """A score of predictions: exactly from the examples, or from a `MetricState`, which adds up across sites."""

    greater_is_better: ClassVar[bool] = True
    bounds: ClassVar[tuple[float, float]] = (0.0, 1.0)

    name: MetricName

    @abstractmethod
    def of_examples(self, y: np.ndarray, predictions: np.ndarray, decision: Decision) -> float | None:
        """Return the score, or None where these examples do not define it."""

    @abstractmethod
    def of_state(self, state: MetricState, decision: Decision) -> float | None:
        """Return the same from counts."""

    def signed(self, value: float) -> float:
        """Turn a score into one of which more is better, or back."""
        return value if self.greater_is_better else -value

    def or_worst(self, value: float | None) -> float:
        """Return a score, with the worst possible in place of an undefined one."""
        return min(self.bounds, key=self.signed) if value is None else value

    def shortfall(self, signed_score: float) -> float:
        """Return how far a signed score is from the best possible."""
        return max(map(self.signed, self.bounds)) - signed_score

    def standard_error(self, signed_score: float, n_examples: int) -> float:
        """Return the largest standard error that a mean within the bounds can have.

        Without both bounds, the examples are taken to spread as far as the score is from zero.
        """
        value, (low, high) = self.signed(signed_score), self.bounds
        if math.isinf(high - low):
            return abs(value) / math.sqrt(n_examples)
        return math.sqrt((value - low) * (high - value) / n_examples)


@dataclass(frozen=True)
class ConfusionMetric(Metric):
    """A score of the predicted classes."""

    formula: Callable[[np.ndarray], float]

    def of_examples(self, y: np.ndarray, predictions: np.ndarray, decision: Decision) -> float | None:
        if not len(y):
            return None
        return self.formula(formulas.confusion(y, decision(predictions), max(predictions.shape[1], y.max() + 1)))

    def of_state(self, state: MetricState, decision: Decision) -> float | None:
        return self.formula(state.confusion.numpy()) if state.nodes else None


@dataclass(frozen=True)
class RankingMetric(Metric):
    """A score of how the positive class is ranked or, with more than two classes, the mean over them.

    From a state, it has the resolution of that state's histogram.
    """

    formula: Callable[[np.ndarray, np.ndarray], float]

    def of_examples(self, y: np.ndarray, predictions: np.ndarray, decision: Decision) -> float | None:
        counts = np.bincount(y, minlength=predictions.shape[1])
        ranked = range(len(counts)) if decision.positive is None else [decision.positive]
        scores = []
        for label in (label for label in ranked if 0 < counts[label] < len(y)):
            column = predictions[:, label] if label < predictions.shape[1] else np.zeros(len(y))  # never learned
            _, hits, misses = formulas.curve(y == label, column)
            scores.append(self.formula(hits, misses))
        return float(np.mean(scores)) if scores else None

    def of_state(self, state: MetricState, decision: Decision) -> float | None:
        curves = state.histogram.numpy().cumsum(2)
        curves = curves if decision.positive is None else curves[[decision.positive]]
        scores = [self.formula(hits, misses) for misses, hits in curves if hits[-1] and misses[-1]]
        return float(np.mean(scores)) if scores else None


ACCURACY = ConfusionMetric("accuracy", formulas.accuracy)
BALANCED_ACCURACY = ConfusionMetric("balanced_accuracy", formulas.balanced_accuracy)
MACRO_F1 = ConfusionMetric("macro_f1", formulas.macro_f1)
ROC_AUC = RankingMetric("roc_auc", formulas.roc_auc)
AVERAGE_PRECISION = RankingMetric("average_precision", formulas.average_precision)
METRICS: dict[str, Metric] = {x.name: x for x in (ACCURACY, BALANCED_ACCURACY, MACRO_F1, ROC_AUC, AVERAGE_PRECISION)}
RANKING = tuple(name for name, metric in METRICS.items() if isinstance(metric, RankingMetric))


class ValidationScore(NamedTuple):
    """A result that compares as a tuple: the signed score decides, and the loss breaks ties. Greater is better."""

    score: float
    negative_loss: float

    @classmethod
    def of(cls, metric: Metric, value: float | None, loss: float) -> Self:
        return cls(metric.signed(metric.or_worst(value)), -loss)

    @classmethod
    def diverged(cls, metric: Metric) -> Self:
        """Return what ranks below every real result."""
        worst = metric.signed(metric.or_worst(None))
        return cls(worst - 1, 0.0 if math.isfinite(worst) else -math.inf)

    @property
    def loss(self) -> float:
        return -self.negative_loss
