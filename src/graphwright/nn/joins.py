"""Ways to join the layers' outputs (Xu et al. 2018)."""

from functools import reduce

import torch
from torch import Tensor, nn

from graphwright.kernels.dense import linear
from graphwright.kernels.elementwise import concatenate
from graphwright.kernels.lanes import LANES
from graphwright.kernels.lstm import lstm_step
from graphwright.kernels.tape import Tape
from graphwright.nn.parameters import Dense


class _Lstm(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gates, self.score = Dense(width + hidden, 4 * hidden, bias=True), Dense(hidden, 1)

    def forward(self, states: list[Tensor]) -> Tensor:
        """Return a score for each state, read in order, as ``(len(states), rows, 1)``."""
        assert self.gates.bias is not None
        tape = Tape()
        width = states[0].shape[1]
        # The first step starts from zeros, so it needs neither the hidden state's weights nor a forget gate.
        used = 3 * len(self.score.weight)
        first = linear(tape.start(states[0]), self.gates.weight[:width, :used], self.gates.bias[:, :used])
        steps = [lstm_step(first, None)]
        for state in states[1:]:
            hidden, cell = steps[-1]
            steps.append(lstm_step(self.gates(concatenate([tape.start(state), hidden])), cell))
        return torch.stack(tape.finish(*(hidden for hidden, _ in steps))) @ self.score.weight


class LstmAttention(nn.Module):
    """A weighted mean of the layers, with weights that a bidirectional LSTM gives each node."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        hidden = LANES * -(-count * width // (2 * LANES))
        self.up, self.down = _Lstm(width, hidden), _Lstm(width, hidden)

    def forward(self, states: list[Tensor]) -> Tensor:
        scores = self.up(states) + self.down(states[::-1]).flip(0)
        return (scores.softmax(0) * torch.stack(states)).sum(0)


class Joiner(nn.Module):
    """Joins ``count`` states and, with ``project``, maps the result back to their width."""

    def __init__(self, kind: str, width: int, count: int, project: bool) -> None:
        super().__init__()
        self.kind = kind if count > 1 else "last"
        joined = count * width if self.kind == "concat" else width
        self.lstm = LstmAttention(width, count) if self.kind == "lstm" else None
        self.linear = Dense(joined, width) if project else None
        self.outputs = width if project else joined

    def forward(self, states: list[Tensor]) -> Tensor:
        if self.lstm is not None:
            joined = self.lstm(states)
        elif self.kind == "concat":
            joined = torch.cat(states, dim=1)
        else:
            joined = reduce(torch.maximum, states) if self.kind == "max" else states[-1]
        return joined if self.linear is None else self.linear(joined)
