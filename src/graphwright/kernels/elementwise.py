"""Dropout, activations and LSTM gates, each as one pass over its input."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphwright.kernels.blocks import array, blocks_for, empty, even_share, is_tuned, kernel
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
    where_greater,
)

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "relu": F.relu,
    "leaky_relu": F.leaky_relu,
    "elu": F.elu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
}
_CODES = {name: code for code, name in enumerate(ACTIVATIONS)}
_LINEAR, _RELU, _LEAKY_RELU, _ELU, _TANH, _SIGMOID = range(len(ACTIVATIONS))


class Dropout(NamedTuple):
    """One draw of a dropout mask: a value is dropped with probability ``cut / 256``."""

    cut: int
    seed: int

    def __call__(self, x: Tensor) -> Tensor:
        return _Drop.apply(x, self) if self.cut and is_tuned(x) else self.plain(x)

    def plain(self, x: Tensor) -> Tensor:
        if not self.cut:
            return x
        generator = torch.Generator(x.device).manual_seed(self.seed)
        kept = torch.rand(x.shape, generator=generator, device=x.device) >= self.cut / 256
        return x * kept * (256 / (256 - self.cut))


NO_DROPOUT = Dropout(0, 0)


def mix(terms: Sequence[Tensor], shift: Tensor, activation: str, weights: Tensor | None = None) -> Tensor:
    """Return the sum of ``weights[k] * activation(terms[k] + shift)``.

    Args:
        terms: ``(rows, width)`` each.
        shift: ``(rows, width)``, or ``(1, width)`` for a bias.
        weights: ``(len(terms),)``; ones if None.
    """
    rows, width = terms[0].shape
    if shift.shape not in ((rows, width), (1, width)) or any(term.shape != (rows, width) for term in terms):
        raise ValueError(f"cannot add shapes {[tuple(x.shape) for x in (*terms, shift)]}")
    if is_tuned(shift):
        return _Mix.apply(_CODES[activation], weights, shift, *terms)
    stacked = ACTIVATIONS[activation](torch.stack(list(terms)) + shift)
    return stacked.sum(0) if weights is None else torch.tensordot(weights.to(stacked), stacked, dims=1)


def lstm_step(gates: Tensor, cell: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return an LSTM's next hidden state and cell.

    Args:
        gates: ``(rows, 4 * width)``: input, candidate, output and forget gates, before their activations.
            From a zero state (``cell`` None) there is nothing to forget, and the last is left out.
    """
    parts = gates.chunk(3 if cell is None else 4, dim=1)
    if len({part.shape for part in parts} | ({cell.shape} if cell is not None else set())) > 1:
        raise ValueError(f"gates of shape {tuple(gates.shape)} do not fit the cell")
    if is_tuned(parts[0]):
        return _LstmStep.apply(gates, cell)
    new = parts[0].sigmoid() * parts[1].tanh()
    if cell is not None:
        new = new + parts[3].sigmoid() * cell
    return parts[2].sigmoid() * new.tanh(), new


@kernel
def _drop(block: int, blocks: int, x: np.ndarray, out: np.ndarray, seed: int, cut: int) -> None:
    for row in even_share(block, blocks, len(x)):
        for c in range(0, x.shape[1], LANES):
            store(out, row, c, load(x, row, c) * dropout_mask(seed, row, c, cut))


class _Drop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dropout: Dropout) -> Tensor:
        ctx.dropout = dropout
        out = empty(*x.shape)
        _drop(blocks_for(x.numel()), array(x), out, dropout.seed, dropout.cut)
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Drop.apply(gradient, ctx.dropout), None


@inline
def _activate(code: int, x: Lanes) -> tuple[Lanes, Lanes]:
    """Return the activation and its slope."""
    if code == _ELU:
        grown = exp(x)
        return where_greater(x, 0.0, x, grown - 1.0), where_greater(x, 0.0, 1.0, grown)
    if code == _TANH:
        y = tanh(x)
        return y, 1.0 - y * y
    if code == _SIGMOID:
        y = sigmoid(x)
        return y, y - y * y
    slope = where_greater(x, 0.0, 1.0, 1.0 if code == _LINEAR else 0.01 if code == _LEAKY_RELU else 0.0)
    return slope * x, slope


