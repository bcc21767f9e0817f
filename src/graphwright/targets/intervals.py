"""The 95% interval of a score on other nodes like those that were scored."""

import math
from collections.abc import Sequence

import numpy as np

from graphwright.targets.metrics import Metric, RankingMetric

Z = 1.96
RESAMPLES = 200
_MOST_RESAMPLED = 5000  # nodes; a larger set's spread is scaled from a sample of this size
FEW = 30  # nodes of a class


def wilson(share: float, count: float) -> list[float]:
    """Return the 95% interval of a proportion."""
    middle, half = (share + Z**2 / (2 * count), Z * math.sqrt(share * (1 - share) / count + (Z / count) ** 2 / 4))
    return [min(1.0, max(0.0, (middle + side * half) / (1 + Z**2 / count))) for side in (-1, 1)]


def bootstrap_samples(n_examples: int, n_labels: int = 1) -> tuple[np.ndarray, float]:
    """Return the positions in each sample, and the factor on the samples' spread. Many labels get fewer samples."""
    size, count = min(n_examples, _MOST_RESAMPLED), min(RESAMPLES, max(20, 10 * RESAMPLES // n_labels))
    return np.random.default_rng(0).integers(0, n_examples, (count, size)), math.sqrt(size / n_examples)


def from_bootstrap(
    metric: Metric, value: float, resampled: Sequence[float | None], counts: np.ndarray, scale: float = 1.0
) -> list[float]:
    """Return an interval from the scores of resampled nodes, for a metric that rests on the smaller classes.

    Resampling cannot show an error that a few nodes happened not to make: six out of six stay so in every sample.
    There the interval also covers Wilson's, for as many nodes as the metric in effect averages over.

    Args:
        counts: The scored nodes of each class.
        scale: The factor on the spread, from `bootstrap_samples`.
    """
    low, middle, high = np.quantile([x for x in resampled if x is not None], [0.025, 0.5, 0.975])
    ends = np.clip([value - scale * (middle - low), value + scale * (high - middle)], *metric.bounds).tolist()
    counts = counts[counts > 0]
    is_proportion = metric.bounds == (0, 1)
    if not is_proportion or (counts.min() >= FEW and low < high):
        return ends
    least = wilson(value, effective_count(metric, counts))
    return [min(ends[0], least[0]), max(ends[1], least[1])]


def from_spread(
    metric: Metric, value: float, resampled: Sequence[float | None], scale: float = 1.0
) -> list[float] | None:
    """Return the normal interval with the deviation of the resampled scores, if they have one."""
    defined = [x for x in resampled if x is not None]
    if len(set(defined)) < 2:
        return None
    half = Z * scale * float(np.std(defined))
    return np.clip([value - half, value + half], *metric.bounds).tolist()


def effective_count(metric: Metric, counts: np.ndarray) -> float:
    """Return the nodes that a metric in effect averages over, when it weighs classes of these sizes alike."""
    counts = counts[counts > 0]
    if isinstance(metric, RankingMetric) and len(counts) == 2:
        return float(counts.min())
    return float(len(counts) ** 2 / (1 / counts).sum())
