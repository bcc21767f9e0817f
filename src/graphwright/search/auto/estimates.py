"""What a recipe would cost in the default search, corrected by how this machine has done so far."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple, Self

from graphwright.nn.architecture import Architecture, BoostingConfig, ModelConfig, RidgeConfig
from graphwright.nn.costs import (
    Shape,
    adjacency_bytes,
    epoch_seconds,
    hop_set_seconds,
    least_bytes,
    prediction_seconds,
)
from graphwright.runtime.context import RunContext
from graphwright.search.schedulers import FEWEST_LABELS, first_steps
from graphwright.search.trial import Recipe, Trial
from graphwright.training.batching import MOST_NODES, Batching
from graphwright.training.task import Task

_ROUNDS = 120  # that boosted trees usually take
_PREDICTION_SHARE = 0.06  # of the run's time, for each prediction by the ensemble
_FIRST_SPELL_SHARE = 0.2  # of the search's time, at most


def expected_steps(recipe: Recipe) -> int:
    if isinstance(recipe.architecture, Architecture):
        return 3 * first_steps(recipe)
    return _ROUNDS if isinstance(recipe.architecture, BoostingConfig) else 1


def steps_per_epoch(recipe: Recipe, shape: Shape) -> int:
    return Batching(recipe.training.batch, 0).steps(shape.labelled) if recipe.training.batch else 1


def step_seconds(recipe: Recipe, shape: Shape) -> float:
    """Return the estimated time of a step, with its share of validation."""
    config, batch = recipe.architecture, recipe.training.batch
    if not batch:
        return epoch_seconds(config, shape)
    if not config.layers:
        return 2 * epoch_seconds(config, shape._replace(labelled=batch))
    sample = shape._replace(
        nodes=MOST_NODES, edges=MOST_NODES, labelled=batch, context=min(shape.context, 10 * MOST_NODES)
    )
    return epoch_seconds(config, sample) + prediction_seconds(config, shape, 1) / steps_per_epoch(recipe, shape)


def at_first(shape: Shape) -> Shape:
    """Return the shape of a first spell, which may be on a sample of the labels."""
    return shape._replace(labelled=min(shape.labelled, 2 * FEWEST_LABELS))


class Size(NamedTuple):
    """What estimates need to know of a task."""

    shape: Shape
    folds: int = 1
    memory: float = math.inf
    hop_set_memory: float = 0.0

    @classmethod
    def of(cls, task: Task) -> Self:
        return cls(task.parts[0].shape, task.folds, task.memory, task.hop_set_memory)

    def holds(self, config: ModelConfig) -> bool:
        """Tell whether the memory suffices for a model."""
        more_hop_sets = max(0.0, adjacency_bytes(config, self.shape) - self.hop_set_memory)
        return least_bytes(config, at_first(self.shape)) + more_hop_sets <= self.memory


class Estimates:
    """Says whether a recipe fits in a search's time and memory.

    Attributes:
        for_prediction: The seconds in which the ensemble must predict every node.
    """

    def __init__(self, size: Size, context: RunContext) -> None:
        self._size, self._shape, self._folds = size, size.shape, size.folds
        self._deadline = context.deadline
        self._slowness: dict[type, float] = {}
        self.for_prediction = max(2.0, _PREDICTION_SHARE * (context.deadline.end - context.phases.origin))

    def measure(self, trials: Sequence[Trial]) -> None:
        """Correct the estimates for each kind of model. Without a time limit nothing may depend on the machine.

        A trial on a sample of the labels does not count, as its time goes to validation and to building shared tables.
        """
        ratios: dict[type, list[float]] = {kind: [1.0] for kind in (Architecture, BoostingConfig, RidgeConfig)}
        for trial in trials if self._deadline.is_limited else ():
            steps = trial.epochs * steps_per_epoch(trial.recipe, self._shape)
            if trial.labels is None and steps >= expected_steps(trial.recipe) / 6:
                expected = self._folds * steps * step_seconds(trial.recipe, self._shape)
                ratios[type(trial.architecture)].append(trial.seconds / expected)
        self._slowness = {kind: statistics.median_low(found) for kind, found in ratios.items()}

    def seconds_to_train(self, recipe: Recipe) -> float:
        steps = self._folds * expected_steps(recipe)
        return self._slowness.get(type(recipe.architecture), 1.0) * steps * step_seconds(recipe, at_first(self._shape))

    def seconds_to_predict(self, config: ModelConfig, rounds: int) -> float:
        slowness = self._slowness.get(Architecture, 1.0)
        return slowness * self._folds * prediction_seconds(config, self._shape, rounds)

    def seconds_to_prepare(self, config: ModelConfig) -> float:
        """Return the time to build what all models of this kind share."""
        return self._slowness.get(Architecture, 1.0) * hop_set_seconds(config, self._shape)

    def fits_in_memory(self, config: ModelConfig) -> bool:
        return self._size.holds(config)

    def fits(self, recipe: Recipe) -> bool:
        config, deadline = recipe.architecture, self._deadline
        first_spell = self.seconds_to_train(recipe) / (1 if isinstance(config, RidgeConfig) else 3)
        prediction = self.seconds_to_prepare(config) + self.seconds_to_predict(config, expected_steps(recipe))
        return (
            self.fits_in_memory(config)
            and first_spell <= min(deadline.remaining, max(1.0, _FIRST_SPELL_SHARE * (deadline.end - deadline.started)))
            and prediction <= self.for_prediction
        )
