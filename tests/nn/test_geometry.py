"""Geom-GCN's embeddings, relations and layer, beside plain references."""

import itertools

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from scipy.spatial.distance import pdist, squareform

from graphwright.graph.hops import id_keys, neighbours
from graphwright.graph.store import GraphStore
from graphwright.kernels.elementwise import NO_DROPOUT
from graphwright.kernels.tape import Tape
from graphwright.nn.geometry import poincare
from graphwright.nn.geometry.embedding import EMBEDDING_OF, embed, with_new_nodes
from graphwright.nn.geometry.isomap import isomap
from graphwright.nn.geometry.relations import relations
from graphwright.nn.geometry.struc2vec import structural_distances
from graphwright.nn.inputs import Inputs
from graphwright.nn.operators import OPERATORS
from graphwright.nn.signal import Signal

NODES, WIDTH = 40, 16
EDGES = np.random.default_rng(0).integers(0, NODES, (2, 90), dtype=np.int32)


def links_of(graph):
    return scipy.sparse.csr_array(nx.to_scipy_sparse_array(graph, dtype=np.float32, weight=None))


def keys_of(count):
    return id_keys(np.arange(count).astype(str))


def hyperbolic_distances(points):
    room = 1 - (points**2).sum(1)
    return np.arccosh(1 + 2 * squareform(pdist(points, "sqeuclidean")) / np.outer(room, room))


def plain_relations(points, linked, hyperbolic):
    """Return the eight dense matrices."""
    distances = hyperbolic_distances(points) if hyperbolic else squareform(pdist(points))
    np.fill_diagonal(distances, np.inf)
    near = distances <= np.sort(distances.ravel())[int(linked.sum()) - 1]
    matrices = np.zeros((8, *linked.shape))
    for v, u in itertools.product(range(len(points)), repeat=2):
        own, other = complex(*points[v]), complex(*points[u])
        if hyperbolic:
            quadrant = (np.angle(other / own) > 0) + 2 * (abs(other) > abs(own))
        else:
            quadrant = (other.real > own.real) + 2 * (other.imag > own.imag)
        matrices[quadrant, v, u], matrices[4 + quadrant, v, u] = linked[v, u], near[v, u]
    return matrices / np.sqrt(matrices.sum(2, keepdims=True).clip(1) * matrices.sum(1, keepdims=True).clip(1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "plain torch"])
@pytest.mark.parametrize("flow", ["undirected", "as-given"])
@pytest.mark.parametrize("name", EMBEDDING_OF)
def test_the_layer_and_its_gradients_equal_the_dense_formula(name, flow, dtype):
    inputs = Inputs(GraphStore.plain(np.ones((NODES, 1), np.float32), EDGES, np.arange(NODES).astype(str)))
    generator, operator = torch.Generator().manual_seed(0), OPERATORS[name](WIDTH).to(dtype)
    weight = torch.nn.init.normal_(operator.linear.weight, generator=generator)
    state, pull = torch.randn(2, NODES, WIDTH, generator=generator, dtype=dtype)
    tape = Tape()
    own = tape.start(state.requires_grad_())
    signal = Signal(own, own, None, None, lambda: NO_DROPOUT, lambda kind: inputs.geometric(kind, flow))
    (found,) = tape.finish(operator(signal))

    linked = neighbours(EDGES, NODES, flow).toarray()
    matrices = torch.tensor(plain_relations(inputs.points(EMBEDDING_OF[name]), linked, name == "geom_p"), dtype=dtype)
    expected = torch.cat([state, *(matrices @ state)], dim=1) @ weight
    results = [[out, *torch.autograd.grad(out, [state, weight], pull)] for out in (found, expected)]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("embedding", EMBEDDING_OF.values())
def test_both_neighbourhoods_have_the_same_mean_size_even_among_a_hubs_leaves(embedding):
    links = links_of(nx.star_graph(600))
    related = relations(embed(embedding, links, keys_of(601)), links, embedding == "poincare")
    assert (related.types < 4).sum() == 1200 and (related.types >= 4).sum() == pytest.approx(1200, abs=4)


def test_isomap_equals_classical_scaling_of_the_shortest_paths():
    graph = nx.connected_watts_strogatz_graph(60, 4, 0.2, seed=0)
    centring = np.eye(60) - 1 / 60
    values, vectors = np.linalg.eigh(-0.5 * centring @ nx.floyd_warshall_numpy(graph) ** 2 @ centring)
    np.testing.assert_allclose(pdist(isomap(links_of(graph))), pdist(vectors[:, -2:] * values[-2:] ** 0.5), atol=1e-8)


