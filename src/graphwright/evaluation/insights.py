"""Where a scored model is right and wrong, and what it leans on. This comes after every choice, for the report."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from graphwright.evaluation.scoring import Evaluation
from graphwright.graph.examples import Examples
from graphwright.models.ensemble import Model
from graphwright.models.pipeline import Pipeline, Predicted
from graphwright.nn.inputs import Inputs
from graphwright.runtime.context import RunContext
from graphwright.targets.class_details import errors_by_group
from graphwright.targets.classes import Classes
from graphwright.targets.number_details import errors_of_numbers
from graphwright.targets.numbers import Numbers
from graphwright.training.task import Task
from graphwright.training.trees import telling_columns

_MOST_COLUMNS, _MOST_OF_A_MATRIX = 40, 16  # that are shuffled
_MOST_ROWS = 5000
_MOST_MEMBERS = 3


def _column_groups(model: Pipeline, task: Task) -> dict[str, np.ndarray]:
    """Return each column's features. Of a wide matrix or table, take those that say most of the labels."""
    widths = {name: block.width for name, block in model.encoder.columns.items()}
    if model.encoder.matrix:
        return {f"feature {k}": np.array([k]) for k in telling_columns(task)[:_MOST_OF_A_MATRIX]}
    names = list(widths)
    owners = np.repeat(np.arange(len(widths)), list(widths.values()))
    order = dict.fromkeys([*owners[telling_columns(task)], *range(len(names))]) if names else {}
    return {names[k]: np.flatnonzero(owners == k) for k in list(order)[:_MOST_COLUMNS]}


@contextmanager
def _shuffled(inputs: Inputs, columns: np.ndarray, order: np.ndarray) -> Iterator[Inputs]:
    """Yield the inputs with some columns shuffled. To spare a copy, a dense matrix is changed and restored."""
    x = inputs.store.features
    if scipy.sparse.issparse(x):
        chosen = np.isin(np.arange(x.shape[1]), columns).astype(np.float32)
        yield inputs.with_features(
            x @ scipy.sparse.diags_array(1 - chosen) + (x @ scipy.sparse.diags_array(chosen))[order]
        )
        return
    original = x[:, columns]
    try:
        x[:, columns] = original[order]
        yield inputs.with_features(x)
    finally:
        x[:, columns] = original


def _importance(model: Pipeline, task: Task, examples: Examples, seconds: float) -> dict[str, Any]:
    """Shuffle one column after another over all nodes, for as long as ``seconds`` allow."""
    groups = _column_groups(model, task)
    deadline = time.monotonic() + seconds
    leaders = model.members[:: task.folds][:_MOST_MEMBERS]
    total = sum(member.weight for member in leaders)
    model = replace(
        model, members=tuple(x._replace(weight=x.weight / total) for x in leaders), fallback_members=(), spread=None
    )
    order = np.random.default_rng(0).permutation(task.inputs.n_nodes)

    def measure(inputs: Inputs) -> np.ndarray:
        predictions = model.predict_from(inputs, examples.nodes)
        score = model.target.score(task.metric, examples.y, predictions) or 0.0  # an undefined one never changes
        return np.array([model.target.loss_of_predictions(predictions, examples.y), task.metric.signed(score)])

    effects = []
    began = time.monotonic()
    before = measure(task.inputs) if groups and seconds > 0 else None
    for name, columns in () if before is None else groups.items():
        if 2 * time.monotonic() - began > deadline:
            break
        began = time.monotonic()
        with _shuffled(task.inputs, columns, order) as shuffled:
            loss, gain = (measure(shuffled) - before).tolist()
        effects.append({"column": name, "loss_rise": loss, "score_fall": -gain})
    return {
        "columns": sorted(effects, key=lambda entry: -entry["loss_rise"]),
        "of": model.encoder.n_features if model.encoder.matrix else len(model.encoder.columns),
        "members": len(leaders),
    }


def seconds_for_insights(context: RunContext) -> float:
    """Return how long a run may spend on explaining its model."""
    deadline = context.deadline
    if not deadline.is_limited and not deadline.interrupted:
        return max(5.0, 0.03 * context.phases.elapsed)
    return max(0.5, min(deadline.remaining, 0.03 * (deadline.end - context.phases.origin)))


def insights(
    predicted: Predicted[Model], leading: Pipeline, task: Task, evaluation: Evaluation, seconds: float
) -> dict[str, Any] | None:
    """Return the content of ``insights.json``, on the scored examples.

    Args:
        leading: The model's heaviest pipeline, whose columns are measured. ``task`` is the one that it learned.
    """
    model, scored = predicted.model, evaluation.scored
    if not len(scored):
        return None
    neighbours = task.inputs.near("undirected").members[scored.nodes]
    target, predictions, errors = model.target, predicted.values[scored.nodes], {}
    if isinstance(target, Classes):
        errors = errors_by_group(target, evaluation.examples, scored.y, predictions, neighbours)
    elif isinstance(target, Numbers):
        errors = errors_of_numbers(target, scored.y, predictions, np.diff(neighbours.indptr))
    sample = scored.take(slice(None, None, -(-len(scored) // _MOST_ROWS)))
    return {**errors, "importance": _importance(leading, task, sample, seconds)}
