import numpy as np
import pytest
import torch
from builders import tangled_graph, task_of

from graphwright.graph.store import GraphStore
from graphwright.nn.architecture import Architecture, Layer
from graphwright.nn.inputs import Inputs
from graphwright.nn.network import Network
from graphwright.nn.operators import OPERATORS
from graphwright.nn.views import Batch, Sample

TASK = task_of(tangled_graph(200))
EVERYTHING = {"direction": "apart", "weighted": True, "relations": ("pays", "owns"), "degrees": True, "width": 16}


def sample(network, inputs, rows, most, seed=0, **rest):
    return Sample(inputs, network.architecture, rows, [block.reach for block in network.layers], most, seed, **rest)


@pytest.mark.parametrize("labels", ["summary", "masked"])
@pytest.mark.parametrize("name", OPERATORS)
def test_a_sample_of_every_neighbour_gives_the_full_batch_result(name, labels):
    layers = Layer(name, self_loops=labels == "masked", residual=True), Layer(name, hop=1 + (labels == "summary"))
    network = Network(Architecture(layers, labels=labels, **EVERYTHING), 16, 4).eval()
    rows = TASK.tensor(TASK.train.nodes)[3:6]
    outputs = network(sample(network, TASK.inputs, rows, 200, fan_out=200)), network(TASK.inputs, rows)
    found, expected = (
        [out, *torch.autograd.grad(out.sin().sum(), [*network.parameters()], materialize_grads=True)] for out in outputs
    )
    for a, b in zip(found, expected, strict=True):
        torch.testing.assert_close(a, b, rtol=1e-3, atol=1e-4 * max(1.0, float(b.detach().abs().max())))


@pytest.mark.parametrize("name", ["sgc", "appnp", "gprgnn"])
def test_a_sample_reaches_as_far_as_a_layers_steps(name):
    network = Network(Architecture((Layer(name, steps=4, self_loops=True),)), 16, 4).eval()
    rows = TASK.tensor(TASK.train.nodes)[3:6]
    torch.testing.assert_close(
        network(sample(network, TASK.inputs, rows, 200, fan_out=200)), network(TASK.inputs, rows)
    )


@pytest.mark.parametrize("name", ["sage_sum", "sage_mean", "gcn"])
def test_a_sampled_hub_is_right_on_average(name):
    design = Architecture((Layer(name, activation="linear", self_loops=True),), output_activation=None)
    network, hub = Network(design, 16, 4).eval(), torch.tensor([0])
    with torch.no_grad():
        draws = torch.cat([network(sample(network, TASK.inputs, hub, 200, seed)) for seed in range(400)])
        error = (draws.mean(0) - network(TASK.inputs, hub)[0]).abs()
    assert (draws.std(0) > 0).all() and (error < 4 * draws.std(0) / 20).all()


def test_a_sample_stays_small_around_a_hub_and_stops_when_full():
    edges = np.stack([np.zeros(20_000, int), np.arange(1, 20_001)])
    inputs = Inputs(GraphStore.plain(np.ones((20_001, 1), np.float32), edges, np.arange(20_001).astype(str)))
    network = Network(Architecture((Layer("gcn"),) * 3), 1, 2)
    assert len(sample(network, inputs, torch.arange(5, 10), 10**5).nodes) <= 5 + 1 + 2 * 10
    full = sample(network, inputs, torch.arange(5, 10), 9)
    assert len(full.nodes) == 9 and network(full).isfinite().all()


def test_without_layers_rows_and_batches_give_what_the_whole_graph_does():
    network = Network(Architecture((), aggregates=2, labels="summary", **EVERYTHING), 16, 4).eval()
    rows, chosen = TASK.tensor(TASK.train.nodes), np.array([7, 2, 30])
    whole = network(TASK.inputs)
    torch.testing.assert_close(network(TASK.inputs, rows), whole[rows])
    torch.testing.assert_close(network(Batch(TASK.inputs, network.architecture, rows, chosen)), whole[rows[chosen]])


def test_what_was_used_longest_ago_is_freed_first():
    inputs = task_of(tangled_graph(200)).inputs
    old, new = inputs.near("undirected"), inputs.near("as-given")
    inputs.make_room(1e6)
    assert inputs.near("undirected") is old and inputs.near("as-given") is new
    inputs.make_room(12_000)
    assert inputs.near("as-given") is new and inputs.near("undirected") is not old
