"""The trials of a search that runs one after another, and the best of them."""

from dataclasses import replace
from functools import partial

from torch import Tensor

from graphwright.base.records import from_json, to_json
from graphwright.nn.architecture import ModelConfig
from graphwright.nn.parameters import derive_seed
from graphwright.runtime.context import RunContext
from graphwright.search.jobs import Job, Recipe, Trial, perform
from graphwright.training.loop import TrainConfig
from graphwright.training.task import Task


class Trials:
    """Trains candidates from scratch, each with a seed of its own. One that the checkpoint holds is not run again."""

    def __init__(self, task: Task, seed: int, context: RunContext) -> None:
        self.task, self.seed = task, seed
        saved = context.checkpoint.get("trials") or {"done": [], "weights": None}
        self.done = [from_json(Trial, trial, "the checkpoint's trial") for trial in saved["done"]]
        self.weights: dict[str, Tensor] | None = saved["weights"]  # of the best trial
        self._saved = saved["done"]

    @property
    def best(self) -> Trial | None:
        return _best(self.done)

    def best_in(self, stage: str) -> Trial | None:
        return _best([trial for trial in self.done if trial.stage == stage])

    def run(
        self,
        stage: str,
        number: int,
        total: int,
        architecture: ModelConfig,
        training: TrainConfig,
        context: RunContext,
        origin: str | None = None,
    ) -> Trial:
        """Train trial ``number`` of the ``total`` that the stage plans."""
        for trial in self.done:
            if (trial.stage, trial.number) == (stage, number):
                return trial
        job = Job(stage, number, Recipe(architecture, training), derive_seed(self.seed, stage, number), origin)
        trial, weights, _ = perform(job, self.task, context, partial(context.report_part, stage, number, total))
        trial = replace(trial, finished=context.phases.elapsed)
        self.done.append(trial)
        if self.best is trial:
            self.weights = weights
        self._saved.append(to_json(trial))
        context.checkpoint.put("trials", {"done": self._saved, "weights": self.weights})
        context.report(stage, (number + 1) / total)
        return trial


def _best(trials: list[Trial]) -> Trial | None:
    """Return the first of the trials that did best on validation."""
    scored = [trial for trial in trials if trial.validation_score]
    return max(scored, key=lambda trial: trial.validation_score or (), default=None)
