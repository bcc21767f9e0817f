"""Tuning over the default search's space, with its training, its scheduler and its surrogate."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from graphwright.nn.architecture import Architecture
from graphwright.runtime.context import RunContext
from graphwright.search.auto.estimates import Estimates, Size
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.auto.portfolio import SLIM, STABLE, STRICT_DECAY, network, schedule
from graphwright.search.auto.refinement import Refiner
from graphwright.search.auto.space import changed, free_names, point_of, spaces
from graphwright.search.samplers import Suggestion
from graphwright.search.schedulers import SuccessiveHalving
from graphwright.search.settings import Settings, SpaceSettings
from graphwright.search.space import Choice, Point, Space
from graphwright.search.study import Study
from graphwright.search.trial import Recipe, Trial
from graphwright.search.tuning import recheck
from graphwright.training.config import TrainConfig
from graphwright.training.task import Task

MOST_KEPT = 20  # trials, so that the paused ones can go on
_SWEEP_SHARE = 0.6  # of the time, after which the rest of the sweep gives way to the surrogate
_ATTEMPTS = 6  # at a variation that the time allows
_FEW_LABELS = 1000  # for training. Deep networks then win only by luck, and so may any trial's seed
_DEPTHS = (1, 2, 3, 4, 6, 8, 12)
_BEFORE_RECHECK = 0.85  # of the time
_USUAL = ("learning_rate", "weight_decay", "dropout", "input_dropout", "width", "scaling", "activation", "hidden_layer")


@dataclass(frozen=True)
class WideTuning:
    """Tunes a network's training, its size and what surrounds its operators. It keeps to what the settings fix."""

    task: Task
    meta_features: MetaFeatures
    settings: Settings

    def recipe(self, architecture: Architecture) -> Recipe:
        """Return the recipe with the settings' own rates."""
        rates = self.settings.learning_rate, self.settings.weight_decay
        return Recipe(architecture, self._limited(schedule(architecture, self.task.shape, *rates)))

    def run(
        self,
        study: Study,
        starts: Sequence[Architecture],
        context: RunContext,
        operators: Sequence[str] = (),
        seeds: int = 3,
    ) -> None:
        """Train the ``starts``, and vary the best.

        Args:
            operators: Those that a layer may change to, the most promising first.
            seeds: With which the leaders are compared at the end, if the labels are few.
        """
        rechecks = seeds > 1 and self._has_few_labels
        tuning = context.share(_BEFORE_RECHECK if rechecks else 1.0)
        space, estimates = self._space(starts[0], operators), Estimates(Size.of(self.task), tuning)
        refiner = Refiner(self.meta_features, {Architecture: space}, estimates, self.changed)
        sweep = self._sweep(space, starts[0], operators)
        sampler = _Sampler(self, [*map(self.recipe, starts)], sweep, refiner, estimates, tuning)
        scheduler = SuccessiveHalving(tuning.deadline.remaining, len(self.task.train))
        with context.phases.timed("tuning"):
            trials = study.run(sampler, len(starts) + self.settings.trials, tuning, scheduler)
            if rechecks:
                _, ranked = recheck(study, trials, seeds, context)
                study.settle_on(ranked)
        done = sum(trial.stage == "tuning" for trial in trials)
        if done < self.settings.trials and (context.deadline.is_limited or context.deadline.interrupted):
            context.shortened(f"the tuning to {done} of {self.settings.trials} trials")

    @property
    def _has_few_labels(self) -> bool:
        return len(self.task.train) < _FEW_LABELS

    @property
    def _most_layers(self) -> int:
        return self.settings.layers or (4 if self._has_few_labels else _DEPTHS[-1])

    def changed(self, recipe: Recipe, changes: Point) -> Recipe:
        recipe = changed(recipe, changes, self.meta_features)
        return Recipe(recipe.architecture, self._limited(recipe.training))

    def _limited(self, training: TrainConfig) -> TrainConfig:
        limits = {name: min(getattr(training, name), getattr(self.settings, name)) for name in ("epochs", "patience")}
        return replace(training, **limits, batch=self.settings.batch or training.batch)

    def _space(self, start: Architecture, operators: Sequence[str]) -> Space:
        settings = self.settings
        parameters = dict(spaces(self.meta_features, labels=False)[Architecture].parameters)
        is_search = isinstance(settings, SpaceSettings)
        is_fixed = {
            **dict.fromkeys(("operator", "aggregates", "weighted", "relations", "positions", "tables"), True),
            "own_state": not is_search,
            "hops": not isinstance(settings, SpaceSettings) or settings.hops < 3,
            "depth": not start.layers or (settings.layers is not None and not is_search),
            "scaling": settings.scaling != "auto",
            "direction": settings.direction != "auto",
        }
        parameters["depth"] = Choice(tuple(x for x in _DEPTHS if x <= self._most_layers), ordered=True)
        parameters = {name: values for name, values in parameters.items() if not is_fixed.get(name)}
        if operators:
            places = [f"layer_{k}" for k in range(1, min(3, self._most_layers) + 1)]
            parameters |= dict.fromkeys(("operator", *places), Choice(tuple(sorted(operators))))
        free = parameters if start.layers else free_names(Space(parameters), start)
        return Space({name: parameters[name] for name in free})

    def _sweep(self, space: Space, start: Architecture, operators: Sequence[str]) -> dict[str, Point]:
        """Return changes that often pay, by name. Each is made in turn to the best recipe so far."""
        meta_features = self.meta_features
        usual = point_of(network(meta_features, "sage"), meta_features)
        found = {f"layer_{k}": layer.operator for k, layer in enumerate(start.layers, 1)}
        shallow = {"depth": 1, "residual": False, "norm": "none"}
        sweep: dict[str, Point] = {
            "usual": {name: usual[name] for name in _USUAL},
            "one layer": shallow,
            "as given": {"scaling": "as-given", "width": 32, "direction": "apart", "degrees": True},
            "two layers": {**found, "depth": 2, "hops": "growing"},
            "two near layers": {**found, "depth": 2, "hops": "near"},
            "deep": {**SLIM, **STABLE, "depth": 8, "hops": "near", "join": "last", "weight_decay": 0.01},
        }
        if meta_features.sparse_and_wide:
            sweep["strict"] = {"scaling": "as-given", "weight_decay": STRICT_DECAY}
        if "gcn" in operators:  # which is quick, and trains well at any depth (Luo et al. 2024)
            sweep["deep"] = {**sweep["deep"], "operator": "gcn"}
        sweep = {name: x for name, x in sweep.items() if x.get("depth", 1) <= self._most_layers}
        sweep = {name: {key: x[key] for key in x if key in space.parameters} for name, x in sweep.items()}
        return sweep | {name: {"operator": name} for name in operators}


@dataclass(frozen=True)
class _Sampler:
    """The given recipes, then the sweep, then variations of the leaders."""

    tuning: WideTuning
    starts: Sequence[Recipe]
    sweep: Mapping[str, Point]
    refiner: Refiner
    estimates: Estimates
    context: RunContext
    stages = ("training", "tuning")

    def suggest(self, trials: Sequence[Trial], seed: int) -> Suggestion | None:
        if len(trials) < len(self.starts):
            return Suggestion("training", self.starts[len(trials)], "start")
        self.estimates.measure(trials)
        scored = [trial for trial in trials if trial.validation_score]
        leader = min(scored or trials, key=lambda trial: trial.loss).recipe
        begun, tried = {trial.origin for trial in trials}, {trial.recipe for trial in trials}
        for name, changes in self.sweep.items() if self.context.deadline.used < _SWEEP_SHARE else ():
            recipe = self.tuning.changed(leader, changes)
            if name not in begun and recipe not in tried and self.estimates.fits(recipe):
                return Suggestion("tuning", recipe, name)
        chance = random.Random(seed)
        for _ in range(_ATTEMPTS if scored else 0):
            if found := self.refiner.vary(trials, chance):
                return found._replace(stage="tuning")
        return None
