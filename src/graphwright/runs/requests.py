"""Which examples of a graph a fitted model is asked for, and its inputs for those."""

from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list
from graphwright.evaluation.shift import shift_warnings
from graphwright.graph.example_rows import ExampleRows, examples_of
from graphwright.graph.graph import Graph
from graphwright.graph.tasks import with_task
from graphwright.models.ensemble import Model
from graphwright.models.fresh_labels import with_fresh_labels
from graphwright.models.model import Encodings
from graphwright.nn.inputs import Inputs
from graphwright.readers.arrays import check_graph
from graphwright.readers.rows import read_rows, read_time, times_of_run
from graphwright.relational.encoding import LinkedEncoder
from graphwright.runs.departed_nodes import departed_warnings
from graphwright.runs.run import Run
from graphwright.tables.files import TableSource
from graphwright.targets.classes import Classes
from graphwright.targets.label_sets import LabelSets
from graphwright.targets.stale_history import StaleHistory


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


class Asked(NamedTuple):
    """A table of ids and times, or a time for every node, or neither for the graph's own examples.

    Attributes:
        readable: Those of the graph's own examples whose labels the model may read as input.
    """

    rows: TableSource | None = None
    at: object = None
    readable: np.ndarray | slice | None = None


def timed_encoder(model: Model) -> LinkedEncoder | None:
    return next((x.linked for x in model.pipelines if x.linked and x.linked.form == "timed"), None)


def labelled_examples(model: Model, graph: Graph) -> tuple[Graph, ExampleRows]:
    """Return the graph with its labels read for the model's task, and its examples."""
    graph, is_timed = with_task(graph, model.target.task), timed_encoder(model) is not None
    examples = examples_of(graph)
    if is_timed and examples.written is None:
        if not graph.labelled.any():
            raise InputError("no labels were read.\nName their file with --labels, or call it labels.csv.")
        raise InputError("the model's labels had times, and these have none.\nGive the labels a column called time.")
    if not is_timed and examples.written is not None:
        raise InputError("these labels have times, and the model's had none.\nPass --ignore labels.time.")
    return graph, examples


def unknown_classes(model: Model, examples: Graph, index: np.ndarray | slice) -> list[str]:
    """Warn of labels that the model has no output for, as after a change of spelling."""
    target, labels = model.target, examples.labels[index]
    if not isinstance(target, Classes | LabelSets):
        return []
    present = np.unique(labels[labels >= 0]) if labels.ndim == 1 else np.flatnonzero((labels == 1).any(0))
    names = sorted({examples.classes[k] for k in present} - {target.names[k] for k in target.learned})
    return [f"The model has not learned these labels: {quote_list(names)}. Check their spelling."] if names else []


def shown_fresh_labels(
    model: Model, graph: Graph, inputs: list[Inputs], readable: np.ndarray | slice | None
) -> tuple[list[Inputs], list[str]]:
    """Return the pipelines' inputs with those of the graph's labels that are readable, and any warnings."""
    if readable is None:
        return inputs, []
    if all(pipeline.known_labels is None for pipeline in model.pipelines):
        return inputs, ["The model takes no labels as input, so --fresh-labels changes nothing."]
    examples = labelled_examples(model, graph)[1]
    shown = [with_fresh_labels(*pair, examples, readable) for pair in zip(model.pipelines, inputs, strict=True)]
    return shown, unknown_classes(model, examples.graph, readable)


def request_of(run: Run, graph: Graph, asked: Asked, is_scored: bool = False) -> Request:
    """``is_scored`` says that the graph's labels are there for a score."""
    check_graph(graph)
    model, (rows, at, readable) = run.model, asked
    timed = timed_encoder(model)
    if timed and timed.aggregator.timed and not (graph.database and graph.database.clock):
        raise InputError(
            "the model reads times, and this graph was loaded without any.\nLoad it with reading=model.reading_."
        )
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
    inputs, unread = shown_fresh_labels(model, graph, inputs, readable)
    drift = chain(*(pipeline.drift_warnings(graph, own) for pipeline, own in zip(model.pipelines, inputs, strict=True)))
    warnings = [*(examples.graph.warnings if examples else ()), *unread, *dict.fromkeys(drift)]
    warnings += shift_warnings(run.result.profile, graph, model, inputs, readable is not None)
    if timed:
        examples = encodings.examples(timed)
        warnings += StaleHistory(graph.database, timed.aggregator).warnings(examples.times) if graph.database else []
        warnings += _unread_labels(run, graph, examples) if readable is None and not is_scored else []
        if rows is None and (at is not None or graph.timed_labels is None):  # every node is predicted
            warnings += departed_warnings(run, graph, examples.graph.ids, examples.times.max())
        return Request(inputs, examples.graph.ids, examples.written, slice(None), warnings)
    chosen = slice(None) if examples is None else examples.nodes
    return Request(inputs, graph.ids[chosen], None, chosen, warnings)


def _unread_labels(run: Run, graph: Graph, asked: ExampleRows) -> list[str]:
    """Warn of labels that came after the run's, and that are old enough for some of the examples to read."""
    delays = [x.linked.delay for x in run.model.pipelines if x.linked and x.known_labels is not None]
    if not run.result.periods or not delays:
        return []
    period_ends = pd.Series([ends[1] for ends in run.result.periods.values()])
    last = times_of_run(graph, run.model.schema, period_ends, "the run").values.max()
    own = examples_of(graph)
    newer = int((own.graph.labelled & (own.times > last) & (own.times + delays[0] <= asked.times.max())).sum())
    sentence = (
        f"The graph has {counted(newer, 'label')} from after the model's training. "
        "Pass --fresh-labels to let it read them as input."
    )
    return [sentence] if newer else []
