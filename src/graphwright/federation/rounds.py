"""Federated training of one candidate: each site trains its own path through the supernet."""

import math
from collections.abc import Generator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import torch

from graphwright.base.records import from_json, record, to_plain
from graphwright.federation.aggregation import CentralOptimiser, average
from graphwright.federation.channel import Channel
from graphwright.federation.messages import Description, Train, Trained, Weights
from graphwright.federation.settings import FederationSettings
from graphwright.nn.architecture import Architecture
from graphwright.nn.network import Network
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.checkpoint import optimiser_state, restore_optimiser
from graphwright.runtime.context import RunContext
from graphwright.targets.metric_state import MetricState, pooled
from graphwright.targets.metrics import ValidationScore
from graphwright.targets.pooling import PooledScorer, pooled_calibration
from graphwright.training.config import TrainConfig
from graphwright.training.loop import LEAST_GAIN, History
from graphwright.training.networks import share_of_the_latest


@record
class Federated:
    """A candidate's weights after some round, with their scores on validation."""

    weights: Weights  # of all the sites' paths
    round: int
    validation_score: ValidationScore | None = None  # pooled
    states: tuple[MetricState, ...] = ()  # each site's
    inverse_temperature: float = 1.0  # that calibrates it on the pooled validation nodes


class Optimisation(NamedTuple):
    """Who takes the steps. The coordinator takes one a round on the sites' mean gradient, as long as all of those."""

    steps: int  # in a round
    at_coordinator: bool


# What training on all sites' rows in one place would do.
POOLED = Optimisation(1, True)


@dataclass(frozen=True)
class Plan:
    """What is trained in a job. The ``training`` counts steps where it speaks of epochs.

    Attributes:
        keep: The best round on validation, or the last. ``refit`` trains on every label, and keeps the last.
    """

    job: str
    architectures: Sequence[Architecture]  # one for each site
    training: TrainConfig
    optimisation: Optimisation
    keep: Literal["best", "last", "refit"] = "best"


