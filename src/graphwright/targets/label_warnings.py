"""Warnings on labels that are numbers or sets."""

import numpy as np

from graphwright.base.wording import quote_list, quoted
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.targets.numbers import COVERAGE, FEWEST_TO_CALIBRATE

_FEWEST_FOR_AN_OUTLIER = 30
_FAR = 20  # times as far from the median as nearly all the others
UNCALIBRATED = f"With under {FEWEST_TO_CALIBRATE} validation labels, the {COVERAGE:.0%} intervals are not calibrated."


def label_warnings(graph: Graph, split: Split) -> list[str]:
    """Return warnings from the training and validation labels."""
    if graph.task == "classification" or not len(split.train):
        return []
    return _of_numbers(graph, split) if graph.task == "regression" else _of_sets(graph, split)


def _of_numbers(graph: Graph, split: Split) -> list[str]:
    rows, warnings = split.train_and_validation, []
    distances = np.abs(graph.labels[rows] - np.median(graph.labels[rows]))
    if len(rows) >= _FEWEST_FOR_AN_OUTLIER and distances.max() > _FAR * np.sort(distances)[-4] > 0:
        row = rows[distances.argmax()]
        warnings.append(
            f"Node {quoted(graph.ids[row])} has the label {graph.labels[row]:g}, so far from the others that it "
            "outweighs them all. If it is a slip, correct it or leave it blank."
        )
    if len(split.validation) < FEWEST_TO_CALIBRATE:
        warnings.append(UNCALIBRATED)
    return warnings


def _of_sets(graph: Graph, split: Split) -> list[str]:
    names, trained = np.array(graph.classes, object), graph.labels[split.train]
    warnings = []
    if absent := names[~trained.any(0)].tolist():
        warnings.append(
            f"These labels never occur on a training node, so they cannot be learned: {quote_list(absent, 10)}. "
            "Check their spelling and --split."
        )
    if everywhere := names[trained.all(0)].tolist():
        warnings.append(
            f"Every training node has these labels, so nothing is learned of them: {quote_list(everywhere, 10)}."
        )
    return warnings
