"""A graph as models read it."""

from graphwright.features.encoding import Encoder
from graphwright.graph.example_rows import ExampleRows
from graphwright.graph.graph import Graph
from graphwright.graph.store import GraphStore
from graphwright.nn.inputs import Inputs
from graphwright.relational.encoding import LinkedEncoder


class Encodings:
    """A graph as each encoder gives it. Models whose encoders agree share one encoding, and its hop sets.

    Args:
        examples: Those to encode for a model of timed examples, if not the graph's own.
    """

    def __init__(self, graph: Graph, examples: ExampleRows | None = None) -> None:
        self._graph, self._examples = graph, examples
        self._made: list[tuple[Encoder, LinkedEncoder | None, Inputs]] = []

    def examples(self, linked: LinkedEncoder) -> ExampleRows:
        if self._examples is None:
            self._examples = linked.examples_of(self._graph)
        return self._examples

    def by(self, encoder: Encoder, linked: LinkedEncoder | None = None) -> Inputs:
        graph = self._graph
        for other, other_linked, inputs in self._made:
            if other.transforms_like(encoder) and other_linked == linked:
                return inputs
        if linked is None:
            inputs = Inputs(GraphStore.of(encoder.transform(graph), encoder.clip_weights(graph)))
        else:
            inputs = Inputs(linked.store(graph, encoder, self.examples(linked)))
        self._made.append((encoder, linked, inputs))
        return inputs
