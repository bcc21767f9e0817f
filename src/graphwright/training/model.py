"""A fitted model: what every method ends with, and all that prediction needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from graphwright.data.encoding import Encoder
from graphwright.data.graph import Graph
from graphwright.nn.architecture import Architecture
from graphwright.nn.inputs import Inputs
from graphwright.nn.network import Network
from graphwright.records import from_json, to_json
from graphwright.training.decision import Decision
from graphwright.training.loop import Training


class Member(NamedTuple):
    weight: float
    network: Network
    training: Training


def network_with(architecture: Architecture, weights: Mapping[str, Tensor]) -> Network:
    """Return a network on the CPU, ready to predict."""
    network = Network(architecture, len(weights["input.weight"]), weights["classifier.weight"].shape[1])
    network.load_state_dict(weights)
    return network.eval()


def blend(members: Sequence[Member], inputs: Inputs) -> np.ndarray:
    """Return the members' weighted mean probabilities, for every node."""
    with torch.no_grad():
        parts = [member.weight * member.network.eval()(inputs).double().softmax(1).cpu() for member in members]
    return torch.stack(parts).sum(0).numpy()


@dataclass(frozen=True)
class Model:
    """
    Attributes:
        classes: Every class of the graph that it was fitted on.
        learned: The classes that the members tell apart, as positions in ``classes``. One that only test nodes
            have is left out, so that it cannot influence the training. ``decision`` counts in these too.
        reading: How the graph was read, for reading others alike.
    """

    encoder: Encoder
    classes: tuple[str, ...]
    learned: tuple[int, ...]
    members: tuple[Member, ...]
    decision: Decision
    reading: Mapping[str, Any]

    @property
    def positive(self) -> int | None:
        return None if self.decision.positive is None else self.learned[self.decision.positive]

    def inputs(self, graph: Graph) -> Inputs:
        return Inputs(self.encoder.transform(graph), graph.edges, graph.ids)

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        probabilities = np.zeros((inputs.n_nodes, len(self.classes)))
        probabilities[:, self.learned] = blend(self.members, inputs)
        return probabilities

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return np.array(self.learned)[self.decision(probabilities[:, self.learned])]

    def to_parts(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        members = [
            {
                "kind": "network",
                "weight": weight,
                "architecture": to_json(network.architecture),
                "training": to_json(training),
            }
            for weight, network, training in self.members
        ]
        described = {
            "classes": self.classes,
            "learned": self.learned,
            "decision": to_json(self.decision),
            "members": members,
            "reading": self.reading,
            "encoder": self.encoder.to_json(),
        }
        tensors = {
            f"{number}.{name}": tensor.cpu()
            for number, member in enumerate(self.members)
            for name, tensor in member.network.state_dict().items()
        }
        return described, tensors

    @classmethod
    def from_parts(cls, described: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        members = []
        for number, member in enumerate(described["members"]):
            weights = {name.partition(".")[2]: x for name, x in tensors.items() if name.startswith(f"{number}.")}
            network = network_with(from_json(Architecture, member["architecture"], "the saved"), weights)
            members.append(Member(member["weight"], network, from_json(Training, member["training"], "the saved")))
        return cls(
            Encoder.from_json(described["encoder"]),
            tuple(described["classes"]),
            tuple(described["learned"]),
            tuple(members),
            from_json(Decision, described["decision"], "the saved"),
            described["reading"],
        )
