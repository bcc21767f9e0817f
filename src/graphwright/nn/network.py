"""The network of an `Architecture`. A supernet is the same thing with several options in each place."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from graphwright.kernels.dense import linear
from graphwright.kernels.elementwise import mix
from graphwright.kernels.sparse import Sparse, product
from graphwright.kernels.tape import Matrix, Tape
from graphwright.nn.architecture import Architecture, Layer
from graphwright.nn.inputs import Inputs
from graphwright.nn.joins import Joiner
from graphwright.nn.operators import OPERATORS, Multiple, Signal
from graphwright.nn.parameters import Dense, Noise, initialise


class Blend(NamedTuple):
    """The options in use at one place, and their weights. None stands for ones."""

    options: Sequence[str]
    weights: Tensor | None = None


class Block(nn.Module):
    """One layer: Σ_o weight_o · activation(o(h) + h W + b), where h W is there if the layer keeps its own state."""

    def __init__(self, layer: Layer, operators: Sequence[str], width: int) -> None:
        super().__init__()
        self.activation = layer.activation
        self.operators = nn.ModuleDict({name: OPERATORS[name](width) for name in operators})
        self.own = Dense(width, width) if layer.own_state else None
        if all(isinstance(operator, Multiple) for operator in self.operators.values()):
            self.register_buffer("bias", torch.zeros(1, width), persistent=False)
        else:
            self.bias = nn.Parameter(torch.zeros(1, width))

    def forward(self, signal: Signal, blend: Blend) -> Matrix:
        shift = self.bias if self.own is None else linear(signal.state, self.own.weight, self.bias)
        return mix([self.operators[name](signal) for name in blend.options], shift, self.activation, blend.weights)


class Network(nn.Module):
    """Maps `Inputs` to class logits.

    Tensors are named by place and operator (``layers.0.operators.gcn.linear.weight``), so networks of one width
    and depth are paths through one supernet, and can share weights by name.

    Args:
        options: More operators (``layer_1``, ...) and joins (``join``) to build than the architecture's own.
    """

    def __init__(
        self,
        architecture: Architecture,
        n_features: int,
        n_classes: int,
        seed: int = 0,
        options: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self._path = {f"layer_{k}": Blend([layer.operator]) for k, layer in enumerate(architecture.layers, 1)}
        self._path["join"] = Blend([architecture.join])
        options = options or {place: blend.options for place, blend in self._path.items()}
        width, hidden_layer = architecture.width, architecture.output_activation is not None
        joined = sum(layer.skip for layer in architecture.layers)

        self.noise = Noise(seed)
        self.input = Dense(n_features, width, bias=True)
        self.layers = nn.ModuleList(
            Block(layer, options[f"layer_{k}"], width) for k, layer in enumerate(architecture.layers, 1)
        )
        joiners = {kind: Joiner(kind, width, joined, hidden_layer) for kind in options["join"]}
        self.joins = nn.ModuleDict(joiners)
        self.join_bias = nn.Parameter(torch.zeros(1, width)) if hidden_layer else None
        self.classifier = Dense(joiners[options["join"][0]].outputs, n_classes, bias=True)
        initialise(self, seed)

    def forward(self, inputs: Inputs, rows: Tensor | None = None, blends: Mapping[str, Blend] | None = None) -> Tensor:
        """Return the logits of ``rows``, or of every node. ``blends`` is for a supernet."""
        design, blends = self.architecture, blends or self._path
        tape = Tape()
        initial = state = self._embed(inputs, tape)
        read = {}
        for k, (layer, block) in enumerate(zip(design.layers, self.layers, strict=True), 1):
            neighbours = inputs.neighbourhood(layer.hop, design.direction, design.hop_limit, layer.self_loops)
            wanted = neighbours.narrowed(rows) if rows is not None and k == len(design.layers) else neighbours
            signal = Signal(state, initial, neighbours, wanted, partial(self.noise, design.attention_dropout))
            state = self.noise(design.dropout)(block(signal, blends[f"layer_{k}"]))
            if layer.skip and (design.join != "last" or k == len(design.layers)):
                read[f"skip_{k}"] = state
        read = read or {"input": state}

        skips = []
        for place, whole in zip(read, tape.finish(*read.values()), strict=True):
            part = whole if rows is None else whole.index_select(0, rows)
            skips.append(_share_of_skip(blends[place]) * part if place in blends else part)
        joined = [self.joins[kind](skips) for kind in blends["join"].options]
        if design.output_activation is None or self.join_bias is None:
            return self.classifier(joined[0])
        hidden = mix(joined, self.join_bias, design.output_activation, blends["join"].weights)
        return self.classifier(self.noise(design.dropout)(hidden))

    def _embed(self, inputs: Inputs, tape: Tape) -> Matrix:
        design, weight = self.architecture, self.input.weight
        features, dropout = inputs.features(design.scaling, weight.device), self.noise(design.input_dropout)
        if isinstance(features, Sparse):
            projected = product(features, tape.start(weight), dropout)
        else:
            projected = tape.start(linear(dropout(features.to(weight.dtype)), weight))
        return self.noise(design.dropout)(mix([projected], self.input.bias, design.input_activation))


def _share_of_skip(blend: Blend) -> Tensor | float:
    if "skip" not in blend.options:
        return 0.0
    return 1.0 if blend.weights is None else blend.weights[blend.options.index("skip")]
