"""Kernel ridge regression on a node's principal components and those of its surroundings.

It has a closed form, so with few labels a fit takes milliseconds.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from graphwright.nn.architecture import RidgeConfig
from graphwright.nn.components import blocks, principal_axes
from graphwright.nn.costs import RIDGE_ROWS
from graphwright.nn.inputs import Inputs
from graphwright.runtime.deadline import Deadline
from graphwright.targets.target import Target
from graphwright.training.config import TrainConfig
from graphwright.training.task import Task
from graphwright.training.trainer import Trainer, Weights

_ROWS_AT_ONCE = 1024


def _kernel(x: Tensor, support: Tensor, gamma: float) -> Tensor:
    """Return exp(-gamma |x - s|² / 2) / gamma. As gamma falls, that tends to a linear kernel."""
    halves = -0.5 * support.square().sum(1) - 0.5 * x.square().sum(1, keepdim=True)
    return halves.addmm_(x, support.T).mul_(gamma).clamp_(min=-30).exp_().div_(gamma)


class Ridge:
    """A fitted kernel ridge regression, with as much of a network's interface as prediction needs."""

    def __init__(self, architecture: RidgeConfig, weights: Mapping[str, Tensor], target: Target) -> None:
        self.architecture, self._weights, self._target = architecture, dict(weights), target

    def state_dict(self) -> Weights:
        return self._weights

    def eval(self) -> Self:
        return self

    def to(self, device: torch.device) -> Self:
        return self

    def __call__(self, inputs: Inputs, rows: Tensor | None = None) -> Tensor:
        config, weights = self.architecture, self._weights
        index = np.arange(inputs.store.n_examples) if rows is None else rows.numpy(force=True)
        found = blocks(inputs, config, weights["axes"], self._target.width, index)
        x = torch.tensor(np.hstack([block.values for block in found], dtype=np.float32))
        parts = ((x - weights["mean"]) * weights["scale"]).split(_ROWS_AT_ONCE)
        fitted = torch.cat([_kernel(part, weights["support"], config.gamma) @ weights["dual"] for part in parts])
        return self._target.outputs_of_least_squares(fitted + weights["intercept"])


class RidgeTrainer(Trainer):
    """Solves for the coefficients in its one epoch. The penalty is the training's ``weight_decay``."""

    def __init__(self, config: RidgeConfig, task: Task, training: TrainConfig) -> None:
        self._config, self._task, self._penalty = config, task.sampled(RIDGE_ROWS), max(training.weight_decay, 1e-3)
        self._weights: Weights = {}

    def epoch(self, number: int, deadline: Deadline) -> bool:
        config, task = self._config, self._task
        axes = principal_axes(task.inputs, config)
        found = blocks(task.inputs, config, axes, task.target.width, task.train.nodes)
        # Each block's variance becomes its share of the weights.
        total = sum(block.weight for block in found)
        factors = [(block.weight / total / max(block.values.var(0).sum(), 1e-6)) ** 0.5 for block in found]
        scale = torch.tensor(np.repeat(factors, [block.values.shape[1] for block in found])).float()
        x = torch.tensor(np.hstack([block.values for block in found], dtype=np.float32))
        mean = x.mean(0)
        support = (x - mean) * scale
        y = task.target.as_features(torch.tensor(task.train.y))
        system = _kernel(support, support, config.gamma)
        system.diagonal().add_(self._penalty)
        factor, failed = torch.linalg.cholesky_ex(system)
        dual = torch.cholesky_solve(y - y.mean(0), factor).contiguous()
        self._weights = {"axes": axes, "mean": mean, "scale": scale, "support": support, "dual": dual}
        self._weights["intercept"] = y.mean(0)
        return not failed and bool(dual.isfinite().all())

    def outputs(self) -> Tensor:
        task = self._task
        model = Ridge(self._config, self._weights, task.target)
        return model(task.inputs, torch.tensor(task.validation.nodes)).to(task.device)

    def keep(self) -> None:
        """Its weights never change."""

    def kept(self) -> Weights:
        return self._weights

    def state(self) -> dict[str, Any]:
        return self._weights

    def restore(self, state: dict[str, Any]) -> None:
        self._weights = state
