"""Numbers across the sites of a federation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import scipy.special
import torch
from torch import Tensor

from graphwright.base.errors import InputError
from graphwright.base.records import record
from graphwright.graph.examples import Examples
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.targets.intervals import Z
from graphwright.targets.metric_state import ERROR_BIN_ENDS, NumberSums
from graphwright.targets.metrics import MAE, METRICS, R2, RMSE, Metric, MetricName
from graphwright.targets.numbers import COVERAGE, FEWEST_TO_CALIBRATE, Numbers
from graphwright.targets.pooling import FEWEST_TO_JUDGE, LabelSummary, PooledScorer, vary
from graphwright.targets.transform import Moments


@record
class Radius:
    """Half of the usual interval, on the transformed scale."""

    value: float


def pooled_moments(parts: Sequence[Moments]) -> Moments:
    """Return the moments of all the values together. Equal values keep a variance of exactly 0."""
    parts = [part for part in parts if part.count]
    if not parts:
        return Moments.of(np.zeros(0))
    counts, means, variances, thirds = np.array([(x.count, x.mean, x.variance, x.third) for x in parts]).T
    mean = np.average(means, weights=counts) if np.ptp(means) else means[0]
    offsets = means - mean
    variance = np.average(variances + offsets**2, weights=counts)
    third = np.average(thirds + 3 * offsets * variances + offsets**3, weights=counts)
    has_negative, zeros = any(x.has_negative for x in parts), np.average([x.zeros for x in parts], weights=counts)
    return Moments(int(counts.sum()), float(mean), float(variance), float(third), has_negative, float(zeros))


class PooledNumbers(PooledScorer[Numbers]):
    """Sites agree on a transform from the moments of their labels, and send sums of errors."""

    NOTHING_TO_LEARN = (
        "the sites have no training nodes with different numbers, so there is nothing to learn.\n"
        "Check --label and --split."
    )

    @classmethod
    def summarise(cls, graph: Graph, split: Split) -> LabelSummary:
        moments = Moments.of(graph.labels[split.train]), Moments.of(graph.labels[split.validation])
        return LabelSummary(graph.task, len(split.train_and_validation), {}, moments)

    @classmethod
    def agree(cls, sites: Sequence[LabelSummary], asked: MetricName | None) -> Self:
        training, validation = map(pooled_moments, zip(*(site.moments for site in sites), strict=True))
        if not training.variance:
            raise InputError(cls.NOTHING_TO_LEARN)
        metric = METRICS[asked or "r2"]
        if metric == R2 and validation.count and not validation.variance:
            if asked:
                raise InputError("r2 needs different labels among the validation nodes.\nChange --split or --metric.")
            metric = RMSE
        return cls(Numbers.of(pooled_moments([training, validation]), metric), metric)

    @property
    def in_words(self) -> str:
        return f"numbers with the mean {self.target.moments.mean:.4g} and the deviation {self.target.deviation:.4g}"

    def label_skew(self, sites: Sequence[LabelSummary]) -> float:
        """Take each site's numbers for normal ones with the federation's deviation."""
        own = [pooled_moments(site.moments) for site in sites]
        distances = np.abs([x.mean - self.target.moments.mean for x in own]) / self.target.deviation
        return float(np.average(2 * scipy.special.ndtr(distances / 2) - 1, weights=[x.count for x in own]))

    def at_one_site(self, graph: Graph, split: Split) -> Self | None:
        if not vary(graph.labels[split.train]) or not len(split.validation):
            return None
        return replace(self, metric=RMSE) if self.metric == R2 and not vary(graph.labels[split.validation]) else self

    def state(self, target: Numbers, y: np.ndarray, predictions: np.ndarray) -> NumberSums:
        labels, predicted = (x / target.deviation for x in target.centred(y, predictions))
        scaled = np.abs(y - target.transformed(predictions)) / target.adopt(target, predictions)[:, 1]
        loss = len(y) * abs(target.loss_of_predictions(predictions, y)) if len(y) else 0.0  # 0 may round to below
        return NumberSums.of(labels, predicted, scaled, int(target.covers(y, predictions).sum()), loss)

    @property
    def blank(self) -> NumberSums:
        return self.state(self.target, np.zeros(0), np.zeros((0, 1)))

    def _score(self, metric: Metric, state: NumberSums) -> float | None:
        return metric.of_state(state.error_sums(self.target.deviation), None)

    def _other_scores(self, state: NumberSums) -> dict[str, float | None]:
        return {"coverage": state.covered / state.nodes if state.nodes else None}

    def feedback(self, state: NumberSums) -> dict[str, float | None]:
        return {"r2": self._score(R2, state)}

    def interval(self, state: NumberSums) -> list[float] | None:
        """By the delta method: a score is a smooth function of the means of four terms, whose covariance is known."""
        value = self.score(state)
        if value is None or state.nodes < 2 or not state.products[0, 2]:
            return None
        products = state.products.numpy() / state.nodes
        means = products[0, 1:]
        _, squared_error, label, squared_label = means
        if self.metric == MAE:
            gradient = np.array([self.target.deviation, 0, 0, 0])
        elif self.metric == RMSE:
            gradient = np.array([0, value / (2 * squared_error), 0, 0])
        else:
            gradient = np.array([0, -1, -2 * label * (1 - value), 1 - value]) / (squared_label - label**2)
        variance = gradient @ (products[1:, 1:] - np.outer(means, means)) @ gradient / state.nodes
        if not 0 < variance < math.inf:
            return None
        half = Z * math.sqrt(variance)
        return np.clip([value - half, value + half], *self.metric.bounds).tolist()

    def _losses_by_temperature(self, outputs: Tensor, y: np.ndarray) -> None:
        return None

    def outputs_for(self, predictions: np.ndarray) -> Tensor:
        return torch.tensor(self.target.transformed(predictions)[:, None]).float()

    def can_judge(self, validation: Examples) -> bool:
        return len(validation) >= FEWEST_TO_JUDGE and vary(validation.y)

    def pooled_rule(self, state: NumberSums) -> Radius | None:
        """As `Numbers.decided`, with each error at the upper end of its bin."""
        if state.nodes < FEWEST_TO_CALIBRATE:
            return None
        rank = math.ceil(COVERAGE * (state.nodes + 1) - 1e-9)
        return Radius(float(ERROR_BIN_ENDS[np.searchsorted(state.histogram.numpy().cumsum(), rank)]))

    def decided_at_site(self, validation: Examples, predictions: np.ndarray, pooled: Radius | None) -> Numbers:
        if pooled and len(validation) < FEWEST_TO_CALIBRATE:
            return replace(self.target, radius=pooled.value)
        if not np.isfinite(predictions).all():  # a diverged baseline, whose errors give no radius
            return self.target
        return self.target.decided(self.metric, validation.y, predictions)

    def doubts(self, validation: Examples) -> list[str]:
        sentence = (
            f"It has under {FEWEST_TO_CALIBRATE} validation labels, so its intervals follow the errors at all sites "
            f"together, and may hold more or less than {COVERAGE:.0%} of its own labels."
        )
        return [sentence] * (len(validation) < FEWEST_TO_CALIBRATE)
