"""Tuning a selected architecture from scratch, over the space of Auto-HeG's Appendix A.5."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import optuna

from graphwright.nn.architecture import Architecture
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.context import RunContext
from graphwright.search.jobs import Recipe
from graphwright.search.trials import Trials
from graphwright.targets.metrics import ValidationScore
from graphwright.training.loop import TrainConfig

_STAGE = "tuning"
_LEADERS = 5
_SPACE: dict[str, optuna.distributions.BaseDistribution] = {
    "width": optuna.distributions.CategoricalDistribution([16, 32, 64, 128, 256]),
    "learning_rate": optuna.distributions.FloatDistribution(1e-3, 1e-2),
    "weight_decay": optuna.distributions.FloatDistribution(1e-5, 1e-3),
    "optimiser": optuna.distributions.CategoricalDistribution(["adagrad", "adam"]),
    "dropout": optuna.distributions.FloatDistribution(0.0, 0.6, step=0.1),
    "activation": optuna.distributions.CategoricalDistribution(["elu", "relu", "leaky_relu"]),
    # Beyond the paper. Without these two, a map of the own state lets a network memorise its training nodes' words.
    "input_dropout": optuna.distributions.CategoricalDistribution([0.0, 0.3, 0.6]),
    "hidden_layer": optuna.distributions.CategoricalDistribution([False, True]),
}


def _apply(choice: dict[str, Any], architecture: Architecture, training: TrainConfig) -> Recipe:
    activation = choice["activation"]
    layers = [x if x.activation == "linear" else replace(x, activation=activation) for x in architecture.layers]
    architecture = replace(
        architecture,
        layers=tuple(layers),
        output_activation=activation if architecture.output_activation and choice["hidden_layer"] else None,
        input_dropout=choice["input_dropout"],
        width=choice["width"],
        dropout=round(choice["dropout"], 1),
    )
    training = replace(training, **{name: choice[name] for name in ("learning_rate", "weight_decay", "optimiser")})
    return Recipe(architecture, training)


def quiet_study(
    direction: Literal["minimize", "maximize"], sampler: optuna.samplers.BaseSampler | None = None
) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction=direction, sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    return study


def _tune(trials: Trials, architecture: Architecture, training: TrainConfig, count: int, context: RunContext) -> None:
    """Run ``count`` trials that TPE proposes, or as many as the time allows."""
    study = quiet_study("maximize", optuna.samplers.TPESampler(seed=derive_seed(trials.seed)))
    for number in range(count):
        if context.deadline.expired:
            context.shortened(f"the tuning to {number} of {count} trials")
            return
        asked = study.ask(_SPACE)
        recipe = _apply(asked.params, architecture, training)
        trial = trials.run(_STAGE, number, count, recipe.architecture, recipe.training, context)
        # A diverged trial counts as the worst, so that TPE steers away from it. The loss only breaks ties.
        score, negative_loss = trial.validation_score or ValidationScore.diverged(trials.task.metric)
        study.tell(asked, score + 1e-6 * max(negative_loss, -100))


def train_and_tune(
    trials: Trials,
    architectures: list[Architecture],
    training: TrainConfig,
    count: int,
    context: RunContext,
    seeds: int = 1,
) -> None:
    """Train each architecture from scratch and the leaders with ``seeds`` seeds, then tune the best on average."""
    scores: dict[Architecture, list[ValidationScore]] = defaultdict(list)
    plan = list(architectures)
    total = len(architectures) + min(_LEADERS, len(architectures)) * (seeds - 1)

    def ranked(among: Iterable[Architecture]) -> list[Architecture]:
        return sorted(among, key=lambda architecture: tuple(np.mean(scores[architecture], axis=0)), reverse=True)

    with context.phases.timed("training"):
        comparing = context.share(0.5 if count else 1.0)
        for number in range(total):
            if number and comparing.deadline.expired:
                context.shortened(f"the comparison of architectures to {number} of {total} trainings")
                break
            if number == len(architectures):
                plan += ranked(scores)[:_LEADERS] * (seeds - 1)
            share = comparing if number else context.at_least_briefly()
            trial = trials.run("training", number, total, plan[number], training, share)
            scores[plan[number]].append(trial.validation_score or ValidationScore.diverged(trials.task.metric))
            if trial.status == "cut short":
                context.shortened("the training")
    if count:
        with context.phases.timed("tuning"):
            _tune(trials, ranked(plan[len(architectures) :] or scores)[0], training, count, context)
