"""The target and the metric of a graph, from its training and validation labels."""

from graphwright.base.errors import InputError
from graphwright.graph.graph import Graph
from graphwright.graph.labels import remedy_for_no_labels
from graphwright.graph.splits import Split
from graphwright.tables.schema import Schema
from graphwright.targets.classes import fit_classes
from graphwright.targets.label_sets import fit_label_sets
from graphwright.targets.metrics import Metric, MetricName, check_metric
from graphwright.targets.numbers import fit_numbers
from graphwright.targets.target import Target

_FITS = {"classification": fit_classes, "multilabel": fit_label_sets, "regression": fit_numbers}


def fit_target(graph: Graph, split: Split, asked: MetricName | None) -> tuple[Target, Metric]:
    """Refuse labels from which nothing can be learned or chosen."""
    if not graph.labelled.any():
        raise InputError(f"no node has a label.\n{remedy_for_no_labels(Schema.of(graph.reading))}")
    check_metric(asked, graph.task)
    if not len(split.train):
        raise InputError("the training nodes have no labels.\nLabel some, or check --label and --split.")
    if graph.task == "multilabel" and not len(split.validation) and graph.labels.clip(0).sum(0).max(initial=0) <= 2:
        raise InputError("no label is on more than two nodes.\nIf the labels are numbers, pass --task regression.")
    fitted = _FITS[graph.task](graph, split, asked)
    if not len(split.validation):
        raise InputError(
            "no labelled node is left for validation.\nLabel more nodes, or give validation a share in --split."
        )
    return fitted
