from typing import get_args

import networkx
import numpy as np
import pytest
import scipy.special
import torch
from builders import classes_of, small_graph

from graphwright.federation.aggregation import average
from graphwright.federation.louvain import communities
from graphwright.federation.partitions import Partition, partition
from graphwright.federation.settings import FederationSettings
from graphwright.federation.space import architecture_of, space_of
from graphwright.nn.network import Network
from graphwright.targets.decision import Decision
from graphwright.targets.formulas import micro_auc
from graphwright.targets.metric_state import ClassCounts, pooled
from graphwright.targets.metrics import ACCURACY, METRICS, METRICS_OF_TASKS, RANKING
from graphwright.targets.pooled_classes import PooledClasses


def test_averaging_by_hand():
    before = {"shared": torch.zeros(2), "rare": torch.tensor([10.0]), "unused": torch.tensor([7.0])}
    updates = [
        {"shared": torch.tensor([1.0, 2.0]), "rare": torch.tensor([20.0])},
        {"shared": torch.tensor([5.0, 6.0]), "rare": torch.tensor([40.0])},
        {"shared": torch.tensor([3.0, 0.0])},
    ]
    for rule, rare in [("all-sites", (10 * 20 + 30 * 40 + 60 * 10) / 100), ("users", (10 * 20 + 30 * 40) / 40)]:
        after = average(before, updates, [10, 30, 60], rule)
        assert after["shared"].tolist() == pytest.approx(np.average([[1, 2], [5, 6], [3, 0]], 0, [10, 30, 60]))
        assert (after["rare"].item(), after["unused"].item()) == pytest.approx((rare, 7))
    assert before["shared"].tolist() == [0, 0]


def test_pooled_metric_states_give_the_scores_of_the_pooled_nodes():
    random = np.random.default_rng(0)
    labels = random.integers(0, 3, 900)
    likely = torch.tensor(1.5 * np.eye(3)[labels] + random.standard_normal((900, 3))).softmax(1).numpy()
    sites = np.split(np.argsort(labels, kind="stable"), [0, 200, 700])  # one is empty, and one has a single class
    state = pooled([ClassCounts.of(labels[rows], likely[rows], likely[rows].argmax(1)) for rows in sites])
    target = classes_of([1, 1, 1])
    exact = {x.name: target.score(x, labels, likely) for x in METRICS_OF_TASKS["classification"]}
    found = PooledClasses(target, ACCURACY).scores(state)
    assert found == pytest.approx(exact | {"micro_auc": micro_auc(labels, likely)}, abs=0.01)
    assert (found["accuracy"], found["macro_f1"]) == (exact["accuracy"], exact["macro_f1"])


@pytest.mark.parametrize("sites", [3, 20])
@pytest.mark.parametrize("kind", get_args(Partition))
def test_a_partition_gives_every_node_one_site_and_every_site_a_node(kind, sites):
    graph = small_graph(200)  # with repeated edges and self-loops
    parts = partition(graph, sites, kind, 0.2, 0)
    assert len(parts) == sites and min(map(len, parts)) > 0
    assert sorted(np.concatenate(parts)) == list(range(200))
    assert all(map(np.array_equal, parts, partition(graph, sites, kind, 0.2, 0)))


def test_beta_sets_the_label_skew_and_communities_keep_edges():
    graph = small_graph(2000)

    def skew(beta):
        parts = partition(graph, 4, "dirichlet", beta, 0)
        return np.mean([np.bincount(graph.labels[rows]).max() / len(rows) for rows in parts])

    def kept(kind):
        return sum(graph.subgraph(rows).n_edges for rows in partition(graph, 4, kind, 10, 0)) / graph.n_edges

    assert skew(100) < 0.32 < 0.55 < skew(0.2)
    assert kept("dirichlet") < 0.35 < 0.7 < min(kept("louvain"), kept("metis"))


@pytest.mark.parametrize(("heterophilic", "count"), [(False, 11), (True, 15)])
def test_a_site_holds_only_the_operators_on_its_path(heterophilic, count):
    settings = FederationSettings(heterophilic=heterophilic, scaling="as-given")
    slots = space_of(settings, 3).slots
    assert (len(slots["layer_1"]), len(slots["input_activation"])) == (count, 5)
    network = Network(architecture_of(("relu", "gat", "zero", "arma", "tanh", "elu"), settings), 8, 2)
    paths = {tuple(name.split(".")[1:4:2]) for name in network.state_dict() if ".operators." in name}
    assert paths == {("0", "gat"), ("2", "arma")}


def test_louvain_finds_planted_cliques_and_leaves_isolated_nodes_alone():
    adjacency = networkx.to_scipy_sparse_array(
        networkx.disjoint_union(networkx.ring_of_cliques(6, 8), networkx.empty_graph(2))
    )
    found = communities(adjacency, 0)
    assert len(set(found)) == 8 and (found[:48].reshape(6, 8) == found[:48:8, None]).all()
    assert communities(adjacency[48:, 48:], 0).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_louvain_reaches_the_modularity_of_networkx(seed):
    graph = networkx.powerlaw_cluster_graph(600, 3, 0.5, seed=seed)
    found = communities(networkx.to_scipy_sparse_array(graph), seed)
    ours = networkx.community.modularity(graph, [set(np.flatnonzero(found == k).tolist()) for k in set(found)])
    assert ours > networkx.community.modularity(graph, networkx.community.louvain_communities(graph, seed=seed)) - 0.02


@pytest.mark.parametrize("metric", RANKING)
def test_a_perfect_ranking_scores_exactly_one(metric):
    """A score above 1 would break the square roots of the standard errors."""
    random = np.random.default_rng(0)
    for size in range(4, 200):
        labels = np.append([0, 1], random.integers(0, 2, size))
        positive = scipy.special.expit((2 * labels - 1) * random.uniform(0.5, 11, len(labels)))
        likely = np.column_stack([1 - positive, positive])
        state = ClassCounts.of(labels, likely, labels)
        for decision in (Decision((1.0, 1.0), 1), Decision((1.0, 1.0))):
            assert (
                METRICS[metric].of_examples(labels, likely, decision) == METRICS[metric].of_state(state, decision) == 1
            )
        assert micro_auc(labels, likely) == state.micro_auc == 1
