"""Operators that keep several channels apart: frequencies, places or edge types. The notation is `operators`'."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphwright.kernels.dense import linear
from graphwright.kernels.elementwise import mix
from graphwright.kernels.rows import row_scores, weighted_rows
from graphwright.kernels.sparse import product
from graphwright.kernels.tape import Matrix, in_torch
from graphwright.kernels.typed import typed_product
from graphwright.nn.geometry.embedding import Embedding
from graphwright.nn.geometry.relations import RELATIONS
from graphwright.nn.parameters import Dense
from graphwright.nn.signal import Signal

MOST_RELATIONS = 31


def high_pass(signal: Signal) -> Matrix:
    """h - D^-1 A h: what sets a node apart from its neighbours."""
    return mix([signal.state, signal.averaged()], weights=(1.0, -1.0))


class Acm(nn.Module):
    """Each node's own mix of a low-pass, a high-pass and an identity channel (ACM-GCN; Luan et al. 2022).

    With H_c = ReLU(filter_c(h) W_c), it is 3 Σ_c α_c H_c, where α = softmax(sigmoid(H_c · a_c) M / 3).
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.low, self.high, self.own = (Dense(width, width) for _ in range(3))
        self.weight = nn.Parameter(torch.zeros(3, width))
        self.mixing = Dense(3, 3)

    def forward(self, signal: Signal) -> Matrix:
        averaged, state = signal.trim(signal.averaged()), signal.trim(signal.state)
        filtered = self.low(averaged), self.high(mix([state, averaged], weights=(1.0, -1.0))), self.own(state)
        channels = [mix([channel], None, "relu") for channel in filtered]
        return weighted_rows(channels, in_torch(_shares, [row_scores(channels, self.weight), self.mixing.weight]))


def _shares(scores: Tensor, mixing: Tensor) -> Tensor:
    return 3 * F.softmax(mixing.T @ scores.sigmoid() / 3, dim=0)


class MixHop(nn.Module):
    """h W_0, Â h W_1 and Â² h W_2 side by side, each in a third of the columns (Abu-El-Haija et al. 2019)."""

    thirds: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(width, width))
        thirds = torch.arange(width) * 3 // width == torch.arange(3).view(3, 1, 1)
        self.register_buffer("thirds", thirds, persistent=False)

    def forward(self, signal: Signal) -> Matrix:
        return linear([*map(signal.trim, signal.smoothed(2))], (self.weight * self.thirds).flatten(0, 1))


class H2gcn(nn.Module):
    """Â h W + Â₂ h V, where A₂ holds the nodes two steps away and no nearer (Zhu et al. 2020)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.near, self.far = Dense(width, width), Dense(width, width)

    def forward(self, signal: Signal) -> Matrix:
        farther = product(signal.adjacency("beyond").normalised, signal.state)
        return linear(signal.trim(farther), self.far.weight, self.near(signal.trim(signal.smoothed_once())))


class Geom(nn.Module):
    """[h, Â_1 h, ..., Â_8 h] W over the relations of an embedding (Geom-GCN; Pei et al. 2020)."""

    def __init__(self, width: int, embedding: Embedding) -> None:
        super().__init__()
        self.embedding, self.linear = embedding, Dense((1 + RELATIONS) * width, width)

    def forward(self, signal: Signal) -> Matrix:
        related = signal.adjacency(self.embedding)
        parts = [signal.state, *(product(related.of_type(k), signal.state) for k in range(RELATIONS))]
        return self.linear([*map(signal.trim, parts)])


class Relational(nn.Module):
    """Σ_r (g_r ⊙ D_r^-1 A_r h) W over the edge types r: R-GCN with diagonal weights (Schlichtkrull et al. 2018)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.offsets = nn.Parameter(torch.zeros(MOST_RELATIONS + 1, width))
        self.linear = Dense(width, width)

    def forward(self, signal: Signal) -> Matrix:
        # Weight decay pulls the gates towards 1, where all types are alike. They move five times as fast as a weight.
        return self.linear(signal.trim(typed_product(signal.adjacency("typed"), signal.state, 1 + 5 * self.offsets)))
