"""Reverse-mode differentiation of a run of kernels, which torch sees as one operation.

On graphs of a few thousand nodes, a node of torch's autograd costs more than the arithmetic of most kernels. So
kernels pass `Value`s, plain arrays, to each other, and a `Tape` replays their hand-written backward passes.
Every function in this package also takes tensors: it then runs on a tape of its own or, for other devices and
types, in plain torch. Code that is written with these functions therefore serves both paths.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from graphwright.kernels.lanes import LANES

# A backward pass maps the gradient of each output to that of each input. It may skip inputs that want none.
Backward = Callable[..., Sequence[np.ndarray | None]]
# A pass takes (whether each input wants a gradient, the inputs, constants) to (the outputs, a backward pass).
Pass = Callable[..., tuple[Sequence[np.ndarray], Backward]]


class Value:
    """A float32 array on a tape. Nothing may change it, or a tensor that it came from, before the backward pass."""

    __slots__ = ("array", "gradient", "owns_gradient", "shape", "tape", "wants")

    def __init__(self, tape: Tape, array: np.ndarray, wants: bool) -> None:
        self.tape, self.array, self.shape, self.wants = tape, array, array.shape, wants
        self.gradient: np.ndarray | None = None
        self.owns_gradient = False

    def add_gradient(self, gradient: np.ndarray) -> None:
        if self.gradient is None:
            self.gradient, self.owns_gradient = (gradient, False)  # other values may have been given the same array
        elif self.owns_gradient:
            self.gradient += gradient
        else:
            self.gradient, self.owns_gradient = self.gradient + gradient, True

    def take_gradient(self) -> np.ndarray | None:
        gradient, self.gradient = self.gradient, None
        return gradient


Matrix = Tensor | Value
M = TypeVar("M", bound=Matrix)


def is_tuned(x: Matrix) -> bool:
    """Tell whether the kernels serve this matrix. Any other device, type or width takes the plain torch path."""
    return isinstance(x, Value) or (x.is_cpu and x.dtype is torch.float32 and x.shape[-1] % LANES == 0)


class Tape:
    """A record of the kernels that ran on `Value`s, whose backward passes it replays in reverse."""

    def __init__(self) -> None:
        self._recording = torch.is_grad_enabled()
        self._leaves: list[tuple[Tensor, Value]] = []
        self._steps: list[tuple[list[Value], list[Value], Backward]] = []

    def start(self, x: Tensor) -> Any:
        """Put a tensor on the tape if the kernels serve it."""
        return self._leaf(x) if is_tuned(x) else x

    def finish(self, *outputs: Matrix) -> tuple[Tensor, ...]:
        """Return tensors whose gradients flow back to every tensor that the tape has read. This ends the tape."""
        if not isinstance(outputs[0], Value):
            return outputs  # type: ignore[return-value]
        # Values point to the tape, so it lets go of them: a cycle would hold their memory until a collection.
        leaves, steps, self._leaves, self._steps = self._leaves, self._steps, [], []
        return _Replay.apply((outputs, [value for _, value in leaves], steps), *(tensor for tensor, _ in leaves))

    def _leaf(self, x: Tensor) -> Value:
        value = Value(self, x.contiguous().numpy(force=True), self._recording and x.requires_grad)
        if value.wants:
            self._leaves.append((x, value))
        return value

    def run(self, kernel_pass: Pass, inputs: Sequence[Matrix], constants: Sequence[Any]) -> list[Value]:
        values = [x if type(x) is Value else self._leaf(x) for x in inputs]  # type: ignore[arg-type]
        wants = [value.wants for value in values]
        arrays, backward = kernel_pass(wants, *[value.array for value in values], *constants)
        wanted = True in wants
        outputs = [Value(self, array, wanted) for array in arrays]
        if wanted:
            self._steps.append((values, outputs, backward))
        return outputs


def run(kernel_pass: Pass, inputs: Sequence[Matrix], *constants: Any) -> Sequence[Any]:
    """Run a pass on the tape of its first input or, if that is a tensor, on one of its own."""
    first = inputs[0]
    if type(first) is Value:
        return first.tape.run(kernel_pass, inputs, constants)
    tape = Tape()
    return tape.finish(*tape.run(kernel_pass, inputs, constants))


def in_torch(function: Callable[..., Tensor], inputs: Sequence[Matrix]) -> Matrix:
    """Apply a torch function, for a step that has no kernel. On a tape, torch differentiates it."""
    if not isinstance(inputs[0], Value):
        return function(*inputs)

    def torch_pass(wants: list[bool], *arrays: np.ndarray) -> tuple[list[np.ndarray], Backward]:
        tensors = [torch.from_numpy(array).requires_grad_(wanted) for array, wanted in zip(arrays, wants, strict=True)]
        out = function(*tensors)

        def backward(gradient: np.ndarray) -> list[np.ndarray | None]:
            found = iter(torch.autograd.grad(out, [x for x in tensors if x.requires_grad], torch.from_numpy(gradient)))
            return [next(found).contiguous().numpy() if wanted else None for wanted in wants]

        return [out.contiguous().numpy(force=True)], backward

    return run(torch_pass, inputs)[0]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, record: tuple[Any, ...], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.record = record
        return tuple(torch.from_numpy(value.array) for value in record[0])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        results, leaves, steps = ctx.record
        for value, gradient in zip(results, gradients, strict=True):
            value.add_gradient(gradient.contiguous().numpy())
        for inputs, outputs, backward in reversed(steps):
            arrived = [value.take_gradient() for value in outputs]
            filled = [np.zeros_like(value.array) if x is None else x for value, x in zip(outputs, arrived, strict=True)]
            for value, sent in zip(inputs, backward(*filled), strict=True):
                if value.wants:
                    value.add_gradient(sent)
        # torch may add to a gradient in place, so none may share its memory with another.
        found = [value.take_gradient() for value in leaves]
        return None, *(None if x is None else torch.from_numpy(x.copy()) for x in found)
