"""Dropping the aggregates that are constant or repeat another."""

import numpy as np

_ALIKE = 0.95  # the correlation above which a column gives way to any that says something else
_BLANK = -3.0  # a score that few values have


def varied(columns: np.ndarray) -> list[int]:
    """Return which of ``(n_columns, n_examples)`` vary, without any that equals an earlier one."""
    kept: dict[bytes, int] = {}
    for place, values in enumerate(columns):
        with np.errstate(over="ignore"):
            rounded = np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float32)  # adding 0 turns -0 into 0
        if (rounded != rounded[:1]).any():
            kept.setdefault(rounded.tobytes(), place)
    return list(kept.values())


def least_alike(scores: np.ndarray, most: int) -> list[int]:
    """Return the first ``most`` of ``(n_examples, n_columns)``, passing over those much like an earlier one.

    These are kept where there is room, since a rare difference, as between edges and partners, may be the signal.
    """
    if scores.shape[1] <= most:
        return list(range(scores.shape[1]))
    # Shared blanks alone must not make two columns alike, and nor must shared values with other blanks.
    alike = _correlated(np.nan_to_num(scores)) & _correlated(np.nan_to_num(scores, nan=_BLANK))
    first: list[int] = []
    rest: list[int] = []
    for place in range(len(alike)):
        (rest if alike[place, first].any() else first).append(place)
    return sorted((first + rest)[:most])


def _correlated(scores: np.ndarray) -> np.ndarray:
    centred = scores - scores.mean(0, dtype=np.float64)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    return np.abs(centred.T @ centred) > _ALIKE
