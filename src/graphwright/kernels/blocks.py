"""Running a kernel on several cores, with a result that does not depend on how many there are.

Work is cut into blocks by its size alone. Each block writes its own rows or its own partial sum.
"""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np

from graphwright.kernels import lanes, subnormals
from graphwright.kernels.lanes import inline
from graphwright.kernels.subnormals import begin_flushing, end_flushing
from graphwright.kernels.threads import is_serial, lock_across_forks

_WORK_PER_BLOCK = 32_000  # values touched: about as long as waking a thread takes
_MOST_BLOCKS = 64
_HUGE = 2**20  # values
_ROW_COST = 4  # starting a row costs about as much as this many of its entries

# numba renews a cached kernel when its own file changes, but not when a file that it calls into does.
_SHARED_CODE = zlib.crc32(b"".join(Path(file).read_bytes() for file in (lanes.__file__, subnormals.__file__, __file__)))

NOTHING = np.empty((0, lanes.LANES), np.float32)  # stands for an argument that a kernel should skip

_body: Callable[..., None]  # bound anew for each kernel
_workqueue = lock_across_forks()  # this threading layer ends the process if two threads use it at once


def _each_block(serial: bool, blocks: int, *arguments: Any) -> None:
    if serial:
        found = begin_flushing(0)
        for each in range(blocks):
            _body(each, blocks, *arguments)  # noqa: F821
        end_flushing(found)
    else:
        for block in numba.prange(blocks):
            mode = begin_flushing(block)
            _body(np.int64(block), blocks, *arguments)  # noqa: F821
            end_flushing(mode)


def kernel(body: Callable[..., None]) -> Callable[..., None]:
    """Compile ``body(block, blocks, ...)`` into ``run(blocks, ...)``, which calls it for every block in parallel.

    numba cannot cache a closure over a compiled function, so each kernel gets its own copy of the loop,
    filed under the body's name and source file.
    """
    name = f"{body.__name__}_{_SHARED_CODE:08x}"
    place = body.__code__
    code = _each_block.__code__.replace(
        co_name=name, co_qualname=name, co_filename=place.co_filename, co_firstlineno=place.co_firstlineno
    )
    compiled = numba.njit(body, _nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
    names = {**globals(), "__name__": body.__module__, "_body": compiled}
    loop = numba.njit(FunctionType(code, names), parallel=True, nogil=True, cache=True, no_cfunc_wrapper=True)

    def run(blocks: int, *arguments: Any) -> None:
        if blocks == 1 or is_serial():
            loop(True, blocks, *arguments)
        elif _threads_can_share():
            loop(False, blocks, *arguments)
        else:
            with _workqueue:
                loop(False, blocks, *arguments)

    return run


@cache
def _threads_can_share() -> bool:
    numba.get_num_threads()  # has numba choose its threading layer
    return numba.threading_layer() != "workqueue"


def blocks_for(work: int) -> int:
    """Return the number of blocks for a job that touches ``work`` values: a power of two."""
    if work < 2 * _WORK_PER_BLOCK:
        return 1
    return min(_MOST_BLOCKS, 1 << (work // _WORK_PER_BLOCK).bit_length() - 1)


@inline
def even_share(block: int, blocks: int, rows: int) -> range:
    return range(rows * block // blocks, rows * (block + 1) // blocks)


@inline
def _first_row(block: int, blocks: int, starts: np.ndarray) -> int:
    low, high = 0, len(starts) - 1
    goal = (starts[high] + _ROW_COST * high) * block // blocks
    while low < high:
        middle = (low + high) // 2
        if starts[middle] + _ROW_COST * middle < goal:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def sparse_share(block: int, blocks: int, starts: np.ndarray) -> range:
    """Return a block's rows of a sparse matrix, so that all blocks hold about as many entries."""
    return range(_first_row(block, blocks, starts), _first_row(block + 1, blocks, starts))


@numba.njit(cache=True)
def _aligned(rows: int, columns: int) -> np.ndarray:
    return np.empty((rows, columns), np.float32)


def empty(rows: int, columns: int) -> np.ndarray:
    """numba aligns its memory to whole vectors, which is worth its slower call for all but small matrices.

    For large ones numpy asks the system for huge pages, without which the first write to each page dominates.
    """
    if rows * columns >= _HUGE:
        memory = np.empty(rows * columns + lanes.LANES, np.float32)
        return memory[-memory.ctypes.data // 4 % lanes.LANES :][: rows * columns].reshape(rows, columns)
    return np.empty((rows, columns), np.float32) if rows * columns < _WORK_PER_BLOCK else _aligned(rows, columns)


def sum_of_rows(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij->j", matrix)[None]  # several times quicker than `sum` on narrow rows


def sum_of_blocks(partial: np.ndarray) -> np.ndarray:
    return partial[0] if len(partial) == 1 else partial.sum(0)
