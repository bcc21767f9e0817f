"""A target across the sites of a federation: agreeing on it, and scoring from the sites' counts."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from graphwright.base.errors import InputError
from graphwright.base.wording import quote_list
from graphwright.graph.examples import Examples
from graphwright.graph.graph import Graph
from graphwright.graph.labels import lookalikes, natural_order
from graphwright.graph.splits import Split
from graphwright.tables.options import TaskName
from graphwright.targets.calibration import inverse_temperature_at
from graphwright.targets.metric_state import MetricState
from graphwright.targets.metrics import METRICS_OF_TASKS, Metric, MetricName, ValidationScore
from graphwright.targets.target import Target
from graphwright.targets.transform import Moments

FEWEST_TO_JUDGE = 10
BORROWED = 4  # labels of the federation's mix, that are counted with a site's own
_WORST = -1e100  # below any signed score of real predictions

T = TypeVar("T", bound=Target)


class LabelSummary(NamedTuple):
    """What a site tells of its training and validation labels."""

    task: TaskName
    nodes: int
    counts: dict[str, int]  # of each class or label that occurs
    moments: tuple[Moments, ...] = ()  # of numbers: those for training, and those for validation


@dataclass(frozen=True)
class PooledScorer(ABC, Generic[T]):
    """A federation's target and metric, which make and score its kind of `MetricState`."""

    NOTHING_TO_LEARN: ClassVar[str]

    target: T
    metric: Metric

    @classmethod
    @abstractmethod
    def summarise(cls, graph: Graph, split: Split) -> LabelSummary:
        """Return a site's part in the agreement."""

    @classmethod
    @abstractmethod
    def agree(cls, sites: Sequence[LabelSummary], asked: MetricName | None) -> Self:
        """Return what all sites use, or refuse labels from which nothing can be learned."""

    @property
    def terms(self) -> Any:
        """The target as a record, which can travel to the sites."""
        return self.target

    @property
    @abstractmethod
    def in_words(self) -> str:
        """What the sites have agreed on."""

    def covering(self, graph: Graph) -> Self:
        return replace(self, target=self.target.covering(graph))

    @abstractmethod
    def label_skew(self, sites: Sequence[LabelSummary]) -> float:
        """Return the share of labels that would have to change for every site to have the federation's mix."""

    @abstractmethod
    def at_one_site(self, graph: Graph, split: Split) -> Self | None:
        """Return the target and metric of a site's own search, or None if its labels allow none."""

    @abstractmethod
    def state(self, target: T, y: np.ndarray, predictions: np.ndarray) -> MetricState:
        """Return what a site sends of some examples. ``target`` is the agreed one, with a model's own rule."""

    @property
    @abstractmethod
    def blank(self) -> MetricState:
        """The state of no examples."""

    @abstractmethod
    def _score(self, metric: Metric, state: Any) -> float | None:
        """Return one metric, or None where the nodes do not define it."""

    @abstractmethod
    def _other_scores(self, state: Any) -> dict[str, float | None]:
        """As the target's."""

    @abstractmethod
    def feedback(self, state: Any) -> dict[str, float | None]:
        """As the target's."""

    @abstractmethod
    def interval(self, state: Any) -> list[float] | None:
        """As the target's."""

    def score(self, state: MetricState) -> float | None:
        return self._score(self.metric, state)

    def signed_score(self, state: MetricState) -> float | None:
        score = self.score(state)
        return None if score is None else self.metric.signed(score)

    def validation_score(self, state: MetricState) -> ValidationScore:
        loss = state.loss / max(1, state.nodes)
        score = ValidationScore.of(self.metric, self.score(state), loss)
        return finite(score) if state.nodes or math.isfinite(score.score) else score._replace(score=_WORST)

    def scores(self, state: MetricState) -> dict[str, float] | None:
        scores: dict[str, float | None] = {x.name: self._score(x, state) for x in METRICS_OF_TASKS[self.target.task]}
        return {name: x for name, x in (scores | self._other_scores(state)).items() if x is not None} or None

    def calibration_losses(self, outputs: Tensor, y: np.ndarray) -> Tensor | None:
        """Return a site's mean loss at each temperature, or None if it has no examples or the network has diverged."""
        losses = self._losses_by_temperature(outputs, y) if len(y) and outputs.isfinite().all() else None
        return losses if losses is not None and losses.isfinite().all() else None

    @abstractmethod
    def _losses_by_temperature(self, outputs: Tensor, y: np.ndarray) -> Tensor | None:
        """Return None where outputs have no temperature."""

    @abstractmethod
    def outputs_for(self, predictions: np.ndarray) -> Tensor:
        """Return the outputs of a network that predicts these."""

    def own_bias(self, train: Examples) -> np.ndarray:
        """Return what Bayes' rule adds to a network's outputs, from the federation's mix of labels to a site's."""
        return np.zeros(self.target.width)

    @abstractmethod
    def can_judge(self, validation: Examples) -> bool:
        """Say whether a site's labels can carry a choice."""

    @property
    def shares_a_rule(self) -> bool:
        """Whether a site with few validation labels takes the `pooled_rule`."""
        return True

    @abstractmethod
    def pooled_rule(self, state: Any) -> Any:
        """Return the rule for the answers that suits these nodes, or None if they cannot tell."""

    @abstractmethod
    def decided_at_site(self, validation: Examples, predictions: np.ndarray, pooled: Any) -> T:
        """Return a site's target with its own rule or, if it has too few labels to choose one, the federation's."""

    def doubts(self, validation: Examples) -> list[str]:
        """Return sentences on what a site's model lacks."""
        return []


