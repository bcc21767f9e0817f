import json
import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import QUICK_FEDERATION, small_graph, task_of, with_other_test_labels
from search.controllers.chat_server import ChatServer
from search.controllers.toy import FakeModel

from graphwright import FederatedClassifier, Graph, InputError
from graphwright.federation import messages
from graphwright.federation.channel import InProcessChannel
from graphwright.federation.coordinator import Coordinator
from graphwright.federation.rounds import Plan
from graphwright.federation.settings import FederationSettings
from graphwright.federation.site import Site
from graphwright.federation.space import architecture_of
from graphwright.graph.splits import make_split
from graphwright.nn.network import Network
from graphwright.nn.parameters import derive_seed
from graphwright.readers.synthetic import payment_network
from graphwright.runtime.context import RunContext
from graphwright.runtime.packing import unpack
from graphwright.search.asking import Asker
from graphwright.training.loop import train

SITES = [small_graph(nodes, draw=draw) for draw, nodes in enumerate([80, 120, 160])]


def quick(controller=None, settings=None, **options):
    return FederatedClassifier(controller, jobs=1, settings=QUICK_FEDERATION | (settings or {}), **options)


@pytest.fixture
def traffic(monkeypatch):
    """Every exchange's requests and replies, as the bytes that were carried."""
    seen, carry = [], InProcessChannel.carry

    def tapped(self, requests):
        seen.append((requests, carry(self, requests)))
        return seen[-1][1]

    monkeypatch.setattr(InProcessChannel, "carry", tapped)
    return seen


def trained(coordinator, architectures, count):
    rounds = coordinator.rounds
    training = replace(coordinator.settings.training, epochs=count * coordinator.settings.local_steps)
    start = rounds.fresh(architectures, derive_seed(0, "job"))
    return rounds.train(Plan("job", architectures, training, rounds.optimisation, "last"), start, RunContext()).best


def without_repeats(graph):
    """Repeated edges would give the sites aggregates, which `task_of` lacks."""
    return replace(graph, edges=np.unique(graph.edges, axis=1))


@pytest.mark.parametrize("aggregation", ["users", "all-sites"])
def test_one_site_alone_equals_central_training(aggregation):
    graph = without_repeats(small_graph())
    site = Site("only", graph, make_split(graph, 0, 0), RunContext())
    coordinator = Coordinator(
        InProcessChannel([site.handle]), FederationSettings(aggregation=aggregation), Asker("random", None, 0), None
    )
    architecture = architecture_of(("relu", "gat", "sage", "appnp", "elu", "tanh"), coordinator.settings)
    federated = trained(coordinator, [architecture], 5)

    task = task_of(replace(graph, features=coordinator.encoder.transform(graph)))
    network = Network(architecture, 16, 4, derive_seed(0, "job"))
    training = replace(coordinator.settings.training, epochs=20)
    central = train(network, task.trained_on(task.train), training, derive_seed(0, "job", 0), RunContext())
    torch.testing.assert_close(federated.weights, central.weights, rtol=0, atol=0)


def test_under_label_skew_the_coordinator_steps_on_the_pooled_gradient():
    graph = without_repeats(small_graph(240, homophily=1.0))  # no edge joins two classes, so the cut loses none
    parts = [graph.subgraph(np.isin(graph.labels, own)) for own in ([0], [1], [2, 3])]
    sites = [Site(str(k), part, make_split(part, 0, 0), RunContext()) for k, part in enumerate(parts)]
    settings = FederationSettings(dropout=0, input_dropout=0)
    coordinator = Coordinator(
        InProcessChannel([site.handle for site in sites]), settings, Asker("random", None, 0), None
    )
    architecture = architecture_of(("elu", "gcn", "sage", "fc", "elu", "tanh"), coordinator.settings)
    federated = trained(coordinator, [architecture] * 3, 3)

    task = task_of(replace(graph, features=coordinator.encoder.transform(graph)))
    training = replace(settings.training, epochs=3, learning_rate=0.02)
    central = train(
        Network(architecture, 16, 4, derive_seed(0, "job")), task.trained_on(task.train), training, 0, RunContext()
    )
    torch.testing.assert_close(federated.weights, central.weights, rtol=0, atol=1e-3)


