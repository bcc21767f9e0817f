"""Sums of messages that each read a node's state and the features of one edge."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from graphwright.kernels.blocks import Block, blocks_for, empty, sum_of_blocks, zeros
from graphwright.kernels.compiling import Floats, Int32s, Int64s, Kernel, Table
from graphwright.kernels.lanes import WIDEST, full, tiles
from graphwright.kernels.staging import Array, Columns, Number, Variable, local, minimum, span, when, where
from graphwright.kernels.tape import M, Value, is_tuned, run

_TILE = 8 * WIDEST  # columns of a message that stay in registers
_AHEAD = 8  # entries; what one reads is fetched this long before
_LINE = 16  # floats in a cache line
_CHUNK = 32  # entries whose gradients wait in the cache, to join the weight's gradient together

Tile = list[tuple[Columns, Columns]]


class Listed(NamedTuple):
    """Row i has the entries from ``starts[i]`` up to ``starts[i + 1]``, and ``edges`` names their rows of features."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    edges: np.ndarray


class EdgeRows:
    """A constant square matrix with an entry for each edge, so that one place may hold several.

    Each row keeps its entries in the order in which they are given. The features are shared, and never reordered.

    Args:
        edges: For each entry, its row of ``features``.
        features: ``(n_edges, k)``.
    """

    def __init__(
        self,
        size: int,
        rows: np.ndarray,
        columns: np.ndarray,
        values: np.ndarray,
        edges: np.ndarray,
        features: np.ndarray,
    ) -> None:
        for index, stop in ((rows, size), (columns, size), (edges, len(features))):
            if len(index) and not 0 <= index.min() <= index.max() < stop:
                raise IndexError(f"the entries name rows {index.min()} to {index.max()}, of {stop}")
        starts, order = _by_row(rows, size)
        self.size, self.features = size, np.require(features, np.float32, ["C", "W"])
        self.arrays = Listed(
            starts,
            np.asarray(columns, np.int32)[order],
            np.asarray(values, np.float32)[order],
            np.asarray(edges, np.int32)[order],
        )
        self._narrowed: dict[bytes, EdgeRows] = {}
        self._tensors: dict[torch.device, list[Tensor]] = {}

    @property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(self.size, dtype=np.int32), np.diff(self.arrays.starts))

    @cached_property
    def transposed(self) -> EdgeRows:
        _, columns, values, edges = self.arrays
        return EdgeRows(self.size, columns, self.rows, values, edges, self.features)

    def narrowed(self, rows: Tensor) -> EdgeRows:
        """Return the same matrix with every other row empty. The last few are kept."""
        index = rows.numpy(force=True)
        key = index.tobytes()
        if key not in self._narrowed:
            if len(self._narrowed) == 4:
                del self._narrowed[next(iter(self._narrowed))]
            is_wanted, listed = np.zeros(self.size, bool), self.rows
            is_wanted[index] = True
            kept = is_wanted[listed]
            columns, values, edges = (array[kept] for array in self.arrays[1:])
            self._narrowed[key] = EdgeRows(self.size, listed[kept], columns, values, edges, self.features)
        return self._narrowed[key]

    def tensors(self, device: torch.device) -> list[Tensor]:
        """Return each entry's row, column, value and features, for the plain torch path."""
        if device not in self._tensors:
            _, columns, values, edges = self.arrays
            arrays = self.rows.astype(np.int64), columns.astype(np.int64), values, self.features[edges]
            self._tensors[device] = [torch.from_numpy(array).to(device) for array in arrays]
        return self._tensors[device]

    def blocks(self, width: int) -> int:
        return blocks_for((len(self.arrays.edges) * (1 + self.features.shape[1] // 2) + self.size) * width // 8)


def _by_row(rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return where each row starts, and the stable order of the entries. scipy's transpose finds it in linear time."""
    count = len(rows)
    by_entry = np.ones(count, bool), rows, np.arange(count + 1, dtype=np.int32)
    matrix = scipy.sparse.csc_array(by_entry, shape=(size, count)).tocsr()
    return matrix.indptr.astype(np.int64), matrix.indices


def summed_messages(matrix: EdgeRows, x: M, weight: Tensor) -> M:
    """Return, for each row, the sum over its entries of ``value * relu(x[column] + features[edge] @ weight)``.

    The kernel adds a row's entries one by one, so not even its rounding depends on any other row.
    """
    if x.shape[0] != matrix.size or weight.shape != (matrix.features.shape[1], x.shape[1]):
        shapes = f"{tuple(x.shape)}, {matrix.features.shape} and {tuple(weight.shape)}"
        raise ValueError(f"states, features and a weight of shapes {shapes} do not fit {matrix.size} rows")
    return run(_summed_messages, x, weight, matrix) if is_tuned(x) else _plainly(matrix, x, weight)


def _plainly(matrix: EdgeRows, x: Any, weight: Tensor) -> Any:
    rows, columns, values, features = matrix.tensors(x.device)
    messages = torch.addmm(x[columns], features.to(x.dtype), weight).relu()
    return torch.zeros_like(x).index_add(0, rows, values.unsqueeze(1) * messages)


def _before_relu(x: Table, node: Number, features: Table, edge: Number, weight: Table, tile: Tile) -> list[Variable]:
    """Return a tile of ``x[node] + features[edge] @ weight``. Both passes round it alike, and so agree on its signs."""
    sums = [Variable(x[node, c]) for _, c in tile]
    for k in span(0, features.shape[1]):
        feature = features[edge, k]
        for summed, (_, c) in zip(sums, tile, strict=True):
            summed += feature * weight[k, c]
    return sums


def _fetch_ahead(entry: Number, columns: Int32s, edges: Int32s, x: Table, features: Table, tile: Tile) -> None:
    later = minimum(entry + _AHEAD, columns.shape[0] - 1)
    column, edge = columns[later], edges[later]
    for _, c in tile[:: _LINE // WIDEST]:
        x.prefetch(column, c)
    for k in span(0, features.shape[1], _LINE):
        features.prefetch(edge, k)
    features.prefetch(edge, features.shape[1] - 1)  # a row need not start at a cache line


@Kernel
def _send(
    block: Block,
    starts: Int64s,
    columns: Int32s,
    values: Floats,
    edges: Int32s,
    features: Table,
    weight: Table,
    x: Table,
    out: Table,
    *,
    pattern: int,
) -> None:
    for tile in tiles(pattern, _TILE, x.shape[1]):
        for row in block.sparse_rows(starts):
            sums = [Variable(full(0.0, c.lanes)) for _, c in tile]
            for entry in span(starts[row], starts[row + 1]):
                _fetch_ahead(entry, columns, edges, x, features, tile)
                messages, value = _before_relu(x, columns[entry], features, edges[entry], weight, tile), values[entry]
                for summed, message in zip(sums, messages, strict=True):
                    summed += value * where(message < 0.0, 0.0, message)
            for summed, (_, c) in zip(sums, tile, strict=True):
                out[row, c] = summed


def _add_to_weight(
    block: Block, waiting: Array, first: Number, stop: Number, edges: Int32s, features: Table, sums: Table, tile: Tile
) -> None:
    """Add ``features.T @ waiting``, over the entries from ``first`` up to ``stop``, to the block's rows of ``sums``."""
    height = sums.shape[0] // block.among
    for k in span(0, height):
        parts = [Variable(full(0.0, c.lanes)) for _, c in tile]
        for entry in span(first, stop):
            feature = features[edges[entry], k]
            for part, (place, _) in zip(parts, tile, strict=True):
                part += feature * waiting[_in_chunk(entry - first, place)]
        for part, (_, c) in zip(parts, tile, strict=True):
            sums[block.number * height + k, c] += part


def _in_chunk(row: Number, place: Columns) -> Columns:
    return Columns(row * _TILE + place.start, place.lanes)


@Kernel
def _send_back(
    block: Block,
    starts: Int64s,
    readers: Int32s,
    values: Floats,
    edges: Int32s,
    features: Table,
    weight: Table,
    x: Table,
    gradient: Table,
    start: Table,
    dx: Table,
    d_weight: Table,
    *,
    pattern: int,
) -> None:
    """Set ``dx`` to ``start`` plus the gradient of ``x``. ``d_weight`` gets partial sums, unless it has no rows."""
    waiting = local(_CHUNK * _TILE)
    for tile in tiles(pattern, _TILE, x.shape[1]):
        count, stop = Variable(0), Variable(0)  # the entries that wait are the last `count` before `stop`
        for row in block.sparse_rows(starts):
            start_row = block.row_of(start, row, dx)
            sums = [Variable(start[start_row, c]) for _, c in tile]
            for entry in span(starts[row], starts[row + 1]):
                _fetch_ahead(entry, readers, edges, gradient, features, tile)
                messages = _before_relu(x, row, features, edges[entry], weight, tile)
                reader, value = readers[entry], values[entry]
                for summed, message, (place, c) in zip(sums, messages, tile, strict=True):
                    passed = where(message > 0.0, value * gradient[reader, c], 0.0)
                    waiting[_in_chunk(count, place)] = passed
                    summed += passed
                count += 1
                stop.set(entry + 1)
                with when(count.equals(_CHUNK)):
                    _add_to_weight(block, waiting, stop - count, stop, edges, features, d_weight, tile)
                    count.set(0)
            for summed, (_, c) in zip(sums, tile, strict=True):
                dx[row, c] = summed
        _add_to_weight(block, waiting, stop - count, stop, edges, features, d_weight, tile)


def _summed_messages(x: Value, weight_tensor: Tensor, matrix: EdgeRows) -> Value:
    weight, width = x.tape.read(weight_tensor), x.shape[1]
    pattern = min(width, _TILE + width % _TILE)  # widths with the same kinds of tile share their machine code
    blocks, out = matrix.blocks(width), empty(*x.shape)
    read = matrix.features, weight.array, x.array
    _send[pattern](blocks, *matrix.arrays, *read, out)

    def backward(gradient: np.ndarray) -> None:
        sums = zeros(blocks * weight.shape[0] * weight.wants, width)
        _send_back[pattern](blocks, *matrix.transposed.arrays, *read, gradient, *x.accumulator(), sums)
        weight.add_gradient(sum_of_blocks(sums, blocks))

    return x.tape.record(out, x.wants or weight.wants, backward)
