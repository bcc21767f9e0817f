"""The coordinator's side of the two baselines that are more than a fixed network: FL+DARTS and FED-PUB."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F

from graphwright.federation.aggregation import average
from graphwright.federation.learners import darts_supernet
from graphwright.federation.rounds import Rounds
from graphwright.federation.space import architecture_of, layers_of, uniform_design
from graphwright.graph.store import GraphStore
from graphwright.nn.architecture import Architecture
from graphwright.nn.inputs import Inputs
from graphwright.nn.network import Network
from graphwright.runtime.context import RunContext
from graphwright.search.fixed import fixed_architecture

_INVERSE_TEMPERATURE = 3.0  # FED-PUB's τ for sites that share no nodes
_BLOCKS, _BLOCK_SIZE, _BLOCK_DENSITY = 5, 100, 0.1


def darts(rounds: Rounds, context: RunContext) -> Architecture:
    """Average a supernet and its α over the sites, and return the strongest operator of each layer."""
    settings, sites = rounds.settings, rounds.channel.sites
    options = {layer.operator: name for name, layer in layers_of(settings).items()}
    template = architecture_of(uniform_design("gcn", settings), settings)
    supernet = darts_supernet(template, tuple(options), rounds.n_features, rounds.n_outputs, rounds.seed)
    weights = dict(supernet.state_dict())
    for number in range(settings.rounds):
        if context.deadline.expired:
            context.shortened("the search of the baseline FL+DARTS")
            break
        replies = rounds.exchange(
            "darts", number, [template] * sites, [weights] * sites, kind="darts", operators=tuple(options)
        )
        weights = average(weights, [reply.weights for reply in replies], rounds.sizes, "users")
        context.report("baseline: FL+DARTS", (number + 1) / settings.rounds / 2)
    supernet.load_state_dict(weights)
    chosen = [options[next(iter(supernet.strengths(f"layer_{k}")))] for k in range(1, settings.layers + 1)]
    return architecture_of(("relu", *chosen, "relu", "relu"), settings)


def _probe(n_features: int, n_aggregates: int, seed: int) -> Inputs:
    """Return a random graph of a few communities, with random features. It is no site's data."""
    random, n_nodes = np.random.default_rng(seed), _BLOCKS * _BLOCK_SIZE
    block, first, second = np.nonzero(np.triu(random.random((_BLOCKS, _BLOCK_SIZE, _BLOCK_SIZE)) < _BLOCK_DENSITY, 1))
    edges = np.stack([first, second]) + block * _BLOCK_SIZE
    features, aggregates = (random.standard_normal((n_nodes, k), np.float32) for k in (n_features, n_aggregates))
    store = GraphStore.plain(features, edges, np.arange(n_nodes).astype(str))
    return Inputs(replace(store, aggregates=aggregates))


def fedpub(rounds: Rounds, context: RunContext) -> None:
    """Run FED-PUB (Baek et al. 2023). Each site ends with a model named ``fedpub``.

    A site gets its own mean of all sites' weights, in which those that act like its own on a random graph count most.
    """
    settings, sites = rounds.settings, rounds.channel.sites
    architecture = fixed_architecture("gcn", settings)
    probe = _probe(rounds.n_features, architecture.tables, rounds.seed)
    reader = Network(architecture, rounds.n_features, rounds.n_outputs).eval()
    weights = [rounds.fresh([architecture], rounds.seed)] * sites
    for number in range(settings.rounds):
        if number and context.deadline.expired:
            context.shortened("the rounds of the baseline FED-PUB")
            break
        replies = rounds.exchange("fedpub", number, [architecture] * sites, weights, kind="fedpub")
        updates = [reply.weights for reply in replies]
        embeddings = []
        for update, before in zip(updates, weights, strict=True):
            reader.load_state_dict(update or before)
            with torch.no_grad():
                embeddings.append(reader.embeddings(probe).mean(0))
        directions = F.normalize(torch.stack(embeddings), dim=1)
        shares = (_INVERSE_TEMPERATURE * directions @ directions.T).softmax(1).tolist()
        weights = [average(before, updates, share, "users") for before, share in zip(weights, shares, strict=True)]
        context.report("baseline: FED-PUB", (number + 1) / settings.rounds)
