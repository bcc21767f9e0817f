"""Gaussian noise from the operating system. No seed has any bearing on it."""

import math
import os

import numpy as np
import scipy.special

GRID = 2.0**-6  # to which noisy values are rounded, so that their last digits tell nothing (Mironov 2012)


def gaussian(shape: tuple[int, ...]) -> np.ndarray:
    """Return standard normal numbers."""
    bits = np.frombuffer(os.urandom(8 * math.prod(shape)), np.uint64)
    tails = ((bits >> 1) + 0.5) / 2**64  # evenly between 0 and a half
    return np.where(bits & 1, 1, -1).reshape(shape) * scipy.special.ndtri(tails).reshape(shape)


def noised(values: np.ndarray, multiplier: float) -> np.ndarray:
    """Return values with noise. One node must not be able to move them by more than a length of 1."""
    return np.rint((values + multiplier * gaussian(values.shape)) / GRID) * GRID
