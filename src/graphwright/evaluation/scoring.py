"""Final scoring: the only code that meets test labels."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from graphwright.evaluation.result import ClassDetails, Details, Gain, LabelDetails, NumberDetails, Result, ScoresByPart
from graphwright.graph.example_rows import ExampleRows
from graphwright.graph.examples import Examples
from graphwright.graph.splits import Split
from graphwright.models.ensemble import Model
from graphwright.models.pipeline import Predicted
from graphwright.targets import class_details
from graphwright.targets.classes import Classes
from graphwright.targets.intervals import Z, bootstrap_samples
from graphwright.targets.label_details import per_label
from graphwright.targets.label_sets import LabelSets
from graphwright.targets.metrics import Metric
from graphwright.targets.numbers import Numbers
from graphwright.targets.target import Target


@dataclass(frozen=True)
class Evaluation:
    """Every example of a graph, with the split and the metric by which models are scored on them."""

    examples: Examples
    split: Split
    metric: Metric
    timed: ExampleRows | None = None  # the same examples, if they have times

    @property
    def scored(self) -> Examples:
        """The test examples or, without any, those for validation."""
        return self.examples.take(self.split.held_out[self.split.scored_part])

    def scores(self, predicted: Predicted[Model]) -> ScoresByPart:
        parts = {name: self.examples.take(index) for name, index in self.split.held_out.items()}
        target = predicted.model.target
        return {name: target.scores(part.y, predicted.values[part.nodes]) for name, part in parts.items()}

    def baseline_scores(self, target: Target) -> ScoresByPart:
        """Return the scores of the best constant answer."""
        scores = {}
        for name, index in self.split.held_out.items():
            constant, predictions = target.baseline(self.examples.take(self.split.train), len(index))
            scores[name] = constant.scores(self.examples.y[index], predictions)
        return scores

    def result(self, predicted: Predicted[Model], method: str, architecture: str) -> Result:
        """Return a model's scores, as the start of a run's result."""
        target, split = predicted.model.target, self.split
        held_out = {name: len(index) for name, index in split.held_out.items()}
        return Result(
            method=method,
            metric=self.metric.name,
            scores=self.scores(predicted),
            nodes={"all": len(self.examples), "train": len(split.train), **held_out},
            task=target.task,
            positive_class=target.positive_name if isinstance(target, Classes) else None,
            threshold=target.decision.threshold if isinstance(target, Classes) else None,
            details=self._details(predicted) if len(self.scored) else None,
            architecture=architecture,
            periods=self.timed
            and {name: self.period(x) for name, x in {"train": split.train, **split.held_out}.items() if len(x)},
        )

    def period(self, index: np.ndarray) -> list[str]:
        """Return the first and the last time of some examples, as the user wrote them."""
        assert self.timed is not None and self.timed.written is not None
        times = self.timed.times[index]
        return [str(self.timed.written[index[place]]) for place in (times.argmin(), times.argmax())]

    def _details(self, predicted: Predicted[Model]) -> Details:
        target, train = predicted.model.target, self.examples.take(self.split.train)
        y, predictions = self.scored.y, predicted.values[self.scored.nodes]
        on, interval = self.split.scored_part, target.interval(self.metric, y, predictions)
        if isinstance(target, Numbers):
            lower, upper = target.bounds(predictions)
            return NumberDetails(
                on, interval, float(target.covers(y, predictions).mean()), float((upper - lower).mean())
            )
        if isinstance(target, LabelSets):
            return LabelDetails(on, interval, per_label(target, y, predictions))
        assert isinstance(target, Classes)
        return ClassDetails(
            on,
            interval,
            majority_accuracy=class_details.majority_accuracy(train, y),
            per_class=class_details.per_class(target, y, predictions),
            top_ranked=class_details.top_ranked(target, train, y, predictions),
        )

    def gain(self, first: Predicted[Model], second: Predicted[Model]) -> Gain | None:
        """Compare two models on the same examples, by a paired bootstrap."""
        metric, scored = self.metric, self.scored

        def difference(examples: Examples) -> float | None:
            one, other = (x.model.target.score(metric, examples.y, x.values[examples.nodes]) for x in (first, second))
            return None if one is None or other is None else one - other

        if (value := difference(scored)) is None:
            return None
        samples, scale = bootstrap_samples(len(scored), first.model.target.n_labels)
        resampled = [difference(scored.take(index)) for index in samples]
        spread = Z * float(np.std([x for x in resampled if x is not None])) * scale
        # Resampling a few nodes shows too little. The two terms add as they do in Wilson's interval.
        half = math.hypot(spread, first.model.target.unseen_difference(metric, scored.y))
        verdict: Literal["better", "tie", "worse"] = "better" if metric.signed(value) > 0 else "worse"
        widest = metric.bounds[1] - metric.bounds[0]
        interval = [max(-widest, value - half), min(widest, value + half)]
        return Gain(value, interval, "tie" if abs(value) <= half else verdict)
