"""Time a training step of two `gine` layers beside stock PyG, in one run, by the CPU time of one thread.

python -m benchmarks.edge_messages [--nodes 20000] [--edges 200000] [--features 8] [--width 64]
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks import results
from benchmarks.stock import Gine, stock_linear, stock_weights
from graphwright.graph.store import GraphStore
from graphwright.kernels.threads import cores
from graphwright.nn.architecture import Architecture, Layer
from graphwright.nn.inputs import Inputs
from graphwright.nn.network import Network

NODE_FEATURES, CLASSES = 16, 2
ROUNDS, STEPS = 3, 3


def payments(n_nodes: int, n_edges: int, n_features: int) -> GraphStore:
    """Return a graph whose targets have heavy-tailed degrees, and that has no self-loops."""
    random = np.random.default_rng(0)
    popularity = random.pareto(1.5, n_nodes) + 1
    targets = random.choice(n_nodes, n_edges, p=popularity / popularity.sum())
    edges = np.stack([(targets + random.integers(1, n_nodes, n_edges)) % n_nodes, targets])
    features = random.standard_normal((n_nodes, NODE_FEATURES), np.float32)
    store = GraphStore.plain(features, edges, np.arange(n_nodes).astype(str))
    return replace(store, edge_features=random.standard_normal((n_edges, n_features), np.float32))


class StockGine(nn.Module):
    """A copy of a `Network`, weights included, that computes the same function with PyG's layers."""

    def __init__(self, ours: Network, store: GraphStore) -> None:
        super().__init__()
        self.design, edges = ours.architecture, torch.tensor(store.edges).long()
        self.features, self.edges = torch.tensor(store.features), torch.cat([edges, edges.flip(0)], dim=1)
        self.edge_features = torch.tensor(store.edge_features).repeat(2, 1)
        self.input = stock_linear(ours.input.weight, ours.input.bias)
        self.own = nn.ModuleList(stock_linear(block.own.weight, block.bias) for block in ours.layers)
        self.layers = nn.ModuleList(Gine(self.design.width, store.n_edge_features) for _ in ours.layers)
        for layer, block in zip(self.layers, ours.layers, strict=True):
            layer.load_state_dict(stock_weights("gine", dict(block.operators["gine"].named_parameters())), strict=False)
        self.classifier = stock_linear(ours.classifier.weight, ours.classifier.bias)

    def forward(self, inputs: Inputs) -> Tensor:
        state = F.dropout(self.input(self.features), self.design.dropout, self.training)
        for layer, own in zip(self.layers, self.own, strict=True):
            state = F.elu(layer(state, self.edges, self.edge_features) + own(state))
            state = F.dropout(state, self.design.dropout, self.training)
        return self.classifier(state)


def stepper(network: nn.Module, inputs: Inputs) -> Callable[[], float]:
    """Return a function that takes a step and gives its milliseconds. Every node is scored, so no edge is skipped."""
    optimiser, labels = torch.optim.Adam(network.train().parameters()), torch.arange(inputs.n_nodes) % CLASSES

    def step() -> float:
        start = time.process_time()
        optimiser.zero_grad()
        F.cross_entropy(network(inputs), labels).backward()
        optimiser.step()
        return 1000 * (time.process_time() - start)

    return step


def measure(n_nodes: int, n_edges: int, n_features: int, width: int) -> dict[str, float]:
    inputs = Inputs(payments(n_nodes, n_edges, n_features))
    design = Architecture((Layer("gine"),) * 2, "last", width, output_activation=None, edge_features=n_features)
    ours = Network(design, NODE_FEATURES, CLASSES).eval()
    stock = StockGine(ours, inputs.store).eval()
    with torch.no_grad():
        torch.testing.assert_close(ours(inputs), stock(inputs), rtol=1e-3, atol=1e-3)
    steps = [stepper(network, inputs) for network in (ours, stock)]
    # The sides take turns, so that a change in the machine's load meets both. A turn's first step is left out.
    times = np.array([[[step() for _ in range(1 + STEPS)] for step in steps] for _ in range(ROUNDS)])
    a, b = np.median(times[:, :, 1:], axis=(0, 2)).tolist()
    return {"graphwright_ms": round(a, 2), "pyg_ms": round(b, 2), "times_faster": round(b / a, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"nodes": 20_000, "edges": 200_000, "features": 8, "width": 64}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    sizes = vars(parser.parse_args())
    with cores(1):  # both sides keep freed memory
        result = measure(*sizes.values())
    key = ", ".join(f"{name} {size}" for name, size in sizes.items())
    print(key, result)
    results.add("edge_messages", key, result)


if __name__ == "__main__":
    main()
