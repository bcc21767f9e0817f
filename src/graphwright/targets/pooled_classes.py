"""Classes across the sites of a federation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from graphwright.base.errors import InputError
from graphwright.base.records import record
from graphwright.base.wording import quote_list
from graphwright.graph.examples import Examples
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.targets.calibration import losses_by_temperature
from graphwright.targets.classes import Classes, default_metric
from graphwright.targets.decision import Decision
from graphwright.targets.intervals import RESAMPLES, from_bootstrap, wilson
from graphwright.targets.metric_state import ClassCounts, resampled
from graphwright.targets.metrics import ACCURACY, METRICS, Metric, MetricName, RankingMetric
from graphwright.targets.pooling import (
    BORROWED,
    FEWEST_TO_JUDGE,
    LabelSummary,
    PooledScorer,
    skew_of_counts,
    totals_by_name,
)
from graphwright.targets.thresholds import best_threshold, provisional_decision


@record
class ClassTotals:
    """The agreed classes, with the training and validation labels that all sites together have of each."""

    names: tuple[str, ...]
    counts: tuple[int, ...]


class PooledClasses(PooledScorer[Classes]):
    """Sites agree on the classes' names, and send confusion matrices and histograms."""

    NOTHING_TO_LEARN = (
        "the sites together have training labels of fewer than two classes.\n"
        "Label nodes of at least two classes, or check --label and --split."
    )

    @classmethod
    def summarise(cls, graph: Graph, split: Split) -> LabelSummary:
        labels = graph.labels[split.train_and_validation]
        counts = {graph.classes[k]: int(count) for k, count in zip(*np.unique(labels, return_counts=True), strict=True)}
        return LabelSummary(graph.task, len(labels), counts)

    @classmethod
    def agree(cls, sites: Sequence[LabelSummary], asked: MetricName | None) -> Self:
        totals = totals_by_name(sites, "class")
        if len(totals) < 2:
            raise InputError(cls.NOTHING_TO_LEARN)
        counts = list(totals.values())
        metric = METRICS[asked] if asked else default_metric(np.array(counts))
        return cls(Classes.agreed(list(totals), counts, metric), metric)

    @property
    def terms(self) -> ClassTotals:
        return ClassTotals(self.target.names, tuple(self.target.counts.tolist()))

    @property
    def in_words(self) -> str:
        return f"the classes {quote_list(self.target.names)}"

    def label_skew(self, sites: Sequence[LabelSummary]) -> float:
        return skew_of_counts([site.counts for site in sites], self.target.names)

    def at_one_site(self, graph: Graph, split: Split) -> Self | None:
        """It learns the classes that it has labels of. The rarer of two is still the federation's rarer one."""
        y = self.target.encode(graph).y
        if len(np.unique(y[split.train])) < 2 or not len(split.validation):
            return None
        can_rank = len(np.unique(y[split.validation])) > 1
        metric = ACCURACY if isinstance(self.metric, RankingMetric) and not can_rank else self.metric
        learned = np.unique(y[split.train_and_validation])
        counts = self.target.counts[learned]
        target = Classes(self.target.names, tuple(learned.tolist()), provisional_decision(metric, counts), counts)
        return type(self)(target, metric)

    def state(self, target: Classes, y: np.ndarray, predictions: np.ndarray) -> ClassCounts:
        return ClassCounts.of(y, predictions, target.decision(predictions))

    @property
    def blank(self) -> ClassCounts:
        return self.state(self.target, np.zeros(0, np.int64), np.zeros((0, self.target.width)))

    def _score(self, metric: Metric, state: ClassCounts) -> float | None:
        return metric.of_state(state, self.target.decision)

    def _other_scores(self, state: ClassCounts) -> dict[str, float | None]:
        return {"micro_auc": state.micro_auc}

    def feedback(self, state: ClassCounts) -> dict[str, float | None]:
        return {"accuracy": self._score(ACCURACY, state), "micro_auc": state.micro_auc}

    def interval(self, state: ClassCounts) -> list[float] | None:
        value = self.score(state)
        if value is None or self.metric == ACCURACY:
            return None if value is None else wilson(value, state.nodes)
        random = np.random.default_rng(0)
        counts = "histogram" if isinstance(self.metric, RankingMetric) else "confusion"
        scores = [self.score(resampled(state, counts, random)) for _ in range(RESAMPLES)]
        return from_bootstrap(self.metric, value, scores, state.confusion.numpy().sum(1))

    def _losses_by_temperature(self, outputs: Tensor, y: np.ndarray) -> Tensor:
        return losses_by_temperature(outputs, torch.as_tensor(y))

    def outputs_for(self, predictions: np.ndarray) -> Tensor:
        return torch.tensor(predictions).float().clamp(min=1e-6).log()

    def own_bias(self, train: Examples) -> np.ndarray:
        usual = self.target.counts / self.target.counts.sum()
        own = (np.bincount(train.y, minlength=self.target.width) + BORROWED * usual) / (len(train) + BORROWED)
        return np.log(own / usual)

    def can_judge(self, validation: Examples) -> bool:
        """Metrics other than accuracy rest on the rarer classes."""
        counts = np.sort(np.bincount(validation.y, minlength=2))
        return bool(counts[-1] > 0 if self.metric == ACCURACY else counts[-2] >= FEWEST_TO_JUDGE)

    @property
    def shares_a_rule(self) -> bool:
        return self.metric != ACCURACY and self.target.decision.positive is not None

    def pooled_rule(self, state: ClassCounts) -> Decision | None:
        """Return the best threshold, or None if the nodes are all of one class."""
        positive = self.target.decision.positive
        assert positive is not None
        cuts, hits, misses = state.curve(positive)
        return best_threshold(self.metric, positive, cuts, hits, misses) if hits[-1] and misses[-1] else None

    def decided_at_site(self, validation: Examples, predictions: np.ndarray, pooled: Decision | None) -> Classes:
        if pooled and self.metric != ACCURACY and not self.can_judge(validation):
            return replace(self.target, decision=pooled)
        return self.target.decided(self.metric, validation.y, predictions)


def prior_shift(target: Classes, train: Examples, floor: float) -> np.ndarray:
    """Return what Bayes' rule adds to the logits, from the federation's class mix to a site's.

    Args:
        floor: The least odds left to a class that the site lacks.
    """
    own = np.bincount(train.y, minlength=target.width)
    return np.log((own / own.sum()) / (target.counts / target.counts.sum()) + floor)
