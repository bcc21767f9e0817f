"""The operator that reads the edges' features, and the matrix that it reads them by."""

import numpy as np
import torch
from torch import Tensor, nn

from graphwright.graph.hops import Flow
from graphwright.graph.store import GraphStore
from graphwright.kernels.elementwise import mix
from graphwright.kernels.messages import EdgeRows, summed_messages
from graphwright.kernels.tape import Matrix
from graphwright.nn.parameters import Dense
from graphwright.nn.signal import Signal


class Gine(nn.Module):
    """log(1 + n_i) / n_i · Σ_e ReLU(h_j + x_e W + b) V, over the n_i edges e from any j to i (Hu et al. 2020).

    x_e holds the edge's features. Every listed edge sends a message, so repeats count, and so does a self-loop.

    The paper takes the sum. But no message is negative, so nothing cancels, and a hub's sum would drown the other
    nodes' gradients, even if divided by √n. The mean times the count's logarithm stays small and still tells counts
    apart (Corso et al. 2020).
    """

    weight: Tensor

    def __init__(self, width: int, edge_features: int = 0) -> None:
        super().__init__()
        if edge_features:
            self.weight = nn.Parameter(torch.zeros(edge_features, width))
        else:  # so that no empty tensor is trained, saved or sent
            self.register_buffer("weight", torch.zeros(0, width), persistent=False)
        self.bias, self.linear = nn.Parameter(torch.zeros(1, width)), Dense(width, width)

    def forward(self, signal: Signal) -> Matrix:
        summed = summed_messages(signal.adjacency("edges"), mix([signal.state], self.bias), self.weight)
        return self.linear(signal.trim(summed))


def edge_rows(store: GraphStore, flow: Flow) -> EdgeRows:
    """Return the matrix whose row i has i's n edges in their listed order, each with the value log(1 + n) / n."""
    n_nodes, n_edges = store.features.shape[0], store.edges.shape[1]
    edges = np.arange(n_edges, dtype=np.int32)
    sources, targets = store.edges[::-1] if flow == "reversed" else store.edges
    if flow == "undirected":
        kept = np.column_stack([np.ones(n_edges, bool), sources != targets]).ravel()  # a self-loop goes one way
        sources, targets = store.edges.T.ravel()[kept], store.edges[::-1].T.ravel()[kept]
        edges = edges.repeat(2)[kept]
    counts = np.bincount(targets, minlength=n_nodes)
    values = (np.log1p(counts) / counts.clip(1)).astype(np.float32)
    features = np.empty((n_edges, 0), np.float32) if store.edge_features is None else store.edge_features
    return EdgeRows(n_nodes, targets, sources, values[targets], edges, features)
