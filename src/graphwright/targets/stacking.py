"""Stacking: a weighted sum of models' outputs with an offset for each output, fitted to validation labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

_PRIOR_STRENGTH = 30.0  # in examples, roughly. It holds the weights near those of the greedy selection
_MOST_STEPS = 30


class Stacking(NamedTuple):
    """The outputs of an ensemble are its members' times ``factors``, summed, plus ``offsets``."""

    factors: np.ndarray
    offsets: np.ndarray


def stack_logits(logits: Tensor, y: Tensor, prior: np.ndarray, class_weights: Tensor) -> Stacking:
    """Minimise the weighted cross-entropy, with a Gaussian prior on the factors and the offsets.

    Args:
        logits: ``(n_models, n_examples, n_classes)``.
        prior: The factors' mean.
        class_weights: The logits are shifted to the weighted class sizes, so that honest ones still do best.
    """
    _, n_examples, n_classes = logits.shape
    flat, truth = logits.flatten(1), torch.nn.functional.one_hot(y, n_classes)
    weights = (class_weights[y] / class_weights[y].mean())[:, None]

    def loss_and_gradient(factors: Tensor, offsets: Tensor) -> tuple[float, Tensor]:
        logs = ((factors @ flat).view(n_examples, n_classes) + offsets + class_weights.log()).log_softmax(1)
        errors = weights * (logs.exp() - truth)
        return -float((weights * logs * truth).double().sum()), torch.cat([flat @ errors.flatten(), errors.sum(0)])

    return _minimised(loss_and_gradient, prior, n_classes)


def stack_outputs(
    outputs: Tensor, y: Tensor, prior: np.ndarray, likelihood: Callable[[Tensor, Tensor], Tensor]
) -> Stacking:
    """The same for any mean negative log-likelihood of outputs and labels."""

    def loss_and_gradient(factors: Tensor, offsets: Tensor) -> tuple[float, Tensor]:
        values = factors.requires_grad_(), offsets.requires_grad_()
        with torch.enable_grad():
            loss = len(y) * likelihood(torch.tensordot(factors, outputs, 1) + offsets, y)
        return loss.item(), torch.cat(torch.autograd.grad(loss, values))

    return _minimised(loss_and_gradient, prior, outputs.shape[2])


def _minimised(
    loss_and_gradient: Callable[[Tensor, Tensor], tuple[float, Tensor]], prior: np.ndarray, width: int
) -> Stacking:
    n_models, centre = len(prior), np.append(prior, np.zeros(width))

    def with_prior(values: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = loss_and_gradient(*torch.tensor(values).float().split([n_models, width]))
        distance = values - centre
        penalty = _PRIOR_STRENGTH * np.square(distance).sum() / 2
        return loss + penalty, gradient.double().numpy() + _PRIOR_STRENGTH * distance

    bounds = [(0, None)] * n_models + [(None, None)] * width
    best = scipy.optimize.minimize(with_prior, centre, jac=True, bounds=bounds, options={"maxiter": _MOST_STEPS})
    return Stacking(best.x[:n_models], best.x[n_models:])
