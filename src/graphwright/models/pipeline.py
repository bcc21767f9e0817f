"""A model that encodes a graph and predicts from that: all that a run folder needs for prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from graphwright.features.encoding import Encoder
from graphwright.graph.graph import Graph
from graphwright.models.known_nodes import KnownHistory, KnownLabels, KnownPoints, KnownPositions
from graphwright.models.members import EnsembleMember, blend
from graphwright.models.model import Encodings
from graphwright.nn.aggregates import within_reach
from graphwright.nn.architecture import embeddings_of
from graphwright.nn.geometry.embedding import Embedding
from graphwright.nn.inputs import Inputs
from graphwright.relational.encoding import LinkedEncoder
from graphwright.tables.schema import Schema
from graphwright.targets.numbers import Numbers
from graphwright.targets.target import Target
from graphwright.training.spread import Spread

_ROWS_AT_ONCE = 2**16

M = TypeVar("M", covariant=True)


@dataclass(frozen=True)
class Pipeline:
    """An encoder, and the calibrated mean of the members that read its features.

    Attributes:
        schema: How the graph was read, for reading others alike.
        inverse_temperature: The factor that calibrates the members' mean.
        known_labels: The labels that members take as input, if any does.
        fallback_members: Members that read no labels and no positions. They predict the nodes that have no known
            label within reach, or no position.
        known_positions: Those that members read, if any does.
        spread: For numbers, what makes some intervals wider than others.
        fallback_spread: How many times as large the fallback members' errors are.
        linked: How it reads edge columns, linked tables and times, if it does.
        known_points: The nodes in each of `embeddings`, if there are any.
    """

    encoder: Encoder
    schema: Schema
    target: Target
    members: tuple[EnsembleMember, ...] = ()
    inverse_temperature: float = 1.0
    known_labels: KnownLabels | KnownHistory | None = None
    fallback_members: tuple[EnsembleMember, ...] = ()
    known_positions: KnownPositions | None = None
    spread: Spread | None = None
    fallback_spread: float = 1.0
    linked: LinkedEncoder | None = None
    known_points: KnownPoints | None = None

    @property
    def embeddings(self) -> list[Embedding]:
        return embeddings_of(*(member.predictor.architecture for member in (*self.members, *self.fallback_members)))

    @property
    def pipelines(self) -> tuple["Pipeline", ...]:
        """As an `Ensemble` of one."""
        return (self,)

    @property
    def heaviest(self) -> "Pipeline":
        return self

    def combine(self, predictions: Sequence[np.ndarray]) -> np.ndarray:
        return predictions[0]

    def predict(self, graph: Encodings, nodes: np.ndarray | None = None) -> np.ndarray:
        return self.predict_from(self.inputs(graph), nodes)

    def inputs(self, graph: Encodings) -> Inputs:
        inputs = graph.by(self.encoder, self.linked)
        inputs = inputs if self.known_labels is None else self.known_labels.given_to(inputs)
        inputs = inputs if self.known_points is None else self.known_points.given_to(inputs, self.embeddings)
        return inputs if self.known_positions is None else self.known_positions.given_to(inputs)

    def predict_from(self, inputs: Inputs, nodes: np.ndarray | None = None) -> np.ndarray:
        """Like `predict`, for a caller that holds the inputs."""
        nodes = np.arange(inputs.store.n_examples) if nodes is None else nodes
        falls_back = self.falls_back(inputs, nodes)
        predictions = np.zeros((len(nodes), self.target.width))
        for members, chosen in ((self.members, ~falls_back), (self.fallback_members, falls_back)):
            if chosen.any():
                predictions[chosen] = blend(members, self.target, inputs, nodes[chosen])
        for rows in np.array_split(predictions, len(nodes) // _ROWS_AT_ONCE + 1):
            rows[:] = self.target.scale(rows, self.inverse_temperature)
        if isinstance(self.target, Numbers):
            return np.column_stack([predictions, self.spreads(inputs, nodes, self.target.transformed(predictions))])
        return predictions

    def falls_back(self, inputs: Inputs, nodes: np.ndarray) -> np.ndarray:
        """Mark the nodes that the fallback members predict."""
        marked = np.zeros(len(nodes), bool)
        if self.fallback_members and self.known_labels is not None:
            marked |= ~within_reach(inputs)[nodes]
        if self.fallback_members and self.known_positions is not None and inputs.store.positions is not None:
            marked |= ~inputs.store.positions[nodes].any(1)
        return marked

    def own_labels(self, inputs: Inputs) -> Inputs:
        """Return a task's inputs without their labels, unless the model keeps those."""
        return inputs if self.known_labels is not None else Inputs(inputs.store, inputs.cache.for_other_labels())

    def spreads(self, inputs: Inputs, nodes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return how large the errors of predicted numbers, on the transformed scale, are likely to be."""
        spreads = np.where(self.falls_back(inputs, nodes), self.fallback_spread, 1.0)
        for start in range(0, len(nodes), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            spreads[rows] *= self.spread(self.own_labels(inputs), nodes[rows], predicted[rows]) if self.spread else 1
        return spreads

    def drift_warnings(self, graph: Graph, inputs: Inputs) -> list[str]:
        """Return a sentence on each thing that the model learned from and this graph lacks."""
        designs, found = [member.predictor.architecture for member in self.members], self.encoder.drift_warnings(graph)
        if any(design.weighted for design in designs) and graph.edge_weights is None and graph.n_edges:
            found.append("The model reads edge weights, and this graph has none. Name their column with --weight.")
        relations = {name for design in designs for name in design.relations}
        if (
            relations
            and not inputs.store.is_typed
            and relations.isdisjoint(inputs.store.edge_type_names)
            and graph.n_edges
        ):
            found.append("The model reads edge types that this graph lacks. Name their column with --relation.")
        if self.known_points is not None and not inputs.store.points:
            found.append(
                "Most of this graph's nodes are new to the model, so Geom-GCN embeds them anew. Its quadrants then "
                "differ from those that it was trained on, and it may do worse than its score."
            )
        positions = inputs.store.positions
        lacks_labels = self.known_labels is not None and not inputs.has_labels
        if lacks_labels or (self.known_positions is not None and positions is not None and not positions.any()):
            kept, setting = ("its training labels", "labels") if lacks_labels else ("its nodes' positions", "positions")
            found.append(
                f"The model takes {kept} as input, and this graph has none of those nodes: its ids are "
                "new, or belong to nodes with unrelated features. "
                + (
                    f"Models that read no {setting} stand in, and may do worse than the score."
                    if self.fallback_members
                    else f"It will do worse than its score. Fit it with --set {setting}=false."
                )
                + " Its intervals will be too narrow."
                * (isinstance(self.target, Numbers) and not self.fallback_members)
            )
        return found


class Predicted(NamedTuple, Generic[M]):
    """A model with its predictions: a row for each node, which is right at least for the held-out ones."""

    model: M
    values: np.ndarray
