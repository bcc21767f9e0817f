"""From a graph to the task that a search gets, and to the evaluation that it does not get."""

from collections.abc import Callable
from dataclasses import dataclass

from graphwright.evaluation.scoring import Evaluation
from graphwright.features.encoding import Encoder
from graphwright.graph.graph import Graph
from graphwright.graph.splits import make_split, with_validation
from graphwright.models.model import Encodings
from graphwright.models.pipeline import Pipeline
from graphwright.runs.data_warnings import data_warnings
from graphwright.runtime.context import Progress
from graphwright.search.options import Options
from graphwright.tables.schema import Schema
from graphwright.targets.choosing import fit_target
from graphwright.training.task import Task


@dataclass(frozen=True)
class Prepared:
    """A graph that is split and encoded.

    Attributes:
        blank: The model's encoder and target, without members.
        warnings: Those that preparing gave, beyond the graph's own.
    """

    task: Task
    blank: Pipeline
    evaluation: Evaluation
    warnings: list[str]


def prepare(
    graph: Graph,
    split_spec: str | None,
    options: Options,
    note: Callable[[str], None],
    text_model: str | None = None,
    progress: Progress = lambda step, done: None,
) -> Prepared:
    given = make_split(graph, split_spec, options.seed)
    split = with_validation(graph, given, options.seed)
    if drawn := len(split.validation) - len(given.validation):
        note(f"The split has no validation nodes, so {drawn:,} of its training nodes serve as those.")
    target, metric = fit_target(graph, split, options.metric)
    encoder = Encoder.fit(graph, [split.column], text_model=text_model, progress=progress)
    warnings = data_warnings(graph, split)
    if split_spec is None and graph.splits:
        warnings.append("The graph came with a split, which was not used. Pass --split 0 to use it.")
    examples = target.encode(graph)
    inputs = Encodings(graph).by(encoder)
    train, validation = (target.learnable(examples.take(index)) for index in (split.train, split.validation))
    task = Task(inputs, target, metric, train, validation).showing_labels()
    return Prepared(
        task, Pipeline(encoder, Schema.of(graph.reading), target), Evaluation(examples, split, metric), warnings
    )