def test_test_labels_change_no_message_before_the_choice_and_no_prediction(traffic):
    settings = {"baselines": "local,fedavg,darts,fedpub,fedsage", "trials": 4}
    first = quick(settings=settings).fit(SITES, 0)
    exchanges = len(traffic)
    second = quick(settings=settings).fit([*map(with_other_test_labels, SITES)], 0)
    assert isinstance(messages.decode(traffic[exchanges - 1][0][0]), messages.Score)
    assert traffic[: exchanges - 1] == traffic[exchanges:-1] and traffic[exchanges - 1] != traffic[-1]
    for name, graph in zip("123", SITES, strict=True):
        assert np.array_equal(first.predict_proba(graph, name), second.predict_proba(graph, name)[:, :4])
    assert first.result_["baselines"].keys() == {"local", "fedavg", "darts", "fedpub", "fedsage", "majority"}
    sizes = [sum(len(x) for pair in traffic[:exchanges] for x in pair[side]) for side in (0, 1)]
    assert list(first.result_["bytes"].values()) == sizes


def numbers_in(value):
    """Return every number in a message's fields, in single precision."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return np.concatenate([np.zeros(0, np.float32), *map(numbers_in, value)])
    if isinstance(value, torch.Tensor):
        return value.flatten().float().numpy()
    return np.float32([value] if isinstance(value, int | float) else [])


def test_no_message_or_prompt_holds_a_row(traffic, monkeypatch):
    graphs = {}
    for seed, (name, size) in enumerate([("bank-a", 211), ("bank-b", 223)]):
        nodes, edges = payment_network(size, seed)
        nodes["note"] = [f"secretword{seed} was seen at secretplace{k % 7} today" for k in range(size)]
        nodes["region"] = f"secretlevel{seed}" + nodes["region"]
        nodes.loc[0, "balance"] = 987654.25
        graphs[name] = Graph.from_tables(nodes, edges)
    with ChatServer() as server:
        server.use(monkeypatch)
        model = quick(llm=server.model, settings={"trials": 6, "proposals": 1}).fit(graphs)
    sent = b"".join(content for pair in traffic for side in pair for content in side)
    prompts = json.dumps(model._run.search["transcript"]).encode()
    assert b"balance" in sent and b"homophily" in prompts
    for secret in (b"secret", b"ACC-", b"987654"):
        assert secret not in sent + prompts

    # A weight may equal one value by chance, so a row counts as sent if a message has both of its telling numbers.
    rows = []
    for name, graph in graphs.items():
        encoded = model.sites_[name].inputs(graph).store.features.toarray()
        telling = np.argsort([len(np.unique(column)) for column in encoded.T])[-2:]
        assert min(len(np.unique(column)) for column in encoded.T[telling]) > 150
        rows += [encoded[:, telling], graph.features[["age_days", "balance"]].to_numpy(np.float32)]
    rows = np.vstack(rows)
    for content in (content for pair in traffic for side in pair for content in side):
        numbers = numbers_in(unpack(content))
        assert 987654.25 not in numbers and not np.isin(rows, numbers).all(1).any()

    # Nothing that a site sends has a row per node, per labelled node or per edge.
    counts = {n for graph in graphs.values() for n in (graph.n_nodes, graph.n_edges)}
    counts |= {site["nodes"]["train"] for site in model.result_["sites"].values()}
    replies = [messages.decode(reply) for _, side in traffic for reply in side]
    weights = [x for reply in replies if isinstance(reply, messages.Trained) for x in reply.weights.values()]
    assert weights and not counts & {size for x in weights for size in x.shape}
    states = [reply.validation for reply in replies if isinstance(reply, messages.Trained) and reply.validation]
    assert {(state.confusion.shape, state.histogram.shape) for state in states} == {((3, 3), (2, 2, 240))}
    assert set(model.leaderboard()["origin"]) == {"llm", "portfolio"} and model.result_["tokens"]["prompt"] > 0


def test_a_wrong_model_fails_before_any_training(traffic, monkeypatch, tmp_path):
    with ChatServer() as server:
        server.use(monkeypatch)
        with pytest.raises(InputError, match="no-such-model"):
            quick(llm="no-such-model").fit(SITES, 0, out=tmp_path / "run")
    assert not traffic and not (tmp_path / "run").exists()


def test_an_iterations_candidates_start_alike_and_its_best_is_inherited(traffic):
    model = quick("random", {"baselines": "none", "candidates": 3}).fit(SITES, 0)
    requests = [messages.decode(sent[0]) for sent, _ in traffic]
    start, end = (
        {x.job: x.weights["input.weight"] for x in requests if isinstance(x, messages.Train) and x.round == number}
        for number in (0, 2)
    )
    history = model._run.search["candidates"]
    best = max(range(3), key=lambda k: (history[k]["score"], -history[k]["loss"]))
    assert all(torch.equal(start[f"candidate {k}"], start["candidate 0"]) for k in (1, 2))
    assert all(torch.equal(start[f"candidate {k}"], end[f"candidate {best}"]) for k in (3, 4, 5))
    assert not torch.equal(start["candidate 0"], start["candidate 3"])


@pytest.mark.parametrize("controller", ["random", "evolution", "rl"])
@pytest.mark.parametrize("shared", [False, True])
def test_each_controller_searches_with_one_design_or_one_per_site(controller, shared):
    model = quick(controller, {"shared": shared, "baselines": "none", "heterophilic": True}).fit(SITES, 0)
    history = model._run.search["candidates"]
    assert len(history) == 4
    assert all(len({tuple(design) for design in entry["candidate"]}) == 1 for entry in history) == shared


@pytest.mark.parametrize("split", [0, None])
def test_sites_that_lack_something_do_not_break_the_run(split, tmp_path):
    graph = SITES[1]
    train, validation, test = graph.splits
    sites = {
        "whole": SITES[2],
        "no training": replace(graph, splits=(train & False, validation, test)),
        "no validation": replace(graph, splits=(train, validation & False, test)),
        "no labels": replace(graph, labels=np.full(graph.n_nodes, -1), classes=()),
        "no edges": replace(graph, edges=graph.edges[:, :0]),
        "one class": replace(graph.subgraph(graph.labels == 3), labels=np.zeros(30, int), classes=("3",)),
        "one node": graph.subgraph([0]),
    }
    settings = {
        "baselines": "local,fedavg,darts,fedpub",
        "rounds": 10,
        "trials": 5,
        "learning_rate": 0.03,
        "dropout": 0.1,
        "input_dropout": 0,
    }
    quick(settings=settings).fit(sites, split, out=tmp_path)
    model = FederatedClassifier.load(tmp_path)
    assert model.result_["refitted"] == (split is None)
    for name in ("no training", "no validation", "no labels"):
        assert np.mean(model.predict(graph, name) == graph.labels) > 0.6
    assert all(list(site.classes_) == [0, 1, 2, 3] for site in model.sites_.values())
    assert model.result_["optimiser_at"] == "sites"
    assert model.result_["sites"]["one class"]["baselines"]["majority"]["test"]["accuracy"] == 1


def test_pooled_and_whole_graph_scores_are_what_the_site_models_give():
    graph = small_graph(400)
    settings = {"beta": 0.5, "fine_tune": 0, "baselines": "fedavg", "ensemble": False}
    model = quick(clients=3, partition="dirichlet", settings=settings).fit(graph, 0)
    sites, test = model.result_["sites"].values(), graph.splits[2][0]
    right = sum(site["scores"]["test"]["accuracy"] * site["nodes"]["test"] for site in sites)
    assert model.result_["scores"]["test"]["accuracy"] == pytest.approx(right / test.sum())
    mean = sum(site["nodes"]["all"] * model.predict_proba(graph, name) for name, site in model.result_["sites"].items())
    assert model.result_["scores"]["whole_graph"]["accuracy"] == np.mean((mean.argmax(1) == graph.labels)[test])
    assert model.result_["baselines"]["fedavg"].keys() == model.result_["scores"].keys()


def test_a_site_keeps_fine_tuning_only_if_its_validation_score_rises():
    sites = [small_graph(80, draw=draw) for draw in range(8)]
    models = (quick(settings={"fine_tune": epochs, "baselines": "fedavg"}).fit(sites, 0) for epochs in (0, 6))
    plain, tuned = (model.result_["sites"].values() for model in models)
    gains = [
        b["scores"]["validation"]["accuracy"] - a["scores"]["validation"]["accuracy"]
        for a, b in zip(plain, tuned, strict=True)
    ]
    assert [site["fine_tuned"] for site in tuned] == [gain > 0 for gain in gains]
    assert min(gains) == 0 < max(gains)


def test_a_time_limit_covers_the_baselines_and_still_gives_models():
    result = FederatedClassifier(time_limit=0.001, jobs=1).fit(SITES).result_
    assert any("baseline FedAvg" in note for note in result["notes"])
    assert result["baselines"]["local"]["test"] and len(result["sites"]) == 3


@pytest.mark.parametrize(
    ("arguments", "graphs", "cause"),
    [
        ({"controller": "llm"}, SITES, "--llm"),
        ({"partition": "random"}, SITES[0], "louvain"),
        ({"clients": 3}, SITES, "one GRAPH"),
        ({"clients": 90}, SITES[0], "Lower --clients"),
        ({"settings": {"beta": 1}}, SITES[0], "--partition dirichlet"),
        ({}, {"../up": SITES[0]}, "site name"),
        ({}, {"Bank": SITES[0], "bank": SITES[1]}, "share a folder"),
        ({}, [replace(graph, labels=0 * graph.labels) for graph in SITES], "fewer than two classes"),
    ],
)
def test_wrong_choices_are_refused(arguments, graphs, cause):
    with pytest.raises(InputError, match=cause):
        quick(**arguments).fit(graphs)


def test_a_site_predicts_within_the_memory_limit_of_its_federation(monkeypatch):
    model = quick(memory_limit=64).fit(SITES, 0)
    monkeypatch.setattr("graphwright.search.memory._SLACK", 64 * 2**30)
    with pytest.raises(InputError, match=r"the limit is 64\.0 GiB"):
        model.predict(SITES[0], "1")


@pytest.mark.llm
@pytest.mark.skipif(not os.environ.get("GRAPHWRIGHT_TEST_LLM"), reason="downloads a model; set GRAPHWRIGHT_TEST_LLM")
def test_a_search_with_a_real_model():
    model = quick(llm="hf:HuggingFaceTB/SmolLM2-135M-Instruct", settings={"baselines": "none"}).fit(SITES, 0)
    assert list(model.leaderboard()["origin"]) == ["llm"] * 4
    assert min(model.result_["tokens"].values()) > 0


def banks(*changes):
    """Return a site for each function, which edits its node table."""
    tables = [payment_network(500, seed) for seed in range(len(changes))]
    return [Graph.from_tables(change(nodes), edges) for change, (nodes, edges) in zip(changes, tables, strict=True)]


def test_a_site_with_few_positives_takes_the_federations_threshold():
    def keep(count):
        return lambda nodes: nodes.assign(
            label=nodes["label"].mask((nodes["label"] == "fraud") & ((nodes["label"] == "fraud").cumsum() > count), "")
        )

    model = quick(metric="average_precision").fit(banks(keep(99), keep(3), keep(0)), "0.4/0.4/0.2")
    own, few, none = (site.result_ for site in model.sites_.values())
    assert own["threshold"] != few["threshold"] == none["threshold"] != 0.5
    assert not few["fine_tuned"]


@pytest.mark.parametrize("spelling", [str.upper, lambda name: name and name + ".0"])
def test_a_class_spelled_in_two_ways_is_refused(spelling):
    with pytest.raises(InputError, match="spell one class in different ways"):
        quick().fit(banks(lambda nodes: nodes, lambda nodes: nodes.assign(label=nodes["label"].map(spelling))))


def test_a_site_that_cannot_train_alone_names_the_commonest_class():
    first, second = banks(
        lambda nodes: nodes.assign(part=["train", "validation"] * 250), lambda nodes: nodes.assign(part="test")
    )
    result = quick(metric="accuracy").fit([first, second], "part").result_
    baselines = result["sites"]["2"]["baselines"]
    assert baselines["local"]["test"]["accuracy"] == baselines["majority"]["test"]["accuracy"] > 0.8
    assert result["warnings"][0].startswith("Site 2: It has no training labels")


def test_an_llm_that_gives_nothing_usable_is_not_credited(monkeypatch, tmp_path):
    monkeypatch.setattr("graphwright.federated.connect", lambda name, seed: FakeModel(*["\ud800 prose"] * 20))
    quick(llm="fake", settings={"baselines": "none"}).fit(SITES, 0, out=tmp_path)
    result = FederatedClassifier.load(tmp_path).result_
    assert result["origins"] == {"random (LLM fallback)": 4} and "4 of the 4" in result["notes"][0]
    assert {network["origin"] for network in result["chosen"]} == {"random (LLM fallback)"}


def test_a_site_reads_later_numbers_as_it_read_its_own():
    nodes, edges = payment_network(120)
    nodes["balance"] = [f"{1 + k % 9}.{100 + 7 * k}" for k in range(120)]  # thousands, as the first row will show
    later = Graph.from_tables(nodes, edges)
    nodes.loc[0, "balance"] += ",00"
    graph = Graph.from_tables(nodes, edges)
    model = quick().fit([graph]).sites_["1"]
    assert np.array_equal(model.predict_proba(later), model.predict_proba(graph))