def test_isomap_lays_out_paths_longer_than_its_landmarks_and_keeps_components_apart():
    points = isomap(links_of(nx.disjoint_union(nx.path_graph(400), nx.path_graph(5))))
    np.testing.assert_allclose(pdist(points[:400]), pdist(np.arange(400.0)[:, None]), atol=1e-6)
    assert squareform(pdist(points))[:400, 400:].min() > 400


def test_the_step_in_the_disc_is_the_riemannian_gradient():
    u, v = torch.tensor([0.5, -0.6], dtype=float, requires_grad=True), torch.tensor([-0.2, 0.3], dtype=float)
    torch.acosh(1 + 2 * (u - v).square().sum() / ((1 - u @ u) * (1 - v @ v))).backward()
    expected = (u.grad * (1 - u @ u) ** 2 / 4).tolist()
    assert poincare._away(0.5 - 0.6j, -0.2 + 0.3j) == pytest.approx(complex(*expected))


def test_in_the_disc_a_trees_nodes_lie_nearest_to_their_neighbours_and_its_leaves_furthest_out():
    links = links_of(nx.balanced_tree(3, 4))
    points = embed("poincare", links, keys_of(121))
    ranks, radii = hyperbolic_distances(points).argsort(1).argsort(1), np.linalg.norm(points, axis=1)
    assert np.median(ranks[links.nonzero()]) < 8  # by chance 60
    assert np.median(radii[:13]) < np.median(radii[40:]) and radii.max() < 1


def test_structural_distances_equal_plain_time_warping():
    graph = nx.disjoint_union(nx.barabasi_albert_graph(14, 2, seed=0), nx.path_graph(2))

    def ring(node, distance):
        degrees = np.array([graph.degree[x] for x in nx.descendants_at_distance(graph, node, distance)])
        return [*zip(*np.unique(1.25 ** np.round(np.emath.logn(1.25, degrees + 1)), return_counts=True), strict=True)]

    def warped(a, b):
        if not a or not b:
            return np.inf
        (x, x_count), (y, y_count) = a[0], b[0]
        rest = 0 if len(a) == len(b) == 1 else min(warped(a[1:], b), warped(a, b[1:]), warped(a[1:], b[1:]))
        return (max(x, y) / min(x, y) - 1) * max(x_count, y_count) + rest

    expected = [[[warped(ring(v, k), ring(u, k)) for u in graph] for k in range(3)] for v in graph]
    found = structural_distances(links_of(graph), np.tile(np.arange(16), (16, 1)))
    np.testing.assert_allclose(found, np.cumsum(expected, axis=1), atol=1e-9)


def test_struc2vec_puts_nodes_of_one_role_together_though_no_path_joins_them():
    links = links_of(nx.disjoint_union_all([nx.lollipop_graph(5, 2)] * 30))
    distances = squareform(pdist(embed("struc2vec", links, keys_of(210)))) + np.diag([np.inf] * 210)
    degrees = np.diff(links.indptr)
    assert np.mean(degrees[distances.argmin(1)] == degrees) > 0.75  # by chance 0.39


@pytest.mark.parametrize("embedding", EMBEDDING_OF.values())
def test_the_order_of_the_rows_changes_no_point(embedding):
    links, keys = neighbours(EDGES, NODES, "undirected"), keys_of(NODES)
    order = np.random.default_rng(0).permutation(NODES)
    assert np.array_equal(embed(embedding, links[order][:, order], keys[order]), embed(embedding, links, keys)[order])


@pytest.mark.parametrize("embedding", EMBEDDING_OF.values())
@pytest.mark.parametrize(
    "graph",
    [nx.empty_graph(1), nx.empty_graph(5), nx.path_graph(2), nx.complete_graph(6), nx.Graph({0: [1], 2: [], 3: []})],
    ids=["one node", "no edges", "one edge", "complete", "isolated nodes"],
)
def test_degenerate_graphs_get_distinct_points_and_relations(embedding, graph):
    links = links_of(graph)
    points = embed(embedding, links, keys_of(len(graph)))
    assert np.isfinite(points).all() and len(np.unique(points, axis=0)) == len(graph)
    assert len(relations(points, links, embedding == "poincare").values) == pytest.approx(2 * links.nnz, abs=1)


def test_a_new_node_lies_among_its_neighbours_and_one_too_far_is_near_to_none():
    links = links_of(nx.Graph({0: [2], 1: [2], 2: [3], 3: [4], 4: []}))
    points = with_new_nodes(np.array([[0, 0], [2, 4], *[[np.nan] * 2] * 3]), links, keys_of(5))
    np.testing.assert_allclose(points, [[0, 0], [2, 4], [1, 2], [1, 2], [np.nan] * 2], atol=1e-5)
    related = relations(points, links, hyperbolic=False)
    assert list(related.types[(related.rows == 4) | (related.columns == 4)]) == [0, 0]
