"""Classes across the sites of a federation: agreeing on them, and scoring from the sites' counts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from graphwright.base.errors import InputError
from graphwright.base.wording import quote_list
from graphwright.graph.examples import Examples
from graphwright.graph.graph import Graph
from graphwright.graph.labels import lookalikes, natural_order
from graphwright.targets.classes import Classes, default_metric
from graphwright.targets.decision import Decision
from graphwright.targets.intervals import RESAMPLES, from_bootstrap, wilson
from graphwright.targets.metric_state import MetricState
from graphwright.targets.metrics import ACCURACY, METRICS, Metric, MetricName, RankingMetric, ValidationScore
from graphwright.targets.thresholds import best_threshold

TOO_FEW_CLASSES = (
    "the sites together have training labels of fewer than two classes.\n"
    "Label nodes of at least two classes, or check --label and --split."
)
_FEWEST_TO_JUDGE = 10


@dataclass(frozen=True)
class PooledScorer:
    """A federation's target and metric, which score a `MetricState`."""

    target: Classes
    metric: Metric

    @classmethod
    def agree(cls, sites: Sequence[Mapping[str, int]], asked: MetricName | None) -> Self:
        """Agree from each site's number of labels in each class."""
        totals = sum(map(Counter, sites), Counter[str]())
        if len(totals) < 2:
            raise InputError(TOO_FEW_CLASSES)
        names = natural_order(totals)
        for spellings in lookalikes(names):
            if not any(site.keys() >= set(spellings) for site in sites):
                raise InputError(
                    f"the sites spell one class in different ways: {quote_list(spellings)}.\nSpell it alike at all."
                )
        counts = [totals[name] for name in names]
        metric = METRICS[asked] if asked else default_metric(np.array(counts))
        return cls(Classes.agreed(names, counts, metric), metric)

    def label_skew(self, sites: Sequence[Mapping[str, int]]) -> float:
        """Return the share of labels that would have to change class for every site to have the federation's mix."""
        counts = np.array([[site.get(name, 0) for name in self.target.names] for site in sites])
        even = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
        return float(np.abs(counts - even).sum() / (2 * counts.sum()))

    def score(self, state: MetricState) -> float | None:
        return self.metric.of_state(state, self.target.decision)

    def validation_score(self, state: MetricState) -> ValidationScore:
        return ValidationScore.of(self.metric, self.score(state), state.loss / max(1, state.nodes))

    def scores(self, state: MetricState) -> dict[str, float] | None:
        scores = {name: metric.of_state(state, self.target.decision) for name, metric in METRICS.items()}
        scores["micro_auc"] = state.micro_auc
        return {name: value for name, value in scores.items() if value is not None} or None

    def accuracy(self, state: MetricState) -> float | None:
        """Return what PFGNAS tells its controller, beside the micro-averaged AUC."""
        return ACCURACY.of_state(state, self.target.decision)

    def interval(self, state: MetricState) -> list[float] | None:
        """As `Classes.interval`."""
        value = self.score(state)
        if value is None or self.metric == ACCURACY:
            return None if value is None else wilson(value, state.nodes)
        random = np.random.default_rng(0)
        counts = "histogram" if isinstance(self.metric, RankingMetric) else "confusion"
        resampled = [self.score(state.resampled(counts, random)) for _ in range(RESAMPLES)]
        return from_bootstrap(self.metric, value, resampled, state.confusion.numpy().sum(1))

    @property
    def has_threshold(self) -> bool:
        return self.metric != ACCURACY and self.target.decision.positive is not None

    def threshold(self, state: MetricState) -> Decision | None:
        """Return the best threshold for these nodes, or None if they are all of one class."""
        positive = self.target.decision.positive
        assert positive is not None
        cuts, hits, misses = state.curve(positive)
        return best_threshold(self.metric, positive, cuts, hits, misses) if hits[-1] and misses[-1] else None

    def can_judge(self, validation: Examples) -> bool:
        """Say whether a site's labels can carry a choice. Metrics other than accuracy rest on the rarer classes."""
        counts = np.sort(np.bincount(validation.y, minlength=2))
        return bool(counts[-1] > 0 if self.metric == ACCURACY else counts[-2] >= _FEWEST_TO_JUDGE)

    def decided_at_site(self, validation: Examples, predictions: np.ndarray, pooled: Decision | None) -> Classes:
        """Return a site's target with its own rule or, if it has too few labels to choose one, the federation's."""
        if pooled and self.metric != ACCURACY and not self.can_judge(validation):
            return replace(self.target, decision=pooled)
        return self.target.decided(self.metric, validation.y, predictions)


def state_of(target: Classes, y: np.ndarray, predictions: np.ndarray) -> MetricState:
    """Return the counts that a site sends of some examples."""
    return MetricState.of(y, predictions, target.decision(predictions))


def prior_shift(target: Classes, train: Examples, floor: float) -> np.ndarray:
    """Return what Bayes' rule adds to the logits, from the federation's class mix to a site's.

    Args:
        floor: The least odds left to a class that the site lacks.
    """
    own = np.bincount(train.y, minlength=target.width)
    return np.log((own / own.sum()) / (target.counts / target.counts.sum()) + floor)


def label_counts(graph: Graph, nodes: np.ndarray) -> dict[str, int]:
    """Return how many of the nodes each class has, if any."""
    present, counts = np.unique(graph.labels[nodes], return_counts=True)
    return {graph.classes[label]: int(count) for label, count in zip(present, counts, strict=True)}
