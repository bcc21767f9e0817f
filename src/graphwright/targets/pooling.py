"""Classes across the sites of a federation: agreeing on them, and scoring from the sites' counts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from graphwright.base.errors import InputError
from graphwright.base.wording import quote_list
from graphwright.graph.examples import Examples
from graphwright.graph.graph import Graph
from graphwright.graph.labels import lookalikes, natural_order
from graphwright.graph.splits import Split
from graphwright.targets.calibration import inverse_temperature_at, losses_by_temperature
from graphwright.targets.classes import Classes, default_metric
from graphwright.targets.decision import Decision
from graphwright.targets.intervals import RESAMPLES, from_bootstrap, wilson
from graphwright.targets.metric_state import MetricState
from graphwright.targets.metrics import (
    ACCURACY,
    METRICS,
    METRICS_OF_TASKS,
    Metric,
    MetricName,
    RankingMetric,
    ValidationScore,
)
from graphwright.targets.thresholds import best_threshold, provisional_decision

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
        scores: dict[str, float | None] = {
            metric.name: metric.of_state(state, self.target.decision) for metric in METRICS_OF_TASKS["classification"]
        }
        scores["micro_auc"] = state.micro_auc
        return {name: value for name, value in scores.items() if value is not None} or None

    def signed_score(self, state: MetricState) -> float | None:
        score = self.score(state)
        return None if score is None else self.metric.signed(score)

    def feedback(self, state: MetricState) -> dict[str, float | None]:
        """Return what PFGNAS tells its controller: the accuracy, and the micro-averaged AUC."""
        return {"accuracy": ACCURACY.of_state(state, self.target.decision), "micro_auc": state.micro_auc}

    def at_one_site(self, graph: Graph, split: Split) -> Self | None:
        """Return the target and metric of a site's own search, or None if its labels allow none.

        It learns the classes that it has labels of. The rarer of two is still the one that is rarer in the federation.
        """
        y = self.target.encode(graph).y
        if len(np.unique(y[split.train])) < 2 or not len(split.validation):
            return None
        can_rank = len(np.unique(y[split.validation])) > 1
        metric = ACCURACY if isinstance(self.metric, RankingMetric) and not can_rank else self.metric
        learned = np.unique(y[split.train_and_validation])
        counts = self.target.counts[learned]
        target = Classes(self.target.names, tuple(learned.tolist()), provisional_decision(metric, counts), counts)
        return type(self)(target, metric)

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


def calibration_losses(outputs: Tensor, y: np.ndarray) -> Tensor | None:
    """Return a site's mean loss at each temperature, or None if it has no examples or the network has diverged."""
    if not len(y) or not outputs.isfinite().all():
        return None
    losses = losses_by_temperature(outputs, torch.as_tensor(y))
    return losses if losses.isfinite().all() else None


def pooled_calibration(states: Sequence[MetricState], losses: Sequence[Tensor | None]) -> tuple[float, float | None]:
    """Return the inverse temperature that suits all sites' examples together, and their mean loss with it."""
    given = [(state.nodes, own) for state, own in zip(states, losses, strict=True) if own is not None and state.nodes]
    if not given or len(given) < sum(state.nodes > 0 for state in states):
        return 1.0, None
    mean = torch.stack([nodes * own for nodes, own in given]).sum(0) / sum(nodes for nodes, _ in given)
    return inverse_temperature_at(int(mean.argmin())), float(mean.min())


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
