"""Fitting the encoders of a model."""

from collections.abc import Callable
from dataclasses import replace

from graphwright.features.encoding import Encoder
from graphwright.graph.example_rows import ExampleRows
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.relational.encoding import Form, LinkedEncoder


def fit_encoders(
    graph: Graph,
    form: Form | None,
    examples: ExampleRows,
    split: Split,
    for_layers: bool = True,
    text_model: str | None = None,
    progress: Callable[[str, float], None] = lambda step, done: None,
) -> tuple[Encoder, LinkedEncoder | None]:
    """Return the encoder of the nodes' columns, and of the database if the graph has a ``form``.

    Neither reads a label. With timed examples, neither reads a row that is later than all those for validation.
    """
    known, nodes = split.train_and_validation, graph if form in (None, "edges") else examples.graph
    if form == "timed":  # each node once, or every name would seem to be a category that recurs
        nodes = examples.each_node_once(known)
    encoder = Encoder.fit(nodes, [split.column], text_model=text_model, progress=progress)
    if form is None:
        return encoder, None
    if form != "edges":  # where no degrees stand in for columns
        encoder = replace(encoder, guesses=tuple(x for x in encoder.guesses if x.column != "(degrees)"))
    return encoder, LinkedEncoder.fit(graph, form, examples.nodes[known], examples.times[known], for_layers)
