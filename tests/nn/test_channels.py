"""The parts of the wider space, each against a dense formula."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from builders import tangled_graph, task_of

from graphwright.nn.architecture import Architecture, Layer
from graphwright.nn.network import Network
from graphwright.nn.operators import CHANNELLED

GRAPH = tangled_graph()
INPUTS, NODES = task_of(GRAPH).inputs, GRAPH.n_nodes
RELATIONS = ("owns", "pays")


def dense(chosen=slice(None), values=1.0):
    """Row v sums the values of the edges into v."""
    matrix = np.zeros((NODES, NODES))
    np.add.at(matrix, tuple(GRAPH.edges[::-1, chosen]), values)
    return torch.tensor(matrix).fill_diagonal_(0)


def mean(a):
    return F.normalize(a, p=1, dim=1)


def symmetric(a):
    roots = a.sum(1).rsqrt().nan_to_num(posinf=0)
    return roots[:, None] * a * roots


A = dense().sign()


def acm(p, h):
    filtered = mean(A) @ h @ p.low.weight, (h - mean(A) @ h) @ p.high.weight, h @ p.own.weight
    channels = torch.stack(filtered).relu()
    shares = (torch.einsum("cnw,cw->nc", channels, p.weight).sigmoid() @ p.mixing.weight / 3).softmax(1)
    return 3 * torch.einsum("nc,cnw->nw", shares, channels)


def mixhop(p, h):
    parts = p.weight.split([6, 5, 5], dim=1)
    return torch.cat([torch.linalg.matrix_power(symmetric(A), k) @ h @ w for k, w in enumerate(parts)], dim=1)


def h2gcn(p, h):
    second = ((A @ A > 0) & (A == 0)).double().fill_diagonal_(0)
    return symmetric(A) @ h @ p.near.weight + symmetric(second) @ h @ p.far.weight


def relational(p, h):
    groups = GRAPH.edge_types == 2, GRAPH.edge_types == 0, np.isin(GRAPH.edge_types, [-1, 1])
    return sum((1 + 5 * p.offsets[k]) * (mean(dense(x).sign()) @ h) for k, x in enumerate(groups)) @ p.linear.weight


FORMULAS = {
    "high_pass": lambda p, h: (h - mean(A) @ h) @ p.linear.weight,
    **{formula.__name__: formula for formula in (acm, mixhop, h2gcn, relational)},
}


def check(layer, formula, dtype, training=False, **fields):
    """Compare a network of one layer, in its logits and every gradient, with ``formula(block, h)``."""
    design = Architecture((layer,), width=16, output_activation=None, dropout=0, hop_limit=None, **fields)
    ours, oracle = Network(design, 16, 4).train(training).to(dtype), Network(design, 16, 4).double()
    for network in (ours, oracle):
        generator = torch.Generator().manual_seed(0)
        for parameter in network.parameters():
            parameter.data.copy_(0.3 * torch.randn(parameter.shape, generator=generator))
    h = torch.tensor(GRAPH.features).double() @ oracle.input.weight + oracle.input.bias
    expected = formula(oracle.layers[0], h) @ oracle.classifier.weight + oracle.classifier.bias
    found, expected = (
        [out, *torch.autograd.grad(out.sin().sum(), [*network.parameters()])]
        for out, network in [(ours(INPUTS), ours), (expected, oracle)]
    )
    for a, b in zip(found, expected, strict=True):
        torch.testing.assert_close(a.double(), b, rtol=1e-3, atol=1e-4 * max(1.0, float(b.detach().abs().max())))


both_paths = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "plain torch"])
PLAIN = Layer("sage_mean", activation="linear", own_state=False)


@both_paths
@pytest.mark.parametrize("name", CHANNELLED)
def test_operators(name, dtype):
    def formula(block, h):
        return FORMULAS[name](block.operators[name], h) + block.bias

    check(replace(PLAIN, operator=name), formula, dtype, direction="as-given", relations=RELATIONS)


@both_paths
def test_incoming_and_outgoing_edges_have_their_own_weights(dtype):
    def formula(block, h):
        incoming, outgoing = (side["sage_mean"].linear.weight for side in (block.operators, block.outgoing))
        return mean(A) @ h @ incoming + mean(A.T) @ h @ outgoing + block.bias

    check(PLAIN, formula, dtype, direction="apart")


@both_paths
def test_edge_weights_count_by_their_root_and_a_self_loop_as_the_mean_edge(dtype):
    def formula(block, h):
        a = dense(values=GRAPH.edge_weights).sqrt()
        a = a + torch.diag((a.sum(1) / A.sum(1)).nan_to_num(1.0))
        return symmetric(a) @ h @ block.operators["gcn"].linear.weight + block.bias

    check(replace(PLAIN, operator="gcn", self_loops=True), formula, dtype, direction="as-given", weighted=True)


@both_paths
@pytest.mark.parametrize(("norm", "axis"), [("batch", 0), ("layer", 1)])
def test_norm_then_activation_then_residual(norm, axis, dtype):
    def formula(block, h):
        x = mean(A) @ h @ block.operators["sage_mean"].linear.weight + block.bias
        x = (x - x.mean(axis, keepdim=True)) / (x.var(axis, correction=0, keepdim=True) + 1e-5).sqrt()
        return h + F.elu(x * block.norm.scale + block.norm.shift)

    check(replace(PLAIN, activation="elu", norm=norm, residual=True), formula, dtype, True, direction="as-given")
