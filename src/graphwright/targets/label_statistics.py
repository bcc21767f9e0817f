"""Figures on a graph's labels and on how alike linked nodes are, each with a sentence that reads them."""

from typing import Any

import numpy as np

from graphwright.graph.graph import Graph
from graphwright.targets.homophily import MOST_EDGES, adjusted_overlap, assortativity, label_overlap

Described = tuple[dict[str, Any], str]

_NO_EDGE = "No edge joins two labelled nodes, so it is not known whether linked nodes are alike."
_ALL_EQUAL = "The edges join only nodes with equal labels, so they say nothing of homophily."
_QUANTILES = {"least": 0, "lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75, "greatest": 1}


def of_classes(graph: Graph, edges: np.ndarray) -> Described:
    """``edges`` are those between labelled nodes."""
    n_classes, (sources, targets) = len(graph.classes), graph.labels[edges]
    counts = np.bincount(sources * n_classes + targets, minlength=n_classes**2).reshape(n_classes, n_classes)
    sizes = np.bincount(graph.labels[graph.labelled], minlength=n_classes)
    homophily = _homophily(edges, graph.labels, counts, sizes)
    sentence = _reading(homophily, counts)
    if (largest := sizes.max(initial=0) / max(1, sizes.sum())) >= 0.8:
        sentence += f" One class holds {largest:.0%} of the labels, so accuracy alone will flatter any model."
    return {
        "classes": dict(zip(graph.classes, sizes.tolist(), strict=True)),
        "homophily": homophily,
        "class_connections": (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).tolist(),
    }, sentence


def of_numbers(graph: Graph, edges: np.ndarray) -> Described:
    """The reading follows the ranks, which a few very large values do not sway."""
    values, edges = graph.labels[graph.labelled], edges[:, edges[0] != edges[1]]
    ordered, ends = np.sort(values), graph.labels[edges]
    of_ranks = assortativity(np.searchsorted(ordered, ends) + np.searchsorted(ordered, ends, side="right"))
    sentence = _ALL_EQUAL if edges.size else _NO_EDGE
    if of_ranks is not None:
        sentence = f"{_verdict(of_ranks, 'label')}: the rank correlation across edges is {of_ranks:.2f}."
    summary = None
    if len(values):
        summary = {name: float(np.quantile(values, share)) for name, share in _QUANTILES.items()}
        summary |= {"mean": float(values.mean()), "deviation": float(values.std())}
    return {"values": summary, "homophily": {"assortativity": assortativity(ends), "of_ranks": of_ranks}}, sentence


def of_sets(graph: Graph, edges: np.ndarray) -> Described:
    known, edges = graph.labels[graph.labelled], edges[:, edges[0] != edges[1]]
    ends = graph.labels[edges[:, :: max(1, edges.shape[1] // MOST_EDGES)]]
    overlap, adjusted = label_overlap(ends), adjusted_overlap(ends)
    sentence = _ALL_EQUAL if edges.size else _NO_EDGE
    if adjusted is not None:
        sentence = f"{_verdict(adjusted, 'set of labels')}: they share {overlap:.0%} of their labels."
    return {
        "labels": dict(zip(graph.classes, known.sum(0).tolist(), strict=True)),
        "labels_per_node": float(known.sum() / max(1, len(known))),
        "empty_sets": int((~known.any(1)).sum()),
        "homophily": {"overlap": overlap, "adjusted": adjusted},
    }, sentence


def _verdict(adjusted: float, noun: str, is_regular: bool = False) -> str:
    if adjusted >= 0.5:
        return "Linked nodes are mostly alike (homophily), so averaging over neighbours should help"
    if adjusted >= 0.1:
        return "Linked nodes are somewhat alike, so neighbours should help beside a node's own features"
    if adjusted <= -0.1 or is_regular:
        return (
            "Linked nodes often differ (heterophily) in a regular way, so a network that keeps a node "
            "apart from its neighbours should beat one that averages them"
        )
    return f"A neighbour's {noun} says little about a node's own, so its features may matter most"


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


def _reading(homophily: dict[str, Any], counts: np.ndarray) -> str:
    edge, adjusted = homophily["edge"], homophily["adjusted"]
    if edge is None:
        sentence = _NO_EDGE
    elif adjusted is None:
        sentence = "The edges between labelled nodes all lie within one class, so they say nothing of homophily."
    else:
        verdict = _verdict(adjusted, "class", is_regular=adjusted < 0.1 and _informativeness(counts) >= 0.1)
        chance = (edge - adjusted) / (1 - adjusted) if adjusted < 1 else None
        by_chance = "" if chance is None else f", against {chance:.0%} by chance"
        sentence = f"{verdict}: {edge:.0%} of the edges between labelled nodes stay within a class{by_chance}."
    return sentence
