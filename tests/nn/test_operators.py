import numpy as np
import pytest
import torch
from torch.func import functional_call
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.stock import apply_operator, stock_operator, stock_weights
from graphwright.kernels.elementwise import NO_DROPOUT
from graphwright.nn.inputs import Inputs
from graphwright.nn.operators import HETEROPHILIC, HOMOPHILIC, OPERATORS, Signal

NODES, WIDTH = 40, 16
_random = np.random.default_rng(0).integers(0, NODES, (2, 150))
GRAPHS = {
    "undirected": (_random, "undirected"),
    "directed": (_random, "as-given"),
    "isolated nodes": (_random % 12, "undirected"),
    "no edges": (np.empty((2, 0), int), "undirected"),
    "hub": (np.stack([np.zeros(NODES, int), np.arange(NODES)]), "undirected"),
    "hub that only reads": (np.stack([np.arange(NODES), np.zeros(NODES, int)]), "as-given"),
}


def inputs_of(edges, nodes=NODES):
    return Inputs(np.ones((nodes, 1), np.float32), edges, np.arange(nodes).astype(str))


class Stock(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, *arguments):
        return apply_operator(self.layer, *arguments)


def compare(name, edges, direction, dtype, loops=False):
    generator = torch.Generator().manual_seed(0)
    inputs, ours = inputs_of(edges), OPERATORS[name](WIDTH).to(dtype)
    for parameter in ours.parameters():
        torch.nn.init.normal_(parameter, std=0.4, generator=generator)
    state, initial, pull = torch.randn(3, NODES, WIDTH, generator=generator, dtype=dtype)
    leaves = [state.requires_grad_(), initial.requires_grad_(), *ours.parameters()]

    neighbours = inputs.neighbourhood(1, direction, None, loops)
    found = ours(Signal(state, initial, neighbours, neighbours, lambda: NO_DROPOUT))
    weights = {f"layer.{key}": x for key, x in stock_weights(name, dict(ours.named_parameters())).items()}
    stock = Stock(stock_operator(name, WIDTH, 0.0, loops)).to(dtype)
    assert set(weights) <= set(stock.state_dict())
    expected = functional_call(stock, weights, (state, initial, torch.tensor(inputs.links(direction))))

    results = [
        [out, *torch.autograd.grad(out, leaves, pull, materialize_grads=True)] for out in (found, expected)
    ]
    for a, b in zip(*results, strict=True):
        torch.testing.assert_close(a, b, rtol=1e-4, atol=2e-5 * max(1.0, float(b.detach().abs().max())))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "plain torch"])
@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("name", OPERATORS)
def test_output_and_gradients_equal_pyg(name, graph, dtype):
    compare(name, *GRAPHS[graph], dtype)


@pytest.mark.parametrize("name", ["gcn", "gat", "sgc_2", "appnp_10", "gprgnn_10", "gcnii", "fagcn"])
@pytest.mark.parametrize("graph", ["directed", "isolated nodes"])
def test_self_loops_equal_pyg(name, graph):
    compare(name, *GRAPHS[graph], torch.float32, loops=True)


def test_the_space_has_the_papers_operators():
    assert (len(HOMOPHILIC), len(HETEROPHILIC)) == (11, 7)


class Largest(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        out = function(*arguments, **(keywords or {}))
        self.size = max(self.size, out.numel() if isinstance(out, torch.Tensor) else 0)
        return out


@pytest.mark.parametrize("name", OPERATORS)
def test_no_tensor_grows_with_the_edges(name):
    def largest_tensor(n_edges, nodes=400):
        inputs = inputs_of(np.random.default_rng(0).integers(0, nodes, (2, n_edges)), nodes)
        neighbours, state = inputs.neighbourhood(1, "undirected", None, False), torch.ones(nodes, WIDTH)
        signal = Signal(state.requires_grad_(), state, neighbours, neighbours, lambda: NO_DROPOUT)
        with Largest() as largest:
            OPERATORS[name](WIDTH)(signal).sum().backward()
        return largest.size

    assert 0 < largest_tensor(100) == largest_tensor(60_000) < 400 * 400
