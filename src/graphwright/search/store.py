"""The trials of a study, with the weights of those that may yet be chosen or go on. The checkpoint holds it all."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from graphwright.base.records import from_json, to_json
from graphwright.nn.architecture import needs_known_nodes
from graphwright.runtime.context import RunContext
from graphwright.search.trial import RUNNING, Trial, TrialOutput

_MOST_BYTES = 400e6
_FEWEST_KEPT = 4  # whatever their size
_MOST_PAUSED = 16


class _Redundancy(NamedTuple):
    """Compares as a tuple. The trial with the greatest loses its weights first."""

    beaten_in_its_kind: bool
    rank: int  # with a penalty for each better trial of its family
    number: int


class TrialStore:
    """Every trial that was started, by its number.

    Args:
        most_kept: The trials whose weights stay.

    Attributes:
        queue: The running trials, in the order in which their spells were started.
        waiting: The outputs of those among them that have come in, but that the search has not been told yet.
    """

    def __init__(self, context: RunContext, most_kept: int) -> None:
        self._context, self._most_kept = context, most_kept
        saved = context.checkpoint.get("study") or {"trials": [], "kept": [], "queue": [], "waiting": []}
        self._trials = {trial.number: trial for trial in map(_trial_of, saved["trials"])}
        self._kept = {output.trial.number: output for output in map(_output_of, saved["kept"])}
        self.queue: list[int] = saved["queue"]
        self.waiting = {output.trial.number: output for output in map(_output_of, saved["waiting"])}
        context.checkpoint.watch("study", self._snapshot)

    def _snapshot(self) -> dict[str, Any]:
        def stored(outputs: Iterable[TrialOutput]) -> list[Any]:
            return [[to_json(x.trial), x.weights, x.predictions, x.state] for x in outputs]

        return {
            "trials": [*map(to_json, self.trials)],
            "kept": stored(self._kept.values()),
            "queue": list(self.queue),
            "waiting": stored(self.waiting.values()),
        }

    @property
    def trials(self) -> list[Trial]:
        return list(self._trials.values())

    @property
    def kept(self) -> list[TrialOutput]:
        return [self._kept[number] for number in sorted(self._kept)]

    @property
    def paused(self) -> list[Trial]:
        return [x.trial for x in self.kept if x.state is not None and x.trial.number not in self.queue]

    @property
    def next_number(self) -> int:
        return 1 + max(self._trials, default=-1)

    def trial(self, number: int) -> Trial:
        return self._trials[number]

    def state_of(self, number: int) -> dict[str, Any] | None:
        return self._kept[number].state if number in self._kept else None

    def start(self, trial: Trial) -> None:
        self._trials[trial.number] = replace(trial, status=RUNNING)
        self.queue.append(trial.number)

    def add(self, output: TrialOutput) -> None:
        """Take in how a spell ended. If it failed, or started anew and did worse, the trial ends as it was before."""
        number = output.trial.number
        if number in self.queue:
            self.queue.remove(number)
        self._trials[number] = trial = replace(output.trial, finished=self._context.phases.elapsed)
        earlier = self._kept.get(number)
        if earlier and (not output.weights or trial.merit < earlier.trial.merit):
            self._trials[number] = trial = replace(earlier.trial, status=trial.status, seconds=trial.seconds)
            self.stop(trial)
        elif output.weights and trial.validation_score:
            self._kept[number] = output._replace(trial=trial)
        self._make_room()

    def stop(self, trial: Trial) -> None:
        """End a paused trial for good."""
        if trial.status == "paused":
            trial = self._trials[trial.number] = replace(trial, status="stopped early")
        self._kept[trial.number] = self._kept[trial.number]._replace(trial=trial, state=None)

    def forget_running(self) -> None:
        """Leave each running trial as it was before its spell: paused, or never begun."""
        for number in self.queue:
            if number in self._kept:
                self._trials[number] = self._kept[number].trial
            else:
                del self._trials[number]
        self.queue.clear()

    def _make_room(self) -> None:
        def is_too_large() -> bool:
            return len(self._kept) > _FEWEST_KEPT and _bytes_in(self.kept) > _MOST_BYTES

        while len(paused := self.paused) > _MOST_PAUSED or (len(paused) > _FEWEST_KEPT and is_too_large()):
            self.stop(max(paused, key=lambda trial: trial.forecasts[-1]))
        while len(self._kept) > self._most_kept or is_too_large():
            idle = [output.trial for output in self.kept if output.trial.number not in self.queue]
            if len(idle) < 2:
                break
            least_needed = max(idle, key=lambda trial: _redundancy(trial, idle))
            self.stop(least_needed)
            del self._kept[least_needed.number]


def _redundancy(trial: Trial, rivals: list[Trial]) -> _Redundancy:
    """An ensemble needs variety, so each family's best go last, and the best of each kind of input after them."""
    ahead = [other for other in rivals if other.merit > trial.merit]
    relatives = sum(other.origin == trial.origin for other in ahead)
    beaten = any(_kind(other) == _kind(trial) for other in ahead)
    return _Redundancy(beaten, len(ahead) + 8 * relatives, trial.number)


def _kind(trial: Trial) -> tuple[object, ...]:
    return type(trial.architecture), trial.architecture.reads_graph, needs_known_nodes(trial.architecture)


def _trial_of(saved: dict[str, Any]) -> Trial:
    return from_json(Trial, saved, "the checkpoint's trial")


def _output_of(saved: list[Any]) -> TrialOutput:
    trial, weights, predictions, state = saved
    return TrialOutput(_trial_of(trial), tuple(weights), predictions, state)


def _bytes_in(value: Any) -> int:
    if isinstance(value, Tensor):
        return value.nbytes
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return sum(map(_bytes_in, items))
