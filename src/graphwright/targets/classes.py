"""One class for each node."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

from graphwright.base.errors import InputError
from graphwright.base.wording import quote_list, quoted
from graphwright.graph.examples import Examples
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.targets.calibration import best_inverse_temperature, temperature_scale
from graphwright.targets.decision import Decision
from graphwright.targets.formulas import confusion, micro_auc
from graphwright.targets.intervals import bootstrap_samples, effective_count, from_bootstrap, wilson
from graphwright.targets.metrics import (
    ACCURACY,
    AVERAGE_PRECISION,
    MACRO_F1,
    METRICS,
    ConfusionMetric,
    Metric,
    MetricName,
    RankingMetric,
)
from graphwright.targets.selection_loss import CrossEntropy, MetricLoss, SelectionLoss
from graphwright.targets.target import Target
from graphwright.targets.thresholds import choose_decision, provisional_decision

DOMINANT = 0.8  # the share of the labels above which one class makes any model's accuracy look good


def default_metric(counts: np.ndarray) -> Metric:
    """Return accuracy, unless a class is so rare that never predicting it would hardly lower that.

    A class is rare if it has under a fifth of an even share, or if another dominates. With several classes, one of
    under ten nodes is too small to score.
    """
    rare = counts < counts.mean() / 5
    if counts.max() > DOMINANT * counts.sum():
        rare = counts < counts.max()
    if len(counts) == 2:
        return AVERAGE_PRECISION if rare.any() else ACCURACY
    return MACRO_F1 if (rare & (counts >= 10)).any() else ACCURACY


def fit_classes(graph: Graph, split: Split, asked: MetricName | None) -> tuple["Classes", Metric]:
    """Return a graph's target and its metric, or refuse labels from which nothing can be learned or chosen."""
    trained = np.unique(graph.labels[split.train])
    if len(trained) < 2:
        raise InputError(
            f"the training nodes have only one class, {quoted(graph.classes[trained[0]])}.\n"
            "Label nodes of at least two classes, or check --label and --split."
        )
    learned, counts = np.unique(graph.labels[split.train_and_validation], return_counts=True)
    metric = METRICS[asked] if asked else default_metric(counts)
    if isinstance(metric, RankingMetric) and len(np.unique(graph.labels[split.validation])) == 1:
        if asked:
            raise InputError(f"{asked} needs two classes among the validation nodes.\nChange --split or --metric.")
        metric = ACCURACY
    return Classes(graph.classes, tuple(learned.tolist()), provisional_decision(metric, counts), counts), metric


