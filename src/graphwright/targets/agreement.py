"""Which task a federation has, and the `PooledScorer` of each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphwright.base.errors import InputError
from graphwright.graph.graph import Graph
from graphwright.graph.tasks import with_task
from graphwright.tables.options import TaskName
from graphwright.tables.schema import Schema
from graphwright.targets.classes import Classes
from graphwright.targets.decision import Decision
from graphwright.targets.label_sets import LabelSets
from graphwright.targets.metrics import METRICS, MetricName
from graphwright.targets.numbers import Numbers
from graphwright.targets.pooled_classes import ClassTotals, PooledClasses
from graphwright.targets.pooled_numbers import PooledNumbers, Radius
from graphwright.targets.pooled_sets import PooledSets, Thresholds
from graphwright.targets.pooling import LabelSummary, PooledScorer

Terms = ClassTotals | LabelSets | Numbers
PooledRule = Decision | Thresholds | Radius

SCORERS: dict[TaskName, type[PooledScorer[Any]]] = {
    "classification": PooledClasses,
    "multilabel": PooledSets,
    "regression": PooledNumbers,
}


def common_task(sites: Sequence[LabelSummary]) -> TaskName:
    """Return the task of the sites that have labels. One without any cannot know what they would be."""
    tasks = {site.task for site in sites if site.nodes}
    if len(tasks) > 1:
        each = ", ".join(site.task if site.nodes else "none" for site in sites)
        raise InputError(
            f"the sites read their labels for different tasks: {each}.\n"
            "Pass --task to federate, or the same --task to each site's join."
        )
    return max(tasks or {site.task for site in sites})  # classes, which sort first, are only the default


def scorer_of(terms: Terms, metric_name: MetricName) -> PooledScorer[Any]:
    """Return the scorer whose `PooledScorer.terms` these are."""
    metric = METRICS[metric_name]
    target = Classes.agreed(terms.names, terms.counts, metric) if isinstance(terms, ClassTotals) else terms
    return SCORERS[target.task](target, metric)


def for_task(graph: Graph, task: TaskName) -> Graph:
    """Like `with_task`, but a graph without labels takes any task."""
    if graph.task == task or graph.labelled.any():
        return with_task(graph, task)
    blank = {
        "classification": np.full(graph.n_nodes, -1),
        "multilabel": np.zeros((graph.n_nodes, 0), np.int8),
        "regression": np.full(graph.n_nodes, np.nan),
    }
    return replace(graph, labels=blank[task], classes=(), reading=Schema.of(graph.reading).replace(task=task).to_json())