@dataclass
class JobState:
    """How far a job has come. The history counts rounds."""

    weights: Weights  # the latest
    history: History = field(default_factory=History)
    best: Federated | None = None
    optimiser: list[Any] | None = None  # the coordinator's, if it takes the steps
    mean: Weights | None = None  # of the weights so far, under ``averaged_adam``; it is what gets validated
    status: str = "paused"

    def stored(self) -> dict[str, Any]:
        best = self.best and to_plain(self.best)
        history = asdict(self.history)
        return {
            "weights": self.weights,
            "history": history,
            "best": best,
            "optimiser": self.optimiser,
            "mean": self.mean,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        history = History(**saved["history"] | {"curve": list(saved["history"]["curve"])})
        best = saved["best"] and from_json(Federated, saved["best"], "the checkpoint's")
        return cls(saved["weights"], history, best, saved["optimiser"], saved["mean"])


Course = Generator[list[Train], list[Trained], JobState]  # yields a round's requests, and is sent the replies


def _personal(name: str, site: int) -> str:
    return f"{site}/{name}"


class Rounds:
    """Federated training: sends weights to the sites, aggregates their answers, and validates."""

    def __init__(
        self,
        channel: Channel,
        settings: FederationSettings,
        sites: Sequence[Description],
        n_features: int,
        scorer: PooledScorer[Any],
        seed: int,
    ) -> None:
        self.channel, self.settings, self.scorer, self.seed = channel, settings, scorer, seed
        self.n_features, self.n_outputs = n_features, scorer.target.width
        self.sizes, self.training_sizes = [site.size for site in sites], [site.training_nodes for site in sites]
        self.optimisation = Optimisation(settings.local_steps, settings.optimiser_at == "coordinator")
        self._paths: dict[Architecture, list[str]] = {}

    def path(self, architecture: Architecture) -> list[str]:
        """Return the names of the tensors that an architecture uses (PFGNAS, Eq. 6)."""
        if architecture not in self._paths:
            self._paths[architecture] = [*Network(architecture, 1, self.n_outputs).state_dict()]
        return self._paths[architecture]

    def fresh(self, architectures: Sequence[Architecture], seed: int, personal: Sequence[str] = ()) -> Weights:
        """Return untrained weights for these paths. Each site has its own copy of the ``personal`` tensors."""
        networks = (Network(architecture, self.n_features, self.n_outputs, seed) for architecture in set(architectures))
        weights = {name: x for network in networks for name, x in network.state_dict().items()}
        for name in personal:
            shared = weights.pop(name)
            weights |= {_personal(name, site): shared for site in range(len(architectures))}
        return dict(sorted(weights.items()))

    def personal(self, architecture: Architecture, weights: Weights) -> list[str]:
        """Return the names of the tensors of which each site has its own copy."""
        return [name for name in self.path(architecture) if name not in weights]

    def weights_at(self, site: int, architecture: Architecture, weights: Weights) -> Weights:
        """Return one site's path. One that has no labels to train its personal tensors takes the others' mean."""
        path, sizes = {}, self.training_sizes
        for name in self.path(architecture):
            if name in weights or sizes[site]:
                path[name] = weights[_key(name, site, weights)]
            else:
                path[name] = torch.stack([n * weights[_personal(name, k)] for k, n in enumerate(sizes)]).sum(0) / sum(
                    sizes
                )
        return path

    def validation_score(self, states: Sequence[MetricState]) -> ValidationScore:
        return self.scorer.validation_score(pooled(states))

    def _requests(
        self, plan: Plan, number: int, weights: Sequence[Weights], steps: int, validate: bool, **rest: Any
    ) -> list[Train]:
        seeds = [derive_seed(self.seed, plan.job, site) for site in range(len(weights))]
        return [
            Train(plan.job, number, architecture, plan.training, own, steps, seed, validate, **rest)
            for architecture, own, seed in zip(plan.architectures, weights, seeds, strict=True)
        ]

    def exchange(
        self, job: str, number: int, architectures: Sequence[Architecture], weights: Sequence[Weights], **rest: Any
    ) -> list[Trained]:
        """Have the sites take a round's local steps, for a caller that aggregates in its own way."""
        plan, steps = Plan(job, architectures, self.settings.training, self.optimisation), self.settings.local_steps
        return self.channel.exchange(self._requests(plan, number, weights, steps, False, starts=number == 0, **rest))

    def train(self, plan: Plan, start: Weights, context: RunContext) -> JobState:
        """Run one job to its end."""
        course = self.course(plan, JobState(start), context)
        replies: Any = None
        try:
            while True:
                replies = self.channel.exchange(course.send(replies))
        except StopIteration as end:
            return end.value

    def course(self, plan: Plan, state: JobState, context: RunContext, pause_at: float = math.inf) -> Course:
        """Run rounds until patience, rounds or time run out, or the steps reach ``pause_at``, but at least one."""
        local_steps, checkpoint = plan.optimisation.steps, context.checkpoint
        training, first = plan.training, state.history.epochs
        rounds, patience = (-(-steps // local_steps) for steps in (training.epochs, training.patience))
        validate_every = max(1, training.validate_every // local_steps) if plan.keep == "best" else math.inf
        running = f"running {derive_seed(plan.job, tuple(plan.architectures), first)}"
        if saved := checkpoint.get(running):
            state = JobState.restored(saved)
        history, central = state.history, self._central(plan, state)
        resumed_at = history.epochs
        mode = {"kind": "gradient" if central else "network", "every_label": plan.keep == "refit"}

        def training_round(number: int, validate: bool) -> list[Train]:
            paths = self._paths_of(plan, state.weights)
            return self._requests(plan, number, paths, local_steps, validate, starts=number == first, **mode)

        while True:
            number = history.epochs
            # Without the sites' optimisers, a job can be resumed exactly only from the start of its spell.
            if number > resumed_at and checkpoint.due and not self.channel.apart:
                state.optimiser = optimiser_state(central.optimiser) if central else None
                checkpoint.put(running, state.stored())
            status = _status(number, rounds, pause_at / local_steps, context) if number > first else None
            if status and plan.keep == "refit":
                state.best = Federated(state.mean or state.weights, number)
                break
            validate = bool(status) or (number > first and number % validate_every == 0)
            # Weights are scored when they arrive for the next round, which saves an exchange. A mean needs its own.
            is_apart = validate and (bool(status) or state.mean is not None)
            if is_apart:
                replies = yield self._requests(
                    plan, number, self._paths_of(plan, state.mean or state.weights), 0, True, **mode
                )
            else:
                replies = yield training_round(number, validate)
            if any(reply.too_large for reply in replies):
                status = "too large"
            elif validate:
                self._judge(replies, state, training.keep == "loss")
                if plan.keep == "best" and number - history.improved_at >= patience:
                    status = "done"
            if status:
                break
            if is_apart:
                replies = yield training_round(number, False)
            self._aggregate(plan, state, replies, central)
            if not all(x.sum().isfinite() for x in state.weights.values()):
                status = "diverged"
                break
        checkpoint.drop(running)
        return replace(state, status=status, optimiser=optimiser_state(central.optimiser) if central else None)

    def _central(self, plan: Plan, state: JobState) -> CentralOptimiser | None:
        if not plan.optimisation.at_coordinator:
            return None
        central = CentralOptimiser(state.weights, plan.training, plan.optimisation.steps)
        if state.optimiser:
            restore_optimiser(central.optimiser, state.optimiser)
        return central

    def _paths_of(self, plan: Plan, weights: Weights) -> list[Weights]:
        return [self.weights_at(site, architecture, weights) for site, architecture in enumerate(plan.architectures)]

    def _aggregate(
        self, plan: Plan, state: JobState, replies: Sequence[Trained], central: CentralOptimiser | None
    ) -> None:
        """End a round."""
        before, rule = state.weights, self.settings.aggregation
        updates = [{_key(name, k, before): x for name, x in reply.weights.items()} for k, reply in enumerate(replies)]
        if central:
            state.weights = central.step(updates, self.training_sizes, rule)
        else:
            state.weights = average(before, updates, self.sizes, rule)
        state.history.epochs += 1
        if plan.training.optimiser == "averaged_adam":
            share, mean = share_of_the_latest(state.history.epochs), state.mean or before
            state.mean = {name: mean[name].lerp(x, share) for name, x in state.weights.items()}

    def _judge(self, replies: Sequence[Trained], state: JobState, by_loss: bool) -> None:
        """Keep the weights if they are the best so far. ``by_loss`` means the calibrated one."""
        history = state.history
        states = tuple(reply.validation for reply in replies if reply.validation is not None)
        score = self.validation_score(states)
        inverse_temperature, calibrated_loss = pooled_calibration(states, [reply.losses for reply in replies])
        if by_loss and calibrated_loss is not None:
            score = score._replace(negative_loss=-calibrated_loss)
        scored = Federated(state.mean or state.weights, history.epochs, score, states, inverse_temperature)
        if state.best is None or self._beats(scored, state.best, by_loss):
            state.best, history.improved_at = scored, history.epochs
        if score.loss < history.lowest_loss():
            history.curve.append((history.epochs, score.loss))
            history.improved_at = history.epochs

    def _beats(self, new: Federated, old: Federated, by_loss: bool) -> bool:
        """Compare on the sites that scored both, so that neither gains by a site's absence."""
        assert new.validation_score and old.validation_score
        scores = [new.validation_score, old.validation_score]
        if [state.nodes for state in new.states] != [state.nodes for state in old.states]:
            common = [k for k, state in enumerate(new.states) if state.nodes and old.states[k].nodes]
            scores = [self.validation_score([x.states[k] for k in common] or x.states) for x in (new, old)]
        return scores[0].loss < scores[1].loss * (1 - LEAST_GAIN) if by_loss else scores[0] > scores[1]


def _key(name: str, site: int, weights: Weights) -> str:
    """Return the name under which the coordinator holds a site's tensor."""
    return name if name in weights else _personal(name, site)


def _status(number: int, rounds: int, pause_at: float, context: RunContext) -> str | None:
    """Say why no round follows this one, if none does."""
    if number >= rounds:
        return "done"
    if context.deadline.expired:
        return "cut short"
    return "paused" if number >= pause_at else None
