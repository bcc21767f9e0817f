"""Any number of labels for each node."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import scipy.special
import torch
import torch.nn.functional as F
from torch import Tensor

from graphwright.base.errors import InputError
from graphwright.base.records import record
from graphwright.base.wording import quote_list
from graphwright.graph.examples import Examples
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.tables.options import TaskName
from graphwright.targets.calibration import best_factor_for_labels, platt_scaling
from graphwright.targets.error_loss import ErrorLoss
from graphwright.targets.formulas import curve
from graphwright.targets.homophily import adjusted_overlap
from graphwright.targets.metrics import MACRO_F1, METRICS, Metric, MetricName, RankingMetric
from graphwright.targets.numbers import squared_correlations
from graphwright.targets.selection_loss import SelectionLoss
from graphwright.targets.target import Target
from graphwright.targets.thresholds import threshold_for_f1

_PADDING = 10  # nodes added to each label, so that one or two cannot carry the loss


def fit_label_sets(graph: Graph, split: Split, asked: MetricName | None) -> tuple["LabelSets", Metric]:
    if not np.ptp(graph.labels[split.train], axis=0).any():
        raise InputError(
            "every training node has the same labels, so there is nothing to learn.\nCheck --label and --split."
        )
    metric = METRICS[asked or "average_precision"]
    if metric != MACRO_F1 and len(split.validation) and not np.ptp(graph.labels[split.validation], axis=0).any():
        if asked:
            raise InputError(f"{asked} needs different labels among the validation nodes.\nChange --split or --metric.")
        metric = MACRO_F1
    known = split.train_and_validation
    return LabelSets.of(graph.classes, graph.labels[known].sum(0).tolist(), len(known)), metric


@record
class LabelRule:
    """One label's calibration, as a line on the log-odds, and the probability from which it is predicted."""

    slope: float
    intercept: float
    threshold: float


