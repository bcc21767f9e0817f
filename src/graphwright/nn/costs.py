"""Rough estimates of what a model costs on a graph, in time and in memory.

The times order and admit trials, and a search corrects them by what it measures. They are those of one core.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import scipy.sparse

from graphwright.graph.hops import flows
from graphwright.nn.aggregates import degrees_width, n_means, summary_width
from graphwright.nn.architecture import Architecture, BoostingConfig, Layer, ModelConfig, RidgeConfig
from graphwright.nn.components import DIFFUSION_STEPS
from graphwright.nn.geometry.embedding import EMBEDDING_OF
from graphwright.nn.inputs import Inputs
from graphwright.targets.target import Target

TREE_COLUMNS, TREE_MEAN_COLUMNS = 512, 128  # the features that trees read of a node, and of its neighbours
RIDGE_ROWS = 4096  # the most that a ridge regression is fitted to


class Effort(NamedTuple):
    """What one operator costs in a step."""

    dense: float  # products with a square matrix
    sparse: float  # passes over the edges
    states: int  # matrices of a row per node that training keeps
    steps: int = 1  # how far it reaches
    per_feature: float = 0  # more passes over the edges, for each of their features


_ATTENTION = Effort(1, 6, 5)
_EFFORTS = {
    **dict.fromkeys(("gat", "gat_sym", "gat_cos", "gat_linear", "gat_gen_linear", "supergat"), _ATTENTION),
    **dict.fromkeys(("gprgnn", "appnp"), Effort(0, 2, 3, 2)),
    **dict.fromkeys(("gprgnn_10", "appnp_10"), Effort(0, 10, 20, 10)),
    "sage_max": Effort(1, 3, 4),
    "gin": Effort(2, 1, 5),
    "geniepath": Effort(4, 6, 12),
    "fagcn": Effort(0, 5, 4),
    "cheb": Effort(5, 4, 18, 4),
    "sgc_2": Effort(1, 2, 3, 2),
    "arma": Effort(2, 1, 4),
    "acm": Effort(4, 1, 16),
    "mixhop": Effort(3, 2, 10, 2),
    "h2gcn": Effort(2, 4, 5),
    **dict.fromkeys(EMBEDDING_OF, Effort(9, 4, 20)),
    "relational": Effort(1, 3, 3),
    "gine": Effort(1, 2, 4, per_feature=0.35),
}


def effort(operator: str, steps: int | None = None) -> Effort:
    """``steps`` are those of a layer that sets them."""
    usual = _EFFORTS.get(operator, Effort(1, 1, 3))
    return usual if steps is None else Effort(usual.dense, steps, 1 + 2 * steps, steps)


def _hop(operator: str, layer: Layer) -> int:
    """Return the hop that an operator reads in a layer."""
    return 1 if operator == "gine" or operator in EMBEDDING_OF else layer.hop


def _farthest_hop(layer: Layer) -> int:
    return max(_hop(layer.operator, layer), 2 * (layer.operator == "h2gcn"))


def reach(config: ModelConfig) -> int:
    """Return how many steps around a node hold everything that its prediction reads, degrees included."""
    if not config.layers:
        return 1 + DIFFUSION_STEPS if isinstance(config, RidgeConfig) and config.diffusion_weight else 2
    steps = sum(effort(layer.operator, layer.steps).steps * _farthest_hop(layer) for layer in config.layers)
    return steps + max(1 + config.degrees, *map(_farthest_hop, config.layers))


def _reads_edges(config: ModelConfig, operators: Sequence[Sequence[str]] | None = None) -> bool:
    return any("gine" in names for names in operators or [[layer.operator] for layer in config.layers])


class Shape(NamedTuple):
    """The sizes of a task on which a model's time and memory depend."""

    nodes: int
    edges: int  # as listed
    features: int
    stored: float  # values in a row of the features
    sparse: bool
    outputs: int
    trees: int  # that a round of boosting grows
    labelled: int  # the rows that are trained on
    plain: bool = False  # whether networks run in plain torch, which takes a row for each edge
    table_rows: int = 0  # among the nodes of a typed graph, which are never predicted
    context: float = 0.0  # the values that all of those hold

    @classmethod
    def of(cls, inputs: Inputs, target: Target, labelled: int) -> Self:
        features, n_edges = inputs.store.features, inputs.store.edges.shape[1]
        sparse = scipy.sparse.issparse(features)
        stored = features.nnz / max(1, inputs.n_nodes) if sparse else inputs.n_features
        trees = target.trees_per_round
        shape = cls(inputs.n_nodes, n_edges, inputs.n_features, stored, sparse, target.width, trees, labelled)
        context = 0 if inputs.store.context is None else inputs.store.context.nnz
        return shape._replace(table_rows=inputs.n_nodes - inputs.store.n_examples, context=context)

    @property
    def examples(self) -> int:
        return max(1, self.nodes - self.table_rows)

    @property
    def degree(self) -> float:
        return 2 * self.edges / max(1, self.nodes)

    def rows(self, config: ModelConfig) -> int:
        """Return the rows that a step computes."""
        return self.nodes if config.layers else self.labelled

    def row_values(self, config: ModelConfig) -> float:
        """Return the values in a row of a model's input table."""
        if isinstance(config, RidgeConfig):
            blocks = 1 + bool(config.neighbour_weight) * len(flows(config.direction)) + bool(config.diffusion_weight)
            summary = (config.labels == "summary") * summary_width(config, self.outputs)
            return blocks * min(self.features, config.components) + summary + config.positions + config.tables
        own, others = (TREE_COLUMNS, TREE_MEAN_COLUMNS) if isinstance(config, BoostingConfig) else (self.features,) * 2
        mean = min(others, self.features, self.stored * max(1.0, self.degree) ** config.aggregates)
        values = min(own, self.stored) + n_means(config) * mean + config.degrees * degrees_width(config)
        values += config.positions + (0 if isinstance(config, Architecture) and config.context else config.tables)
        if config.labels == "summary":
            reached = math.inf if config.label_paths else 4 * self.degree + self.outputs + 4
            values += min(summary_width(config, self.outputs), reached)
        return values

    def entries(self, config: Architecture, hop: int) -> float:
        """Return the size of a layer's hop sets."""
        return self.nodes * min(self.degree**hop, 2.0 * (config.hop_limit or self.nodes)) if hop > 1 else 2 * self.edges


