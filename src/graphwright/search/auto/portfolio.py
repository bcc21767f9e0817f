"""The models that the default search starts from, in an order that suits the graph."""

from dataclasses import replace
from typing import Any, NamedTuple

from graphwright.nn.architecture import Architecture, Forest, Layer
from graphwright.nn.costs import epoch_seconds
from graphwright.search.auto.traits import Traits
from graphwright.search.fixed import fixed_architecture
from graphwright.search.jobs import Recipe
from graphwright.search.settings import NetworkSettings
from graphwright.training.loop import Training

SUPERNET = "supernet"
_CHEAP = 1.0  # seconds; among members quicker than this, promise counts and cost hardly does


class Entry(NamedTuple):
    name: str
    recipe: Recipe
    promise: tuple[float, float]  # where linked nodes are alike, and where they are not


def expected_epochs(recipe: Recipe) -> int:
    return 150 + 60 * max(0, len(getattr(recipe.architecture, "layers", ())) - 4)


def schedule(design: Architecture, learning_rate: float, weight_decay: float) -> Training:
    """Deep networks learn slowly and unevenly, so they get more epochs and patience."""
    depth = max(1, len(design.layers) // 4)
    return Training(
        learning_rate, weight_decay, "adam", 1000 * depth, 50 * depth**2, keep="loss", validate_every=1 + depth
    )


def forest(traits: Traits, **fields: Any) -> Recipe:
    labelled = traits.shape.labelled
    leaves, smallest = min(63, max(6, round(labelled**0.5 / 4))), min(20, max(2, labelled // 40))
    design = Forest(leaves, smallest, 0.25 if traits.shape.features > 30 else 0.5, **fields)
    return Recipe(design, Training(0.05 if labelled < 5000 else 0.1, 1.0, epochs=2000, patience=30, keep="loss"))


def network(traits: Traits, name: str, depth: int | None = None, decay: float = 1.0, **fields: Any) -> Recipe:
    """Return a named network, regularised to suit the features. ``decay`` is relative to the usual."""
    settings = NetworkSettings(
        scaling="unit-length" if traits.unscaled else "as-given",
        width=64 if traits.shape.classes <= 32 else 96,
        dropout=0.5 if traits.wordy or traits.shape.labelled < 2000 else 0.2,
        input_dropout=(0.5 if traits.unscaled else 0.1) if traits.wordy and traits.shape.labelled < 5000 else 0.0,
    )
    rate, changes = fields.pop("learning_rate", 0.01), fields.pop("layer", {})
    design = fixed_architecture(name, settings, depth)
    design = replace(design, layers=tuple(replace(layer, **changes) for layer in design.layers), **fields)
    # As a prior on the weights, the decay counts for less with every label.
    return Recipe(design, schedule(design, rate, 0.5 * decay / traits.shape.labelled))


def _entries(traits: Traits, labels: bool) -> list[Entry]:
    summary, masked = ({"labels": kind if labels else "none"} for kind in ("summary", "masked"))
    edges, apart = traits.all_of_the_edges, {"direction": traits.direction, "degrees": True}
    alone = [
        Entry("linear without the graph", network(traits, "linear", dropout=0.0, learning_rate=0.02), (1, 1)),
        Entry("mlp", network(traits, "mlp"), (4, 8)),
        Entry("lightgbm without the graph", forest(traits), (1.5, 3)),
    ]
    if not traits.shape.edges:
        return alone
    linear = network(traits, "linear", dropout=0.0, learning_rate=0.02, aggregates=1, **edges, **summary)
    means = 1 if traits.wordy else 2
    wide = network(traits, "mlp", output_activation="relu", aggregates=means, **edges, **summary)
    slow = {"decay": 0.0, "dropout": 0.2, "input_dropout": 0.0}
    related = network(traits, "sage", layer={"operator": "relational"}, **edges, **summary)
    return [
        *alone,
        Entry("linear", linear, (5, 5)),
        Entry("lightgbm", forest(traits, aggregates=means, **edges, **summary), (6, 8)),
        Entry("mlp with aggregates", wide, (4, 5)),
        Entry("mlp with labels", network(traits, "mlp", **edges, **summary), (4, 6)),
        Entry("gcn", network(traits, "gcn"), (6, 2)),
        Entry("gcn with labels", network(traits, "gcn", weighted=traits.weighted, **masked), (4, 1.5)),
        Entry("sage", network(traits, "sage", **apart), (5, 6)),
        Entry("sage with labels", network(traits, "sage", layer={"residual": True}, **apart, **masked), (4, 5)),
        Entry("gat", network(traits, "gat"), (3, 1)),
        Entry("sgc", network(traits, "sgc", dropout=0.0, learning_rate=0.02), (2, 1)),
        Entry("appnp", network(traits, "appnp"), (6, 1)),
        Entry("gcnii", network(traits, "gcnii", 4), (5, 2)),
        Entry("gprgnn", network(traits, "gprgnn"), (6, 3)),
        Entry("fagcn", network(traits, "fagcn"), (3, 3)),
        Entry("mixhop", network(traits, "mixhop"), (2, 2)),
        Entry("h2gcn", network(traits, "h2gcn", 1), (2, 3)),
        Entry("acm", network(traits, "acm", direction="as-given" if traits.directed else "undirected"), (3, 6)),
        Entry("deep_gcn", network(traits, "deep_gcn", 4, dropout=0.2, width=128), (2, 3)),
        Entry("deep_gcn with labels", network(traits, "deep_gcn", layer={"residual": True}, **slow, **masked), (1, 4)),
        *([Entry("relational", related, (8, 8))] if traits.relations else []),
    ]


def supernet_template(traits: Traits) -> Recipe:
    """Return Auto-HeG's macro design with two layers, for a supernet to fill in."""
    recipe = network(traits, "sage", join="concat")
    return replace(recipe, architecture=replace(recipe.architecture, layers=(Layer("gcn"), Layer("gcn", hop=2))))  # type: ignore[call-arg]


def portfolio(traits: Traits, labels: bool) -> list[Entry]:
    """Return the members by their promise for the time that they take. The cheapest of all comes first."""
    alike = min(1.0, max(0.0, traits.homophily / 0.6))

    def price(entry: Entry) -> float:
        seconds = epoch_seconds(entry.recipe.architecture, traits.shape) * expected_epochs(entry.recipe)
        return (_CHEAP + seconds) ** 0.5 / (alike * entry.promise[0] + (1 - alike) * entry.promise[1])

    first, *rest = {entry.recipe: entry for entry in reversed(_entries(traits, labels))}.values().__reversed__()
    return [first, *sorted(rest, key=price)]
