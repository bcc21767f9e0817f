from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import tangled_graph
from torch.func import functional_call

from benchmarks.stock import Gine, stock_weights
from graphwright.base.errors import InputError
from graphwright.graph.store import GraphStore
from graphwright.kernels.tape import Tape
from graphwright.models.members import network_with
from graphwright.nn import costs
from graphwright.nn.architecture import Architecture, Layer
from graphwright.nn.inputs import Inputs
from graphwright.nn.layerwise import outputs_for
from graphwright.nn.network import Network
from graphwright.nn.operators import build_operator
from graphwright.nn.signal import Signal
from graphwright.nn.supernet import Supernet
from graphwright.nn.views import Sample

NODES, WIDTH, K = 200, 16, 5
DIRECTIONS = ["undirected", "as-given", "apart"]
_graph = tangled_graph(NODES)
PLAIN = GraphStore.of(_graph.features, _graph)
STORE = replace(PLAIN, edge_features=np.random.default_rng(0).standard_normal((_graph.n_edges, K), np.float32))


def design(*layers, **rest):
    return Architecture(layers or (Layer("gine"), Layer("gine")), **{"width": WIDTH, "edge_features": K, **rest})


def network(*layers, **rest):
    return Network(design(*layers, **rest), 16, 4).eval()


def sample(model, inputs, rows, seed=0, **rest):
    return Sample(inputs, model.architecture, rows, [block.reach for block in model.layers], NODES, seed, **rest)


def with_gradients(out, leaves):
    return [out, *torch.autograd.grad(out.sin().sum(), leaves)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "plain torch"])
@pytest.mark.parametrize("flow", ["undirected", "as-given", "reversed"])
@pytest.mark.parametrize("store", [STORE, PLAIN], ids=["features", "no features"])
def test_output_and_gradients_equal_pyg(store, flow, dtype):
    k, generator, tape = store.n_edge_features, torch.Generator().manual_seed(0), Tape()
    ours = build_operator("gine", WIDTH, k).to(dtype)
    for parameter in ours.parameters():
        torch.nn.init.normal_(parameter, std=0.4, generator=generator)
    state = torch.randn(NODES, WIDTH, generator=generator, dtype=dtype, requires_grad=True)
    signal = Signal(tape.start(state), None, None, None, None, lambda kind: Inputs(store).edge_rows(flow, k))
    (found,) = tape.finish(ours(signal))

    edges, features = torch.tensor(store.edges).long(), torch.tensor(STORE.edge_features).to(dtype)
    if flow == "undirected":
        has_reverse = edges[0] != edges[1]
        edges, features = (
            torch.cat([edges, edges.flip(0)[:, has_reverse]], 1),
            torch.cat([features, features[has_reverse]]),
        )
    # PyG takes no features of width 0, and a weight of zeros does the same.
    weights = stock_weights("gine", {"weight": state.new_zeros(K, WIDTH), **dict(ours.named_parameters())})
    expected = functional_call(
        Gine(WIDTH, K), weights, (state, edges.flip(0) if flow == "reversed" else edges, features)
    )
    pair = (with_gradients(out, [state, *ours.parameters()]) for out in (found, expected))
    torch.testing.assert_close(*pair, rtol=1e-4, atol=1e-4)


