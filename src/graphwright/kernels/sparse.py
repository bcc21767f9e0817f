"""Sparse matrices that keep their transposes, and their products with dense ones."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from graphwright.kernels.blocks import blocks_for, empty, kernel, sparse_share
from graphwright.kernels.elementwise import NO_DROPOUT, Dropout
from graphwright.kernels.lanes import LANES, add_to, full, load, prefetch, scramble, store, where_greater
from graphwright.kernels.tape import Backward, M, Matrix, is_tuned, run

_CACHED = 2**21  # values; the rows of a larger matrix are fetched before they are needed
_AHEAD = 12  # entries


class Sparse:
    """A constant CSR matrix. Backward passes read its transpose by rows, so that no two threads write one place."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = scipy.sparse.csr_array(matrix, dtype=np.float32)
        self.shape: tuple[int, int] = self.matrix.shape
        self.arrays = (
            np.array(self.matrix.indptr, dtype=np.int64),
            np.require(self.matrix.indices, np.int32, ["C", "W"]),
            np.require(self.matrix.data, np.float32, ["C", "W"]),
        )
        self._size = self.matrix.nnz + self.shape[0]
        self._entries: dict[torch.device, tuple[Tensor, Tensor, Tensor]] = {}

    @cached_property
    def transposed(self) -> Sparse:
        return Sparse(self.matrix.T)

    def blocks(self, width: int) -> int:
        return blocks_for(self._size * width // 8)

    def entries(self, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """Return the row, column and value of each entry, for the plain torch path."""
        if device not in self._entries:
            listed = self.matrix.tocoo()
            rows, columns = (torch.tensor(index, dtype=torch.int64, device=device) for index in listed.coords)
            self._entries[device] = rows, columns, torch.tensor(listed.data, device=device)
        return self._entries[device]

    def check(self, x: Matrix) -> None:
        if len(x.shape) != 2 or x.shape[0] != self.shape[1]:
            raise ValueError(f"a sparse matrix of shape {self.shape} cannot multiply one of shape {tuple(x.shape)}")


def product(matrix: Sparse, x: M, dropout: Dropout = NO_DROPOUT) -> M:
    """Return ``matrix @ x``, with dropout on the matrix's stored values."""
    matrix.check(x)
    return run(_product, [x], matrix, dropout)[0] if is_tuned(x) else _product_plainly(matrix, x, dropout)


def _product_plainly(matrix: Sparse, x: Any, dropout: Dropout) -> Any:
    rows, columns, values = matrix.entries(x.device)
    messages = dropout.plain(values).unsqueeze(1) * x[columns]
    return x.new_zeros(matrix.shape[0], x.shape[1]).index_add(0, rows, messages)


def maximum(matrix: Sparse, x: M) -> M:
    """Return, for each row, the largest of the rows of ``x`` that it lists. An empty row gives zeros."""
    matrix.check(x)
    return run(_maximum, [x], matrix)[0] if is_tuned(x) else _maximum_plainly(matrix, x)


def _maximum_plainly(matrix: Sparse, x: Any) -> Any:
    rows, columns, _ = matrix.entries(x.device)
    lowest = x.new_full((matrix.shape[0], x.shape[1]), -torch.inf)
    largest = lowest.scatter_reduce(0, rows.unsqueeze(1).expand(-1, x.shape[1]), x[columns], "amax")
    return largest.masked_fill(largest == -torch.inf, 0.0)


@kernel
def _multiply(
    block: int,
    blocks: int,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    seed: int,
    cut: int,
    transposed: bool,
) -> None:
    last = x.shape[1] - LANES
    kept = np.float32(256 / (256 - cut))
    fetched_until = len(columns) - _AHEAD if x.size > _CACHED else 0
    for row in sparse_share(block, blocks, starts):
        for c0 in range(0, x.shape[1], 4 * LANES):
            # Four sums stay in registers. In a narrower matrix the spare ones repeat the last columns.
            c1, c2, c3 = min(c0 + LANES, last), min(c0 + 2 * LANES, last), min(c0 + 3 * LANES, last)
            s0 = s1 = s2 = s3 = full(0.0)
            for entry in range(starts[row], starts[row + 1]):
                column, value = columns[entry], values[entry]
                if entry < fetched_until:
                    place = columns[entry + _AHEAD] * x.shape[1] + c0
                    prefetch(x, place)
                    prefetch(x, place + 2 * LANES)
                    prefetch(x, place + 4 * LANES - 1)
                if cut:
                    bits = scramble(seed, column, row) if transposed else scramble(seed, row, column)
                    value *= kept * np.float32(np.int64(bits & np.uint64(255)) >= cut)
                s0 += value * load(x, column, c0)
                s1 += value * load(x, column, c1)
                s2 += value * load(x, column, c2)
                s3 += value * load(x, column, c3)
            store(out, row, c0, s0)
            store(out, row, c1, s1)
            store(out, row, c2, s2)
            store(out, row, c3, s3)


def _times(matrix: Sparse, x: np.ndarray, dropout: Dropout, transposed: bool) -> list[np.ndarray]:
    out = empty(matrix.shape[0], x.shape[1])
    _multiply(matrix.blocks(x.shape[1]), *matrix.arrays, x, out, dropout.seed, dropout.cut, transposed)
    return [out]


def _product(_: list[bool], x: np.ndarray, matrix: Sparse, dropout: Dropout) -> tuple[list[np.ndarray], Backward]:
    return _times(matrix, x, dropout, False), lambda gradient: _times(matrix.transposed, gradient, dropout, True)


@kernel
def _largest(
    block: int, blocks: int, starts: np.ndarray, columns: np.ndarray, x: np.ndarray, out: np.ndarray, share: np.ndarray
) -> None:
    for row in sparse_share(block, blocks, starts):
        for c in range(0, x.shape[1], LANES):
            best, ties = full(-np.inf), full(0.0)
            for entry in range(starts[row], starts[row + 1]):
                value = load(x, columns[entry], c)
                ties = where_greater(value, best, 1.0, ties + where_greater(best, value, 0.0, 1.0))
                best = where_greater(value, best, value, best)
            store(out, row, c, where_greater(ties, 0.0, best, 0.0))
            store(share, row, c, where_greater(ties, 0.0, 1.0 / ties, 0.0))


@kernel
def _largest_backward(
    block: int,
    blocks: int,
    starts: np.ndarray,
    readers: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    shared_gradient: np.ndarray,
    dx: np.ndarray,
) -> None:
    for row in sparse_share(block, blocks, starts):
        for c in range(0, x.shape[1], LANES):
            store(dx, row, c, full(0.0))
        for entry in range(starts[row], starts[row + 1]):
            reader = readers[entry]
            for c in range(0, x.shape[1], LANES):
                gradient = load(shared_gradient, reader, c)
                add_to(dx, row, c, where_greater(load(out, reader, c), load(x, row, c), 0.0, gradient))


def _maximum(_: list[bool], x: np.ndarray, matrix: Sparse) -> tuple[list[np.ndarray], Backward]:
    """Rows that tie for the maximum share its gradient evenly, as in torch."""
    blocks, out, share = (
        matrix.blocks(x.shape[1]),
        empty(matrix.shape[0], x.shape[1]),
        empty(matrix.shape[0], x.shape[1]),
    )
    _largest(blocks, *matrix.arrays[:2], x, out, share)

    def backward(gradient: np.ndarray) -> list[np.ndarray]:
        dx = empty(*x.shape)
        _largest_backward(blocks, *matrix.transposed.arrays[:2], x, out, gradient * share, dx)
        return [dx]

    return [out], backward
