"""One step of an LSTM, from its gates on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphwright.kernels.blocks import NOTHING, blocks_for, empty, even_share, kernel
from graphwright.kernels.lanes import LANES, Lanes, full, inline, load, sigmoid, store, tanh
from graphwright.kernels.tape import Backward, M, is_tuned, run


def lstm_step(gates: M, cell: M | None) -> Sequence[M]:
    """Return an LSTM's next hidden state and cell.

    Args:
        gates: ``(rows, 4 * width)``: input, candidate, output and forget gates, before their activations.
            From a zero state (``cell`` None) there is nothing to forget, and the last is left out.
    """
    count = 3 if cell is None else 4
    width, spare = divmod(gates.shape[1], count)
    if spare or (cell is not None and cell.shape != (gates.shape[0], width)):
        raise ValueError(f"gates of shape {tuple(gates.shape)} do not fit the cell")
    if is_tuned(gates) and width % LANES == 0:
        return run(_lstm_step, [gates] if cell is None else [gates, cell])
    return _lstm_step_plainly(gates, cell)


def _lstm_step_plainly(gates: Any, cell: Any) -> Sequence[Any]:
    parts = gates.chunk(3 if cell is None else 4, dim=1)
    new = parts[0].sigmoid() * parts[1].tanh()
    if cell is not None:
        new = new + parts[3].sigmoid() * cell
    return parts[2].sigmoid() * new.tanh(), new


@inline
def _gates(gates: np.ndarray, cell: np.ndarray, row: int, c: int, width: int) -> tuple[Lanes, ...]:
    enter, candidate = sigmoid(load(gates, row, c)), tanh(load(gates, row, width + c))
    leave = sigmoid(load(gates, row, 2 * width + c))
    if len(cell):
        return enter, candidate, leave, sigmoid(load(gates, row, 3 * width + c)), load(cell, row, c)
    return enter, candidate, leave, full(0.0), full(0.0)


@kernel
def _lstm(block: int, blocks: int, gates: np.ndarray, cell: np.ndarray, hidden: np.ndarray, new: np.ndarray) -> None:
    for row in even_share(block, blocks, len(gates)):
        for c in range(0, hidden.shape[1], LANES):
            enter, candidate, leave, keep, old = _gates(gates, cell, row, c, hidden.shape[1])
            state = enter * candidate + keep * old
            store(new, row, c, state)
            store(hidden, row, c, leave * tanh(state))


@kernel
def _lstm_backward(
    block: int,
    blocks: int,
    gates: np.ndarray,
    cell: np.ndarray,
    d_hidden: np.ndarray,
    d_new: np.ndarray,
    d_gates: np.ndarray,
    d_cell: np.ndarray,
) -> None:
    width = d_hidden.shape[1]
    for row in even_share(block, blocks, len(gates)):
        for c in range(0, width, LANES):
            enter, candidate, leave, keep, old = _gates(gates, cell, row, c, width)
            squashed, incoming = tanh(enter * candidate + keep * old), load(d_hidden, row, c)
            d_state = load(d_new, row, c) + incoming * leave * (1.0 - squashed * squashed)
            store(d_gates, row, c, d_state * candidate * (enter - enter * enter))
            store(d_gates, row, width + c, d_state * enter * (1.0 - candidate * candidate))
            store(d_gates, row, 2 * width + c, incoming * squashed * (leave - leave * leave))
            if len(cell):
                store(d_gates, row, 3 * width + c, d_state * old * (keep - keep * keep))
                store(d_cell, row, c, d_state * keep)


def _lstm_step(wants: list[bool], gates: np.ndarray, cell: np.ndarray = NOTHING) -> tuple[list[np.ndarray], Backward]:
    blocks, shape = blocks_for(gates.size), (len(gates), gates.shape[1] // (3 if cell is NOTHING else 4))
    hidden, new = empty(*shape), empty(*shape)
    _lstm(blocks, gates, cell, hidden, new)

    def backward(d_hidden: np.ndarray, d_new: np.ndarray) -> list[np.ndarray]:
        d_gates, d_cell = empty(*gates.shape), empty(*cell.shape)
        _lstm_backward(blocks, gates, cell, d_hidden, d_new, d_gates, d_cell)
        return [d_gates, d_cell][: len(wants)]

    return [hidden, new], backward
