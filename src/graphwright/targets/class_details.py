"""Where a model of classes is right and wrong, for results and reports."""

import math
from typing import Annotated, Any

import numpy as np
import scipy.sparse

from graphwright.base.records import record, stored_as
from graphwright.graph.examples import Examples
from graphwright.targets.classes import Classes
from graphwright.targets.formulas import confusion

_TOP_SHARES = (0.01, 0.05, 0.1)
_MOST_CLASSES = 20
DEGREES = {"0": 0, "1": 1, "2 to 3": 2, "4 to 7": 4, "8 to 15": 8, "16 to 63": 16, "64 or more": 64}
_ALIKE = {"under 20%": 0.0, "20 to 40%": 0.2, "40 to 60%": 0.4, "60 to 80%": 0.6, "80% or more": 0.8}


@record
class ClassScores:
    """How well one class is found."""

    name: Annotated[str, stored_as("class")]
    nodes: int
    predicted: int
    precision: float | None
    recall: float | None


@record
class TopRanked:
    """How much of a class is among the ``top`` nodes that are ranked highest for it."""

    name: Annotated[str, stored_as("class")]
    top: int
    precision: float
    recall: float


def majority_accuracy(train: Examples, y: np.ndarray) -> float | None:
    return float(np.mean(y == np.bincount(train.y).argmax())) if len(train) else None


def per_class(target: Classes, y: np.ndarray, predictions: np.ndarray) -> list[ClassScores]:
    counts = confusion(target.positions[y], target.decide(predictions), len(target.names))
    found = []
    for position, name in enumerate(target.names):
        right, true, predicted = map(
            int, (counts[position, position], counts[position].sum(), counts[:, position].sum())
        )
        precision, recall = (right / predicted if predicted else None), (right / true if true else None)
        found.append(ClassScores(name, true, predicted, precision, recall))
    return found


def top_ranked(target: Classes, train: Examples, y: np.ndarray, predictions: np.ndarray) -> list[TopRanked]:
    """Return figures for the positive class or, among several, the rarest in training."""
    rarest = target.decision.positive
    if rarest is None:
        counts = np.bincount(train.y, minlength=target.width)
        rarest = min(range(target.width), key=lambda label: counts[label] or math.inf)
    hits = np.cumsum((y == rarest)[np.argsort(-predictions[:, rarest], kind="stable")]).tolist()
    sizes = sorted({math.ceil(share * len(hits)) for share in _TOP_SHARES} | {hits[-1]}) if hits[-1] else []
    name = target.names[target.learned[rarest]]
    return [TopRanked(name, size, hits[size - 1] / size, hits[size - 1] / hits[-1]) for size in sizes]


def errors_by_group(
    target: Classes, every: Examples, y: np.ndarray, predictions: np.ndarray, neighbours: scipy.sparse.csr_array
) -> dict[str, Any]:
    """Return the confusion matrix, which classes link to which, and the accuracy by degree and by homophily.

    Args:
        every: An example for each node.
        neighbours: A row for each of ``y``.
    """
    true = target.positions[y]
    predicted = target.decide(predictions)
    n_classes = len(target.names)
    shown = np.sort(np.argsort(-np.bincount(true, minlength=n_classes), kind="stable")[:_MOST_CLASSES])
    ends, others = neighbours.nonzero()
    labelled = every.y[others] >= 0
    ends, others = ends[labelled], target.positions[every.y[others[labelled]]]
    seen, alike = (np.bincount(ends, weights, len(y)) for weights in (None, true[ends] == others))

    def cut(matrix: np.ndarray) -> list[list[Any]]:
        """Keep the shown classes. If there are others, a last column holds them, so that a row keeps its sum."""
        rest = [np.delete(matrix[shown], shown, axis=1).sum(1)] * (len(shown) < n_classes)
        return np.column_stack([matrix[np.ix_(shown, shown)], *rest]).round(4).tolist()

    def connections(classes: np.ndarray) -> list[list[float]]:
        counts = confusion(classes[ends], others, n_classes)
        return cut(counts / counts.sum(1, keepdims=True).clip(1))

    right = true == predicted
    return {
        "classes": [target.names[k] for k in shown],
        "confusion": cut(confusion(true, predicted, n_classes)),
        "connections": {"true": connections(true), "predicted": connections(predicted)} if len(ends) else None,
        "by_degree": _accuracy_by(np.diff(neighbours.indptr), right, DEGREES),
        "by_homophily": _accuracy_by(alike[seen > 0] / seen[seen > 0], right[seen > 0], _ALIKE),
    }


def _accuracy_by(values: np.ndarray, right: np.ndarray, starts: dict[str, Any]) -> list[dict[str, Any]]:
    groups = np.searchsorted(list(starts.values()), values, side="right") - 1
    return [
        {"group": name, "nodes": int((groups == k).sum()), "accuracy": float(right[groups == k].mean())}
        for k, name in enumerate(starts)
        if (groups == k).any()
    ]
