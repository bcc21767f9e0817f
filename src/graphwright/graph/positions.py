"""Each node's position in the graph: its entries in the leading eigenvectors of the normalised adjacency matrix.

Nodes of one community get near positions, which tells them apart where their features do not.
"""

import numpy as np
import scipy.sparse
import torch

POSITIONS = 128
_SPARE = 16  # more vectors, since the last ones converge slowly
_ROUNDS, _DEGREE = 5, 4
_STEPS_TO_NEW_NODES = 2


def seconds_for_positions(n_nodes: int, n_edges: int) -> float:
    """Return an estimate for one core."""
    return 3e-5 * n_nodes + 2e-6 * n_edges


def spectral_positions(links: scipy.sparse.csr_array, keys: np.ndarray) -> np.ndarray:
    """Return ``(n_nodes, POSITIONS)`` in half precision, by Chebyshev-filtered subspace iteration.

    Args:
        links: A symmetric matrix of ones, without self-loops.
        keys: The hashes of the ids, so that the random start does not depend on the order of the rows.
    """
    degrees = np.diff(links.indptr)
    # Each small component would otherwise take an eigenvector of its own (Qin and Rohe 2013).
    roots = scipy.sparse.diags_array(((degrees + 1.0) ** -0.5).astype(np.float32))
    matrix = scipy.sparse.csr_array(roots @ links @ roots)
    shape = len(keys), min(len(keys), POSITIONS + _SPARE)
    vectors = np.empty(shape, np.float32)
    vectors[np.argsort(keys, kind="stable")] = np.random.default_rng(0).standard_normal(shape, np.float32)
    cut = 0.0
    for _ in range(_ROUNDS):
        basis = torch.linalg.qr(torch.from_numpy(_filtered(matrix, vectors, cut))).Q.contiguous()
        values, rotation = torch.linalg.eigh((basis.T @ torch.from_numpy(matrix @ basis.numpy())).double())
        vectors, cut = (basis @ rotation.flip(1).float()).numpy(), max(0.0, float(values[0]))
    positions = vectors[:, :POSITIONS] * (degrees > 0)[:, None]
    positions /= np.linalg.norm(positions, axis=1, keepdims=True).clip(1e-20)
    return np.pad(positions.astype(np.float16), ((0, 0), (0, POSITIONS - positions.shape[1])))


def _filtered(matrix: scipy.sparse.csr_array, vectors: np.ndarray, cut: float) -> np.ndarray:
    """Apply the polynomial that is small for eigenvalues from -1 to ``cut``, and grows fastest above."""

    def step(x: np.ndarray) -> np.ndarray:
        return (matrix @ x + (1 - cut) / 2 * x) * (2 / (1 + cut))

    before, now = vectors, step(vectors)
    for _ in range(_DEGREE - 1):
        before, now = now, 2 * step(now) - before
    return now


def with_new_nodes(positions: np.ndarray, is_known: np.ndarray, links: scipy.sparse.csr_array) -> np.ndarray:
    """Give each other node the mean direction of its neighbours, as far as two steps from a node with a position."""
    positions = positions.copy()
    for _ in range(_STEPS_TO_NEW_NODES):
        rows = np.flatnonzero(~is_known & ~positions.any(1))
        if not len(rows):
            break
        sums = links[rows] @ positions.astype(np.float32)
        positions[rows] = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-20)
    return positions
