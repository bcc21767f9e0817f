"""Dropout, activations and weighted sums, each as one pass over its input."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphwright.kernels.blocks import NOTHING, blocks_for, empty, even_share, kernel, sum_of_rows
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
from graphwright.kernels.tape import Backward, M, Matrix, Value, is_tuned, run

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

    def __call__(self, x: M) -> M:
        return run(_dropped, [x], self)[0] if self.cut and is_tuned(x) else self.plain(x)

    def plain(self, x: Any) -> Any:
        if not self.cut:
            return x
        generator = torch.Generator(x.device).manual_seed(self.seed)
        kept = torch.rand(x.shape, generator=generator, device=x.device) >= self.cut / 256
        return x * kept * (256 / (256 - self.cut))


NO_DROPOUT = Dropout(0, 0)


def mix(
    terms: Sequence[M],
    shift: Matrix | None = None,
    activation: str = "linear",
    weights: Tensor | Sequence[float] | None = None,
) -> M:
    """Return the sum of ``weights[k] * activation(terms[k] + shift)``.

    Args:
        terms: ``(rows, width)`` each.
        shift: ``(rows, width)``, or ``(1, width)`` for a bias.
        weights: One for each term; ones if None.
    """
    shape, weights = terms[0].shape, [1.0] * len(terms) if weights is None else weights
    shifts = [] if shift is None else [shift]
    if (
        len(weights) != len(terms)
        or any(x.shape != shape for x in terms)
        or any(x.shape not in (shape, (1, shape[1])) for x in shifts)
    ):
        raise ValueError(f"cannot add shapes {[tuple(x.shape) for x in (*terms, *shifts)]} with {len(weights)} weights")
    if not is_tuned(terms[0]):
        return _mix_plainly(terms, shift, activation, weights)
    learned, factors = ([weights], weights.tolist()) if isinstance(weights, Tensor) else ([], weights)
    return run(partial(_mix, _CODES[activation], factors, bool(shifts)), [*terms, *shifts, *learned])[0]


def _mix_plainly(terms: Any, shift: Any, activation: str, weights: Any) -> Any:
    bent = (ACTIVATIONS[activation](term if shift is None else term + shift) for term in terms)
    return sum(weight * term for weight, term in zip(weights, bent, strict=True))


def concatenate(parts: Sequence[M]) -> M:
    """Return the matrices side by side."""
    return run(_concatenate, parts)[0] if isinstance(parts[0], Value) else torch.cat(parts, dim=1)  # type: ignore[arg-type, return-value]


def first_rows(x: M, count: int) -> M:
    return run(_first_rows, [x], count)[0] if isinstance(x, Value) else x[:count]  # type: ignore[return-value]


def unit_rows(x: M) -> M:
    """Return the rows scaled to length 1. A row of zeros stays so."""
    return run(_unit_rows, [x])[0] if isinstance(x, Value) else F.normalize(x, dim=1)  # type: ignore[return-value]


@kernel
def _drop(block: int, blocks: int, x: np.ndarray, out: np.ndarray, seed: int, cut: int) -> None:
    for row in even_share(block, blocks, len(x)):
        for c in range(0, x.shape[1], LANES):
            store(out, row, c, load(x, row, c) * dropout_mask(seed, row, c, cut))


def _dropped(_: list[bool], x: np.ndarray, dropout: Dropout) -> tuple[list[np.ndarray], Backward]:
    def masked(values: np.ndarray) -> list[np.ndarray]:
        out = empty(*x.shape)
        _drop(blocks_for(x.size), values, out, dropout.seed, dropout.cut)
        return [out]

    return masked(x), masked


def _concatenate(_: list[bool], *parts: np.ndarray) -> tuple[list[np.ndarray], Backward]:
    ends = [0, *accumulate(part.shape[1] for part in parts)]
    return [np.concatenate(parts, axis=1)], lambda gradient: [gradient[:, a:b].copy() for a, b in pairwise(ends)]


def _first_rows(_: list[bool], x: np.ndarray, count: int) -> tuple[list[np.ndarray], Backward]:
    return [x[:count]], lambda gradient: [np.pad(gradient, ((0, len(x) - count), (0, 0)))]


def _unit_rows(_: list[bool], x: np.ndarray) -> tuple[list[np.ndarray], Backward]:
    scale = 1 / np.maximum(np.sqrt(np.einsum("ij,ij->i", x, x)), 1e-12)[:, None]
    out = x * scale
    return [out], lambda gradient: [(gradient - out * np.einsum("ij,ij->i", out, gradient)[:, None]) * scale]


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
    block: int, blocks: int, code: int, weight: float, term: np.ndarray, shift: np.ndarray, out: np.ndarray, first: bool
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


def _mix(
    code: int, factors: Sequence[float], shifted: bool, wants: list[bool], *inputs: np.ndarray
) -> tuple[list[np.ndarray], Backward]:
    """The inputs are the terms, then the shift if ``shifted``, then the weights if they are a tensor."""
    count, (rows, width) = len(factors), inputs[0].shape
    shift = inputs[count] if shifted else np.zeros((1, width), np.float32)
    blocks, out = blocks_for(rows * width), empty(rows, width)
    for k in range(count):
        _add_term(blocks, code, factors[k], inputs[k], shift, out, k == 0)

    def backward(gradient: np.ndarray) -> list[np.ndarray | None]:
        wants_shift, alone = (
            shifted and wants[count],
            count == 1 and wants[0],
        )  # a lone term's gradient is the shift's
        d_shift = np.zeros_like(gradient) if wants_shift and not alone else NOTHING
        d_terms = [empty(rows, width) if wanted else NOTHING for wanted in wants[:count]]
        d_weights = np.empty((count, blocks, LANES), np.float32)
        for k in range(count):
            _term_backward(blocks, code, factors[k], inputs[k], shift, gradient, d_terms[k], d_shift, d_weights[k])
        found: list[np.ndarray | None] = [*d_terms]
        if shifted:
            d_shift = d_terms[0] if alone else d_shift
            found.append(None if not wants_shift else d_shift if len(shift) == rows else sum_of_rows(d_shift))
        return [*found, d_weights.sum((1, 2))] if len(inputs) > len(found) else found

    return [out], backward
