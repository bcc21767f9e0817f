"""What training, search and evaluation need to know of the thing that is predicted."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from graphwright.graph.examples import Examples
from graphwright.graph.graph import Graph
from graphwright.tables.options import TaskName
from graphwright.targets.intervals import bootstrap_samples, from_spread
from graphwright.targets.metrics import METRICS_OF_TASKS, Metric
from graphwright.targets.selection_loss import SelectionLoss


class Target(ABC):
    """A kind of label, fitted to the training and validation examples.

    A model gives ``outputs``, such as logits, which `link` turns into ``predictions``, such as probabilities. Both are
    ``(n_examples, width)``. ``y`` are labels as `encode` gives them.
    """

    task: ClassVar[TaskName]

    @property
    @abstractmethod
    def width(self) -> int:
        """The outputs of a model."""

    @property
    def texts(self) -> tuple[str, ...]:
        """The user's text that `output_columns` may hold."""
        return ()

    @property
    def n_labels(self) -> int:
        """The labels that are scored one by one."""
        return 1

    def covering(self, graph: Graph) -> Self:
        """Return the target that can `encode` this graph too."""
        return self

    @abstractmethod
    def encode(self, graph: Graph) -> Examples:
        """Return an example for each node, labelled or not."""

    @abstractmethod
    def learnable(self, examples: Examples) -> Examples:
        """Return the examples that a model of this width can be trained on."""

    @abstractmethod
    def as_features(self, y: Tensor) -> Tensor:
        """Return ``(n_examples, width)`` numbers that stand for the labels."""

    def memberships(self, y: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return how far each example belongs to each of some groups, by its label and by a model's outputs."""
        return self.as_features(y), self.link(outputs)

    @abstractmethod
    def feature_relevance(self, features: Any, y: np.ndarray) -> np.ndarray:
        """Return how much each feature alone says of the labels."""

    @abstractmethod
    def homophily(self, ends: np.ndarray) -> float:
        """Return how alike the `Inputs.visible_labels` at the edges' ends are: 1 if equal, and 0 if as by chance."""

    @abstractmethod
    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return the mean loss that networks are trained on."""

    @abstractmethod
    def loss_of_predictions(self, predictions: np.ndarray, y: np.ndarray) -> float:
        """Return the same for an ensemble, which has no outputs."""

    @abstractmethod
    def selection_loss(self, metric: Metric, y: np.ndarray) -> SelectionLoss:
        """Return the loss by which the default search chooses, on validation examples."""

    @abstractmethod
    def tree_objective(self, y: np.ndarray) -> dict[str, Any]:
        """Return LightGBM's parameters for this loss, on these training labels."""

    @property
    def trees_per_round(self) -> int:
        return self.width

    @abstractmethod
    def outputs_of_trees(self, raw_scores: np.ndarray) -> np.ndarray:
        """Return LightGBM's raw scores as a network's outputs."""

    @abstractmethod
    def outputs_of_least_squares(self, fitted: Tensor) -> Tensor:
        """Return a least-squares fit to `as_features` as a network's outputs."""

    @abstractmethod
    def link(self, outputs: Tensor) -> Tensor:
        """Return the predictions."""

    def calibrate(self, outputs: Tensor, y: Tensor) -> float:
        """Return the best factor on the outputs."""
        return 1.0

    def calibrate_mean(self, predictions: np.ndarray, y: np.ndarray) -> float:
        """Return the best factor for `scale`, on the mean of several models."""
        return 1.0

    def scale(self, predictions: np.ndarray, factor: float) -> np.ndarray:
        """Return the predictions that outputs times this factor would give."""
        return predictions

    def adopt(self, other: Self, predictions: np.ndarray) -> np.ndarray:
        """Return as this target's the predictions for another of the same federation."""
        return predictions

    @abstractmethod
    def decided(self, metric: Metric, y: np.ndarray, predictions: np.ndarray) -> Self:
        """Return the target with the rule for its answers chosen, on validation examples."""

    @abstractmethod
    def baseline(self, train: Examples, n_examples: int) -> tuple[Self, np.ndarray]:
        """Return the best constant predictions, with the target that answers by them."""

    @abstractmethod
    def score(self, metric: Metric, y: np.ndarray, predictions: np.ndarray) -> float | None:
        """Return one metric, or None where the examples do not define it."""

    def scores(self, y: np.ndarray, predictions: np.ndarray) -> dict[str, float] | None:
        """Return every metric that the examples define, or None if there are none."""
        scores: dict[str, float | None] = {
            metric.name: self.score(metric, y, predictions) for metric in METRICS_OF_TASKS[self.task]
        }
        found = {**scores, **self._other_scores(y, predictions)} if len(y) else {}
        return {name: value for name, value in found.items() if value is not None} or None

    def _other_scores(self, y: np.ndarray, predictions: np.ndarray) -> dict[str, float | None]:
        """Return the scores that are reported, and that no search can aim at."""
        return {}

    def reward(self, metric: Metric, signed_score: float) -> float:
        """Return a score as a controller is told it: without a unit, and 1 if it is perfect."""
        return signed_score

    @abstractmethod
    def feedback(self, y: np.ndarray, predictions: np.ndarray) -> dict[str, float | None]:
        """Return a trial's scores by name, which a language model is shown."""

    def interval(self, metric: Metric, y: np.ndarray, predictions: np.ndarray) -> list[float] | None:
        """Return a 95% interval for the score on other examples like these."""
        if (value := self.score(metric, y, predictions)) is None:
            return None
        samples, scale = bootstrap_samples(len(y), self.n_labels)
        return from_spread(metric, value, [self.score(metric, y[rows], predictions[rows]) for rows in samples], scale)

    def unseen_difference(self, metric: Metric, y: np.ndarray) -> float:
        """Return how far the scores of two models may truly differ, though they agree on all these examples."""
        return 0.0

    @abstractmethod
    def notes_on_scoring(self, y: np.ndarray) -> list[str]:
        """Return sentences on what a score on these examples cannot show."""

    @abstractmethod
    def output_columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns of ``predictions.csv`` that follow the id."""
