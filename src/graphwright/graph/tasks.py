"""Whether labels are classes, numbers or sets: as the user says, or as the labels leave no doubt."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quoted
from graphwright.graph.graph import Graph
from graphwright.graph.label_checks import are_amounts, check_classes, example_of_a_set
from graphwright.graph.label_values import Place, matrix_labels, number_labels, set_labels
from graphwright.graph.labels import are_too_varied, array_labels, label_types, text_labels, without_unlabelled
from graphwright.tables.cells import as_frame, as_text, matches
from graphwright.tables.limits import LIMITS
from graphwright.tables.notes import Notes
from graphwright.tables.numbers import decimal_evidence, is_typed_number, parse_numbers
from graphwright.tables.schema import Schema

_SAMPLE = 5_000  # different cells, from which a task is inferred
_READ_AS = {"regression": "numbers, and the task is regression", "multilabel": "sets, and the task is multilabel"}


class Labels(NamedTuple):
    """A graph's ``labels`` and ``classes``, and the entries of its ``reading`` that describe them."""

    values: np.ndarray
    classes: tuple[str, ...]
    reading: dict[str, Any]


def task_to_read(asked: str | None, stored: Schema) -> str | None:
    """Return the task that was asked for, else that of the model's graph, else None for one to be inferred."""
    return asked or (stored.task if stored else None)


def column_labels(
    column: pd.Series,
    task: str | None,
    where: str,
    place: Place,
    notes: Notes,
    unlabelled: Collection[str] = (),
    decimal: Callable[[], str | None] = lambda: None,
) -> Labels:
    """Read a column of labels. ``decimal`` gives its decimal mark, and is called only for numbers."""
    text = without_unlabelled(as_text(column), unlabelled, where, notes)
    if task is None:
        task = _inferred(text)
        if task != "classification":
            notes.add(f"{where} has too many different values for classes. They are read as {_READ_AS[task]}.")
    if task == "multilabel":
        return Labels(*set_labels(text, where, place, notes), {"task": task})
    if task == "regression":
        cells = column.where(np.asarray(pc.not_equal(text, ""))) if is_typed_number(column) else _series(text)
        return Labels(number_labels(cells, decimal(), where, place, notes), (), {"task": task})
    return Labels(*text_labels(text, where, notes), label_types(column))


def _series(text: pa.Array) -> pd.Series:
    return as_frame({"label": text})["label"]


def _inferred(text: pa.Array) -> str:
    """Labels that can be read as classes are classes."""
    filled = text.filter(pc.not_equal(text, ""))
    different = filled.unique()
    is_past_limit = len(different) > LIMITS["classes"]
    if is_past_limit and example_of_a_set(different[:_SAMPLE].to_pylist()):
        return "multilabel"
    if not is_past_limit and not are_too_varied(different, len(filled)):
        return "classification"
    values, unreadable = parse_numbers(_series(filled))
    has_codes = matches(different[:_SAMPLE], r"0\d+").any()
    return "regression" if unreadable.mean() < 0.1 and not has_codes and _are_amounts(values) else "classification"


def _are_amounts(values: np.ndarray) -> bool:
    numbers, sizes = np.unique(values[np.isfinite(values)], return_counts=True)
    return are_amounts(dict(zip(numbers.tolist(), sizes.tolist(), strict=True)))


def given_labels(values: Any, n_nodes: int, task: str | None, where: str, notes: Notes) -> Labels:
    """Read an array, a list or a matrix of labels."""

    def place(row: int) -> str:
        return f"{where}, row {row}"

    if values is None:
        return Labels(np.full(n_nodes, -1, np.int64), (), label_types(None))
    array = _as_array(values)
    if array.shape[:1] != (n_nodes,) or array.ndim > 2:
        raise InputError(
            f"{where} has labels of shape {array.shape} for {counted(n_nodes, 'node')}. Give a row for each node."
        )
    if array.ndim == 2 and (array.shape[1] != 1 or (task == "multilabel" and array.dtype.kind in "biuf")):
        return _sets_of_matrix(array, getattr(values, "columns", range(array.shape[1])), task, where)
    array = array.reshape(n_nodes)
    if array.dtype.kind not in "biuf":
        return column_labels(pd.Series(array, dtype=object), task, where, place, notes)
    if task is None and _are_no_class_numbers(array):
        notes.add(f"{where} has labels that cannot be classes. They are read as {_READ_AS['regression']}.")
        task = "regression"
    if task == "regression":
        return Labels(number_labels(pd.Series(array, dtype=float), None, where, place, notes), (), {"task": task})
    if task == "multilabel":
        return column_labels(pd.Series(array).where(array >= 0), task, where, place, notes)
    negative = {"negative_labels": True} if (array < 0).any() else {}
    return Labels(*array_labels(array, where, notes), label_types(values) | negative)


