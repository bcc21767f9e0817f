"""The known labels that reach each example along keys."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from graphwright.graph.database import ALWAYS
from graphwright.relational.index import Index
from graphwright.relational.labels import KnownLabels, LabelBlock, summarise_labels


@dataclass(frozen=True, eq=False)
class LabelPaths:
    """Some examples in a database, with the paths by which other nodes' labels reach them.

    Attributes:
        nodes: Each example's row in the main table, and ``times`` its time.
        keys: The hash of the id of each row of the main table.
        delay: How long a label takes to become known, or None if the examples have no times.
    """

    index: Index
    blocks: tuple[LabelBlock, ...]
    sample: int
    nodes: np.ndarray
    times: np.ndarray
    keys: np.ndarray
    delay: float | None

    def of_examples(self, rows: np.ndarray) -> Self:
        return replace(self, nodes=self.nodes[rows], times=self.times[rows])

    def summary(self, nodes: np.ndarray, times: np.ndarray, values: np.ndarray, n_folds: int) -> np.ndarray:
        """Return a row for each example, from the ``values`` that some nodes had as labels at some times."""
        known_from = np.full(len(nodes), ALWAYS)
        if self.delay is not None:  # with no delay, an example must still not read its own label
            known_from = np.maximum(times + self.delay, np.nextafter(times, np.inf))
        known, folds = KnownLabels(nodes, known_from, values), self.keys % np.uint64(n_folds)
        return summarise_labels(self.index, self.blocks, self.sample, known, self.nodes, self.times, folds)
