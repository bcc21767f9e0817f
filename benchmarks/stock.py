"""Auto-HeG's operators and supernet made of stock PyG layers: the baseline for speed and the tests' oracle.

PyG has no layer for four of the attention scores. They subclass its `MessagePassing` in the usual way.
"""

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch_geometric.utils import softmax

from graphwright.nn.network import Network

HEADS = 8


class Attention(pyg.MessagePassing):
    def __init__(self, width: int, kind: str, dropout: float) -> None:
        super().__init__(aggr="add", node_dim=0)
        self.kind, self.dropout, self.lin = kind, dropout, nn.Linear(width, width, bias=False)
        self.att_src, self.att_dst, self.att_out = (nn.Parameter(torch.zeros(HEADS, width // HEADS)) for _ in range(3))

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        z = self.lin(x).unflatten(1, (HEADS, -1))
        s, t = z * self.att_src, z * self.att_dst
        if self.kind in ("gat_sym", "gat_linear"):
            s, t = s.sum(2), t.sum(2)
        return self.propagate(edges, z=z, weight=self.edge_updater(edges, s=s, t=t)).flatten(1)

    def edge_update(self, s_j: Tensor, t_i: Tensor, s: Tensor, t: Tensor, edge_index_i: Tensor, edge_index_j: Tensor):
        if self.kind == "gat_sym":
            score = F.leaky_relu(s_j + t_i, 0.2) + F.leaky_relu(s[edge_index_i] + t[edge_index_j], 0.2)
        elif self.kind == "gat_linear":
            score = s_j.tanh()
        elif self.kind == "gat_cos":
            score = (s_j * t_i).sum(2)
        else:
            score = (self.att_out * (s_j + t_i).tanh()).sum(2)
        return F.dropout(softmax(score, edge_index_i, num_nodes=len(s)), self.dropout, self.training)

    def message(self, z_j: Tensor, weight: Tensor) -> Tensor:
        return weight.unsqueeze(2) * z_j


class SuperGat(pyg.SuperGATConv):
    """Without the negative sampling that only its self-supervised loss needs."""

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        return self.propagate(edges, x=self.lin(x).unflatten(1, (HEADS, -1))).flatten(1)


class GeniePath(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gat = pyg.GATConv(width, width, add_self_loops=False, bias=False)
        self.lstm = nn.LSTMCell(width, width, bias=False)

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        return self.lstm(self.gat(x, edges).tanh())[0]


class Gpr(nn.Module):
    def __init__(self, steps: int, loops: bool) -> None:
        super().__init__()
        self.step = pyg.APPNP(1, 0.0, cached=True, add_self_loops=loops)
        self.coefficients = nn.Parameter(torch.zeros(steps + 1))

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        out = self.coefficients[0] * x
        for coefficient in self.coefficients[1:]:
            x = self.step(x, edges)
            out = out + coefficient * x
        return out


class Gine(nn.Module):
    """PyG's `GINEConv` with a mean and without the node's own state, times the logarithm of the count."""

    def __init__(self, width: int, edge_features: int) -> None:
        super().__init__()
        self.conv = pyg.GINEConv(nn.Linear(width, width, bias=False), edge_dim=edge_features, aggr="mean")

    def forward(self, x: Tensor, edges: Tensor, features: Tensor) -> Tensor:
        counts = torch.bincount(edges[1], minlength=len(x)).to(x.dtype)
        return counts.log1p().unsqueeze(1) * self.conv((x, None), edges, features, size=(len(x), len(x)))


class OwnState(nn.Module):
    def __init__(self, function: nn.Module) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        return self.function(x)


def stock_operator(name: str, w: int, dropout: float = 0.5, loops: bool = False) -> nn.Module:
    """Return PyG's layer for one of Graphwright's operators, with cached normalisation where PyG offers it."""
    sage = {"root_weight": False, "bias": False}
    gcn = {"cached": True, "add_self_loops": loops}
    gat = {"heads": HEADS, "dropout": dropout, "add_self_loops": loops, "bias": False}
    builders = {
        "sage": lambda: pyg.SAGEConv(w, w, normalize=True, **sage),
        "sage_mean": lambda: pyg.SAGEConv(w, w, **sage),
        "sage_sum": lambda: pyg.SAGEConv(w, w, aggr="sum", **sage),
        "sage_max": lambda: pyg.SAGEConv(w, w, aggr="max", **sage),
        "gcn": lambda: pyg.GCNConv(w, w, bias=False, **gcn),
        "gin": lambda: pyg.GINConv(nn.Sequential(nn.Linear(w, w), nn.ReLU(), nn.Linear(w, w, bias=False))),
        "gat": lambda: pyg.GATConv(w, w // HEADS, **gat),
        "geniepath": lambda: GeniePath(w),
        "gcnii": lambda: pyg.GCN2Conv(w, alpha=0.5, **gcn),
        "fagcn": lambda: pyg.FAConv(w, **gcn),
        "gprgnn": lambda: Gpr(2, loops),
        "gprgnn_10": lambda: Gpr(10, loops),
        "supergat": lambda: SuperGat(w, w // HEADS, **gat),
        "cheb": lambda: pyg.ChebConv(w, w, K=5, bias=False),
        "appnp": lambda: pyg.APPNP(2, 0.5, **gcn),
        "appnp_10": lambda: pyg.APPNP(10, 0.1, **gcn),
        "sgc": lambda: pyg.SGConv(w, w, add_self_loops=loops, bias=False),  # its cache would freeze the input
        "sgc_2": lambda: pyg.SGConv(w, w, K=2, add_self_loops=loops, bias=False),
        "arma": lambda: pyg.ARMAConv(w, w),
        "fc": lambda: OwnState(nn.Linear(w, w, bias=False)),
        "identity": lambda: OwnState(nn.Identity()),
        "zero": lambda: OwnState(nn.Threshold(torch.inf, 0.0)),
    }
    return builders[name]() if name in builders else Attention(w, name, dropout)


def apply_operator(layer: nn.Module, x: Tensor, initial: Tensor, edges: Tensor) -> Tensor:
    if isinstance(layer, pyg.GCN2Conv | pyg.FAConv):
        return layer(x, initial, edges)
    if isinstance(layer, Attention | SuperGat) or getattr(getattr(layer, "gat", layer), "heads", 1) > 1:
        # PyG keeps a head's channels together, and Graphwright a channel's heads.
        return layer(x, edges).unflatten(1, (HEADS, -1)).transpose(1, 2).flatten(1)
    return layer(x, edges)


def stock_weights(name: str, ours: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return an operator's weights under the names and in the shapes of its PyG layer. Gradients flow through."""

    def by_head(x: Tensor) -> Tensor:
        return x.unflatten(-1, (-1, HEADS)).transpose(-1, -2)

    if name == "supergat" or name.startswith("gat"):
        names = ["att_l", "att_r"] if name == "supergat" else ["att_src", "att_dst", "att_out"]
        vectors = by_head(ours["weight"])
        vectors = vectors.unsqueeze(1) if name in ("gat", "supergat") else vectors
        return {"lin.weight": by_head(ours["linear.weight"]).flatten(1).T, **dict(zip(names, vectors, strict=False))}
    match name:
        case "sage" | "sage_mean" | "sage_sum" | "sage_max":
            return {"lin_l.weight": ours["linear.weight"].T}
        case "gcn" | "sgc" | "sgc_2":
            return {"lin.weight": ours["linear.weight"].T}
        case "fc":
            return {"function.weight": ours["linear.weight"].T}
        case "gin":
            first, second = ours["first.weight"].T, ours["second.weight"].T
            return {"nn.0.weight": first, "nn.0.bias": ours["first.bias"][0], "nn.2.weight": second}
        case "gine":
            edges = {"conv.lin.weight": ours["weight"].T, "conv.lin.bias": ours["bias"][0]}
            return {"conv.nn.weight": ours["linear.weight"].T, **edges}
        case "geniepath":
            enter, candidate, leave = ours["gates.weight"].T.chunk(3)
            return {
                "gat.lin.weight": ours["breadth.linear.weight"].T,
                "gat.att_src": ours["breadth.weight"][0].view(1, 1, -1),
                "gat.att_dst": ours["breadth.weight"][1].view(1, 1, -1),
                "lstm.weight_ih": torch.cat([enter, torch.zeros_like(enter), candidate, leave]),
            }
        case "gcnii":
            return {"weight1": ours["linear.weight"]}
        case "fagcn":
            return {"att_l.weight": ours["weight"][:1], "att_r.weight": ours["weight"][1:]}
        case "cheb":
            return {f"lins.{k}.weight": part.T for k, part in enumerate(ours["weight"].chunk(5))}
        case "arma":
            root = {"root_weight": ours["root.weight"][None, None], "bias": ours["root.bias"][None, None]}
            return {"init_weight": ours["linear.weight"][None], **root}
    return ours


def stock_linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    layer = nn.Linear(*weight.shape, bias=bias is not None)
    layer.load_state_dict({"weight": weight.T} | ({} if bias is None else {"bias": bias[0]}))
    return layer


def _lstm_join(ours: nn.Module, width: int, count: int) -> nn.Module:
    join, weights = pyg.JumpingKnowledge("lstm", width, count), {}
    for suffix, side in (("", ours.up), ("_reverse", ours.down)):
        enter, candidate, leave, forget = torch.cat([side.gates.weight, side.gates.bias]).T.chunk(4)
        gates = torch.cat([enter, forget, candidate, leave])
        parts = {"weight_ih": gates[:, :width], "weight_hh": gates[:, width:-1], "bias_ih": gates[:, -1]}
        weights |= {f"lstm.{name}_l0{suffix}": x for name, x in (parts | {"bias_hh": 0 * gates[:, -1]}).items()}
    score = torch.cat([ours.up.score.weight, ours.down.score.weight]).T
    join.load_state_dict(weights | {"att.weight": score, "att.bias": torch.zeros(1)})
    return join


class StockNetwork(nn.Module):
    """A copy of a supernet's `Network`, weights included, that computes the same function with PyG's layers.

    It shares the savings that need no kernel: one map of the own state per layer, and a join on the scored rows only.
    """

    def __init__(self, ours: Network, features: Tensor, edges: list[Tensor]) -> None:
        super().__init__()
        self.architecture, self.noise, self.features, self.edges = (ours.architecture, ours.noise, features, edges)
        width = ours.architecture.width
        self.input = stock_linear(ours.input.weight, ours.input.bias)
        self.own = nn.ModuleList(stock_linear(block.own.weight, block.bias) for block in ours.layers)
        self.layers = nn.ModuleList(nn.ModuleDict() for _ in ours.layers)
        for layer, block in zip(self.layers, ours.layers, strict=True):
            for name, operator in block.operators.items():
                layer[name] = stock_operator(name, width)
                layer[name].load_state_dict(stock_weights(name, dict(operator.named_parameters())), strict=False)
        lstm = _lstm_join(ours.joins["lstm"].lstm, width, len(edges))
        self.joins = nn.ModuleDict(
            {"concat": pyg.JumpingKnowledge("cat"), "max": pyg.JumpingKnowledge("max"), "lstm": lstm}
        )
        self.after = nn.ModuleDict(
            {kind: stock_linear(join.linear.weight, ours.join_bias) for kind, join in ours.joins.items()}
        )
        self.classifier = stock_linear(ours.classifier.weight, ours.classifier.bias)

    def forward(self, inputs: object, rows: Tensor, blends: dict) -> Tensor:
        if self.training != self.noise.training:
            self.train(self.noise.training)

        def drop(x: Tensor) -> Tensor:
            return F.dropout(x, self.architecture.dropout, self.training)

        initial = state = drop(self.input(self.features))
        skips = []
        for k, (layer, own, edges) in enumerate(zip(self.layers, self.own, self.edges, strict=True), 1):
            shift = own(state)
            terms = zip(*blends[f"layer_{k}"], strict=True)
            state = drop(
                sum(w * F.elu(apply_operator(layer[name], state, initial, edges) + shift) for name, w in terms)
            )
            skips.append(blends[f"skip_{k}"].weights[0] * state[rows])
        joined = sum(
            w * F.elu(self.after[kind](self.joins[kind](skips))) for kind, w in zip(*blends["join"], strict=True)
        )
        return self.classifier(drop(joined))
