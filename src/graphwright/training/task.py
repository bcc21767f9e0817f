"""What search and training may know of a graph. Test labels are not part of it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from graphwright.graph.examples import Examples
from graphwright.graph.positions import spectral_positions
from graphwright.graph.strata import strata
from graphwright.nn.architecture import Architecture
from graphwright.nn.costs import Shape
from graphwright.nn.inputs import Inputs
from graphwright.nn.network import Network
from graphwright.runtime.devices import CPU
from graphwright.targets.metrics import Metric
from graphwright.targets.selection_loss import SelectionLoss
from graphwright.targets.target import Target


@dataclass(frozen=True)
class Task:
    """A graph's inputs, the target and metric, the training and validation examples, and the device and memory."""

    inputs: Inputs
    target: Target
    metric: Metric
    train: Examples
    validation: Examples
    device: torch.device = CPU
    memory: float = math.inf  # bytes for one training; a network that needs more takes mini-batches
    batch: int | None = None  # asks for mini-batches of this many examples
    folds: int = 1  # see `cross_validated`
    hop_set_memory: float = 0.0  # bytes that are set aside for hop sets, beside `memory`

    @cached_property
    def train_and_validation(self) -> Examples:
        return self.train.followed_by(self.validation) if self.folds == 1 else self.train

    @cached_property
    def selection_loss(self) -> SelectionLoss:
        return self.target.selection_loss(self.metric, self.validation.y)

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.inputs, self.target, len(self.train))._replace(plain=self.device.type != "cpu")

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def network(self, architecture: Architecture, seed: int = 0) -> Network:
        """Return an untrained network for these features and this target, on the device."""
        return Network(architecture, self.inputs.n_features, self.target.width, seed).to(self.device)

    def to(self, device: torch.device) -> Self:
        return replace(self, device=device)

    def showing_labels(self) -> Self:
        """Return the task with its training labels, and no others, open to models that take labels as input."""
        return replace(self, inputs=self.inputs.showing(self.train))

    def with_positions(self) -> Self:
        """Return the task with each node's position among its inputs."""
        inputs = self.inputs
        positions = spectral_positions(inputs.near("undirected").members, inputs.store.keys)
        return replace(self, inputs=inputs.with_positions(positions))

    def without_later_examples(self) -> Self:
        """Return a timed task on a graph of its training and validation examples alone, in that order."""
        known, n_train = self.train_and_validation, len(self.train)
        examples = Examples(np.arange(len(known)), known.y)
        inputs = Inputs(self.inputs.store.of_examples(known.nodes))
        train, validation = examples.take(slice(n_train)), examples.take(slice(n_train, None))
        return replace(self, inputs=inputs, train=train, validation=validation).showing_labels()

    def trained_on(self, examples: Examples) -> Self:
        """Return the task with other training examples, and none for validation."""
        return replace(self, train=examples, validation=examples.take(slice(0)), folds=1).showing_labels()

    def sampled(self, most: int) -> Self:
        """Return the task with no more training examples than this. A larger sample holds any smaller one."""
        return self if len(self.train) <= most else replace(self, train=self.train.sample(most))

    def cross_validated(self, folds: int, seed: int) -> Self:
        """Return the task in which every example serves for training and, in one of its `parts`, for validation."""
        examples = self.train_and_validation
        order = np.random.default_rng(seed).permutation(len(examples))
        order = order[
            np.argsort(strata(examples.y)[order], kind="stable")
        ]  # dealt out in turn, each label spreads evenly
        examples = examples.take(np.concatenate([order[fold::folds] for fold in range(folds)]))
        return replace(self, train=examples, validation=examples, folds=folds).showing_labels()

    @property
    def parts(self) -> list[Self]:
        """The task of each fold, whose validation examples follow one another. Without folds, the task itself."""
        return [self] if self.folds == 1 else self._fold_tasks  # a cached [self] would be a reference cycle

    @cached_property
    def _fold_tasks(self) -> list[Self]:
        positions = np.arange(len(self.train))
        return [
            replace(self.trained_on(self.train.take(np.delete(positions, held))), validation=self.train.take(held))
            for held in np.array_split(positions, self.folds)
        ]
