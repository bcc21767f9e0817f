from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats
from builders import CLASS_METRICS, classes_of

from graphwright.evaluation.scoring import Evaluation
from graphwright.graph.examples import Examples
from graphwright.graph.splits import Split
from graphwright.models.pipeline import Predicted
from graphwright.targets.intervals import wilson
from graphwright.targets.pooled_classes import PooledClasses


def both(metric, labels, scores):
    """Return the interval from the nodes themselves, and that from a site's counts."""
    likely = np.column_stack([1 - scores, scores])
    target, metric = classes_of([1, 1]), CLASS_METRICS[metric]
    scorer = PooledClasses(target, metric)
    counted = scorer.interval(scorer.state(target, labels, likely))
    return target.interval(metric, labels, likely), counted


@pytest.mark.parametrize("right", [0, 31, 37])
def test_the_accuracy_interval_is_wilsons(right):
    expected = scipy.stats.binomtest(right, 37).proportion_ci(method="wilson")
    assert wilson(right / 37, 37) == pytest.approx(list(expected), abs=1e-4)


@pytest.mark.parametrize("positives", [6, 60])
@pytest.mark.parametrize("metric", list(CLASS_METRICS)[1:])
def test_a_perfect_score_is_not_called_certain(metric, positives):
    labels = (np.arange(200) < positives).astype(int)
    nodes = positives if metric in ("roc_auc", "average_precision") else 4 / (1 / positives + 1 / (200 - positives))
    for ends in both(metric, labels, 0.1 + 0.8 * labels):
        assert ends == pytest.approx([nodes / (nodes + 1.96**2), 1])


@pytest.mark.parametrize("metric", CLASS_METRICS)
def test_counts_give_the_interval_that_the_nodes_do(metric):
    random = np.random.default_rng(0)
    labels = (random.random(2000) < 0.2).astype(int)
    exact, counted = both(metric, labels, scipy.special.expit(2 * labels - 1 + random.normal(0, 1.5, 2000)))
    assert 0.02 < exact[1] - exact[0] < 0.12 and counted == pytest.approx(exact, abs=0.012)


def gain(metric, labels, first, second):
    """Compare two models by their probabilities of the second class, on nodes that are all for the test."""
    nodes, model = np.arange(len(labels)), SimpleNamespace(target=classes_of([1, 1]))
    evaluation = Evaluation(Examples(nodes, labels), Split(nodes[:0], nodes[:0], nodes), CLASS_METRICS[metric])
    return evaluation.gain(*(Predicted(model, np.column_stack([1 - x, x])) for x in (first, second)))


def test_models_that_agree_on_three_nodes_may_still_differ():
    labels = np.array([0, 1, 1])
    found = gain("accuracy", labels, labels * 1.0, labels * 1.0)
    assert found.interval == pytest.approx([-wilson(0, 3)[1], wilson(0, 3)[1]])


@pytest.mark.parametrize(("positives", "verdict"), [(1, "tie"), (40, "worse")])
def test_one_positive_node_cannot_show_that_a_model_is_worse(positives, verdict):
    labels = (np.arange(20 * positives) < positives).astype(int)
    right = np.linspace(0.9, 0.1, len(labels))
    fifth = np.where(labels, right[5 * positives] + 1e-6, right)
    assert gain("average_precision", labels, fifth, right).verdict == verdict
