"""Where a scored model is right and wrong, and what it leans on. This comes after every choice, for the report."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from graphwright.evaluation.scoring import Evaluation
from graphwright.graph.examples import Examples
from graphwright.graph.strata import quantile_cuts
from graphwright.models.ensemble import Model
from graphwright.models.pipeline import Pipeline, Predicted
from graphwright.nn.inputs import Inputs
from graphwright.relational.aggregator import Aggregator
from graphwright.relational.paths import end_of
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
_PERIODS, _FEWEST_IN_A_PERIOD = 8, 100
_MOST_LINKED_COLUMNS = 12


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


@contextmanager
def _with_table_shuffled(inputs: Inputs, columns: np.ndarray, rows: np.ndarray) -> Iterator[Inputs]:
    """Yield the inputs with some aggregates shuffled among some examples. They are changed and restored."""
    x, cells = inputs.store.aggregates, np.ix_(rows, columns)
    assert x is not None
    original = x[cells]
    try:
        x[cells] = np.random.default_rng(0).permutation(original)
        yield inputs
    finally:
        x[cells] = original


def _aggregate_groups(aggregator: Aggregator) -> dict[str, list[int]]:
    """Return the places of the aggregates of each of the other tables' columns, for those with the most."""
    groups: dict[str, list[int]] = {}
    for place, aggregate in enumerate(aggregator.aggregates):
        if aggregate.quantity and aggregate.quantity.column:
            table = end_of(aggregate.path, aggregator.main)
            for column in aggregate.quantity.columns:
                groups.setdefault(f"{table}.{column}", []).append(place)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1]))[:_MOST_LINKED_COLUMNS])


def _importance(model: Pipeline, task: Task, examples: Examples, seconds: float) -> dict[str, Any]:
    """Shuffle the aggregates of one table after another, and then each column, for as long as ``seconds`` allow."""
    deadline = time.monotonic() + seconds
    leaders = model.members[:: task.folds][:_MOST_MEMBERS]
    total = sum(member.weight for member in leaders)
    model = replace(
        model, members=tuple(x._replace(weight=x.weight / total) for x in leaders), fallback_members=(), spread=None
    )
    n_examples = task.inputs.store.n_examples
    order = np.append(np.random.default_rng(0).permutation(n_examples), np.arange(n_examples, task.inputs.n_nodes))

    def measure(inputs: Inputs) -> np.ndarray:
        predictions = model.predict_from(inputs, examples.nodes)
        score = model.target.score(task.metric, examples.y, predictions) or 0.0  # an undefined one never changes
        return np.array([model.target.loss_of_predictions(predictions, examples.y), task.metric.signed(score)])

    tables = np.array(model.linked.aggregator.tables if model.linked else (), object)
    shuffles: dict[tuple[str, str], Callable[[], AbstractContextManager[Inputs]]] = {}
    for name in dict.fromkeys(tables) if any(x.predictor.architecture.tables for x in leaders) else ():
        shuffles["table", name] = partial(
            _with_table_shuffled, task.inputs, np.flatnonzero(tables == name), examples.nodes
        )
    for name, places in _aggregate_groups(model.linked.aggregator).items() if model.linked and shuffles else ():
        shuffles["column", name] = partial(_with_table_shuffled, task.inputs, np.array(places), examples.nodes)
    n_linked = sum(kind == "column" for kind, _ in shuffles)
    for name, columns in _column_groups(model, task).items():
        shuffles["column", name] = partial(_shuffled, task.inputs, columns, order)

    effects: dict[str, list[dict[str, Any]]] = {"table": [], "column": []}
    began = time.monotonic()
    before = measure(task.inputs) if shuffles and seconds > 0 else None
    for (kind, name), shuffle in () if before is None else shuffles.items():
        if 2 * time.monotonic() - began > deadline:
            break
        began = time.monotonic()
        with shuffle() as shuffled:
            loss, gain = (measure(shuffled) - before).tolist()
        effects[kind].append({kind: name, "loss_rise": loss, "score_fall": -gain})
    return {
        **{f"{kind}s": sorted(found, key=lambda entry: -entry["loss_rise"]) for kind, found in effects.items()},
        "of": n_linked + (model.encoder.n_features if model.encoder.matrix else len(model.encoder.columns)),
        "members": len(leaders),
    }


def seconds_for_insights(context: RunContext) -> float:
    """Return how long a run may spend on explaining its model."""
    deadline = context.deadline
    if not deadline.is_limited and not deadline.interrupted:
        return max(5.0, 0.03 * context.phases.elapsed)
    return max(0.5, min(deadline.remaining, 0.03 * (deadline.end - context.phases.origin)))


def _by_period(predicted: Predicted[Model], evaluation: Evaluation, times: np.ndarray) -> list[dict[str, Any]]:
    """Return the score in successive periods, each with about as many of the scored examples."""
    target, scored = predicted.model.target, evaluation.scored
    periods = np.searchsorted(quantile_cuts(times, min(_PERIODS, max(2, len(times) // _FEWEST_IN_A_PERIOD))), times)
    found = []
    for period in np.unique(periods):
        own = scored.take(periods == period)
        score = target.score(evaluation.metric, own.y, predicted.values[own.nodes])
        found.append({"period": evaluation.period(own.nodes), "nodes": len(own), "score": score})
    return found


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
    if task.inputs.store.is_typed:  # whose examples have no neighbours among themselves
        neighbours = scipy.sparse.csr_array((len(scored), len(evaluation.examples)))
    else:
        neighbours = task.inputs.near("undirected").members[scored.nodes]
    target, predictions, errors = model.target, predicted.values[scored.nodes], {}
    if isinstance(target, Classes):
        errors = errors_by_group(target, evaluation.examples, scored.y, predictions, neighbours)
    elif isinstance(target, Numbers):
        errors = errors_of_numbers(target, scored.y, predictions, np.diff(neighbours.indptr))
    if task.inputs.store.is_typed:
        errors["by_degree"] = []
    if evaluation.timed:
        errors["by_period"] = _by_period(predicted, evaluation, evaluation.timed.times[scored.nodes])
    sample = scored.take(slice(None, None, -(-len(scored) // _MOST_ROWS)))
    return {**errors, "importance": _importance(leading, task, sample, seconds)}
