"""Trained networks and trees, and the weighted mean of several on the same inputs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphwright.nn.aggregates import n_means
from graphwright.nn.architecture import Architecture, BoostingConfig, ModelConfig, RidgeConfig
from graphwright.nn.inputs import Inputs
from graphwright.nn.layerwise import outputs_for
from graphwright.nn.network import Network
from graphwright.targets.target import Target
from graphwright.training.config import TrainConfig
from graphwright.training.ridge import Ridge
from graphwright.training.trees import Trees

_CELLS_AT_ONCE = 4_000_000  # of features, for members that read a node's row alone


Predictor = Network | Trees | Ridge


class EnsembleMember(NamedTuple):
    """A predictor with its weight, how it was trained, and the factor that calibrates its outputs.

    In a stacked ensemble every member has ``offsets`` on its outputs, and those are averaged before the link.
    """

    weight: float
    predictor: Predictor
    training: TrainConfig
    inverse_temperature: float = 1.0
    offsets: tuple[float, ...] | None = None


def network_with(architecture: Architecture, weights: Mapping[str, Tensor]) -> Network:
    """Return a network on the CPU, ready to predict."""
    n_features = len(weights["input.weight"]) // (1 + n_means(architecture))
    network = Network(architecture, n_features, weights["classifier.weight"].shape[1])
    network.load_state_dict(weights)
    return network.eval()


def predictor_with(design: ModelConfig, weights: Mapping[str, Tensor], target: Target) -> Predictor:
    if isinstance(design, RidgeConfig):
        return Ridge(design, weights, target)
    return Trees(design, weights, target) if isinstance(design, BoostingConfig) else network_with(design, weights)


def blend(
    members: Sequence[EnsembleMember], target: Target, inputs: Inputs, rows: np.ndarray | None = None
) -> np.ndarray:
    """Return the members' weighted mean predictions, for some rows or for every node."""
    index = torch.arange(inputs.store.n_examples) if rows is None else torch.tensor(rows)

    def outputs(member: EnsembleMember, inputs: Inputs, rows: Tensor | None) -> Tensor:
        return outputs_for(member.predictor.eval(), inputs, rows).cpu()

    def weighted(member: EnsembleMember, outputs: Tensor) -> Tensor:
        outputs = member.inverse_temperature * outputs.double()
        if member.offsets is None:
            return member.weight * target.link(outputs)
        return member.weight * (outputs + outputs.new_tensor(member.offsets))

    total = torch.from_numpy(np.zeros((len(index), target.width)))
    flat = [member for member in members if not member.predictor.architecture.layers]
    size = max(
        4096, _CELLS_AT_ONCE // min(inputs.n_features + max(x.predictor.architecture.tables for x in members), 256)
    )
    chunks = [slice(start, start + size) for start in range(0, len(index), size)]
    for chunk in chunks if flat else ():  # outermost, so that the members share each chunk's tables
        shared = inputs if len(chunks) == 1 else inputs.for_one_chunk()
        total[chunk] = torch.stack([weighted(x, outputs(x, shared, index[chunk])) for x in flat]).sum(0)
    for member in members:
        if member.predictor.architecture.layers:
            inputs.make_room()
            # Rows that are asked for together are hidden together, so known ones must go fold by fold.
            together = len(index) < inputs.n_nodes and not inputs.is_visible[index.numpy()].any()
            found = outputs(member, inputs, index) if together else outputs(member, inputs, None)[index]
            for chunk in chunks:
                total[chunk] += weighted(member, found[chunk])
    for chunk in chunks if members[0].offsets is not None else ():
        total[chunk] = target.link(total[chunk])
    return total.numpy()
