"""A sparse product in which each entry has a type, and each type a learned vector."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphwright.kernels.blocks import blocks_for, empty, kernel, sparse_share, sum_of_blocks
from graphwright.kernels.lanes import LANES, add_to, full, load, store
from graphwright.kernels.tape import Backward, M, is_tuned, run


class Typed:
    """A constant square matrix by rows. One place may hold an entry of each type."""

    def __init__(self, size: int, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, types: np.ndarray) -> None:
        order = np.argsort(rows, kind="stable")
        self.size, self.starts = size, np.append(0, np.cumsum(np.bincount(rows, minlength=size)))
        self.columns, self.types = columns[order].astype(np.int32), types[order].astype(np.int32)
        self.values = values[order].astype(np.float32)
        self.n_types = int(types.max(initial=-1)) + 1

    @property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(self.size), np.diff(self.starts))

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.starts, self.columns, self.values, self.types

    @cached_property
    def transposed(self) -> Typed:
        return Typed(self.size, self.columns, self.rows, self.values, self.types)


def typed_product(matrix: Typed, x: M, gates: Tensor) -> M:
    """Return, for each row, the sum over its entries of ``value * gates[type] * x[column]``."""
    if x.shape[0] != matrix.size or gates.shape[1] != x.shape[1] or len(gates) < matrix.n_types:
        raise ValueError(f"cannot gate shape {tuple(x.shape)} by {tuple(gates.shape)} on {matrix.size} rows")
    return run(_typed_product, [x, gates], matrix)[0] if is_tuned(x) else _plainly(matrix, x, gates)


def _plainly(matrix: Typed, x: Any, gates: Tensor) -> Any:
    rows, columns, values, types = (torch.tensor(a, device=x.device) for a in (matrix.rows, *matrix.arrays[1:]))
    return torch.zeros_like(x).index_add(0, rows, values.unsqueeze(1) * gates[types] * x[columns])


@kernel
def _gated_sum(
    block: int,
    blocks: int,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    types: np.ndarray,
    x: np.ndarray,
    gates: np.ndarray,
    out: np.ndarray,
    partner: np.ndarray,
    d_gates: np.ndarray,
) -> None:
    """Fill ``out``. In a backward pass ``partner`` is the forward input, and ``d_gates`` gets a sum for each block."""
    for row in sparse_share(block, blocks, starts):
        for c in range(0, x.shape[1], LANES):
            store(out, row, c, full(0.0))
        for entry in range(starts[row], starts[row + 1]):
            for c in range(0, x.shape[1], LANES):
                message = values[entry] * load(x, columns[entry], c)
                add_to(out, row, c, message * load(gates, types[entry], c))
                if len(d_gates):
                    add_to(d_gates, block * len(gates) + types[entry], c, message * load(partner, row, c))


def _typed_product(_: list[bool], x: np.ndarray, gates: np.ndarray, matrix: Typed) -> tuple[list[np.ndarray], Backward]:
    blocks, out = blocks_for((len(matrix.columns) + matrix.size) * x.shape[1] // 8), empty(*x.shape)
    _gated_sum(blocks, *matrix.arrays, x, gates, out, x, gates[:0])

    def backward(gradient: np.ndarray) -> list[np.ndarray]:
        dx, sums = empty(*x.shape), np.zeros((blocks, *gates.shape), np.float32)
        _gated_sum(blocks, *matrix.transposed.arrays, gradient, gates, dx, x, sums.reshape(-1, x.shape[1]))
        return [dx, sum_of_blocks(sums)]

    return [out], backward
