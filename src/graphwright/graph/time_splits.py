"""Dividing timed examples so that each part is scored on a later period than was learned from."""

from collections.abc import Sequence

import numpy as np

from graphwright.base.errors import InputError
from graphwright.base.wording import counted
from graphwright.graph.splits import DEFAULT_FRACTIONS, Split, shares_of


def split_by_time(
    times: np.ndarray, labelled: np.ndarray, fractions: Sequence[float] | None = None, delay: float | None = None
) -> Split:
    """Return training, validation and test examples in order of time, as near to the fractions as whole times allow.

    An example is left out if its label would not be known when the next part starts, or if it has no time. Where the
    fractions add up to less than 1, the oldest examples are left out too.

    Args:
        labelled: a mask of the examples that have a label.
        fractions: ``None`` means 0.6/0.2/0.2.
        delay: how long a label takes to become known, in the unit of ``times``.
    """
    shares = shares_of(DEFAULT_FRACTIONS if fractions is None else fractions)
    usable = np.flatnonzero(labelled & np.isfinite(times))
    moments, moment_of, sizes = np.unique(times[usable], return_inverse=True, return_counts=True)
    before = np.concatenate([[0], sizes.cumsum()])  # the number of examples before each moment
    # For each moment, how many of the earlier ones have labels that are known by then.
    known = np.minimum(np.searchsorted(moments + (delay or 0), moments, "right"), np.arange(len(moments)))
    held_out = [part for part in (1, 2) if shares[part] > 0]

    earliest, needed = {}, 1  # each part's first possible start, which leaves a moment to every part before it
    for part in held_out:
        earliest[part] = int(np.searchsorted(known, needed))
        needed = earliest[part] + 1
    if needed > len(moments):
        raise InputError(_too_few_times(len(moments), len(held_out) + 1))

    parts, end = np.full(len(moments), -1), len(moments)
    for part in reversed(held_out):
        wanted = before[end] * shares[part] / (shares[: part + 1].sum() + shares[3])
        start = _nearest(before, before[end] - wanted, earliest[part], end)
        parts[start:end], end = part, known[start]
    parts[_nearest(before, before[end] * shares[3] / (shares[0] + shares[3]), 0, end) : end] = 0
    train, validation, test = (usable[parts[moment_of] == part] for part in range(3))
    return Split(train, validation, test, is_drawn=True)


def _nearest(before: np.ndarray, count: float, low: int, high: int) -> int:
    return low + int(np.abs(before[low:high] - count).argmin())


def _too_few_times(n_times: int, n_parts: int) -> str:
    if n_times < n_parts:
        return (
            f"The labels are at {counted(n_times, 'time')}, and a split by time needs {n_parts}.\n"
            "Add labels at other times, or give them a column of train, validation and test and name it with --split."
        )
    return (
        f"The labels' {n_times:,} times lie too close together to leave the label delay between {n_parts} parts.\n"
        "Add labels of a longer period, pass a shorter --label-delay if they are known sooner, or name a column of "
        "train, validation and test with --split."
    )