@kernel
def _add_term(
    block: int,
    blocks: int,
    code: int,
    weight: float,
    term: np.ndarray,
    shift: np.ndarray,
    out: np.ndarray,
    first: bool,
) -> None:
    for row in even_share(block, blocks, len(term)):
        shift_row = min(row, len(shift) - 1)
        for c in range(0, term.shape[1], LANES):
            value = weight * _activate(code, load(term, row, c) + load(shift, shift_row, c))[0]
            store(out, row, c, value if first else value + load(out, row, c))


@kernel
def _term_backward(
    block: int,
    blocks: int,
    code: int,
    weight: float,
    term: np.ndarray,
    shift: np.ndarray,
    gradient: np.ndarray,
    d_term: np.ndarray,
    d_shift: np.ndarray,
    d_weight: np.ndarray,
) -> None:
    """Fill ``d_term``, add it to ``d_shift`` and leave a partial sum in ``d_weight``. Empty outputs are skipped."""
    summed = full(0.0)
    for row in even_share(block, blocks, len(term)):
        shift_row = min(row, len(shift) - 1)
        for c in range(0, term.shape[1], LANES):
            value, slope = _activate(code, load(term, row, c) + load(shift, shift_row, c))
            incoming = load(gradient, row, c)
            summed += incoming * value
            if len(d_term):
                store(d_term, row, c, weight * incoming * slope)
            if len(d_shift):
                add_to(d_shift, row, c, weight * incoming * slope)
    store(d_weight, block, 0, summed)


_NOTHING = np.empty((0, LANES), np.float32)


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, code: int, weights: Tensor | None, shift: Tensor, *terms: Tensor) -> Tensor:
        ctx.code, ctx.weights = code, [1.0] * len(terms) if weights is None else weights.tolist()
        ctx.save_for_backward(shift, *terms)
        out, added = empty(*terms[0].shape), array(shift)
        for k, (weight, term) in enumerate(zip(ctx.weights, terms, strict=True)):
            _add_term(blocks_for(out.size), code, weight, array(term), added, out, k == 0)
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        shift, *terms = ctx.saved_tensors
        _, wants_weights, wants_shift, *wants_terms = ctx.needs_input_grad
        blocks, added, incoming = blocks_for(gradient.numel()), array(shift), array(gradient)
        d_shift = torch.zeros(gradient.shape) if wants_shift else None
        d_weights = np.empty((len(terms), blocks, LANES), np.float32)
        d_terms = [torch.empty(gradient.shape) if wanted else None for wanted in wants_terms]
        for weight, term, d_term, d_weight in zip(ctx.weights, terms, d_terms, d_weights, strict=True):
            outputs = (_NOTHING if x is None else x.numpy() for x in (d_term, d_shift))
            _term_backward(blocks, ctx.code, weight, array(term), added, incoming, *outputs, d_weight)
        return (
            None,
            torch.from_numpy(d_weights.sum((1, 2))) if wants_weights else None,
            None if d_shift is None else d_shift.sum_to_size(shift.shape),
            *d_terms,
        )


@inline
def _gates(gates: np.ndarray, cell: np.ndarray, row: int, c: int, width: int) -> tuple[Lanes, ...]:
    enter, candidate = sigmoid(load(gates, row, c)), tanh(load(gates, row, width + c))
    leave = sigmoid(load(gates, row, 2 * width + c))
    if len(cell):
        return enter, candidate, leave, sigmoid(load(gates, row, 3 * width + c)), load(cell, row, c)
    return enter, candidate, leave, full(0.0), full(0.0)


@kernel
def _lstm(
    block: int, blocks: int, gates: np.ndarray, cell: np.ndarray, hidden: np.ndarray, new: np.ndarray
) -> None:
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


class _LstmStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gates: Tensor, cell: Tensor | None) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(gates, cell)
        shape = len(gates), gates.shape[1] // (3 if cell is None else 4)
        hidden, new = empty(*shape), empty(*shape)
        _lstm(blocks_for(gates.numel()), array(gates), _NOTHING if cell is None else array(cell), hidden, new)
        return torch.from_numpy(hidden), torch.from_numpy(new)

    @staticmethod
    def backward(ctx: Any, d_hidden: Tensor, d_new: Tensor) -> tuple[Tensor, Tensor | None]:
        gates, cell = ctx.saved_tensors
        old, d_cell = (_NOTHING, _NOTHING) if cell is None else (array(cell), empty(*cell.shape))
        d_gates = empty(*gates.shape)
        _lstm_backward(
            blocks_for(gates.numel()), array(gates), old, array(d_hidden), array(d_new), d_gates, d_cell
        )
        return torch.from_numpy(d_gates), None if cell is None else torch.from_numpy(d_cell)
