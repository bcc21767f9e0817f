"""The weights of an ensemble at a site: chosen on its own validation labels, and shrunk towards the pooled ones."""

from collections.abc import Sequence

import numpy as np
import scipy.special
import torch

from graphwright.search.auto.ensemble import greedy_weights
from graphwright.targets.error_loss import ErrorLoss
from graphwright.training.task import Task

_HALF_TRUST = 200  # validation labels at which a site's own weights count as much as the pooled ones
_FLATTERING = 50  # validation labels at which the odds for a site's own model are halved
_FOLDS = 4
_LEAST_LIKELY = 0.3  # weight of a site's own model beside one that was trained under noise
LEAST_WEIGHT = 0.04


def own_weights(predictions: Sequence[np.ndarray], y: np.ndarray, task: Task, seed: int) -> tuple[float, ...]:
    """Return a weight for each model from its predictions of these labels, or none if there are no labels."""
    if not len(y) or not predictions:
        return ()
    loss = task.target.selection_loss(task.metric, y)
    scores = [task.metric.signed(task.metric.or_worst(task.target.score(task.metric, y, x))) for x in predictions]
    # A finished model of numbers has a second column, for its intervals.
    needed = [loss.needed(torch.from_numpy(x[:, : task.target.width]).float()) for x in predictions]
    return tuple(greedy_weights(needed, scores, len(needed), seed, loss).tolist())


def out_of_fold(predictions: Sequence[np.ndarray], task: Task, seed: int) -> np.ndarray:
    """Predict each validation example by an ensemble of these models that was chosen on the other examples.

    An ensemble looks better on the labels that chose it than it is, and would take weight from the federated one.
    """
    y, stacked = task.validation.y, np.stack(predictions)
    found = stacked.mean(0)
    for fold in range(_FOLDS if len(y) >= _FOLDS else 0):
        held = np.arange(len(y)) % _FOLDS == fold
        weights = own_weights(list(stacked[:, ~held]), y[~held], task, seed)
        loss = task.target.selection_loss(task.metric, y[~held])
        if isinstance(loss, ErrorLoss) and task.folds == 1 and np.count_nonzero(weights) > 1:
            found[held] = _by_stacking(stacked, np.array(weights), held, loss)
        else:
            found[held] = np.tensordot(weights, stacked[:, held], 1)
    return found


def _by_stacking(predictions: np.ndarray, weights: np.ndarray, held: np.ndarray, loss: ErrorLoss) -> np.ndarray:
    """Stack on the other examples, as the search does. A plain mean would keep a bias that the real model has lost."""
    chosen = torch.from_numpy(predictions[weights > 0]).float()
    factors, offsets = loss.stack([loss.needed(x[~held]) for x in chosen], weights[weights > 0])
    outputs = np.tensordot(factors, np.stack([loss.unlink(x[held]).numpy() for x in chosen]), 1) + offsets
    return loss.link(torch.from_numpy(outputs)).numpy()


def federated_and_local(federated: np.ndarray, local: np.ndarray, task: Task, seed: int) -> tuple[float, ...]:
    """Return the weights of the federated model and of the site's own, from their predictions on validation.

    The site's trials were also stopped and calibrated on these labels, which flatters them the more the fewer they are.
    """
    count = len(task.validation)
    if not count:
        return ()
    weights = np.array(own_weights([federated, local], task.validation.y, task, seed))
    weights[1] *= count / (count + _FLATTERING)
    return tuple((weights / weights.sum()).tolist())


def pooled_weights(sites: Sequence[Sequence[float]], validation_nodes: Sequence[int]) -> np.ndarray | None:
    """Return the mean of the weights of the sites that gave any, by their validation labels."""
    given = [k for k, weights in enumerate(sites) if weights and validation_nodes[k]]
    if not given:
        return None
    return np.average([sites[k] for k in given], 0, [validation_nodes[k] for k in given])


def local_weight(pooled: float, training_nodes: int, usual: float) -> float:
    """Return the pooled weight of the sites' own models as it applies to one site.

    The pooled one describes the sites with many labels. With under half of their ``usual`` number, a site's own model
    is likely to be worse than theirs, and its odds fall in proportion.
    """
    pooled = min(pooled, 1 - LEAST_WEIGHT)
    odds = pooled / (1 - pooled) * min(1.0, 2 * training_nodes / max(1.0, usual))
    return float(odds / (1 + odds))


def local_weights(pooled: float, training_nodes: Sequence[int], validation_nodes: Sequence[int]) -> list[float]:
    usual = np.average(training_nodes, weights=validation_nodes)
    return [local_weight(pooled, count, usual) for count in training_nodes]


def likely_local_weight(federated: np.ndarray, local: np.ndarray, task: Task) -> float:
    """Return the weight of a site's own model where none is pooled, from both models' predictions on validation.

    It is the posterior mean, so a few labels leave it near the middle of its range, and many decide it.
    """
    target, y = task.target, task.validation.y
    weights = np.linspace(_LEAST_LIKELY, 1, 15)
    mixed = ((1 - weight) * federated[:, : target.width] + weight * local[:, : target.width] for weight in weights)
    losses = np.array([target.loss_of_predictions(predictions, y) for predictions in mixed])
    if target.task == "regression":  # errors of an unknown size
        losses = np.log(np.abs(losses) + 1e-12) / 2
    return float(scipy.special.softmax(-len(y) * losses) @ weights)


def shrunk(own: Sequence[float], pooled: Sequence[float], validation_nodes: int) -> np.ndarray:
    if not own:
        return np.array(pooled)
    trust = validation_nodes / (validation_nodes + _HALF_TRUST)
    return trust * np.array(own) + (1 - trust) * np.array(pooled)


def without_the_light(weights: np.ndarray) -> np.ndarray:
    """Drop the members that would cost more time than they are worth."""
    kept = np.where(weights >= min(LEAST_WEIGHT, weights.max()), weights, 0.0)
    return kept / kept.sum()
