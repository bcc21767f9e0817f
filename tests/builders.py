"""Small graphs, tasks and schedules that several tests use."""

from dataclasses import replace

import numpy as np

from graphwright.features.columns import feature_columns
from graphwright.graph.examples import Examples
from graphwright.graph.store import GraphStore
from graphwright.nn.inputs import Inputs
from graphwright.readers.synthetic import planted_classes
from graphwright.targets.classes import Classes
from graphwright.targets.metrics import ACCURACY, METRICS_OF_TASKS
from graphwright.training.task import Task

CLASS_METRICS = {metric.name: metric for metric in METRICS_OF_TASKS["classification"]}
QUICK = {"shrink_epochs": 2, "final_epochs": 5, "recheck": 0, "trials": 2, "epochs": 6}
QUICK_FEDERATION = {
    "width": 16,
    "layers": 2,
    "rounds": 4,
    "candidate_rounds": 2,
    "local_steps": 2,
    "iterations": 2,
    "candidates": 2,
    "finalists": 2,
    "warm_start": False,
    "fine_tune": 3,
    "local_trials": 2,
    "networks": "gcn,mlp",
}


def with_split(graph):
    """Give a graph one split: half for training, and a quarter each for validation and test."""
    part = np.random.default_rng(0).permutation(graph.n_nodes) % 4
    return replace(graph, splits=((part < 2)[None], (part == 2)[None], (part == 3)[None]))


def small_graph(nodes=120, homophily=0.9, draw=0):
    return with_split(planted_classes(nodes, homophily, 0, draw))


def with_other_test_labels(graph):
    """Return the graph with every test label changed, some to a class that no other node has."""
    labels, test = graph.labels.copy(), graph.splits[2][0]
    labels[test] = (labels[test] + 1) % (len(graph.classes) + 1)
    return replace(graph, labels=labels, classes=(*graph.classes, str(len(graph.classes))))


def classes_of(counts, metric=ACCURACY):
    return Classes.agreed([str(k) for k in range(len(counts))], counts, metric)


def task_of(graph, metric=ACCURACY):
    train, validation = (Examples(np.flatnonzero(mask[0]), graph.labels[mask[0]]) for mask in graph.splits[:2])
    counts = np.bincount(train.followed_by(validation).y, minlength=len(graph.classes))
    inputs = Inputs(GraphStore.of(graph.features, graph))
    return Task(inputs, classes_of(counts, metric), metric, train, validation).showing_labels()


def tangled_graph(nodes=60):
    """A directed graph with weights, types, a hub, self-loops, repeated and mutual edges, and an isolated node."""
    random = np.random.default_rng(0)
    edges = random.integers(0, nodes - 1, (2, 3 * nodes))
    hub = np.stack([np.arange(1, nodes // 2), np.zeros(nodes // 2 - 1, int)])
    edges = np.hstack([edges, edges[:, :9], edges[::-1, 9:30], hub, [[1, 2], [1, 2]]])
    return replace(
        small_graph(nodes),
        edges=edges,
        directed=True,
        edge_weights=random.lognormal(size=edges.shape[1]),
        edge_types=random.integers(-1, 3, edges.shape[1]),
        edge_type_names=("pays", "calls", "owns"),
    )


def write(folder, nodes, edges):
    folder.mkdir(parents=True)
    nodes.to_csv(folder / "nodes.csv", index=False, lineterminator="\r\n")
    edges.to_csv(folder / "edges.csv", index=False, lineterminator="\r\n")


def column_of(graph, name):
    return next(feature_columns(graph, [other for other in graph.features if other != name]))
