"""The sums that a site releases with noise. Adding or removing a node moves each by a length of at most 1.

No edge is read here, and nothing about one node depends on another.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import scipy.special

from graphwright.features import blocks
from graphwright.features.encoding import Encoder
from graphwright.federation.messages import SharedModel, Statistic
from graphwright.federation.private.features import (
    MOST_NARROW,
    finite,
    lengths,
    scaling_of,
    unit_rows,
    wide_scales,
)
from graphwright.federation.private.histograms import BINS, histogram
from graphwright.graph.graph import Graph
from graphwright.graph.splits import Split
from graphwright.targets.transform import Transform

MOST_LABELS = 8  # of one node's set, that count towards the names
DATE_ORIGIN = 18_262.0  # the first day of 2020, near which the bins are narrow
_ROWS_AT_ONCE = 2**15


def n_histograms(block: Any) -> int:
    """Return how many a block's scale needs. The dimensions of a long vector share one."""
    if isinstance(block, blocks.Vectors):
        return block.width if block.width <= MOST_NARROW else 1
    return int(isinstance(block, blocks.Number | blocks.Date))


def n_outputs(model: SharedModel) -> int:
    """Classes whose names were not released share a last output."""
    return 1 if model.task == "regression" else len(model.names) + (model.task == "classification")


class Statistics:
    """Computes them from the nodes' columns and labels. Test labels have no part."""

    def __init__(self, graph: Graph, split: Split) -> None:
        self._graph, self._split, self.task = graph, split, graph.task
        self._encoded: tuple[dict[str, Any], Any] | None = None

    def of(self, statistic: Statistic, model: SharedModel) -> np.ndarray:
        """Return any but the `names`."""
        if statistic in ("size", "numbers"):
            return self.size() if statistic == "size" else self.numbers()
        of_model = {"columns": self.columns, "features": self.features, "covariance": self.covariance}
        return of_model.get(statistic, self.gradient)(model)

    def free(self) -> None:
        """Give up the memory of the encoded features."""
        self._encoded = None

    def size(self) -> np.ndarray:
        """Return the number of training and validation labels."""
        return np.array([float(len(self._split.train_and_validation))])

    def names(self) -> Counter[str]:
        """Return how often each class occurs. The labels of a set count the less the more they are."""
        graph, counts = self._graph, Counter[str]()
        labels = graph.labels[self._split.train_and_validation]
        if graph.task == "classification":
            return Counter({graph.classes[k]: int(count) for k, count in enumerate(np.bincount(labels)) if count})
        for row in labels:
            names = sorted(graph.classes[k] for k in np.flatnonzero(row > 0))[:MOST_LABELS]
            counts.update(dict.fromkeys(names, 1 / math.sqrt(len(names) or 1)))
        return counts

    def numbers(self) -> np.ndarray:
        """Return the histogram of labels that are numbers."""
        return histogram(self._graph.labels[self._split.train_and_validation].astype(float))

    def columns(self, model: SharedModel) -> np.ndarray:
        """Return the histograms of all nodes' numbers, dates and vectors, over the root of how many there are."""
        counts: list[np.ndarray] = []
        for block, values in Encoder.from_json(model.encoder).unscaled(self._graph):
            values = values - DATE_ORIGIN if isinstance(block, blocks.Date) else values
            if n_histograms(block) == values.shape[1]:
                counts += map(histogram, values.T)
            else:
                counts.append(histogram(values.ravel()) / values.shape[1])
        return np.reshape(counts, (-1, BINS)) / math.sqrt(len(counts) or 1)

    def features(self, model: SharedModel) -> np.ndarray:
        """Return how much all nodes use each wide feature."""
        scales = wide_scales(Encoder.from_json(model.encoder))
        wide = np.flatnonzero(scales)
        use = [np.asarray(abs(unit_rows(rows)).sum(0)).ravel() for rows in self._slices(model, wide, scales[wide])]
        return np.sum(use, axis=0)

    def covariance(self, model: SharedModel) -> np.ndarray:
        """Return the upper triangle of all nodes' second moments of the model's features, as long as the whole."""
        scales, chosen = wide_scales(Encoder.from_json(model.encoder)), np.array(model.features, np.int64)
        moments = np.zeros((len(chosen), len(chosen)))
        for rows in map(unit_rows, self._slices(model, chosen, scales[chosen])):
            moments += rows.T @ rows
        return (moments * np.where(np.eye(len(chosen)), 1, math.sqrt(2)))[np.triu_indices(len(chosen))]

    def gradient(self, model: SharedModel) -> np.ndarray:
        """Return the sum of the training nodes' gradients, each cut to a length of 1 (Abadi et al. 2016)."""
        assert model.basis is not None and model.weights is not None
        train, basis, weights = self._split.train, model.basis.double().numpy(), model.weights.double().numpy()
        with np.errstate(all="ignore"):
            encoded = finite(self._features(model)[train][:, list(model.features)] @ basis)
            encoded = np.column_stack([encoded, np.ones(len(train))])
            errors = finite(_predictions(model, finite(encoded @ weights)) - self._truth(model, train))
        return encoded.T @ (errors / np.maximum(1, lengths(encoded) * lengths(errors))[:, None])

    def _truth(self, model: SharedModel, nodes: np.ndarray) -> np.ndarray:
        graph, labels = self._graph, self._graph.labels[nodes]
        if model.task == "regression":
            assert model.moments is not None
            return Transform.suiting(model.moments)(labels)[:, None]
        outputs = [model.names.index(name) if name in model.names else len(model.names) for name in graph.classes]
        to_outputs = np.eye(len(model.names) + 1)[outputs, : n_outputs(model)]
        return to_outputs[labels] if model.task == "classification" else (labels > 0) @ to_outputs

    def _features(self, model: SharedModel) -> Any:
        if self._encoded is None or self._encoded[0] != model.encoder:
            encoder = Encoder.from_json(model.encoder)
            rows: Any = encoder.transform(self._graph).astype(np.float64)
            if scipy.sparse.issparse(rows):
                rows = scipy.sparse.csr_array((finite(rows.data), rows.indices, rows.indptr), rows.shape)
            else:
                rows = finite(rows)
            self._encoded = model.encoder, unit_rows(rows) if scaling_of(encoder) == "unit-length" else rows
        return self._encoded[1]

    def _slices(self, model: SharedModel, chosen: np.ndarray, scales: np.ndarray) -> Iterator[Any]:
        """Blank rows are left out. One node's edges can bring any number, as nodes that no table lists."""
        rows, table = self._features(model), self._graph.features
        if isinstance(table, pd.DataFrame):
            rows = rows[np.flatnonzero(table.notna().to_numpy().any(1))]
        for start in range(0, max(1, rows.shape[0]), _ROWS_AT_ONCE):
            yield rows[start : start + _ROWS_AT_ONCE][:, chosen] @ scipy.sparse.diags_array(scales)


def _predictions(model: SharedModel, outputs: np.ndarray) -> np.ndarray:
    if model.task == "regression":
        return outputs
    return scipy.special.softmax(outputs, 1) if model.task == "classification" else scipy.special.expit(outputs)
