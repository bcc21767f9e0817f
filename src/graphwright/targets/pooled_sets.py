"""Sets of labels across the sites of a federation."""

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
from graphwright.targets.calibration import label_losses_by_temperature
from graphwright.targets.intervals import FEW, RESAMPLES, from_spread
from graphwright.targets.label_sets import LabelRule, LabelSets
from graphwright.targets.metric_state import BIN_ENDS, LabelCounts, resampled
from graphwright.targets.metrics import AVERAGE_PRECISION, MACRO_F1, METRICS, Metric, MetricName, RankingMetric
from graphwright.targets.pooling import BORROWED, LabelSummary, PooledScorer, skew_of_counts, totals_by_name, vary
from graphwright.targets.thresholds import LEAST_THRESHOLD


@record
class Thresholds:
    """The probability from which each agreed label is predicted."""

    values: tuple[float, ...]


def _f1(decisions: np.ndarray) -> float | None:
    """Return the mean over the labels that some node has or is given, of ``(n_labels, 2, 2)`` counts."""
    named = decisions[:, 1].sum(1) + decisions[:, :, 1].sum(1)
    return float(np.mean(2 * decisions[named > 0, 1, 1] / named[named > 0])) if named.any() else None


class PooledSets(PooledScorer[LabelSets]):
    """Sites agree on the labels' names, and send counts and a histogram for each."""

    NOTHING_TO_LEARN = (
        "the sites have no training nodes with different labels, so there is nothing to learn.\n"
        "Check --label and --split."
    )

    @classmethod
    def summarise(cls, graph: Graph, split: Split) -> LabelSummary:
        labels = graph.labels[split.train_and_validation]
        counts = {name: count for name, count in zip(graph.classes, labels.sum(0).tolist(), strict=True) if count}
        return LabelSummary(graph.task, len(labels), counts)

    @classmethod
    def agree(cls, sites: Sequence[LabelSummary], asked: MetricName | None) -> Self:
        totals, nodes = totals_by_name(sites, "label"), sum(site.nodes for site in sites)
        if all(count == nodes for count in totals.values()):
            raise InputError(cls.NOTHING_TO_LEARN)
        return cls(LabelSets.of(list(totals), list(totals.values()), nodes), METRICS[asked or "average_precision"])

    @property
    def in_words(self) -> str:
        return f"sets of the labels {quote_list(self.target.names)}"

    def label_skew(self, sites: Sequence[LabelSummary]) -> float:
        return skew_of_counts([site.counts for site in sites], self.target.names)

    def at_one_site(self, graph: Graph, split: Split) -> Self | None:
        if not vary(graph.labels[split.train]) or not len(split.validation):
            return None
        return self if vary(graph.labels[split.validation]) else replace(self, metric=MACRO_F1)

    def state(self, target: LabelSets, y: np.ndarray, predictions: np.ndarray) -> LabelCounts:
        """Sites calibrate apart, so only the calibrated probabilities can be ranked together.

        A label that was not agreed is left out: no other site knows its name.
        """
        agreed = np.s_[:, : target.width]
        loss = len(y) * target.loss_of_predictions(predictions, y)
        return LabelCounts.of(
            y[agreed] > 0, target.calibrated(predictions)[agreed], target.decide(predictions)[agreed], loss
        )

    @property
    def blank(self) -> LabelCounts:
        return self.state(self.target, np.zeros((0, self.target.width)), np.zeros((0, self.target.width)))

    def _score(self, metric: Metric, state: LabelCounts) -> float | None:
        return metric.of_state(state, None) if isinstance(metric, RankingMetric) else _f1(state.decisions.numpy())

    def _other_scores(self, state: LabelCounts) -> dict[str, float | None]:
        return {"micro_f1": _f1(state.decisions.numpy().sum(0, keepdims=True))}

    def feedback(self, state: LabelCounts) -> dict[str, float | None]:
        return {"average_precision": self._score(AVERAGE_PRECISION, state)}

    def interval(self, state: LabelCounts) -> list[float] | None:
        """The counts do not say which labels go together, so each is resampled on its own."""
        if (value := self.score(state)) is None:
            return None
        random = np.random.default_rng(0)
        counts = "histogram" if isinstance(self.metric, RankingMetric) else "decisions"
        return from_spread(self.metric, value, [self.score(resampled(state, counts, random)) for _ in range(RESAMPLES)])

    @property
    def _prior(self) -> Tensor:
        return self.target.link(torch.zeros(self.target.width).double()).logit()

    def _losses_by_temperature(self, outputs: Tensor, y: np.ndarray) -> Tensor:
        return label_losses_by_temperature(outputs, self._prior, torch.as_tensor(y))

    def outputs_for(self, predictions: np.ndarray) -> Tensor:
        return (torch.tensor(predictions).logit(1e-6) - self._prior).float()

    def own_bias(self, train: Examples) -> np.ndarray:
        counts = torch.as_tensor(train.y[:, : self.target.width].sum(0))
        own = (counts + BORROWED * self._prior.sigmoid()) / (len(train) + BORROWED)
        return (own.logit() - self._prior).numpy()

    def can_judge(self, validation: Examples) -> bool:
        return len(validation) >= FEW and vary(validation.y)

    def pooled_rule(self, state: LabelCounts) -> Thresholds | None:
        """As `threshold_for_f1`, with each node at the middle of its bin."""
        if not state.nodes:
            return None
        nodes = state.histogram.numpy().sum(1)
        hits = (nodes * (BIN_ENDS[:-1] + BIN_ENDS[1:]) / 2).cumsum(1)
        return Thresholds(tuple((hits / (nodes.cumsum(1) + hits[:, -1:])).max(1).clip(LEAST_THRESHOLD).tolist()))

    def decided_at_site(self, validation: Examples, predictions: np.ndarray, pooled: Thresholds | None) -> LabelSets:
        if self.can_judge(validation):
            return self.target.decided(self.metric, validation.y, predictions)
        if pooled is None:
            return self.target
        return replace(self.target, rules=tuple(LabelRule(1.0, 0.0, threshold) for threshold in pooled.values))

    def doubts(self, validation: Examples) -> list[str]:
        doubts = []
        if unlearned := self.target.names[self.target.width :]:
            doubts.append(
                "No site has these labels on a training or a validation node, so they are never predicted, and the "
                f"pooled scores leave them out: {quote_list(unlearned, 10)}. Check their spelling and --split."
            )
        if not self.can_judge(validation):
            doubts.append(
                "Its validation labels are too few or too alike to calibrate on, so it takes the pooled thresholds."
            )
        return doubts
