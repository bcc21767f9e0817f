"""FedSage+'s NeighGen (Zhang et al. 2021): it learns from hidden nodes which neighbours a site's nodes are missing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphwright.graph.examples import Examples
from graphwright.graph.hops import flows
from graphwright.graph.store import GraphStore
from graphwright.nn.architecture import Architecture
from graphwright.nn.inputs import Inputs
from graphwright.nn.network import Network
from graphwright.nn.parameters import Dense, derive_seed, initialise
from graphwright.runtime.devices import CPU
from graphwright.training.batching import Batching
from graphwright.training.optimisers import adam
from graphwright.training.passes import outputs_of
from graphwright.training.task import Task

MOST_NEIGHBOURS = 5  # that are generated for one node
_HIDDEN_WIDTH = 128
_LEARNING_RATE = 0.005
_CROSS_SITE_WEIGHT = 0.1  # at 1, all generated neighbours gather round one real node
_NOISE = 0.5  # of an embedding's deviation
_STEPS_PER_HIDING = 10
_BATCH = 256  # nodes
_MOST_CANDIDATES = 1024  # real nodes among which a generated one's nearest is sought in a step
_MOST_SITES = 3  # that add their loss in a step
_VALUES_AT_ONCE = 2**22  # of generated features
_SPARSE_SLACK = 4  # a generated sparse row has at most this many times the entries of the mean real one


def hide(members: scipy.sparse.csr_array, hidden: np.ndarray) -> tuple[np.ndarray, scipy.sparse.csr_array]:
    """Return the edges among the nodes that stay, and the matrix whose row v lists the neighbours that v has lost.

    Args:
        members: Row v lists v's neighbours.
        hidden: A mask of the nodes.
    """
    targets, sources = members.nonzero()
    kept, lost = ~hidden[targets] & ~hidden[sources], ~hidden[targets] & hidden[sources]
    missing = scipy.sparse.csr_array((np.ones(lost.sum(), bool), (targets[lost], sources[lost])), shape=members.shape)
    return np.stack([sources[kept], targets[kept]]), missing


def distance_to_nearest(generated: Tensor, real: Any, allowed: np.ndarray | None = None) -> Tensor:
    """Return each generated row's squared distance to the nearest real one.

    Args:
        real: A numpy or a scipy matrix.
        allowed: ``(n_generated, n_real)``, a mask of the pairs that count.
    """
    distances = (real * real).sum(1) - 2 * (real @ generated.detach().numpy().T).T
    nearest = real[(distances if allowed is None else np.where(allowed, distances, np.inf)).argmin(1)]
    return (generated - torch.from_numpy(nearest.toarray() if scipy.sparse.issparse(real) else nearest)).square().sum(1)


class Generator(nn.Module):
    """A GraphSAGE encoder, with heads for the number of a node's missing neighbours, their features, and its label.

    Args:
        scale: The root mean square of the real features.
    """

    def __init__(self, architecture: Architecture, n_features: int, n_outputs: int, scale: float, seed: int) -> None:
        super().__init__()
        self.scale = scale
        self.encoder = Network(architecture, n_features, architecture.width, seed)
        self.count = Dense(architecture.width, 1, bias=True)
        self.classifier = Dense(architecture.width, n_outputs, bias=True)
        self.hidden = Dense(architecture.width + MOST_NEIGHBOURS, _HIDDEN_WIDTH, bias=True)
        self.output = Dense(_HIDDEN_WIDTH, n_features, bias=True)
        initialise(self, seed)
        nn.init.zeros_(self.output.weight)  # or the first steps would go into undoing noise in every column
        self._noise = torch.Generator().manual_seed(seed)

    def counts(self, embeddings: Tensor) -> Tensor:
        return _affine(self.count, embeddings)[:, 0]

    def features(self, embeddings: Tensor, counts: np.ndarray) -> Tensor:
        """Return ``counts[v]`` neighbours for each embedding v in turn. They differ by their number and by noise."""
        owners, numbers = map(torch.from_numpy, np.nonzero(np.arange(MOST_NEIGHBOURS) < counts[:, None]))
        noise = torch.randn(len(owners), embeddings.shape[1], generator=self._noise)
        noisy = F.layer_norm(embeddings[owners], embeddings.shape[1:], eps=1e-8) + _NOISE * noise
        codes = torch.cat([noisy, F.one_hot(numbers, MOST_NEIGHBOURS)], dim=1)
        return self.scale * _affine(self.output, _affine(self.hidden, codes).relu())


def _affine(layer: Dense, x: Tensor) -> Tensor:
    return F.linear(x, layer.weight.T, layer.bias)


class Losses(NamedTuple):
    """The terms of a generator's loss. Those of features are in units of a real row's mean squared length."""

    degree: Tensor  # smooth L1, against the number of hidden neighbours
    local: Tensor  # from each generated neighbour to the nearest hidden one
    cross_site: Tensor  # from each generated neighbour to the nearest node of another site, the mean over sites
    supervised: Tensor  # of the nodes with training labels


class Mender:
    """A site's generator and its training, on the CPU. It learns the features as they are given."""

    def __init__(self, task: Task, architecture: Architecture, hidden_share: float, seed: int) -> None:
        self.features = task.inputs.store.features.astype(np.float32, copy=False)
        self._task, self._impaired, self._hidden_share = task, task.to(CPU), hidden_share
        self._members = task.inputs.near(flows(architecture.direction)[0]).members
        self._unit = float((self.features * self.features).sum()) / task.inputs.n_nodes or 1.0
        scale = (self._unit / task.inputs.n_features) ** 0.5
        self.generator = Generator(architecture, task.inputs.n_features, task.target.width, scale, seed)
        self._places = np.full(task.inputs.n_nodes, -1)  # of each node among the training examples
        self._places[task.train.nodes] = np.arange(len(task.train))
        self._optimiser = adam(self.generator.parameters(), _LEARNING_RATE, 0.0)
        self._random, self._steps = np.random.default_rng(derive_seed(seed, "hiding")), 0
        self._rows_at_once = max(1, _VALUES_AT_ONCE // (MOST_NEIGHBOURS * task.inputs.n_features))
        self._hide()

    def _hide(self) -> None:
        store, n_nodes = self._task.inputs.store, self._task.inputs.n_nodes
        hidden = self._random.permutation(n_nodes) < int(self._hidden_share * n_nodes)
        edges, self._missing = hide(self._members, hidden)
        self._staying = np.flatnonzero(~hidden)
        self._impaired = replace(self._impaired, inputs=Inputs(GraphStore(store.features, edges, store.keys)))

    def _sample(self, among: Any, most: int) -> np.ndarray:
        size = among if isinstance(among, int) else len(among)
        return self._random.choice(among, min(most, size), replace=False)

    def _embed(self, nodes: np.ndarray) -> Tensor:
        encoder, inputs, rows = self.generator.encoder.train(), self._impaired.inputs, torch.from_numpy(nodes)
        batching = Batching.suiting(encoder, self._impaired)
        return encoder(batching.view(encoder, inputs, rows, np.arange(len(nodes))) if batching else inputs, rows)

    def losses(self, others: Sequence[Any]) -> Losses:
        """Return the losses on a batch of the nodes that are not hidden. ``others`` are the other sites' features."""
        nodes = self._sample(self._staying, min(_BATCH, self._rows_at_once))
        embeddings, missing = self._embed(nodes), self._missing[nodes]
        counts = np.diff(missing.indptr).clip(max=MOST_NEIGHBOURS)
        degree = F.smooth_l1_loss(self.generator.counts(embeddings), torch.from_numpy(counts).float())
        supervised = self._supervised_loss(embeddings, self._places[nodes])
        if not counts.any():
            return Losses(degree, torch.zeros(()), torch.zeros(()), supervised)
        generated = self.generator.features(embeddings, counts)

        # A hub's lost neighbours are sampled, so that the table of distances stays small.
        lost = np.split(missing.indices, missing.indptr[1:-1])
        most = 2 * MOST_NEIGHBOURS
        candidates = np.unique(np.concatenate([x if len(x) <= most else self._sample(x, most) for x in lost]))
        allowed = missing[:, candidates].toarray().repeat(counts, axis=0)
        local = distance_to_nearest(generated, self.features[candidates], allowed).mean()

        asked = [others[k] for k in self._sample(len(others), _MOST_SITES)]
        distances = [distance_to_nearest(generated, x[self._sample(x.shape[0], _MOST_CANDIDATES)]) for x in asked]
        cross_site = torch.stack(distances).mean() if asked else torch.zeros(())
        return Losses(degree, local / self._unit, cross_site / self._unit, supervised)

    def _supervised_loss(self, embeddings: Tensor, places: np.ndarray) -> Tensor:
        known = places >= 0
        if not known.any():
            return torch.zeros(())
        outputs = _affine(self.generator.classifier, embeddings[torch.from_numpy(known)])
        return self._task.target.loss(outputs, torch.from_numpy(self._task.train.y[places[known]]))

    def step(self, others: Sequence[Any]) -> None:
        """Take one step on the sum of the losses. A site without edges has nothing to learn from."""
        if not self._members.nnz:
            return
        if self._steps and self._steps % _STEPS_PER_HIDING == 0:
            self._hide()
        self._steps += 1
        self._optimiser.zero_grad()
        losses = self.losses(others)
        (losses.degree + losses.local + _CROSS_SITE_WEIGHT * losses.cross_site + losses.supervised).backward()
        self._optimiser.step()

    @torch.no_grad()
    def mended(self) -> Task:
        """Return the task with generated neighbours, which follow the site's own nodes. An untrained one adds none."""
        if not self._steps:
            return self._task
        inputs, nodes = self._task.inputs, np.arange(self._task.inputs.n_nodes)
        embeddings = outputs_of(self.generator.encoder, self._task.to(CPU), Examples(nodes, nodes))
        # Rounding at random keeps the expected number. On a sparse graph the nearest whole number is always 0.
        expected = self.generator.counts(embeddings).nan_to_num().numpy()
        counts = (expected + self._random.random(len(nodes))).clip(0, MOST_NEIGHBOURS).astype(np.int64)
        chunks = [slice(first, first + self._rows_at_once) for first in range(0, len(nodes), self._rows_at_once)]
        generated = [self._like_real(self.generator.features(embeddings[x], counts[x])) for x in chunks]
        stack: Any = scipy.sparse.vstack if scipy.sparse.issparse(self.features) else np.vstack
        features = stack([self.features, *generated])
        added = np.stack([np.arange(len(nodes), features.shape[0]), nodes.repeat(counts)])
        store = GraphStore.plain(features, np.hstack([inputs.store.edges, added]), np.arange(features.shape[0]))
        return replace(self._task, inputs=Inputs(store))

    def _like_real(self, generated: Tensor) -> Any:
        """Return the rows in the form of the site's own. Sparse ones keep their largest entries."""
        if not scipy.sparse.issparse(self.features):
            return generated.numpy()
        n_nodes, n_features = self.features.shape
        most = min(n_features, 1 + _SPARSE_SLACK * self.features.nnz // n_nodes)
        columns = generated.abs().topk(most, dim=1).indices.sort(dim=1).values
        entries = generated.gather(1, columns).ravel().numpy(), columns.ravel().numpy()
        return scipy.sparse.csr_array((*entries, most * np.arange(len(generated) + 1)), shape=tuple(generated.shape))
