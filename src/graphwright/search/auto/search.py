"""The course of the default search: keep every worker busy until the time is up, then choose the ensembles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from graphwright.features.encoding import Encoder
from graphwright.nn.architecture import Architecture, needs_known_nodes
from graphwright.runtime.context import RunContext
from graphwright.search.auto.ensemble import greedy_ensemble, stacked, with_a_network
from graphwright.search.auto.estimates import Estimates, Size
from graphwright.search.auto.meta_features import MetaFeatures
from graphwright.search.auto.sampler import AutoSampler
from graphwright.search.executors import Executor
from graphwright.search.result import Mixture, SearchResult
from graphwright.search.schedulers import SuccessiveHalving
from graphwright.search.settings import AutoSettings
from graphwright.search.study import Study
from graphwright.search.trial import Recipe, TrialOutput
from graphwright.targets.selection_loss import MOST_ROWS, CrossEntropy
from graphwright.training.task import Task

_MOST_MEMBERS, _MOST_FALLBACK_MEMBERS = 24, 6
_MOST_KEPT = 48
_LAG = 8
_MOST_TRIALS = 2000
_MOST_CROSS_VALIDATED, _MOST_IN_FIVE_FOLDS = 1000, 400  # training and validation labels
_FAIR_TRY = 3  # trials that read the graph


def default_time_limit(n_nodes: int, n_edges: int) -> float:
    """Return seconds that grow with the root of the graph's size: 20 for hundreds of nodes, and 1,800 at most."""
    return float(min(1800, max(20, round(math.sqrt(n_nodes + n_edges / 10), -1))))


def task_for_auto(task: Task, may_cross_validate: bool, seed: int) -> Task:
    """Return the task with folds if the labels are few, or with a sample for validation if they are many."""
    known = len(task.train_and_validation)
    if may_cross_validate and not task.inputs.store.is_timed and known <= _MOST_CROSS_VALIDATED:
        return task.cross_validated(min(known, 5 if known <= _MOST_IN_FIVE_FOLDS else 3), seed)
    return replace(task, validation=task.validation.sample(MOST_ROWS))


def _affordable(choose: Callable[[int], Mixture], most: int, estimates: Estimates) -> Mixture:
    """Return the largest mixture that can predict in time."""
    while True:
        mixture = choose(most)
        trials = [output.trial for _, output in mixture]
        seconds = sum(estimates.seconds_to_predict(trial.architecture, trial.best_epoch) for trial in trials)
        seconds += max(estimates.seconds_to_prepare(trial.architecture) for trial in trials)
        if len(mixture) == 1 or seconds <= estimates.for_prediction:
            return mixture
        most = len(mixture) * 2 // 3


def auto(
    task: Task,
    encoder: Encoder,
    settings: AutoSettings,
    executor: Executor,
    seed: int,
    context: RunContext,
    given: Sequence[Recipe] = (),
) -> SearchResult:
    """``given`` recipes take the place of the portfolio."""
    meta_features = MetaFeatures.of(task, encoder)
    remaining = context.deadline.remaining
    searching = context.lasting(max(0.94 * remaining, remaining - _closing_seconds(task)))
    estimates = Estimates(Size.of(task), searching)
    sampler = AutoSampler(meta_features, settings, estimates, searching.deadline, given=given)
    has_edges = meta_features.has_links
    scheduler = SuccessiveHalving(searching.deadline.remaining, len(task.train), has_edges, settings.prune)
    study = Study(executor, seed, context, _MOST_KEPT, _LAG)
    with context.phases.timed("search"):
        trials = study.run(sampler, settings.trials or _MOST_TRIALS, searching, scheduler)
    fell_short = settings.trials and context.deadline.expired and len(trials) < settings.trials
    if len(trials) < len(given):
        context.notes.append(f"Only {len(trials)} of the {len(given)} members fit the time, the memory and the labels.")
    elif context.deadline.interrupted or fell_short:
        context.shortened(f"the search to {len(trials)} trials")
    context.notes.extend([*study.notes(), *sampler.notes()])

    def mixture(outputs: Sequence[TrialOutput], most: int) -> Mixture:
        if not settings.ensemble:
            outputs = [x for x in outputs if isinstance(x.trial.architecture, Architecture)]
            most = 1
        if not outputs:
            return []
        selected = _affordable(lambda most: greedy_ensemble(outputs, most, seed, task.selection_loss), most, estimates)
        # On labels so few that they need folds, a plain mean does better on new nodes than stacking.
        return stacked(selected, task.selection_loss) if task.folds == 1 else selected

    kept = study.store.kept
    with context.phases.timed("ensemble"):
        members = with_a_network(mixture(kept, _MOST_MEMBERS), kept)
        portable = [output for output in kept if not needs_known_nodes(output.trial.architecture)]
        needs_fallback = any(needs_known_nodes(output.trial.architecture) for _, output in members)
        fallback_members = mixture(portable, _MOST_FALLBACK_MEMBERS) if needs_fallback else []
        tried = sum(trial.architecture.reads_graph for trial in trials if trial.validation_score and not given)
        without_graph = mixture([x for x in kept if tried and not x.trial.architecture.reads_graph], _MOST_MEMBERS)
    if has_edges and tried < _FAIR_TRY and not given and not context.deadline.interrupted:
        remedy = "--set trials" if len(trials) == settings.trials else "--time-limit or --memory-limit"
        count = f"Only {tried} of the trials" if tried else "No trial"
        context.notes.append(f"{count} read the graph, which may hold more than this run shows. Raise {remedy}.")
    figures = {name: getattr(meta_features, name) for name in ("homophily", "directed", "relations")}
    rivals = [output._replace(weights=(), state=None) for output in kept]
    return SearchResult(trials, members, {"traits": figures}, fallback_members, without_graph, rivals)


def _closing_seconds(task: Task) -> float:
    """Return the time to leave for choosing the ensembles, which is slower by a metric, and for predicting.

    The rate for predicting is that of a few members with some hundreds of boosted trees each.
    """
    shape = task.shape
    choosing = 0.2 if isinstance(task.selection_loss, CrossEntropy) else 0.7
    choosing += 1e-5 * min(100, task.target.n_labels - 1) * min(5000, len(task.validation))  # for the bootstrap
    return choosing + 1e-4 * (shape.examples * (1 + shape.outputs / 10) + shape.edges / 10)
