"""Fitting a model's description to the linked tables of one graph."""

from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

from graphwright.base.errors import InputError
from graphwright.graph.store import GraphStore
from graphwright.nn.architecture import Architecture, ModelConfig, RidgeConfig, embeddings_of

# These read a node's incoming edges and nothing else, such as how many examples a row is linked to.
TIMED_OPERATORS = ("gine", "sage_mean", "sage_max")
MOST_TIMED_LAYERS = 2  # see `relational.typed_graph.sampled_graph`

Config = TypeVar("Config", bound=ModelConfig)


class LinkedWidths(NamedTuple):
    """What a store holds of linked tables. The first four are the fields of `Architecture` with the same names."""

    tables: int = 0
    label_paths: int = 0
    context: int = 0
    edge_features: int = 0
    is_typed: bool = False
    is_timed: bool = False

    @classmethod
    def of(cls, store: GraphStore) -> Self:
        tables, context = (0 if x is None else x.shape[1] for x in (store.aggregates, store.context))
        paths = len(store.label_paths.blocks) if store.label_paths else 0
        return cls(tables, paths, context, store.n_edge_features, store.is_typed, store.is_timed)

    def suited(self, config: Config) -> Config:
        """Return the model with these widths. In a typed graph, only graph layers read the edges."""
        fields: dict[str, Any] = {"tables": self.tables if config.tables else 0, "label_paths": 0}
        if isinstance(config, Architecture):
            reads_edges = any(layer.operator == "gine" for layer in config.layers)
            fields |= {"edge_features": self.edge_features * reads_edges, "context": self.context * bool(config.layers)}
        if self.is_typed:
            fields |= self._in_a_typed_graph(config)
        return replace(config, **fields)

    def _in_a_typed_graph(self, config: ModelConfig) -> dict[str, Any]:
        fields: dict[str, Any] = {"degrees": False, "weighted": False, "positions": 0}
        fields |= (
            {"neighbour_weight": 0, "diffusion_weight": 0} if isinstance(config, RidgeConfig) else {"aggregates": 0}
        )
        if config.labels == "summary" or (config.labels == "masked" and self.is_timed):
            fields |= {"labels": "summary" if self.label_paths else "none", "label_paths": self.label_paths}
        if not config.layers:
            return fields | {"direction": "undirected", "relations": ()}
        assert isinstance(config, Architecture)
        self._check_layers(config)
        fields["output_activation"] = config.output_activation or "relu"
        return fields | ({"direction": "as-given"} if self.is_timed else {})

    def _check_layers(self, config: Architecture) -> None:
        if not self.context:
            raise InputError("the linked tables are too large for a network with graph layers.\nUse --method auto.")
        if embeddings_of(config):
            raise InputError("Geom-GCN cannot embed the rows of linked tables.\nUse --method auto.")
        is_safe = all(x.operator in TIMED_OPERATORS and x.hop == 1 and x.norm != "batch" for x in config.layers)
        if self.is_timed and not (is_safe and len(config.layers) <= MOST_TIMED_LAYERS):
            raise InputError(
                f"this network could read rows later than an example's time.\nUse --method auto, or up to "
                f"{MOST_TIMED_LAYERS} layers of {', '.join(TIMED_OPERATORS)} on the first hop, without batch norm."
            )
