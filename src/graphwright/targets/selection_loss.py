"""The validation loss by which the default search chooses, under a metric other than accuracy."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from graphwright.targets.decision import provisional_classes
from graphwright.targets.metrics import Metric, positive_class, score

# A class is weighted by its size to this negative power. Precision still depends on the sizes, so it gets a half.
_POWERS = {"balanced_accuracy": 1.0, "roc_auc": 1.0, "macro_f1": 0.5, "average_precision": 0.5}
_PADDING = 10  # nodes added to each class, so that one or two cannot carry the loss
_HALF_TRUST = 100  # effective nodes
_MOST_TRUST = 0.9  # a metric is flat in places, where the cross-entropy still shows progress
_MOST_CELLS, _LEAST_ROWS = 400_000, 2000  # of a trial's probabilities, kept for choosing an ensemble


@dataclass(frozen=True)
class SelectionLoss:
    """A mean of a class-weighted cross-entropy and of 1 minus the metric, which counts more with more nodes.

    The metric alone follows the luck of a few nodes, and the plain cross-entropy hardly sees a rare class.
    """

    metric: Metric
    class_counts: np.ndarray
    labels: np.ndarray  # of the validation nodes

    def on(self, rows: np.ndarray | slice) -> Self:
        return replace(self, labels=self.labels[rows])

    @property
    def sample(self) -> slice:
        """The nodes whose probabilities a trial hands in."""
        most = max(_LEAST_ROWS, _MOST_CELLS // len(self.class_counts))
        return slice(None, None, -(-len(self.labels) // most))

    @cached_property
    def class_weights(self) -> np.ndarray:
        weights = (self.class_counts + _PADDING) ** -_POWERS[self.metric]
        return (weights / weights.min()).astype(np.float32)

    @cached_property
    def trust(self) -> float:
        """The weight of the metric: low on a few nodes, and high when the rarer classes too have many."""
        weights = 1 / (self.class_counts[self.labels] + _PADDING)
        effective = weights.sum() ** 2 / (weights**2).sum()  # Kish's sample size
        return min(_MOST_TRUST, float(effective / (effective + _HALF_TRUST)))

    def parts(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each node's weighted probability of its own class, and of all classes: ``(2, n_nodes)``.

        Their ratio is the probability under the weighted class sizes, so honest probabilities still do best. Both
        are linear, so an ensemble's are the sums of its members'.
        """
        own = probabilities[np.arange(len(self.labels)), self.labels] * self.class_weights[self.labels]
        return np.stack([own, probabilities @ self.class_weights])

    def cross_entropy(self, parts: np.ndarray) -> np.ndarray:
        """Return what the cross-entropy adds to the loss, for each ``(2, n_nodes)`` in ``parts``."""
        weights = self.class_weights[self.labels]
        losses = -np.log(parts[..., 0, :] / parts[..., 1, :] + 1e-7)
        return (1 - self.trust) * (losses @ weights) / weights.sum()

    def shortfall(self, probabilities: np.ndarray) -> float:
        predicted = provisional_classes(self.metric, self.class_counts, probabilities)
        value = score(self.metric, self.labels, probabilities, predicted, positive_class(self.class_counts))
        return self.penalty(value or 0.0)

    def penalty(self, value: float) -> float:
        """Return what a score of this value adds to the loss."""
        return self.trust * (1 - value)
