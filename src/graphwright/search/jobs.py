"""One training, as a value that can be sent to another process, and the record of how it went."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from torch import Tensor

from graphwright.base.records import record, stored_as
from graphwright.models.pipeline import EnsembleMember, predictor_with
from graphwright.nn.architecture import BoostingConfig, ModelConfig
from graphwright.nn.costs import least_bytes, training_bytes
from graphwright.nn.network import Network
from graphwright.runtime.context import RunContext
from graphwright.search.one_path import one_path_search
from graphwright.targets.calibration import best_inverse_temperature
from graphwright.training.loop import TrainConfig, train
from graphwright.training.task import Labelled, Task, ValidationScore
from graphwright.training.trees import boost

FAILED = "failed: "  # how the status of a trial that raised begins


@record
class Recipe:
    """What ``architecture.json`` holds: enough to train the same model on another graph."""

    architecture: ModelConfig
    training: TrainConfig = TrainConfig()


@record
class Trial:
    stage: str  # what proposed it
    number: int
    architecture: ModelConfig
    training: TrainConfig
    status: str
    validation_score: Annotated[ValidationScore | None, stored_as("standing")]  # None if it diverged at once
    scores: dict[str, float | None]  # on validation
    best_epoch: int
    epochs: int
    seconds: float
    origin: str | None = None  # the controller, or the member of the portfolio that it descends from
    inverse_temperature: Annotated[float, stored_as("sharpness")] = 1.0  # that calibrates it
    finished: float | None = None  # seconds into the run

    @property
    def loss(self) -> float:
        return -self.validation_score.negative_loss if self.validation_score else math.inf


class TrialOutput(NamedTuple):
    trial: Trial
    weights: dict[str, Tensor] | None = None
    likelihoods: Tensor | None = None  # of each validation node's true class
    probabilities: Tensor | None = None  # of the nodes of `SelectionLoss.sample`, if the task has an objective

    def member(self, weight: float) -> EnsembleMember:
        trial = self.trial
        return EnsembleMember(
            weight, predictor_with(trial.architecture, self.weights or {}), trial.training, trial.inverse_temperature
        )


@dataclass(frozen=True)
class Job:
    stage: str
    number: int
    recipe: Recipe
    seed: int
    origin: str | None = None
    seconds: float | None = None  # at most
    prune_threshold: float = math.inf  # see `train`
    warm_up: bool = False  # an epoch before its time starts, in which the kernels load or compile
    operators: tuple[str, ...] = ()  # if given, a supernet first chooses each layer's from these
    start: dict[str, Tensor] | None = None  # the weights to go on from
    labelled: Labelled | None = None  # other training nodes than the task's, for a refit

    def failed(self, status: str) -> TrialOutput:
        design, training = self.recipe.architecture, self.recipe.training
        return TrialOutput(Trial(self.stage, self.number, design, training, status, None, {}, 0, 0, 0.0, self.origin))


def perform(
    job: Job, task: Task, context: RunContext, on_epoch: Callable[[float], None] = lambda done: None
) -> TrialOutput:
    start, design, training = time.monotonic(), job.recipe.architecture, job.recipe.training
    needed = least_bytes(design, task.shape)
    if needed > task.memory:
        return job.failed("too large")
    task.inputs.make_room(task.memory - max(needed, min(training_bytes(design, task.shape), task.memory / 2)))
    if job.warm_up:
        perform(replace(job, warm_up=False, recipe=Recipe(design, replace(training, epochs=1))), task, context)
        start = time.monotonic()
    if job.seconds is not None:
        context = context.lasting(min(job.seconds, context.remaining))
    if job.labelled is not None:
        task = task.trained_on(job.labelled.to(task.device))
    if isinstance(design, BoostingConfig):
        outcome = boost(design, task, training, job.seed, context, on_epoch)
    else:
        if job.operators:
            design = one_path_search(task, design, training, job.operators, job.seed, context.share(0.6))
        network = Network(design, task.inputs.n_features, task.n_classes, job.seed).to(task.device)
        if job.start:
            network.load_state_dict(job.start)
        outcome = train(network, task, training, job.seed, context, on_epoch, job.prune_threshold)

    trial = replace(job.failed(outcome.status).trial, architecture=design, best_epoch=outcome.epoch)
    weights = outcome.weights and {name: x.cpu() for name, x in outcome.weights.items()}
    likelihoods = probabilities = None
    if weights and len(task.validation.rows):
        predictor = predictor_with(design, weights)
        logits = task.logits(predictor.to(task.device), task.validation)
        by_loss = training.keep == "loss"
        inverse_temperature = best_inverse_temperature(logits, task.validation.labels) if by_loss else 1.0
        logits = inverse_temperature * logits
        trial = replace(
            trial,
            validation_score=task.validation_score(logits, by_loss),
            scores=task.feedback(logits),
            inverse_temperature=inverse_temperature,
        )
        likelihoods = logits.softmax(1).gather(1, task.validation.labels[:, None])[:, 0].cpu()
        if task.selection_loss:
            probabilities = logits[task.selection_loss.sample].softmax(1).cpu()
    trial = replace(trial, epochs=outcome.epochs_run, seconds=round(time.monotonic() - start, 3))
    return TrialOutput(trial, weights, likelihoods, probabilities)
