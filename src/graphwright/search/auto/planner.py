"""Which trial to run next: the portfolio in order, a supernet's proposal, then variations of the leaders."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from graphwright.nn.architecture import BoostingConfig, ModelConfig
from graphwright.nn.costs import adjacency_bytes, hop_set_seconds, least_bytes, prediction_seconds
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.context import RunContext
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.auto.portfolio import (
    SUPERNET,
    expected_steps,
    portfolio,
    step_seconds,
    steps_per_epoch,
    supernet_template,
)
from graphwright.search.auto.refinement import Refiner
from graphwright.search.auto.space import OPERATORS
from graphwright.search.jobs import Job, Recipe, Trial
from graphwright.search.one_path import STEPS_PER_OPERATOR
from graphwright.search.settings import AutoSettings

_PORTFOLIO_SHARE = 0.75  # of the time, after which the rest of it gives way to refinement
_TRIAL_SHARE = 0.7  # of the time that is left, for any one trial
_PREDICTION_SHARE = 0.06  # of the time, for each prediction by the ensemble
_LEAST_SHARE_OF_STEPS = 0.3  # of those it is expected to need, for a trial to be worth starting
_ATTEMPTS = 6  # at a variation that the time allows


class Planner:
    """Chooses the default search's next job, among those that fit the time and the memory."""

    def __init__(
        self, meta_features: MetaFeatures, settings: AutoSettings, seed: int, memory: float, context: RunContext
    ) -> None:
        self._meta_features, self._shape = meta_features, meta_features.shape
        self._settings, self._seed = settings, seed
        self._memory, self._deadline = memory, context.deadline
        self._refiner = Refiner(meta_features, settings.labels)
        entries = portfolio(meta_features, settings.labels)
        entries = [x for x in entries if settings.trees or not isinstance(x.recipe.architecture, BoostingConfig)]
        self._portfolio = entries[:1] if settings.search == "random" else entries
        self._slowness = 1.0
        self.for_prediction = max(2.0, _PREDICTION_SHARE * (context.deadline.end - context.phases.origin))

    def _measure(self, trials: Sequence[Trial]) -> None:
        """Correct the estimates by how this machine does. Without a time limit nothing may depend on that."""
        ratios = [1.0]
        for trial in trials if self._deadline.is_limited else ():
            recipe = Recipe(trial.architecture, trial.training)
            if (steps := trial.epochs * steps_per_epoch(recipe, self._shape)) >= 10 and trial.stage != SUPERNET:
                ratios.append(trial.seconds / steps / step_seconds(recipe, self._shape))
        self._slowness = statistics.median_low(ratios)

    def seconds_to_predict(self, config: ModelConfig, rounds: int) -> float:
        return self._slowness * (prediction_seconds(config, self._shape, rounds) + hop_set_seconds(config, self._shape))

    def _seconds(self, recipe: Recipe) -> float:
        return self._slowness * step_seconds(recipe, self._shape) * expected_steps(recipe)

    def _fits(self, recipe: Recipe, seconds: float) -> bool:
        config = recipe.architecture
        return (
            least_bytes(config, self._shape) + adjacency_bytes(config, self._shape) <= self._memory
            and _LEAST_SHARE_OF_STEPS * self._seconds(recipe) <= seconds
            and self.seconds_to_predict(config, expected_steps(recipe)) <= self.for_prediction
        )

    def next(self, number: int, trials: Sequence[Trial], begun: set[str | None], remaining: float) -> Job | None:
        """Return the next job, or None if there is none for now.

        Args:
            trials: Those that it may learn from.
            begun: The families that have a trial, finished or not.
        """
        self._measure(trials)
        seed = derive_seed(self._seed, "auto", number)
        seconds = min(remaining, max(_TRIAL_SHARE * remaining, 3.0))
        scored = [trial for trial in trials if trial.validation_score]

        def job(stage: str, origin: str, recipe: Recipe, limit: float = seconds) -> Job:
            if self._shape.edges and not recipe.architecture.reads_graph:
                limit = min(limit, max(3.0, remaining / 4))
            threshold = self._prune_threshold(scored, recipe)
            return Job(stage, number, recipe, seed, origin, limit if limit < math.inf else None, threshold)

        if not begun:  # a model soon, whatever the time
            first = self._portfolio[0]
            return replace(job("portfolio", first.name, first.recipe, max(1.5, seconds / 8)), warm_up=True)
        if self._deadline.used < _PORTFOLIO_SHARE or not scored or self._settings.search == "none":
            for entry in self._portfolio:
                if entry.name not in begun and self._fits(entry.recipe, seconds):
                    return job("portfolio", entry.name, entry.recipe)
        if self._settings.search == "none" or not scored:
            return None
        if self._settings.supernet and self._settings.search == "tpe" and SUPERNET not in begun:
            recipe = supernet_template(self._meta_features)
            cost = self._seconds(recipe) * (1 + 1.5 * STEPS_PER_OPERATOR * len(OPERATORS) / expected_steps(recipe))
            if self._shape.edges and cost < remaining / 3 and self._fits(recipe, seconds):
                return replace(job(SUPERNET, SUPERNET, recipe), operators=OPERATORS)
        for attempt in range(_ATTEMPTS):
            draw = derive_seed(seed, attempt)
            at_random = self._settings.search == "random"
            origin, recipe = self._refiner.draw(draw) if at_random else self._refiner.vary(scored, draw)
            if self._fits(recipe, seconds):
                return job("random" if at_random else "refinement", origin, recipe)
        return None

    def _prune_threshold(self, trials: Sequence[Trial], recipe: Recipe) -> float:
        """Return the loss above which a trial is weak. One without the graph competes with its like."""
        rivals = [x.loss for x in trials if recipe.architecture.reads_graph or not x.architecture.reads_graph]
        if not self._settings.prune or len(rivals) < 4:
            return math.inf
        return 1.1 * statistics.median(sorted(rivals)[:9])
