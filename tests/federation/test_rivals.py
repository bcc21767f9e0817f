"""FED-PUB and FL+DARTS: the coordinator against sums by hand, and a site against its objective written out densely."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from builders import classes_of, small_graph, task_of

from graphwright.federation import rivals
from graphwright.federation.channel import InProcessChannel
from graphwright.federation.learners import DartsLearner, FedPubLearner, darts_supernet
from graphwright.federation.messages import Train, Trained
from graphwright.federation.rounds import Rounds
from graphwright.federation.settings import FederationSettings
from graphwright.federation.space import LAYERS
from graphwright.nn.architecture import Architecture, Layer
from graphwright.nn.network import Network
from graphwright.runtime.context import RunContext
from graphwright.targets.metrics import ACCURACY
from graphwright.targets.pooled_classes import PooledClasses
from graphwright.training.config import TrainConfig

TASK = task_of(small_graph())
FEATURES = torch.tensor(small_graph().features)
TRAINING = TrainConfig(learning_rate=0.1, weight_decay=0)
STEPS = 6
PLAIN = {"width": 8, "join": "last", "output_activation": None, "dropout": 0}


def scripted(sizes, answers):
    """Return two rounds with sites that answer with zeros apart from the given tensors, and what each is sent."""
    received = [[] for _ in sizes]

    def site(k):
        def handle(request):
            received[k].append(request.weights)
            zeros = {name: torch.zeros_like(x) for name, x in request.weights.items()}
            return Trained(zeros | answers[k], None)

        return handle

    channel = InProcessChannel([site(k) for k in range(len(sizes))])
    settings = FederationSettings(width=8, layers=2, rounds=2, scaling="as-given")
    described = [SimpleNamespace(size=size, training_nodes=1) for size in sizes]
    return Rounds(channel, settings, described, 3, PooledClasses(classes_of([1, 1]), ACCURACY), 0), received


def leaves(weights):
    return {name: x.clone().requires_grad_() for name, x in weights.items()}


def descend(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def test_fedpub_gives_each_site_a_mean_weighted_by_the_likeness_of_the_networks():
    # With every other weight zero, the last layer's bias is the embedding of any graph.
    embeddings = [(2.0, 0.0), (3.0, 4.0), (0.0, 0.5)]
    cosines = np.array([[1, 0.6, 0], [0.6, 1, 0.8], [0, 0.8, 1]])
    marks = [1.0, 10.0, 100.0]
    answers = [
        {"layers.1.bias": F.pad(torch.tensor([embedding]), (0, 6)), "classifier.bias": torch.full((1, 2), mark)}
        for embedding, mark in zip(embeddings, marks, strict=True)
    ]
    rounds, received = scripted([10, 200, 3000], answers)
    rivals.fedpub(rounds, RunContext())

    for (first, second), likeness in zip(received, np.exp(3 * cosines), strict=True):
        torch.testing.assert_close(first, received[0][0])
        assert second["layers.1.bias"][0, :2].tolist() == pytest.approx(np.average(embeddings, 0, likeness), rel=1e-5)
        assert second["classifier.bias"][0, 0].item() == pytest.approx(np.average(marks, 0, likeness), rel=1e-5)
    by_hand = (math.exp(3) + 10 * math.exp(1.8) + 100) / (math.exp(3) + math.exp(1.8) + 1)
    assert received[0][1]["classifier.bias"][0, 0].item() == pytest.approx(by_hand, rel=1e-5)


def test_a_fedpub_site_descends_the_masked_loss_with_both_penalties_and_keeps_its_masks():
    architecture = Architecture((), input_activation="tanh", **PLAIN)
    start = dict(Network(architecture, 16, 4, seed=1).state_dict())
    request = Train("fedpub", 0, architecture, TRAINING, start, STEPS, 0, False, "fedpub")
    learner = FedPubLearner(request, TASK)
    learner.receive(start)
    sent = learner.train(request)

    weights, masks = leaves(start), leaves({name: torch.ones_like(x) for name, x in start.items()})
    optimiser = torch.optim.Adam([*weights.values(), *masks.values()], 0.1)
    for _ in range(STEPS):
        used = {name: weights[name] * masks[name] for name in start}
        hidden = torch.tanh(FEATURES[TASK.train.nodes] @ used["input.weight"] + used["input.bias"])
        loss = F.cross_entropy(hidden @ used["classifier.weight"] + used["classifier.bias"], torch.tensor(TASK.train.y))
        penalties = sum(masks[name].abs().sum() + (weights[name] - start[name]).square().sum() for name in start)
        descend(optimiser, loss + 1e-3 * penalties)

    torch.testing.assert_close(sent, weights, rtol=0, atol=2e-4)
    masked = {name: weights[name] * masks[name] for name in start}
    torch.testing.assert_close(learner.model.effective(), masked, rtol=0, atol=2e-4)


def test_darts_averages_alpha_by_the_sites_sizes_and_takes_each_layers_strongest_operator():
    def alpha(**values):
        return torch.tensor([values.get(name, 0.0) for name in LAYERS])

    large = {"alpha.layer_1": alpha(gin=1.0), "alpha.layer_2": alpha(sage=1.0)}
    small = {"alpha.layer_1": alpha(gat=2.0), "alpha.layer_2": alpha(appnp=4.0)}
    rounds, received = scripted([30, 10], [large, small])
    found = rivals.darts(rounds, RunContext())

    for first, second in received:
        assert not first["alpha.layer_1"].any()
        torch.testing.assert_close(second["alpha.layer_1"], alpha(gin=0.75, gat=0.5))
        torch.testing.assert_close(second["alpha.layer_2"], alpha(sage=0.75, appnp=1.0))
    assert [layer.operator for layer in found.layers] == ["gin", "appnp_10"]


def test_a_darts_site_steps_alpha_on_validation_labels_and_then_the_weights_on_training_labels():
    template, operators = Architecture((Layer("fc", activation="tanh", own_state=False),), **PLAIN), ("fc", "identity")
    start = dict(darts_supernet(template, operators, 16, 4, seed=1).state_dict())
    request = Train("darts", 0, template, TRAINING, start, STEPS, 0, False, "darts", operators=operators)
    learner = DartsLearner(request, TASK)
    learner.receive(start)
    sent = learner.train(request)

    alpha = start["alpha.layer_1"].clone().requires_grad_()
    weights = leaves({name.removeprefix("network."): x for name, x in start.items() if name.startswith("network.")})

    def loss(examples):
        state = FEATURES[examples.nodes] @ weights["input.weight"] + weights["input.bias"]
        outputs = state @ weights["layers.0.operators.fc.linear.weight"], state
        shares = alpha.softmax(0)
        mixed = sum(share * torch.tanh(x + weights["layers.0.bias"]) for share, x in zip(shares, outputs, strict=True))
        logits = mixed @ weights["classifier.weight"] + weights["classifier.bias"]
        return F.cross_entropy(logits, torch.tensor(examples.y))

    of_alpha = torch.optim.Adam([alpha], 5e-4, betas=(0.5, 0.999), weight_decay=5e-3)
    of_weights = torch.optim.Adam(weights.values(), 0.1)
    for _ in range(STEPS):
        descend(of_alpha, loss(TASK.validation))
        descend(of_weights, loss(TASK.train))

    assert alpha.abs().min() > 1e-4
    torch.testing.assert_close(sent["alpha.layer_1"], alpha, rtol=0, atol=1e-6)
    torch.testing.assert_close({name: sent[f"network.{name}"] for name in weights}, weights, rtol=0, atol=2e-4)
