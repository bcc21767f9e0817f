"""The local stage: a site adapts the shared networks to itself, and keeps what helps on its validation nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from graphwright.models.members import EnsembleMember, network_with
from graphwright.runtime.checkpoint import Checkpoint
from graphwright.runtime.context import RunContext
from graphwright.targets.classes import Classes
from graphwright.targets.pooled_classes import prior_shift
from graphwright.targets.target import Target
from graphwright.training.loop import train
from graphwright.training.task import Task

_FLOORS = (0.1, 0.01, 0.001)  # the least odds left to a class that the site lacks, against the federation's
_SLOWER = 5  # than the federation's learning rate

Members = Sequence[EnsembleMember]


@dataclass(frozen=True)
class Adaptation:
    """What a site kept, so that it can do the same after a refit."""

    floor: float | None = None  # of the shift to its class mix; None for no shift
    epochs: tuple[int, ...] = ()  # of fine-tuning, for each network; empty for none


@dataclass(frozen=True)
class Adapter:
    """Adapts networks to a site's task.

    Attributes:
        target: Holds the federation's class mix.
        personal: Whether each network was trained with a bias for this site. Those gain nothing, and stay as they are.
    """

    task: Task
    target: Target
    personal: Sequence[bool]
    seed: int
    context: RunContext

    def choose(self, members: Members, epochs: int, merit: Callable[[Members], float]) -> tuple[Members, Adaptation]:
        """Try shifting to the site's class mix, then fine-tuning. A step is kept only if ``merit`` rises."""
        options = []
        # Calibration already shifts each label of a set, and a site's mean number may follow from its features.
        for floor in (None, *_FLOORS) if isinstance(self.target, Classes) else (None,):
            if self.context.deadline.expired:
                self.context.shortened("the local stage")
                break
            shifted = self.repeat(members, Adaptation(floor))
            options.append((merit(shifted), shifted, floor))
        if not options:
            return members, Adaptation()
        best, shifted, floor = max(options, key=lambda option: option[0])
        pairs = zip(shifted, self.personal, strict=True)
        tuned, kept = zip(*(self._tuned(member, 0 if personal else epochs) for member, personal in pairs), strict=True)
        return (tuned, Adaptation(floor, kept)) if any(kept) and merit(tuned) > best else (shifted, Adaptation(floor))

    def repeat(self, members: Members, adaptation: Adaptation) -> Members:
        each = zip(members, self.personal, adaptation.epochs or [0] * len(members), strict=True)
        return [
            member if personal else self._tuned(self._shifted(member, adaptation.floor), epochs)[0]
            for member, personal, epochs in each
        ]

    def _shifted(self, member: EnsembleMember, floor: float | None) -> EnsembleMember:
        """Move the classifier's bias by Bayes' rule, from the federation's class mix to the site's."""
        if floor is None:
            return member
        assert isinstance(self.target, Classes)
        shift = prior_shift(self.target, self.task.train, floor) / member.inverse_temperature
        weights = dict(member.predictor.state_dict())
        weights["classifier.bias"] = weights["classifier.bias"] + torch.tensor(shift).float()
        return _with_weights(member, weights)

    def _tuned(self, member: EnsembleMember, epochs: int) -> tuple[EnsembleMember, int]:
        """Return a copy after local training, and the epochs that it kept."""
        if not epochs or self.context.deadline.expired:
            return member, 0
        training = replace(member.training, epochs=epochs, learning_rate=member.training.learning_rate / _SLOWER)
        copy: Any = _with_weights(member, member.predictor.state_dict()).predictor
        context = replace(self.context, checkpoint=Checkpoint())
        outcome = train(copy.to(self.task.device), self.task, training, self.seed, context)
        return (_with_weights(member, outcome.weights), outcome.epoch) if outcome.weights else (member, 0)


def _with_weights(member: EnsembleMember, weights: Any) -> EnsembleMember:
    architecture: Any = member.predictor.architecture
    return member._replace(predictor=network_with(architecture, weights))
