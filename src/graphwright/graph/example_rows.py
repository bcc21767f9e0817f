"""The examples of a graph, each a node at a time, as a table with a row for each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from graphwright.graph.database import NEVER
from graphwright.graph.graph import Graph, Masks
from graphwright.graph.splits import masks_of_column
from graphwright.graph.strata import spread_over
from graphwright.tables.schema import Schema
from graphwright.tables.times import write_times


class ExampleRows(NamedTuple):
    """Examples to learn from or to predict.

    Attributes:
        graph: A graph without edges or a database, with a row for each example. Its ids may repeat.
        nodes: Each example's row in the graph that it came from, and in its main table.
        times: On the database's clock. An example without a time has `NEVER`, and reads every row.
        written: The times as the user wrote them, blank for none. None if examples are not timed at all.
    """

    graph: Graph
    nodes: np.ndarray
    times: np.ndarray
    written: np.ndarray | None

    def each_node_once(self, index: np.ndarray) -> Graph:
        """Return the rows of some examples, with only the first of each node's."""
        return self.graph.subgraph(index[np.unique(self.nodes[index], return_index=True)[1]])


def examples_of(graph: Graph) -> ExampleRows:
    """Return the timed labels' rows, or else every node, at its own time if it has one."""
    if (timed := graph.timed_labels) is not None:
        rows = with_splits(replace(_rows_of(graph, timed.nodes), labels=timed.labels), timed.splits)
        return ExampleRows(rows, timed.nodes, timed.times, timed.written)
    nodes = np.arange(graph.n_nodes)
    times, written = own_times(graph, nodes)
    # A node whose time is blank reads the future, so its label would flatter any score.
    usable = nodes if written is None else np.flatnonzero(times < NEVER)
    labels = spread_over(graph.n_nodes, usable, graph.labels[usable])
    return ExampleRows(replace(_without_links(graph), labels=labels), nodes, times, written)


def examples_at(graph: Graph, nodes: np.ndarray, times: np.ndarray, written: np.ndarray | None) -> ExampleRows:
    """Return examples without labels."""
    labels = spread_over(len(nodes), nodes[:0], graph.labels[:0])
    return ExampleRows(replace(_rows_of(graph, nodes), labels=labels, notes=(), warnings=()), nodes, times, written)


def own_times(graph: Graph, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the nodes' times in the main table, and as they were written."""
    database = graph.database
    if database is None or (main := database.tables[database.main]).times is None:
        return np.full(len(nodes), NEVER), None
    times = main.times[nodes]
    return times, write_times(times, database.clock) if main.written is None else main.written[nodes]


def count_early(times: np.ndarray, own: np.ndarray) -> int:
    """Count the examples whose time is before their node's own."""
    return int(((times < own) & (own < NEVER)).sum())


def with_splits(graph: Graph, splits: pd.DataFrame) -> Graph:
    """Put split columns beside the features, where ``--split`` finds them. Beside a matrix, they become masks."""
    if splits.columns.empty:
        return graph
    if isinstance(graph.features, pd.DataFrame):
        return replace(graph, features=graph.features.assign(**{name: splits[name] for name in splits}))
    masks = np.stack([masks_of_column(splits[name]) for name in splits], axis=1)
    reading = Schema.of(graph.reading).replace(split_names=list(splits.columns)).to_json()
    return replace(graph, splits=Masks(*masks), reading=reading)


def _without_links(graph: Graph) -> Graph:
    return replace(
        graph,
        edges=np.zeros((2, 0), np.int64),
        edge_weights=None,
        edge_types=None,
        edge_type_names=(),
        timed_labels=None,
        database=None,
    )


def _rows_of(graph: Graph, nodes: np.ndarray) -> Graph:
    features = graph.features
    return replace(
        _without_links(graph),
        ids=graph.ids[nodes],
        labels=graph.labels[nodes],
        features=features.take(nodes).reset_index(drop=True) if isinstance(features, pd.DataFrame) else features[nodes],
        splits=graph.splits and Masks(*(mask[:, nodes] for mask in graph.splits)),
    )
