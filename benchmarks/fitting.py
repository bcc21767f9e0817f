"""Fits on one core whose time limits pay for no imports or kernels."""

from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from graphwright import Graph, NodeClassifier
from graphwright.readers.synthetic import planted_classes


@cache
def warm_up() -> None:
    NodeClassifier(jobs=1, settings={"trials": 30}).fit(planted_classes(180, 0.8, 0))


def fit(graph: Graph, split: int | None, **keywords: Any) -> NodeClassifier:
    with threadpool_limits(1):
        warm_up()
        return NodeClassifier(jobs=1, **keywords).fit(graph, split)


def cross_entropy(probabilities: np.ndarray, labels: np.ndarray, nodes: np.ndarray) -> float:
    return round(float(-np.log(probabilities[nodes, labels[nodes]].clip(1e-12)).mean()), 4)
