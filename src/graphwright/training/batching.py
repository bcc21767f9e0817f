"""Mini-batches, for a network whose full batch does not fit in memory."""

from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor

from graphwright.nn.costs import training_bytes
from graphwright.nn.inputs import Inputs
from graphwright.nn.network import Network
from graphwright.nn.views import Batch, Sample, View
from graphwright.training.task import Task

ROWS = 1024
MOST_NODES = 100_000  # in a sample
_MOST_STEPS = 32  # between two validations


class Batching(NamedTuple):
    """The size of a network's mini-batches."""

    rows: int  # labelled nodes in a batch
    nodes: int  # in its sample

    @classmethod
    def suiting(cls, network: Network, task: Task) -> Self | None:
        """Return None if full batches fit in the task's memory, unless it asks for batches."""
        operators = [list(block.operators) for block in network.layers]  # type: ignore[arg-type]
        needed = training_bytes(network.architecture, task.shape, operators)
        if task.batch is None and needed <= task.memory:
            return None
        nodes = int(min(MOST_NODES, task.shape.nodes, 0.5 * task.shape.nodes * task.memory / needed))
        return cls(task.batch or max(32, min(ROWS, nodes // 16)), nodes)

    def steps(self, labelled: int) -> int:
        """Return the steps of an epoch: a pass over the labels, or less."""
        return min(_MOST_STEPS, -(-labelled // self.rows))

    def view(self, network: Network, inputs: Inputs, rows: Tensor, chosen: np.ndarray) -> View:
        seed = network.noise.random.getrandbits(60)
        if not network.architecture.layers:
            return Batch(inputs, network.architecture, rows, chosen)
        reach: list[Any] = [block.reach for block in network.layers]
        return Sample(inputs, network.architecture, rows[chosen], reach, self.nodes, seed)


def draw(network: Network, count: int, among: int) -> np.ndarray:
    """Return some positions, by the network's own noise."""
    return np.random.default_rng(network.noise.random.getrandbits(60)).choice(among, min(count, among), replace=False)
