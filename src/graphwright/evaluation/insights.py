"""Where a scored model is right and wrong, and what it leans on. This comes after every choice, for the report."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from graphwright.graph.splits import Split
from graphwright.models.pipeline import Pipeline
from graphwright.nn.inputs import Inputs
from graphwright.targets.metrics import confusion, score
from graphwright.training.task import Task
from graphwright.training.trees import telling_columns

_MOST_CLASSES = 20
_DEGREES = {"0": 0, "1": 1, "2 to 3": 2, "4 to 7": 4, "8 to 15": 8, "16 to 63": 16, "64 or more": 64}
_ALIKE = {"under 20%": 0.0, "20 to 40%": 0.2, "40 to 60%": 0.4, "60 to 80%": 0.6, "80% or more": 0.8}
_MOST_COLUMNS, _MOST_OF_A_MATRIX, _MOST_ROWS, _MOST_MEMBERS = 40, 16, 5000, 3


def _accuracy_by(values: np.ndarray, right: np.ndarray, starts: dict[str, Any]) -> list[dict[str, Any]]:
    groups = np.searchsorted(list(starts.values()), values, side="right") - 1
    return [
        {"group": name, "nodes": int((groups == k).sum()), "accuracy": float(right[groups == k].mean())}
        for k, name in enumerate(starts)
        if (groups == k).any()
    ]


def _column_groups(model: Pipeline, task: Task) -> dict[str, np.ndarray]:
    """Return each column's features. Of a wide matrix or table, take those that tell the classes apart best."""
    widths = {name: block.width for name, block in model.encoder.columns.items()}
    if model.encoder.matrix:
        return {f"feature {k}": np.array([k]) for k in telling_columns(task)[:_MOST_OF_A_MATRIX]}
    names, owners = list(widths), np.repeat(np.arange(len(widths)), list(widths.values()))
    order = dict.fromkeys([*owners[telling_columns(task)], *range(len(names))]) if names else {}
    return {names[k]: np.flatnonzero(owners == k) for k in list(order)[:_MOST_COLUMNS]}


def _shuffled(inputs: Inputs, columns: np.ndarray, order: np.ndarray) -> Inputs:
    x = inputs.raw
    if scipy.sparse.issparse(x):
        chosen = np.isin(np.arange(x.shape[1]), columns).astype(np.float32)
        return inputs.with_features(
            x @ scipy.sparse.diags_array(1 - chosen) + (x @ scipy.sparse.diags_array(chosen))[order]
        )
    x = x.copy()
    x[:, columns] = x[:, columns][order]
    return inputs.with_features(x)


def _importance(model: Pipeline, task: Task, rows: np.ndarray, labels: np.ndarray, seconds: float) -> dict[str, Any]:
    """Shuffle one column after another over all nodes, for as long as ``seconds`` allow."""
    groups, deadline, found = _column_groups(model, task), time.monotonic() + seconds, []
    leaders = model.members[:_MOST_MEMBERS]
    total = sum(member.weight for member in leaders)
    model = replace(model, members=tuple(x._replace(weight=x.weight / total) for x in leaders), fallback_members=())
    order = np.random.default_rng(0).permutation(task.inputs.n_nodes)

    def measure(inputs: Inputs) -> np.ndarray:
        likely = model.probabilities(inputs, rows)
        loss = -np.log(likely[np.arange(len(rows)), labels].clip(1e-7)).mean()
        return np.array([loss, score(task.metric, labels, likely, model.decide(likely), model.positive) or 0.0])

    began = time.monotonic()
    before = measure(task.inputs) if groups and seconds > 0 else None
    for name, columns in () if before is None else groups.items():
        if 2 * time.monotonic() - began > deadline:
            break
        began = time.monotonic()
        loss, gain = (measure(_shuffled(task.inputs, columns, order)) - before).tolist()
        found.append({"column": name, "loss_rise": loss, "score_fall": -gain})
    return {
        "columns": sorted(found, key=lambda entry: -entry["loss_rise"]),
        "of": model.encoder.n_features if model.encoder.matrix else len(model.encoder.columns),
        "members": len(leaders),
    }


def insights(
    model: Pipeline, task: Task, probabilities: np.ndarray, labels: np.ndarray, split: Split, seconds: float
) -> dict[str, Any] | None:
    """Return the content of ``insights.json``, on the test nodes or, without any, on the validation nodes."""
    rows = split.test if len(split.test) else split.validation
    if not len(rows):
        return None
    true, predicted, n_classes = labels[rows], model.decide(probabilities[rows]), len(model.classes)
    shown = np.sort(np.argsort(-np.bincount(true, minlength=n_classes), kind="stable")[:_MOST_CLASSES])
    neighbours = task.inputs.near("undirected").members[rows]
    ends, others = neighbours.nonzero()
    ends, others = ends[labels[others] >= 0], labels[others][labels[others] >= 0]
    seen, alike = (np.bincount(ends, weights, len(rows)) for weights in (None, true[ends] == others))

    def cut(matrix: np.ndarray) -> list[list[Any]]:
        """Keep the shown classes. If there are others, a last column holds them, so that a row keeps its sum."""
        rest = [np.delete(matrix[shown], shown, axis=1).sum(1)] * (len(shown) < n_classes)
        return np.column_stack([matrix[np.ix_(shown, shown)], *rest]).round(4).tolist()

    def connections(classes: np.ndarray) -> list[list[float]]:
        counts = confusion(classes[ends], others, n_classes)
        return cut(counts / counts.sum(1, keepdims=True).clip(1))

    right, every = true == predicted, -(-len(rows) // _MOST_ROWS)
    return {
        "classes": [model.classes[k] for k in shown],
        "confusion": cut(confusion(true, predicted, n_classes)),
        "connections": {"true": connections(true), "predicted": connections(predicted)} if len(ends) else None,
        "by_degree": _accuracy_by(np.diff(neighbours.indptr), right, _DEGREES),
        "by_homophily": _accuracy_by(alike[seen > 0] / seen[seen > 0], right[seen > 0], _ALIKE),
        "importance": _importance(model, task, rows[::every], true[::every], seconds),
    }
