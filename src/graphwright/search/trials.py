"""The networks that a search has trained, and the best of them."""

import time
from functools import partial

from torch import Tensor

from graphwright.nn.architecture import Architecture
from graphwright.nn.network import Network
from graphwright.nn.parameters import derive_seed
from graphwright.records import from_json, record, to_json
from graphwright.training.control import Control
from graphwright.training.loop import Training, train
from graphwright.training.task import Standing, Task


@record
class Trial:
    stage: str  # what proposed it
    number: int  # within its stage
    architecture: Architecture
    training: Training
    status: str
    standing: Standing | None  # on validation; None if it diverged at once
    scores: dict[str, float | None]  # on validation
    best_epoch: int
    epochs: int
    seconds: float
    origin: str | None = None  # the controller, in a search by one


class Trials:
    """Trains candidates from scratch, each with a seed of its own. One that the checkpoint holds is not run again."""

    def __init__(self, task: Task, seed: int, control: Control) -> None:
        self.task, self.seed = task, seed
        saved = control.checkpoint.get("trials") or {"done": [], "weights": None}
        self.done = [from_json(Trial, trial, "the checkpoint's trial") for trial in saved["done"]]
        self.weights: dict[str, Tensor] | None = saved["weights"]  # of the best trial
        self._saved = saved["done"]

    @property
    def best(self) -> Trial | None:
        return _best(self.done)

    def best_in(self, stage: str) -> Trial | None:
        return _best([trial for trial in self.done if trial.stage == stage])

    def network(self, architecture: Architecture, seed: int = 0) -> Network:
        return Network(architecture, self.task.inputs.n_features, self.task.n_classes, seed).to(self.task.device)

    def run(
        self,
        stage: str,
        number: int,
        total: int,
        architecture: Architecture,
        training: Training,
        control: Control,
        origin: str | None = None,
    ) -> Trial:
        """Train trial ``number`` of the ``total`` that the stage plans."""
        for trial in self.done:
            if (trial.stage, trial.number) == (stage, number):
                return trial
        start, seed = time.monotonic(), derive_seed(self.seed, stage, number)
        network = self.network(architecture, seed)
        outcome = train(network, self.task, training, seed, control, partial(control.report_part, stage, number, total))
        scores = {}
        if outcome.weights is not None:
            network.load_state_dict(outcome.weights)
            scores = self.task.feedback(network)
        seconds = round(time.monotonic() - start, 3)
        trial = Trial(
            stage,
            number,
            architecture,
            training,
            outcome.status,
            outcome.standing,
            scores,
            outcome.epoch,
            outcome.epochs_run,
            seconds,
            origin,
        )
        self.done.append(trial)
        if self.best is trial:
            self.weights = outcome.weights
        self._saved.append(to_json(trial))
        control.checkpoint.put("trials", {"done": self._saved, "weights": self.weights})
        control.report(stage, (number + 1) / total)
        return trial


def _best(trials: list[Trial]) -> Trial | None:
    """Return the first of the trials that did best on validation."""
    return max((trial for trial in trials if trial.standing), key=lambda trial: trial.standing or (), default=None)