def _as_array(values: Any) -> np.ndarray:
    """Keep a node's list of labels in one cell, unless the lists are the rows of a matrix of numbers."""
    if scipy.sparse.issparse(values):
        return values.toarray()
    if not isinstance(values, list | tuple) or not any(map(pd.api.types.is_list_like, values)):
        return np.asarray(values)
    is_matrix = all(isinstance(x, list | tuple | np.ndarray) for x in values) and len({*map(len, values)}) == 1
    matrix = np.asarray(values) if is_matrix else None
    return matrix if matrix is not None and matrix.dtype.kind in "biuf" else pd.Series(values, dtype=object).to_numpy()


def _are_no_class_numbers(array: np.ndarray) -> bool:
    finite = array[np.isfinite(array)].astype(float)
    if (finite != np.round(finite)).any():
        return True
    return len(np.unique(finite[finite >= 0])) > LIMITS["classes"] and _are_amounts(finite)


def _sets_of_matrix(matrix: np.ndarray, names: Collection[object], task: str | None, where: str) -> Labels:
    problem = f"{where} has labels of shape {matrix.shape}"
    if task not in (None, "multilabel") or matrix.dtype.kind not in "biuf":
        raise InputError(f"{problem}. Give one class or one number for each node, or a matrix of 0 and 1.")
    labels, classes = matrix_labels(matrix, [*map(str, names)], where)
    if task is None and (labels[(labels >= 0).any(1)].sum(1) == 1).all():
        raise InputError(
            f"{problem}, with a single 1 in each row.\nGive each node's class, as argmax(1) does, or pass the task "
            "multilabel."
        )
    return Labels(labels, classes, {"task": "multilabel"})


def with_task(graph: Graph, task: str) -> Graph:
    """Return a graph with its classes read anew as numbers or as sets."""
    if graph.task == task:
        return graph
    if graph.task != "classification":
        raise InputError(f"the labels were read for the task {graph.task}, not {task}.\nLoad them with task={task!r}.")
    schema = Schema.of(graph.reading)
    if task == "regression" and schema.negative_labels:
        raise InputError(
            "the labels were read as class numbers, so the negative ones were taken for unlabelled.\n"
            "Load the graph with task='regression', and write NaN where a label is not known."
        )
    timed = graph.timed_labels
    names = pd.Series(np.array([*graph.classes, ""], object)[graph.labels if timed is None else timed.labels])
    notes, where = _notes_without_classes(graph), f"Column {quoted(schema.label)}" if schema.label else "The labels"

    def place(row: int) -> str:
        return f"{where}, node {quoted(graph.ids[row if timed is None else timed.nodes[row]])}"

    def decimal() -> str:
        proved, doubtful = decimal_evidence(pd.Series(graph.classes, dtype=object))
        ways = [*(proved if len(proved) == 1 else ()), *schema.flagged, *schema.notation.values()]
        mark = next((way for way in ways if way in (".", ",")), None)
        if mark is None and doubtful is not None and "," in graph.classes[doubtful]:
            raise InputError(
                f"{where}: {quoted(graph.classes[doubtful])} may have a decimal comma or thousands.\n"
                "Load the graph with task='regression' and the option decimal."
            )
        return mark or "."

    labels = column_labels(names, task, where, place, notes, decimal=decimal)
    timed = None if timed is None else replace(timed, labels=labels.values)
    return replace(
        graph,
        labels=labels.values if timed is None else timed.latest(graph.n_nodes),
        timed_labels=timed,
        classes=labels.classes,
        notes=tuple(notes.sentences),
        warnings=tuple(notes.warnings),
        reading=schema.replace(integer_labels=False, boolean_labels=False, **labels.reading).to_json(),
    )


def _notes_without_classes(graph: Graph) -> Notes:
    """Return a graph's notes, less the doubts that its labels are classes."""
    doubts = Notes()
    labels = graph.labels if graph.timed_labels is None else graph.timed_labels.labels
    check_classes(graph.classes, np.bincount(labels[labels >= 0], minlength=len(graph.classes)), "", doubts)
    endings = tuple(doubts.warnings)
    return Notes(*([x for x in found if not x.endswith(endings)] for found in (graph.notes, graph.warnings)))
