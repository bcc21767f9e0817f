"""FLAGNNS: the coordinator against scripted sites, a site against its members built apart, and the two together."""

from dataclasses import replace
from random import Random
from types import SimpleNamespace

import pytest
import torch
from builders import classes_of, small_graph, task_of

from graphwright.federation import flagnns as method
from graphwright.federation.channel import InProcessChannel
from graphwright.federation.flagnns import evolve, flagnns, is_valid, next_population, sites_share
from graphwright.federation.messages import Evolve, Evolved, encode
from graphwright.federation.rounds import Rounds
from graphwright.federation.settings import FederationSettings
from graphwright.federation.space import ACTIVATIONS, LAYERS, architecture_of, layers_of, uniform_design
from graphwright.nn.network import Network
from graphwright.runtime.context import RunContext
from graphwright.targets.metrics import ACCURACY
from graphwright.targets.pooled_classes import PooledClasses
from graphwright.training.passes import training_loss, validate

SETTINGS = FederationSettings(width=8, layers=2, rounds=10, scaling="as-given", dropout=0, input_dropout=0)
TASK = task_of(small_graph())
NOTHING = TASK.train.take(slice(0))
AWAY = Evolved({}, (), ())
MEMBERS = (
    ("tanh", "sage", "identity", "elu", "linear"),
    ("relu", "gcn", "gin", "tanh", "relu"),
    ("elu", "sage", "zero", "relu", "tanh"),
    ("linear", "fc", "gcn", "linear", "elu"),
    ("relu", "sgc", "fc", "relu", "relu"),
)


def rounds_with(handlers, sizes, training_sizes=None, **changes):
    sites = [SimpleNamespace(size=n, training_nodes=t) for n, t in zip(sizes, training_sizes or sizes, strict=True)]
    scorer = PooledClasses(classes_of([1] * 4), ACCURACY)
    return Rounds(InProcessChannel(handlers), replace(SETTINGS, **changes), sites, 16, scorer, 0)


def request_for(members=MEMBERS, settings=SETTINGS):
    paths = [architecture_of(uniform_design(name, settings), settings) for name in layers_of(settings)]
    return Evolve(0, paths[0], members, rounds_with([], []).fresh(paths, 0), 7)


def scoring(score):
    return lambda request: Evolved({}, tuple(score(member, request.round) for member in request.population), ())


def liking(operator, gain=0.5):
    return scoring(lambda member, _: gain * member.count(operator))


def operators_of(architecture):
    return [layer.operator for layer in architecture.layers]


def built_apart(member, weights):
    network = Network(architecture_of(member, SETTINGS), 16, 4)
    network.load_state_dict({name: weights[name] for name in network.state_dict()})
    return network


