"""The network of an `Architecture`. A supernet is the same thing with several options in each place."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphwright.graph.hops import Flow, flows
from graphwright.kernels.dense import linear
from graphwright.kernels.elementwise import mix
from graphwright.kernels.sparse import Sparse, product
from graphwright.kernels.tape import Matrix, Tape
from graphwright.nn.aggregates import degrees, degrees_width, n_means, summary_width
from graphwright.nn.architecture import Architecture, Layer
from graphwright.nn.costs import effort
from graphwright.nn.inputs import Inputs
from graphwright.nn.joins import Joiner
from graphwright.nn.norms import Norm
from graphwright.nn.operators import OPERATORS, Multiple
from graphwright.nn.parameters import Dense, Noise, initialise
from graphwright.nn.signal import Signal
from graphwright.nn.views import AdjacencyKind, Rows, View

_PASSES = 4  # to predict the known nodes with masked labels; it divides the number of folds
_OTHER_ADJACENCIES: dict[str, AdjacencyKind] = {"h2gcn": "beyond", "relational": "typed"}


class Blend(NamedTuple):
    """The options in use at one place, and their weights. None stands for ones."""

    options: Sequence[str]
    weights: Tensor | None = None


class Block(nn.Module):
    """One layer: Σ_o weight_o · activation(o(h) + h W + b), where h W is there if the layer keeps its own state."""

    def __init__(self, layer: Layer, operators: Sequence[str], width: int, apart: bool) -> None:
        super().__init__()
        self.activation = layer.activation
        self.operators = nn.ModuleDict({name: OPERATORS[name](width) for name in operators})
        self.outgoing = nn.ModuleDict({name: OPERATORS[name](width) for name in operators}) if apart else None
        self.norm = None if layer.norm == "none" else Norm(layer.norm, width)
        self.own = Dense(width, width) if layer.own_state else None
        if all(isinstance(operator, Multiple) for operator in self.operators.values()):
            self.register_buffer("bias", torch.zeros(1, width), persistent=False)
        else:
            self.bias = nn.Parameter(torch.zeros(1, width))

    @property
    def reach(self) -> dict[AdjacencyKind, int]:
        """The steps that its operators take along each kind of matrix."""
        reach: dict[AdjacencyKind, int] = {"hop set": max(effort(name).steps for name in self.operators)}
        return reach | {_OTHER_ADJACENCIES[name]: 1 for name in self.operators if name in _OTHER_ADJACENCIES}

    def forward(self, signals: Sequence[Signal], blend: Blend) -> Matrix:
        """``signals`` holds one for each direction."""
        shift = self.bias if self.own is None else linear(signals[0].state, self.own.weight, self.bias)
        terms = [self.operators[name](signals[0]) for name in blend.options]
        if self.outgoing is not None:
            terms = [mix([x], self.outgoing[name](signals[1])) for x, name in zip(terms, blend.options, strict=True)]
        if self.norm is None:
            return mix(terms, shift, self.activation, blend.weights)
        return mix([self.norm(mix(terms, shift, "linear", blend.weights))], None, self.activation)


class Network(nn.Module):
    """Maps `Inputs` to outputs, such as logits.

    Tensors are named by place and operator (``layers.0.operators.gcn.linear.weight``), so networks of one width
    and depth are paths through one supernet, and can share weights by name.

    Args:
        options: More operators (``layer_1``, ...) and joins (``join``) to build than the architecture's own.
    """

    def __init__(
        self,
        architecture: Architecture,
        n_features: int,
        n_outputs: int,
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
        self.input = Dense(n_features * (1 + n_means(architecture)), width, bias=True)
        if architecture.degrees:  # starts at zero, or a few large numbers would drown many small ones
            self.degree_gains = nn.Parameter(torch.zeros(degrees_width(architecture), width))
        if architecture.labels == "masked":
            self.label_embedding = Dense(n_outputs + 1, width)
        if architecture.labels == "summary":
            self.summary = Dense(summary_width(architecture, n_outputs), width)
            self.summary_classifier = None if hidden_layer else Dense(width, n_outputs)
        self.layers = nn.ModuleList(
            Block(layer, options[f"layer_{k}"], width, architecture.direction == "apart")
            for k, layer in enumerate(architecture.layers, 1)
        )
        joiners = {kind: Joiner(kind, width, joined, hidden_layer) for kind in options["join"]}
        self.joins = nn.ModuleDict(joiners)
        self.join_bias = nn.Parameter(torch.zeros(1, width)) if hidden_layer else None
        self.classifier = Dense(joiners[options["join"][0]].outputs, n_outputs, bias=True)
        initialise(self, seed)

    def forward(
        self, inputs: Inputs | View, rows: Tensor | None = None, blends: Mapping[str, Blend] | None = None
    ) -> Tensor:
        """Return the outputs of ``rows``, or of every node. A node's own label is never among what it reads.

        A `View` names its own rows. ``blends`` is for a supernet.
        """
        config = self.architecture
        if isinstance(inputs, Inputs) and rows is None and config.labels == "masked":
            return self._fold_by_fold(inputs)
        view_type = View if config.layers else Rows
        view = inputs if isinstance(inputs, View) else view_type(inputs, config, rows)
        blends = blends or self._path
        tape = Tape()
        read = self._propagate(view, self._embed(view, tape), blends)
        skips = []
        for place, whole in zip(read, tape.finish(*read.values()), strict=True):
            part = view.pick(whole)
            skips.append(_share_of_skip(blends[place]) * part if place in blends else part)
        return self._classify(view, [self.joins[kind](skips) for kind in blends["join"].options], blends["join"])

    def _fold_by_fold(self, inputs: Inputs) -> Tensor:
        groups = np.where(inputs.visible_labels >= 0, inputs.folds % _PASSES, -1)
        order = torch.tensor(np.argsort(groups, kind="stable"), device=self.input.weight.device)
        parts = order.split(np.unique(groups, return_counts=True)[1].tolist())
        return torch.cat([self(inputs, rows) for rows in parts])[order.argsort()]

    def _embed(self, view: View, tape: Tape) -> Matrix:
        config, weight = self.architecture, self.input.weight
        features, dropout = view.features(weight.device), self.noise(config.input_dropout)
        if isinstance(features, Sparse):
            projected = product(features, tape.start(weight), dropout)
        else:
            projected = tape.start(linear(dropout(features.to(weight.dtype)), weight))
        shift: Any = self.input.bias
        if config.degrees:
            columns = torch.from_numpy(degrees(view.inputs, config)[view.nodes]).to(weight)
            shift = linear(columns, self.degree_gains, shift)
        if config.labels == "masked":
            shown = torch.from_numpy(view.shown_labels() + 1).to(weight.device)
            shift = shift + F.embedding(shown, self.label_embedding.weight)
        return self.noise(config.dropout)(mix([projected], shift, config.input_activation))

    def _propagate(self, view: View, initial: Matrix, blends: Mapping[str, Blend]) -> dict[str, Matrix]:
        """Run the layers, and return the states that reach the join."""
        config = self.architecture
        state, read = initial, {}

        def signal(k: int, flow: Flow) -> Signal:
            neighbours = view.adjacency(k, "hop set", flow)
            dropout = partial(self.noise, config.attention_dropout)
            wanted = view.wanted(k, neighbours)
            return Signal(state, initial, neighbours, wanted, dropout, lambda kind: view.adjacency(k, kind, flow))

        for k, (layer, block) in enumerate(zip(config.layers, self.layers, strict=True)):
            out = block([signal(k, flow) for flow in flows(config.direction)], blends[f"layer_{k + 1}"])
            out = self.noise(config.dropout)(view.trim(k, out))
            state = mix([out], view.trim(k, state)) if layer.residual else out
            initial = view.trim(k, initial)
            if layer.skip and (config.join != "last" or k + 1 == len(config.layers)):
                read[f"skip_{k + 1}"] = state
        return read or {"input": state}

    def _classify(self, view: View, joined: list[Tensor], blend: Blend) -> Tensor:
        config, nearby = self.architecture, None
        if config.labels == "summary":
            weight = self.summary.weight
            nearby = product(view.summary(self.classifier.weight.shape[1], weight.device), weight)
        if config.output_activation is None or self.join_bias is None:
            outputs = self.classifier(joined[0])
            if nearby is None or self.summary_classifier is None:
                return outputs
            return outputs + self.summary_classifier(self.noise(config.dropout)(nearby))
        shift = self.join_bias if nearby is None else nearby + self.join_bias
        return self.classifier(self.noise(config.dropout)(mix(joined, shift, config.output_activation, blend.weights)))


def _share_of_skip(blend: Blend) -> Tensor | float:
    if "skip" not in blend.options:
        return 0.0
    return 1.0 if blend.weights is None else blend.weights[blend.options.index("skip")]
