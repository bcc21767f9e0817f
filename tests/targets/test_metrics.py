import numpy as np
import pytest
from builders import CLASS_METRICS
from sklearn import metrics as sk

from graphwright.targets.classes import default_metric
from graphwright.targets.decision import Decision
from graphwright.targets.formulas import micro_auc
from graphwright.targets.metrics import BALANCED_ACCURACY, ROC_AUC
from graphwright.targets.thresholds import choose_decision


def noisy(n_classes, shares=None, seed=0, nodes=300):
    random = np.random.default_rng(seed)
    labels = random.choice(n_classes, nodes, p=shares)
    logits = (1.5 * np.eye(n_classes)[labels] + random.standard_normal((nodes, n_classes))).round()  # with ties
    likely = np.exp(logits) * (1 if shares is None else np.array(shares))
    return labels, likely / likely.sum(1, keepdims=True)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_metrics_equal_scikit_learn(n_classes):
    labels, likely = noisy(n_classes)
    predicted, one_hot, positive = likely.argmax(1), np.eye(n_classes)[labels], 1 if n_classes == 2 else None
    ranked = (labels, likely[:, 1]) if positive else (one_hot, likely)
    expected = {
        "accuracy": sk.accuracy_score(labels, predicted),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, predicted),
        "macro_f1": sk.f1_score(labels, predicted, average="macro"),
        "roc_auc": sk.roc_auc_score(*ranked),
        "average_precision": sk.average_precision_score(*ranked),
    }
    likeliest = Decision((1.0,) * n_classes, positive)
    assert {
        name: metric.of_examples(labels, likely, likeliest) for name, metric in CLASS_METRICS.items()
    } == pytest.approx(expected)
    assert micro_auc(labels, likely) == pytest.approx(sk.roc_auc_score(one_hot, likely, average="micro"))


def test_a_ranking_of_one_class_is_undefined():
    assert ROC_AUC.of_examples(np.zeros(3, int), np.full((3, 2), 0.5), Decision((1.0, 1.0), 1)) is None


@pytest.mark.parametrize(
    ("counts", "metric"),
    [
        ([500, 400], "accuracy"),
        ([970, 30], "average_precision"),
        ([880, 120], "average_precision"),
        ([780, 220], "accuracy"),
        ([850, 80, 70], "macro_f1"),
        ([500, 480, 20], "macro_f1"),
        ([90, 30, 1], "accuracy"),
    ],
)
def test_the_default_metric_suits_the_classes(counts, metric):
    assert default_metric(np.array(counts)).name == metric


@pytest.mark.parametrize("shares", [[0.95, 0.05], [0.05, 0.95]])
@pytest.mark.parametrize("metric", ["average_precision", "macro_f1", "balanced_accuracy"])
def test_the_threshold_is_the_best_of_all(metric, shares):
    labels, likely = noisy(2, shares)
    rare = int(np.argmin(shares))
    judge = {
        "average_precision": sk.f1_score,
        "macro_f1": lambda *pair: sk.f1_score(*pair, average="macro"),
        "balanced_accuracy": sk.balanced_accuracy_score,
    }[metric]
    decision = choose_decision(CLASS_METRICS[metric], np.bincount(labels), labels, likely)
    best = max(judge(labels == rare, likely[:, rare] >= cut) for cut in np.unique(likely[:, rare]))
    assert judge(labels == rare, decision(likely) == rare) == pytest.approx(best)
    assert np.array_equal(decision(likely) == rare, likely[:, rare] > decision.threshold)


def test_a_rare_class_among_several_gets_predicted():
    labels, likely = noisy(3, [0.6, 0.37, 0.03], nodes=2000)
    chosen = choose_decision(BALANCED_ACCURACY, np.bincount(labels), labels, likely)(likely)
    assert np.mean(chosen[labels == 2] == 2) > 0.5 > np.mean(likely.argmax(1)[labels == 2] == 2)
