"""Training the chosen members again on every label, with all choices frozen."""

import math
from dataclasses import replace

from graphwright.graph.examples import Examples
from graphwright.nn.architecture import BoostingConfig
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.context import RunContext
from graphwright.search.executors import Executor
from graphwright.search.jobs import FAILED, Job, Recipe, Trial, TrialOutput
from graphwright.search.result import SearchResult

_WITHOUT_VALIDATION = 0.8  # the cost of an epoch of the refit, against a trial's


def _seconds_afresh(trial: Trial) -> float:
    growth = 1.0 if getattr(trial.architecture, "layers", ()) else 1.7  # rows alone cost in proportion to the labels
    return trial.seconds / trial.epochs * trial.best_epoch * _WITHOUT_VALIDATION * growth


def _job(result: TrialOutput, examples: Examples, seed: int, afresh: bool, seconds: float) -> Job:
    """Return a job for as many epochs as did best on validation, or for a short spell from the scored weights."""
    trial = result.trial
    training = replace(trial.training, epochs=trial.best_epoch)
    if not afresh:
        training = replace(training, epochs=max(1, trial.best_epoch // 4), learning_rate=training.learning_rate / 5)
    return Job(
        "refit",
        trial.number,
        Recipe(trial.architecture, training),
        derive_seed(seed, trial.stage, trial.number),
        seconds=seconds if math.isfinite(seconds) else None,
        start=None if afresh else result.weights,
        examples=examples,
    )


def refit(
    found: SearchResult, examples: Examples, executor: Executor, seed: int, context: RunContext
) -> SearchResult | None:
    """Return the members refitted, the heaviest first and as far as the time allows, or None if none was."""
    chosen = {result.trial.number: result for _, result in (*found.members, *found.fallback_members)}
    waiting, again, resumed = list(chosen.values()), dict[int, TrialOutput](), set[int]()
    why = "was interrupted" if context.deadline.interrupted else "ran out of time"
    while (waiting and not context.deadline.expired) or executor.running:
        while waiting and executor.idle and not context.deadline.expired:
            result = waiting.pop(0)
            # The others must still get their short spells.
            spare = context.deadline.remaining - sum(_seconds_afresh(x.trial) for x in waiting) / 4 / executor.capacity
            afresh = spare > _seconds_afresh(result.trial) or isinstance(result.trial.architecture, BoostingConfig)
            resumed |= set() if afresh else {result.trial.number}
            seconds = context.deadline.remaining * (1.0 if afresh else 0.6 / (1 + len(waiting) // executor.capacity))
            if _seconds_afresh(result.trial) < context.deadline.remaining or not afresh:
                executor.submit(_job(result, examples, seed, afresh, seconds))
        executor.abandon_if_late(context)
        for trial, weights, *_ in executor.collect():
            why = trial.status if trial.status.startswith(("diverged", FAILED)) else why
            if weights and (trial.status == "done" or (trial.status == "cut short" and trial.number in resumed)):
                again[trial.number] = chosen[trial.number]._replace(weights=weights)
        context.report("refit", 1 - (len(waiting) + len(executor.running)) / len(chosen))
    if not again:
        context.notes.append(f"The refit on every label {why}, so the saved model is the one that was scored.")
        return None
    if len(chosen) == 1 and resumed:
        context.shortened("the refit: it went on from the scored weights, and did not start anew")
    elif resumed or len(again) < len(chosen):
        anew = len(again.keys() - resumed)
        context.shortened(f"the refit: {anew} of {len(chosen)} models were trained anew on every label")
    members, fallback_members = (
        [(weight, again.get(result.trial.number, result)) for weight, result in mixture]
        for mixture in (found.members, found.fallback_members)
    )
    return replace(found, members=members, fallback_members=fallback_members)
