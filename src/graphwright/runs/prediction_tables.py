"""The CSV files of a run: writing them, and reading them back."""

import io
from collections.abc import Callable, Iterable, Mapping
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from graphwright.graph.example_rows import ExampleRows
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.models.ensemble import Model
from graphwright.models.pipeline import Predicted

PREDICTIONS, HELD_OUT, SPLIT = "predictions.csv", "held_out.csv", "split.csv"
WHOLE_SPLIT = "whole_split.csv"  # at a site that was cut from one graph
GAP = "gap"  # in split.csv, a labelled example that only the refit learned from
_ROWS_AT_ONCE = 2**16


def _as_csv(
    ids: np.ndarray,
    times: np.ndarray | None,
    columns_of: Callable[[slice], Mapping[str, np.ndarray]],
    texts: Iterable[str],
) -> bytes:
    """Return CSV with quotes only if some text needs them. pyarrow writes numbers many times faster than pandas.

    Args:
        columns_of: Gives some rows of the columns after the ids and the times.
        texts: All the text that those may hold.
    """

    def table_of(rows: slice) -> dict[str, np.ndarray]:
        return {"id": ids[rows], **({} if times is None else {"time": times[rows]}), **columns_of(rows)}

    chunks = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(ids), _ROWS_AT_ONCE)]
    of_ids = ("".join(ids[rows]) for rows in chunks if ids.dtype == object)
    every_text = chain(texts, () if times is None else pd.unique(times), of_ids)
    quoting = "needed" if any(mark in text for text in every_text for mark in ',"\r\n') else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    content = io.BytesIO()
    content.write(pd.DataFrame(columns=[*table_of(slice(0))]).to_csv(index=False, lineterminator="\n").encode())
    for rows in chunks:
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table(table_of(rows)), text, options)
        content.write(text.getvalue())
    return content.getvalue()


def predictions_csv(ids: np.ndarray, predicted: Predicted[Model], times: np.ndarray | None = None) -> bytes:
    target = predicted.model.target
    return _as_csv(ids, times, lambda rows: target.output_columns(predicted.values[rows]), target.texts)


def _parts(examples: ExampleRows, split: Split, others: str) -> np.ndarray:
    """Name each example's part. ``others`` is for those that have a label and no part."""
    parts = np.where(examples.graph.labelled, np.array(others, object), np.array("", object))
    parts[split.train], parts[split.validation], parts[split.test] = "train", "validation", "test"
    return parts


def split_csv(examples: ExampleRows, split: Split, refitted: bool) -> bytes:
    parts = _parts(examples, split, GAP if refitted else "")
    return _as_csv(examples.graph.ids, examples.written, lambda rows: {"split": parts[rows]}, ())


def held_out_csv(examples: ExampleRows, split: Split, scored: Predicted[Model]) -> bytes:
    """Return the predictions behind the scores, each with its part and its label."""
    index, graph, target = np.union1d(split.validation, split.test), examples.graph, scored.model.target
    parts, labels = _parts(examples, split, "")[index], _written_labels(graph, index)

    def columns_of(rows: slice) -> dict[str, np.ndarray]:
        return target.output_columns(scored.values[index[rows]]) | {"split": parts[rows], "label": labels[rows]}

    times = None if examples.written is None else examples.written[index]
    return _as_csv(graph.ids[index], times, columns_of, (*target.texts, *graph.classes))


def _written_labels(graph: Graph, index: np.ndarray) -> np.ndarray:
    labels, names = graph.labels[index], np.array(graph.classes, object)
    if graph.task == "multilabel":
        return np.array([";".join(names[row == 1]) for row in labels], object)
    return labels if graph.task == "regression" else names[labels]


def as_frame(content: bytes, task: str) -> pd.DataFrame:
    """Read one of these files, with its text exactly as it is."""
    texts = ["id", "time", "split"] + ["prediction", "label"] * (task != "regression")
    options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(texts, pa.string()))
    table = pyarrow.csv.read_csv(io.BytesIO(content), None, pyarrow.csv.ParseOptions(newlines_in_values=True), options)
    return table.to_pandas().astype({name: float for name in table.column_names if name not in texts})
