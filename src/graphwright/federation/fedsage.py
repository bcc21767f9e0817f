"""FedSage+ (Zhang et al. 2021): GraphSAGE by FedAvg, on graphs that are mended with generated neighbours.

What is generated for a site's nodes is compared with other sites' rows, so it runs in one process only.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from graphwright.federation.aggregation import CentralOptimiser, average
from graphwright.federation.messages import Weights
from graphwright.federation.neighbour_generator import Mender
from graphwright.federation.settings import FederationSettings
from graphwright.graph.examples import Examples
from graphwright.nn.architecture import Architecture
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.checkpoint import weights_of
from graphwright.runtime.context import RunContext
from graphwright.search.fixed import fixed_architecture
from graphwright.targets.metric_state import pooled
from graphwright.targets.metrics import ValidationScore
from graphwright.targets.pooling import PooledScorer
from graphwright.training.networks import step
from graphwright.training.passes import outputs_of, training_loss
from graphwright.training.task import Task

HIDDEN_SHARES = (0.15, 0.5)  # of a site's nodes; more hiding makes for more generated neighbours
_STEPS_PER_ROUND = 2  # of a generator, for each round that FedAvg may take
_STEP = "baseline: FedSage+"


class _Outcome(NamedTuple):
    validation_score: ValidationScore
    predictions: list[np.ndarray]


def fedsage(
    tasks: Sequence[Task], settings: FederationSettings, scorer: PooledScorer[Any], seed: int, context: RunContext
) -> list[np.ndarray]:
    """Return the predictions for each site's own nodes.

    The share of hidden nodes and the round are those of the best pooled validation score.
    """
    architecture = replace(fixed_architecture("sage", settings), tables=0)  # a generated neighbour has no aggregates
    sizes = [task.inputs.n_nodes for task in tasks]
    # Only real rows are scaled. A generated one is short where the generator is unsure, and should count for less.
    tasks = [replace(x, inputs=x.inputs.with_features(x.inputs.matrix(architecture.scaling))) for x in tasks]
    architecture = replace(architecture, scaling="as-given")
    outcomes: list[_Outcome] = []
    shortened = False
    for k, hidden_share in enumerate(HIDDEN_SHARES):
        if outcomes and context.deadline.expired:
            shortened = True
            break
        share = context.share(1 / (len(HIDDEN_SHARES) - k))
        mending = _part(share.share(0.5), context, 2 * k)
        mended = mend(tasks, architecture, hidden_share, _STEPS_PER_ROUND * settings.rounds, seed, mending)
        shortened |= mending.deadline.expired
        fedavg = _FedAvg(mended, sizes, architecture, settings, seed)
        outcomes.append(fedavg.run(scorer, _part(share, context, 2 * k + 1)))
        del mended, fedavg  # or two sets of mended graphs would be held at once
        shortened |= share.deadline.expired
    if shortened:
        context.shortened("the rounds of the baseline FedSage+")
    context.report(_STEP, 1.0)
    return max(outcomes, key=lambda outcome: outcome.validation_score).predictions


def _part(share: RunContext, whole: RunContext, number: int) -> RunContext:
    """Return a context whose progress counts as one part of the whole's."""
    return replace(share, progress=lambda name, done: whole.report_part(name, number, 2 * len(HIDDEN_SHARES), done))


def mend(
    tasks: Sequence[Task], architecture: Architecture, hidden_share: float, steps: int, seed: int, context: RunContext
) -> list[Task]:
    """Train each site's own generator, with the other sites' losses, and return the tasks on the mended graphs."""
    if context.deadline.expired:
        return list(tasks)
    menders = [
        Mender(task, architecture, hidden_share, derive_seed(seed, "fedsage", site)) for site, task in enumerate(tasks)
    ]
    for number in range(steps):
        if context.deadline.expired:
            break
        for mender in menders:
            mender.step([other.features for other in menders if other is not mender])
        context.report(_STEP, (number + 1) / steps)
    return [mender.mended() for mender in menders]


class _FedAvg:
    """Federated averaging on the terms of the other baselines. ``sizes`` count the sites' own nodes."""

    def __init__(
        self,
        tasks: Sequence[Task],
        sizes: Sequence[int],
        architecture: Architecture,
        settings: FederationSettings,
        seed: int,
    ) -> None:
        self._tasks, self._sizes, self._settings = tasks, sizes, settings
        self._networks = [task.network(architecture, seed) for task in tasks]
        for site, network in enumerate(self._networks):
            network.noise.random.seed(derive_seed(seed, "fedsage dropout", site))
        self._optimisers = [settings.training.build(network.parameters()) for network in self._networks]
        self._weights = {name: x.cpu() for name, x in weights_of(self._networks[0]).items()}
        self._central = None
        if settings.optimiser_at == "coordinator":
            self._central = CentralOptimiser(self._weights, settings.training, settings.local_steps)

    def run(self, scorer: PooledScorer[Any], context: RunContext) -> _Outcome:
        """Run the rounds, or as many as the time allows but at least one, and keep the best on validation."""
        settings, kept = self._settings, self._weights
        best, lowest_loss, improved = ValidationScore.diverged(scorer.metric), math.inf, 0
        for number in range(settings.rounds):
            self._round()
            if not all(x.isfinite().all() for x in self._weights.values()):
                break
            score = self._validate(scorer)
            if score >= best:
                best, kept, improved = score, self._weights, number
            if score.loss < lowest_loss:
                lowest_loss, improved = score.loss, number
            context.report(_STEP, (number + 1) / settings.rounds)
            if context.deadline.expired or number - improved >= settings.patience:
                break
        self._share(kept)
        return _Outcome(best, [self._predict(site, np.arange(size)) for site, size in enumerate(self._sizes)])

    def _share(self, weights: Weights) -> None:
        self._weights = weights
        for network in self._networks:
            network.load_state_dict(weights)

    def _round(self) -> None:
        updates, rule = [self._update(site) for site in range(len(self._tasks))], self._settings.aggregation
        if self._central:
            self._share(self._central.step(updates, [len(task.train) for task in self._tasks], rule))
        else:
            self._share(average(self._weights, updates, self._sizes, rule))

    def _update(self, site: int) -> Weights:
        """Return a site's weights after its local steps, or its gradient for the coordinator's optimiser."""
        network, task = self._networks[site], self._tasks[site]
        if not len(task.train):
            return {}
        parameters = dict(network.named_parameters())
        if self._central:
            gradients = torch.autograd.grad(training_loss(network.train(), task, task.train), [*parameters.values()])
            return {name: x.cpu() for name, x in zip(parameters, gradients, strict=True)}
        for _ in range(self._settings.local_steps):
            step(network, self._optimisers[site], task, task.train)
        return {name: x.detach().cpu() for name, x in parameters.items()}

    def _predict(self, site: int, nodes: np.ndarray) -> np.ndarray:
        task = self._tasks[site]
        return task.target.link(outputs_of(self._networks[site], task, Examples(nodes, nodes))).numpy(force=True)

    def _validate(self, scorer: PooledScorer[Any]) -> ValidationScore:
        states = [
            scorer.state(scorer.target, task.validation.y, self._predict(site, task.validation.nodes))
            for site, task in enumerate(self._tasks)
            if len(task.validation)
        ]
        return scorer.validation_score(pooled(states or [scorer.blank]))
