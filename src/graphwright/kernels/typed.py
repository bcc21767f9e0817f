"""A sparse product in which each entry has a type, and each type a learned vector."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from graphwright.kernels.blocks import Block, blocks_for, sum_of_blocks, zeros
from graphwright.kernels.compiling import Floats, Int32s, Int64s, Kernel, Table
from graphwright.kernels.lanes import lanes_for, vectors_of
from graphwright.kernels.sparse import Sparse
from graphwright.kernels.staging import span
from graphwright.kernels.tape import M, Value, is_tuned, run


class Typed:
    """A constant square matrix by rows. One place may hold an entry of each type."""

    def __init__(self, size: int, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, types: np.ndarray) -> None:
        order = np.argsort(rows, kind="stable")
        self.size, self.starts = size, np.append(0, np.cumsum(np.bincount(rows, minlength=size)))
        self.columns, self.types = columns[order].astype(np.int32), types[order].astype(np.int32)
        self.values = values[order].astype(np.float32)
        self.n_types = int(types.max(initial=-1)) + 1
        self._of_type: dict[int, Sparse] = {}

    @property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(self.size), np.diff(self.starts))

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.starts, self.columns, self.values, self.types

    @cached_property
    def transposed(self) -> Typed:
        return Typed(self.size, self.columns, self.rows, self.values, self.types)

    def of_type(self, kind: int) -> Sparse:
        """Return the entries of one type."""
        if kind not in self._of_type:
            chosen = self.types == kind
            entries = self.values[chosen], (self.rows[chosen], self.columns[chosen])
            self._of_type[kind] = Sparse(scipy.sparse.csr_array(entries, shape=(self.size, self.size)))
        return self._of_type[kind]


def typed_product(matrix: Typed, x: M, gates: Tensor) -> M:
    """Return, for each row, the sum over its entries of ``value * gates[type] * x[column]``."""
    if x.shape[0] != matrix.size or gates.shape[1] != x.shape[1] or len(gates) < matrix.n_types:
        raise ValueError(f"cannot gate shape {tuple(x.shape)} by {tuple(gates.shape)} on {matrix.size} rows")
    return run(_typed_product, x, gates, matrix) if is_tuned(x) else _plainly(matrix, x, gates)


def _plainly(matrix: Typed, x: Any, gates: Tensor) -> Any:
    rows, columns, values, types = (torch.tensor(a, device=x.device) for a in (matrix.rows, *matrix.arrays[1:]))
    return torch.zeros_like(x).index_add(0, rows, values.unsqueeze(1) * gates[types] * x[columns])


@Kernel
def _gated_sum(
    block: Block,
    starts: Int64s,
    columns: Int32s,
    values: Floats,
    types: Int32s,
    x: Table,
    gates: Table,
    out: Table,
    partner: Table,
    d_gates: Table,
    *,
    lanes: int,
    backward: bool,
) -> None:
    """Add to ``out``. Going ``backward``, ``partner`` is the forward input, and ``d_gates`` gets partial sums."""
    for row in block.sparse_rows(starts):
        for entry in span(starts[row], starts[row + 1]):
            column, value, kind = columns[entry], values[entry], types[entry]
            for c in vectors_of(x.shape[1], lanes):
                message = value * x[column, c]
                out[row, c] += message * gates[kind, c]
                if backward:
                    d_gates[block.number * gates.shape[0] + kind, c] += message * partner[row, c]


def _typed_product(x: Value, gates_tensor: Tensor, matrix: Typed) -> Value:
    gates, width = x.tape.read(gates_tensor), x.shape[1]
    blocks, out = blocks_for((len(matrix.columns) + matrix.size) * width // 8), zeros(*x.shape)
    _gated_sum[lanes_for(width), False](blocks, *matrix.arrays, x.array, gates.array, out, x.array, gates.array)

    def backward(gradient: np.ndarray) -> None:
        dx, sums = zeros(*x.shape), zeros(blocks * gates.shape[0], width)
        _gated_sum[lanes_for(width), True](blocks, *matrix.transposed.arrays, gradient, gates.array, dx, x.array, sums)
        x.add_gradient(dx)
        gates.add_gradient(sum_of_blocks(sums, blocks))

    return x.tape.record(out, x.wants or gates.wants, backward)
