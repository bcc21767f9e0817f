"""The training loop that every method shares."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from graphwright.nn.network import Network
from graphwright.nn.parameters import derive_seed
from graphwright.records import record
from graphwright.training.checkpoint import optimiser_state, restore_optimiser, weights_of
from graphwright.training.control import Control
from graphwright.training.task import Labelled, Standing, Task

Count = Annotated[int, Field(ge=1)]
LearningRate = Annotated[float, Field(gt=0)]
Decay = Annotated[float, Field(ge=0)]


@record
class Training:
    learning_rate: LearningRate = 5e-3
    weight_decay: Decay = 3e-4
    optimiser: Literal["adam", "adagrad"] = "adam"
    epochs: Count = 1000
    patience: Count = 100  # epochs in which neither the validation score nor the loss improves

    def build(self, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
        parameters = list(parameters)
        kind = torch.optim.Adam if self.optimiser == "adam" else torch.optim.Adagrad
        return kind(parameters, self.learning_rate, weight_decay=self.weight_decay, fused=parameters[0].is_cpu or None)


@dataclass
class Outcome:
    """The best state of a training run or, without validation labels, its last."""

    weights: dict[str, Tensor] | None = None  # None if it diverged before any epoch ended
    standing: Standing | None = None
    epoch: int = 0
    epochs_run: int = 0
    status: Literal["done", "cut short", "diverged"] = "done"


def step(network: nn.Module, optimiser: torch.optim.Optimizer, task: Task, part: Labelled) -> float:
    """Take one full-batch step, and return the loss before it."""
    if not network.training:
        network.train()
    optimiser.zero_grad()
    loss = task.loss(network, part)
    loss.backward()
    optimiser.step()
    return loss.item()


def train(
    network: Network,
    task: Task,
    training: Training,
    seed: int,
    control: Control,
    on_epoch: Callable[[float], None] = lambda done: None,
) -> Outcome:
    """Train for at least one epoch, and until patience, epochs or time run out."""
    optimiser = training.build(network.parameters())
    best, lowest_loss, improved, first = Outcome(), math.inf, 0, 1
    name = f"training {derive_seed(network.architecture, training, seed, len(task.train.rows))}"
    if saved := control.checkpoint.get(name):
        network.load_state_dict(saved["weights"])
        restore_optimiser(optimiser, saved["optimiser"])
        weights, standing, epoch = saved["best"]
        best = Outcome(weights, standing and Standing(*standing), epoch)
        lowest_loss, improved, first = saved["counters"]

    for epoch in range(first, training.epochs + 1):
        network.noise.random.seed(derive_seed(seed, epoch))
        loss = step(network, optimiser, task, task.train)
        standing = task.validate(network) if len(task.validation.rows) else None
        if not math.isfinite(loss + (standing.negative_loss if standing else 0)):
            best.status = "diverged"
            break
        if standing is None or best.standing is None or standing > best.standing:
            best, improved = Outcome(weights_of(network), standing, epoch), epoch
        if standing is not None and -standing.negative_loss < lowest_loss:
            lowest_loss, improved = -standing.negative_loss, epoch
        on_epoch(epoch / training.epochs)
        if epoch - improved >= training.patience or epoch == training.epochs:
            break
        if control.expired:
            best.status = "cut short"
            break
        if control.checkpoint.due:
            state = {
                "weights": weights_of(network),
                "optimiser": optimiser_state(optimiser),
                "best": [best.weights, best.standing, best.epoch],
                "counters": [lowest_loss, improved, epoch + 1],
            }
            control.checkpoint.put(name, state)
    control.checkpoint.drop(name)
    best.epochs_run = epoch
    return best
