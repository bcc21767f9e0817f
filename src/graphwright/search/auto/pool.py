"""Every finished trial of the default search, with the weights of those that may yet join the ensemble."""

from dataclasses import replace

from graphwright.base.records import from_json, to_json
from graphwright.runtime.context import RunContext
from graphwright.search.jobs import Trial, TrialOutput

_MOST_KEPT = 48
MOST_BYTES = 400e6


class Pool:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        saved = context.checkpoint.get("pool") or {"trials": [], "kept": []}
        self._saved = saved["trials"]
        self.trials = [from_json(Trial, trial, "the checkpoint's trial") for trial in self._saved]
        numbered = {trial.number: trial for trial in self.trials}
        self.kept = [TrialOutput(numbered[number], *rest) for number, *rest in saved["kept"]]

    def add(self, result: TrialOutput) -> None:
        result = result._replace(trial=replace(result.trial, finished=self._context.phases.elapsed))
        self.trials.append(result.trial)
        self._saved.append(to_json(result.trial))
        if result.trial.validation_score:
            self.kept.append(result)
        while len(self.kept) > _MOST_KEPT or (len(self.kept) > 4 and sum(map(_bytes, self.kept)) > MOST_BYTES):
            del self.kept[self._least_needed()]
        kept = [[trial.number, *rest] for trial, *rest in self.kept]
        self._context.checkpoint.put("pool", {"trials": self._saved, "kept": kept})

    def _least_needed(self) -> int:
        """An ensemble needs variety, so each family's best go last, and the best of each kind of input after them."""

        def rank(trial: Trial) -> tuple[bool, int, float]:
            ahead = [other for other, *_ in self.kept if other.loss < trial.loss]
            relatives = sum(other.origin == trial.origin for other in ahead)
            return any(_kind(other) == _kind(trial) for other in ahead), len(ahead) + 8 * relatives, trial.loss

        return max(range(len(self.kept)), key=lambda k: rank(self.kept[k].trial))


def _kind(trial: Trial) -> tuple[object, ...]:
    return type(trial.architecture), trial.architecture.reads_graph, trial.architecture.labels == "none"


def _bytes(result: TrialOutput) -> int:
    return sum(x.nbytes for x in (result.weights or {}).values())
