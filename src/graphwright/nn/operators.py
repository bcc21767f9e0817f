"""The aggregation operators of Auto-HeG and PFGNAS.

In the equations h is the layer's input, A its hop set, Â = D^-1/2 A D^-1/2, and W a learned matrix. The layer
around an operator adds the bias, the node's own state and the activation.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from graphwright.kernels.attention import AttentionKind, attend
from graphwright.kernels.dense import linear
from graphwright.kernels.elementwise import mix
from graphwright.kernels.lstm import lstm_step
from graphwright.kernels.rows import unit_rows
from graphwright.kernels.sparse import maximum
from graphwright.kernels.tape import Matrix
from graphwright.nn.channels import Acm, Geom, H2gcn, MixHop, Relational, high_pass
from graphwright.nn.geometry.embedding import EMBEDDING_OF
from graphwright.nn.messages import Gine
from graphwright.nn.parameters import Dense
from graphwright.nn.signal import Signal


class Convolution(nn.Module):
    """``aggregate(h) W``, for an aggregation without weights."""

    def __init__(self, width: int, aggregate: Callable[[Signal], Matrix]) -> None:
        super().__init__()
        self.aggregate, self.linear = aggregate, Dense(width, width)

    def forward(self, signal: Signal) -> Matrix:
        return self.linear(signal.trim(self.aggregate(signal)))


def _own(signal: Signal) -> Matrix:
    """h: a fully connected layer."""
    return signal.state


def _largest(signal: Signal) -> Matrix:
    """The neighbours' maximum in each column (GraphSAGE)."""
    return maximum(signal.wanted.ones, signal.state)


def _smooth(signal: Signal, steps: int = 1) -> Matrix:
    """Â^steps h (GCN; Kipf and Welling 2017. SGC; Wu et al. 2019)."""
    return signal.smoothed_once() if steps == 1 else signal.smoothed(steps)[-1]


def _sgc(width: int, steps: int = 1) -> Convolution:
    return Convolution(width, partial(_smooth, steps=steps))


class Gcnii(nn.Module):
    """((1 - α) Â h + α h⁰) ((1 - β) I + β W) (Chen et al. 2020)."""

    def __init__(self, width: int, alpha: float = 0.5, beta: float = 1.0) -> None:
        super().__init__()
        self.alpha, self.beta, self.linear = alpha, beta, Dense(width, width)

    def forward(self, signal: Signal) -> Matrix:
        mixed = signal.trim(mix([_smooth(signal), signal.initial], weights=(1 - self.alpha, self.alpha)))
        mapped = self.linear(mixed)
        return mapped if self.beta == 1 else mix([mixed, mapped], weights=(1 - self.beta, self.beta))


class Sage(Convolution):
    """The neighbours' mean times W, scaled to unit length (Hamilton et al. 2017).

    The scaling cancels the mean's divisor, so this shares the sum with other operators.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, Signal.summed)

    def forward(self, signal: Signal) -> Matrix:
        return unit_rows(super().forward(signal))


class Gin(nn.Module):
    """MLP(h + A h) (Xu et al. 2019)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Dense(width, width, bias=True), Dense(width, width)

    def forward(self, signal: Signal) -> Matrix:
        summed = signal.trim(mix([signal.state], signal.summed()))
        return self.second(mix([linear(summed, self.first.weight)], self.first.bias, "relu"))


class Attention(nn.Module):
    """Σ_j softmax_j(score(z_i, z_j)) z_j with z = h W (GAT; Veličković et al. 2018), scored by an `AttentionKind`."""

    def __init__(self, width: int, score: AttentionKind) -> None:
        super().__init__()
        self.score, self.linear = score, Dense(width, width)
        self.weight = nn.Parameter(torch.zeros(score.vectors, width))

    def forward(self, signal: Signal) -> Matrix:
        z = self.linear(signal.state)
        return attend(signal.wanted.ones, z, self.weight, self.score, signal.attention_dropout())


