"""Greedy ensemble selection on the validation loss (Caruana et al. 2004)."""

from collections.abc import Sequence

import numpy as np

from graphwright.search.jobs import Result

_STEPS = 12
_MOST_BAGS, _MOST_ROWS = 24, 20_000
_LEAST_WEIGHT = 0.01

Mixture = list[tuple[float, Result]]


def _greedy(likelihoods: np.ndarray) -> np.ndarray:
    """Add the row that lowers the loss of the mean most, again and again, and return how often each was taken."""
    counts, total = np.zeros(len(likelihoods)), np.float32(1e-7)
    for _ in range(_STEPS):
        best = np.log(total + likelihoods).sum(1).argmax()
        counts[best], total = counts[best] + 1, total + likelihoods[best]
    return counts


def select(results: Sequence[Result], most: int, seed: int) -> Mixture:
    """Return up to ``most`` results with weights, the heaviest first.

    A selection from many trials on few nodes follows their noise. So it is repeated on resampled nodes, each time
    from a part of the trials, and averaged. The more nodes there are, the less of that is needed.
    """
    likelihoods = np.stack([result.likelihoods.numpy() for result in results if result.likelihoods is not None])
    likelihoods, random = likelihoods[:, :: -(-likelihoods.shape[1] // _MOST_ROWS)], np.random.default_rng(seed)
    n_trials, n_nodes = likelihoods.shape
    if most == 1:
        return [(1.0, min(results, key=lambda result: result.trial.loss))]
    bags, weights = min(_MOST_BAGS, _MOST_ROWS // n_nodes), np.zeros(n_trials)
    part = n_trials if n_trials < 10 else round(n_trials * min(1.0, max(0.3, n_nodes / 1000)))
    for _ in range(bags):
        trials = np.sort(random.choice(n_trials, part, replace=False))
        weights[trials] += _greedy(
            likelihoods[trials][:, random.integers(0, n_nodes, n_nodes) if bags > 1 else slice(None)]
        )
    kept = [k for k in np.argsort(-weights, kind="stable")[:most] if weights[k] >= _LEAST_WEIGHT * weights.sum()]
    if bags == 1 or most < np.count_nonzero(weights) // 3:  # those that were cut may have balanced those that stay
        weights[kept] = _greedy(likelihoods[kept])
    return sorted(
        ((float(weights[k] / weights[kept].sum()), results[k]) for k in kept if weights[k]), key=lambda pair: -pair[0]
    )
