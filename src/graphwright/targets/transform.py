"""How a number is scaled for a model: standardised and, if it is skewed, with its long tail drawn in."""

import math
from typing import Any, Self

import numpy as np

from graphwright.base.records import record

_SKEWED = 1.0
_MANY_ZEROS = 0.2  # with more, a logarithm would make the step from zero the largest error, and blow up the intervals
_LINEAR_PART = 1 / 8  # of the way from the origin to the mean


@record
class Moments:
    """All that a `Transform` depends on. Those of several sites can be pooled."""

    count: int
    mean: float
    variance: float
    third: float  # central moment
    has_negative: bool
    zeros: float = 0.0  # their share

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        if not len(values):
            return cls(0, 0.0, 0.0, 0.0, False)
        mean = float(values.mean() if np.ptp(values) else values[0])
        centred = values - mean
        variance, third = float(np.mean(centred**2)), float(np.mean(centred**3))
        return cls(len(values), mean, variance, third, bool(values.min() < 0), float(np.mean(values == 0)))


@record
class Transform:
    """Maps a value to ``(asinh((value - origin) / unit) - centre) / spread``, or leaves the asinh out.

    The asinh is a logarithm far from the origin. Unlike that, it takes any value that a later graph may bring.
    """

    origin: float
    unit: float
    is_curved: bool = False
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def suiting(cls, moments: Moments) -> Self:
        """Take skewed values for a shifted log-normal variable, and fit that by its moments."""
        deviation = math.sqrt(moments.variance)
        skewness = moments.third / deviation**3
        if abs(skewness) < _SKEWED or moments.zeros > _MANY_ZEROS:
            return cls(moments.mean, deviation)
        variation = 2 * math.sinh(math.asinh(abs(skewness) / 2) / 3)  # solves skewness = variation³ + 3 variation
        origin = moments.mean - math.copysign(deviation / variation, skewness)
        if skewness > 0 and not moments.has_negative:  # a sample understates a long tail's skewness
            origin = max(0.0, origin)
        distance = moments.mean - origin
        spread = math.sqrt(math.log1p((deviation / distance) ** 2))
        centre = math.asinh(math.exp(-(spread**2) / 2) / _LINEAR_PART)
        return cls(origin, _LINEAR_PART * abs(distance), True, math.copysign(centre, skewness), spread)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        scaled = (values - self.origin) / self.unit
        return (np.arcsinh(scaled) - self.centre) / self.spread if self.is_curved else scaled

    def inverse(self, y: np.ndarray) -> np.ndarray:
        return self.origin + self.unit * (np.sinh(self.angle(y).clip(-200, 200)) if self.is_curved else y)

    def angle(self, y: Any) -> Any:
        """Return the asinh itself, of an array or a tensor of transformed values."""
        return self.centre + self.spread * y
