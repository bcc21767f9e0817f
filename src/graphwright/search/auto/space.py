"""The space of the default search: named choices that can be read from a recipe and written to it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.distributions import CategoricalDistribution as Choice

from graphwright.nn.architecture import Architecture, BoostingConfig, Layer
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.auto.portfolio import schedule
from graphwright.search.jobs import Recipe

OPERATORS = (
    "gcn",
    "sage_mean",
    "sage_max",
    "gat",
    "gcnii",
    "fagcn",
    "gprgnn",
    "appnp_10",
    "high_pass",
    "acm",
    "mixhop",
)
OF_THE_GRAPH = {"depth", "operator", "hops", "direction", "weighted", "relations", "degrees", "labels", "aggregates"}
_LAYER_FIELDS = ("operator", "activation", "own_state", "residual", "norm")
OF_LAYERS = {*_LAYER_FIELDS, "hops", "join"}
_HOPS = {"near": (1,), "alternating": (1, 2), "growing": (1, 2, 3)}  # the hop set of each layer in turn
_SWITCH = Choice([False, True])


def _of_the_edges(meta_features: MetaFeatures) -> dict[str, BaseDistribution]:
    offered: dict[str, BaseDistribution | bool] = {
        "direction": meta_features.directed and Choice(["undirected", "as-given", "apart"]),
        "weighted": meta_features.weighted and _SWITCH,
        "relations": bool(meta_features.relations) and _SWITCH,
        "degrees": _SWITCH,
        "aggregates": Choice([0, 1] if meta_features.sparse_and_wide else [0, 1, 2]),
    }
    return {name: choices for name, choices in offered.items() if isinstance(choices, BaseDistribution)}


def network_space(meta_features: MetaFeatures, labels: bool) -> dict[str, BaseDistribution]:
    return {
        "learning_rate": FloatDistribution(2e-3, 5e-2, log=True),
        "weight_decay": FloatDistribution(1 / 30, 6, log=True),  # relative to the usual
        "dropout": FloatDistribution(0.0, 0.8, step=0.1),
        "input_dropout": FloatDistribution(0.0, 0.8 if meta_features.sparse_and_wide else 0.3, step=0.1),
        "width": Choice([32, 64, 96, 128, 256]),
        "input_activation": Choice(["linear", "relu"]),
        "hidden_layer": _SWITCH,
        "depth": Choice([0, 1, 2, 3, 4, 6, 8, 12, 15]),
        "operator": Choice([*OPERATORS, *["relational"] * bool(meta_features.relations)]),
        "hops": Choice(list(_HOPS)),
        "activation": Choice(["relu", "elu", "linear"]),
        "own_state": _SWITCH,
        "residual": _SWITCH,
        "norm": Choice(["none", "batch", "layer"]),
        "join": Choice(["last", "concat", "max"]),
        **({"scaling": Choice(["as-given", "unit-sum", "unit-length"])} if meta_features.unscaled else {}),
        **({"labels": Choice(["none", "summary", "masked"])} if labels else {}),
        **_of_the_edges(meta_features),
    }


def boosting_space(meta_features: MetaFeatures, labels: bool) -> dict[str, BaseDistribution]:
    return {
        "learning_rate": FloatDistribution(0.02, 0.15, log=True),
        "weight_decay": FloatDistribution(0.1, 50, log=True),
        "leaves": Choice([3, 6, 12, 24, 48, 96]),
        "smallest_leaf": Choice([2, 5, 10, 20, 50]),
        "column_share": Choice([0.05, 0.1, 0.25, 0.5, 0.9]),
        "random_cuts": _SWITCH,
        **({"labels": Choice(["none", "summary"])} if labels else {}),
        **_of_the_edges(meta_features),
    }


def choices_of(recipe: Recipe, meta_features: MetaFeatures) -> dict[str, Any]:
    config = recipe.architecture
    choices = {**vars(recipe.training), **vars(config), "relations": bool(config.relations)}
    if isinstance(config, Architecture):
        choices |= {"depth": len(config.layers), "hidden_layer": config.output_activation is not None}
        choices["weight_decay"] /= meta_features.usual_decay(config.scaling)
        if config.layers:
            hops = list(_HOPS)[min(3, max(layer.hop for layer in config.layers)) - 1]
            choices |= {**vars(config.layers[0]), "hops": hops}
    return choices


def _layers(layers: tuple[Layer, ...], changes: Mapping[str, Any]) -> tuple[Layer, ...]:
    depth = changes.get("depth", len(layers))
    last = layers[-1] if layers else Layer("sage_mean", activation="relu")
    layers = (layers + (last,) * depth)[:depth]
    fields = {name: changes[name] for name in _LAYER_FIELDS if name in changes}
    if "own_state" in changes:  # a layer keeps a node's own signal in one way or the other
        fields["self_loops"] = not changes["own_state"]
    layers = tuple(replace(layer, **fields) for layer in layers)
    if hops := _HOPS.get(changes.get("hops", "")):
        layers = tuple(replace(layer, hop=hops[k % len(hops)]) for k, layer in enumerate(layers))
    return layers


def changed(recipe: Recipe, changes: Mapping[str, Any], meta_features: MetaFeatures) -> Recipe:
    config = recipe.architecture
    fields = {name: round(x, 2) if "dropout" in name else x for name, x in changes.items() if name in vars(config)}
    if "relations" in changes:
        fields["relations"] = meta_features.relations if changes["relations"] else ()
    choices = {**choices_of(recipe, meta_features), **changes}
    rates = {name: choices[name] for name in ("learning_rate", "weight_decay")}
    if isinstance(config, BoostingConfig):
        return Recipe(replace(config, **fields), replace(recipe.training, **rates))
    fields["layers"] = layers = _layers(config.layers, changes)
    if layers:
        fields["aggregates"] = 0
    elif fields.get("labels", config.labels) == "masked":  # without layers, only a summary can carry them
        fields["labels"] = "summary"
    if any(layer.operator == "relational" for layer in layers):
        fields["relations"] = meta_features.relations
    if "hidden_layer" in changes:
        fields["output_activation"] = "relu" if changes["hidden_layer"] else None
    config = replace(config, **fields)
    rates["weight_decay"] *= meta_features.usual_decay(config.scaling)
    return Recipe(config, schedule(config, meta_features.shape, **rates))