def epoch_seconds(config: ModelConfig, shape: Shape) -> float:
    """Return the time of a full-batch step with its share of validation, or of a round of boosting."""
    values = shape.rows(config) * shape.row_values(config)
    if isinstance(config, RidgeConfig):
        rows = min(shape.labelled, RIDGE_ROWS)
        return 1e-9 * (3e6 + rows**2 * (0.06 * shape.row_values(config) + 10 + 0.01 * rows))
    if isinstance(config, BoostingConfig):
        columns = min(shape.features, TREE_COLUMNS) + n_means(config) * min(shape.features, TREE_MEAN_COLUMNS)
        columns += (config.labels == "summary") * summary_width(config, shape.outputs)
        columns += config.positions + config.tables
        return 1e-9 * shape.trees * (5e4 + config.column_share * (3 * values + 300 * columns * config.leaves))
    width = config.width
    cells = shape.rows(config) * width
    copies = len(flows(config.direction))
    nanoseconds = 6e5 + values * width * (0.25 if shape.sparse else 0.08) + 2 * shape.features * width + 4 * cells
    nanoseconds += (config.output_activation is not None) * shape.labelled * width * (0.1 * width + 4)
    if config.context:
        nanoseconds += width * (0.25 * shape.context + 0.08 * shape.labelled * config.tables + 2 * config.context)
    for layer in config.layers:
        cost = effort(layer.operator, layer.steps)
        nanoseconds += copies * (1e5 * (1 + cost.dense) + cells * (0.1 * width * cost.dense + 0.5 * cost.states))
        nanoseconds += cells * (0.1 * width * layer.own_state + 3 + 3 * (layer.norm != "none"))
        passes = cost.sparse + cost.per_feature * config.edge_features
        nanoseconds += 0.25 * passes * width * shape.entries(config, _hop(layer.operator, layer))
    return 1e-9 * nanoseconds


def prediction_seconds(config: ModelConfig, shape: Shape, rounds: int) -> float:
    """Return the time to predict every node, after ``rounds`` of training."""
    if isinstance(config, RidgeConfig):
        values = shape.row_values(config)
        return 1e-9 * shape.examples * (10 * values + min(shape.labelled, RIDGE_ROWS) * (0.03 * values + 4))
    table = 6e-9 * shape.examples * shape.row_values(config) * (1 + n_means(config))
    if isinstance(config, BoostingConfig):
        return table + 5e-8 * shape.examples * rounds * shape.trees
    passes = 5 if config.labels == "masked" else 1
    return table + 0.4 * passes * epoch_seconds(config, shape._replace(labelled=shape.examples))


def hop_set_seconds(config: ModelConfig, shape: Shape) -> float:
    """Return the time to build the hop sets past the first or the components, which no deadline can interrupt."""
    if isinstance(config, RidgeConfig):
        passes = shape.nodes * shape.stored + 12 * shape.edges * bool(config.diffusion_weight)
        return 5e-10 * passes * min(shape.features, config.components)
    hops = {_farthest_hop(layer) for layer in config.layers} - {1}
    walks = min(shape.degree, 64) * 64 * sum(hop - 1 for hop in hops)
    return len(flows(config.direction)) * (1.5e-8 * shape.nodes * walks + 5e-7 * shape.edges * len(hops))


