"""The network of an `Architecture`. A supernet is the same thing with several options in each place."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from graphwright.graph.hops import Flow, flows
from graphwright.kernels.dense import linear
from graphwright.kernels.elementwise import NO_DROPOUT, Dropout, first_rows, mix
from graphwright.kernels.rows import take_rows
from graphwright.kernels.sparse import Sparse, product
from graphwright.kernels.tape import Matrix, Tape, beside
from graphwright.nn.aggregates import degrees, degrees_width, n_means, summary_width
from graphwright.nn.architecture import Architecture, Layer
from graphwright.nn.costs import effort
from graphwright.nn.geometry.embedding import EMBEDDING_OF
from graphwright.nn.inputs import Inputs
from graphwright.nn.joins import Joiner
from graphwright.nn.norms import Norm
from graphwright.nn.operators import Multiple, build_operator
from graphwright.nn.parameters import Dense, Noise, initialise
from graphwright.nn.signal import Signal
from graphwright.nn.views import AdjacencyKind, Rows, View

_PASSES = 4  # to predict the known nodes with masked labels; it divides the number of folds
_WORTH_TRIMMING = 16_000  # values; computing fewer takes less time than leaving them out
_OTHER_ADJACENCIES: dict[str, AdjacencyKind] = {
    "h2gcn": "beyond",
    "relational": "typed",
    "gine": "edges",
    **EMBEDDING_OF,
}


class Blend(NamedTuple):
    """The options in use at one place, and their weights. None stands for ones."""

    options: Sequence[str]
    weights: Tensor | None = None


def _reach(layer: Layer, operators: Sequence[str]) -> dict[AdjacencyKind, int]:
    steps = [effort(name, layer.steps).steps for name in operators if name != "gine" and name not in EMBEDDING_OF]
    reach: dict[AdjacencyKind, int] = {"hop set": max(steps)} if steps else {}
    return reach | {_OTHER_ADJACENCIES[name]: 1 for name in operators if name in _OTHER_ADJACENCIES}


class Block(nn.Module):
    """One layer: Σ_o weight_o · activation(o(h) + h W + b), where h W is there if the layer keeps its own state.

    Attributes:
        reach: The steps that its operators take along each kind of matrix that they read.
    """

    def __init__(self, layer: Layer, operators: Sequence[str], width: int, apart: bool, edge_features: int = 0) -> None:
        super().__init__()
        build = partial(build_operator, width=width, edge_features=edge_features, constants=layer.constants)
        self.activation, self.reach = layer.activation, _reach(layer, operators)
        self.operators = nn.ModuleDict({name: build(name) for name in operators})
        self.outgoing = nn.ModuleDict({name: build(name) for name in operators}) if apart else None
        self.norm = None if layer.norm == "none" else Norm(layer.norm, width)
        self.own = Dense(width, width) if layer.own_state else None
        if all(isinstance(operator, Multiple) for operator in self.operators.values()):
            self.register_buffer("bias", torch.zeros(1, width), persistent=False)
        else:
            self.bias = nn.Parameter(torch.zeros(1, width))

    def forward(
        self, signals: Sequence[Signal], blend: Blend, dropout: Callable[[], Dropout] = lambda: NO_DROPOUT
    ) -> Matrix:
        """Return the rows that the signals' ``trim`` leaves. There is one signal for each direction."""
        trim, operators, outgoing = signals[0].trim, self.operators, self.outgoing
        terms = [trim(operators[name].forward(signals[0])) for name in blend.options]
        if outgoing is not None:
            terms = [mix([x], trim(outgoing[name](signals[1]))) for x, name in zip(terms, blend.options, strict=True)]
        shift: Matrix = self.bias
        if self.own is not None and len(terms) == 1:
            terms = [linear(trim(signals[0].state), self.own.weight, terms[0])]
        elif self.own is not None:
            shift = linear(trim(signals[0].state), self.own.weight, shift)
        if self.norm is None:
            return mix(terms, shift, self.activation, blend.weights, dropout())
        return mix([self.norm(mix(terms, shift, "linear", blend.weights))], None, self.activation, None, dropout())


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
        if architecture.tables:
            self.table_embedding = Dense(architecture.tables, width)
        if architecture.context:
            self.context_embedding = Dense(architecture.context, width)
        if architecture.positions:
            self.position_embedding = Dense(architecture.positions, width)
        if architecture.labels == "masked":
            self.label_embedding = Dense(n_outputs + 1, width)
        if architecture.labels == "summary":
            self.summary = Dense(summary_width(architecture, n_outputs), width)
            self.summary_classifier = None if hidden_layer else Dense(width, n_outputs)
        self.layers = nn.ModuleList(
            Block(layer, options[f"layer_{k}"], width, architecture.direction == "apart", architecture.edge_features)
            for k, layer in enumerate(architecture.layers, 1)
        )
        joiners = {kind: Joiner(kind, width, joined, hidden_layer) for kind in options["join"]}
        self.joins = nn.ModuleDict(joiners)
        self.join_bias = nn.Parameter(torch.zeros(1, width)) if hidden_layer else None
        self.classifier = Dense(joiners[options["join"][0]].outputs, n_outputs, bias=True)
        initialise(self, seed)

    def train(self, mode: bool = True) -> Self:
        """As torch's, which takes as long as a small network's forward pass."""
        modules: list[Any] = [self]
        for module in modules:
            vars(module)["training"] = mode
            modules += filter(lambda child: child is not None, module._modules.values())
        return self

    def forward(
        self, inputs: Inputs | View, rows: Tensor | None = None, blends: Mapping[str, Blend] | None = None
    ) -> Tensor:
        """Return the outputs of ``rows``, or of every node. A node's own label is never among what it reads.

        A `View` names its own rows. ``blends`` is for a supernet.
        """
        config = self.architecture
        if isinstance(inputs, Inputs) and rows is None and config.labels == "masked":
            return self._fold_by_fold(inputs)
        if isinstance(inputs, Inputs) and rows is None and inputs.store.is_typed:
            rows = torch.arange(inputs.store.n_examples, device=self.input.weight.device)
        view_type = View if config.layers else Rows
        view = inputs if isinstance(inputs, View) else view_type(inputs, config, rows)
        blends = blends or self._path
        tape = Tape()
        return tape.finish(self._classify(view, self._join(view, tape, blends), blends["join"]))[0]

    def embeddings(self, inputs: Inputs) -> Tensor:
        """Return what the classifier reads, for every node."""
        view, tape = (View if self.architecture.layers else Rows)(inputs, self.architecture, None), Tape()
        joined = self._join(view, tape, self._path)
        return torch.cat(tape.finish(*self._last_hidden(view, joined, self._path["join"])), dim=1)

    def _fold_by_fold(self, inputs: Inputs) -> Tensor:
        groups = np.where(inputs.is_visible, inputs.folds % _PASSES, -1)[: inputs.store.n_examples]
        order = torch.tensor(np.argsort(groups, kind="stable"), device=self.input.weight.device)
        parts = order.split(np.unique(groups, return_counts=True)[1].tolist())
        return torch.cat([self(inputs, rows) for rows in parts])[order.argsort()]

    def _embed(self, view: View, tape: Tape) -> Matrix:
        config, weight = self.architecture, self.input.weight
        features, dropout = view.features(weight.device), self.noise(config.input_dropout)
        if isinstance(features, Sparse):
            projected = product(features, tape.start(weight), dropout)
        else:
            projected = linear(dropout(tape.start(features.to(weight.dtype))), weight)
        if config.degrees:
            columns = torch.from_numpy(degrees(view.inputs, config)[view.nodes]).to(weight)
            projected = linear(tape.start(columns), self.degree_gains, projected)
        if config.context:
            projected = mix([projected], product(view.context(), tape.start(self.context_embedding.weight), dropout))
        elif config.tables:
            aggregates = self.noise(config.input_dropout)(tape.start(view.aggregates(view.nodes, weight)))
            projected = linear(aggregates, self.table_embedding.weight, projected)
        if config.positions:
            positions = self.noise(config.input_dropout)(tape.start(view.positions(weight.device).to(weight.dtype)))
            projected = linear(positions, self.position_embedding.weight, projected)
        if config.labels == "masked":
            labels, embedding = view.shown_labels(), self.label_embedding.weight
            if view.inputs.has_classes:
                projected = mix([projected], take_rows(tape.start(embedding), labels + 1))
            else:
                projected = linear(tape.start(torch.from_numpy(labels).to(weight)), embedding, projected)
        return mix([projected], self.input.bias, config.input_activation, None, self.noise(config.dropout))

    def _propagate(self, view: View, initial: Matrix, blends: Mapping[str, Blend]) -> dict[str, Matrix]:
        """Run the layers, and return the states that reach the join."""
        config, noise = self.architecture, self.noise
        state, read, unscored = initial, {}, view.inputs.n_nodes - len(view.scored)

        def signal(k: int, block: Any, flow: Flow, trim: Callable[[Matrix], Matrix]) -> Signal:
            # A hop set that no operator reads is neither built nor sampled.
            neighbours: Any = view.adjacency(k, "hop set", flow) if "hop set" in block.reach else None
            wanted, dropout = neighbours and view.wanted(k, neighbours), partial(noise, config.attention_dropout)
            others = partial(view.adjacency, k, flow=flow)
            is_shared = len(blends[f"layer_{k + 1}"].options) > 1
            return Signal(state, initial, neighbours, wanted, dropout, others, trim, is_shared)

        def dropout_of_scored_rows() -> Dropout:
            return noise(config.dropout)._replace(rows=np.require(view.scored, np.int64, ["C", "W"]))

        for k, (layer, block) in enumerate(zip(config.layers, self.layers, strict=True)):
            is_last = k + 1 == len(config.layers)
            trim: Callable[[Any], Any] = partial(view.trim, k)
            dropout: Callable[[], Dropout] = partial(noise, config.dropout)
            if layer.norm == "batch":  # its statistics are those of every row
                trim = _every_row
            elif is_last and not isinstance(view, Rows) and unscored * config.width >= _WORTH_TRIMMING:
                trim, dropout = partial(_scored_rows, view), dropout_of_scored_rows
            signals = [signal(k, block, flow, trim) for flow in flows(config.direction)]
            out = block(signals, blends[f"layer_{k + 1}"], dropout)
            state = view.trim(k, mix([out], trim(state)) if layer.residual else out)
            initial = view.trim(k, initial)
            if layer.skip and (config.join != "last" or is_last):
                read[f"skip_{k + 1}"] = state
        return read or {"input": state}

    def _join(self, view: View, tape: Tape, blends: Mapping[str, Blend]) -> list[list[Matrix]]:
        """Run the input layer and the layers, and return the result of each join that is in use."""
        read = self._propagate(view, self._embed(view, tape), blends)
        skips = [_through_skip(_scored_rows(view, state), blends.get(place)) for place, state in read.items()]
        return [self.joins[kind](skips) for kind in blends["join"].options]

    def _nearby_labels(self, view: View, state: Matrix) -> Matrix:
        weight = self.summary.weight
        return product(view.summary(self.classifier.weight.shape[1], weight.device), beside(state, weight))

    def _last_hidden(self, view: View, joined: list[list[Matrix]], blend: Blend) -> list[Matrix]:
        config, bias = self.architecture, self.join_bias
        if config.output_activation is None or bias is None:
            return joined[0]
        terms = [term for (term,) in joined]
        shift = mix([self._nearby_labels(view, terms[0])], bias) if config.labels == "summary" else bias
        if config.context and config.tables:
            weight = self.table_embedding.weight
            aggregates = self.noise(config.input_dropout)(beside(terms[0], view.aggregates(view.scored, weight)))
            shift = linear(aggregates, weight, shift)
        return [mix(terms, shift, config.output_activation, blend.weights, self.noise(config.dropout))]

    def _classify(self, view: View, joined: list[list[Matrix]], blend: Blend) -> Matrix:
        config, outputs = self.architecture, self.classifier(self._last_hidden(view, joined, blend))
        if config.labels != "summary" or self.summary_classifier is None:
            return outputs
        nearby = self.noise(config.dropout)(self._nearby_labels(view, outputs))
        return linear(nearby, self.summary_classifier.weight, outputs)


def _every_row(state: Matrix) -> Matrix:
    return state


def _scored_rows(view: View, state: Matrix) -> Matrix:
    """Of a whole graph's states, one with a row for each node has yet to be cut down."""
    if isinstance(view, Rows) or view.rows is None:
        return first_rows(state, len(view.scored))
    return take_rows(state, view.scored) if state.shape[0] == view.inputs.n_nodes else state


def _through_skip(state: Matrix, blend: Blend | None) -> Matrix:
    if blend is None:
        return state
    if "skip" not in blend.options:
        return mix([state], weights=(0.0,))
    place = blend.options.index("skip")
    return state if blend.weights is None else mix([state], weights=blend.weights[place : place + 1])
