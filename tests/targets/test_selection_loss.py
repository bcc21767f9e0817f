import numpy as np
import pytest
import torch
import torch.nn.functional as F
from builders import CLASS_METRICS, small_graph, task_of

from graphwright.targets.selection_loss import MetricLoss
from graphwright.training.passes import score_outputs


def test_the_cross_entropy_is_torchs_with_weighted_classes_and_shifted_odds():
    random = np.random.default_rng(0)
    labels, logits = random.choice(3, 500, p=[0.8, 0.15, 0.05]), torch.tensor(random.standard_normal((500, 3)))
    selection_loss = MetricLoss(labels, np.array([790, 140, 40]), CLASS_METRICS["balanced_accuracy"])
    weights = 1 / torch.tensor([800, 150, 50])
    expected = F.cross_entropy(logits + weights.log(), torch.tensor(labels), weights.double())
    assert selection_loss.cross_entropy(selection_loss.parts(logits.softmax(1).numpy())) == pytest.approx(
        (1 - selection_loss.trust) * float(expected), 1e-4
    )


def test_the_metric_is_trusted_as_the_rare_class_grows():
    def trust(common, rare):
        return MetricLoss(
            np.repeat([0, 1], [common, rare]), 4 * np.array([common, rare]), CLASS_METRICS["roc_auc"]
        ).trust

    assert trust(10_000, 3) < 0.25 and trust(10, 10) < 0.25 and trust(10_000, 500) == 0.9


@pytest.mark.parametrize("metric", CLASS_METRICS)
def test_only_calibrated_logits_under_another_metric_than_accuracy_get_another_loss(metric):
    task = task_of(small_graph(), CLASS_METRICS[metric])
    logits = torch.randn(len(task.validation), 4, generator=torch.Generator().manual_seed(0))
    plain = -float(F.cross_entropy(logits, task.tensor(task.validation.y)))
    assert score_outputs(logits, task).negative_loss == plain
    assert (score_outputs(logits, task, calibrated=True).negative_loss == plain) == (metric == "accuracy")
