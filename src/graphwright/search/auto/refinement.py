"""Variations of the leading trials, with TPE choosing the values that change."""

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import optuna
from optuna.distributions import BaseDistribution

from graphwright.nn.architecture import BoostingConfig
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.auto.portfolio import network
from graphwright.search.auto.space import OF_LAYERS, OF_THE_GRAPH, boosting_space, changed, choices_of, network_space
from graphwright.search.jobs import Recipe, Trial
from graphwright.search.tuning import quiet_study

_FALL = 0.7  # each family of trials is refined this much less often than the one ranked above it
_WITHOUT_GRAPH = 0.1  # the least share of refinements that go to the baseline, so that it is a fair one
_OFTEN = {"weight_decay": 5, "learning_rate": 3, "dropout": 3, "input_dropout": 3, "scaling": 2, "width": 2}


def _within(space: Mapping[str, BaseDistribution], choices: Mapping[str, Any]) -> dict[str, Any]:
    inside = {}
    for name in filter(choices.__contains__, space):
        with suppress(ValueError):
            optuna.trial.create_trial(params={name: choices[name]}, distributions={name: space[name]}, value=0.0)
            inside[name] = choices[name]
    return inside


class Refiner:
    """A family is a member of the portfolio with all that descend from it. Its best trial is what gets varied."""

    def __init__(self, meta_features: MetaFeatures, labels: bool) -> None:
        self._meta_features = meta_features
        self._spaces = {False: network_space(meta_features, labels), True: boosting_space(meta_features, labels)}
        self._forget()

    def _forget(self) -> None:
        self._told = 0
        self._studies = {trees: quiet_study("minimize") for trees in self._spaces}

    def _learn(self, trials: Sequence[Trial]) -> None:
        if len(trials) < self._told:
            self._forget()
        for trial in trials[self._told :]:
            trees = isinstance(trial.architecture, BoostingConfig)
            space = self._spaces[trees]
            choices = _within(space, choices_of(Recipe(trial.architecture, trial.training), self._meta_features))
            spaces = {name: space[name] for name in choices}
            self._studies[trees].add_trial(
                optuna.trial.create_trial(params=choices, distributions=spaces, value=min(trial.loss, 100.0))
            )
        self._told = len(trials)

    def _ask(self, trees: bool, names: Sequence[str], sampler: optuna.samplers.BaseSampler) -> dict[str, Any]:
        study = self._studies[trees]
        study.sampler = sampler
        asked = study.ask({name: self._spaces[trees][name] for name in names})
        study.tell(asked, state=optuna.trial.TrialState.FAIL)  # `_learn` adds it whole, once it has run
        return asked.params

    def vary(self, trials: Sequence[Trial], seed: int) -> tuple[str, Recipe]:
        """Return a family's name and a new recipe. ``trials`` are the first few of one growing list."""
        self._learn(trials)
        chance = random.Random(seed)
        leaders: dict[str, Trial] = {}
        for trial in sorted(trials, key=lambda trial: trial.loss):
            leaders.setdefault(trial.origin or "", trial)
        alone = [name for name, trial in leaders.items() if not trial.architecture.reads_graph]
        among = alone if alone and chance.random() < _WITHOUT_GRAPH else list(leaders)
        (family,) = chance.choices(among, [_FALL**rank for rank in range(len(among))])
        leader = leaders[family]

        config = leader.architecture
        trees = isinstance(config, BoostingConfig)
        fixed = set() if config.reads_graph else OF_THE_GRAPH
        fixed = fixed | ({"aggregates"} if config.layers else OF_LAYERS)
        free = [name for name in self._spaces[trees] if name not in fixed]
        drawn = chance.choices(free, [_OFTEN.get(name, 1) for name in free], k=chance.randint(2, 5))
        names = list(dict.fromkeys(drawn))
        # Few candidates for each value: with more, TPE keeps returning to the commonest of the good ones.
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=5, n_ei_candidates=3)
        return family, changed(Recipe(config, leader.training), self._ask(trees, names, sampler), self._meta_features)

    def draw(self, seed: int) -> tuple[str, Recipe]:
        """Return any network of the space: the baseline of random search."""
        choices = self._ask(False, list(self._spaces[False]), optuna.samplers.RandomSampler(seed))
        return f"random {seed:08x}", changed(network(self._meta_features, "mlp"), choices, self._meta_features)
