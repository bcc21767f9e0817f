"""Counts and sums from which a coordinator can pool the sites' scores. Every field adds up across sites."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, Self, TypeVar

import numpy as np
import scipy.special
import torch
from torch import Tensor

from graphwright.base.records import record
from graphwright.targets.formulas import Curve, confusion, roc_auc

_BINS, _REACH = 240, 12.0  # log-odds from -12 to 12, in steps of 0.1
BIN_ENDS = scipy.special.expit(np.linspace(_REACH, -_REACH, _BINS + 1))  # as probabilities, falling
ERROR_BIN_ENDS = 2.0 ** (np.arange(-96, 49) / 8)  # the upper ones, in steps of 9%
_HUGE = 1e30  # stands for what a diverged model gives, as a record holds nothing infinite


def _histogram(own: np.ndarray, probabilities: np.ndarray) -> Tensor:
    """Count how each column's probability is spread over the other nodes and over its ``own``, highest first."""
    width = probabilities.shape[1]
    place = (_REACH - scipy.special.logit(np.nan_to_num(probabilities))) * (_BINS / (2 * _REACH))
    cells = (2 * np.arange(width) + own) * _BINS + place.clip(0, _BINS - 1).astype(np.int64)
    return torch.tensor(np.bincount(cells.ravel(), minlength=width * 2 * _BINS).reshape(width, 2, _BINS)).int()


def _finite(loss: float) -> float:
    return loss if math.isfinite(loss) else _HUGE


def _bounded(values: np.ndarray, most: float) -> np.ndarray:
    return np.nan_to_num(values.astype(float), nan=most).clip(-most, most)


@record
class ClassCounts:
    """The counts that every metric of classes needs, for some nodes.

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
        counts = confusion(labels.clip(max=n_classes), predicted, n_classes + 1)
        loss = float(-np.log(probabilities[own].clip(1e-12)).sum())
        return cls(torch.tensor(counts).int(), _histogram(own, probabilities), _finite(loss))

    @property
    def nodes(self) -> int:
        return int(self.confusion.sum())

    @property
    def is_possible(self) -> bool:
        """Whether some nodes could have these counts."""
        least = min(int(self.confusion.min()), int(self.histogram.min()))
        return least >= 0 and bool((self.histogram.sum((1, 2)) == self.nodes).all())

    def undecided(self) -> Self:
        """Return the counts without what depends on the decision rule: as if the first class were always predicted."""
        counts = torch.zeros_like(self.confusion)
        counts[:, 0] = self.confusion.sum(1)
        return replace(self, confusion=counts)

    @property
    def micro_auc(self) -> float | None:
        misses, hits = self.histogram.numpy().sum(0).cumsum(1)
        return roc_auc(hits, misses) if hits[-1] else None

    def curve(self, label: int) -> Curve:
        """As `formulas.curve` for one class, with the bins' lower ends as the cuts."""
        misses, hits = self.histogram[label].numpy().cumsum(1)
        return Curve(BIN_ENDS[1:], hits, misses)


@record
class LabelCounts:
    """The counts that every metric of sets of labels needs, for some nodes.

    Attributes:
        decisions: ``(n_labels, 2, 2)``: whether a node has the label, against whether that is predicted.
        histogram: As for classes.
    """

    decisions: Tensor
    histogram: Tensor
    loss: float  # summed over the nodes

    @classmethod
    def of(cls, truth: np.ndarray, probabilities: np.ndarray, decided: np.ndarray, loss: float) -> Self:
        width = truth.shape[1]
        counts = np.bincount((4 * np.arange(width) + 2 * truth + decided).ravel(), minlength=4 * width)
        return cls(torch.tensor(counts.reshape(width, 2, 2)).int(), _histogram(truth, probabilities), _finite(loss))

    @property
    def nodes(self) -> int:
        return int(self.decisions[0].sum())

    @property
    def is_possible(self) -> bool:
        return (
            min(int(self.decisions.min()), int(self.histogram.min()), self.loss) >= 0
            and bool((self.decisions.sum((1, 2)) == self.nodes).all())
            and torch.equal(self.histogram.sum(2), self.decisions.sum(2))
        )

    def undecided(self) -> Self:
        """As for classes: as if no label were ever predicted."""
        counts = torch.zeros_like(self.decisions)
        counts[:, :, 0] = self.decisions.sum(2)
        return replace(self, decisions=counts)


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
        errors = _bounded(predicted - labels, 1e100)
        sums = np.abs(errors), np.square(errors), labels, np.square(labels)
        return cls(len(labels), *(float(x.sum()) for x in sums))


