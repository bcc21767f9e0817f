"""Rough estimates of what a design costs on a graph, in time and in memory.

The times order and admit trials, and a search corrects them by what it measures. They are those of one core.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import scipy.sparse

from graphwright.graph.hops import flows
from graphwright.nn.aggregates import degrees_width, n_means, summary_width
from graphwright.nn.architecture import Architecture, BoostingConfig, ModelConfig
from graphwright.nn.inputs import Inputs
from graphwright.targets.target import Target

TREE_COLUMNS, TREE_MEAN_COLUMNS = 512, 128  # the features that trees read of a node, and of its neighbours


class Effort(NamedTuple):
    dense: float  # products with a square matrix
    sparse: float  # passes over the edges
    states: int  # matrices of a row per node that training keeps
    steps: int = 1  # how far it reaches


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
    "relational": Effort(1, 3, 3),
}


def effort(operator: str) -> Effort:
    return _EFFORTS.get(operator, Effort(1, 1, 3))


class Shape(NamedTuple):
    nodes: int
    edges: int  # as listed
    features: int
    stored: float  # values in a row of the features
    sparse: bool
    outputs: int
    trees: int  # that a round of boosting grows
    labelled: int  # the rows that are trained on
    plain: bool = False  # whether networks run in plain torch, which takes a row for each edge

    @classmethod
    def of(cls, inputs: Inputs, target: Target, labelled: int) -> Self:
        sparse = scipy.sparse.issparse(inputs.store.features)
        stored = inputs.store.features.nnz / max(1, inputs.n_nodes) if sparse else inputs.n_features
        trees = target.tree_objective.get("num_class", 1)
        return cls(
            inputs.n_nodes,
            inputs.store.edges.shape[1],
            inputs.n_features,
            stored,
            sparse,
            target.width,
            trees,
            labelled,
        )

    @property
    def degree(self) -> float:
        return 2 * self.edges / max(1, self.nodes)

    def rows(self, design: ModelConfig) -> int:
        """Return the rows that a step computes."""
        return self.nodes if isinstance(design, Architecture) and design.layers else self.labelled

    def row_values(self, design: ModelConfig) -> float:
        """Return the values in a row of a design's input table."""
        own, others = (TREE_COLUMNS, TREE_MEAN_COLUMNS) if isinstance(design, BoostingConfig) else (self.features,) * 2
        mean = min(others, self.features, self.stored * max(1.0, self.degree) ** design.aggregates)
        values = min(own, self.stored) + n_means(design) * mean + design.degrees * degrees_width(design)
        if design.labels == "summary":
            values += min(summary_width(design, self.outputs), 4 * self.degree + self.outputs + 4)
        return values

    def entries(self, design: Architecture, hop: int) -> float:
        """Return the size of a layer's hop sets."""
        return self.nodes * min(self.degree**hop, 2.0 * (design.hop_limit or self.nodes)) if hop > 1 else 2 * self.edges


def epoch_seconds(design: ModelConfig, shape: Shape) -> float:
    """Return the time of a full-batch step with its share of validation, or of a round of boosting."""
    values = shape.rows(design) * shape.row_values(design)
    if isinstance(design, BoostingConfig):
        columns = min(shape.features, TREE_COLUMNS) + n_means(design) * min(shape.features, TREE_MEAN_COLUMNS)
        columns += (design.labels == "summary") * summary_width(design, shape.outputs)
        return 1e-9 * shape.trees * (5e4 + design.column_share * (3 * values + 300 * columns * design.leaves))
    width, cells, copies = design.width, shape.rows(design) * design.width, len(flows(design.direction))
    nanoseconds = 6e5 + values * width * (0.25 if shape.sparse else 0.08) + 2 * shape.features * width + 4 * cells
    nanoseconds += (design.output_activation is not None) * shape.labelled * width * (0.1 * width + 4)
    for layer in design.layers:
        dense, sparse, states, _ = effort(layer.operator)
        nanoseconds += copies * (1e5 * (1 + dense) + cells * (0.1 * width * dense + 0.5 * states))
        nanoseconds += cells * (0.1 * width * layer.own_state + 3 + 3 * (layer.norm != "none"))
        nanoseconds += 0.25 * sparse * width * shape.entries(design, layer.hop)
    return 1e-9 * nanoseconds


