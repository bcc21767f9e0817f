"""Standard scores for aggregates, whose tails are nearly always long."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np

from graphwright.features.scales import CLIP, moments, signed_log


class Scale(NamedTuple):
    """The mean and deviation of a column on a scale that is linear up to ``unit``, and logarithmic beyond."""

    unit: float
    mean: float
    deviation: float

    @classmethod
    def fit(cls, values: np.ndarray) -> "Scale":
        sizes = np.abs(values[np.isfinite(values) & (values != 0)])
        unit = float(np.quantile(sizes, 0.25)) if len(sizes) else 1.0
        _, mean, deviation = moments(signed_log(values / unit))
        # A column of one value and blanks is kept for its blanks. Its value must not be zero, which may fill them.
        return cls(unit, mean, deviation) if deviation > 1e-9 else cls(unit, mean - 1, 1.0)


def as_array(scales: Sequence[Scale]) -> np.ndarray:
    return np.array(scales, np.float64).reshape(-1, 3)


@numba.njit(cache=True)
def standardised(columns: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return ``(n_examples, n_columns)`` scores for ``(n_columns, n_examples)`` values. NaN stays.

    A loop treats every value alike, whereas NumPy's logarithm may round by how an array is laid out.
    """
    scores = np.empty((columns.shape[1], columns.shape[0]), np.float32)
    for example in range(columns.shape[1]):
        for column in range(columns.shape[0]):
            value = columns[column, example] / scales[column, 0]
            score = (math.copysign(math.log(1 + abs(value)), value) - scales[column, 1]) / scales[column, 2]
            scores[example, column] = np.nan if np.isnan(score) else min(max(score, -CLIP), CLIP)
    return scores