def finite(score: ValidationScore) -> ValidationScore:
    """Return a result that a record can hold. Where an unbounded score is undefined, the loss stands for it."""
    negative_loss = score.negative_loss if math.isfinite(score.negative_loss) else _WORST
    return ValidationScore(score.score if math.isfinite(score.score) else negative_loss, negative_loss)


def pooled_calibration(states: Sequence[MetricState], losses: Sequence[Tensor | None]) -> tuple[float, float | None]:
    """Return the inverse temperature that suits all sites' examples together, and their mean loss with it."""
    given = [(state.nodes, own) for state, own in zip(states, losses, strict=True) if own is not None and state.nodes]
    if not given or len(given) < sum(state.nodes > 0 for state in states):
        return 1.0, None
    mean = torch.stack([nodes * own for nodes, own in given]).sum(0) / sum(nodes for nodes, _ in given)
    return inverse_temperature_at(int(mean.argmin())), float(mean.min())


def vary(labels: np.ndarray) -> bool:
    """Say whether any two of these numbers, or of these sets, differ."""
    return bool((labels != labels[:1]).any())


def totals_by_name(sites: Sequence[LabelSummary], noun: str) -> dict[str, int]:
    """Return the sites' counts together, in the order of the names. ``noun`` says what a name stands for."""
    totals = sum((Counter(site.counts) for site in sites), Counter[str]())
    names = natural_order(totals)
    for spellings in lookalikes(names):
        if not any(site.counts.keys() >= set(spellings) for site in sites):
            raise InputError(
                f"the sites spell one {noun} in different ways: {quote_list(spellings)}.\nSpell it alike at all."
            )
    return {name: totals[name] for name in names}


def notes_on_spelling(names: Iterable[str]) -> list[str]:
    """Warn of names that look alike, where sums hide whether one site has both or two sites spell one differently."""
    if not (groups := lookalikes(natural_order(set(names)))):
        return []
    listed = quote_list((name for group in groups for name in group), 20)
    return [f"These labels count as different: {listed}. If some mean the same, spell them alike at all sites."]


def skew_of_counts(sites: Sequence[Mapping[str, int]], names: Sequence[str]) -> float:
    counts = np.array([[site.get(name, 0) for name in names] for site in sites])
    even = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    return float(np.abs(counts - even).sum() / (2 * counts.sum()))
