"""The settings that belong to one fixed network: its depth, and the constants in its equation."""

import math
from dataclasses import replace
from typing import Any

from graphwright.nn.architecture import Architecture, Layer
from graphwright.search.fixed import fixed_architecture
from graphwright.search.settings import FixedSettings

_PAGE_RANK = {"alpha": (0.1, 0.9, 0.5, 0.2), "steps": (10, 2, 5)}
# The values that tuning tries for each, in this order. The first is the default.
OWN_SETTINGS: dict[str, dict[str, tuple[Any, ...]]] = {
    **{name: {"layers": (2, 1, 3)} for name in ("gcn", "sage", "gat", "gin", "arma", "mixhop")},
    "sgc": {"steps": (2, 1, 3, 4)},
    "appnp": _PAGE_RANK,
    "gprgnn": _PAGE_RANK,
    "gcnii": {"alpha": (0.5, 0.8, 0.2), "theta": (None, 0.5, 1.5), "layers": (2, 4, 8, 16)},
    "fagcn": {"epsilon": (0.5, 1.0, 0.2), "layers": (2, 1, 4)},
    **{name: {"layers": (2, 1)} for name in ("h2gcn", "geom_gcn_i", "geom_gcn_p", "geom_gcn_s")},
    "acm": {"layers": (1, 2)},
}
# Values that help only together, so that no change of one setting would find them. Tuning tries these earlier.
JOINT_STEPS: dict[str, list[dict[str, Any]]] = {
    "gcnii": [
        {"layers": 16, "alpha": 0.2, "theta": 0.5, "learning_rate": 0.01, "weight_decay": 1e-4, "input_dropout": 0.6}
    ],
}


def own_architecture(name: str, settings: FixedSettings) -> Architecture:
    """Return a fixed network with its own settings."""
    values = {}
    for key, options in OWN_SETTINGS.get(name, {}).items():
        values[key] = options[0] if getattr(settings, key) is None else getattr(settings, key)
    architecture = fixed_architecture(name, settings, values.pop("layers", settings.layers))
    theta = values.pop("theta", None)
    if "steps" in values:
        values["operator"] = name  # in place of the one whose name counts the steps

    def layer_at(depth: int, layer: Layer) -> Layer:
        return replace(layer, beta=None if theta is None else math.log1p(theta / depth), **values)

    return replace(architecture, layers=tuple(layer_at(k, x) for k, x in enumerate(architecture.layers, 1)))


def own_values(architecture: Architecture) -> dict[str, Any]:
    """Return the own settings that gave this network."""
    constants = architecture.layers[0].constants if architecture.layers else {}
    theta = round(math.expm1(constants["beta"]), 6) if "beta" in constants else None
    return {**constants, "theta": theta, "layers": len(architecture.layers)}
