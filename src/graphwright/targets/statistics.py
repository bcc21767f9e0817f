"""Figures that describe a graph, in time nearly linear in its edges."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from graphwright.features.encoding import Encoder
from graphwright.graph.edges import count_repeats, count_self_loops, merged
from graphwright.graph.graph import Graph
from graphwright.graph.labels import remedy_for_no_labels
from graphwright.readers.arrays import check_graph
from graphwright.tables.schema import Schema

_PATH_SOURCES = 16


def describe(graph: Graph) -> dict[str, Any]:
    """Return a graph's sizes, columns, classes and homophily as JSON values, ``None`` where undefined.

    Homophily and class connections count the edges whose two ends have labels: as listed if the graph is
    directed, else once in each direction.
    """
    check_graph(graph)
    n_nodes, n_classes = graph.n_nodes, len(graph.classes)
    links = graph.edges[:, graph.edges[0] != graph.edges[1]]
    n_components, component = csgraph.connected_components(_adjacency(links, n_nodes), directed=False)
    sizes = np.bincount(component)
    edges = graph.edges if graph.directed else merged(graph.edges, n_nodes, both_ways=True)
    edges = edges[:, (graph.labels[edges] >= 0).all(axis=0)]
    sources, targets = graph.labels[edges]
    counts = np.bincount(sources * n_classes + targets, minlength=n_classes**2).reshape(n_classes, n_classes)
    class_sizes = np.bincount(graph.labels[graph.labels >= 0], minlength=n_classes)
    encoder = Encoder.fit(graph)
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
        "labelled": int(class_sizes.sum()),
        "classes": dict(zip(graph.classes, class_sizes.tolist(), strict=True)),
        "homophily": _homophily(edges, graph.labels, counts, class_sizes),
        "class_connections": (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).tolist(),
        "notes": list(graph.notes),
        "warnings": list(graph.warnings),
    }
    unlabelled = (
        f"No node has a label, so there is nothing to learn from. {remedy_for_no_labels(Schema.of(graph.reading))}"
    )
    return figures | {"reading": _reading(figures, counts) if figures["labelled"] else unlabelled}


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


def _homophily(
    edges: np.ndarray, labels: np.ndarray, counts: np.ndarray, class_sizes: np.ndarray
) -> dict[str, float | None]:
    """Return PyG's three measures, and the adjusted homophily of Platonov et al. (2023)."""
    if not edges.size:
        return dict.fromkeys(("edge", "node", "class_insensitive", "adjusted"))
    edge = float(np.trace(counts) / counts.sum())
    alike = np.bincount(edges[1], labels[edges[0]] == labels[edges[1]])
    # As in PyG, a node that no edge reaches counts as zero.
    node = float((alike / np.maximum(np.bincount(edges[1]), 1)).sum() / class_sizes.sum())
    excess = np.diag(counts) / np.maximum(counts.sum(axis=0), 1) - class_sizes / class_sizes.sum()
    chance = float((((counts.sum(axis=0) + counts.sum(axis=1)) / (2 * counts.sum())) ** 2).sum())
    return {
        "edge": edge,
        "node": node,
        "class_insensitive": float(excess.clip(0).sum() / (len(counts) - 1)) if len(counts) > 1 else None,
        "adjusted": (edge - chance) / (1 - chance) if chance < 1 else None,
    }


def _informativeness(counts: np.ndarray) -> float:
    """Return the share of the uncertainty about a node's class that a neighbour's class removes."""

    def entropy(shares: np.ndarray) -> float:
        return float(-(shares[shares > 0] * np.log(shares[shares > 0])).sum())

    joint = (counts + counts.T) / (2 * counts.sum())
    return 2 - entropy(joint) / entropy(joint.sum(axis=0))


def _reading(figures: dict[str, Any], counts: np.ndarray) -> str:
    edge, adjusted = figures["homophily"]["edge"], figures["homophily"]["adjusted"]
    if edge is None:
        sentence = "No edge joins two labelled nodes, so it is not known whether linked nodes are alike."
    elif adjusted is None:
        sentence = "The edges between labelled nodes all lie within one class, so they say nothing of homophily."
    else:
        if adjusted >= 0.5:
            verdict = "Linked nodes are mostly alike (homophily), so averaging over neighbours should help"
        elif adjusted >= 0.1:
            verdict = "Linked nodes are somewhat alike, so neighbours should help beside a node's own features"
        elif adjusted <= -0.1 or _informativeness(counts) >= 0.1:
            verdict = (
                "Linked nodes often differ (heterophily) in a regular way, so a network that keeps a node "
                "apart from its neighbours should beat one that averages them"
            )
        else:
            verdict = "A neighbour's class says little about a node's own, so its features may matter most"
        chance = (edge - adjusted) / (1 - adjusted) if adjusted < 1 else None
        by_chance = "" if chance is None else f", against {chance:.0%} by chance"
        sentence = f"{verdict}: {edge:.0%} of the edges between labelled nodes stay within a class{by_chance}."
    if (largest := max(figures["classes"].values()) / figures["labelled"]) >= 0.8:
        sentence += f" One class holds {largest:.0%} of the labels, so accuracy alone will flatter any model."
    if (isolated := figures["isolated_nodes"] / figures["nodes"]) >= 0.2:
        sentence += f" {isolated:.0%} of the nodes have no neighbour, and depend on their own features."
    return sentence
