"""The course of the default search: keep every worker busy until the time is up, then choose the ensembles."""

import math
from collections.abc import Callable, Sequence

from graphwright.base.wording import counted
from graphwright.features.encoding import Encoder
from graphwright.nn.architecture import Architecture
from graphwright.runtime.context import RunContext
from graphwright.search.auto.ensemble import greedy_ensemble
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.auto.planner import Planner
from graphwright.search.auto.pool import Pool
from graphwright.search.executors import Executor
from graphwright.search.jobs import FAILED, Job, TrialOutput
from graphwright.search.result import Mixture, SearchResult
from graphwright.search.settings import AutoSettings
from graphwright.targets.selection_loss import MetricLoss
from graphwright.training.task import Task

_MOST_MEMBERS, _MOST_FALLBACK_MEMBERS = 24, 6
_LAG = 8  # without a time limit, trial n learns only from those up to n - 8, so that timing decides nothing
_MOST_TRIALS = 2000
_FAIR_TRY = 3  # trials that read the graph


def default_time_limit(n_nodes: int, n_edges: int) -> float:
    """Return seconds that grow with the root of the graph's size: 20 for hundreds of nodes, and 1,800 at most."""
    return float(min(1800, max(20, round(math.sqrt(n_nodes + n_edges / 10), -1))))


def _run_trials(pool: Pool, planner: Planner, executor: Executor, most: int, context: RunContext) -> None:
    timed = context.deadline.is_limited
    early: dict[int, TrialOutput] = {}  # finished before a trial of a lower number
    number = 1 + max((trial.number for trial in pool.trials), default=-1)
    gaps = number - len(pool.trials)  # the numbers of trials that were running when a timed search was killed

    def next_job() -> Job | None:
        count = number - gaps
        visible = len(pool.trials) if timed else max(0, count - _LAG + 1)
        is_over = context.deadline.expired or count >= most
        if visible > len(pool.trials) or (is_over and (pool.kept or executor.running)):
            return None
        if is_over:  # every run ends with a model
            return planner.next(number, [], set(), 0.0) if len(pool.trials) < 2 else None
        begun = {trial.origin for trial in (*pool.trials, *(output.trial for output in early.values()))}
        begun |= {job.origin for job in executor.running}
        job = planner.next(number, pool.trials[:visible], begun, context.deadline.remaining)
        if job is None and not timed and not executor.running:  # the portfolio was shorter than the lag
            return planner.next(number, pool.trials, begun, context.deadline.remaining)
        return job

    while True:
        while executor.idle and (job := next_job()):
            executor.submit(job)
            number += 1
        if not executor.running:
            return
        if pool.kept:
            executor.abandon_if_late(context)
        early |= {output.trial.number: output for output in executor.collect()}
        for key in sorted(early):
            if timed or context.deadline.expired or key - gaps == len(pool.trials):
                pool.add(early.pop(key))
        if context.checkpoint.due:
            context.checkpoint.write()
        context.report("search", len(pool.trials) / most)


def _affordable(choose: Callable[[int], Mixture], most: int, planner: Planner) -> Mixture:
    """Return the largest mixture that can predict in time."""
    while True:
        mixture = choose(most)
        seconds = sum(planner.seconds_to_predict(x.trial.architecture, x.trial.best_epoch) for _, x in mixture)
        if len(mixture) == 1 or seconds <= planner.for_prediction:
            return mixture
        most = len(mixture) * 2 // 3


def auto(
    task: Task, encoder: Encoder, settings: AutoSettings, executor: Executor, seed: int, context: RunContext
) -> SearchResult:
    meta_features = MetaFeatures.of(task, encoder)
    pool = Pool(context)
    remaining = context.deadline.remaining
    searching = context.lasting(max(0.94 * remaining, remaining - _closing_seconds(task)))
    planner = Planner(meta_features, settings, seed, task.memory, searching)
    with context.phases.timed("search"):
        _run_trials(pool, planner, executor, settings.trials or _MOST_TRIALS, searching)
    context.report("search", 1.0)
    fell_short = settings.trials and context.deadline.expired and len(pool.trials) < settings.trials
    if context.deadline.interrupted or fell_short:
        context.shortened(f"the search to {len(pool.trials)} trials")
    if lost := sum(trial.status == "lost" for trial in pool.trials):
        context.notes.append(f"Trials that were lost with their worker: {lost}.")
    if failed := [trial.status for trial in pool.trials if trial.status.startswith(FAILED)]:
        context.notes.append(f"{counted(len(failed), 'trial')} failed, the first with {failed[0].removeprefix(FAILED)}")

    def mixture(outputs: Sequence[TrialOutput], most: int) -> Mixture:
        if not settings.ensemble:
            outputs = [x for x in outputs if isinstance(x.trial.architecture, Architecture)]
            most = 1
        if not outputs:
            return []
        return _affordable(lambda most: greedy_ensemble(outputs, most, seed, task.selection_loss), most, planner)

    with context.phases.timed("ensemble"):
        members = mixture(pool.kept, _MOST_MEMBERS)
        unlabelled = [output for output in pool.kept if output.trial.architecture.labels == "none"]
        reads_labels = any(output.trial.architecture.labels != "none" for _, output in members)
        fallback_members = mixture(unlabelled, _MOST_FALLBACK_MEMBERS) if reads_labels else []
        tried = sum(trial.architecture.reads_graph for trial in pool.trials if trial.validation_score)
        without_graph = mixture([x for x in pool.kept if tried and not x.trial.architecture.reads_graph], _MOST_MEMBERS)
    if meta_features.shape.edges and tried < _FAIR_TRY and not context.deadline.interrupted:
        remedy = "--set trials" if len(pool.trials) == settings.trials else "--time-limit or --memory-limit"
        count = f"Only {tried} of the trials" if tried else "No trial"
        context.notes.append(f"{count} read the graph, which may hold more than this run shows. Raise {remedy}.")
    figures = {name: getattr(meta_features, name) for name in ("homophily", "directed", "relations")}
    return SearchResult(pool.trials, members, {"traits": figures}, fallback_members, without_graph)


def _closing_seconds(task: Task) -> float:
    """Return the time to leave for choosing the ensembles, which is slower by a metric, and for predicting."""
    shape = task.shape
    choosing = 0.7 if isinstance(task.selection_loss, MetricLoss) else 0.2
    return choosing + 2e-5 * (shape.nodes * (1 + shape.outputs / 10) + shape.edges / 10)
