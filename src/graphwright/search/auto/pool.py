"""Every finished trial of the default search, with the weights of those that may yet join the ensemble."""

from dataclasses import replace
from typing import NamedTuple

from graphwright.base.records import from_json, to_json
from graphwright.runtime.context import RunContext
from graphwright.search.jobs import Trial, TrialOutput

_MOST_KEPT = 48
MOST_BYTES = 400e6


class _Redundancy(NamedTuple):
    """Compares as a tuple. The trial with the greatest loses its weights first."""

    beaten_in_its_kind: bool
    rank: int  # with a penalty for each better trial of its family
    loss: float


class Pool:
    """The default search's finished trials, which it saves in the checkpoint."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        saved = context.checkpoint.get("pool") or {"trials": [], "kept": []}
        self._saved = saved["trials"]
        self.trials = [from_json(Trial, trial, "the checkpoint's trial") for trial in self._saved]
        numbered = {trial.number: trial for trial in self.trials}
        self.kept = [TrialOutput(numbered[number], *rest) for number, *rest in saved["kept"]]

    def add(self, output: TrialOutput) -> None:
        output = output._replace(trial=replace(output.trial, finished=self._context.phases.elapsed))
        self.trials.append(output.trial)
        self._saved.append(to_json(output.trial))
        if output.trial.validation_score:
            self.kept.append(output)
        while len(self.kept) > _MOST_KEPT or (len(self.kept) > 4 and sum(map(_bytes, self.kept)) > MOST_BYTES):
            del self.kept[self._least_needed()]
        kept = [[trial.number, *rest] for trial, *rest in self.kept]
        self._context.checkpoint.put("pool", {"trials": self._saved, "kept": kept})

    def _least_needed(self) -> int:
        """An ensemble needs variety, so each family's best go last, and the best of each kind of input after them."""

        def redundancy(trial: Trial) -> _Redundancy:
            ahead = [other.trial for other in self.kept if other.trial.loss < trial.loss]
            relatives = sum(other.origin == trial.origin for other in ahead)
            beaten = any(_kind(other) == _kind(trial) for other in ahead)
            return _Redundancy(beaten, len(ahead) + 8 * relatives, trial.loss)

        return max(range(len(self.kept)), key=lambda k: redundancy(self.kept[k].trial))


def _kind(trial: Trial) -> tuple[object, ...]:
    return type(trial.architecture), trial.architecture.reads_graph, trial.architecture.labels == "none"


def _bytes(output: TrialOutput) -> int:
    return sum(x.nbytes for x in (output.weights or {}).values())