class GeniePath(nn.Module):
    """One LSTM step, from a zero state, on tanh of one-head attention (Liu et al. 2019)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.breadth, self.gates = Attention(width, AttentionKind.ONE_HEAD), Dense(width, 3 * width)

    def forward(self, signal: Signal) -> Matrix:
        return lstm_step(self.gates(mix([signal.trim(self.breadth(signal))], None, "tanh")), None)[0]


class Fagcn(nn.Module):
    """ε h⁰_i + Σ_j tanh(s·h_j + t·h_i) Â_ij h_j (Bo et al. 2021). A negative gate subtracts a neighbour."""

    def __init__(self, width: int, epsilon: float = 0.1) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.weight = nn.Parameter(torch.zeros(AttentionKind.GATE.vectors, width))

    def forward(self, signal: Signal) -> Matrix:
        gated = attend(signal.wanted.normalised, signal.state, self.weight, AttentionKind.GATE)
        return mix([gated, signal.initial], weights=(1.0, self.epsilon))


class Chebyshev(nn.Module):
    """Σ_k T_k(-Â) h W_k over the first five Chebyshev polynomials (Defferrard et al. 2016).

    Written in powers of Â, which other operators need too.
    """

    ORDER = 5
    in_powers: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(self.ORDER * width, width))
        table = np.zeros((self.ORDER, self.ORDER), np.float32)  # [p, k]: the share of Â^p in T_k(-Â)
        for k in range(self.ORDER):
            table[: k + 1, k] = np.polynomial.chebyshev.cheb2poly([0] * k + [1]) * (-1) ** k
        self.register_buffer("in_powers", torch.from_numpy(table), persistent=False)

    def forward(self, signal: Signal) -> Matrix:
        powers = signal.powers(signal.neighbours.normalised_by_sources, self.ORDER - 1)
        weight = (self.in_powers @ self.weight.view(self.ORDER, -1)).view_as(self.weight)
        return linear([*map(signal.trim, powers)], weight)


class Polynomial(nn.Module):
    """Σ_k c_k Â^k h, with c fixed (APPNP; Gasteiger et al. 2019) or learned (GPR-GNN; Chien et al. 2021).

    c starts as that of a PageRank that returns to its origin with probability α.
    """

    def __init__(self, width: int, steps: int, alpha: float, learned: bool) -> None:
        super().__init__()
        self.start = (*(alpha * (1 - alpha) ** k for k in range(steps)), (1 - alpha) ** steps)
        self.coefficients = nn.Parameter(torch.tensor(self.start)) if learned else None

    def forward(self, signal: Signal) -> Matrix:
        coefficients = self.start if self.coefficients is None else self.coefficients
        return mix(signal.smoothed(len(self.start) - 1), weights=coefficients)


class Arma(nn.Module):
    """ReLU(Â h W + h V + b): one stack of one layer (Bianchi et al. 2021)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear, self.root = Dense(width, width), Dense(width, width, bias=True)

    def forward(self, signal: Signal) -> Matrix:
        return mix([self.linear(signal.trim(_smooth(signal)))], self.root(signal.trim(signal.state)), "relu")


class Multiple(nn.Module):
    """h or 0: the operators that make a network shallower. Their layer has no bias."""

    def __init__(self, width: int, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, signal: Signal) -> Matrix:
        return mix([signal.state], weights=(self.factor,))


# From a width and any constants to a module that maps a Signal to (n_nodes, width), trimmed or not.
Builder = Callable[..., nn.Module]

HOMOPHILIC: dict[str, Builder] = {
    "sage": Sage,
    "sage_sum": partial(Convolution, aggregate=Signal.summed),
    "sage_max": partial(Convolution, aggregate=_largest),
    "gcn": partial(Convolution, aggregate=_smooth),
    "gin": Gin,
    "gat": partial(Attention, score=AttentionKind.ADDITIVE),
    "gat_sym": partial(Attention, score=AttentionKind.SYMMETRIC),
    "gat_cos": partial(Attention, score=AttentionKind.COSINE),
    "gat_linear": partial(Attention, score=AttentionKind.SOURCE),
    "gat_gen_linear": partial(Attention, score=AttentionKind.GENERALISED),
    "geniepath": GeniePath,
}
HETEROPHILIC: dict[str, Builder] = {
    "gcnii": Gcnii,
    "fagcn": Fagcn,
    "gprgnn": partial(Polynomial, steps=2, alpha=1.0, learned=True),
    "supergat": partial(Attention, score=AttentionKind.MIXED),
    "cheb": Chebyshev,
    "appnp": partial(Polynomial, steps=2, alpha=0.5, learned=False),
    "sgc": _sgc,
}
CHANNELLED: dict[str, Builder] = {
    "high_pass": partial(Convolution, aggregate=high_pass),
    "acm": Acm,
    "mixhop": MixHop,
    "h2gcn": H2gcn,
    "relational": Relational,
}
OPERATORS: dict[str, Builder] = {
    **HOMOPHILIC,
    **HETEROPHILIC,
    **CHANNELLED,
    **{name: partial(Geom, embedding=embedding) for name, embedding in EMBEDDING_OF.items()},
    "gine": Gine,
    "sage_mean": partial(Convolution, aggregate=Signal.averaged),
    "sgc_2": partial(_sgc, steps=2),
    "appnp_10": partial(Polynomial, steps=10, alpha=0.1, learned=False),
    "gprgnn_10": partial(Polynomial, steps=10, alpha=0.1, learned=True),
    "arma": Arma,
    "fc": partial(Convolution, aggregate=_own),
    "identity": partial(Multiple, factor=1.0),
    "zero": partial(Multiple, factor=0.0),
}
CONSTANTS = {  # that a layer may set, for each operator that has any
    "appnp": ("alpha", "steps"),
    "gprgnn": ("alpha", "steps"),
    "sgc": ("steps",),
    "gcnii": ("alpha", "beta"),
    "fagcn": ("epsilon",),
}


def build_operator(
    name: str, width: int, edge_features: int, constants: Mapping[str, float] | None = None
) -> nn.Module:
    return Gine(width, edge_features) if name == "gine" else OPERATORS[name](width, **(constants or {}))
