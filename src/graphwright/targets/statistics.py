"""Figures that describe a graph, in time nearly linear in its edges."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from graphwright.features.columns import Column
from graphwright.features.encoding import Encoder
from graphwright.graph.database import Database
from graphwright.graph.description import describe_database
from graphwright.graph.edges import count_repeats, count_self_loops, merged
from graphwright.graph.example_rows import examples_of
from graphwright.graph.graph import Graph
from graphwright.graph.labels import remedy_for_no_labels
from graphwright.readers.arrays import check_graph
from graphwright.tables.schema import Schema
from graphwright.targets.label_statistics import of_classes, of_numbers, of_sets

_PATH_SOURCES = 16
_GUESSED_ROWS = 100_000
_OF_TASKS = {"classification": of_classes, "multilabel": of_sets, "regression": of_numbers}


def describe(graph: Graph) -> dict[str, Any]:
    """Return a graph's sizes, columns, labels and homophily as JSON values, ``None`` where undefined.

    Homophily and class connections count the edges whose two ends have labels: as listed if the graph is
    directed, else once in each direction.
    """
    check_graph(graph)
    n_nodes, labelled = graph.n_nodes, graph.labelled
    links = graph.edges[:, graph.edges[0] != graph.edges[1]]
    n_components, component = csgraph.connected_components(_adjacency(links, n_nodes), directed=False)
    sizes = np.bincount(component)
    edges = graph.edges if graph.directed else merged(graph.edges, n_nodes, both_ways=True)
    of_labels, reading = _OF_TASKS[graph.task](graph, edges[:, labelled[edges].all(axis=0)])
    encoder = Encoder.fit(graph)
    if graph.timed_labels is not None:  # every example counts, and not only each node's last
        examples = examples_of(graph).graph
        of_labels, labelled = _OF_TASKS[graph.task](examples, examples.edges)[0], examples.labelled
        reading = "Each example is a node at a time, and the labels' figures count those."
    figures = {
        "nodes": n_nodes,
        "edges": graph.n_edges,
        "directed": graph.directed,
        "repeated_edges": count_repeats(graph.edges, n_nodes),
        "self_loops": count_self_loops(graph.edges),
        "isolated_nodes": int((sizes == 1).sum()),
        "components": int(n_components),
        "largest_component": int(sizes.max(initial=0)),
        "weighted": graph.edge_weights is not None,
        "edge_types": list(graph.edge_type_names),
        "splits": len(graph.splits[0]) if graph.splits else 0,
        "split_sizes": [int(mask[0].sum()) for mask in graph.splits or ()],
        "columns": [{"name": name, "kind": kind, "reason": why} for name, kind, why in encoder.guesses],
        "features": encoder.n_features,
        "labelled": int(labelled.sum()),
        "task": graph.task,
        **of_labels,
        **(
            {"database": describe_database(graph) | {"columns": _linked_columns(graph.database)}}
            if graph.database
            else {}
        ),
        "notes": list(graph.notes),
        "warnings": list(graph.warnings),
    }
    if not labelled.any():
        reading = (
            f"No node has a label, so there is nothing to learn from. {remedy_for_no_labels(Schema.of(graph.reading))}"
        )
    elif Schema.of(graph.reading).layout == "tables" and not graph.n_edges:
        reading = "The nodes are linked through other tables, whose rows and known labels reach them along the keys."
    elif (isolated := (sizes == 1).sum() / n_nodes) >= 0.2:
        reading += f" {isolated:.0%} of the nodes have no neighbour, and depend on their own features."
    return figures | {"reading": reading}


def _linked_columns(database: Database) -> list[dict[str, str]]:
    """Return how the columns of the other tables are read."""
    found = []
    for name, table in database.tables.items():
        frame, schema = table.columns.iloc[:: 1 + len(table) // _GUESSED_ROWS], table.schema
        for title in frame.columns if name != database.main and len(frame) else ():
            guess = Column(title, frame[title], schema.notation.get(title), schema.kinds.get(title)).guess()
            found.append({"name": f"{name}.{title}", "kind": guess.kind, "reason": guess.reason})
    return found


def site_profile(edges: np.ndarray, n_nodes: int, labels: np.ndarray, seed: int) -> dict[str, Any]:
    """Return the few figures that a site tells a controller, ``None`` where undefined.

    Edges are taken as undirected, without repeats or self-loops.

    Args:
        labels: ``(n_nodes,)`` codes, -1 for every node whose label must not be used.
    """
    edges, labels = np.asarray(edges, np.int64), np.asarray(labels)
    edges = merged(edges[:, edges[0] != edges[1]], n_nodes, both_ways=True)
    ends = labels[edges]
    ends = ends[:, (ends >= 0).all(axis=0)]
    return {
        "nodes": int(n_nodes),
        "edges": edges.shape[1] // 2,
        "density": edges.shape[1] / (n_nodes * (n_nodes - 1)) if n_nodes > 1 else None,
        "mean_shortest_path": _mean_shortest_path(edges, n_nodes, seed),
        "edge_homophily": float((ends[0] == ends[1]).mean()) if ends.size else None,
    }


def _adjacency(edges: np.ndarray, n_nodes: int) -> scipy.sparse.csr_matrix:
    return scipy.sparse.csr_matrix((np.ones(edges.shape[1]), tuple(edges)), shape=(n_nodes, n_nodes))


def _mean_shortest_path(edges: np.ndarray, n_nodes: int, seed: int) -> float | None:
    """Average the distance from a few linked nodes to every node that they reach."""
    if not edges.size:
        return None
    starts = np.random.default_rng(seed).permutation(np.flatnonzero(np.bincount(edges[0])))[:_PATH_SOURCES]
    distances = csgraph.dijkstra(_adjacency(edges, n_nodes), indices=starts, unweighted=True)
    return float(distances[np.isfinite(distances) & (distances > 0)].mean())
