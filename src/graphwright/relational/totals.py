"""Exact statistics of any slice of a parent's children, at a cost that does not grow with their number.

Running totals start again at each parent and add its children oldest first, so no rounding error passes from a later
row to an earlier one.
"""

import numba
import numpy as np

STATISTICS = ("sum", "mean", "spread", "min", "max", "filled")
_STRIDE = 32  # rows between stored totals
_SHORT = 2 * _STRIDE

_Totals = tuple[float, float, float, float, float]  # count, sum, sum of squares, minimum and maximum
_NONE = (0.0, 0.0, 0.0, np.inf, -np.inf)


class RunningTotals:
    """A number for each child, in the order of `Children.rows`. NaN is missing."""

    def __init__(self, values: np.ndarray, starts: np.ndarray) -> None:
        self.values = values
        self._stored = _stored_totals(values, starts)

    def statistics(self, firsts: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Return ``(len(STATISTICS), n_slices)``. A long slice has extremes only if it starts at the first child.

        Args:
            firsts: The position of the first child of each slice's parent.
        """
        return _statistics(self.values, self._stored, firsts, starts, stops)


@numba.njit(cache=True)
def _added(totals: _Totals, values: np.ndarray, start: int, stop: int) -> _Totals:
    count, total, squares, low, high = totals
    for position in range(start, stop):
        value = np.float64(values[position])
        if not np.isnan(value):
            count, total, squares = count + 1, total + value, squares + value * value
            low, high = min(low, value), max(high, value)
    return count, total, squares, low, high


@numba.njit(cache=True)
def _stored_totals(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The places at which totals are stored are a stride or more apart, so no two share a row of the result."""
    stored = np.zeros((len(values) // _STRIDE + 1, 5))
    for parent in range(len(starts) - 1):
        totals = _NONE
        for stop in range(starts[parent] + _STRIDE, starts[parent + 1] + 1, _STRIDE):
            totals = _added(totals, values, stop - _STRIDE, stop)
            for part in range(5):
                stored[stop // _STRIDE, part] = totals[part]
    return stored


@numba.njit(cache=True)
def _up_to(values: np.ndarray, stored: np.ndarray, first: int, stop: int) -> _Totals:
    start = stop - (stop - first) % _STRIDE
    totals, row = _NONE, start // _STRIDE
    if start > first:
        totals = stored[row, 0], stored[row, 1], stored[row, 2], stored[row, 3], stored[row, 4]
    return _added(totals, values, start, stop)


@numba.njit(cache=True)
def _statistics(
    values: np.ndarray, stored: np.ndarray, firsts: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    found = np.empty((6, len(starts)))
    for query in range(len(starts)):
        first, start, stop = firsts[query], starts[query], stops[query]
        if start == first:
            count, total, squares, low, high = _up_to(values, stored, first, stop)
        elif stop - start <= _SHORT:
            count, total, squares, low, high = _added(_NONE, values, start, stop)
        else:
            after, before = _up_to(values, stored, first, stop), _up_to(values, stored, first, start)
            count, total, squares = after[0] - before[0], after[1] - before[1], after[2] - before[2]
            low = high = np.nan
        mean = spread = np.nan
        if count == 0:
            low = high = np.nan
        else:
            mean = total / count
            if count > 1:
                spread = 0.0 if low == high else np.sqrt(max(squares / count - mean * mean, 0.0))
        found[0, query], found[1, query], found[2, query] = total, mean, spread
        found[3, query], found[4, query], found[5, query] = low, high, count
    return found


@numba.njit(cache=True)
def last_positive(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return the position of the last value above zero in each slice, or -1."""
    found = np.empty(len(starts), np.int64)
    for query in range(len(starts)):
        position = stops[query] - 1
        while position >= starts[query] and not values[position] > 0:
            position -= 1
        found[query] = position if position >= starts[query] else -1
    return found


POOLINGS = ("mean", "min", "max", "latest", "sum")


@numba.njit(cache=True)
def pooled(examples: np.ndarray, values: np.ndarray, n_examples: int, how: int) -> np.ndarray:
    """Return one of `POOLINGS` of each example's values, latest first. With no values, all but a sum are NaN."""
    found, counts = np.empty(n_examples), np.zeros(n_examples)
    for position, example in enumerate(examples):
        value = values[position]
        if np.isnan(value):
            continue
        if counts[example] == 0:
            found[example] = value
        elif how in (0, 4):
            found[example] += value
        elif how == 1:
            found[example] = min(found[example], value)
        elif how == 2:
            found[example] = max(found[example], value)
        counts[example] += 1
    for example in range(n_examples):
        if counts[example] == 0:
            found[example] = 0.0 if how == 4 else np.nan
        elif how == 0:
            found[example] /= counts[example]
    return found
