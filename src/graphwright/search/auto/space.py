"""The space of the default search: named choices that can be read from a recipe and written to it."""

from dataclasses import replace

from graphwright.graph.positions import POSITIONS
from graphwright.nn.architecture import Architecture, BoostingConfig, Layer, ModelConfig, RidgeConfig
from graphwright.nn.suiting import MOST_TIMED_LAYERS, TIMED_OPERATORS, LinkedWidths
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.auto.portfolio import schedule
from graphwright.search.space import Choice, Point, Range, Space
from graphwright.search.trial import Recipe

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
_OF_THE_GRAPH = {"depth", "direction", "weighted", "relations", "degrees", "labels", "aggregates"}
_OF_THE_GRAPH |= {"own_weight", "neighbour_weight", "diffusion_weight", "positions", "position_weight", "tables"}
_LAYER_FIELDS = ("operator", "activation", "own_state", "residual", "norm")
_OF_LAYERS = {*_LAYER_FIELDS, "hops", "join"}
_HOPS = {"near": (1,), "alternating": (1, 2), "growing": (1, 2, 3)}  # the hop set of each layer in turn
_SWITCH = Choice((False, True))

Parameters = dict[str, Choice | Range]


def _of_the_edges(meta_features: MetaFeatures, labels: tuple[str, ...]) -> Parameters:
    parameters: Parameters = {"degrees": _SWITCH}
    if labels:
        parameters["labels"] = Choice(("none", *labels))
    if meta_features.directed:
        parameters["direction"] = Choice(("undirected", "as-given", "apart"))
    if meta_features.weighted:
        parameters["weighted"] = _SWITCH
    if meta_features.relations:
        parameters["relations"] = _SWITCH
    if meta_features.linked.tables:
        parameters["tables"] = Choice((0, meta_features.linked.tables))
    if meta_features.has_positions:
        parameters["positions"] = Choice((0, POSITIONS // 4, POSITIONS // 2, POSITIONS), ordered=True)
    return parameters


def spaces(meta_features: MetaFeatures, labels: bool) -> dict[type, Space]:
    """Return the space of each kind of model."""
    is_wide, reads_edges = meta_features.sparse_and_wide, meta_features.linked.tables > 0
    aggregates = Choice((0, 1) if is_wide else (0, 1, 2), ordered=True)
    scaling: Parameters = {"scaling": Choice(("as-given", "unit-sum", "unit-length"))} if meta_features.unscaled else {}
    networks: Parameters = {
        "learning_rate": Range(5e-3, 5e-2, log=True),
        "weight_decay": Range(1 / 30, 10, log=True),  # relative to the usual
        "dropout": Range(0.0, 0.8),
        "input_dropout": Range(0.0, 0.8 if is_wide else 0.3),
        "width": Choice((16, 32, 64, 96, 128, 256), ordered=True),
        "input_activation": Choice(("linear", "relu")),
        "hidden_layer": _SWITCH,
        "depth": Choice((0, 1, 2, 3, 4, 6, 8, 12, 15), ordered=True),
        "operator": Choice((*OPERATORS, *["relational"] * bool(meta_features.relations), *["gine"] * reads_edges)),
        "hops": Choice(tuple(_HOPS)),
        "activation": Choice(("relu", "elu", "linear")),
        "own_state": _SWITCH,
        "residual": _SWITCH,
        "norm": Choice(("none", "batch", "layer")),
        "join": Choice(("last", "concat", "max")),
        "aggregates": aggregates,
    }
    trees: Parameters = {
        "learning_rate": Range(0.03, 0.2, log=True),
        "weight_decay": Range(0.1, 50, log=True),
        "leaves": Choice((3, 6, 12, 24, 48, 96), ordered=True),
        "smallest_leaf": Choice((2, 5, 10, 20, 50), ordered=True),
        "column_share": Choice((0.05, 0.1, 0.25, 0.5, 0.9), ordered=True),
        "random_cuts": _SWITCH,
        "aggregates": aggregates,
    }
    shares = Choice((0.0, 0.1, 0.3, 1.0, 3.0), ordered=True)
    ridge: Parameters = {
        "weight_decay": Range(0.03, 30, log=True),
        "gamma": Range(0.1, 4, log=True),
        "own_weight": Range(0.03, 3, log=True),
        "neighbour_weight": shares,
        "diffusion_weight": shares,
        "components": Choice((32, 128, 256), ordered=True),
    }
    if meta_features.has_positions:
        ridge["position_weight"] = Range(0.03, 3, log=True)
    summary = ("summary",) if labels else ()
    kinds: dict[type, Parameters] = {
        Architecture: networks | scaling | _of_the_edges(meta_features, summary and ("summary", "masked")),
        BoostingConfig: trees | _of_the_edges(meta_features, summary),
        RidgeConfig: ridge | scaling | _of_the_edges(meta_features, summary),
    }
    return {kind: Space(_in_a_typed_graph(x, meta_features.linked)) for kind, x in kinds.items()}


def _in_a_typed_graph(parameters: Parameters, linked: LinkedWidths) -> Parameters:
    """Leave out what would have no effect there, or could read the future."""
    if not linked.is_typed:
        return parameters
    idle = {"degrees", "aggregates", "neighbour_weight", "diffusion_weight", "hops", "relations", "own_state"}
    idle |= set() if linked.label_paths else {"labels"}
    idle |= set() if linked.context else {"depth"}
    narrower: Parameters = {"depth": Choice((0, 1, 2, 3, 4), ordered=True)}
    if linked.is_timed:
        narrower = {
            "depth": Choice(tuple(range(MOST_TIMED_LAYERS + 1)), ordered=True),
            "operator": Choice(TIMED_OPERATORS),
            "norm": Choice(("none", "layer")),
        }
    return {name: narrower.get(name, values) for name, values in parameters.items() if name not in idle}


def free_names(space: Space, config: ModelConfig) -> list[str]:
    """Return the parameters that may change in a model. One that does not read the graph stays so."""
    fixed = {"aggregates"} if config.layers else _OF_LAYERS
    fixed = fixed if config.reads_graph else fixed | _OF_THE_GRAPH
    fixed = fixed if config.positions else fixed | {"position_weight"}
    fixed = fixed | {f"layer_{k}" for k in range(len(config.layers) + 1, 9)}
    return [name for name in space.parameters if name not in fixed]


def point_of(recipe: Recipe, meta_features: MetaFeatures) -> Point:
    config = recipe.architecture
    point = {**vars(recipe.training), **vars(config), "relations": bool(config.relations)}
    if isinstance(config, Architecture):
        point |= {"depth": len(config.layers), "hidden_layer": config.output_activation is not None}
        point["weight_decay"] /= meta_features.usual_decay(config.scaling)
        if config.layers:
            hops = list(_HOPS)[min(3, max(layer.hop for layer in config.layers)) - 1]
            point |= {**vars(config.layers[0]), "hops": hops}
            point |= {f"layer_{k}": layer.operator for k, layer in enumerate(config.layers, 1)}
    return point


def _layers(layers: tuple[Layer, ...], changes: Point) -> tuple[Layer, ...]:
    depth = changes.get("depth", len(layers))
    last = layers[-1] if layers else Layer("sage_mean", activation="relu")
    fields = {name: changes[name] for name in _LAYER_FIELDS if name in changes}
    if depth != len(layers):
        layers = (layers + (last,) * depth)[:depth]
        fields["skip"] = True
    if "own_state" in changes:  # a layer keeps a node's own signal in one way or the other
        fields["self_loops"] = not changes["own_state"]
    layers = tuple(replace(layer, **fields) for layer in layers)
    layers = tuple(replace(x, operator=changes.get(f"layer_{k}", x.operator)) for k, x in enumerate(layers, 1))
    if hops := _HOPS.get(changes.get("hops", "")):
        layers = tuple(replace(layer, hop=hops[k % len(hops)]) for k, layer in enumerate(layers))
    return layers


def changed(recipe: Recipe, changes: Point, meta_features: MetaFeatures) -> Recipe:
    config = recipe.architecture
    fields = {name: value for name, value in changes.items() if name in vars(config)}
    if "relations" in changes:
        fields["relations"] = meta_features.relations if changes["relations"] else ()
    point = {**point_of(recipe, meta_features), **changes}
    rates = {name: point[name] for name in ("learning_rate", "weight_decay")}
    if not isinstance(config, Architecture):
        return Recipe(meta_features.linked.suited(replace(config, **fields)), replace(recipe.training, **rates))
    fields["layers"] = layers = _layers(config.layers, changes)
    if layers:
        fields["aggregates"] = 0
    elif fields.get("labels", config.labels) == "masked":  # without layers, only a summary can carry them
        fields["labels"] = "summary"
    if any(layer.operator == "relational" for layer in layers):
        fields["relations"] = meta_features.relations
    if "hidden_layer" in changes:
        fields["output_activation"] = "relu" if changes["hidden_layer"] else None
    config = meta_features.linked.suited(replace(config, **fields, context=0))
    rates["weight_decay"] *= meta_features.usual_decay(config.scaling)
    return Recipe(config, schedule(config, meta_features.shape, **rates))
