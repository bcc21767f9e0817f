import math
import tracemalloc

import numpy as np
import pytest
import torch
from torch.func import functional_call
from torch_geometric.nn import APPNP, FAConv, GCN2Conv, SGConv

from benchmarks.stock import apply_operator, stock_operator, stock_weights
from graphwright.graph.store import GraphStore
from graphwright.kernels.elementwise import NO_DROPOUT
from graphwright.kernels.tape import Tape
from graphwright.nn.geometry.embedding import EMBEDDING_OF
from graphwright.nn.inputs import Inputs
from graphwright.nn.operators import CHANNELLED, HETEROPHILIC, HOMOPHILIC, OPERATORS
from graphwright.nn.signal import Signal

NODES, WIDTH = 40, 16
IN_PYG = [name for name in OPERATORS if name not in (*CHANNELLED, *EMBEDDING_OF, "gine")]  # those have their own tests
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
    return Inputs(GraphStore.plain(np.ones((nodes, 1), np.float32), edges, np.arange(nodes).astype(str)))


class Stock(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, *arguments):
        return apply_operator(self.layer, *arguments)


def compare(name, edges, direction, dtype, loops=False, stock=None, **constants):
    generator = torch.Generator().manual_seed(0)
    inputs, ours = inputs_of(edges), OPERATORS[name](WIDTH, **constants).to(dtype)
    for parameter in ours.parameters():
        torch.nn.init.normal_(parameter, std=0.4, generator=generator)
    state, initial, pull = torch.randn(3, NODES, WIDTH, generator=generator, dtype=dtype)
    leaves = [state.requires_grad_(), initial.requires_grad_(), *ours.parameters()]

    neighbours = inputs.neighbourhood(1, direction, None, loops)
    tape = Tape()
    (found,) = tape.finish(
        ours(Signal(tape.start(state), tape.start(initial), neighbours, neighbours, lambda: NO_DROPOUT))
    )
    weights = {f"layer.{key}": x for key, x in stock_weights(name, dict(ours.named_parameters())).items()}
    stock = Stock(stock or stock_operator(name, WIDTH, 0.0, loops)).to(dtype)
    assert set(weights) <= set(stock.state_dict())
    expected = functional_call(stock, weights, (state, initial, torch.tensor(inputs.links(direction))))

    results = [[out, *torch.autograd.grad(out, leaves, pull, materialize_grads=True)] for out in (found, expected)]
    for a, b in zip(*results, strict=True):
        torch.testing.assert_close(a, b, rtol=1e-4, atol=2e-5 * max(1.0, float(b.detach().abs().max())))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "plain torch"])
@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("name", IN_PYG)
def test_output_and_gradients_equal_pyg(name, graph, dtype):
    compare(name, *GRAPHS[graph], dtype)


@pytest.mark.parametrize("name", ["gcn", "gat", "sgc_2", "appnp_10", "gprgnn_10", "gcnii", "fagcn"])
@pytest.mark.parametrize("graph", ["directed", "isolated nodes"])
def test_self_loops_equal_pyg(name, graph):
    compare(name, *GRAPHS[graph], torch.float32, loops=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "plain torch"])
@pytest.mark.parametrize(
    ("name", "constants", "stock"),
    [
        ("appnp", {"steps": 5, "alpha": 0.3}, APPNP(5, 0.3)),
        ("sgc", {"steps": 3}, SGConv(WIDTH, WIDTH, 3, bias=False)),
        ("fagcn", {"epsilon": 0.7}, FAConv(WIDTH, eps=0.7)),
        ("gcnii", {"alpha": 0.2, "beta": math.log(1.5 / 3 + 1)}, GCN2Conv(WIDTH, 0.2, theta=1.5, layer=3)),
    ],
)
def test_constants_equal_pyg(name, constants, stock, dtype):
    compare(name, *GRAPHS["undirected"], dtype, True, stock, **constants)


def test_the_space_has_the_papers_operators():
    assert (len(HOMOPHILIC), len(HETEROPHILIC)) == (11, 7)


@pytest.mark.parametrize("name", IN_PYG)
def test_memory_does_not_grow_with_the_edges(name):
    def peak_bytes(n_edges, nodes=400):
        inputs = inputs_of(np.random.default_rng(0).integers(0, nodes, (2, n_edges)), nodes)
        neighbours, operator = inputs.neighbourhood(1, "undirected", None, False), OPERATORS[name](WIDTH)
        for second in (False, True):  # the first pass builds the matrices
            if second:
                tracemalloc.start()
            tape = Tape()
            state = tape.start(torch.ones(nodes, WIDTH, requires_grad=True))
            (out,) = tape.finish(operator(Signal(state, state, neighbours, neighbours, lambda: NO_DROPOUT)))
            out.sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert out.grad_fn.name() == "_ReplayBackward"  # so no torch operation ran out of tracemalloc's sight
        return peak

    assert peak_bytes(60_000) < peak_bytes(100) + 60_000  # under a byte per edge
