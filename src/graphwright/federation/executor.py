"""A study's trials, trained in federated rounds."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from graphwright.federation.messages import Train, TrainMany, Weights
from graphwright.federation.rounds import Course, JobState, Optimisation, Plan, Rounds
from graphwright.nn.architecture import Architecture
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.context import RunContext
from graphwright.search.executors import Executor
from graphwright.search.jobs import Job
from graphwright.search.trial import SiteTrial, Trial, TrialOutput
from graphwright.targets.metric_state import pooled

AT_ONCE = 16  # jobs that share an exchange with sites on other machines


def architectures_of(trial: Trial, sites: int) -> list[Architecture]:
    assert isinstance(trial.architecture, Architecture)
    return [site.architecture for site in trial.sites] or [trial.architecture] * sites


@dataclass
class _Running:
    job: Job
    course: Course
    replies: Any = None  # to its last requests
    seconds: float = 0.0


class FederatedExecutor(Executor):
    """Runs jobs side by side, with a round of each in every exchange. In one process that saves nothing.

    Args:
        name_of: Gives a trial's name in the messages, from which its seeds follow.
        start_of: Gives the weights that some architectures start from, with a seed.
    """

    def __init__(
        self,
        rounds: Rounds,
        context: RunContext,
        name_of: Callable[[Trial], str],
        start_of: Callable[[list[Architecture], int], Weights] | None = None,
        keep: Literal["best", "last"] = "best",
        optimisation: Optimisation | None = None,
    ) -> None:
        self._rounds, self._context, self._name_of, self._keep = rounds, context, name_of, keep
        self._start_of = start_of or rounds.fresh
        self._optimisation = optimisation or rounds.optimisation
        self._running: list[_Running] = []

    @property
    def capacity(self) -> int:
        return AT_ONCE if self._rounds.channel.apart else 1

    @property
    def running(self) -> list[Job]:
        return [x.job for x in self._running]

    def submit(self, job: Job) -> None:
        rounds, name = self._rounds, self._name_of(job.trial)
        architectures = architectures_of(job.trial, rounds.channel.sites)
        if job.state:
            state = JobState.restored(job.state)
        else:
            state = JobState(self._start_of(architectures, derive_seed(rounds.seed, name)))
        seconds = min(job.seconds, job.budget.seconds)
        context = self._context.lasting(seconds) if seconds < self._context.deadline.remaining else self._context
        plan = Plan(name, architectures, job.trial.training, self._optimisation, self._keep)
        self._running.append(_Running(job, rounds.course(plan, state, context, job.budget.steps)))

    def collect(self) -> list[TrialOutput]:
        """Run one round of every job, and return those that have ended."""
        began, jobs = time.monotonic(), self._running
        outputs, requests, self._running = [], [], []
        for running in jobs:
            try:
                requests.append(running.course.send(running.replies))
                self._running.append(running)
            except StopIteration as end:
                outputs.append(self._output(running, end.value))
        for running, replies in zip(self._running, self._exchange(requests), strict=True):
            running.replies = replies
            running.seconds += (time.monotonic() - began) / len(self._running)
        return outputs

    def _exchange(self, requests: list[list[Train]]) -> list[Any]:
        """Send each job's requests, and return each job's replies."""
        channel = self._rounds.channel
        if len(requests) < 2:
            return [*map(channel.exchange, requests)]
        sites = channel.exchange([*map(TrainMany, zip(*requests, strict=True))])
        return [[site.rounds[k] for site in sites] for k in range(len(requests))]

    def _output(self, running: _Running, state: JobState) -> TrialOutput:
        job, best, history = running.job, state.best, state.history
        local_steps, scorer = self._optimisation.steps, self._rounds.scorer
        trial = replace(
            job.trial,
            status=state.status,
            epochs=history.epochs * local_steps,
            seconds=round(job.trial.seconds + running.seconds, 3),
        )
        if best is None or state.status == "too large":
            return TrialOutput(trial)
        is_paused = job.may_pause and state.status in ("paused", "cut short")
        architectures = architectures_of(trial, len(best.states))
        trial = replace(
            trial,
            validation_score=best.validation_score,
            scores=scorer.feedback(pooled(best.states)),
            best_epoch=best.round * local_steps,
            inverse_temperature=best.inverse_temperature,
            forecasts=(*trial.forecasts, history.forecast if is_paused else history.lowest_loss()),
            sites=tuple(
                SiteTrial(architecture, scorer.signed_score(own), scorer.feedback(own) if own.nodes else None)
                for architecture, own in zip(architectures, best.states, strict=True)
            ),
        )
        return TrialOutput(trial, (best.weights,), state=state.stored() if is_paused else None)
