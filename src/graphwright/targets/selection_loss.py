"""The validation losses by which the default search keeps, refines and ensembles its trials."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphwright.targets.calibration import best_inverse_temperature
from graphwright.targets.metrics import Metric
from graphwright.targets.stacking import Stacking, stack_logits
from graphwright.targets.thresholds import provisional_decision

# A class is weighted by its size to this negative power. Precision still depends on the sizes, so it gets a half.
_POWERS = {"balanced_accuracy": 1.0, "roc_auc": 1.0, "macro_f1": 0.5, "average_precision": 0.5}
_PADDING = 10  # nodes added to each class, so that one or two cannot carry the loss
_HALF_TRUST = 100  # effective nodes
_MOST_TRUST = 0.9  # a metric is flat in places, where the cross-entropy still shows progress
_MOST_CELLS, _LEAST_ROWS = 400_000, 2000  # of a trial's probabilities, kept for choosing an ensemble
GREEDY_STEPS = 12
_SCORED = 3  # trials at each step
MOST_ROWS = 20_000

# Greedy ensemble selection (Caruana et al. 2004): from some trials and some nodes to how often each trial was taken.
Selector = Callable[[np.ndarray, np.ndarray | slice], np.ndarray]


def sample_of(n_examples: int, width: int) -> slice:
    """Return the validation examples whose predictions a trial hands in."""
    most = min(MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // width))
    return slice(None, None, -(-n_examples // most))


@dataclass(frozen=True)
class SelectionLoss(ABC):
    """A loss of calibrated models on the validation examples, whose labels are ``y``."""

    y: np.ndarray

    @abstractmethod
    def value(self, outputs: Tensor, signed_score: float) -> float:
        """Return the loss of a model with these outputs and this score."""

    @abstractmethod
    def needed(self, predictions: Tensor) -> Tensor:
        """Return as much of a trial's predictions as `selector` and `stack` read."""

    @abstractmethod
    def selector(self, predictions: Sequence[Tensor], signed_scores: Sequence[float]) -> tuple[Selector, int]:
        """Return the selection among these trials, and the number of nodes that it reads."""

    @abstractmethod
    def stack(self, predictions: Sequence[Tensor], weights: np.ndarray) -> Stacking:
        """Return how best to add up the outputs of the trials that were selected with these weights."""


@dataclass(frozen=True)
class _OfClasses(SelectionLoss):
    counts: np.ndarray  # of each class

    @property
    def sample(self) -> slice:
        return sample_of(len(self.y), len(self.counts))

    @cached_property
    def class_weights(self) -> np.ndarray:
        return np.ones(len(self.counts), np.float32)

    def needed(self, predictions: Tensor) -> Tensor:
        return predictions[self.sample].clone()

    def stack(self, predictions: Sequence[Tensor], weights: np.ndarray) -> Stacking:
        logits, y = torch.stack([*predictions]).clamp(min=1e-30).log(), torch.tensor(self.y[self.sample])
        sharpening = best_inverse_temperature(torch.tensordot(torch.tensor(weights).float(), logits, 1), y)
        return stack_logits(logits, y, sharpening * weights, torch.tensor(self.class_weights))


class CrossEntropy(_OfClasses):
    """The loss under accuracy."""

    def value(self, outputs: Tensor, signed_score: float) -> float:
        return float(F.cross_entropy(outputs, torch.as_tensor(self.y, device=outputs.device)))

    def selector(self, predictions: Sequence[Tensor], signed_scores: Sequence[float]) -> tuple[Selector, int]:
        y = self.y[self.sample]
        likelihoods = np.stack([x.numpy()[np.arange(len(y)), y] for x in predictions])

        def greedy(trials: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
            offered = likelihoods[trials][:, rows]
            counts, total = np.zeros(len(offered)), np.float32(1e-7)
            for _ in range(GREEDY_STEPS):
                best = np.log(total + offered).sum(1).argmax()
                counts[best] += 1
                total = total + offered[best]
            return counts

        return greedy, likelihoods.shape[1]


@dataclass(frozen=True)
class MetricLoss(_OfClasses):
    """A mean of a class-weighted cross-entropy and of the metric's shortfall, which counts more with more nodes.

    The metric alone follows the luck of a few nodes, and the plain cross-entropy hardly sees a rare class.
    """

    metric: Metric

    def value(self, outputs: Tensor, signed_score: float) -> float:
        probabilities = outputs.softmax(1).numpy(force=True)
        return float(self.cross_entropy(self.parts(probabilities))) + self._penalty(signed_score)

    def selector(self, predictions: Sequence[Tensor], signed_scores: Sequence[float]) -> tuple[Selector, int]:
        probabilities, sampled = np.stack([x.numpy() for x in predictions]), self.on(self.sample)
        penalties = np.array([sampled._penalty(score) for score in signed_scores])

        def greedy(trials: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
            return sampled.on(rows)._greedy(probabilities[trials][:, rows], penalties[trials])

        return greedy, len(sampled.y)

    def on(self, rows: np.ndarray | slice) -> Self:
        return replace(self, y=self.y[rows])

    @cached_property
    def class_weights(self) -> np.ndarray:
        weights = (self.counts + _PADDING) ** -_POWERS.get(self.metric.name, 0.0)
        return (weights / weights.min()).astype(np.float32)

    @cached_property
    def trust(self) -> float:
        """The weight of the metric: low on a few nodes, and high when the rarer classes too have many."""
        weights = 1 / (self.counts[self.y] + _PADDING)
        effective = weights.sum() ** 2 / (weights**2).sum()  # Kish's sample size
        return min(_MOST_TRUST, float(effective / (effective + _HALF_TRUST)))

    def parts(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each node's weighted probability of its own class, and of all classes: ``(2, n_nodes)``.

        Their ratio is the probability under the weighted class sizes, so honest probabilities still do best. Both
        are linear, so an ensemble's are the sums of its members'.
        """
        own = probabilities[np.arange(len(self.y)), self.y] * self.class_weights[self.y]
        return np.stack([own, probabilities @ self.class_weights])

    def cross_entropy(self, parts: np.ndarray) -> np.ndarray:
        """Return what the cross-entropy adds to the loss, for each ``(2, n_nodes)`` in ``parts``."""
        weights = self.class_weights[self.y]
        losses = -np.log(parts[..., 0, :] / parts[..., 1, :] + 1e-7)
        return (1 - self.trust) * (losses @ weights) / weights.sum()

    def _penalty(self, signed_score: float) -> float:
        return self.trust * self.metric.shortfall(signed_score)

    def _greedy(self, probabilities: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """The metric is slow to take, so at each step only the most promising trials are scored.

        Args:
            probabilities: ``(n_trials, n_nodes, n_classes)``.
            penalties: What each trial's own score adds to its loss.
        """
        metric, decision = self.metric, provisional_decision(self.metric, self.counts)
        parts = np.stack([self.parts(x) for x in probabilities])
        counts = np.zeros(len(parts))
        total = np.zeros_like(probabilities[0])
        total_parts = np.zeros_like(parts[0])
        for size in range(1, GREEDY_STEPS + 1):
            losses = self.cross_entropy(total_parts + parts)
            promising = np.argsort(losses + penalties / size, kind="stable")[:_SCORED]
            scores = [metric.of_examples(self.y, (total + probabilities[k]) / size, decision) for k in promising]
            shortfalls = [self._penalty(metric.signed(metric.or_worst(score))) for score in scores]
            best = promising[(losses[promising] + shortfalls).argmin()]
            counts[best] += 1
            total, total_parts = total + probabilities[best], total_parts + parts[best]
        return counts
