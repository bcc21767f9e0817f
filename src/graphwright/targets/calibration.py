"""Temperature scaling (Guo et al. 2017), and Platt's scaling of each label in a set."""

import numpy as np
import scipy.special
import torch
import torch.nn.functional as F
from torch import Tensor

N_TEMPERATURES = 23
_INVERSE_TEMPERATURES = 2 ** torch.linspace(-2.5, 3, N_TEMPERATURES)
_MOST_ROWS = 1000
_MOST_CELLS = 30_000
_SLOPE_PRIOR, _OFFSET_PRIOR = 25.0, 4.0  # precisions, which hold a rare label near what suits all labels
_NEWTON_STEPS = 12


def best_inverse_temperature(logits: Tensor, labels: Tensor) -> float:
    """Return the factor on the logits that gives the lowest loss."""
    return inverse_temperature_at(int(losses_by_temperature(logits, labels).argmin()))


def inverse_temperature_at(position: int) -> float:
    return float(_INVERSE_TEMPERATURES[position])


def losses_by_temperature(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean loss under each of `N_TEMPERATURES` factors on the logits.

    As in Platt's method the labels are smoothed by one node's worth, so that a few nodes that happen to be all
    right do not ask for certainty.
    """
    every = -(-len(labels) // _MOST_ROWS)
    logits, labels = logits[::every].float().cpu(), labels[::every].cpu()
    doubt = 1 / (len(labels) + 2)
    target = (1 - doubt) * logits.gather(1, labels[:, None]).mean() + doubt * logits.mean()
    scaled = _INVERSE_TEMPERATURES[:, None, None] * logits.T.contiguous()
    return scaled.logsumexp(1).mean(1) - _INVERSE_TEMPERATURES * target


def temperature_scale(probabilities: np.ndarray, inverse_temperature: float) -> np.ndarray:
    """Return the probabilities that logits times this factor would give."""
    if inverse_temperature == 1:
        return probabilities
    powers = probabilities**inverse_temperature
    return powers / powers.sum(1, keepdims=True)


def best_factor_for_labels(outputs: Tensor, prior: Tensor, y: Tensor) -> float:
    """Return the factor of the lowest loss, where each label's log-odds are the factor on its output plus its prior."""
    return inverse_temperature_at(int(label_losses_by_temperature(outputs, prior, y).argmin()))


def label_losses_by_temperature(outputs: Tensor, prior: Tensor, y: Tensor) -> Tensor:
    """As `losses_by_temperature`, for sets of labels."""
    every = max(1, min(outputs.numel() // _MOST_CELLS, len(y) // 200))
    outputs, prior, y = outputs[::every].float().cpu(), prior.float().cpu(), y[::every].float().cpu()
    smoothed = y.lerp(prior.sigmoid(), 1 / (len(y) + 2))
    logits = (factor * outputs + prior for factor in _INVERSE_TEMPERATURES)
    return torch.stack([(F.softplus(x) - smoothed * x).sum() for x in logits]) / len(y)


def platt_scaling(outputs: np.ndarray, prior: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a slope and an offset for each label's outputs, by Newton's method with a Gaussian prior."""
    usual = best_factor_for_labels(*map(torch.tensor, (outputs, prior, y)))
    slopes, offsets = np.full(len(prior), usual), np.zeros(len(prior))
    for _ in range(_NEWTON_STEPS):
        probabilities = scipy.special.expit(slopes * outputs + offsets + prior)
        errors, weights = probabilities - y, probabilities * (1 - probabilities)
        by_slope = (errors * outputs).sum(0) + _SLOPE_PRIOR * (slopes - usual)
        by_offset = errors.sum(0) + _OFFSET_PRIOR * offsets
        a, b = (weights * outputs**2).sum(0) + _SLOPE_PRIOR, (weights * outputs).sum(0)
        c = weights.sum(0) + _OFFSET_PRIOR
        steps = np.stack([c * by_slope - b * by_offset, a * by_offset - b * by_slope]) / (a * c - b * b)
        steps /= np.maximum(1, np.abs(steps).max(0))
        slopes, offsets = np.maximum(slopes - steps[0], usual / 10), offsets - steps[1]  # the order stays as it is
    return slopes, offsets
