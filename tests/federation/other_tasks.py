"""Small graphs whose labels are numbers or sets."""

from dataclasses import replace

import numpy as np
from builders import with_split

from graphwright import Graph


def graph_for(task, nodes=160, draw=0):
    """Three features decide the labels. The numbers are skewed, and noisier where the third is positive."""
    random = np.random.default_rng(draw)
    features = random.standard_normal((nodes, 5)).astype(np.float32)
    noise = random.standard_normal((nodes, 3))
    if task == "regression":
        signal = 0.5 * features[:, 0] + 0.3 * features[:, 1]
        labels = 100 * np.exp(signal + np.where(features[:, 2] > 0, 0.25, 0.03) * noise[:, 0])
    else:
        labels = (features[:, :3] + 0.2 * noise > [0, 0.5, 1]).astype(np.int8)
    edges = random.integers(0, nodes, (2, 2 * nodes))
    classes = () if task == "regression" else ("a", "b", "c")
    ids = np.array([f"{draw}-{row}" for row in range(nodes)], object)
    return with_split(Graph(ids, edges, labels, classes, features, directed=False, reading={"task": task}))


def sites_for(task):
    return {name: graph_for(task, 120 + 40 * draw, draw) for draw, name in enumerate("abc")}


def with_other_test_labels(graph):
    """Return the graph with every test label changed. For sets, some get a label that no other node has."""
    labels, test = graph.labels.copy(), graph.splits[2][0]
    if graph.task == "regression":
        labels[test] *= -1000
        return replace(graph, labels=labels)
    labels[test] = 1 - labels[test]
    new = test & (np.arange(graph.n_nodes) % 2 == 0)
    return replace(graph, labels=np.column_stack([labels, new.astype(np.int8)]), classes=(*graph.classes, "new"))


def answers(model, graph):
    """Return all that a site's model says of each node, but for the labels that it has not learned."""
    if model.result_["task"] == "regression":
        return np.column_stack([model.predict(graph), model.predict_interval(graph)])
    return np.column_stack([model.predict_proba(graph)[:, :3], model.predict(graph)[:, :3]])
