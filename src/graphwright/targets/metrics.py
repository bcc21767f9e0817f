"""The metrics. They equal scikit-learn's, whose input checks cost more than a small epoch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from graphwright.base.errors import InputError
from graphwright.tables.options import TaskName
from graphwright.targets import formulas
from graphwright.targets.decision import Decision
from graphwright.targets.metric_state import ClassCounts, ErrorSums, LabelCounts

MetricName = Literal["accuracy", "balanced_accuracy", "macro_f1", "roc_auc", "average_precision", "r2", "rmse", "mae"]


@dataclass(frozen=True)
class Metric(ABC):
    """A score of predictions: exactly from the examples, or from a `MetricState`, which adds up across sites."""

    greater_is_better: ClassVar[bool] = True
    bounds: ClassVar[tuple[float, float]] = (0.0, 1.0)

    name: MetricName

    @abstractmethod
    def of_examples(self, y: np.ndarray, predictions: np.ndarray, decision: Any) -> float | None:
        """Return the score, or None where these examples do not define it."""

    @abstractmethod
    def of_state(self, state: Any, decision: Any) -> float | None:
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


@dataclass(frozen=True)
class ConfusionMetric(Metric):
    """A score of the predicted classes."""

    formula: Callable[[np.ndarray], float]

    def of_examples(self, y: np.ndarray, predictions: np.ndarray, decision: Decision) -> float | None:
        if not len(y):
            return None
        return self.formula(formulas.confusion(y, decision(predictions), max(predictions.shape[1], y.max() + 1)))

    def of_state(self, state: ClassCounts, decision: Decision) -> float | None:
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

    def of_state(self, state: ClassCounts | LabelCounts, decision: Decision | None) -> float | None:
        curves = state.histogram.numpy().cumsum(2)
        curves = curves if decision is None or decision.positive is None else curves[[decision.positive]]
        scores = [self.formula(hits, misses) for misses, hits in curves if hits[-1] and misses[-1]]
        return float(np.mean(scores)) if scores else None


@dataclass(frozen=True)
class ErrorMetric(Metric):
    """A score of predicted numbers."""

    greater_is_better = False
    bounds = (0.0, math.inf)

    def of_examples(self, y: np.ndarray, predictions: np.ndarray, decision: None = None) -> float | None:
        return self.of_state(ErrorSums.of(y, predictions))

    def of_state(self, state: ErrorSums, decision: None = None) -> float | None:
        if not state.nodes:
            return None
        return (
            state.absolute_error / state.nodes if self.name == "mae" else math.sqrt(state.squared_error / state.nodes)
        )


@dataclass(frozen=True)
class Determination(ErrorMetric):
    """R²: the share of the labels' variance that the predictions explain. Equal labels do not define it."""

    greater_is_better = True
    bounds = (-math.inf, 1.0)

    def of_state(self, state: ErrorSums, decision: None = None) -> float | None:
        variation = state.squared_label - state.label**2 / max(1, state.nodes)
        return 1 - state.squared_error / variation if variation > 1e-12 * state.squared_label else None


ACCURACY = ConfusionMetric("accuracy", formulas.accuracy)
BALANCED_ACCURACY = ConfusionMetric("balanced_accuracy", formulas.balanced_accuracy)
MACRO_F1 = ConfusionMetric("macro_f1", formulas.macro_f1)
ROC_AUC = RankingMetric("roc_auc", formulas.roc_auc)
AVERAGE_PRECISION = RankingMetric("average_precision", formulas.average_precision)
R2, RMSE, MAE = Determination("r2"), ErrorMetric("rmse"), ErrorMetric("mae")
METRICS_OF_TASKS: dict[TaskName, tuple[Metric, ...]] = {
    "classification": (ACCURACY, BALANCED_ACCURACY, MACRO_F1, ROC_AUC, AVERAGE_PRECISION),
    "multilabel": (AVERAGE_PRECISION, ROC_AUC, MACRO_F1),
    "regression": (R2, RMSE, MAE),
}
METRICS: dict[str, Metric] = {x.name: x for metrics in METRICS_OF_TASKS.values() for x in metrics}
RANKING = tuple(name for name, metric in METRICS.items() if isinstance(metric, RankingMetric))


def check_metric(asked: MetricName | None, task: TaskName) -> None:
    """Refuse a metric of another task."""
    if asked is None or METRICS[asked] in METRICS_OF_TASKS[task]:
        return
    own = ", ".join(metric.name for metric in METRICS_OF_TASKS[task])
    other = next(name for name, metrics in METRICS_OF_TASKS.items() if METRICS[asked] in metrics)
    raise InputError(
        f"{asked} is a metric for {other}, and the task is {task}.\nPass a --metric among {own}, or --task {other}."
    )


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
