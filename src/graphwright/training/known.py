"""The training labels that a saved model takes as input, and how it finds their nodes in another graph."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from graphwright.nn.inputs import Inputs

_FEWEST_ALIKE = 0.9


def _row_hashes(inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    matrix = scipy.sparse.csr_array(inputs.raw[rows], dtype=np.float32)
    terms = matrix.data.view(np.uint32).astype(np.int64) * (2 * matrix.indices.astype(np.int64) + 1)
    return np.diff(np.append(0, np.cumsum(terms))[matrix.indptr])


class KnownLabels(NamedTuple):
    """A model reads these labels and never those of the graph that it predicts, which may be there for testing."""

    keys: np.ndarray  # the ids' hashes, sorted
    labels: np.ndarray
    witnesses: np.ndarray  # the features' hashes where ids are mere row numbers, and else empty

    @classmethod
    def of(cls, inputs: Inputs, row_numbers: bool) -> Self:
        rows, keys = np.flatnonzero(inputs.known >= 0), inputs.keys.view(np.int64)
        rows = rows[np.argsort(keys[rows])]
        return cls(keys[rows], inputs.known[rows], _row_hashes(inputs, rows if row_numbers else rows[:0]))

    def given_to(self, inputs: Inputs) -> Inputs:
        keys = inputs.keys.view(np.int64)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        rows = np.flatnonzero(self.keys[places] == keys)
        if len(self.witnesses) and len(rows):
            # Row 7 of another graph is another node, even where a few rows are alike by chance.
            alike = _row_hashes(inputs, rows) == self.witnesses[places[rows]]
            rows = rows[alike & (alike.mean() >= _FEWEST_ALIKE)]
        return inputs.knowing(rows, self.labels[places[rows]])
