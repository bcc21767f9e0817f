"""The loss by which the default search chooses among models of numbers, or of sets of labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphwright.targets.selection_loss import GREEDY_STEPS, SelectionLoss, Selector, sample_of
from graphwright.targets.stacking import Stacking, stack_outputs


@dataclass(frozen=True)
class ErrorLoss(SelectionLoss):
    """The mean squared or absolute error of the predictions. For probabilities the first is Brier's score.

    Attributes:
        truth: ``(n_examples, width)``, a perfect model's predictions.
        units: In which each column's errors are counted.
        link: The target's, and ``unlink`` its inverse.
        likelihood: The target's loss, as a mean negative log-likelihood, by which outputs are stacked.
    """

    truth: np.ndarray
    units: np.ndarray
    is_absolute: bool
    link: Callable[[Tensor], Tensor]
    unlink: Callable[[Tensor], Tensor]
    likelihood: Callable[[Tensor, Tensor], Tensor]

    @property
    def sample(self) -> slice:
        return sample_of(*self.truth.shape)

    def value(self, outputs: Tensor, signed_score: float) -> float:
        errors = (self.link(outputs).numpy(force=True) - self.truth) / self.units
        return float(np.mean(np.abs(errors) if self.is_absolute else np.square(errors)))

    def needed(self, predictions: Tensor) -> Tensor:
        return predictions[self.sample].clone()

    def selector(self, predictions: Sequence[Tensor], signed_scores: Sequence[float]) -> tuple[Selector, int]:
        truth = self.truth[self.sample]
        errors = torch.tensor(np.stack([(x.numpy() - truth) / self.units for x in predictions], dtype=np.float32))

        def greedy(trials: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
            offered = errors[trials][:, rows].flatten(1)
            return _greedy_by_absolute_error(offered) if self.is_absolute else _greedy_by_squared_error(offered)

        return greedy, len(truth)

    def stack(self, predictions: Sequence[Tensor], weights: np.ndarray) -> Stacking:
        outputs = torch.stack([self.unlink(x) for x in predictions])
        return stack_outputs(outputs, torch.tensor(self.y[self.sample]), weights, self.likelihood)


def _greedy_by_squared_error(errors: Tensor) -> np.ndarray:
    products, counts = (errors @ errors.T).double().numpy(), np.zeros(len(errors))
    for _ in range(GREEDY_STEPS):
        counts[(2 * (products * counts).sum(1) + products.diagonal()).argmin()] += 1
    return counts


def _greedy_by_absolute_error(errors: Tensor) -> np.ndarray:
    counts, total = np.zeros(len(errors)), torch.zeros_like(errors[0])
    for _ in range(GREEDY_STEPS):
        best = int((total + errors).abs().sum(1).argmin())
        counts[best] += 1
        total = total + errors[best]
    return counts
