"""What every method ends with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from graphwright.features.encoding import Encoder
from graphwright.graph.graph import Graph
from graphwright.graph.store import GraphStore
from graphwright.nn.inputs import Inputs


class Encodings:
    """A graph as each encoder gives it. Models whose encoders agree share one encoding, and its hop sets."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._made: list[tuple[Encoder, Inputs]] = []

    def by(self, encoder: Encoder) -> Inputs:
        inputs = next((inputs for other, inputs in self._made if other.transforms_like(encoder)), None)
        if inputs is None:
            inputs = Inputs(GraphStore.of(encoder.transform(self._graph), encoder.clip_weights(self._graph)))
            self._made.append((encoder, inputs))
        return inputs


class Model(Protocol):
    """A `Pipeline` or an `Ensemble`."""

    def predict(self, graph: Encodings, nodes: np.ndarray | None = None) -> np.ndarray:
        """Return the predictions for some nodes, or for every node."""


@dataclass(frozen=True)
class Ensemble:
    """The weighted mean of models of one target. Each may have an encoder of its own."""

    weights: Sequence[float]
    models: Sequence[Model]

    def predict(self, graph: Encodings, nodes: np.ndarray | None = None) -> np.ndarray:
        parts = (weight * model.predict(graph, nodes) for weight, model in zip(self.weights, self.models, strict=True))
        return np.asarray(sum(parts))
