"""A metric of which less is better, and which has no upper bound, as the errors of a regression are."""

import math

import numpy as np
import pytest
import torch
from builders import small_graph, task_of

from graphwright.nn.architecture import Architecture
from graphwright.nn.network import Network
from graphwright.runtime.context import RunContext
from graphwright.targets.intervals import from_bootstrap
from graphwright.targets.metrics import ACCURACY, Metric, ValidationScore
from graphwright.training.config import TrainConfig
from graphwright.training.loop import train
from graphwright.training.passes import outputs_of


class LogLoss(Metric):
    greater_is_better = False
    bounds = (0.0, math.inf)

    def of_examples(self, y, predictions, decision):
        return float(-np.log(predictions[np.arange(len(y)), y]).mean()) if len(y) else None

    def of_state(self, state, decision):
        raise NotImplementedError


class ErrorInPercent(LogLoss):
    bounds = (0.0, 100.0)


LOG_LOSS, ERROR = LogLoss("log_loss"), ErrorInPercent("error")


def test_a_lower_score_ranks_higher_and_the_loss_breaks_ties():
    best_first = [(0.0, 9.0), (0.3, 0.1), (0.3, 0.2), (250.0, 0.0), (None, 0.0)]
    scores = [ValidationScore.of(LOG_LOSS, value, loss) for value, loss in best_first]
    assert sorted(scores, reverse=True) == scores and len(set(scores)) == 5
    assert LOG_LOSS.signed(scores[3].score) == 250 and scores[2].loss == 0.2


@pytest.mark.parametrize("metric", [ACCURACY, ERROR, LOG_LOSS], ids=lambda metric: metric.name)
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_a_diverged_trial_ranks_below_one_with_a_score(metric, value):
    assert ValidationScore.diverged(metric) < ValidationScore.of(metric, value, 1e9)


def test_a_diverged_trial_ranks_below_one_whose_score_is_undefined():
    assert ValidationScore.diverged(LOG_LOSS) < ValidationScore.of(LOG_LOSS, None, 0.5)


def test_the_shortfall_is_the_distance_from_the_best_bound():
    assert [LOG_LOSS.shortfall(LOG_LOSS.signed(value)) for value in (0.0, 0.3, 250.0)] == [0, 0.3, 250]
    assert ACCURACY.shortfall(0.75) == 0.25


@pytest.mark.parametrize(
    "counts",
    [[100, 100], [100, 5]],
    ids=["many", "few"],
)
def test_an_interval_may_lie_above_one(counts):
    low, high = from_bootstrap(LOG_LOSS, 2.0, np.linspace(1.0, 3.0, 201).tolist(), np.array(counts))
    assert (low, high) == pytest.approx((1.05, 2.95))


def test_training_keeps_the_epoch_of_the_lowest_score(monkeypatch):
    seen, score = [], LogLoss.of_examples

    def noted(*arguments):
        seen.append(score(*arguments))
        return seen[-1]

    monkeypatch.setattr(LogLoss, "of_examples", noted)
    task, network = task_of(small_graph(), LOG_LOSS), Network(Architecture((), dropout=0), 16, 4)
    outcome = train(network, task, TrainConfig(0.02, epochs=30), 0, RunContext())
    assert 1 < outcome.epoch == 1 + np.argmin(seen) < 30
    network.load_state_dict(outcome.weights)
    loss = task.target.loss(outputs_of(network, task, task.validation), torch.tensor(task.validation.y))
    assert -outcome.validation_score.score == pytest.approx(loss.item(), rel=1e-5)
