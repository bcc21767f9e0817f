"""Finding the few values, such as 999999999 or -999, that lie too far from the rest to set its scale."""

import math
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

_LEAST_RATIO = 8.0  # of the nearest outlier's distance from the median to the farthest ordinary value's
_SURE_RATIO = 10_000.0  # enough however long the tail
_CHANCE = 1e-3  # that a power-law tail leaves such a gap
_MOST_CELLS, _MOST_VALUES = 0.1, 0.02  # more than these shares are a second population
_FEW_VALUES = 3  # different outliers that a column of any length may have
_FEWEST = 8
_SAMPLE, _MOST_SORTED = 2_000, 200_000
VARIED = 10  # different values


def outliers(values: np.ndarray) -> np.ndarray:
    """Mark the finite values beyond a gap that the tail of the others is too short to explain.

    Distances are from the median, and the cells that equal it do not count, so a mostly-zero column is judged
    by its other values.
    """
    values = np.ascontiguousarray(values, np.float64)
    if len(values) > 5 * _SAMPLE and _is_compact(values):
        return np.zeros(len(values), bool)
    finite = np.isfinite(values)
    values = values.clip(-1e100, 1e100)
    ordered = _with_placeholders_once(np.sort(values[finite]))
    if len(ordered) < _FEWEST:
        return np.zeros(len(values), bool)
    median = ordered[len(ordered) // 2]
    distances = np.sort(np.abs(ordered[ordered != median] - median))
    most = max(2, int(_MOST_CELLS * len(ordered)))
    fewest_ordinary = max(3, len(distances) - most, len(distances) // 2)
    farthest = distances[fewest_ordinary - 1 :]
    for ordinary in fewest_ordinary + np.flatnonzero(farthest[1:] >= _LEAST_RATIO * farthest[:-1]):
        few = len(np.unique(distances[ordinary:])) <= max(_FEW_VALUES, _MOST_VALUES * len(distances))
        if few and distances[ordinary] >= _widest_ratio(distances[:ordinary]) * distances[ordinary - 1]:
            return finite & (np.abs(values - median) >= distances[ordinary])
    return np.zeros(len(values), bool)


def _is_compact(values: np.ndarray) -> bool:
    """Rule outliers out without sorting a long column: its range is little more than that of a sample's middle."""
    levels = np.unique(values[:: len(values) // _SAMPLE])
    levels = levels[np.isfinite(levels)]
    if len(levels) < _SAMPLE // 10:
        return False
    middle = float(levels[-len(levels) // 20]) - float(levels[len(levels) // 20])
    return float(np.nanmax(values)) - float(np.nanmin(values)) < _LEAST_RATIO * middle / 2


def _with_placeholders_once(ordered: np.ndarray) -> np.ndarray:
    """Count a large value at either end once, since 9999-12-31 may fill most of a column of varied dates."""
    if not len(ordered) or (ordered[0] != ordered[:2][-1] and ordered[-1] != ordered[-2:][0]):
        return ordered
    levels = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    if len(levels) < VARIED:
        return ordered
    usual = abs(levels[len(levels) // 2])
    first = np.searchsorted(ordered, levels[0], "right") - 1 if abs(levels[0]) > usual else 0
    last = np.searchsorted(ordered, levels[-1]) if abs(levels[-1]) > usual else len(ordered)
    return ordered[first : last + 1]


def _widest_ratio(distances: np.ndarray) -> float:
    """Return how many times farther the next of these sorted distances might lie, by Hill's fit of their tail."""
    count = min(len(distances) - 1, max(10, len(distances) // 10))
    excess = float(np.log(distances[-count:] / distances[-count - 1]).sum())
    return math.exp(min(excess * (_CHANCE ** (-1 / count) - 1), math.log(_SURE_RATIO)))


def as_sparse(matrix: Any) -> scipy.sparse.csr_matrix:
    """Return a feature matrix as CSR. SciPy has no half precision."""
    return scipy.sparse.csr_matrix(matrix.astype(np.float32) if matrix.dtype == np.float16 else matrix)


def sparse_limit(matrix: Any) -> float | None:
    """Return the largest ordinary magnitude in a sparse matrix, if it has outliers.

    An outlier is far from the whole matrix's entries and from its own column's, so that a column of amounts
    beside columns of flags has none.
    """
    matrix = as_sparse(matrix)
    kept = np.isfinite(matrix.data) & (matrix.data != 0)
    sizes, columns = np.abs(matrix.data[kept].astype(np.float64)), matrix.indices[kept]
    if not len(sizes) or sizes.max() < _LEAST_RATIO * sizes.min():
        return None
    large = sizes >= _LEAST_RATIO * np.median(sizes)
    if not large.any():
        return None
    # A column of amounts has mostly large values, of many sizes, and is judged alone.
    amounts = pd.Series(sizes[large]).groupby(columns[large]).agg(["size", "nunique"])
    mostly = 2 * amounts["size"] > np.bincount(columns)[amounts.index]
    alone = np.isin(columns, amounts.index[mostly & (amounts["nunique"] > _FEW_VALUES)])
    groups = [sizes[~alone], *(group.to_numpy() for _, group in pd.Series(sizes[alone]).groupby(columns[alone]))]
    limit = max(map(_largest_ordinary, groups))
    return limit if sizes.max() >= _LEAST_RATIO * limit else None


def weight_limit(weights: np.ndarray | None) -> float | None:
    """Return the largest ordinary magnitude among the edges' weights, if they have outliers."""
    if weights is None:
        return None
    sizes = np.abs(weights[np.isfinite(weights)].astype(np.float64, copy=False))
    limit = _largest_ordinary(sizes)
    return limit if sizes.max(initial=0) > limit else None


def _largest_ordinary(sizes: np.ndarray) -> float:
    if len(sizes) > 2 * _MOST_SORTED:  # a sample stands for all but the largest
        few = sizes[:: len(sizes) // _MOST_SORTED]
        sizes = np.append(few, np.unique(sizes[sizes > _largest_ordinary(few[: 2 * _MOST_SORTED])]))
    far = outliers(np.append(sizes, np.zeros(len(sizes) + 1)))  # the zeros make the median 0
    return float(sizes[~far[: len(sizes)]].max(initial=0))