@record
class NumberSums:
    """`ErrorSums` for some nodes, with what the interval of a score and those of the predictions need.

    Attributes:
        products: ``(5, 5)``, the summed products of each two of the terms that `ErrorSums` adds up, in its order:
            1, |e|, e², y and y². The first row thus holds those sums. The unit is the target's deviation.
        histogram: Of the errors by which intervals are calibrated, up to each of `ERROR_BIN_ENDS`.
        covered: The nodes whose labels lie in their intervals.
    """

    products: Tensor
    histogram: Tensor
    covered: int
    loss: float  # summed over the nodes

    @classmethod
    def of(cls, labels: np.ndarray, predicted: np.ndarray, scaled: np.ndarray, covered: int, loss: float) -> Self:
        """``scaled`` are the errors for the histogram."""
        errors, labels = _bounded(predicted - labels, _HUGE), _bounded(labels, _HUGE)
        terms = np.stack([np.ones(len(labels)), np.abs(errors), errors**2, labels, labels**2])
        histogram = np.bincount(np.searchsorted(ERROR_BIN_ENDS[:-1], scaled), minlength=len(ERROR_BIN_ENDS))
        products = np.einsum("in,jn->ij", terms, terms)  # BLAS would round differently on more threads
        return cls(torch.tensor(products), torch.tensor(histogram).int(), covered, _finite(loss))

    @property
    def nodes(self) -> int:
        return int(self.histogram.sum())

    @property
    def is_possible(self) -> bool:
        products = self.products.numpy()
        if not (np.abs(products) <= 2 * self.nodes * _HUGE**4).all() or products.diagonal().min() < 0:
            return False
        lengths = np.sqrt(products.diagonal()).clip(1e-60)
        cosines = products / np.outer(lengths, lengths)
        return bool(
            min(int(self.histogram.min()), self.covered, self.loss, products[0, 1]) >= 0
            and self.covered <= self.nodes == products[0, 0]
            and np.allclose(products[[1, 3], [1, 3]], products[0, [2, 4]])  # the squares are there twice
            and np.allclose(cosines, cosines.T)
            and np.linalg.eigvalsh(cosines).min() > -1e-6
        )

    def undecided(self) -> Self:
        """As for classes: as if no interval held its label."""
        return replace(self, covered=0)

    def error_sums(self, deviation: float) -> ErrorSums:
        """Return the sums in the labels' own unit."""
        return ErrorSums(self.nodes, *(self.products[0, 1:].numpy() * deviation ** np.array([1, 2, 1, 2])).tolist())


# A message tells them apart by the names of their fields.
MetricState = ClassCounts | LabelCounts | NumberSums

S = TypeVar("S", bound=MetricState)


def pooled(states: Sequence[S]) -> S:
    """Return the state of all their nodes together."""

    def total(values: list[Any]) -> Any:
        return torch.stack(values).sum(0) if isinstance(values[0], Tensor) else sum(values)

    first: Any = states[0]
    return replace(first, **{x.name: total([getattr(state, x.name) for state in states]) for x in fields(first)})


def resampled(state: S, counts: str, random: np.random.Generator) -> S:
    """Draw one field's counts from Poisson distributions, which stands for resampling nodes."""
    whole: Any = state
    return replace(whole, **{counts: torch.tensor(random.poisson(getattr(state, counts).numpy()))})
