"""Edge attention in one pass per row, with nothing stored per edge.

Column ``c`` of the state belongs to head ``c % 8``, so one vector holds all heads of one channel. The forward pass
keeps each row's softmax denominator, and the backward pass computes scores and dropout masks again from it.
"""

from enum import IntEnum
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphwright.kernels.blocks import blocks_for, empty, even_share, kernel, sparse_share, sum_of_blocks
from graphwright.kernels.elementwise import NO_DROPOUT, Dropout
from graphwright.kernels.lanes import (
    LANES,
    Lanes,
    add_to,
    dropout_mask,
    exp,
    full,
    inline,
    load,
    sigmoid,
    store,
    tanh,
    total,
    where_greater,
)
from graphwright.kernels.sparse import Sparse
from graphwright.kernels.tape import Backward, M, is_tuned, run

HEADS = LANES
_SLOPE = 0.2


class AttentionKind(IntEnum):
    """How row i scores its entry j, per head. ``s``, ``t`` and ``w`` are the rows of ``vectors``."""

    ADDITIVE = 0  # leaky(s·z_j + t·z_i)
    SYMMETRIC = 1  # the additive score from j to i plus that from i to j
    COSINE = 2  # (s ⊙ z_j) · (t ⊙ z_i)
    SOURCE = 3  # tanh(s·z_j)
    GENERALISED = 4  # w · tanh(s ⊙ z_j + t ⊙ z_i)
    MIXED = 5  # leaky((s·z_j + t·z_i) sigmoid(z_i·z_j))
    ONE_HEAD = 6  # the additive score, with one head
    GATE = 7  # tanh(s·z_j + t·z_i) with one head. No softmax: it multiplies the matrix's value

    @property
    def vectors(self) -> int:
        return 1 if self is AttentionKind.SOURCE else 3 if self is AttentionKind.GENERALISED else 2


_ADDITIVE, _SYMMETRIC, _COSINE, _SOURCE, _GENERALISED, _MIXED, _ONE_HEAD, _GATE = range(len(AttentionKind))
_S, _T = 0, LANES  # where s·z and t·z stand in a row of `ends`


def attend(matrix: Sparse, z: M, vectors: Tensor, score: AttentionKind, dropout: Dropout = NO_DROPOUT) -> M:
    """Return, for each row of a square matrix, the attention-weighted sum of the rows of ``z`` that it lists.

    Args:
        z: ``(rows, width)``, with a width that 8 divides.
        vectors: ``(score.vectors, width)``.
        dropout: Applied to the attention weights. The one-head scores take none.
    """
    matrix.check(z)
    if matrix.shape[0] != z.shape[0] or z.shape[1] % HEADS or vectors.shape != (score.vectors, z.shape[1]):
        raise ValueError(f"cannot attend with shapes {matrix.shape}, {tuple(z.shape)} and {tuple(vectors.shape)}")
    if score >= AttentionKind.ONE_HEAD:
        dropout = NO_DROPOUT
    if is_tuned(z):
        return run(_attend, [z, vectors], matrix, int(score), dropout)[0]
    return _attend_plainly(matrix, z, vectors, score, dropout)


def _attend_plainly(matrix: Sparse, z: Any, vectors: Tensor, score: AttentionKind, dropout: Dropout) -> Any:
    i, j, values = matrix.entries(z.device)
    heads = 1 if score >= AttentionKind.ONE_HEAD else HEADS
    z, vectors = z.unflatten(1, (-1, heads)), vectors.unflatten(1, (-1, heads))
    s, t = vectors[0], vectors[min(1, len(vectors) - 1)]
    source, target = (z * s).sum(1), (z * t).sum(1)
    both = source[j] + target[i]
    match score:
        case AttentionKind.ADDITIVE | AttentionKind.ONE_HEAD:
            scores = F.leaky_relu(both, _SLOPE)
        case AttentionKind.SYMMETRIC:
            scores = F.leaky_relu(both, _SLOPE) + F.leaky_relu(source[i] + target[j], _SLOPE)
        case AttentionKind.COSINE:
            scores = (s * t * z[i] * z[j]).sum(1)
        case AttentionKind.SOURCE:
            scores = source[j].tanh()
        case AttentionKind.GENERALISED:
            scores = (vectors[2] * (s * z[j] + t * z[i]).tanh()).sum(1)
        case AttentionKind.MIXED:
            scores = F.leaky_relu(both * (z[i] * z[j]).sum(1).sigmoid(), _SLOPE)
        case AttentionKind.GATE:
            scores = both.tanh()
    if score is AttentionKind.GATE:
        weights = scores * values.unsqueeze(1)
    else:
        index = i.unsqueeze(1).expand_as(scores)
        top = torch.zeros_like(source).scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
        grown = (scores - top[i]).exp()
        weights = dropout.plain(grown / torch.zeros_like(source).index_add(0, i, grown)[i])
    return torch.zeros_like(z).index_add(0, i, weights.unsqueeze(1) * z[j]).flatten(1)


