"""The parts of the targets for numbers and for sets of labels."""

import numpy as np
import pytest
import scipy.stats
import torch
from task_graphs import numbers_graph, sets_graph

from graphwright import describe
from graphwright.graph.examples import Examples
from graphwright.graph.store import GraphStore
from graphwright.nn.aggregates import label_summary
from graphwright.nn.architecture import Architecture, Layer
from graphwright.nn.inputs import Inputs
from graphwright.nn.network import Network
from graphwright.search.selection import class_connections
from graphwright.targets.homophily import adjusted_overlap, assortativity, label_overlap
from graphwright.targets.metrics import RMSE
from graphwright.targets.numbers import Numbers
from graphwright.targets.thresholds import threshold_for_f1
from graphwright.targets.transform import Moments, Transform

SKEWED = np.random.default_rng(0).lognormal(size=5000)


@pytest.mark.parametrize("values", [SKEWED, -SKEWED, 1e6 + SKEWED, SKEWED - 2, SKEWED**2, (10 * SKEWED).round()])
def test_the_transform_draws_in_a_long_tail_and_can_be_undone(values):
    transform = Transform.suiting(Moments.of(values))
    y = transform(values)
    assert abs(scipy.stats.skew(y)) < abs(scipy.stats.skew(values)) / 3 and abs(y.mean()) < 0.6 and 0.5 < y.std() < 1.5
    np.testing.assert_allclose(transform.inverse(y), values, atol=1e-8)


def test_the_loss_and_the_trees_derivatives_agree_and_are_least_at_the_mean():
    target = Numbers.of(Moments.of(SKEWED), RMSE)
    y, outputs = target.transform(SKEWED), np.full(len(SKEWED), target.transform(SKEWED.mean()))
    tensor = torch.tensor(outputs[:, None], requires_grad=True)
    target.loss(tensor, torch.tensor(y)).backward()
    gradients, _ = target.tree_objective(y)["objective"](outputs, None)
    np.testing.assert_allclose(tensor.grad[:, 0] * len(y) / 2, gradients, rtol=1e-5)
    assert abs(gradients.mean()) < 1e-9


@pytest.mark.parametrize("count", [9, 20, 99])
def test_conformal_intervals_hold_at_least_nine_in_ten_on_average(count):
    random, target = np.random.default_rng(0), Numbers.of(Moments(100, 0.0, 1.0, 0.0, True), RMSE)
    radii = [target.decided(RMSE, random.normal(size=count), np.zeros((count, 1))).radius for _ in range(600)]
    assert 0.89 < np.mean(2 * scipy.stats.norm.cdf(radii) - 1) < 0.92


def test_the_threshold_has_the_best_f1_under_calibrated_probabilities():
    probabilities = np.random.default_rng(0).beta(0.3, 3, 2000)

    def expected_f1(threshold):
        chosen = probabilities >= threshold
        return 2 * probabilities[chosen].sum() / (chosen.sum() + probabilities.sum())

    assert expected_f1(threshold_for_f1(probabilities)) == pytest.approx(max(map(expected_f1, probabilities)))


def test_homophily_of_numbers_and_of_sets():
    ends = np.random.default_rng(0).normal(size=(2, 50)).cumsum(0)
    assert assortativity(ends) == pytest.approx(np.corrcoef(ends.ravel(), ends[::-1].ravel())[0, 1])
    sets = np.array([[[1, 1, 0], [1, 0, 0], [0, 0, 0]], [[1, 0, 0], [1, 0, 0], [0, 0, 0]]])
    assert label_overlap(sets) == 0.75
    classes = np.array([[0, 0, 1, 2], [0, 1, 1, 2]])
    chance = (3 / 8) ** 2 * 2 + (2 / 8) ** 2
    assert adjusted_overlap(np.eye(3)[classes]) == pytest.approx((0.75 - chance) / (1 - chance))


def test_describe_reads_numbers_and_sets():
    graph = numbers_graph()
    numbers, sets = describe(graph), describe(sets_graph())
    assert numbers["values"]["median"] == np.median(graph.labels) and 0.3 < numbers["homophily"]["assortativity"] < 0.6
    assert sets["labels"]["east"] == sets_graph().labels[:, 2].sum() and "somewhat alike" in sets["reading"]


def test_the_selection_criterion_tells_alike_numbers_from_unlike_ones():
    y = torch.linspace(-2, 2, 200, dtype=torch.float64)
    target, edges = Numbers.of(Moments.of(y.numpy()), RMSE), torch.stack([torch.arange(199), torch.arange(1, 200)])

    def distance(outputs):
        true, predicted = (class_connections(edges, x) for x in target.memberships(y, outputs[:, None].float()))
        return float((true - predicted).square().sum())

    assert distance(y) < 1e-9 and distance(y + 0.05) < 0.1 and distance(y * (-1) ** torch.arange(200)) > 1


@pytest.mark.parametrize("graph", [numbers_graph(), sets_graph()], ids=["numbers", "sets"])
def test_a_nodes_own_label_reaches_neither_its_summary_nor_its_masked_pass(graph):
    y = (graph.labels - graph.labels.mean()).astype(np.float32)
    width, rows = y.reshape(len(y), -1).shape[1], np.arange(graph.n_nodes)
    network = Network(Architecture((Layer("sage_mean"),) * 3, labels="masked"), 4, width).eval()

    def read(y):
        inputs = Inputs(GraphStore.of(graph.features, graph)).showing(Examples(rows, y))
        return label_summary(inputs, Architecture(()), width, rows).toarray(), network(inputs).detach().numpy()

    changed = y.copy()
    changed[7] += 9
    for before, after in zip(read(y), read(changed), strict=True):
        assert (before[7] == after[7]).all() and (before != after).any()
