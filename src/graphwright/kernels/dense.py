"""Products of tall matrices with small ones.

A BLAS library splits these sums by its number of threads. Here they are split by size alone, so that all cores
can work and the result stays the same on any number of them.
"""

import numpy as np
import torch
from torch import Tensor

from graphwright.kernels.blocks import blocks_for, empty, kernel, sum_of_blocks, sum_of_rows
from graphwright.kernels.lanes import LANES, inline, load, store
from graphwright.kernels.tape import Backward, M, Value, is_tuned, run

_SMALLEST = 1_000_000  # multiplications; below this, torch is quicker than starting a tape
_CHUNK = 128  # rows of the tall matrices that stay in the cache while a weight gradient is summed


def linear(x: M, weight: Tensor, bias: Tensor | None = None) -> M:
    """Return ``x @ weight + bias`` for shapes ``(rows, inputs)``, ``(inputs, outputs)`` and ``(1, outputs)``."""
    inputs, outputs = weight.shape
    if x.shape[1] != inputs or (bias is not None and bias.shape != (1, outputs)):
        raise ValueError(f"cannot multiply shapes {tuple(x.shape)} and {(inputs, outputs)}")
    if not isinstance(x, Value):
        served = is_tuned(weight) and x.dtype is weight.dtype and (is_tuned(x) or not x.requires_grad)
        if not served or x.shape[0] * inputs * outputs < _SMALLEST:
            return x @ weight if bias is None else torch.addmm(bias, x, weight)  # type: ignore[return-value]
    elif outputs % LANES:
        raise ValueError(f"a tape holds no matrix of shape {(x.shape[0], outputs)}")
    return run(_linear, [x, weight] if bias is None else [x, weight, bias])[0]


@inline
def _tile(
    a: np.ndarray,
    b: np.ndarray,
    inner: range,
    rows: tuple[int, int, int, int],
    start: np.ndarray,
    out: np.ndarray,
    offset: int,
) -> None:
    """Set four rows of ``out``, from row ``offset`` on, to ``start + a[rows, inner] @ b[inner]``.

    ``start`` is one row, or ``out`` itself. At the matrix's edge a row or column is computed twice.
    """
    i0, i1, i2, i3 = rows
    o0, o1, o2, o3 = offset + i0, offset + i1, offset + i2, offset + i3
    last = len(start) - 1
    for c in range(0, b.shape[1], 2 * LANES):
        d = min(c + LANES, b.shape[1] - LANES)
        c0, d0 = load(start, min(o0, last), c), load(start, min(o0, last), d)
        c1, d1 = load(start, min(o1, last), c), load(start, min(o1, last), d)
        c2, d2 = load(start, min(o2, last), c), load(start, min(o2, last), d)
        c3, d3 = load(start, min(o3, last), c), load(start, min(o3, last), d)
        for step in inner:
            k = np.uint64(step)
            left, right = load(b, k, c), load(b, k, d)
            a0, a1, a2, a3 = (a[np.uint64(i0), k], a[np.uint64(i1), k], a[np.uint64(i2), k], a[np.uint64(i3), k])
            c0, d0 = c0 + a0 * left, d0 + a0 * right
            c1, d1 = c1 + a1 * left, d1 + a1 * right
            c2, d2 = c2 + a2 * left, d2 + a2 * right
            c3, d3 = c3 + a3 * left, d3 + a3 * right
        for row, first, second in ((o0, c0, d0), (o1, c1, d1), (o2, c2, d2), (o3, c3, d3)):
            store(out, row, c, first)
            store(out, row, d, second)


@inline
def _four_rows(row: int, stop: int) -> tuple[int, int, int, int]:
    return row, min(row + 1, stop - 1), min(row + 2, stop - 1), min(row + 3, stop - 1)


@kernel
def _affine(block: int, blocks: int, x: np.ndarray, weight: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    stop = len(x) * (block + 1) // blocks
    for row in range(len(x) * block // blocks, stop, 4):
        _tile(x, weight, range(len(weight)), _four_rows(row, stop), bias, out, 0)


@kernel
def _weight_gradient(block: int, blocks: int, x_transposed: np.ndarray, gradient: np.ndarray, sums: np.ndarray) -> None:
    inputs, stop = len(x_transposed), len(gradient) * (block + 1) // blocks
    for chunk in range(len(gradient) * block // blocks, stop, _CHUNK):
        for row in range(0, inputs, 4):
            inner = range(chunk, min(chunk + _CHUNK, stop))
            _tile(x_transposed, gradient, inner, _four_rows(row, inputs), sums, sums, block * inputs)


def _times(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    out = empty(len(x), weight.shape[1])
    start = np.zeros((1, weight.shape[1]), np.float32) if bias is None else bias
    _affine(blocks_for(len(x) * weight.size // 32), x, weight, start, out)
    return out


def _linear(
    wants: list[bool], x: np.ndarray, weight: np.ndarray, *bias: np.ndarray
) -> tuple[list[np.ndarray], Backward]:
    def backward(gradient: np.ndarray) -> list[np.ndarray | None]:
        found = [_times(gradient, weight.T.copy()) if wants[0] else None, None]
        if wants[1]:
            blocks = blocks_for(len(x) * 32)  # few enough that the partial sums stay small beside the product
            sums = np.zeros((blocks, *weight.shape), np.float32)
            _weight_gradient(blocks, x.T, gradient, sums.reshape(-1, weight.shape[1]))
            found[1] = sum_of_blocks(sums)
        return [*found, sum_of_rows(gradient) if wants[2] else None] if bias else found

    return [_times(x, weight, *bias)], backward