@inline
def _dot(a: np.ndarray, i: int, b: np.ndarray, j: int) -> Lanes:
    summed = full(0.0)
    for c in range(0, a.shape[1], LANES):
        summed += load(a, i, c) * load(b, j, c)
    return summed


@inline
def _slope(x: Lanes) -> Lanes:
    return where_greater(x, 0.0, 1.0, _SLOPE)


@inline
def _bent(z: np.ndarray, vectors: np.ndarray, i: int, j: int, c: int) -> Lanes:
    return tanh(load(vectors, 0, c) * load(z, j, c) + load(vectors, 1, c) * load(z, i, c))


@inline
def _score(kind: int, z: np.ndarray, vectors: np.ndarray, ends: np.ndarray, i: int, j: int) -> Lanes:
    summed = full(0.0)
    if kind == _COSINE:
        for c in range(0, z.shape[1], LANES):
            summed += (load(vectors, 0, c) * load(z, j, c)) * (load(vectors, 1, c) * load(z, i, c))
        return summed
    if kind == _GENERALISED:
        for c in range(0, z.shape[1], LANES):
            summed += load(vectors, 2, c) * _bent(z, vectors, i, j, c)
        return summed
    if kind == _SOURCE:
        return load(ends, j, _S)
    both = load(ends, j, _S) + load(ends, i, _T)
    if kind == _GATE:
        return tanh(both)
    if kind == _MIXED:
        both = both * sigmoid(_dot(z, i, z, j))
    if kind == _SYMMETRIC:
        back = load(ends, i, _S) + load(ends, j, _T)
        summed = back * _slope(back)
    return summed + both * _slope(both)


@kernel
def _project(block: int, blocks: int, kind: int, z: np.ndarray, vectors: np.ndarray, ends: np.ndarray) -> None:
    """Compute the parts of the scores that depend on one node only."""
    for row in even_share(block, blocks, len(z)):
        for k in range(min(2, len(vectors))):
            value = _dot(z, row, vectors, k)
            store(
                ends, row, k * LANES, total(value) if kind >= _ONE_HEAD else tanh(value) if kind == _SOURCE else value
            )


@kernel
def _gather(
    block: int,
    blocks: int,
    kind: int,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    z: np.ndarray,
    vectors: np.ndarray,
    ends: np.ndarray,
    seed: int,
    cut: int,
    out: np.ndarray,
    softmax: np.ndarray,
) -> None:
    """Fill ``out``, and ``softmax`` with each row's top score and the reciprocal of its sum of exponentials."""
    for i in sparse_share(block, blocks, starts):
        for c in range(0, z.shape[1], LANES):
            store(out, i, c, full(0.0))
        top, summed = full(-1e30), full(0.0)
        for entry in range(starts[i], starts[i + 1]):
            j = columns[entry]
            score = _score(kind, z, vectors, ends, i, j)
            if kind == _GATE:
                weight, rescale = score * values[entry], full(1.0)
            else:
                # A running softmax: a new top score scales down what was summed, any other is scaled itself.
                ratio = exp(where_greater(score, top, top - score, score - top))
                weight, rescale = where_greater(score, top, 1.0, ratio), where_greater(score, top, ratio, 1.0)
                top, summed = where_greater(score, top, score, top), summed * rescale + weight
                if cut:
                    weight = weight * dropout_mask(seed, i, j, cut)
            for c in range(0, z.shape[1], LANES):
                store(out, i, c, load(out, i, c) * rescale + weight * load(z, j, c))
        if kind != _GATE and starts[i] < starts[i + 1]:
            share = 1.0 / summed
            store(softmax, i, 0, top)
            store(softmax, i, LANES, share)
            for c in range(0, z.shape[1], LANES):
                store(out, i, c, load(out, i, c) * share)


