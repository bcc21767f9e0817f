"""Training the chosen members again on every label, with all choices frozen."""

import math
from dataclasses import replace

from graphwright.graph.examples import Examples
from graphwright.nn.architecture import BoostingConfig
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.context import RunContext
from graphwright.search.executors import Executor
from graphwright.search.jobs import FAILED, Job, Recipe, Trial, TrialOutput
from graphwright.search.result import Mixture, SearchResult

_WITHOUT_VALIDATION = 0.8  # the cost of an epoch of the refit, against a trial's


def _seconds_afresh(trial: Trial) -> float:
    growth = 1.0 if trial.architecture.layers else 1.7  # rows alone cost in proportion to the labels
    return trial.seconds / trial.epochs * trial.best_epoch * _WITHOUT_VALIDATION * growth


def _job(output: TrialOutput, examples: Examples, seed: int, seconds: float, afresh: bool) -> Job:
    """Return a job for as many epochs as did best on validation, or for a short spell from the scored weights."""
    trial = output.trial
    training = replace(trial.training, epochs=trial.best_epoch)
    if not afresh:
        training = replace(training, epochs=max(1, trial.best_epoch // 4), learning_rate=training.learning_rate / 5)
    return Job(
        "refit",
        trial.number,
        Recipe(trial.architecture, training),
        derive_seed(seed, trial.stage, trial.number),
        seconds=seconds if math.isfinite(seconds) else None,
        start=None if afresh else output.weights,
        examples=examples,
    )


def refit(
    result: SearchResult, examples: Examples, executor: Executor, seed: int, context: RunContext
) -> SearchResult | None:
    """Return the members refitted, the heaviest first and as far as the time allows, or None if none was."""
    chosen = {output.trial.number: output for _, output in (*result.members, *result.fallback_members)}
    waiting = list(chosen.values())
    refitted: dict[int, TrialOutput] = {}
    resumed: set[int] = set()  # those that go on from the scored weights
    why = "was interrupted" if context.deadline.interrupted else "ran out of time"
    while (waiting and not context.deadline.expired) or executor.running:
        while waiting and executor.idle and not context.deadline.expired:
            output = waiting.pop(0)
            remaining, needed = context.deadline.remaining, _seconds_afresh(output.trial)
            # The others must still get their short spells.
            spare = remaining - sum(_seconds_afresh(x.trial) for x in waiting) / 4 / executor.capacity
            if spare <= needed and not isinstance(output.trial.architecture, BoostingConfig):
                resumed.add(output.trial.number)
                seconds = remaining * (0.6 / (1 + len(waiting) // executor.capacity))
                executor.submit(_job(output, examples, seed, seconds, afresh=False))
            elif needed < remaining:
                executor.submit(_job(output, examples, seed, remaining, afresh=True))
        executor.abandon_if_late(context)
        for trial, weights, _ in executor.collect():
            if trial.status.startswith(("diverged", FAILED)):
                why = trial.status
            if weights and (trial.status == "done" or (trial.status == "cut short" and trial.number in resumed)):
                refitted[trial.number] = chosen[trial.number]._replace(weights=weights)
        context.report("refit", 1 - (len(waiting) + len(executor.running)) / len(chosen))
    if not refitted:
        context.notes.append(f"The refit on every label {why}, so the saved model is the one that was scored.")
        return None
    if len(chosen) == 1 and resumed:
        context.shortened("the refit: it went on from the scored weights, and did not start anew")
    elif resumed or len(refitted) < len(chosen):
        anew = len(refitted.keys() - resumed)
        context.shortened(f"the refit: {anew} of {len(chosen)} models were trained anew on every label")

    def updated(mixture: Mixture) -> Mixture:
        return [(weight, refitted.get(output.trial.number, output)) for weight, output in mixture]

    return replace(result, members=updated(result.members), fallback_members=updated(result.fallback_members))
