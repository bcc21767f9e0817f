"""Greedy ensemble selection on the validation loss (Caruana et al. 2004)."""

from collections.abc import Callable, Sequence

import numpy as np

from graphwright.search.jobs import TrialOutput
from graphwright.targets.selection_loss import SelectionLoss

_STEPS = 12
_SCORED = 3  # trials at each step
_MOST_BAGS, _MOST_ROWS = 24, 20_000
_LEAST_WEIGHT = 0.01

Mixture = list[tuple[float, TrialOutput]]
Selector = Callable[[np.ndarray, np.ndarray | slice], np.ndarray]  # from trials and nodes to each trial's count


def _greedy(likelihoods: np.ndarray) -> np.ndarray:
    """Add the row that lowers the loss of the mean most, again and again, and return how often each was taken."""
    counts, total = np.zeros(len(likelihoods)), np.float32(1e-7)
    for _ in range(_STEPS):
        best = np.log(total + likelihoods).sum(1).argmax()
        counts[best], total = counts[best] + 1, total + likelihoods[best]
    return counts


def _greedy_for_metric(probabilities: np.ndarray, selection_loss: SelectionLoss, penalties: np.ndarray) -> np.ndarray:
    """The same for an objective. Its metric is slow to take, so at each step only the most promising are scored.

    Args:
        probabilities: ``(n_trials, n_nodes, n_classes)``.
        penalties: What each trial's own score adds to its loss.
    """
    parts = np.stack([selection_loss.parts(x) for x in probabilities])
    counts, total, total_parts = np.zeros(len(parts)), np.zeros_like(probabilities[0]), np.zeros_like(parts[0])
    for size in range(1, _STEPS + 1):
        losses = selection_loss.cross_entropy(total_parts + parts)
        promising = np.argsort(losses + penalties / size, kind="stable")[:_SCORED]
        shortfalls = [selection_loss.shortfall((total + probabilities[k]) / size) for k in promising]
        best = promising[(losses[promising] + shortfalls).argmin()]
        counts[best] += 1
        total, total_parts = total + probabilities[best], total_parts + parts[best]
    return counts


def _selector(results: Sequence[TrialOutput], selection_loss: SelectionLoss | None) -> tuple[Selector, int]:
    """Return the greedy selection among some of the results on some of the nodes, and the number of nodes."""
    if selection_loss is None:
        likelihoods = np.stack([x.likelihoods.numpy() for x in results if x.likelihoods is not None])
        likelihoods = likelihoods[:, :: -(-likelihoods.shape[1] // _MOST_ROWS)]
        return lambda trials, rows: _greedy(likelihoods[trials][:, rows]), likelihoods.shape[1]
    probabilities = np.stack([x.probabilities.numpy() for x in results if x.probabilities is not None])
    sampled = selection_loss.on(selection_loss.sample)
    penalties = np.array([sampled.penalty(x.trial.validation_score.score) for x in results if x.trial.validation_score])

    def greedy(trials: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return _greedy_for_metric(probabilities[trials][:, rows], sampled.on(rows), penalties[trials])

    return greedy, len(sampled.labels)


def greedy_ensemble(
    results: Sequence[TrialOutput], most: int, seed: int, selection_loss: SelectionLoss | None = None
) -> Mixture:
    """Return up to ``most`` results with weights, the heaviest first.

    A selection from many trials on few nodes follows their noise. So it is repeated on resampled nodes, each time
    from a part of the trials, and averaged. The more nodes there are, the less of that is needed.
    """
    if most == 1:
        return [(1.0, min(results, key=lambda result: result.trial.loss))]
    greedy, n_nodes = _selector(results, selection_loss)
    n_trials, random = len(results), np.random.default_rng(seed)
    bags, weights = min(_MOST_BAGS, max(1, _MOST_ROWS // n_nodes)), np.zeros(n_trials)
    part = n_trials if n_trials < 10 else round(n_trials * min(1.0, max(0.3, n_nodes / 1000)))
    for _ in range(bags):
        trials = np.sort(random.choice(n_trials, part, replace=False))
        weights[trials] += greedy(trials, random.integers(0, n_nodes, n_nodes) if bags > 1 else slice(None))
    kept = [k for k in np.argsort(-weights, kind="stable")[:most] if weights[k] >= _LEAST_WEIGHT * weights.sum()]
    if bags == 1 or most < np.count_nonzero(weights) // 3:  # those that were cut may have balanced those that stay
        weights[kept] = greedy(np.array(kept), slice(None))
    return sorted(
        ((float(weights[k] / weights[kept].sum()), results[k]) for k in kept if weights[k]), key=lambda pair: -pair[0]
    )
