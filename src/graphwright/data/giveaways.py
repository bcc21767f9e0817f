"""Finding a column that gives the label away on its own."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from graphwright.data.columns import EMPTY, IGNORED, Column, feature_columns
from graphwright.data.graph import Graph
from graphwright.data.wording import quoted

_MAX_ROWS = 5_000
_FOLDS = 5
_MIN_COVERED = 0.3  # the share of nodes whose value was seen in another fold
_MAX_ERRORS = 0.1  # as a share of the errors made by always naming the commonest class


def giveaways(graph: Graph, rows: np.ndarray, exclude: Collection[str | None] = ()) -> list[str]:
    """Return a warning for each column that alone predicts the labels of ``rows`` almost perfectly.

    Each node is predicted from other folds, so a column that is merely unique to each row is not flagged.
    """
    rows = np.asarray(rows, np.int64)
    rows = np.random.default_rng(0).permutation(rows[graph.labels[rows] >= 0])[:_MAX_ROWS]
    if not isinstance(graph.features, pd.DataFrame) or len(rows) < 20:
        return []
    labels = graph.labels[rows]
    warnings = []
    for column in feature_columns(replace(graph, features=graph.features.iloc[rows]), exclude):
        kind = column.guess().kind
        if kind in (EMPTY, IGNORED, "embedding"):
            continue
        predicted = _cross_predict(*_keys(column, kind), labels, ordered=kind in ("number", "date"))
        covered = predicted >= 0
        if covered.mean() < _MIN_COVERED:
            continue
        errors = int((predicted != labels)[covered].sum())
        baseline = covered.sum() - np.bincount(labels[covered]).max()
        if baseline >= 5 and errors <= _MAX_ERRORS * baseline:
            warnings.append(
                f"Column {quoted(column.name)} alone gives the label of {1 - errors / covered.sum():.0%} of "
                "the nodes checked. If it is not known before the label is, "
                f"pass --ignore {quoted(column.name)}."
            )
    return warnings


def _keys(column: Column, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs of a row and a key that it holds: its level, its value's rank, or each of its terms."""
    rows = np.arange(len(column.cells))
    if kind in ("text", "tokens"):
        terms = [sorted(set(cell)) for cell in column.terms(kind)]
        keys, _ = pd.factorize(np.array([term for cell in terms for term in cell], object))
        return np.repeat(rows, list(map(len, terms))), keys
    if kind == "category":
        return rows, column.levels()[0]
    return rows, np.unique(column.days() if kind == "date" else column.numbers(), return_inverse=True)[1]


def _cross_predict(rows: np.ndarray, keys: np.ndarray, labels: np.ndarray, *, ordered: bool) -> np.ndarray:
    """Predict each row by its most telling key in the other folds, or -1 if they hold none of its keys."""
    predicted = np.full(len(labels), -1)
    shares = np.bincount(labels) / len(labels)
    n_classes = len(shares)
    for fold in range(_FOLDS):
        held = rows % _FOLDS == fold
        if held.all() or not held.any():
            continue
        pairs, counts = np.unique(keys[~held] * n_classes + labels[rows[~held]], return_counts=True)
        seen, votes = np.divmod(pairs, n_classes)
        # Measured from each class's own share, so that a common word does not outvote a rare class's sign.
        confidence = (counts / (np.bincount(seen, counts)[seen] + 2) - shares[votes]) / (1.001 - shares[votes])
        order = np.lexsort((-counts, seen))  # so that each key's commonest class comes first
        found = order[np.minimum(np.searchsorted(seen, keys[held]), len(seen) - 1)]
        usable = (seen[found] == keys[held]) | ordered  # an unseen number borrows from its neighbour
        found, voters = found[usable], rows[held][usable]
        surest = np.argsort(-confidence[found], kind="stable")
        voters, first = np.unique(voters[surest], return_index=True)
        predicted[voters] = votes[found[surest[first]]]
    return predicted
