"""How far a graph's links have moved from those on which a model was scored."""

from collections.abc import Iterator
from dataclasses import field, replace
from itertools import chain
from typing import Self

import numpy as np

from graphwright.base.records import record
from graphwright.base.wording import quoted
from graphwright.graph.graph import Graph
from graphwright.models.ensemble import Model
from graphwright.nn.inputs import Inputs
from graphwright.relational.aggregator import Aggregator
from graphwright.relational.quantities import Quantity, TableReader
from graphwright.training.task import Task

_FACTOR = 3  # by which a typical degree or weight may differ unremarked
_MOVED_SHARE = 0.25  # of all edges, that one type may gain or lose
_MOST_TYPES, _MOST_EDGES, _MOST_NODES = 50, 1_000_000, 100_000
_FEWEST_ROWS, _MOST_ROWS = 200, 20_000  # of a table whose columns are checked
_FAR = 4  # deviations, by which the median of an aggregate may move


@record
class Profile:
    """A few figures of a graph.

    Attributes:
        degree: The rows of the edge table, for each node.
        weight: The median size of a weight.
        types: The commonest types' shares of the edges.
        rows: Those of each linked table that refers to the nodes, for each node.
        near_labels: The share of the nodes to predict that have a neighbour with a known label.
    """

    degree: float
    weight: float | None = None
    types: dict[str, float] = field(default_factory=dict)
    rows: dict[str, float] = field(default_factory=dict)
    near_labels: float | None = None

    @classmethod
    def of(cls, graph: Graph, near_labels: float | None) -> Self:
        weight, types, rows = None, {}, {}
        if graph.n_edges and graph.edge_weights is not None:
            weight = float(np.median(np.abs(graph.edge_weights[:: 1 + graph.n_edges // _MOST_EDGES])))
        if graph.n_edges and graph.edge_types is not None:
            shares = np.bincount(graph.edge_types + 1)[1:] / graph.n_edges  # -1 is an edge without a type
            types = {graph.edge_type_names[k]: float(shares[k]) for k in np.argsort(-shares)[:_MOST_TYPES]}
        if graph.database and graph.reading.get("layout") == "tables":
            links = (link for link in graph.database.links if link.parent == graph.database.main)
            rows = {link.table: float((link.rows >= 0).sum() / graph.n_nodes) for link in links}
        return cls(graph.n_edges / graph.n_nodes, weight, types, rows, near_labels)

    @classmethod
    def as_scored(cls, graph: Graph, model: Model, task: Task) -> Self:
        part, reads_labels = task.parts[0], any(pipeline.known_labels is not None for pipeline in model.pipelines)
        return cls.of(graph, _near_labels(part.inputs, part.validation.nodes) if reads_labels else None)


def _near_labels(inputs: Inputs, nodes: np.ndarray) -> float | None:
    if inputs.store.is_typed or not inputs.has_labels or not len(nodes):
        return None
    neighbours = inputs.near("undirected").members[nodes[:: 1 + len(nodes) // _MOST_NODES]]
    return float(np.mean(neighbours @ inputs.is_visible.astype(np.float32) > 0))


def shift_warnings(
    then: Profile | None, graph: Graph, model: Model, inputs: list[Inputs], has_fresh: bool
) -> list[str]:
    """Compare only what the model reads. A run of format 1 has no profile, and can tell only of missing edges."""
    designs = [member.predictor.architecture for pipeline in model.pipelines for member in pipeline.members]
    if not any(design.reads_graph for design in designs):
        return []
    is_timed, reads_columns = inputs[0].store.is_timed, any(design.tables for design in designs)
    if not graph.n_edges and (not inputs[0].store.is_typed if then is None else then.degree):
        return ["The model reads edges, and this graph has none. It will do worse than its score."]
    if then is None:
        return []
    shown = next((own for own in inputs if own.has_labels), inputs[0])
    now = Profile.of(graph, _near_labels(shown, np.flatnonzero(~shown.is_visible)) if then.near_labels else None)
    found = [*_fewer_or_more_links(then, now, grows=is_timed)]
    if then.weight and now.weight is not None and (reads_columns or any(design.weighted for design in designs)):
        found += [f"The median edge weight is {now.weight:.3g}, and was {then.weight:.3g}"] * _differ(
            then.weight, now.weight
        )
    if reads_columns or any(design.relations for design in designs):
        found += _moved_types(then, now)
    emptied = [
        *dict.fromkeys(chain(*(_emptied_columns(graph, x.linked.aggregator) for x in model.pipelines if x.linked)))
    ]
    if reads_columns and not found and not emptied and not is_timed:
        found += _moved_aggregates(model, inputs)
    warnings = emptied + [f"{sentence} in training. The score may not hold here." for sentence in found]
    if then.near_labels and now.near_labels is not None and now.near_labels < then.near_labels / 2:
        warnings.append(
            f"{now.near_labels:.0%} of the nodes to predict have a neighbour whose label the model knows, and "
            f"{then.near_labels:.0%} had when it was scored. It will do worse."
            + " If this graph has newer labels, pass --fresh-labels."
            * (not has_fresh)
        )
    return warnings


def _emptied_columns(graph: Graph, aggregator: Aggregator) -> Iterator[str]:
    """Yield a sentence on each column of another table that holds none of what the aggregates read."""
    read: dict[tuple[str, str], set[Quantity]] = {}
    for name, aggregate in zip(aggregator.tables, aggregator.aggregates, strict=True):
        quantity = aggregate.quantity
        if quantity and quantity.form in ("number", "yes", "date", "level") and not quantity.where:
            read.setdefault((name, quantity.column), set()).add(quantity)
    for (name, column), quantities in read.items():
        if graph.database is None or name == graph.database.main or name not in graph.database.tables:
            continue
        table = graph.database.tables[name]
        if column not in table.columns or len(table) < _FEWEST_ROWS:
            continue
        sample = replace(table, columns=table.columns[[column]].iloc[:: 1 + len(table) // _MOST_ROWS])
        values = np.array([*map(TableReader(name, sample, aggregator.readings[name], ()).values, quantities)])
        are_levels = next(iter(quantities)).form == "level"
        if not values.any() if are_levels else np.isnan(values).all():
            lacks = "none of the values that were common in training" if are_levels else "no readable value"
            yield f"Column {quoted(column)} of table {quoted(name)} has {lacks}. The score will not hold here."


def _differ(then: float, now: float) -> bool:
    return not then / _FACTOR <= now <= then * _FACTOR


def _fewer_or_more_links(then: Profile, now: Profile, grows: bool) -> Iterator[str]:
    """A history ``grows`` by itself, so there only a loss is remarked."""
    counts = {f"rows of {quoted(name)}": (count, now.rows.get(name, 0.0)) for name, count in then.rows.items()}
    for name, (before, after) in (counts or {"edges": (then.degree, now.degree)}).items():
        if _differ(before, after) and (after < before or not grows):
            yield f"There are {after:.3g} {name} for each node, and were {before:.3g}"


def _moved_types(then: Profile, now: Profile) -> list[str]:
    if not then.types or not now.types:
        return []
    shares = [(name, then.types.get(name, 0), now.types.get(name, 0)) for name in then.types | now.types]
    name, before, after = max(shares, key=lambda row: abs(row[2] - row[1]))
    sentence = f"{after:.0%} of the edges have the type {quoted(name)}, and {before:.0%} had"
    return [sentence] if abs(after - before) > _MOVED_SHARE else []


def _moved_aggregates(model: Model, inputs: list[Inputs]) -> list[str]:
    """Aggregates are standard scores, so their usual value in training is 0."""
    for pipeline, own in zip(model.pipelines, inputs, strict=True):
        if pipeline.linked and (table := own.store.aggregates) is not None and table.size:
            medians = np.median(table[:: 1 + len(table) // _MOST_NODES], axis=0)
            if abs(medians[place := int(np.abs(medians).argmax())]) > _FAR:
                side = "above" if medians[place] > 0 else "below"
                return [f"The aggregate {quoted(pipeline.linked.aggregator.names[place])} is far {side} its values"]
    return []