@kernel
def _scatter(
    block: int,
    blocks: int,
    kind: int,
    transposed: bool,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    z: np.ndarray,
    vectors: np.ndarray,
    ends: np.ndarray,
    seed: int,
    cut: int,
    out: np.ndarray,
    softmax: np.ndarray,
    gradient: np.ndarray,
    baseline: np.ndarray,
    dz: np.ndarray,
    d_vectors: np.ndarray,
) -> None:
    """Add up the gradient that each node gets as the reader i of its edges or, if ``transposed``, as their source j.

    The readers' pass comes first: it clears ``dz`` and fills ``baseline``, the softmax's term for a whole row.
    """
    width, sums = z.shape[1], block * len(vectors)
    mine, other = (0, 1) if transposed else (1, 0)  # the vector that meets this node's state, and the other
    for node in sparse_share(block, blocks, starts):
        if not transposed:
            for c in range(0, width, LANES):
                store(dz, node, c, full(0.0))
        if starts[node] == starts[node + 1]:
            continue
        if not transposed:
            store(baseline, node, 0, _dot(gradient, node, out, node))
            if kind == _SOURCE:
                continue
        d_mine = d_other = full(0.0)
        for entry in range(starts[node], starts[node + 1]):
            far = np.int64(columns[entry])
            i, j = (far, node) if transposed else (node, far)
            score, pull = _score(kind, z, vectors, ends, i, j), _dot(gradient, i, z, j)
            if kind == _GATE:
                weight, d_score = score * values[entry], pull * values[entry]
            else:
                share = exp(score - load(softmax, i, 0)) * load(softmax, i, LANES)
                weight = share * dropout_mask(seed, i, j, cut) if cut else share
                d_score = weight * pull - share * load(baseline, i, 0)
            if transposed:
                for c in range(0, width, LANES):
                    add_to(dz, node, c, weight * load(gradient, i, c))

            if kind == _COSINE:
                for c in range(0, width, LANES):
                    d_scaled = d_score * load(vectors, other, c) * load(z, far, c)
                    add_to(dz, node, c, d_scaled * load(vectors, mine, c))
                    add_to(d_vectors, sums + mine, c, d_scaled * load(z, node, c))
            elif kind == _GENERALISED:
                for c in range(0, width, LANES):
                    bent = _bent(z, vectors, i, j, c)
                    d_scaled = d_score * load(vectors, 2, c) * (1.0 - bent * bent)
                    add_to(dz, node, c, d_scaled * load(vectors, mine, c))
                    add_to(d_vectors, sums + mine, c, d_scaled * load(z, node, c))
                    if transposed:
                        add_to(d_vectors, sums + 2, c, d_score * bent)
            elif kind == _SOURCE or kind == _GATE:  # noqa: SIM109
                d_mine += d_score * (1.0 - score * score)
            else:
                both = load(ends, j, _S) + load(ends, i, _T)
                d_both = d_score * _slope(both)
                if kind == _SYMMETRIC:
                    d_other += d_score * _slope(load(ends, i, _S) + load(ends, j, _T))
                elif kind == _MIXED:
                    gate = sigmoid(_dot(z, i, z, j))
                    d_both = d_both * gate
                    d_dot = d_both * both * (1.0 - gate)
                    for c in range(0, width, LANES):
                        add_to(dz, node, c, d_dot * load(z, far, c))
                d_mine += d_both

        if kind == _COSINE or kind == _GENERALISED:  # noqa: SIM109
            continue
        for side in range(2 if kind == _SYMMETRIC else 1):
            k, d_end = (other, d_other) if side else (mine, total(d_mine) if kind >= _ONE_HEAD else d_mine)
            for c in range(0, width, LANES):
                add_to(dz, node, c, d_end * load(vectors, k, c))
                add_to(d_vectors, sums + k, c, d_end * load(z, node, c))


def _attend(
    _: list[bool], z: np.ndarray, vectors: np.ndarray, matrix: Sparse, kind: int, dropout: Dropout
) -> tuple[list[np.ndarray], Backward]:
    rows, width = z.shape
    blocks = matrix.blocks(12 * width)
    ends, softmax, out = empty(rows, 2 * LANES), empty(rows, 2 * LANES), empty(rows, width)
    if kind not in (_COSINE, _GENERALISED):
        _project(blocks_for(rows * width), kind, z, vectors, ends)
    shared = z, vectors, ends, dropout.seed, dropout.cut, out, softmax
    _gather(blocks, kind, *matrix.arrays, *shared)

    def backward(gradient: np.ndarray) -> list[np.ndarray]:
        dz, d_vectors = empty(rows, width), np.zeros((blocks, *vectors.shape), np.float32)
        arguments = *shared, gradient, empty(rows, LANES), dz, d_vectors.reshape(-1, width)
        _scatter(blocks, kind, False, *matrix.arrays, *arguments)
        _scatter(blocks, kind, True, *matrix.transposed.arrays, *arguments)
        return [dz, sum_of_blocks(d_vectors)]

    return [out], backward
