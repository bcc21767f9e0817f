"""The models that the default search starts from, in an order that suits the graph."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from graphwright.graph.positions import POSITIONS
from graphwright.nn.architecture import Architecture, BoostingConfig, RidgeConfig, Scaling
from graphwright.nn.costs import RIDGE_ROWS, Shape
from graphwright.search.auto.estimates import at_first, expected_steps, step_seconds
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.fixed import fixed_architecture
from graphwright.search.settings import NetworkSettings
from graphwright.search.trial import Recipe
from graphwright.training.batching import ROWS
from graphwright.training.config import TrainConfig

_MANY_NODES, _MANY_LABELS = 250_000, 6000
_CHEAP = 1.0  # seconds; among members quicker than this, promise counts and cost hardly does
# Where many words each say little of the label, the usual weight decay lets a network memorise them.
STRICT_DECAY = 3.5
# A deep network, and its layers.
SLIM: dict[str, Any] = {"width": 32, "dropout": 0.1, "input_dropout": 0.0}
STABLE: dict[str, Any] = {"residual": True, "norm": "batch"}


class Entry(NamedTuple):
    """A member of the portfolio."""

    name: str
    recipe: Recipe
    promise: tuple[float, float]  # where linked nodes are alike, and where they are not


def schedule(config: Architecture, shape: Shape, learning_rate: float, weight_decay: float) -> TrainConfig:
    """Deep networks learn slowly and unevenly, so they get more patience. Many rows are quicker in batches."""
    depth = max(1, len(config.layers) // 4)
    if config.layers:
        batch = ROWS if shape.nodes > _MANY_NODES else None
    else:
        batch = min(8192, shape.labelled // 4) if shape.labelled > _MANY_LABELS else None
    return TrainConfig(learning_rate, weight_decay, "averaged_adam", 1000 * depth, 16 * depth**2, "loss", 4, batch)


def boosting_recipe(meta_features: MetaFeatures, **fields: Any) -> Recipe:
    labelled = meta_features.shape.labelled
    leaves = min(63, max(6, round(labelled**0.5 / 4)))
    smallest = min(20, max(2, labelled // 40))
    columns = meta_features.shape.features + fields.get("tables", 0)
    config = BoostingConfig(leaves, smallest, 0.25 if columns > 30 else 0.5, **fields)
    return Recipe(
        config,
        TrainConfig(0.05 if labelled < 5000 else 0.1, 1.0, epochs=2000, patience=20, keep="loss", validate_every=5),
    )


def ridge(meta_features: MetaFeatures, penalty: float, components: int = 128, **fields: Any) -> Recipe:
    config = RidgeConfig(components, scaling="unit-length" if meta_features.unscaled else "as-given", **fields)
    return Recipe(config, TrainConfig(weight_decay=penalty, epochs=1, keep="loss"))


def network(
    meta_features: MetaFeatures, name: str, depth: int | None = None, decay: float = 1.0, **fields: Any
) -> Recipe:
    """Return a named network, regularised to suit the features. ``decay`` is relative to the usual."""
    shape = meta_features.shape
    few_labels = shape.labelled < 5000
    if name in ("linear", "sgc"):
        width = 32 if shape.outputs <= 32 else 64
        dropout, rate = 0.0, 0.02
    else:
        width = 64 if shape.outputs <= 32 else 96
        dropout = 0.4 if meta_features.sparse_and_wide or few_labels else 0.2
        rate = 0.015
    scaling: Scaling = "unit-length" if meta_features.unscaled else "as-given"
    settings = NetworkSettings(scaling=scaling, width=width, dropout=dropout)
    if meta_features.sparse_and_wide and few_labels:
        settings = replace(settings, input_dropout=0.6 if meta_features.unscaled else 0.1)
    changes = fields.pop("layer", {})
    config = fixed_architecture(name, settings, depth)
    config = replace(config, layers=tuple(replace(layer, **changes) for layer in config.layers), **fields)
    return Recipe(config, schedule(config, shape, rate, decay * meta_features.usual_decay(config.scaling)))


def _entries(meta_features: MetaFeatures, labels: bool) -> list[Entry]:
    summary: dict[str, Any] = {"labels": "summary" if labels else "none"}
    masked: dict[str, Any] = {"labels": "masked" if labels else "none"}
    apart: dict[str, Any] = {"direction": meta_features.direction, "degrees": True}
    edges = meta_features.all_of_the_edges
    named = partial(network, meta_features)
    alone = [
        Entry("linear without the graph", named("linear"), (1, 1)),
        Entry("mlp", named("mlp", output_activation="relu"), (1.5, 4)),
        Entry("lightgbm without the graph", boosting_recipe(meta_features), (1.5, 2.5)),
    ]
    strict: dict[str, Any] = {"decay": STRICT_DECAY, "scaling": "as-given"}
    if meta_features.sparse_and_wide:
        alone.append(Entry("strict mlp", named("mlp", output_activation="relu", **strict), (1.5, 5)))
    has_few_labels = meta_features.shape.labelled <= RIDGE_ROWS
    if has_few_labels:
        alone.append(Entry("ridge without the graph", ridge(meta_features, 0.5), (1.5, 2)))
    if meta_features.linked.is_typed:
        return alone + _of_tables(meta_features, summary) + _of_typed_graph(meta_features, summary, masked)
    if not meta_features.shape.edges:
        return alone
    means = 1 if meta_features.sparse_and_wide else 2
    residual = {"residual": True}
    wide = named("mlp", output_activation="relu", aggregates=means, **edges, **summary)
    deep = named("sage", 8, 0.01, **SLIM, layer=STABLE, **masked)
    # A sample of neighbours holds all that two layers of GraphSAGE read, and little of what many steps reach.
    sage_promise = (10, 10) if meta_features.shape.nodes > _MANY_NODES else (2, 3)
    entries = [
        *alone,
        Entry("linear", named("linear", aggregates=1, **edges, **summary), (3, 4)),
        Entry("lightgbm", boosting_recipe(meta_features, aggregates=means, **edges, **summary), (6, 7)),
        Entry("mlp with aggregates", wide, (4, 5)),
        Entry("mlp with labels", named("mlp", **edges, **summary), (3, 5)),
        Entry("gcn", named("gcn"), (3, 4)),
        Entry("gcn with labels", named("gcn", weighted=meta_features.weighted, **masked), (3, 2.5)),
        Entry("sage", named("sage", **apart), sage_promise),
        Entry("shallow sage", named("sage", 1, scaling="as-given", width=32, **apart), (7, 10)),
        Entry("sage with labels", named("sage", layer=residual, **apart, **masked), (3, 3)),
        Entry("gat", named("gat"), (4, 1)),
        Entry("sgc", named("sgc"), (2, 1)),
        Entry("appnp", named("appnp"), (3, 1)),
        Entry("gcnii", named("gcnii", 4), (2, 2)),
        Entry("gprgnn", named("gprgnn"), (9, 4)),
        Entry("fagcn", named("fagcn"), (2, 3)),
        Entry("mixhop", named("mixhop"), (2, 2)),
        Entry("h2gcn", named("h2gcn", 1), (6, 7)),
        Entry("acm", named("acm", direction="as-given" if meta_features.directed else "undirected"), (3, 5)),
        Entry("deep_gcn", named("deep_gcn", 4, dropout=0.2), (1.5, 2)),
        Entry("deep sage with labels", deep, (2, 2 if meta_features.sparse_and_wide else 8)),
    ]
    if meta_features.sparse_and_wide:
        entries.append(Entry("strict sage", named("sage", 1, **strict, **apart), (2, 5)))
    if has_few_labels:
        near = ridge(meta_features, 0.5, neighbour_weight=0.3, diffusion_weight=0.3, **edges, **summary)
        smooth = ridge(meta_features, 0.1, components=32, gamma=0.3, neighbour_weight=0.3, **apart)
        entries.append(Entry("smooth ridge", smooth, (2, 5)))
        entries.append(Entry("ridge", near, (5, 5)))
        entries.append(Entry("diffused ridge", ridge(meta_features, 1.0, own_weight=0.3, diffusion_weight=1.0), (8, 2)))
    if meta_features.relations:
        entries.append(Entry("relational", named("sage", layer={"operator": "relational"}, **edges, **summary), (8, 8)))
    if meta_features.linked.tables:
        messages = named("sage", layer={"operator": "gine"}, output_activation="relu", **edges, **summary)
        entries += [*_of_tables(meta_features, summary), Entry("gine", messages, (6, 6))]
        entries.append(Entry("sage with tables", named("sage", layer=residual, **edges, **masked), (5, 5)))
    return entries + _with_positions(meta_features, summary) * meta_features.has_positions


def _of_tables(meta_features: MetaFeatures, summary: dict[str, Any]) -> list[Entry]:
    """Return models of a node's features and the aggregates of its tables. Labels may grow stale, so some read none."""
    if not meta_features.linked.tables:
        return []
    tables: dict[str, Any] = {"tables": meta_features.linked.tables}
    named, trees = partial(network, meta_features), partial(boosting_recipe, meta_features, **tables)
    mlp = partial(named, "mlp", output_activation="relu", input_dropout=0.15, **tables)
    entries = [
        Entry("lightgbm with tables", trees(), (20, 20)),
        Entry("random cuts with tables", trees(random_cuts=True, **summary), (10, 10)),
        Entry("mlp with tables", mlp(), (8, 8)),
        Entry("linear with tables", named("linear", 0, 3.0, **tables, **summary), (5, 5)),
        Entry("ridge with tables", ridge(meta_features, 3.0, own_weight=0.2, gamma=0.5, **tables), (4, 4)),
    ]
    if summary["labels"] != "none" and meta_features.linked.label_paths:
        entries.append(Entry("lightgbm with tables and labels", trees(**summary), (12, 12)))
        entries.append(Entry("mlp with tables and labels", mlp(**summary), (6, 6)))
    return entries


