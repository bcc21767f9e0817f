"""The scale of numbers whose range nobody has told: counts in fixed bins that widen with the numbers' size."""

import numpy as np

_PER_OCTAVE, _LOWEST, _HIGHEST = 3, -16, 48
_ENDS = 2.0 ** (np.arange(_PER_OCTAVE * _LOWEST, _PER_OCTAVE * _HIGHEST + 1) / _PER_OCTAVE)
_EDGES = np.concatenate([-_ENDS[::-1], _ENDS])
BINS = len(_EDGES) - 1
_SURE = 5.0  # deviations of the noise, under which a bin, or a run of bins, counts as empty
_RUN = np.ones(7)


def histogram(values: np.ndarray) -> np.ndarray:
    """Count the finite values. Those beyond the outer bins count in these."""
    places = np.searchsorted(_EDGES[1:-1], values[np.isfinite(values)], side="right")
    return np.bincount(places, minlength=BINS).astype(float)


def sample_of(counts: np.ndarray, noise: float, size: int = 2000) -> np.ndarray:
    """Return values that lie as a noisy histogram says, or none if nothing stands out."""
    in_full_run = np.convolve(counts, _RUN, "same") > _SURE * noise * np.sqrt(len(_RUN))
    counts = np.where(in_full_run | (counts > _SURE * noise), counts.clip(0), 0)
    if not counts.any():
        return np.zeros(0)
    values = np.interp((np.arange(size) + 0.5) / size, np.append(0, counts.cumsum()) / counts.sum(), _EDGES)
    return np.where(np.abs(values) < _ENDS[0], 0, values)
