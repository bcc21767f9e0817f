"""A fitted model: what every method ends with, and all that prediction needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from graphwright.base.records import from_json, to_json
from graphwright.features.encoding import Encoder
from graphwright.graph.graph import Graph
from graphwright.models.known_labels import KnownLabels
from graphwright.nn.aggregates import n_means, within_reach
from graphwright.nn.architecture import Architecture, BoostingConfig, ModelConfig
from graphwright.nn.inputs import Inputs
from graphwright.nn.network import Network
from graphwright.targets.decision import Decision
from graphwright.training.loop import TrainConfig
from graphwright.training.trees import Trees

_CELLS_AT_ONCE = 4_000_000  # of features, for members that read a node's row alone


class EnsembleMember(NamedTuple):
    weight: float
    predictor: Network | Trees
    training: TrainConfig
    inverse_temperature: float = 1.0  # the factor on its logits


def network_with(architecture: Architecture, weights: Mapping[str, Tensor]) -> Network:
    """Return a network on the CPU, ready to predict."""
    n_features = len(weights["input.weight"]) // (1 + n_means(architecture))
    network = Network(architecture, n_features, weights["classifier.weight"].shape[1])
    network.load_state_dict(weights)
    return network.eval()


def predictor_with(design: ModelConfig, weights: Mapping[str, Tensor]) -> Network | Trees:
    return Trees(design, weights) if isinstance(design, BoostingConfig) else network_with(design, weights)


def blend(members: Sequence[EnsembleMember], inputs: Inputs, rows: np.ndarray | None = None) -> np.ndarray:
    """Return the members' weighted mean probabilities, for some rows or for every node."""
    index = torch.arange(inputs.n_nodes) if rows is None else torch.tensor(rows)

    def part(member: EnsembleMember, rows: Tensor | None) -> Tensor:
        with torch.no_grad():
            logits = member.predictor.eval()(inputs, rows).double().cpu()
        return member.weight * (member.inverse_temperature * logits).softmax(1)

    total: Any = 0
    flat = [member for member in members if not getattr(member.predictor.architecture, "layers", ())]
    if flat:  # chunks outermost, so that the members share each chunk's tables
        chunks = index.split(max(4096, _CELLS_AT_ONCE // min(inputs.n_features, 256)))
        total = torch.cat([torch.stack([part(member, chunk) for member in flat]).sum(0) for chunk in chunks])
    for member in members:
        if getattr(member.predictor.architecture, "layers", ()):
            inputs.make_room()
            # Rows that are asked for together are hidden together, so known ones must go fold by fold.
            together = rows is not None and not (inputs.known[rows] >= 0).any()
            total = total + (part(member, index) if together else part(member, None)[index])
    return total.numpy()


def temperature_scale(probabilities: np.ndarray, inverse_temperature: float) -> np.ndarray:
    powers = probabilities**inverse_temperature
    return probabilities if inverse_temperature == 1 else powers / powers.sum(1, keepdims=True)


def _described(members: Sequence[EnsembleMember]) -> list[dict[str, Any]]:
    return [
        {
            "kind": "trees" if isinstance(predictor, Trees) else "network",
            "weight": weight,
            "sharpness": inverse_temperature,
            "architecture": to_json(predictor.architecture),
            "training": to_json(training),
        }
        for weight, predictor, training, inverse_temperature in members
    ]


def _restored(described: Sequence[Any], tensors: Mapping[str, Tensor], first: int) -> tuple[EnsembleMember, ...]:
    members = []
    for number, member in enumerate(described, first):
        weights = {name.partition(".")[2]: x for name, x in tensors.items() if name.startswith(f"{number}.")}
        design: Any = from_json(
            BoostingConfig if member["kind"] == "trees" else Architecture, member["architecture"], "the saved"
        )
        training = from_json(TrainConfig, member["training"], "the saved")
        members.append(
            EnsembleMember(member["weight"], predictor_with(design, weights), training, member.get("sharpness", 1.0))
        )
    return tuple(members)


@dataclass(frozen=True)
class Pipeline:
    """
    Attributes:
        classes: Every class of the graph that it was fitted on.
        learned: The classes that the members tell apart, as positions in ``classes``. One that only test nodes
            have is left out, so that it cannot influence the training. ``decision`` counts in these too.
        reading: How the graph was read, for reading others alike.
        sharpness: The power that calibrates the members' mean.
        known: The labels that members take as input, if any does.
        stand_ins: Members that read no labels. They predict the nodes that have no known label within reach.
    """

    encoder: Encoder
    classes: tuple[str, ...]
    learned: tuple[int, ...]
    members: tuple[EnsembleMember, ...]
    decision: Decision
    reading: Mapping[str, Any]
    inverse_temperature: float = 1.0
    known: KnownLabels | None = None
    fallback_members: tuple[EnsembleMember, ...] = ()

    @property
    def positive(self) -> int | None:
        return None if self.decision.positive is None else self.learned[self.decision.positive]

    def inputs(self, graph: Graph) -> Inputs:
        inputs = Inputs.of(self.encoder.transform(graph), self.encoder.clip_weights(graph))
        return inputs if self.known is None else self.known.given_to(inputs)

    def drift_warnings(self, graph: Graph, inputs: Inputs) -> list[str]:
        """Return a sentence on each thing that the model learned from and this graph lacks."""
        designs, found = [member.predictor.architecture for member in self.members], self.encoder.drift_warnings(graph)
        if any(design.weighted for design in designs) and graph.edge_weights is None and graph.n_edges:
            found.append("The model reads edge weights, and this graph has none. Name their column with --weight.")
        relations = {name for design in designs for name in design.relations}
        if relations and relations.isdisjoint(inputs.edge_type_names) and graph.n_edges:
            found.append("The model reads edge types that this graph lacks. Name their column with --relation.")
        if self.known is not None and not (inputs.known >= 0).any():
            found.append(
                "The model takes its training labels as input, and this graph has none of those nodes: its ids are "
                "new, or belong to nodes with unrelated features. "
                + (
                    "Models that read no labels stand in, and may do worse than the score."
                    if self.fallback_members
                    else "It will do worse than its score. Fit it with --set labels=false."
                )
            )
        return found

    def probabilities(self, inputs: Inputs, rows: np.ndarray | None = None) -> np.ndarray:
        index = np.arange(inputs.n_nodes) if rows is None else rows
        likely = np.zeros((len(index), len(self.learned)))
        aided = within_reach(inputs)[index] if self.fallback_members else np.ones(len(index), bool)
        for members, chosen in ((self.members, aided), (self.fallback_members, ~aided)):
            if chosen.any():
                likely[chosen] = blend(members, inputs, index[chosen])
        probabilities = np.zeros((len(index), len(self.classes)))
        probabilities[:, self.learned] = temperature_scale(likely, self.inverse_temperature)
        return probabilities

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return np.array(self.learned)[self.decision(probabilities[:, self.learned])]

    def to_parts(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        described = {
            "classes": self.classes,
            "learned": self.learned,
            "decision": to_json(self.decision),
            "members": _described(self.members),
            "sharpness": self.inverse_temperature,
            "stand_ins": _described(self.fallback_members),
            "reading": self.reading,
            "encoder": self.encoder.to_json(),
        }
        tensors = {
            f"{number}.{name}": tensor.cpu().clone()
            for number, member in enumerate((*self.members, *self.fallback_members))
            for name, tensor in member.predictor.state_dict().items()
        }
        if self.known is not None:
            tensors |= {f"known.{name}": torch.tensor(array) for name, array in self.known._asdict().items()}
        return described, tensors

    @classmethod
    def from_parts(cls, described: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        members = _restored(described["members"], tensors, 0)
        known = [tensors[f"known.{name}"].numpy() for name in KnownLabels._fields if "known.keys" in tensors]
        return cls(
            Encoder.from_json(described["encoder"]),
            tuple(described["classes"]),
            tuple(described["learned"]),
            members,
            from_json(Decision, described["decision"], "the saved"),
            described["reading"],
            described.get("sharpness", 1.0),
            KnownLabels(*known) if known else None,
            _restored(described.get("stand_ins", ()), tensors, len(members)),
        )
