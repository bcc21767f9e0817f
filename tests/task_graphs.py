"""Generated graphs whose labels are numbers or sets."""

from dataclasses import replace

import numpy as np
from builders import with_split

from graphwright import Graph


def communities(nodes, groups, random, degree=5):
    """Return each node's group, and edges of which nearly all stay within one."""
    group = np.arange(nodes) % groups
    sources = np.repeat(np.arange(nodes), degree)
    targets = random.integers(0, nodes // groups, len(sources)) * groups + group[sources]
    strays = random.random(len(sources)) < 0.05
    return group, np.stack([sources, np.where(strays, random.integers(0, nodes, len(sources)), targets)])


def graph_of(edges, features, labels, classes=()):
    ids = np.array([f"n{row}" for row in range(len(labels))], object)
    return with_split(Graph(ids, edges, labels, classes, features, directed=False))


def numbers_graph(nodes=240, seed=0, of=lambda x: 1000 + 50 * x):
    """Half of a label's variance comes from its first feature, and most of the rest from its community."""
    random = np.random.default_rng(seed)
    group, edges = communities(nodes, 8, random)
    features = random.normal(size=(nodes, 4))
    level = np.linspace(-1.5, 1.5, 8)[group]
    return graph_of(edges, features, of((features[:, 0] + level + 0.3 * random.normal(size=nodes)) / 1.45))


def sets_graph(nodes=240, seed=0):
    """Two labels follow features, and two follow communities."""
    random = np.random.default_rng(seed)
    group, edges = communities(nodes, 8, random)
    features = random.normal(size=(nodes, 4))
    labels = np.column_stack([features[:, 0] > 0.5, features[:, 1] > 1, group < 3, group == 5])
    labels ^= random.random(labels.shape) < 0.02
    return graph_of(edges, features, labels.astype(np.int8), ("big", "new", "east", "x,=1"))


def with_other_test_labels(graph):
    """Change every test label: to a far larger number, or to other labels and one that no other node has."""
    test = graph.splits[2][0]
    if graph.task == "regression":
        return replace(graph, labels=np.where(test, -1e6 * graph.labels[::-1], graph.labels))
    labels = np.column_stack([test, np.where(test[:, None], 1 - graph.labels, graph.labels)]).astype(np.int8)
    return replace(graph, labels=labels, classes=("added", *graph.classes))
