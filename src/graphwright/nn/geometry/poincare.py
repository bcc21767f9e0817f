"""Poincaré embedding (Nickel and Kiela 2017): linked nodes lie near each other in the hyperbolic unit disc.

Points are complex numbers here.
"""

import math

import numba
import numpy as np
import scipy.sparse

_EPOCHS, _BURN_IN = 100, 10
_RATE = 0.1
_NEGATIVES = 10
_RIM = 1 - 1e-4


def poincare(links: scipy.sparse.csr_array) -> np.ndarray:
    """Return ``(n_nodes, 2)``, by Riemannian gradient descent."""
    chance, n_nodes = np.random.default_rng(0), links.shape[0]
    points = chance.uniform(-1e-3, 1e-3, (n_nodes, 2))
    pairs = np.column_stack(links.nonzero()).astype(np.int32)
    for epoch in range(_EPOCHS):
        strangers = chance.integers(n_nodes, size=(len(pairs), _NEGATIVES), dtype=np.int32)
        rate = _RATE / 10 if epoch < _BURN_IN else _RATE
        _descend(points.view(complex)[:, 0], np.hstack([pairs[chance.permutation(len(pairs))], strangers]), rate)
    return points


@numba.njit(cache=True)
def _square(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@numba.njit(cache=True)
def _cosh_of_distance(u: complex, v: complex) -> float:
    return 1 + 2 * _square(u - v) / ((1 - _square(u)) * (1 - _square(v)))


@numba.njit(cache=True)
def _away(u: complex, v: complex) -> complex:
    """Return the Riemannian gradient at u of its distance from v."""
    sinh = math.sqrt(max(_cosh_of_distance(u, v) ** 2 - 1, 1e-18))
    return ((u - v) * (1 - _square(u)) + u * _square(u - v)) / ((1 - _square(v)) * sinh)


@numba.njit(cache=True)
def _in_the_disc(z: complex) -> complex:
    return z if _square(z) < _RIM**2 else z * _RIM / abs(z)


@numba.njit(cache=True)
def _descend(points: np.ndarray, examples: np.ndarray, rate: float) -> None:
    """Take a step for each row: a node, a neighbour, and strangers. The loss is a softmax over minus the distances."""
    nearness = np.zeros(examples.shape[1])
    for example in examples:
        node, total = example[0], 0.0
        u = points[node]
        for k in range(1, len(example)):
            cosh = _cosh_of_distance(u, points[example[k]])
            nearness[k] = 0.0 if example[k] == node else 1 / (cosh + math.sqrt(cosh * cosh - 1))  # exp(-distance)
            total += nearness[k]
        moved = u
        for k in range(1, len(example)):
            pull, v = rate * ((k == 1) - nearness[k] / total), points[example[k]]
            moved -= pull * _away(u, v)
            points[example[k]] = _in_the_disc(v - pull * _away(v, u))
        points[node] = _in_the_disc(moved)