def test_a_repeated_edge_counts():
    edges = np.array([[0, 0, 0], [1, 2, 2]])
    inputs = Inputs(GraphStore.plain(np.ones((3, 16), np.float32), edges, np.arange(3).astype(str)))
    with torch.no_grad():
        gine, sage = (network(Layer(x), direction="as-given", edge_features=0)(inputs) for x in ("gine", "sage_sum"))
    assert torch.equal(sage[1], sage[2]) and not torch.allclose(gine[1], gine[2], atol=1e-3)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_to_the_last_bit_a_node_depends_on_its_own_edges_alone(direction):
    model, random = network(Layer("gine"), direction=direction), np.random.default_rng(1)
    expected = outputs_for(model, Inputs(STORE), None)
    for node in (0, 1, 7, NODES - 1):
        # The nodes get new numbers in a larger graph, and many other edges come between this node's.
        own, size, count = np.flatnonzero((STORE.edges == node).any(0)), 50 * NODES, 40_000
        numbers, places = random.permutation(size), np.sort(random.choice(count, len(own), replace=False))
        features, edge_features = (random.standard_normal(shape, np.float32) for shape in ((size, 16), (count, K)))
        edges = random.choice(np.delete(numbers, node), (2, count))
        features[numbers[:NODES]], edges[:, places] = STORE.features, numbers[STORE.edges[:, own]]
        edge_features[places] = STORE.edge_features[own]
        other = Inputs(replace(GraphStore.plain(features, edges, numbers.astype(str)), edge_features=edge_features))
        assert torch.equal(outputs_for(model, other, None)[numbers[node]], expected[node])
        assert torch.equal(outputs_for(model, other, torch.tensor(numbers[[node]]))[0], expected[node])


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_some_rows_and_a_sample_of_every_edge_give_the_full_batch_result(direction):
    model = network(Layer("gine"), Layer("gcn"), Layer("gine", residual=True), direction=direction)
    inputs, rows = Inputs(STORE), torch.tensor([5, 0, NODES - 1])
    outputs = model(inputs)[rows], model(inputs, rows), model(sample(model, inputs, rows, fan_out=NODES))
    whole, *others = (with_gradients(out, [*model.parameters()]) for out in outputs)
    torch.testing.assert_close(others, [whole, whole], rtol=1e-3, atol=1e-4)


def test_a_sampled_hub_is_right_on_average():
    model = network(Layer("gine", activation="linear"), output_activation=None)
    inputs, hub = Inputs(STORE), torch.tensor([0])
    with torch.no_grad():
        draws = torch.cat([model(sample(model, inputs, hub, seed)) for seed in range(400)])
        error = (draws.mean(0) - model(inputs, hub)[0]).abs()
    assert (draws.std(0) > 0).all() and (error < 4 * draws.std(0) / 20).all()
    assert len(sample(model, inputs, hub).nodes) <= 1 + 10


def test_it_ignores_the_hop_and_added_self_loops():
    far = network(Layer("gine", hop=3, self_loops=True), weighted=True)
    assert torch.equal(far(Inputs(STORE)), network(Layer("gine"))(Inputs(STORE)))
    shape = costs.Shape(10_000, 100_000, 16, 16, False, 4, 4, 100)
    assert costs.hop_set_seconds(far.architecture, shape) == 0
    assert costs.epoch_seconds(far.architecture, shape) == costs.epoch_seconds(design(Layer("gine")), shape)


def test_it_is_a_path_through_a_supernet():
    options = {"layer_1": ["sgc_2", "gine"], "layer_2": ["gine", "gat"], "join": ["concat"]}
    model, inputs = Supernet(design(Layer("gcn"), Layer("gcn")), options, 16, 4, 0, gumbel=True), Inputs(STORE)
    model(sample(model.network, inputs, torch.arange(9))).square().sum().backward()
    assert all(block.operators["gine"].weight.grad.abs().sum() > 0 for block in model.network.layers)
    model.active |= {"layer_1": ["gine"], "layer_2": ["gine"]}
    torch.testing.assert_close(Network(model.derive(), 16, 4).eval()(inputs), model.eval()(inputs))


@pytest.mark.parametrize("store", [STORE, PLAIN], ids=["features", "no features"])
def test_it_is_restored_from_its_weights(store):
    model = Network(design(edge_features=store.n_edge_features), 16, 4, seed=3).eval()
    assert all(tensor.numel() for tensor in model.state_dict().values())
    assert torch.equal(network_with(model.architecture, model.state_dict())(Inputs(store)), model(Inputs(store)))


@pytest.mark.parametrize(("store", "k"), [(STORE, 2), (STORE, 0), (PLAIN, K)])
def test_another_number_of_edge_features_is_refused(store, k):
    with pytest.raises(InputError, match=f"reads {k} edge features, but the graph has {store.n_edge_features}"):
        network(edge_features=k)(Inputs(store))
    assert network(Layer("gcn"), edge_features=k)(Inputs(store)).isfinite().all()


def test_a_store_needs_a_row_for_each_edge():
    with pytest.raises(ValueError, match="a row for each"):
        replace(STORE, edges=STORE.edges[:, 1:])


def test_an_architecture_names_the_edge_columns_if_it_reads_them():
    assert str(design(Layer("gine"))) == "gine with edge columns"
    assert (str(design(Layer("gine"), edge_features=0)), str(design(Layer("gcn")))) == ("gine", "gcn")
