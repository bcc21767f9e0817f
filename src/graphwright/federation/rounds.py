"""Federated averaging of one candidate: each site trains its own path through the supernet."""

import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from graphwright.base.records import from_json, record, stored_as, to_plain
from graphwright.federation.aggregation import CentralOptimiser, average
from graphwright.federation.channel import Channel
from graphwright.federation.messages import Description, Part, Train, Trained, TrainMany, Weights
from graphwright.federation.settings import FederationSettings
from graphwright.nn.architecture import Architecture
from graphwright.nn.network import Network
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.checkpoint import optimiser_state, restore_optimiser
from graphwright.runtime.context import RunContext
from graphwright.targets.metric_state import MetricState
from graphwright.targets.metrics import ValidationScore
from graphwright.targets.pooling import PooledScorer


@record
class Federated:
    """A candidate after training."""

    architectures: tuple[Architecture, ...]  # one for each site
    weights: Weights  # of all their paths
    round: int  # after which these weights stood
    validation_score: Annotated[ValidationScore | None, stored_as("standing")]  # on the pooled validation nodes
    states: Annotated[tuple[MetricState, ...], stored_as("tallies")]  # each site's, on validation


Keeping = Literal["best", "last", "refit"]
Course = Generator[list[Train], list[Trained], Federated | None]  # yields a round's requests, and is sent the replies


