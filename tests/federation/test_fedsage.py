"""FedSage+: hiding and distances by hand, what the generator learns, and whole runs on small graphs."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import torch
from builders import small_graph, task_of

from graphwright.federation import fedsage as method
from graphwright.federation.fedsage import fedsage
from graphwright.federation.neighbour_generator import Mender, distance_to_nearest, hide
from graphwright.federation.settings import FederationSettings
from graphwright.graph.hops import neighbours
from graphwright.runtime.context import RunContext
from graphwright.search.fixed import fixed_architecture
from graphwright.targets.metrics import ACCURACY
from graphwright.targets.pooled_classes import PooledClasses

SETTINGS = FederationSettings(width=16, rounds=12, learning_rate=0.02, scaling="as-given", input_dropout=0, dropout=0)
SAGE = fixed_architecture("sage", SETTINGS)
GRAPHS = [small_graph(nodes, draw=draw) for draw, nodes in enumerate((120, 160))]
TASKS = [task_of(graph) for graph in GRAPHS]
SCORER = PooledClasses(TASKS[0].target, ACCURACY)
NO_EDGES = np.zeros((2, 0), int)


def accuracy(probabilities, graph):
    return np.mean(probabilities.argmax(1) == graph.labels)


def sparse(graph):
    """Return the graph with its features spread over many columns."""
    return replace(graph, features=scipy.sparse.csr_array(np.pad(graph.features, ((0, 0), (0, 184)))))


def trained(task, steps, others=()):
    mender = Mender(task, SAGE, 0.5, 0)
    for _ in range(steps):
        mender.step(others)
    return mender


def test_hiding_removes_a_nodes_edges_and_records_who_lost_it():
    members = neighbours(np.array([[0, 0, 0, 1, 2], [1, 2, 3, 4, 3]]), 5, "undirected")
    edges, missing = hide(members, np.array([False, False, True, True, False]))
    assert sorted(map(tuple, edges.T.tolist())) == [(0, 1), (1, 0), (1, 4), (4, 1)]
    assert np.argwhere(missing.toarray()).tolist() == [[0, 2], [0, 3]]


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_generated_row_is_drawn_to_the_nearest_real_one_that_is_allowed(form):
    real = form(np.array([[0, 0], [3, 0], [0, 4]], np.float32))
    generated = torch.tensor([[2.0, 0.0], [0.0, 1.0]], requires_grad=True)
    distances = distance_to_nearest(generated, real)
    distances.sum().backward()
    assert distances.tolist() == [1, 1] and generated.grad.tolist() == [[-2, 0], [0, 2]]
    allowed = np.array([[True, False, True], [False, True, True]])
    assert distance_to_nearest(generated, real, allowed).tolist() == [4, 9]


def test_the_generator_learns_how_many_neighbours_are_missing_and_what_they_are_like():
    # Cliques of seven, whose nodes lose three neighbours on average, and nodes without any.
    in_clique = np.arange(140) < 70
    edges = np.array([(u, v) for u in range(70) for v in range(u) if u // 7 == v // 7]).T
    features = np.stack([in_clique, ~in_clique], axis=1).astype(np.float32)
    task = task_of(replace(small_graph(140), edges=edges, features=features))
    mended = trained(task, 150).mended()

    store = mended.inputs.store
    sources, owners = store.edges[:, edges.shape[1] :]
    counts = np.bincount(owners, minlength=140)
    assert counts[in_clique].mean() == pytest.approx(3, abs=1) and counts[~in_clique].mean() < 0.2
    assert sources.tolist() == list(range(140, mended.inputs.n_nodes))
    np.testing.assert_array_equal(store.features[:140], features)
    assert store.features[140:].mean(0) == pytest.approx([1, 0], abs=0.15)


def test_the_cross_site_gradient_reaches_the_generator_and_moves_what_it_generates():
    far = [np.full((5, 16), 11, np.float32)]
    mender = trained(TASKS[0], 1)
    mender.generator.zero_grad()
    mender.losses(far).cross_site.backward()
    assert mender.generator.output.bias.grad.max() < 0
    assert mender.generator.encoder.input.weight.grad.any()
    assert mender.generator.count.weight.grad is None

    def mean_generated(others):
        return trained(TASKS[0], 60, others).mended().inputs.store.features[120:].mean()

    # With a weight of 0.1, the least loss is an eleventh of the way to the other site's rows.
    assert mean_generated(far) - mean_generated([]) == pytest.approx(1, abs=0.4)


def test_generated_sparse_rows_stay_sparse():
    features = trained(task_of(sparse(GRAPHS[0])), 20).mended().inputs.store.features
    assert features.shape[0] > 120 and features.dtype == np.float32
    assert np.diff(features.indptr).max() <= 65 and not features[:, 16:].count_nonzero()


@pytest.mark.parametrize(
    ("form", "changes"),
    [(replace, {}), (sparse, {"scaling": "unit-length"}), (replace, {"optimiser_at": "coordinator"})],
)
def test_it_learns_the_classes_of_each_sites_own_nodes(form, changes):
    tasks = [task_of(form(graph)) for graph in GRAPHS]
    found = fedsage(tasks, replace(SETTINGS, **changes), SCORER, 0, RunContext())
    for probabilities, graph in zip(found, GRAPHS, strict=True):
        assert probabilities.shape == (graph.n_nodes, 4)
        np.testing.assert_allclose(probabilities.sum(1), 1, rtol=1e-5)
        assert accuracy(probabilities, graph) > 0.8


def test_sites_without_labels_or_edges_get_the_shared_network():
    nothing = TASKS[0].train.take(slice(0))
    unlabelled = replace(TASKS[0], train=nothing, validation=nothing).showing_labels()
    unlinked, single = task_of(replace(GRAPHS[0], edges=NO_EDGES)), task_of(GRAPHS[0].subgraph(np.arange(120) == 0))
    assert trained(unlinked, 3).mended() is unlinked
    found = fedsage([unlabelled, TASKS[1], unlinked, single], SETTINGS, SCORER, 0, RunContext())
    assert accuracy(found[0], GRAPHS[0]) > 0.8 and accuracy(found[2], GRAPHS[0]) > 0.6
    assert found[3].shape == (1, 4)


def test_it_keeps_the_round_and_the_hidden_share_of_the_best_pooled_validation_score(monkeypatch):
    scores, score = [], PooledClasses.validation_score

    def watched(scorer, state):
        scores.append(score(scorer, state))
        return scores[-1]

    monkeypatch.setattr(PooledClasses, "validation_score", watched)
    found = fedsage(TASKS, SETTINGS, SCORER, 0, RunContext())
    own = np.concatenate([x[t.validation.nodes, t.validation.y] for x, t in zip(found, TASKS, strict=True)])
    assert len(scores) == len(method.HIDDEN_SHARES) * SETTINGS.rounds and max(scores) != scores[-1]
    assert -np.log(own).mean() == pytest.approx(max(scores).loss, rel=1e-5)


def test_it_is_seeded_and_reports_progress_also_on_mini_batches():
    settings, done = replace(SETTINGS, rounds=2, dropout=0.5), []
    tasks, context = [replace(task, batch=32) for task in TASKS], RunContext(progress=lambda _, x: done.append(x))
    first = fedsage(tasks, settings, SCORER, 0, context)
    again, other = (fedsage(tasks, settings, SCORER, seed, RunContext()) for seed in (0, 1))
    assert all(map(np.array_equal, first, again)) and not np.array_equal(first[0], other[0])
    assert done == sorted(done) and done[0] < 0.1 and done[-1] == 1 and not context.notes


def test_one_round_runs_even_if_the_time_is_up():
    context = RunContext().lasting(0)
    found = fedsage(TASKS, replace(SETTINGS, rounds=10_000), SCORER, 0, context)
    assert accuracy(found[1], GRAPHS[1]) > 0.35
    assert context.notes == ["The time limit shortened the rounds of the baseline FedSage+."]
