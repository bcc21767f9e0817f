"""A site's reply as integers and numbers that add up, and the sum of those as the reply of one larger site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphwright.federation import messages
from graphwright.federation.secure.fixed_point import from_words, random_numbers, random_words, to_words
from graphwright.targets.calibration import N_TEMPERATURES
from graphwright.targets.metric_state import MetricState

_LARGEST_GRADIENT = 128.0  # to which one is cut. The mean is then exact to within 1e-7 for each site
_STEPS = 4  # in a validation label, to which weights are rounded. Exact ones would show the sites' sizes


@dataclass
class Summand:
    """What one site adds to a sum. All sites give as many ``words`` and ``numbers``, and any ``named`` ones."""

    words: list[np.ndarray] = field(default_factory=list)
    numbers: list[Fraction | float] = field(default_factory=list)
    named: dict[str, Fraction | float] = field(default_factory=dict)

    def add_counts(self, counts: Any) -> None:
        self.words.append(np.asarray(counts).astype(np.uint32).ravel())

    def extend(self, other: "Summand") -> None:
        self.words += other.words
        self.numbers += other.numbers

    def spoiled(self) -> "Summand":
        """Return noise of the same size. Zeros from a site that has no answer would leave a sum over fewer sites."""
        return Summand([random_words(len(x)) for x in self.words], [*random_numbers(len(self.numbers))])


class Total:
    """The sum of a group's summands, which is read in the order in which they were built."""

    def __init__(self, words: np.ndarray, numbers: Sequence[Fraction], named: Mapping[str, Fraction]) -> None:
        self._words, self._numbers, self.named = words, numbers, named

    def words(self, count: int) -> np.ndarray:
        taken, self._words = self._words[:count], self._words[count:]
        if len(taken) < count:
            raise ValueError("the sum is too short")
        return taken

    def numbers(self, count: int) -> list[float]:
        taken, self._numbers = self._numbers[:count], self._numbers[count:]
        if len(taken) < count:
            raise ValueError("the sum is too short")
        return [*map(float, taken)]


def of_state(state: MetricState) -> Summand:
    summand = Summand()
    for value in (getattr(state, x.name) for x in fields(state)):
        if isinstance(value, Tensor) and not value.is_floating_point():
            summand.add_counts(value.numpy())
        else:
            summand.numbers += value.ravel().tolist() if isinstance(value, Tensor) else [value]
    return summand


def state_from(total: Total, blank: MetricState) -> MetricState:
    def read(like: Any) -> Any:
        if not isinstance(like, Tensor):
            return type(like)(*total.numbers(1))
        values = total.numbers(like.numel()) if like.is_floating_point() else total.words(like.numel()).view(np.int32)
        return torch.tensor(values, dtype=like.dtype).reshape(like.shape)

    state: Any = blank
    return replace(state, **{x.name: read(getattr(blank, x.name)) for x in fields(blank)})


def of_trained(request: messages.Train, reply: messages.Trained, share: float, blank: MetricState) -> Summand:
    """``share`` is the site's of its group's training labels."""
    gradients, scores = Summand(), Summand()
    diverged = not all(x.sum().isfinite() for x in reply.weights.values())
    for name, weight in request.weights.items() if request.steps else ():
        if name in reply.weights and not diverged:
            gradients.words.append(to_words(reply.weights[name].numpy(force=True), _LARGEST_GRADIENT, share))
        else:
            gradients.words.append(np.zeros(weight.numel(), np.uint32))
    if request.validate:
        state = reply.validation or blank
        scores = of_state(state)
        nodes = 0 if reply.losses is None else state.nodes
        losses = [0.0] * N_TEMPERATURES if reply.losses is None else reply.losses.tolist()
        scores.numbers += [nodes, *(nodes * loss for loss in losses)]
    summand = Summand()
    summand.add_counts([reply.too_large, diverged])
    summand.extend(gradients.spoiled() if reply.too_large or diverged else gradients)
    summand.extend(scores.spoiled() if reply.too_large else scores)
    return summand


def trained_from(total: Total, request: messages.Train, blank: MetricState) -> messages.Trained:
    too_large, diverged = total.words(2)
    weights = {
        name: torch.from_numpy(from_words(total.words(x.numel()), _LARGEST_GRADIENT)).reshape(x.shape)
        for name, x in (request.weights.items() if request.steps else ())
    }
    if diverged:
        weights = {name: torch.full_like(x, torch.nan) for name, x in weights.items()}
    if too_large:
        if request.validate:
            unread = of_state(blank)
            total.words(sum(map(len, unread.words)))
            total.numbers(len(unread.numbers) + 1 + N_TEMPERATURES)
        return messages.Trained({}, None, too_large=True)
    if not request.validate:
        return messages.Trained(weights, None)
    state = state_from(total, blank)
    nodes, *losses = total.numbers(1 + N_TEMPERATURES)
    return messages.Trained(weights, state, torch.tensor(losses) / nodes if 0 < nodes == state.nodes else None)


def _n_weights(request: messages.Weigh | messages.Adapt) -> int:
    return len(request.parts) if isinstance(request, messages.Weigh) else 2


def of_weighed(request: messages.Weigh | messages.Adapt, reply: messages.Weighed, validation_nodes: int) -> Summand:
    numbers: list[Fraction | float] = []
    for weights in (reply.weights, reply.fallback_weights):
        numbers += [round(_STEPS * validation_nodes * weight) for weight in weights] or [0] * _n_weights(request)
    return Summand(numbers=numbers)


def weighed_from(total: Total, request: messages.Weigh | messages.Adapt) -> messages.Weighed:
    def shares(sums: list[float]) -> tuple[float, ...]:
        return tuple(x / sum(sums) for x in sums) if sum(sums) else ()

    return messages.Weighed(*(shares(total.numbers(_n_weights(request))) for _ in range(2)))


def of_tallies(reply: messages.Tallies) -> Summand:
    summand = Summand()
    for state in (*reply.validation.values(), *reply.test.values()):
        summand.extend(of_state(state))
    return summand


def tallies_from(total: Total, request: messages.Decide | messages.Score, blank: MetricState) -> messages.Tallies:
    parts = ((request.name,), ()) if isinstance(request, messages.Decide) else (request.names, request.names)
    return messages.Tallies(*({name: state_from(total, blank) for name in names} for names in parts))
