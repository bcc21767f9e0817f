"""What search and training may know of a graph. Test labels are not part of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphwright.nn.inputs import Inputs
from graphwright.training.metrics import Metric, micro_auc, positive_class, score


class Labelled(NamedTuple):
    rows: Tensor
    labels: Tensor

    @classmethod
    def of(cls, rows: np.ndarray, labels: np.ndarray, device: torch.device) -> Self:
        return cls(torch.tensor(rows, device=device), torch.tensor(labels[rows], device=device))


class Standing(NamedTuple):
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

    def trained_on(self, part: Labelled) -> Self:
        """Return the task with other training nodes, and none for validation."""
        return replace(self, train=part, validation=Labelled(part.rows[:0], part.labels[:0]))

    def loss(self, network: nn.Module, part: Labelled) -> Tensor:
        return F.cross_entropy(network(self.inputs, part.rows), part.labels)

    def logits(self, network: nn.Module, part: Labelled) -> Tensor:
        """Return logits without dropout, noise or gradients."""
        network.eval()
        with torch.no_grad():
            return network(self.inputs, part.rows)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Return provisional classes. Where the metric weighs classes alike, the final rule favours rare ones too."""
        favour = {"balanced_accuracy": 1.0, "macro_f1": 0.5}.get(self.metric, 0.0)
        return (probabilities / self.class_counts.clip(1) ** favour).argmax(1)

    def validate(self, network: nn.Module) -> Standing:
        logits = self.logits(network, self.validation)
        loss = float(F.cross_entropy(logits, self.validation.labels))
        probabilities = logits.softmax(1).numpy(force=True)
        labels, predicted = self.validation.labels.numpy(force=True), self.decide(probabilities)
        value = score(self.metric, labels, probabilities, predicted, positive_class(self.class_counts))
        return Standing(value or 0.0, -loss)

    def feedback(self, network: nn.Module) -> dict[str, float | None]:
        """Return what a controller is told: validation accuracy and micro-averaged AUC (PFGNAS, Eq. 4)."""
        probabilities = self.logits(network, self.validation).softmax(1).numpy(force=True)
        labels = self.validation.labels.numpy(force=True)
        accuracy = score("accuracy", labels, probabilities, probabilities.argmax(1), None)
        return {"accuracy": accuracy, "micro_auc": micro_auc(labels, probabilities)}
