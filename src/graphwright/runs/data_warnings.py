"""What a run warns of in its data before it starts."""

from graphwright.features.outlier_warnings import outlier_warnings
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.targets.label_warnings import label_warnings
from graphwright.targets.leakage_warnings import leakage_warnings, without_repeats


def data_warnings(graph: Graph, split: Split) -> list[str]:
    """Return warnings of leaks and outliers. They read no test label, and may quote a cell, so they stay at a site."""
    return [
        *leakage_warnings(graph, without_repeats(graph, split.train_and_validation), [split.column]),
        *label_warnings(graph, split),
        *outlier_warnings(graph, [split.column]),
    ]
