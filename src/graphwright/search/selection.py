"""Leave-one-out selection of an architecture from a trained supernet (Auto-HeG, Algorithm 2)."""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphwright.nn.supernet import Supernet
from graphwright.runtime.context import RunContext
from graphwright.training.passes import outputs_of, validate
from graphwright.training.task import Task

Criterion = Callable[[Supernet], float]


def class_connections(edges: Tensor, membership: Tensor) -> Tensor:
    """Return the share of each class's edges that end in each class (Eq. 8). A class with none gives zeros.

    Args:
        edges: ``(2, n_edges)`` rows of ``membership``.
        membership: ``(n_nodes, n_classes)``, one-hot labels or probabilities. For numbers the classes are
            quantile bins, and for sets of labels a node counts in each of its labels.
    """
    return F.normalize(membership[edges[0]].T @ membership[edges[1]], p=1, dim=1)


def heterophily_distance(task: Task, edges: np.ndarray) -> Criterion | None:
    """Return the squared distance between predicted and true class connections, as a function of the supernet.

    Only edges whose two ends have training or validation labels count. Without any, there is no such distance.
    """
    position = np.full(task.inputs.n_nodes, -1)
    labelled = task.train_and_validation
    position[labelled.nodes] = np.arange(len(labelled))
    ends = position[edges]
    labelled_edges = torch.tensor(ends[:, (ends >= 0).all(0)], device=task.device)
    if not labelled_edges.numel():
        return None

    def distance(supernet: Supernet) -> float:
        memberships = task.target.memberships(task.tensor(labelled.y), outputs_of(supernet, task, labelled))
        true, predicted = (class_connections(labelled_edges, membership) for membership in memberships)
        return float((predicted - true).square().sum())

    return distance


def discretise(supernet: Supernet, task: Task, selection: str, context: RunContext) -> dict[str, dict[str, float]]:
    """Leave one option at each place: the one whose removal hurts most. Return each option's merit."""
    criterion: Criterion | None = None
    if selection == "heterophily":
        criterion = heterophily_distance(task, task.inputs.links(supernet.network.architecture.direction))
        if criterion is None:
            note = "No edge joins two labelled nodes, so the architecture was selected by validation loss."
            context.notes.append(note)
    if criterion is None and selection != "argmax":
        criterion = lambda supernet: validate(supernet, task).loss  # noqa: E731

    merits = {}
    skips = [place for place in supernet.active if place.startswith("skip")]
    for place, options in supernet.active.items():
        if criterion is not None and context.deadline.expired:
            context.shortened("the selection: the remaining choices took the option of largest weight")
            criterion = None
        if skips[-1:] == [place] and all(supernet.active[other] == ["zero"] for other in skips[:-1]):
            supernet.active[place] = options = ["skip"]  # some layer must reach the output
        merit = supernet.strengths(place)
        if criterion is not None and len(options) > 1:
            for option in merit:
                supernet.active[place] = [other for other in options if other != option]
                merit[option] = criterion(supernet)
        supernet.active[place] = [max(merit, key=merit.__getitem__)]
        merits[place] = {option: value for option, value in merit.items() if math.isfinite(value)}
    return merits
