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


def fixed_architecture(name: str, settings: NetworkSettings, layers: int | None = None) -> Architecture:
    layer, depth, activation = FIXED[name]
    return settings.architecture(
        [layer] * (layers or depth), join="last", input_activation=activation, output_activation=None
    )
