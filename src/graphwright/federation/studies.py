"""What a federation's studies have in common: how one is run, and how trials are ranked and shown."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from graphwright.federation.executor import FederatedExecutor
from graphwright.federation.rounds import Optimisation, Rounds
from graphwright.runtime.context import RunContext
from graphwright.search.samplers import Sampler
from graphwright.search.schedulers import Scheduler
from graphwright.search.study import Study
from graphwright.search.trial import RUNNING, Trial, TrialOutput

_LAG = 8
_STORED_AS = {"micro_auc": "auc"}


class Finalist(NamedTuple):
    """A trained candidate that may take part in the result."""

    name: str
    output: TrialOutput
    architectures: Sequence[str]  # each site's, in words
    optimisation: Optimisation | None = None  # if it is not the federation's usual one

    @property
    def trial(self) -> Trial:
        return self.output.trial


def run_study(
    rounds: Rounds,
    sampler: Sampler,
    count: int,
    context: RunContext,
    name_of: Callable[[Trial], str],
    most_kept: int,
    scheduler: Scheduler | None = None,
    is_needed: bool = False,
    lag: int = _LAG,
    **of_executor: Any,
) -> Study:
    """Run up to ``count`` trials in the context's own section of the checkpoint.

    Args:
        is_needed: Whether to train one even if the time is up.
    """
    study = Study(FederatedExecutor(rounds, context, name_of, **of_executor), rounds.seed, context, most_kept, lag)
    if not context.checkpoint.get("finished") and (is_needed or not context.deadline.expired):
        study.run(sampler, count, context, scheduler or Scheduler())
        context.checkpoint.put("finished", True)
    return study


def ended(study: Study) -> list[Trial]:
    return [trial for trial in study.trials if trial.status != RUNNING]


def rank_among(trials: Iterable[Trial]) -> Callable[[Trial], tuple[int, float, float]]:
    """Return a key that sorts the best first. A trial that a site missed goes last: that may have raised its score."""
    present = {k for trial in trials for k, site in enumerate(trial.sites) if site.scores}

    def rank(trial: Trial) -> tuple[int, float, float]:
        assert trial.validation_score
        return sum(not trial.sites[k].scores for k in present), -trial.validation_score.score, trial.loss

    return rank


def entry_of(trial: Trial, architectures: Sequence[str], iteration: int | None = None) -> dict[str, Any]:
    """Return a candidate as ``search.json`` lists it."""
    entry: dict[str, Any] = {"iteration": iteration, "origin": trial.origin, "architectures": list(architectures)}
    entry |= {"seconds": trial.seconds, "status": trial.status, "score": None, "loss": None}
    if trial.validation_score and trial.scores:
        sites = [site.scores or {} for site in trial.sites]
        keys = {name: _STORED_AS.get(name, name) for name in trial.scores}
        entry |= {"score": trial.validation_score.score, "loss": trial.loss}
        entry |= {key: trial.scores[name] for name, key in keys.items()}
        entry |= {f"site_{key}": [scores.get(name) for scores in sites] for name, key in keys.items()}
    return entry
