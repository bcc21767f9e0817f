"""Which examples of a graph a fitted model is asked for, and its inputs for those."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from graphwright.base.errors import InputError
from graphwright.graph.graph import Graph
from graphwright.models.ensemble import Model
from graphwright.models.model import Encodings
from graphwright.nn.inputs import Inputs
from graphwright.readers.arrays import check_graph
from graphwright.readers.rows import read_rows, read_time
from graphwright.tables.files import TableSource


class Request(NamedTuple):
    """The examples to predict.

    Attributes:
        inputs: Those of each of the model's pipelines.
        times: As the user wrote them, if the examples are timed.
        rows: The examples' rows in the inputs.
    """

    inputs: list[Inputs]
    ids: np.ndarray
    times: np.ndarray | None
    rows: np.ndarray | slice
    warnings: list[str]


def request_of(model: Model, graph: Graph, rows: TableSource | None = None, at: object = None) -> Request:
    """Ask for a table of ids and times, for every node at a time, or else for the graph's own examples."""
    check_graph(graph)
    linked = next((pipeline.linked for pipeline in model.pipelines if pipeline.linked), None)
    timed = linked if linked and linked.form == "timed" else None
    if rows is not None and at is not None:
        raise InputError("--rows and --at each say what to predict.\nPass one of them.")
    examples = (
        read_rows(graph, rows) if rows is not None else read_time(graph, at) if at is not None and timed else None
    )
    if not timed and (at is not None or (examples and examples.written is not None)):
        raise InputError(
            "the model was trained on labels without times, so it predicts no node at a time.\n"
            "Leave out the times, or train it with --time and labels that have a time."
        )
    if timed and examples and examples.written is None:
        raise InputError("the model predicts a node at a time.\nAdd a column called time to --rows, or pass --at TIME.")
    encodings = Encodings(graph, examples if timed else None)
    inputs = [pipeline.inputs(encodings) for pipeline in model.pipelines]
    drift = chain(*(pipeline.drift_warnings(graph, own) for pipeline, own in zip(model.pipelines, inputs, strict=True)))
    warnings = [*(examples.graph.warnings if examples else ()), *dict.fromkeys(drift)]
    if timed:
        examples = encodings.examples(timed)
        return Request(inputs, examples.graph.ids, examples.written, slice(None), warnings)
    chosen = slice(None) if examples is None else examples.nodes
    return Request(inputs, graph.ids[chosen], None, chosen, warnings)