class Rounds:
    """Federated training: sends weights to the sites, aggregates their answers, and validates."""

    def __init__(
        self,
        channel: Channel,
        settings: FederationSettings,
        sites: Sequence[Description],
        n_features: int,
        scorer: PooledScorer,
        seed: int,
    ) -> None:
        self.channel, self.settings, self.scorer, self.seed = channel, settings, scorer, seed
        self.n_features, self.n_outputs = n_features, scorer.target.width
        self.sizes, self.training_sizes = [site.nodes for site in sites], [site.training_nodes for site in sites]
        self._paths: dict[Architecture, list[str]] = {}

    def path(self, architecture: Architecture) -> list[str]:
        """Return the names of the tensors that an architecture uses (PFGNAS, Eq. 6)."""
        if architecture not in self._paths:
            self._paths[architecture] = [*Network(architecture, 1, self.n_outputs).state_dict()]
        return self._paths[architecture]

    def fresh(self, architectures: Sequence[Architecture], seed: int) -> Weights:
        """Return untrained weights for these paths."""
        networks = (Network(architecture, self.n_features, self.n_outputs, seed) for architecture in set(architectures))
        return dict(sorted({name: x for network in networks for name, x in network.state_dict().items()}.items()))

    def part(self, trained: Federated, site: int) -> Part:
        architecture = trained.architectures[site]
        return Part(architecture, {name: trained.weights[name] for name in self.path(architecture)})

    def validation_score(self, states: Sequence[MetricState]) -> ValidationScore:
        return self.scorer.validation_score(MetricState.pooled(states))

    def validation_scores(self, rivals: Sequence[Sequence[MetricState]]) -> list[ValidationScore]:
        """Return each rival's score on the sites that scored them all, so that none gains by a site's absence."""
        common = [k for k, states in enumerate(zip(*rivals, strict=True)) if all(state.nodes for state in states)]
        return [self.validation_score([states[k] for k in common] or states) for states in rivals]

    def _requests(
        self,
        job: str,
        number: int,
        architectures: Sequence[Architecture],
        weights: Sequence[Weights],
        steps: int,
        validate: bool,
        **rest: Any,
    ) -> list[Train]:
        training = self.settings.training
        return [
            Train(job, number, architecture, training, own, steps, derive_seed(self.seed, job, site), validate, **rest)
            for site, (architecture, own) in enumerate(zip(architectures, weights, strict=True))
        ]

    def exchange(
        self,
        job: str,
        number: int,
        architectures: Sequence[Architecture],
        weights: Sequence[Weights],
        steps: int,
        validate: bool,
        **rest: Any,
    ) -> list[Trained]:
        return self.channel.exchange(self._requests(job, number, architectures, weights, steps, validate, **rest))

    def train(
        self,
        job: str,
        architectures: Sequence[Architecture],
        rounds: int,
        context: RunContext,
        keep: Keeping,
    ) -> Federated | None:
        return dict(self.together({job: self.course(job, architectures, rounds, context, keep)}))[job]

    def together(self, courses: Mapping[str, Course]) -> Iterator[tuple[str, Federated | None]]:
        """Run jobs side by side, with a round of each in every exchange, and yield each as it ends."""
        replies: dict[str, Any] = dict.fromkeys(courses)
        while True:
            requests = {}
            for job, answers in replies.items():
                try:
                    requests[job] = courses[job].send(answers)
                except StopIteration as end:
                    yield job, end.value
            if not requests:
                return
            if len(requests) == 1:
                replies = {job: self.channel.exchange(each) for job, each in requests.items()}
            else:
                sites = self.channel.exchange([*map(TrainMany, zip(*requests.values(), strict=True))])
                replies = {job: [site.rounds[k] for site in sites] for k, job in enumerate(requests)}

    def course(
        self,
        job: str,
        architectures: Sequence[Architecture],
        rounds: int,
        context: RunContext,
        keep: Keeping,
        start: Weights | None = None,
        on_round: Callable[[float], None] = lambda done: None,
    ) -> Course:
        """Run the rounds, or as many as the time allows but at least one. End in None if the weights diverge at once.

        Args:
            keep: The round of the best pooled validation score, or the last. ``refit`` trains on every label.
            start: The weights to start from, in place of new ones.
        """
        settings, checkpoint, central = self.settings, context.checkpoint, None
        running = f"running {derive_seed(job, architectures)}"
        saved = checkpoint.get(running)
        weights = saved["weights"] if saved else start or self.fresh(architectures, derive_seed(self.seed, job))
        if settings.optimiser_at == "coordinator":
            # One step stands for a round's local ones, so it is that much longer.
            rate = settings.learning_rate * settings.local_steps
            central = CentralOptimiser(weights, replace(settings.training, learning_rate=rate))
        best, lowest_loss, improved, first = None, math.inf, 0, 0
        if saved:
            best = saved["best"] and from_json(Federated, saved["best"], "the checkpoint's")
            lowest_loss, improved, first = saved["counters"]
            if central:
                restore_optimiser(central.optimiser, saved["optimiser"])

        mode = {"kind": "gradient" if central else "network", "every_label": keep == "refit"}
        for number in range(first, rounds + 1):
            # Without the sites' optimisers, a job can be resumed exactly only from its start.
            if number > first and checkpoint.due and not self.channel.apart:
                state = {
                    "weights": weights,
                    "best": best and to_plain(best),
                    "counters": [lowest_loss, improved, number],
                }
                checkpoint.put(running, state | {"optimiser": central and optimiser_state(central.optimiser)})
            last = number == rounds or (number > 0 and context.deadline.expired)
            if last and keep == "refit":
                best = Federated(tuple(architectures), weights, number, None, ())
                break
            # A round's weights are scored when they arrive for the next, which saves an exchange.
            validate = last or (keep == "best" and number > 0)
            paths = [{name: weights[name] for name in self.path(architecture)} for architecture in architectures]
            steps = 0 if last else settings.local_steps
            replies = yield self._requests(job, number, architectures, paths, steps, validate, **mode)
            if validate:
                states = tuple(reply.validation for reply in replies if reply.validation is not None)
                validation_score = self.validation_score(states)
                if best is None or self._beats(states, validation_score, best):
                    best, improved = Federated(tuple(architectures), weights, number, validation_score, states), number
                if validation_score.loss < lowest_loss:
                    lowest_loss, improved = validation_score.loss, number
            if last or (keep == "best" and number - improved >= settings.patience):
                break
            updates = [reply.weights for reply in replies]
            if central:
                weights = central.step(updates, self.training_sizes, settings.aggregation)
            else:
                weights = average(weights, updates, self.sizes, settings.aggregation)
            if not all(x.sum().isfinite() for x in weights.values()):
                break
            on_round((number + 1) / rounds)
        checkpoint.drop(running)
        return best

    def _beats(self, states: Sequence[MetricState], validation_score: ValidationScore, best: Federated) -> bool:
        assert best.validation_score is not None
        if all(new.nodes == old.nodes for new, old in zip(states, best.states, strict=True)):
            return validation_score > best.validation_score
        new, old = self.validation_scores([states, best.states])
        return new > old
