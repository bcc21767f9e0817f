"""Prediction on a large graph, a few rows of one layer at a time.

Only the states between layers are held for every node. What a layer computes on the way stays in the processor's
cache, where a pass over the whole graph would write each step to newly allocated memory. The outputs are the same.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from graphwright.graph.hops import flows
from graphwright.kernels.blocks import empty
from graphwright.kernels.elementwise import NO_DROPOUT, mix
from graphwright.kernels.sparse import Sparse, product
from graphwright.kernels.tape import Matrix, Tape, is_tuned
from graphwright.nn.architecture import Architecture, ModelConfig
from graphwright.nn.inputs import Inputs, as_operand
from graphwright.nn.neighbourhood import Neighbourhood
from graphwright.nn.signal import Signal
from graphwright.nn.views import Rows, View

if TYPE_CHECKING:
    from graphwright.nn.network import Network

# These read other nodes only through one product with the layer's input.
_ONE_PRODUCT = {"gcn", "sgc", "gcnii", "sage", "sage_sum", "sage_mean", "gin", "arma", "high_pass", "fc", "identity"}
_VALUES_AT_ONCE = 2**19  # of a state
_FEWEST_CHUNKS = 8


def goes_in_chunks(config: ModelConfig, n_nodes: int) -> bool:
    if not isinstance(config, Architecture) or not config.layers or config.labels == "masked":
        return False
    is_large = n_nodes * config.width >= _FEWEST_CHUNKS * _VALUES_AT_ONCE
    return is_large and all(layer.operator in _ONE_PRODUCT and layer.steps in (None, 1) for layer in config.layers)


def states_held(config: Architecture) -> int:
    """Return the most matrices of a row for each node that a prediction in chunks holds at once."""
    depth = len(config.layers)
    return min(depth, 2 + _reads_initial(config)) if config.join == "last" else depth


def outputs_for(predictor: Any, inputs: Inputs, rows: Tensor | None) -> Tensor:
    """Return the outputs of a network or of trees in evaluation mode, for some rows or for every node."""
    with torch.no_grad():
        if goes_in_chunks(predictor.architecture, inputs.n_nodes) and is_tuned(predictor.input.weight):
            return _in_chunks(predictor, inputs, rows)
        return predictor(inputs, rows)


def _reads_initial(config: Architecture) -> bool:
    return any(layer.operator == "gcnii" for layer in config.layers)


class _Chunk(Rows):
    """Rows whose tables are read once, and so are not kept."""

    def _table(self, name: str, build: Any, device: torch.device, *key: object) -> Any:
        return as_operand(build(), device)


@dataclass
class _RowsOf:
    """Some rows of a hop set's matrices."""

    whole: Neighbourhood
    rows: np.ndarray

    @cached_property
    def ones(self) -> Sparse:
        return Sparse(self.whole.members[self.rows])

    @cached_property
    def mean(self) -> Sparse:
        return Sparse(self.whole.mean_rows(self.rows))

    @cached_property
    def normalised(self) -> Sparse:
        return Sparse(self.whole.normalised.matrix[self.rows])


@dataclass(kw_only=True)
class _ChunkSignal(Signal):
    """The state of some rows, whose neighbours are anywhere in ``whole``."""

    whole: Matrix

    def powers(self, matrix: Sparse, steps: int) -> list[Matrix]:
        assert steps == 1
        if matrix not in self._powers:
            self._powers[matrix] = [self.state, product(matrix, self.whole)]
        return self._powers[matrix]


def _in_chunks(network: Network, inputs: Inputs, rows: Tensor | None) -> Tensor:
    config, path = network.architecture, network._path
    graph, everyone = View(inputs, config, None), np.arange(inputs.n_nodes)
    size = -(-_VALUES_AT_ONCE // config.width)

    def view(nodes: np.ndarray) -> _Chunk:
        return _Chunk(inputs, config, torch.from_numpy(nodes))

    def embedded(tape: Tape, nodes: np.ndarray) -> Matrix:
        return network._embed(view(nodes), tape)

    def layer_output(k: int, tape: Tape, nodes: np.ndarray) -> Matrix:
        own, signals = tape.start(_rows(state, nodes)), []
        first = own if initial is None else tape.start(_rows(initial, nodes))
        for flow in flows(config.direction):
            near: Any = _RowsOf(graph.adjacency(k, "hop set", flow), nodes)
            signals.append(_ChunkSignal(own, first, near, near, lambda: NO_DROPOUT, whole=tape.start(state)))
        out = network.layers[k](signals, path[f"layer_{k + 1}"])
        return mix([out], own) if config.layers[k].residual else out

    def classified(tape: Tape, nodes: np.ndarray) -> Matrix:
        read = [*(tape.start(_rows(skip, nodes)) for skip in skips), layer_output(last, tape, nodes)]
        return network._classify(view(nodes), [network.joins[config.join](read)], path["join"])

    def of_rows(compute: Callable[[Tape, np.ndarray], Matrix], nodes: np.ndarray, width: int) -> Tensor:
        result = torch.from_numpy(empty(len(nodes), width))
        for start in range(0, len(nodes), size):
            tape = Tape()
            result[start : start + size] = tape.finish(compute(tape, nodes[start : start + size]))[0]
        return result

    state, skips, last = of_rows(embedded, everyone, config.width), list[Tensor](), len(config.layers) - 1
    initial = state if _reads_initial(config) else None
    for k in range(last):
        state = of_rows(partial(layer_output, k), everyone, config.width)
        if config.layers[k].skip and config.join != "last":
            skips.append(state)
    scored = everyone[: inputs.store.n_examples] if rows is None else rows.numpy(force=True)
    return of_rows(classified, scored, network.classifier.weight.shape[1])


def _rows(state: Tensor, nodes: np.ndarray) -> Tensor:
    """Rows that follow each other are not copied."""
    if len(nodes) and (np.diff(nodes) == 1).all():
        return state[nodes[0] : nodes[-1] + 1]
    return state.index_select(0, torch.from_numpy(nodes))