@record
class LabelSets(Target):
    """Labels, of which a model learns those that training or validation nodes have.

    ``y`` has a column of 0 and 1 for each of those and then for any others, and a row of NaN for an unlabelled node.
    An output is a label's log-odds less those of its share of the nodes, so that an untrained model is not far off.

    Attributes:
        names: Every label, in the order of the columns that users see.
        learned: The positions in ``names`` of the labels that a model has outputs for.
        counts: How many of the ``nodes`` for training and validation have each of those.
    """

    task: ClassVar[TaskName] = "multilabel"

    names: tuple[str, ...]
    learned: tuple[int, ...]
    counts: tuple[int, ...]
    nodes: int
    rules: tuple[LabelRule, ...]

    @classmethod
    def of(cls, names: Sequence[str], counts: Sequence[int], nodes: int) -> Self:
        """Until they are chosen, the thresholds lie halfway from each label's share to a half."""
        learned = tuple(position for position, count in enumerate(counts) if count)
        rules = tuple(LabelRule(1.0, 0.0, (counts[k] / nodes + 0.5) / 2) for k in learned)
        return cls(tuple(names), learned, tuple(counts[k] for k in learned), nodes, rules)

    def covering(self, graph: Graph) -> Self:
        return replace(self, names=(*self.names, *(name for name in graph.classes if name not in self.names)))

    @property
    def width(self) -> int:
        return len(self.learned)

    @property
    def texts(self) -> tuple[str, ...]:
        return self.names

    @property
    def n_labels(self) -> int:
        return len(self.names)

    @cached_property
    def positions(self) -> np.ndarray:
        """The position in ``names`` of each column of ``y``."""
        return np.append(self.learned, np.setdiff1d(np.arange(len(self.names)), self.learned))

    @cached_property
    def _shares(self) -> np.ndarray:
        return (np.array(self.counts) + 0.5) / (self.nodes + 1)

    def _prior(self, like: Tensor) -> Tensor:
        return like.new_tensor(scipy.special.logit(self._shares))

    def encode(self, graph: Graph) -> Examples:
        columns = {self.names[position]: column for column, position in enumerate(self.positions)}
        y = np.zeros((graph.n_nodes, len(self.names)), np.float32)
        y[:, [columns[name] for name in graph.classes]] = graph.labels
        y[~graph.labelled] = np.nan
        return Examples(np.arange(graph.n_nodes), y)

    def learnable(self, examples: Examples) -> Examples:
        return Examples(examples.nodes, examples.y[:, : self.width]).take(~np.isnan(examples.y[:, 0]))

    def as_features(self, y: Tensor) -> Tensor:
        return y

    def feature_relevance(self, features: Any, y: np.ndarray) -> np.ndarray:
        return squared_correlations(features, y).sum(1)

    def homophily(self, ends: np.ndarray) -> float:
        return adjusted_overlap(ends) or 0.0

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Summed over the labels, so that it weighs against the weight decay as that of classes does."""
        logits = outputs + self._prior(outputs)
        return F.binary_cross_entropy_with_logits(logits, y.to(logits), reduction="sum") / max(1, len(y))

    def loss_of_predictions(self, predictions: np.ndarray, y: np.ndarray) -> float:
        return float(self.loss(self._unlink(torch.tensor(predictions)), torch.tensor(y[:, : self.width])))

    def selection_loss(self, metric: Metric, y: np.ndarray) -> SelectionLoss:
        """Return Brier's score with each label's errors against its own variance, as the metrics weigh labels alike."""
        shares = (np.array(self.counts) + _PADDING) / (self.nodes + 2 * _PADDING)
        units = np.sqrt(shares * (1 - shares)).astype(np.float32)
        return ErrorLoss(y, y, units, False, self.link, self._unlink, self.loss)

    def tree_objective(self, y: np.ndarray) -> dict[str, Any]:
        prior = scipy.special.logit(self._shares)

        def derivatives(raw_scores: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
            probabilities = scipy.special.expit(raw_scores.reshape(y.shape) + prior)
            found = probabilities - y, probabilities * (1 - probabilities)
            return found[0].reshape(raw_scores.shape), found[1].reshape(raw_scores.shape)

        return {"objective": derivatives, "num_class": self.width}

    def outputs_of_trees(self, raw_scores: np.ndarray) -> np.ndarray:
        return np.reshape(raw_scores, (-1, self.width))

    def outputs_of_least_squares(self, fitted: Tensor) -> Tensor:
        """The fit estimates probabilities, and may leave 0 to 1. A hyperbola leads it back, and keeps its order."""
        shares = fitted.new_tensor(self._shares)

        def log_odds(x: Tensor) -> Tensor:
            return (x / shares).asinh() + shares.log() - ((1 - x) / (1 - shares)).asinh() - (1 - shares).log()

        return log_odds(fitted) - log_odds(shares)

    def link(self, outputs: Tensor) -> Tensor:
        return (outputs + self._prior(outputs)).sigmoid()

    def _unlink(self, predictions: Tensor) -> Tensor:
        return predictions.logit(1e-7) - self._prior(predictions)

    def calibrate(self, outputs: Tensor, y: Tensor) -> float:
        return best_factor_for_labels(outputs, self._prior(outputs), y)

    def decided(self, metric: Metric, y: np.ndarray, predictions: np.ndarray) -> Self:
        """Calibrate each label, and then choose its threshold."""
        if not len(y):
            return self
        prior, outputs = scipy.special.logit(self._shares), self._unlink(torch.tensor(predictions).double()).numpy()
        slopes, offsets = platt_scaling(outputs, prior, y[:, : self.width])
        thresholds = map(threshold_for_f1, scipy.special.expit(slopes * outputs + offsets + prior).T)
        return replace(self, rules=tuple(map(LabelRule, slopes, offsets + (1 - slopes) * prior, thresholds)))

    def calibrated(self, predictions: np.ndarray) -> np.ndarray:
        """Return a probability for each column of ``y``."""
        slopes, intercepts = np.array([(rule.slope, rule.intercept) for rule in self.rules]).T
        logits = scipy.special.logit(predictions.astype(float).clip(1e-12, 1 - 1e-12))
        return np.pad(scipy.special.expit(slopes * logits + intercepts), ((0, 0), (0, self.n_labels - self.width)))

    def decide(self, predictions: np.ndarray) -> np.ndarray:
        """Mark the predicted labels, in the columns of ``y``."""
        thresholds = [rule.threshold for rule in self.rules] + [1.0] * (self.n_labels - self.width)
        return self.calibrated(predictions) >= thresholds

    def in_users_order(self, columns: np.ndarray) -> np.ndarray:
        """Return the columns of ``y`` in the order of ``names``."""
        return columns[:, np.argsort(self.positions)]

    def probabilities(self, predictions: np.ndarray) -> np.ndarray:
        return self.in_users_order(self.calibrated(predictions))

    def baseline(self, train: Examples, n_examples: int) -> tuple[Self, np.ndarray]:
        """Give each label its share of the training nodes or, at a site without any, of the federation's."""
        shares = train.y[:, : self.width].mean(0, dtype=float) if len(train) else self._shares
        return replace(self, rules=(LabelRule(1.0, 0.0, 0.5),) * self.width), np.tile(shares, (n_examples, 1))

    def label_scores(self, metric: Metric, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return a score for each column of ``y``, NaN where the examples do not define it."""
        truth, scores = np.ascontiguousarray(y.T > 0), np.full(y.shape[1], np.nan)
        if not isinstance(metric, RankingMetric):
            decided = self.decide(predictions).T[: len(truth)]
            named = truth.sum(1) + decided.sum(1)
            return np.divide(2 * (truth & decided).sum(1), named, out=scores, where=named > 0)
        columns = np.ascontiguousarray(predictions.T)
        for label in np.flatnonzero(truth.any(1) & ~truth.all(1)):
            _, hits, misses = curve(truth[label], columns[label] if label < self.width else np.zeros(len(y)))
            scores[label] = metric.formula(hits, misses)
        return scores

    def score(self, metric: Metric, y: np.ndarray, predictions: np.ndarray) -> float | None:
        scores = self.label_scores(metric, y, predictions)
        return None if np.isnan(scores).all() else float(np.nanmean(scores))

    def _other_scores(self, y: np.ndarray, predictions: np.ndarray) -> dict[str, float | None]:
        decided = self.decide(predictions)[:, : y.shape[1]]
        named = int(decided.sum() + (y > 0).sum())
        return {"micro_f1": 2 * int((decided & (y > 0)).sum()) / named if named else None}

    def feedback(self, y: np.ndarray, predictions: np.ndarray) -> dict[str, float | None]:
        return {"average_precision": self.score(METRICS["average_precision"], y, predictions)}

    def notes_on_scoring(self, y: np.ndarray) -> list[str]:
        untested = [self.names[k] for k in self.positions[: self.width][~y[:, : self.width].any(0)]]
        sentence = f"The score says nothing of these labels, as no scored node has them: {quote_list(untested)}."
        return [sentence] if untested else []

    def output_columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        probabilities, names = self.probabilities(predictions).astype(np.float32), np.array(self.names, object)
        joined = [";".join(names[row]) for row in self.in_users_order(self.decide(predictions))]
        columns = {f"probability_{name}": probabilities[:, k] for k, name in enumerate(self.names)}
        return {"prediction": np.array(joined, object), **columns}
