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
from graphwright.targets.formulas import Curve, confusion, roc_auc

_BINS, _REACH = 240, 12.0  # log-odds from -12 to 12, in steps of 0.1


@record
class MetricState:
    """The counts that every metric needs, for some nodes.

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
        counts = confusion(labels.clip(max=n_classes), predicted, n_classes + 1)
        loss = float(-np.log(probabilities[own].clip(1e-12)).sum())
        return cls(torch.tensor(counts).int(), torch.tensor(histogram).int(), loss if math.isfinite(loss) else 1e30)

    @classmethod
    def empty(cls, classes: Sequence[str]) -> Self:
        return cls.of(np.zeros(0, np.int64), np.zeros((0, len(classes))), np.zeros(0, np.int64))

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

    @property
    def micro_auc(self) -> float | None:
        misses, hits = self.histogram.numpy().sum(0).cumsum(1)
        return roc_auc(hits, misses) if hits[-1] else None

    def curve(self, label: int) -> Curve:
        """As `formulas.curve` for one class, with the bins' lower ends as the cuts."""
        misses, hits = self.histogram[label].numpy().cumsum(1)
        return Curve(scipy.special.expit(np.linspace(_REACH, -_REACH, _BINS + 1)[1:]), hits, misses)

    def resampled(self, counts: str, random: np.random.Generator) -> Self:
        """Draw the ``confusion`` or the ``histogram`` from Poisson distributions, which stands for resampling nodes."""
        drawn: Any = {counts: torch.tensor(random.poisson(getattr(self, counts).numpy()))}
        return replace(self, **drawn)


@record
class ErrorSums:
    """The sums that every metric of numbers needs, for some nodes. Labels are measured from the target's mean."""

    nodes: int
    absolute_error: float
    squared_error: float
    label: float
    squared_label: float

    @classmethod
    def of(cls, labels: np.ndarray, predicted: np.ndarray) -> Self:
        errors = np.nan_to_num(predicted - labels, nan=1e100)
        sums = np.abs(errors), np.square(errors), labels, np.square(labels)
        return cls(len(labels), *(float(x.sum()) for x in sums))
