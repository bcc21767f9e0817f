"""Tuning a fixed network's own settings together with its training."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from graphwright.runtime.context import RunContext
from graphwright.search import tpe
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.own_settings import JOINT_STEPS, OWN_SETTINGS, own_architecture, own_values
from graphwright.search.samplers import Suggestion
from graphwright.search.settings import FixedSettings
from graphwright.search.space import Choice, Point, Range, Space
from graphwright.search.study import Study
from graphwright.search.trial import RUNNING, Recipe, Trial
from graphwright.search.tuning import train_and_tune

_TRAINING: dict[str, Choice | Range] = {
    "learning_rate": Range(5e-3, 5e-2, log=True),
    "weight_decay": Range(1e-5, 5e-3, log=True),
    "width": Choice((32, 64, 128), ordered=True),
    "dropout": Choice((0.0, 0.2, 0.5, 0.7), ordered=True),
    "input_dropout": Choice((0.0, 0.3, 0.6), ordered=True),
}
_FIRST: Point = {"learning_rate": 0.05}  # features that sum to 1 are small, and often need it
_LAST: tuple[Point, ...] = ({"weight_decay": 5e-5}, {"input_dropout": 0.6}, {"dropout": 0.2})


@dataclass(frozen=True)
class OwnTuning:
    """A sweep changes one setting after another in the best network so far. TPE then varies them together.

    Attributes:
        free: The values that each may take, of the settings that are not about training and that no user has fixed.
    """

    name: str
    settings: FixedSettings
    start: Recipe
    free: Mapping[str, tuple[Any, ...]]

    @classmethod
    def of(cls, name: str, settings: FixedSettings, start: Recipe, meta_features: MetaFeatures) -> Self:
        free = {key: options for key, options in OWN_SETTINGS.get(name, {}).items() if getattr(settings, key) is None}
        if settings.direction == "auto" and meta_features.directed and start.architecture.layers:
            free["direction"] = ("undirected", "as-given")
        if settings.scaling == "auto" and meta_features.unscaled:
            free["scaling"] = ("unit-sum", "unit-length")
        return cls(name, settings, start, free)

    def run(self, study: Study, context: RunContext) -> None:
        train_and_tune(study, [self.start], 0, context)
        untuned, count = [trial for trial in study.trials if trial.stage == "training"], self.settings.trials
        with context.phases.timed("tuning"):
            if (done := len(study.run(_Sampler(self, untuned), count, context))) < count:
                context.shortened(f"the tuning to {done} of {count} trials")

    @property
    def space(self) -> Space:
        return Space({**{key: Choice(options) for key, options in self.free.items()}, **_TRAINING})

    @property
    def sweep(self) -> list[Point]:
        tuned = self.space.parameters
        joint = [{key: step[key] for key in step if key in tuned} for step in JOINT_STEPS.get(self.name, ())]
        single = [{key: value} for key, options in self.free.items() for value in options[1:]]
        return [_FIRST, *joint, *single, *_LAST]

    def recipe_of(self, point: Point) -> Recipe:
        settings, start = replace(self.settings, **point), self.start.architecture
        fields = {key: value for key, value in point.items() if key in vars(start)}
        fields["layers"] = own_architecture(self.name, replace(settings, scaling="as-given")).layers
        return Recipe(replace(start, **fields), settings.training)

    def point_of(self, recipe: Recipe) -> Point:
        config: Any = recipe.architecture
        values = {**vars(recipe.training), **vars(config), **own_values(config)}
        return {key: values[key] for key in self.space.parameters}


@dataclass(frozen=True)
class _Sampler:
    tuning: OwnTuning
    untuned: Sequence[Trial]
    stages = ("tuning",)

    def suggest(self, trials: Sequence[Trial], seed: int) -> Suggestion:
        tuning, space = self.tuning, self.tuning.space
        known = [trial for trial in (*self.untuned, *trials) if trial.status != RUNNING]
        if len(trials) < len(tuning.sweep):
            best = max(known, key=lambda trial: trial.merit).recipe if known else tuning.start
            return Suggestion("tuning", tuning.recipe_of({**tuning.point_of(best), **tuning.sweep[len(trials)]}))
        points = [space.nearest(tuning.point_of(trial.recipe)) for trial in known]  # a user's start may lie outside
        point = tpe.suggest(space, points, [trial.merit for trial in known], random.Random(seed))
        return Suggestion("tuning", tuning.recipe_of(point))
