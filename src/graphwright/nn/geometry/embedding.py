"""A point in the plane for each node, from the edges alone."""

from typing import Literal

import numpy as np
import scipy.sparse

from graphwright.base.errors import InputError
from graphwright.nn.geometry.isomap import isomap
from graphwright.nn.geometry.poincare import poincare
from graphwright.nn.geometry.struc2vec import struc2vec

Embedding = Literal["isomap", "poincare", "struc2vec"]

EMBEDDING_OF: dict[str, Embedding] = {"geom_i": "isomap", "geom_p": "poincare", "geom_s": "struc2vec"}  # by operator
MOST_NODES, MOST_LINKS = 50_000, 500_000
_EMBED = {"isomap": isomap, "poincare": poincare, "struc2vec": struc2vec}
_JITTER = 1e-6
_STEPS_TO_NEW_NODES = 2


def check_size(links: scipy.sparse.csr_array) -> None:
    """No time limit can interrupt an embedding, so one that would take minutes is refused."""
    n_nodes, n_links = links.shape[0], links.nnz // 2
    if n_nodes > MOST_NODES or n_links > MOST_LINKS:
        raise InputError(
            f"Geom-GCN embeds up to {MOST_NODES:,} nodes and {MOST_LINKS:,} linked pairs, and this graph has "
            f"{n_nodes:,} and {n_links:,}.\nUse another method, such as h2gcn or auto."
        )


def embed(embedding: Embedding, links: scipy.sparse.csr_array, keys: np.ndarray) -> np.ndarray:
    """Return ``(n_nodes, 2)``.

    Args:
        links: A symmetric matrix of ones, without self-loops.
        keys: The hashes of the ids. Every sample and tie follows those, and not the order of the rows.
    """
    check_size(links)
    order, points = np.argsort(keys, kind="stable"), _jitter(keys)
    if links.nnz:
        points[order] += _EMBED[embedding](links[order][:, order].sorted_indices())
    return points


def with_new_nodes(points: np.ndarray, links: scipy.sparse.csr_array, keys: np.ndarray) -> np.ndarray:
    """Put each node whose point is NaN at its neighbours' mean, as far as two steps from one with a point."""
    points = points.copy()
    for _ in range(_STEPS_TO_NEW_NODES):
        is_placed = ~np.isnan(points[:, 0])
        counts = links @ is_placed.astype(float)
        rows = np.flatnonzero(~is_placed & (counts > 0))
        points[rows] = links[rows] @ np.nan_to_num(points) / counts[rows, None] + _jitter(keys[rows])
    return points


def _jitter(keys: np.ndarray) -> np.ndarray:
    """Nodes with the same neighbours may get the same point, and no radius could then part a hub's leaves."""
    return _JITTER * (np.column_stack(np.divmod(keys, np.uint64(2**32))) / 2**32 - 0.5)
