"""What search and training may know of a graph. Test labels are not part of it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphwright.nn.costs import Shape
from graphwright.nn.inputs import Inputs
from graphwright.nn.network import Network
from graphwright.targets.calibration import best_inverse_temperature
from graphwright.targets.decision import provisional_classes
from graphwright.targets.metrics import Metric, micro_auc, positive_class, score
from graphwright.targets.selection_loss import SelectionLoss
from graphwright.training.batching import Batching, draw

_HIDDEN_SHARE = 0.3  # of the training labels, at each step of a network that reads the rest


class Labelled(NamedTuple):
    rows: Tensor
    labels: Tensor

    @classmethod
    def of(cls, rows: np.ndarray, labels: np.ndarray, device: torch.device) -> Self:
        return cls(torch.tensor(rows, device=device), torch.tensor(labels[rows], device=device))

    def to(self, device: torch.device) -> "Labelled":
        return Labelled(self.rows.to(device), self.labels.to(device))


class ValidationScore(NamedTuple):
    """A validation result. Greater is better: the score decides, and the loss breaks ties."""

    score: float
    negative_loss: float


@dataclass(frozen=True)
class Task:
    inputs: Inputs
    n_classes: int
    train: Labelled
    validation: Labelled
    metric: Metric = "accuracy"
    wider_counts: np.ndarray | None = None  # the class sizes of a whole federation
    memory: float = math.inf  # bytes for one training; a network that needs more takes mini-batches
    batch: int | None = None  # asks for mini-batches of this many labelled nodes

    @property
    def device(self) -> torch.device:
        return self.train.rows.device

    @cached_property
    def known(self) -> Labelled:
        """The training and validation nodes together."""
        return Labelled(*map(torch.cat, zip(self.train, self.validation, strict=True)))

    @cached_property
    def class_counts(self) -> np.ndarray:
        if self.wider_counts is not None:
            return self.wider_counts
        return np.bincount(self.known.labels.numpy(force=True), minlength=self.n_classes)

    @cached_property
    def selection_loss(self) -> SelectionLoss | None:
        """None under accuracy, which the plain cross-entropy suits."""
        if self.metric == "accuracy":
            return None
        return SelectionLoss(self.metric, self.class_counts, self.validation.labels.numpy(force=True))

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.inputs, self.n_classes, len(self.train.rows))._replace(plain=self.device.type != "cpu")

    def to(self, device: torch.device) -> Self:
        return replace(self, train=self.train.to(device), validation=self.validation.to(device))

    def showing_labels(self) -> Self:
        """Return the task with its training labels, and no others, open to models that take labels as input."""
        return replace(self, inputs=self.inputs.knowing(*(x.numpy(force=True) for x in self.train)))

    def trained_on(self, part: Labelled) -> Self:
        """Return the task with other training nodes, and none for validation."""
        return replace(self, train=part, validation=Labelled(part.rows[:0], part.labels[:0])).showing_labels()

    def batching(self, network: Network) -> Batching | None:
        return Batching.suiting(network, self.shape, self.memory, self.batch)

    def loss(self, model: nn.Module, part: Labelled) -> Tensor:
        """Return the loss on a part, or on a random batch of it. ``model`` is a network or holds one."""
        network = next((module for module in model.modules() if isinstance(module, Network)), None)
        batching = network and self.batching(network)
        count = batching.rows if batching else len(part.rows)
        if network and network.architecture.labels == "masked":
            count = min(count, math.ceil(_HIDDEN_SHARE * len(part.rows)))
        if network is None or (batching is None and count == len(part.rows)):
            return F.cross_entropy(model(self.inputs, part.rows), part.labels)
        chosen = draw(network, count, len(part.rows))
        inputs = batching.view(network, self.inputs, part.rows, chosen) if batching else self.inputs
        return F.cross_entropy(model(inputs, part.rows[chosen]), part.labels[chosen])

    def logits(self, network: Any, part: Labelled) -> Tensor:
        """Return logits without dropout, noise or gradients."""
        inner = getattr(network.eval(), "network", None)
        with torch.no_grad():
            if isinstance(inner, Network) and (batching := self.batching(inner)):
                # A supernet that trains on samples is judged on them too: its whole layers would not fit either.
                inner.noise.random.seed(0)
                chunks = torch.arange(len(part.rows)).split(batching.rows)
                views = (batching.view(inner, self.inputs, part.rows, chunk.numpy()) for chunk in chunks)
                return torch.cat([network(view) for view in views])
            return network(self.inputs, part.rows).to(self.device)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return provisional_classes(self.metric, self.class_counts, probabilities)

    def validate(self, network: nn.Module, calibrated: bool = False) -> ValidationScore:
        logits = self.logits(network, self.validation)
        if calibrated:
            logits = logits * best_inverse_temperature(logits, self.validation.labels)
        return self.validation_score(logits, calibrated)

    def validation_score(self, logits: Tensor, calibrated: bool = False) -> ValidationScore:
        """Calibrated logits are compared by their loss alone, so theirs is the one that suits the metric."""
        probabilities = logits.softmax(1).numpy(force=True)
        labels, predicted = self.validation.labels.numpy(force=True), self.decide(probabilities)
        value = score(self.metric, labels, probabilities, predicted, positive_class(self.class_counts)) or 0.0
        if calibrated and (selection_loss := self.selection_loss):
            loss = float(selection_loss.cross_entropy(selection_loss.parts(probabilities))) + selection_loss.penalty(
                value
            )
        else:
            loss = float(F.cross_entropy(logits, self.validation.labels))
        return ValidationScore(value, -loss)

    def feedback(self, logits: Tensor) -> dict[str, float | None]:
        """Return what a controller is told: validation accuracy and micro-averaged AUC (PFGNAS, Eq. 4)."""
        probabilities = logits.softmax(1).numpy(force=True)
        labels = self.validation.labels.numpy(force=True)
        accuracy = score("accuracy", labels, probabilities, probabilities.argmax(1), None)
        return {"accuracy": accuracy, "micro_auc": micro_auc(labels, probabilities)}
