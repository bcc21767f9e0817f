"""Finding the few of many causes that matter most, in a few passes of the model."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

_NARROWING = 8  # times fewer causes are left after each pass over groups

T = TypeVar("T")


def largest_effects(
    causes: Sequence[T], effects_of: Callable[[list[list[T]]], np.ndarray], at_once: int
) -> list[tuple[T, float]]:
    """Return up to ``at_once`` causes, each with its own effect, the largest in size first.

    More causes than that are first removed in groups, and only those of the groups that matter most are kept.

    Args:
        effects_of: Gives the effect of removing each of some groups of causes.
    """
    left = list(causes)
    while len(left) > at_once:
        groups = [left[first::at_once] for first in range(at_once)]
        order = np.argsort(-np.abs(effects_of(groups)), kind="stable")
        kept = max(1, max(at_once, len(left) // _NARROWING) // len(groups[0]))
        left = [cause for place in order[:kept] for cause in groups[place]]
    effects = effects_of([[cause] for cause in left]).tolist() if left else []
    return sorted(zip(left, effects, strict=True), key=lambda pair: -abs(pair[1]))
