"""Training the chosen members again on every label, with all choices frozen."""

from dataclasses import replace

from graphwright.graph.examples import Examples
from graphwright.nn.architecture import Architecture, RidgeConfig
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.context import RunContext
from graphwright.search.executors import Executor
from graphwright.search.jobs import Job
from graphwright.search.result import Mixture, SearchResult
from graphwright.search.trial import FAILED, Trial, TrialOutput
from graphwright.training.task import Task
from graphwright.training.trainer import Weights

_WITHOUT_VALIDATION = 0.8  # the cost of an epoch of the refit, against a trial's


def _seconds_afresh(output: TrialOutput, growth: float) -> float:
    """Models without graph layers cost in proportion to the labels, which grow by ``growth``."""
    trial = output.trial
    seconds = trial.seconds / len(output.weights) * trial.best_epoch / trial.epochs * _WITHOUT_VALIDATION
    if isinstance(trial.architecture, RidgeConfig):
        return seconds * growth**2
    return seconds if trial.architecture.layers else seconds * growth


def _job(output: TrialOutput, examples: Examples, seed: int, seconds: float, afresh: bool) -> Job:
    """Return a job for as many epochs as did best on validation, or for a short spell from the scored weights."""
    trial = output.trial
    training = replace(trial.training, epochs=trial.best_epoch)
    if not afresh:
        training = replace(training, epochs=max(1, trial.best_epoch // 4), learning_rate=training.learning_rate / 5)
    return Job(
        Trial("refit", trial.number, trial.architecture, training),
        derive_seed(seed, trial.stage, trial.number),
        seconds=seconds,
        start=None if afresh else output.weights[0],
        examples=examples,
    )


def refit(
    result: SearchResult, task: Task, examples: Examples, executor: Executor, seed: int, context: RunContext
) -> SearchResult | None:
    """Return the members refitted, the heaviest first and as far as the time allows, or None if none was.

    A member for which the time is too short keeps its folds' models. Without folds, a network gets a short spell.
    """

    def seconds_afresh(output: TrialOutput) -> float:
        return _seconds_afresh(output, len(examples) / (output.trial.labels or len(task.parts[0].train)))

    chosen = {output.trial.number: output for _, output in (*result.members, *result.fallback_members)}
    waiting = list(chosen.values())
    refitted: dict[int, tuple[Weights, ...]] = {}
    resumed: set[int] = set()  # those that go on from the scored weights
    why = "was interrupted" if context.deadline.interrupted else "ran out of time"
    while (waiting and not context.deadline.expired) or executor.running:
        while waiting and executor.idle and not context.deadline.expired:
            output = waiting.pop(0)
            remaining, needed = context.deadline.remaining, seconds_afresh(output)
            # The others must still get their short spells.
            spare = remaining - sum(map(seconds_afresh, waiting)) / 4 / executor.capacity
            if spare <= needed and task.folds == 1 and isinstance(output.trial.architecture, Architecture):
                resumed.add(output.trial.number)
                seconds = remaining * (0.6 / (1 + len(waiting) // executor.capacity))
                executor.submit(_job(output, examples, seed, seconds, afresh=False))
            elif needed < remaining:
                executor.submit(_job(output, examples, seed, remaining, afresh=True))
        executor.abandon_if_late(context)
        for trial, weights, *_ in executor.collect():
            if trial.status.startswith(("diverged", FAILED)):
                why = trial.status
            elif trial.status == "too large":
                why = "did not fit in the memory"
            if weights and (trial.status == "done" or (trial.status == "cut short" and trial.number in resumed)):
                refitted[trial.number] = weights
        context.report("refit", 1 - (len(waiting) + len(executor.running)) / len(chosen))
    if not refitted:
        context.notes.append(f"The refit on every label {why}, so the saved model is the one that was scored.")
        return None
    if len(chosen) == 1 and resumed:
        context.shortened("the refit: it went on from the scored weights, and did not start anew")
    elif behind := {output.trial.number for _, output in result.members} - (refitted.keys() - resumed):
        members = len(result.members)
        anew = f"{members - len(behind)} of {members} members were trained anew on every label"
        continued = len(behind & refitted.keys())
        context.shortened(f"the refit: {anew}" + f", and {continued} went on from the scored weights" * (continued > 0))
    elif resumed or len(refitted) < len(chosen):
        context.shortened("the refit of the fallback members, which predict nodes far from any known label")

    def updated(mixture: Mixture) -> Mixture:
        return [(weight, x._replace(weights=refitted.get(x.trial.number, x.weights))) for weight, x in mixture]

    return replace(result, members=updated(result.members), fallback_members=updated(result.fallback_members))
