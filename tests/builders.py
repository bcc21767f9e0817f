"""Small graphs, tasks and schedules that several tests use."""

from dataclasses import replace

import numpy as np
import torch

from graphwright.data.synthetic import planted_classes
from graphwright.nn.inputs import Inputs
from graphwright.training.task import Labelled, Task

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


def task_of(graph):
    parts = (Labelled.of(np.flatnonzero(mask[0]), graph.labels, torch.device("cpu")) for mask in graph.splits[:2])
    return Task(Inputs(graph.features, graph.edges, graph.ids), len(graph.classes), *parts)
