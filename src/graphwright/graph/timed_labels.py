"""Labels that each hold for a node at a time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from graphwright.graph.strata import has_label, spread_over


@dataclass(frozen=True, eq=False)
class TimedLabels:
    """A row for each example: a node, as it was known at a time. A node may have many.

    Attributes:
        nodes: Rows of the graph.
        times: Finite, in double precision, on the database's clock.
        written: The times as the user wrote them.
        labels: In the form of ``Graph.labels``. An example without one is only predicted.
        splits: The label table's split columns.
    """

    nodes: np.ndarray
    times: np.ndarray
    written: np.ndarray
    labels: np.ndarray
    splits: pd.DataFrame

    def __len__(self) -> int:
        return len(self.nodes)

    def latest(self, n_nodes: int) -> np.ndarray:
        """Return each node's latest known label."""
        known = np.flatnonzero(has_label(self.labels))
        newest_first = known[np.argsort(-self.times[known], kind="stable")]
        nodes, first = np.unique(self.nodes[newest_first], return_index=True)
        return spread_over(n_nodes, nodes, self.labels[newest_first[first]])

    def usual_gap(self) -> float | None:
        """Return the median time between a node's successive examples, if any node has two."""
        order = np.lexsort((self.times, self.nodes))
        gaps = np.diff(self.times[order])[np.diff(self.nodes[order]) == 0]
        return float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else None

    def renumbered(self, position: np.ndarray) -> "TimedLabels":
        """Return the examples of the nodes that have a new ``position``, where the others have -1."""
        kept = position[self.nodes] >= 0
        splits = self.splits[kept].reset_index(drop=True)
        return TimedLabels(position[self.nodes[kept]], self.times[kept], self.written[kept], self.labels[kept], splits)
