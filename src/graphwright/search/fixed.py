"""Well-known networks, as architectures."""

from typing import NamedTuple

from graphwright.nn.architecture import Activation, Architecture, Layer
from graphwright.search.settings import NetworkSettings


def _usual(operator: str, activation: Activation = "relu") -> Layer:
    return Layer(operator, activation=activation, own_state=False, self_loops=True)


class _Fixed(NamedTuple):
    layer: Layer
    depth: int = 2
    input_activation: Activation = "linear"


FIXED = {
    "gcn": _Fixed(_usual("gcn")),
    "sage": _Fixed(Layer("sage_mean", activation="relu")),
    "gat": _Fixed(_usual("gat", "elu")),
    "gin": _Fixed(Layer("gin", activation="relu", own_state=False)),
    "sgc": _Fixed(_usual("sgc_2", "linear"), 1),
    "arma": _Fixed(Layer("arma", activation="linear", own_state=False)),
    "appnp": _Fixed(_usual("appnp_10", "linear"), 1, "relu"),
    "gcnii": _Fixed(_usual("gcnii"), 2, "relu"),
    "mlp": _Fixed(Layer("fc", activation="relu", own_state=False), 0, "relu"),
}
NETWORKS = {
    **FIXED,
    "gprgnn": _Fixed(_usual("gprgnn_10", "linear"), 1, "relu"),
    "fagcn": _Fixed(Layer("fagcn", activation="linear", own_state=False), 2, "relu"),
    "mixhop": _Fixed(_usual("mixhop")),
    # Its layers have no activation, so with the own state's map they span what concatenating every round does.
    "h2gcn": _Fixed(Layer("h2gcn", activation="linear"), 2, "relu"),
    "acm": _Fixed(Layer("acm", activation="linear", own_state=False), 1, "relu"),
    **{f"geom_gcn_{x}": _Fixed(Layer(f"geom_{x}", activation="relu", own_state=False)) for x in "ips"},
    # The tuned GCN of Luo et al. 2024.
    "deep_gcn": _Fixed(Layer("gcn", activation="relu", self_loops=True, norm="batch"), 12),
    "linear": _Fixed(_usual("gcn"), 0),
}


def fixed_architecture(name: str, settings: NetworkSettings, layers: int | None = None) -> Architecture:
    layer, depth, activation = NETWORKS[name]
    return settings.architecture(
        [layer] * (layers or depth), join="last", input_activation=activation, output_activation=None
    )