@dataclass(frozen=True, eq=False)
class Classes(Target):
    """Classes, of which a model tells apart those that training or validation nodes have.

    ``y`` numbers those from 0, and any others after them, so that a class of test nodes alone has no influence.

    Attributes:
        names: Every class, in the order of the columns that users see.
        learned: The positions in ``names`` of the classes that a model has outputs for.
        counts: Their training and validation labels. A saved model has none.
    """

    task = "classification"

    names: tuple[str, ...]
    learned: tuple[int, ...]
    decision: Decision
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def agreed(cls, names: Sequence[str], counts: Sequence[int], metric: Metric) -> Self:
        """Return the classes of a whole federation."""
        sizes = np.array(counts)
        return cls(tuple(names), tuple(range(len(names))), provisional_decision(metric, sizes), sizes)

    def covering(self, graph: Graph) -> Self:
        """Return the target with a graph's other classes, which get columns of zeros."""
        return replace(self, names=(*self.names, *(name for name in graph.classes if name not in self.names)))

    @property
    def width(self) -> int:
        return len(self.learned)

    @property
    def texts(self) -> tuple[str, ...]:
        return self.names

    @cached_property
    def positions(self) -> np.ndarray:
        """The position in ``names`` of each value of ``y``."""
        return np.append(self.learned, np.setdiff1d(np.arange(len(self.names)), self.learned))

    @property
    def positive_name(self) -> str | None:
        """The rarer of two classes."""
        return None if self.decision.positive is None else self.names[self.learned[self.decision.positive]]

    def encode(self, graph: Graph) -> Examples:
        codes = {self.names[position]: code for code, position in enumerate(self.positions)}
        return Examples(
            np.arange(graph.n_nodes), np.array([*(codes[name] for name in graph.classes), -1])[graph.labels]
        )

    def learnable(self, examples: Examples) -> Examples:
        return examples.take((examples.y >= 0) & (examples.y < self.width))

    def as_features(self, y: Tensor) -> Tensor:
        return F.one_hot(y, self.width).float()

    def feature_relevance(self, features: Any, y: np.ndarray) -> np.ndarray:
        """Return the share of each feature's variance that lies between the classes."""
        sizes = np.bincount(y, minlength=self.width)
        members = scipy.sparse.csr_array((np.ones(len(y)), (y, np.arange(len(y)))), (len(sizes), len(y)))
        sums = members @ features
        chance = np.asarray(features.sum(0), np.float64) ** 2 / max(1, len(y))
        between = (1 / sizes.clip(1)) @ (sums * sums) - chance
        return between / ((features * features).sum(0) - chance + 1e-6)

    def homophily(self, ends: np.ndarray) -> float:
        """Return the adjusted homophily (Platonov et al. 2023)."""
        if not ends.size:
            return 0.0
        chance = float(((np.bincount(ends.ravel()) / ends.size) ** 2).sum())
        return (float(np.mean(ends[0] == ends[1])) - chance) / (1 - chance) if chance < 1 else 0.0

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(outputs, y)

    def loss_of_predictions(self, predictions: np.ndarray, y: np.ndarray) -> float:
        own = self.probabilities(predictions)[np.arange(len(y)), self.positions[y]]
        return float(-np.log(own.clip(1e-7)).mean())

    def selection_loss(self, metric: Metric, y: np.ndarray) -> SelectionLoss:
        return CrossEntropy(y, self.counts) if metric == ACCURACY else MetricLoss(y, self.counts, metric)

    @property
    def trees_per_round(self) -> int:
        return 1 if self.width == 2 else self.width

    def tree_objective(self, y: np.ndarray) -> dict[str, Any]:
        return {"objective": "binary"} if self.width == 2 else {"objective": "multiclass", "num_class": self.width}

    def outputs_of_trees(self, raw_scores: np.ndarray) -> np.ndarray:
        """The binary objective gives the difference of the two logits."""
        return np.column_stack([-raw_scores / 2, raw_scores / 2]) if self.width == 2 else raw_scores

    def outputs_of_least_squares(self, fitted: Tensor) -> Tensor:
        """The fit estimates probabilities, and may fall below zero."""
        return 2 * F.softplus(fitted, beta=10).clamp(min=1e-12).log()

    def link(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def calibrate(self, outputs: Tensor, y: Tensor) -> float:
        return best_inverse_temperature(outputs, y)

    def calibrate_mean(self, predictions: np.ndarray, y: np.ndarray) -> float:
        return best_inverse_temperature(torch.tensor(predictions).clamp(1e-12).log(), torch.tensor(y))

    def scale(self, predictions: np.ndarray, factor: float) -> np.ndarray:
        return temperature_scale(predictions, factor)

    def decided(self, metric: Metric, y: np.ndarray, predictions: np.ndarray) -> Self:
        return replace(self, decision=choose_decision(metric, self.counts, y, predictions))

    def baseline(self, train: Examples, n_examples: int) -> tuple[Self, np.ndarray]:
        """Name the commonest training class or, at a site without training labels, the federation's."""
        counts = np.bincount(train.y, minlength=self.width) if len(train) else self.counts
        likeliest = replace(self.decision, factors=(1.0,) * self.width)
        return replace(self, decision=likeliest), np.tile(counts / counts.sum(), (n_examples, 1))

    def score(self, metric: Metric, y: np.ndarray, predictions: np.ndarray) -> float | None:
        return metric.of_examples(y, predictions, self.decision)

    def _other_scores(self, y: np.ndarray, predictions: np.ndarray) -> dict[str, float | None]:
        return {"micro_auc": micro_auc(self.positions[y], self.probabilities(predictions))}

    def feedback(self, y: np.ndarray, predictions: np.ndarray) -> dict[str, float | None]:
        """Return the accuracy of the likeliest class, and the micro-averaged AUC (PFGNAS, Eq. 4)."""
        return {"accuracy": float(np.mean(y == predictions.argmax(1))), "micro_auc": micro_auc(y, predictions)}

    def interval(self, metric: Metric, y: np.ndarray, predictions: np.ndarray) -> list[float] | None:
        """Return Wilson's interval for accuracy, and else one by bootstrap."""
        value = self.score(metric, y, predictions)
        if value is None or metric == ACCURACY:
            return None if value is None else wilson(value, len(y))
        samples, scale = bootstrap_samples(len(y))
        resampled: list[float | None]
        if isinstance(metric, ConfusionMetric):  # deciding once is much quicker with many classes
            decided, size = self.decision(predictions), max(self.width, y.max() + 1)
            resampled = [metric.formula(confusion(y[rows], decided[rows], size)) for rows in samples]
        else:
            resampled = [self.score(metric, y[rows], predictions[rows]) for rows in samples]
        return from_bootstrap(metric, value, resampled, np.bincount(y), scale)

    def unseen_difference(self, metric: Metric, y: np.ndarray) -> float:
        """Return Wilson's upper limit for a share of which no case was seen."""
        return wilson(0.0, len(y) if metric == ACCURACY else effective_count(metric, np.bincount(y)))[1]

    def notes_on_scoring(self, y: np.ndarray) -> list[str]:
        untested = [self.names[self.learned[code]] for code in np.setdiff1d(np.arange(self.width), y)]
        sentence = f"The score says nothing of these classes, as no scored node has them: {quote_list(untested)}."
        return [sentence] if untested else []

    def output_columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        probabilities = self.probabilities(predictions).astype(np.float32)
        columns = {f"probability_{name}": probabilities[:, k] for k, name in enumerate(self.names)}
        return {"prediction": np.array(self.names, dtype=object)[self.decide(predictions)], **columns}

    def probabilities(self, predictions: np.ndarray) -> np.ndarray:
        """Return a column for each of ``names``."""
        probabilities = np.zeros((len(predictions), len(self.names)))
        probabilities[:, self.learned] = predictions
        return probabilities

    def adopt(self, other: Self, predictions: np.ndarray) -> np.ndarray:
        """Return as this target's the predictions for one with the same names, which has learned no more of them."""
        return predictions if other.learned == self.learned else other.probabilities(predictions)[:, self.learned]

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        """Return each example's class, as a position in ``names``."""
        return self.positions[self.decision(predictions)]
