"""What search and training may know of a graph. Test labels are not part of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphwright.nn.inputs import Inputs
from graphwright.training.metrics import Metric, micro_auc, score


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

    @property
    def device(self) -> torch.device:
        return self.train.rows.device

    @cached_property
    def known(self) -> Labelled:
        """The training and validation nodes together."""
        return Labelled(*map(torch.cat, zip(self.train, self.validation, strict=True)))

    @cached_property
    def class_counts(self) -> np.ndarray:
        return np.bincount(self.known.labels.numpy(force=True), minlength=self.n_classes)

    @property
    def positive(self) -> int | None:
        """The rarer of two classes, or None with more classes."""
        return int(self.class_counts[1] <= self.class_counts[0]) if self.n_classes == 2 else None

    def on_all_labels(self) -> Self:
        return replace(
            self, train=self.known, validation=Labelled(self.known.rows[:0], self.known.labels[:0])
        )

    def loss(self, network: nn.Module, part: Labelled) -> Tensor:
        return F.cross_entropy(network(self.inputs, part.rows), part.labels)

    def logits(self, network: nn.Module, part: Labelled) -> Tensor:
        """Return logits without dropout, noise or gradients."""
        network.eval()
        with torch.no_grad():
            return network(self.inputs, part.rows)

    def validate(self, network: nn.Module) -> Standing:
        logits = self.logits(network, self.validation)
        loss = float(F.cross_entropy(logits, self.validation.labels))
        probabilities = logits.softmax(1).numpy(force=True)
        # Metrics that weigh all classes alike get a decision rule that favours rare ones, as the final model's will.
        favour = {"balanced_accuracy": 1.0, "macro_f1": 0.5}.get(self.metric, 0.0)
        predicted = (probabilities / self.class_counts.clip(1) ** favour).argmax(1)
        value = score(
            self.metric, self.validation.labels.numpy(force=True), probabilities, predicted, self.positive
        )
        return Standing(value or 0.0, -loss)

    def feedback(self, network: nn.Module) -> dict[str, float | None]:
        """Return what a controller is told: validation accuracy and micro-averaged AUC (PFGNAS, Eq. 4)."""
        probabilities = self.logits(network, self.validation).softmax(1).numpy(force=True)
        labels = self.validation.labels.numpy(force=True)
        accuracy = score("accuracy", labels, probabilities, probabilities.argmax(1), None)
        return {"accuracy": accuracy, "micro_auc": micro_auc(labels, probabilities)}
