"""A number for each node."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from graphwright.base.errors import InputError
from graphwright.base.records import record
from graphwright.graph.examples import Examples
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.graph.strata import quantile_cuts
from graphwright.tables.options import TaskName
from graphwright.targets.error_loss import ErrorLoss
from graphwright.targets.homophily import assortativity
from graphwright.targets.metrics import MAE, METRICS, R2, RMSE, Metric, MetricName
from graphwright.targets.selection_loss import SelectionLoss
from graphwright.targets.target import Target
from graphwright.targets.transform import Moments, Transform

COVERAGE = 0.9
FEWEST_TO_CALIBRATE = 9  # validation examples, below which no error of theirs is large enough for that coverage
_NORMAL_RADIUS = 1.645  # holds that share of a standard normal variable
_BINS = 5


def fit_numbers(graph: Graph, split: Split, asked: MetricName | None) -> tuple["Numbers", Metric]:
    trained, validation = graph.labels[split.train], graph.labels[split.validation]
    if not np.ptp(trained):
        raise InputError(
            f"every training node has the label {trained[0]:g}, so there is nothing to learn.\n"
            "Check --label and --split."
        )
    metric = METRICS[asked or "r2"]
    if metric == R2 and len(np.unique(validation)) == 1:
        if asked:
            raise InputError("r2 needs different labels among the validation nodes.\nChange --split or --metric.")
        metric = RMSE
    return Numbers.of(Moments.of(graph.labels[split.train_and_validation]), metric), metric


@record
class Numbers(Target):
    """Numbers, which models learn under a `Transform`. ``y`` and the outputs are on that scale, with NaN for no label.

    A prediction is the number less the labels' mean, over their deviation. A finished model adds a second column: how
    large the node's error is likely to be on the transformed scale, relative to the usual.

    Attributes:
        predicts_median: Which is best for the absolute error, as the mean is for the squared.
        radius: Half of the usual interval, on the transformed scale.
    """

    task: ClassVar[TaskName] = "regression"

    moments: Moments
    transform: Transform
    predicts_median: bool
    radius: float = _NORMAL_RADIUS

    @classmethod
    def of(cls, moments: Moments, metric: Metric) -> Self:
        return cls(moments, Transform.suiting(moments), metric == MAE)

    @property
    def width(self) -> int:
        return 1

    @property
    def deviation(self) -> float:
        return math.sqrt(self.moments.variance)

    def encode(self, graph: Graph) -> Examples:
        return Examples(np.arange(graph.n_nodes), self.transform(graph.labels))

    def learnable(self, examples: Examples) -> Examples:
        return examples.take(~np.isnan(examples.y))

    def as_features(self, y: Tensor) -> Tensor:
        return y[:, None].float()

    def memberships(self, y: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The groups are quantile bins. A number between two bins' middles is shared between those."""
        values = y.numpy(force=True)
        middles = np.union1d(quantile_cuts(values, 2 * _BINS)[::2], [] if np.ptp(values) == 0 else values.mean())

        def shares(values: np.ndarray) -> Tensor:
            columns = [np.interp(values, middles, own) for own in np.eye(len(middles))]
            return torch.tensor(np.column_stack(columns), device=y.device).float()

        return shares(values), shares(outputs[:, 0].numpy(force=True))

    def feature_relevance(self, features: Any, y: np.ndarray) -> np.ndarray:
        return squared_correlations(features, y[:, None])[:, 0]

    def homophily(self, ends: np.ndarray) -> float:
        return assortativity(ends[..., 0]) or 0.0

    @property
    def _is_matched(self) -> bool:
        return self.transform.is_curved and not self.predicts_median

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        """A transform keeps the median and not the mean. So under one, the loss for the mean is the matching loss
        (Helmbold et al. 1999), whose gradient is the error before the transform, as in Poisson regression.
        """
        if not self._is_matched:
            errors = outputs[:, 0] - y.to(outputs)
            return (errors.abs() if self.predicts_median else errors.square()).mean()
        found, true = self.transform.angle(outputs[:, 0].double()), self.transform.angle(y)
        return (2 * self._curvature * (found.cosh() - true.cosh() - true.sinh() * (found - true)).mean()).float()

    @property
    def _curvature(self) -> float:
        """The factor that makes the matching loss as curved as half the squared error, at the mean."""
        transform = self.transform
        return 1 / (transform.spread**2 * math.hypot(1, (self.moments.mean - transform.origin) / transform.unit))

    def _likelihood(self, outputs: Tensor, y: Tensor) -> Tensor:
        """That of a normal or a Laplace distribution, with the scale that fits best."""
        return (self.loss(outputs, y) + 1e-6).log() * (1.0 if self.predicts_median else 0.5)

    def loss_of_predictions(self, predictions: np.ndarray, y: np.ndarray) -> float:
        return float(self.loss(self._unlink(torch.tensor(predictions[:, :1])), torch.tensor(y)))

    def selection_loss(self, metric: Metric, y: np.ndarray) -> SelectionLoss:
        truth = self._standardised(y)[:, None]
        return ErrorLoss(y, truth, np.ones(1), self.predicts_median, self.link, self._unlink, self._likelihood)

    def tree_objective(self, y: np.ndarray) -> dict[str, Any]:
        if not self._is_matched:
            return {"objective": "l1" if self.predicts_median else "l2"}
        spread, true = self.transform.spread, np.sinh(self.transform.angle(y))

        def derivatives(raw_scores: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
            found = self.transform.angle(raw_scores)
            return self._curvature * spread * (np.sinh(found) - true), self._curvature * spread**2 * np.cosh(found)

        return {"objective": derivatives, "max_delta_step": 2 / spread}

    def outputs_of_trees(self, raw_scores: np.ndarray) -> np.ndarray:
        return np.reshape(raw_scores, (-1, 1))

    def outputs_of_least_squares(self, fitted: Tensor) -> Tensor:
        return fitted

    def link(self, outputs: Tensor) -> Tensor:
        predictions = outputs
        if self.transform.is_curved:
            # No label lies more deviations from the mean than the root of their number, and sinh soon would.
            farthest = math.sqrt(self.moments.count)
            predictions = outputs.new_tensor(self._standardised(outputs.numpy(force=True)).clip(-farthest, farthest))
        if self.moments.has_negative:
            return predictions
        return predictions.clamp(min=-self.moments.mean / self.deviation)

    def _unlink(self, predictions: Tensor) -> Tensor:
        return predictions.new_tensor(self.transformed(predictions.numpy()))[:, None]

    def _standardised(self, y: np.ndarray) -> np.ndarray:
        return (self.transform.inverse(np.asarray(y, float)) - self.moments.mean) / self.deviation

    def values(self, predictions: np.ndarray) -> np.ndarray:
        """Return the predicted numbers in the labels' own unit."""
        return self._possible(self.moments.mean + self.deviation * predictions[:, 0].astype(float))

    def transformed(self, predictions: np.ndarray) -> np.ndarray:
        """Return the predicted numbers on the scale of ``y``."""
        return self.transform(self.values(predictions))

    def _possible(self, values: np.ndarray) -> np.ndarray:
        return values if self.moments.has_negative else np.maximum(values, 0.0)

    def adopt(self, other: Self, predictions: np.ndarray) -> np.ndarray:
        return np.column_stack([predictions[:, 0], _relative_errors(predictions)])

    def decided(self, metric: Metric, y: np.ndarray, predictions: np.ndarray) -> Self:
        """Choose the radius by split conformal prediction with normalised errors (Papadopoulos et al. 2002)."""
        errors = np.sort(np.abs(y - self.transformed(predictions)) / _relative_errors(predictions))
        if len(errors) < FEWEST_TO_CALIBRATE:
            return replace(self, radius=float(errors.max(initial=_NORMAL_RADIUS)))
        return replace(self, radius=float(errors[math.ceil(COVERAGE * (len(errors) + 1) - 1e-9) - 1]))

    def bounds(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and the upper end of each interval, in the labels' own unit."""
        values, middles = self.values(predictions), self.transformed(predictions)
        halves = self.radius * _relative_errors(predictions)
        lower, upper = (
            self._possible(self.transform.inverse(middles - halves)),
            self.transform.inverse(middles + halves),
        )
        return np.minimum(lower, values), np.maximum(upper, values)

    def covers(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Mark the examples whose labels lie in their intervals."""
        lower, upper = map(self.transform, self.bounds(predictions))
        return (lower <= y + 1e-9) & (y - 1e-9 <= upper)

    def baseline(self, train: Examples, n_examples: int) -> tuple[Self, np.ndarray]:
        """Predict the training labels' mean or median or, at a site without any, the federation's mean."""
        average: Any = np.median if self.predicts_median else np.mean
        constant = average(self._standardised(train.y)) if len(train) else 0.0
        decided = self.decided(R2, train.y, np.full((len(train), 1), constant))
        return decided, np.full((n_examples, 1), constant)

    def centred(self, y: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels and the predictions in their own unit, measured from the mean."""
        return self.deviation * self._standardised(y), self.deviation * predictions[:, 0].astype(float)

    def score(self, metric: Metric, y: np.ndarray, predictions: np.ndarray) -> float | None:
        return metric.of_examples(*self.centred(y, predictions), None)

    def _other_scores(self, y: np.ndarray, predictions: np.ndarray) -> dict[str, float | None]:
        return {"coverage": float(self.covers(y, predictions).mean())}

    def reward(self, metric: Metric, signed_score: float) -> float:
        return signed_score if metric == R2 else 1 + signed_score / self.deviation

    def feedback(self, y: np.ndarray, predictions: np.ndarray) -> dict[str, float | None]:
        return {"r2": self.score(R2, y, predictions)}

    def notes_on_scoring(self, y: np.ndarray) -> list[str]:
        return []

    def output_columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        decimals = 6 - math.floor(math.log10(self.transform.unit))  # the models' own precision
        columns = (self.values(predictions), *self.bounds(predictions))
        return {name: x.round(decimals) for name, x in zip(("prediction", "lower", "upper"), columns, strict=True)}


def _relative_errors(predictions: np.ndarray) -> np.ndarray:
    return predictions[:, 1] if predictions.shape[1] > 1 else np.ones(len(predictions))


def squared_correlations(features: Any, values: np.ndarray) -> np.ndarray:
    """Return ``(n_features, n_values)``, for a dense or a sparse matrix of features."""
    if not len(values):
        return np.zeros((features.shape[1], values.shape[1]))
    centred = values - values.mean(0, dtype=float)
    variation = (features * features).sum(0) - np.asarray(features.sum(0), float) ** 2 / len(values)
    return np.square(features.T @ centred) / np.outer(variation.clip(0) + 1e-6, np.square(centred).sum(0) + 1e-6)