@pytest.mark.parametrize(("generation", "places"), [(0, 30), (20, 25), (100, 11)])
def test_the_sites_favourites_take_a_falling_share_of_the_population_in_turns(generation, places):
    assert sites_share(generation) == pytest.approx(0.5 * 0.99**generation)
    ranked, first, second = ([(name, str(k)) for k in range(60)] for name in ("old", "first", "second"))
    slots = [("old", "new"), [str(k) for k in range(200)]]
    population = next_population(ranked, [first, (), second], sites_share(generation), slots, Random(0))

    taken = [[member for member in population if member in site] for site in (first, second)]
    assert sorted(map(len, taken)) == [places // 2, places - places // 2]
    assert taken == [first[: len(taken[0])], second[: len(taken[1])]]
    assert len(set(population)) == len(population) == 60
    assert set(ranked[: (60 - places) // 2]) <= set(population)


def test_evolution_finds_a_planted_architecture():
    planted = ("tanh", "arma", "gpr", "elu", "linear")
    site = scoring(lambda member, _: sum(map(str.__eq__, member, planted)) / 5)
    assert flagnns(rounds_with([site], [1], rounds=50), RunContext()) == architecture_of(planted, SETTINGS)


def test_scores_are_weighted_by_the_sites_sizes():
    sites = [liking("gin"), liking("gat"), liking("gat"), lambda request: AWAY]
    assert operators_of(flagnns(rounds_with(sites, [30, 10, 10, 99]), RunContext())) == ["gin", "gin"]
    assert operators_of(flagnns(rounds_with(sites, [15, 10, 10, 99]), RunContext())) == ["gat", "gat"]


def test_the_best_of_any_generation_wins_but_not_by_a_sites_absence():
    def changing(later):
        return scoring(lambda member, number: 0.4 * member.count("gin") if number < 5 else later * member.count("gat"))

    def late(request):
        return AWAY if request.round < 5 else scoring(lambda *_: 1.0)(request)

    def found(later):
        return operators_of(flagnns(rounds_with([changing(later), late], [1, 1]), RunContext()))

    assert found(later=0.1) == ["gin", "gin"]
    assert "gat" in found(later=0.9)


def test_the_supernet_steps_on_the_mean_gradient_and_leaves_other_tensors_alone():
    received = []

    def site(value):
        def handle(request):
            received.append(request.weights)
            return Evolved({"classifier.bias": torch.tensor([value])}, (), ())

        return handle

    sites = [site([1.0, 1.0, -1.0, 0.0]), site([-2.0, -4.0, 2.0, 0.0])]
    flagnns(rounds_with(sites, [1, 100], training_sizes=[3, 1], rounds=2), RunContext())
    before, after = received[0], received[-1]
    # Adam's first step is its rate, against the gradient's sign.
    assert after.pop("classifier.bias")[0].tolist() == pytest.approx([-0.02, 0.02, 0.02, 0], abs=1e-6)
    assert all(torch.equal(x, before[name]) for name, x in after.items())


def test_it_reports_progress_and_stops_at_the_deadline():
    done = []

    def progress(step, share):
        done.append(share)
        if len(done) == 6:
            context.deadline.interrupt.set()

    context = RunContext(progress=progress)
    assert operators_of(flagnns(rounds_with([liking("gin")], [1]), context)) == ["gin", "gin"]
    assert done == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5, 0.6])
    assert context.notes == ["The interruption shortened the search of the baseline FLAGNNS."]
    assert operators_of(flagnns(rounds_with([liking("gin")], [1]), RunContext().lasting(0))) == ["gcn", "gcn"]


def test_a_site_sends_the_mean_gradient_of_the_first_members_and_the_score_of_each(monkeypatch):
    monkeypatch.setattr(method, "TRAINED", 3)
    request, expected = request_for(), {}
    reply = evolve(request, TASK)
    for member in MEMBERS[:3]:
        network = built_apart(member, request.weights)
        training_loss(network, TASK, TASK.train).backward()
        for name, x in network.named_parameters():
            expected[name] = expected.get(name, 0) + x.grad / 3
    torch.testing.assert_close(reply.gradients, expected)

    def score(member):
        return validate(built_apart(member, request.weights), TASK)

    assert reply.scores == tuple(score(member).score for member in MEMBERS)
    assert list(reply.favourites) == sorted(reply.favourites, key=score, reverse=True)
    assert score(reply.favourites[0]) >= max(map(score, MEMBERS))


def test_a_site_answers_alike_each_time_and_leaves_out_what_it_has_no_labels_for():
    request = request_for(settings=replace(SETTINGS, dropout=0.5))
    reply = evolve(request, TASK)
    assert encode(reply) == encode(evolve(request, TASK)) != encode(evolve(replace(request, seed=8), TASK))
    assert evolve(request, replace(TASK, train=NOTHING)) == replace(reply, gradients={})
    assert encode(evolve(request, replace(TASK, validation=NOTHING))) == encode(Evolved(reply.gradients, (), ()))


def test_diverged_weights_rank_last_and_give_a_valid_reply():
    request = request_for()
    request.weights["layers.0.operators.fc.linear.weight"].fill_(torch.nan)
    reply = evolve(request, TASK)
    assert reply.scores[3] == -1 and is_valid(request, reply)


def test_replies_are_checked():
    request = request_for()
    reply, bias = evolve(request, TASK), request.weights["classifier.bias"]
    assert is_valid(request, reply) and is_valid(request, AWAY)
    heterophilic = ("relu", "fagcn", "cheb", "relu", "relu")
    for change in [
        {"gradients": {"unknown": bias}},
        {"gradients": {"classifier.bias": bias[0]}},
        {"gradients": {"classifier.bias": bias.double()}},
        {"gradients": {"classifier.bias": bias + torch.inf}},
        {"scores": (*reply.scores, 0.5)},
        {"scores": ()},
        {"favourites": MEMBERS},
        {"favourites": (MEMBERS[0], MEMBERS[0])},
        {"favourites": (MEMBERS[0][:-1],)},
        {"favourites": ((*LAYERS,)[:2] + ACTIVATIONS[1:4],)},
        {"favourites": (heterophilic,)},
    ]:
        assert not is_valid(request, replace(reply, **change)), change
    wider = request_for(settings=replace(SETTINGS, heterophilic=True))
    assert is_valid(wider, replace(reply, favourites=(heterophilic,)))


def test_real_sites_find_a_network_that_reads_the_graph():
    tasks = [task_of(small_graph(200, homophily=1.0, draw=draw)) for draw in range(2)]
    exchanged = []

    def site(task):
        def handle(request):
            exchanged.append((request, evolve(request, task)))
            return exchanged[-1][1]

        return handle

    found = flagnns(rounds_with([*map(site, tasks)], [200, 200], rounds=15, width=16, layers=1), RunContext())
    assert operators_of(found)[0] not in ("fc", "identity", "zero")
    assert all(is_valid(*pair) for pair in exchanged)
    request, reply = exchanged[-1]
    assert max(reply.scores) > 0.85 > max(exchanged[0][1].scores)
    assert set(reply.favourites) - set(request.population)
