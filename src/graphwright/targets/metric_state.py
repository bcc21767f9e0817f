"""Counts from which a coordinator can pool the sites' scores without learning any node's."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.special
import torch
from torch import Tensor

from graphwright.base.records import record
from graphwright.targets.decision import Decision, best_threshold
from graphwright.targets.intervals import RESAMPLES, from_bootstrap, wilson
from graphwright.targets.metrics import METRICS, RANKING, Metric, confusion, from_confusion, from_curve
from graphwright.training.task import ValidationScore

_BINS, _REACH = 240, 12.0  # log-odds from -12 to 12, in steps of 0.1


@record
class MetricState:
    """
    Attributes:
        confusion: ``(n_classes + 1, n_classes + 1)``. The extra row counts nodes of a class that no site has
            training or validation labels of, and these are always wrong.
        histogram: ``(n_classes, 2, bins)``: for each class, how its probability is spread over the other nodes
            and over its own, highest first.
        loss: The sum of the cross-entropies.
    """

    confusion: Tensor
    histogram: Tensor
    loss: float

    @classmethod
    def of(cls, labels: np.ndarray, probabilities: np.ndarray, predicted: np.ndarray) -> Self:
        n_classes = probabilities.shape[1]
        own = labels[:, None] == np.arange(n_classes)
        place = (_REACH - scipy.special.logit(np.nan_to_num(probabilities))) * (_BINS / (2 * _REACH))
        cells = (2 * np.arange(n_classes) + own) * _BINS + place.clip(0, _BINS - 1).astype(np.int64)
        histogram = np.bincount(cells.ravel(), minlength=n_classes * 2 * _BINS).reshape(n_classes, 2, _BINS)
        counts = confusion(labels, predicted, n_classes + 1)
        loss = float(-np.log(probabilities[own].clip(1e-12)).sum())
        return cls(torch.tensor(counts).int(), torch.tensor(histogram).int(), loss if math.isfinite(loss) else 1e30)

    @classmethod
    def empty(cls, n_classes: int) -> Self:
        return cls.of(np.zeros(0, np.int64), np.zeros((0, n_classes)), np.zeros(0, np.int64))

    @classmethod
    def pooled(cls, states: Sequence[Self]) -> Self:
        return cls(
            torch.stack([state.confusion for state in states]).sum(0),
            torch.stack([state.histogram for state in states]).sum(0),
            sum(state.loss for state in states),
        )

    @property
    def nodes(self) -> int:
        return int(self.confusion.sum())

    def score(self, metric: Metric, positive: int | None = None) -> float | None:
        """As `metrics.score`, with ranking metrics to the resolution of the histogram."""
        if metric not in RANKING:
            return from_confusion(metric, self.confusion.numpy()) if self.nodes else None
        curves = self.histogram.numpy().cumsum(2)
        curves = curves if positive is None else curves[positive : positive + 1]
        scores = [from_curve(metric, hits, misses) for misses, hits in curves if hits[-1] and misses[-1]]
        return float(np.mean(scores)) if scores else None

    @property
    def micro_auc(self) -> float | None:
        misses, hits = self.histogram.numpy().sum(0).cumsum(1)
        return from_curve("roc_auc", hits, misses) if hits[-1] else None

    def scores(self, positive: int | None) -> dict[str, float] | None:
        scores = {str(metric): self.score(metric, positive) for metric in METRICS} | {"micro_auc": self.micro_auc}
        return {name: value for name, value in scores.items() if value is not None} or None

    def interval(self, metric: Metric, positive: int | None) -> list[float] | None:
        """As `scoring.interval`. Drawing each count from a Poisson distribution stands for resampling the nodes."""
        value = self.score(metric, positive)
        if value is None or metric == "accuracy":
            return None if value is None else wilson(value, self.nodes)
        random, name = np.random.default_rng(0), "histogram" if metric in RANKING else "confusion"
        drawn: Any = ({name: torch.tensor(random.poisson(getattr(self, name).numpy()))} for _ in range(RESAMPLES))
        scores = [replace(self, **counts).score(metric, positive) for counts in drawn]
        return from_bootstrap(metric, value, scores, self.confusion.numpy().sum(1))

    def decision(self, metric: Metric, positive: int) -> Decision | None:
        """Return the best threshold for these nodes, or None if they are all of one class."""
        misses, hits = self.histogram[positive].numpy().cumsum(1)
        if not (hits[-1] and misses[-1]):
            return None
        floors = scipy.special.expit(np.linspace(_REACH, -_REACH, _BINS + 1)[1:])
        return best_threshold(metric, positive, floors, hits, misses)

    def validation_score(self, metric: Metric, positive: int | None) -> ValidationScore:
        return ValidationScore(self.score(metric, positive) or 0.0, -self.loss / max(1, self.nodes))