def prediction_seconds(design: ModelConfig, shape: Shape, rounds: int) -> float:
    """Return the time to predict every node, after ``rounds`` of training."""
    table = 6e-9 * shape.nodes * shape.row_values(design) * (1 + n_means(design))
    if isinstance(design, BoostingConfig):
        return table + 5e-8 * shape.nodes * rounds * shape.trees
    passes = 5 if design.labels == "masked" else 1
    return table + 0.4 * passes * epoch_seconds(design, shape._replace(labelled=shape.nodes))


def hop_set_seconds(design: ModelConfig, shape: Shape) -> float:
    """Return the time to build the hop sets past the first, which no deadline can interrupt."""
    hops = {max(layer.hop, 2 * (layer.operator == "h2gcn")) for layer in getattr(design, "layers", ())} - {1}
    walks = min(shape.degree, 64) * 64 * sum(hop - 1 for hop in hops)
    return len(flows(design.direction)) * (1.5e-8 * shape.nodes * walks + 5e-7 * shape.edges * len(hops))


def _layer_states(design: Architecture, operators: Sequence[Sequence[str]] | None) -> list[int]:
    operators = operators or [[layer.operator] for layer in design.layers]
    return [
        len(flows(design.direction)) * sum(effort(name).states for name in names)
        + 3
        + layer.residual
        + 2 * (layer.norm != "none")
        for layer, names in zip(design.layers, operators, strict=True)
    ]


def _feature_bytes(design: Architecture, shape: Shape) -> float:
    """Return a GPU's copy of the features that a pass reads. A sparse value has two indices, and a row of its own."""
    return shape.rows(design) * shape.row_values(design) * (20 + 12 * design.width if shape.sparse else 4)


def training_bytes(design: ModelConfig, shape: Shape, operators: Sequence[Sequence[str]] | None = None) -> float:
    """Return the memory of a full-batch step, beyond the graph and its hop sets.

    Args:
        operators: Each layer's, for a supernet.
    """
    table = shape.rows(design) * shape.row_values(design) * (16 if shape.sparse else 8)
    if isinstance(design, BoostingConfig):
        return 2 * table + 32 * shape.labelled * shape.outputs
    states = 8 + sum(_layer_states(design, operators)) + 3 * len(design.layers) * (design.join != "last")
    weights = 28.0 * shape.features * (1 + n_means(design)) * design.width
    needed = weights + 4 * shape.rows(design) * design.width * states + 16 * shape.labelled * shape.outputs
    if shape.plain:
        names = operators or [[layer.operator] for layer in design.layers]
        passes = sum(
            shape.entries(design, layer.hop) * effort(name).sparse
            for layer, options in zip(design.layers, names, strict=True)
            for name in options
        )
        needed += 12 * design.width * passes + _feature_bytes(design, shape)
    return needed + (table if shape.sparse or not design.layers or design.input_dropout else 0)


def prediction_bytes(design: ModelConfig, shape: Shape, operators: Sequence[Sequence[str]] | None = None) -> float:
    """Return the memory of predicting every node. A layer's states are freed before the next one runs."""
    if isinstance(design, BoostingConfig) or not design.layers:
        return 0.0  # a few rows at a time
    joined = 2 * len(design.layers) * (design.join != "last")
    per_edge = 12 * design.width * shape.plain * max(shape.entries(design, layer.hop) for layer in design.layers)
    states = 4 * shape.nodes * design.width * (2 + 0.7 * max(_layer_states(design, operators)) + joined)
    return per_edge + states + shape.plain * _feature_bytes(design, shape)


def least_bytes(design: ModelConfig, shape: Shape) -> float:
    """Return the memory that a design needs even in mini-batches: those of a network leave only its tables."""
    if isinstance(design, BoostingConfig):
        return training_bytes(design, shape)
    if design.layers:
        return prediction_bytes(design, shape)
    tables = shape.labelled * shape.row_values(design) * (32 if shape.sparse else 12)
    return max(tables, shape.plain * _feature_bytes(design, shape))  # validation reads all its rows at once


def adjacency_bytes(design: ModelConfig, shape: Shape) -> float:
    """Return the memory of a design's hop sets, with their normalisations and transposes."""
    entries = 2.0 * shape.edges * (1 + (design.direction == "apart") + design.weighted + bool(design.relations))
    if isinstance(design, Architecture):
        reads = {(max(layer.hop, 2 * (layer.operator == "h2gcn")), layer.self_loops) for layer in design.layers}
        entries += sum(1.5 * shape.entries(design, hop) for hop, loops in reads if hop > 1 or loops)
    return 20 * entries * design.reads_graph