def _of_typed_graph(meta_features: MetaFeatures, summary: dict[str, Any], masked: dict[str, Any]) -> list[Entry]:
    linked = meta_features.linked
    if not linked.context:
        return []
    named = partial(network, meta_features, "sage", width=32, output_activation="relu")
    messages: dict[str, Any] = {"layer": {"operator": "gine"}, "direction": "apart"}
    entries = [Entry("gine with tables", named(2, **messages, tables=linked.tables, **summary), (6, 6))]
    if linked.is_timed:
        return [*entries, Entry("gine", named(2, **messages), (3, 3))]
    by_type = {"operator": "relational", "residual": True}
    return [
        *entries,
        Entry("relational", named(2, layer=by_type, relations=meta_features.relations, **summary), (6, 6)),
        Entry("deep sage with labels", named(4, layer={"residual": True}, **masked), (5, 5)),
    ]


def _with_positions(meta_features: MetaFeatures, summary: dict[str, Any]) -> list[Entry]:
    """Positions are all that a graph without features offers, beside its labels."""
    has_features, named = meta_features.has_features, partial(network, meta_features)
    positions: dict[str, Any] = {"positions": POSITIONS, "degrees": True}
    smooth = ridge(meta_features, 0.5, own_weight=0.03, **positions)
    if has_features and meta_features.is_regression:  # numbers are less noisy than classes, and need less penalty
        smooth = ridge(meta_features, 0.1, gamma=0.3, neighbour_weight=1.0, **positions)
    elif has_features:
        smooth = ridge(meta_features, 0.5, neighbour_weight=0.3, position_weight=0.5, **positions)
    promise = (5, 3) if has_features else (20, 20)
    entries = [
        Entry("ridge with positions", smooth, promise),
        Entry("mlp with positions", named("mlp", output_activation="relu", **positions, **summary), promise),
        Entry("sage with positions", named("sage", 1, **positions), (3, 2)),
    ]
    if not meta_features.sparse_and_wide:
        few = positions | {"positions": POSITIONS // 4, "aggregates": int(has_features)}
        entries.append(Entry("lightgbm with positions", boosting_recipe(meta_features, **few), (3, 2)))
    return entries


def portfolio(meta_features: MetaFeatures, labels: bool) -> list[Entry]:
    """Return the members by their promise for their cost. A quick one leads, then one with the graph."""
    alike = min(1.0, max(0.0, meta_features.homophily / 0.6))

    def price(entry: Entry) -> float:
        seconds = (
            meta_features.folds
            * step_seconds(entry.recipe, at_first(meta_features.shape))
            * expected_steps(entry.recipe)
        )
        return (_CHEAP + seconds) ** 0.5 / (alike * entry.promise[0] + (1 - alike) * entry.promise[1])

    def suited(entry: Entry) -> Entry:
        architecture = meta_features.linked.suited(entry.recipe.architecture)
        return entry._replace(recipe=Recipe(architecture, entry.recipe.training))

    first, *rest = map(suited, _entries(meta_features, labels))
    rest.sort(key=price)
    second = next((entry for entry in rest if entry.recipe.architecture.reads_graph), rest[0])
    return [first, second, *(entry for entry in rest if entry is not second)]
