"""From a graph to the task that a search gets, and to the evaluation that it does not get."""

from collections.abc import Callable
from dataclasses import dataclass

from graphwright.base.errors import InputError
from graphwright.base.wording import counted
from graphwright.evaluation.scoring import Evaluation
from graphwright.graph.example_rows import ExampleRows, examples_of
from graphwright.graph.example_splits import split_examples, with_some_validation
from graphwright.graph.graph import Graph
from graphwright.models.encoders import fit_encoders
from graphwright.models.model import Encodings
from graphwright.models.pipeline import Pipeline
from graphwright.relational.encoding import Form, form_of
from graphwright.runs.data_warnings import data_warnings
from graphwright.runtime.context import Progress
from graphwright.search.methods import Method
from graphwright.search.options import Options
from graphwright.tables.schema import Schema
from graphwright.targets.choosing import fit_target
from graphwright.targets.table_warnings import table_warnings
from graphwright.training.task import Task


@dataclass(frozen=True)
class Prepared:
    """A graph that is split and encoded.

    Attributes:
        blank: The model's encoder and target, without members.
        examples: The rows that are predicted: the nodes, or nodes at times.
        warnings: Those that preparing gave, beyond the graph's own.
    """

    task: Task
    blank: Pipeline
    evaluation: Evaluation
    examples: ExampleRows
    warnings: list[str]


def prepare(
    graph: Graph,
    split_spec: str | None,
    options: Options,
    note: Callable[[str], None],
    method: Method | None = None,
    progress: Progress = lambda step, done: None,
) -> Prepared:
    method = method or Method.choose(None, {})
    form, rows = _form_for(graph, method, note), examples_of(graph)
    given = split_examples(rows, split_spec, options.seed)
    split = with_some_validation(rows, given, options.seed)
    if drawn := len(split.validation) - len(given.validation):
        note(f"The split has no validation nodes, so {drawn:,} of its training nodes serve as those.")
    if given.in_gap:
        note(
            f"Left out of training: {counted(given.in_gap, 'example')}, whose labels are not yet known "
            "when the split's next part starts."
        )
    target, metric = fit_target(rows.graph, split, options.metric)
    encoder, linked = fit_encoders(graph, form, rows, split, method.has_layers, method.settings.text_model, progress)
    if linked and method.has_layers and linked.tables is linked.edges is None and linked.aggregator.keys:
        note("The tables are too large for graph layers, so models read their aggregates alone.")
    examples, inputs = target.encode(rows.graph), Encodings(graph, rows).by(encoder, linked)
    warnings = data_warnings(graph if form in (None, "edges") else rows.graph, split)
    warnings += table_warnings(graph, rows, split, linked, inputs.store) if linked else []
    if split_spec is None and graph.splits:
        warnings.append("The graph came with a split, which was not used. Pass --split 0 to use it.")
    train, validation = (target.learnable(examples.take(index)) for index in (split.train, split.validation))
    task = Task(inputs, target, metric, train, validation).showing_labels()
    blank = Pipeline(encoder, Schema.of(graph.reading), target, linked=linked)
    return Prepared(task, blank, Evaluation(examples, split, metric, rows if form == "timed" else None), rows, warnings)


def _form_for(graph: Graph, method: Method, note: Callable[[str], None]) -> Form | None:
    """Return how the method reads the graph's database, or say that it cannot."""
    form = form_of(graph)
    if form == "timed" and method.reads_tables and Schema.of(graph.reading).label_delay is None:
        note("Without --label-delay, no known label is read as input, and the split leaves no gap.")
    if method.reads_tables or form is None:
        return form
    if form != "edges":
        what = "examples with times, as it would read later rows" if form == "timed" else "linked tables"
        raise InputError(f"the method {method.name} cannot use {what}.\nPass --method auto, lightgbm or linear.")
    if graph.database is not None:
        note(f"The method {method.name} reads only which nodes are linked. auto also reads edges' columns and repeats.")
    return None
