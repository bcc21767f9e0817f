"""Federated averaging of one candidate: each site trains its own path through the supernet."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from graphwright.federation.aggregation import CentralOptimiser, average
from graphwright.federation.links import Links
from graphwright.federation.messages import Description, Part, Train, Trained, Weights
from graphwright.federation.settings import FederationSettings
from graphwright.federation.tally import Tally
from graphwright.nn.architecture import Architecture
from graphwright.nn.network import Network
from graphwright.nn.parameters import derive_seed
from graphwright.records import from_json, record, to_plain
from graphwright.training.checkpoint import optimiser_state, restore_optimiser
from graphwright.training.control import Control
from graphwright.training.metrics import Metric, positive_class
from graphwright.training.task import Standing


@record
class Federated:
    """A candidate after training."""

    architectures: tuple[Architecture, ...]  # one for each site
    weights: Weights  # of all their paths
    round: int  # after which these weights stood
    standing: Standing | None  # on the pooled validation nodes
    tallies: tuple[Tally, ...]  # each site's, on validation


class Rounds:
    def __init__(
        self,
        links: Links,
        settings: FederationSettings,
        sites: Sequence[Description],
        n_features: int,
        class_counts: np.ndarray,
        metric: Metric,
        seed: int,
    ) -> None:
        self.links, self.settings, self.metric, self.seed = links, settings, metric, seed
        self.n_features, self.n_classes, self.positive = n_features, len(class_counts), positive_class(class_counts)
        self.sizes, self.training_sizes = [site.nodes for site in sites], [site.training_nodes for site in sites]
        self._paths: dict[Architecture, list[str]] = {}

    def path(self, architecture: Architecture) -> list[str]:
        """Return the names of the tensors that an architecture uses (PFGNAS, Eq. 6)."""
        if architecture not in self._paths:
            self._paths[architecture] = [*Network(architecture, 1, self.n_classes).state_dict()]
        return self._paths[architecture]

    def fresh(self, architectures: Sequence[Architecture], seed: int) -> Weights:
        """Return untrained weights for these paths."""
        networks = (Network(architecture, self.n_features, self.n_classes, seed) for architecture in set(architectures))
        return dict(sorted({name: x for network in networks for name, x in network.state_dict().items()}.items()))

    def part(self, trained: Federated, site: int) -> Part:
        architecture = trained.architectures[site]
        return Part(architecture, {name: trained.weights[name] for name in self.path(architecture)})

    def standing(self, tallies: Sequence[Tally]) -> Standing:
        return Tally.pooled(tallies).standing(self.metric, self.positive)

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
        training = self.settings.training
        return self.links.exchange(
            [
                Train(
                    job, number, architecture, training, own, steps, derive_seed(self.seed, job, site), validate, **rest
                )
                for site, (architecture, own) in enumerate(zip(architectures, weights, strict=True))
            ]
        )

    def train(
        self,
        job: str,
        architectures: Sequence[Architecture],
        rounds: int,
        control: Control,
        keep: Literal["best", "last", "refit"],
        start: Weights | None = None,
        on_round: Callable[[float], None] = lambda done: None,
    ) -> Federated | None:
        """Run the rounds, or as many as the time allows but at least one. Return None if the weights diverge at once.

        Args:
            keep: The round of the best pooled validation score, or the last. ``refit`` trains on every label.
            start: The weights to start from, in place of new ones.
        """
        settings, checkpoint, central = self.settings, control.checkpoint, None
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
            if number > first and checkpoint.due:
                state = {
                    "weights": weights,
                    "best": best and to_plain(best),
                    "counters": [lowest_loss, improved, number],
                }
                checkpoint.put(running, state | {"optimiser": central and optimiser_state(central.optimiser)})
            last = number == rounds or (number > 0 and control.expired)
            if last and keep == "refit":
                best = Federated(tuple(architectures), weights, number, None, ())
                break
            # A round's weights are scored when they arrive for the next, which saves an exchange.
            validate = last or (keep == "best" and number > 0)
            paths = [{name: weights[name] for name in self.path(architecture)} for architecture in architectures]
            steps = 0 if last else settings.local_steps
            replies = self.exchange(job, number, architectures, paths, steps, validate, **mode)
            if validate:
                tallies = tuple(reply.validation for reply in replies if reply.validation is not None)
                standing = self.standing(tallies)
                if best is None or best.standing is None or standing > best.standing:
                    best, improved = Federated(tuple(architectures), weights, number, standing, tallies), number
                if -standing.negative_loss < lowest_loss:
                    lowest_loss, improved = -standing.negative_loss, number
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