def _layer_states(config: Architecture, operators: Sequence[Sequence[str]] | None) -> list[int]:
    operators = operators or [[layer.operator] for layer in config.layers]
    return [
        len(flows(config.direction)) * sum(effort(name, layer.steps).states for name in names)
        + 3
        + layer.residual
        + 2 * (layer.norm != "none")
        for layer, names in zip(config.layers, operators, strict=True)
    ]


def _feature_bytes(config: Architecture, shape: Shape) -> float:
    """Return a GPU's copy of the features that a pass reads. A sparse value has two indices, and a row of its own."""
    return shape.rows(config) * shape.row_values(config) * (20 + 12 * config.width if shape.sparse else 4)


def _edge_bytes(config: Architecture, shape: Shape, operators: Sequence[Sequence[str]] | None) -> float:
    """Return a GPU's copy of the edges' features: each way, and again for the rows that are scored."""
    return 16.0 * shape.edges * config.edge_features * _reads_edges(config, operators)


def training_bytes(config: ModelConfig, shape: Shape, operators: Sequence[Sequence[str]] | None = None) -> float:
    """Return the memory of a full-batch step, beyond the graph and its hop sets.

    Args:
        operators: Each layer's, for a supernet.
    """
    if isinstance(config, RidgeConfig):
        return prediction_bytes(config, shape) + 12 * min(shape.labelled, RIDGE_ROWS) ** 2
    table = shape.rows(config) * shape.row_values(config) * (16 if shape.sparse else 8)
    if isinstance(config, BoostingConfig):
        return 2 * table + 32 * shape.labelled * shape.outputs
    states = 8 + sum(_layer_states(config, operators)) + 3 * len(config.layers) * (config.join != "last")
    weights = 28.0 * shape.features * (1 + n_means(config)) * config.width
    needed = weights + 4 * shape.rows(config) * config.width * states + 16 * shape.labelled * shape.outputs
    if shape.plain:
        names = operators or [[layer.operator] for layer in config.layers]
        passes = sum(
            shape.entries(config, _hop(name, layer)) * effort(name, layer.steps).sparse
            for layer, options in zip(config.layers, names, strict=True)
            for name in options
        )
        needed += 12 * config.width * passes + _feature_bytes(config, shape) + _edge_bytes(config, shape, operators)
    return needed + (table if shape.sparse or not config.layers or config.input_dropout else 0)


def prediction_bytes(config: ModelConfig, shape: Shape, operators: Sequence[Sequence[str]] | None = None) -> float:
    """Return the memory of predicting every node. A layer's states are freed before the next one runs."""
    if isinstance(config, RidgeConfig):
        return (8 + 16 * bool(config.diffusion_weight)) * shape.nodes * min(shape.features, config.components)
    if isinstance(config, BoostingConfig) or not config.layers:
        return 0.0  # a few rows at a time
    joined = 2 * len(config.layers) * (config.join != "last")
    entries = max(shape.entries(config, _hop(layer.operator, layer)) for layer in config.layers)
    per_edge = shape.plain * (12 * config.width * entries + _edge_bytes(config, shape, operators))
    states = 4 * shape.nodes * config.width * (2 + 0.7 * max(_layer_states(config, operators)) + joined)
    return per_edge + states + shape.plain * _feature_bytes(config, shape)


def least_bytes(config: ModelConfig, shape: Shape) -> float:
    """Return the memory that a model needs even in mini-batches: those of a network leave only its tables."""
    if not isinstance(config, Architecture):
        return training_bytes(config, shape)
    if config.layers:
        return prediction_bytes(config, shape)
    tables = shape.labelled * shape.row_values(config) * (32 if shape.sparse else 12)
    return max(tables, shape.plain * _feature_bytes(config, shape))  # validation reads all its rows at once


def adjacency_bytes(config: ModelConfig, shape: Shape) -> float:
    """Return the memory of a model's hop sets, with their normalisations and transposes."""
    entries = 2.0 * shape.edges * (1 + (config.direction == "apart") + config.weighted + bool(config.relations))
    if isinstance(config, Architecture):
        reads = {(_farthest_hop(layer), layer.self_loops) for layer in config.layers}
        entries += sum(1.5 * shape.entries(config, hop) for hop, loops in reads if hop > 1 or loops)
        entries += 4.0 * shape.edges * _reads_edges(config)  # 12 bytes, transposed and narrowed too
    return 20 * entries * config.reads_graph
