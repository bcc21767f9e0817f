"""The features' principal components, and their means over each node's surroundings. They are built once and shared.

A saved model reads these blocks by position, so what each holds must never change.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from graphwright.graph.hops import flows
from graphwright.nn.aggregates import degrees, label_summary
from graphwright.nn.architecture import RidgeConfig
from graphwright.nn.inputs import Inputs

_MOST_ROWS = 20_000  # from which the components are found
_ITERATIONS = 3
DIFFUSION_STEPS = 6
_MINOR_WEIGHT = 0.1  # of the degrees, and of the known labels


class Block(NamedTuple):
    """Some columns, and their weight in the distance between two nodes."""

    values: np.ndarray
    weight: float


def _times(x: Any, matrix: np.ndarray) -> np.ndarray:
    """numpy's dense product would depend on the number of cores in its rounding, and torch's here does not."""
    return x @ matrix if scipy.sparse.issparse(x) else (torch.tensor(x).float() @ torch.from_numpy(matrix)).numpy()


def principal_axes(inputs: Inputs, config: RidgeConfig) -> Tensor:
    """Return ``(n_features, components)`` orthonormal columns, by subspace iteration (Halko et al. 2011)."""

    def build() -> Tensor:
        if inputs.n_features <= config.components:
            return torch.eye(inputs.n_features)
        x = inputs.matrix(config.scaling)[:: -(-inputs.n_nodes // _MOST_ROWS)]
        axes = np.random.default_rng(0).standard_normal((inputs.n_features, config.components), np.float32)
        for _ in range(_ITERATIONS):
            projected = _times(x, axes)
            axes = torch.linalg.qr(torch.tensor(_times(x.T, projected - projected.mean(0))).float()).Q.numpy()
        return torch.tensor(axes).contiguous()

    return inputs.cache.kept(("features", "axes", config.scaling, config.components), build)


def blocks(inputs: Inputs, config: RidgeConfig, axes: Tensor, n_outputs: int, rows: np.ndarray) -> list[Block]:
    """Return, for some rows, each block that the model reads."""
    key = "features", config.scaling, zlib.crc32(axes.numpy().data)
    own = inputs.cache.kept((*key, "own"), lambda: _times(inputs.matrix(config.scaling), axes.numpy()))

    def diffused() -> np.ndarray:
        """The mean of Â^k x over k from 1 (SSGC; Zhu and Koniusz 2021), less what a node's degree alone explains."""
        step = inputs.neighbourhood(1, "undirected", None, True, config.weighted).normalised.matrix
        power, total = np.column_stack([own, np.ones(len(own), np.float32)]), np.float32(0)
        for _ in range(DIFFUSION_STEPS):
            power = step @ power
            total = total + power
        summed = np.asarray(total)
        return summed[:, :-1] / summed[:, -1:]

    found = [Block(own[rows], config.own_weight)]
    if config.neighbour_weight:
        near = [inputs.near(flow, config.weighted) for flow in flows(config.direction)]
        found += [Block(x.mean_of(own, rows), config.neighbour_weight / len(near)) for x in near]
    if config.diffusion_weight:
        values = inputs.cache.kept((*key, "diffused", config.weighted), diffused)
        found.append(Block(values[rows], config.diffusion_weight))
    if config.degrees:
        found.append(Block(degrees(inputs, config)[rows], _MINOR_WEIGHT))
    if config.labels == "summary":
        found.append(Block(label_summary(inputs, config, n_outputs, rows).toarray(), _MINOR_WEIGHT))
    if config.tables:
        found.append(Block(inputs.aggregates(config.tables, rows), 1.0))
    if config.positions:
        found.append(Block(inputs.positions(config.positions, rows), config.position_weight))
    return found
