"""Whole runs under secure aggregation, in one process and with sites that die, restart and refuse."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import QUICK_FEDERATION, with_other_test_labels
from federation import linked_sites
from federation.other_tasks import graph_for, sites_for
from federation.secure_sites import GRAPHS, THREE, Killed, across, assert_only_masked, estimator, is_round, lines_to

from graphwright import FederatedClassifier, FederatedRegressor, Graph, InputError, NodeClassifier, TableOptions
from graphwright.cli.federation_summary import federated, joined
from graphwright.features.summed_columns import key_of
from graphwright.federation import coordinator, messages, remote
from graphwright.federation.channel import InProcessChannel
from graphwright.federation.secure.channel import SecureChannel
from graphwright.federation.secure.summing import Summing
from graphwright.federation.site import Site
from graphwright.kernels.threads import cores
from graphwright.readers.synthetic import payment_network
from graphwright.runtime import checkpoint

SEARCH = {"trials": 2}
BRIEF = 4  # seconds to wait for a dead site

pytestmark = [pytest.mark.usefixtures("in_one_process", "patient"), pytest.mark.filterwarnings("ignore:Site ")]


@pytest.fixture(scope="module")
def in_one_process():
    with cores(1):
        return estimator(SEARCH, secure=True).fit(THREE, 0)


def outcome(model):
    history = [{**entry, "seconds": 0} for entry in model._run.search["candidates"]]
    return json.dumps([history, *(model.result_[key] for key in ("scores", "baselines", "chosen"))])


def sent(lines):
    return [(site, content) for site, _, content in lines.replies]


def test_all_that_the_coordinator_receives_in_one_process_is_masked(monkeypatch):
    received, carry = [], InProcessChannel.carry

    def recorded(channel, requests):
        replies = carry(channel, requests)
        received.extend(enumerate(replies))
        return replies

    monkeypatch.setattr(InProcessChannel, "carry", recorded)
    secret = {name: replace(graph, classes=tuple(f"kestrel{x}" for x in "0123")) for name, graph in THREE.items()}
    assert estimator(SEARCH, secure=True).fit(secret).sites_["a"].classes_[0] == "kestrel0"
    assert_only_masked(received)
    assert not any(b"kestrel" in content for _, content in received)
    outlines = [x for x in (messages.decode(content) for _, content in received) if isinstance(x, messages.Outline)]
    assert [x.columns for x in outlines] == [{"matrix": {"width": 16, "sparse": False}}] * 3


def test_each_round_is_the_mean_of_the_sites_gradients_and_the_sum_of_their_counts(monkeypatch):
    own, compared, train, exchange = [], [], Site._train, SecureChannel.exchange

    def trained(site, request):
        own.append((len(site.split.train), train(site, request)))
        return own[-1][1]

    def exchanged(channel, requests):
        own.clear()
        replies = exchange(channel, requests)
        for name, mean in getattr(replies[0], "weights", {}).items() if own else ():
            expected = sum(n * x.weights[name] for n, x in own) / sum(n for n, _ in own)
            compared.append(torch.allclose(mean, expected, atol=3e-7))
        if own and replies[0].validation:
            compared.append(torch.equal(replies[0].validation.histogram, sum(x.validation.histogram for _, x in own)))
        return replies

    monkeypatch.setattr(Site, "_train", trained)
    monkeypatch.setattr(SecureChannel, "exchange", exchanged)
    estimator({"baselines": "fedavg"}, secure=True).fit(THREE, 0)
    assert len(compared) > 100 and all(compared)


def test_the_pooled_score_is_that_of_all_sites_nodes(in_one_process):
    result = in_one_process.result_
    scores, sizes = zip(
        *((x["scores"]["test"]["accuracy"], x["nodes"]["test"]) for x in result["sites"].values()), strict=True
    )
    assert result["scores"]["test"]["accuracy"] == pytest.approx(np.average(scores, weights=sizes))
    assert result["baselines"]["fedavg"]["test"]["accuracy"] > 0.4
    assert result["privacy"]["groups"] == in_one_process.sites_["b"].result_["privacy"]["groups"] == [["a", "b", "c"]]
    assert not any(key.startswith("site_") for entry in in_one_process._run.search["candidates"] for key in entry)


def test_test_labels_take_part_in_no_choice(in_one_process):
    other = estimator(SEARCH, secure=True).fit({name: with_other_test_labels(x) for name, x in THREE.items()}, 0)
    assert np.array_equal(other.predict_proba(THREE["a"], "a")[:, :4], in_one_process.predict_proba(THREE["a"], "a"))


def test_tables_are_encoded_as_in_the_clear(monkeypatch):
    encoders = []
    monkeypatch.setattr(coordinator.Coordinator, "run", lambda self, *_: encoders.append(self.encoder) or 1 / 0)
    tables = {str(seed): payment_network(200, seed) for seed in range(3)}
    sites = {name: Graph.from_tables(*both) for name, both in tables.items()}
    for secure in (False, True):
        with pytest.raises(ZeroDivisionError):
            estimator(secure=secure).fit(sites)
    clear, summed = (encoder.transform(sites["0"]) for encoder in encoders)
    assert clear.shape == summed.shape and abs(clear - summed).max() < 0.3  # in the clear, moments are rounded
    sites["1"] = Graph.from_tables(tables["1"][0].drop(columns="region"), tables["1"][1])
    with pytest.raises(InputError, match='Site 2 has no column "region"'):
        estimator(secure=True).fit(sites)


@pytest.mark.parametrize("kinds", [{}, {"two": "number"}])
def test_a_column_that_few_sites_fill_is_in_no_sum(monkeypatch, kinds):
    keys, totals = set(), Summing.totals

    def recorded(*arguments, **keywords):
        found = totals(*arguments, **keywords)
        keys.update(name.split()[1] for name, x in found[0].named.items() if name.startswith("column ") and x)
        return found

    monkeypatch.setattr(Summing, "totals", recorded)
    sites = []
    for seed in range(4):
        nodes, edges = payment_network(100, seed)
        figures = np.arange(100.0) ** 1.5
        nodes = nodes.assign(two=figures if seed < 2 else None, three=figures if seed else None)
        sites.append(Graph.from_tables(nodes, edges, options=TableOptions(kinds=kinds)))
    model = estimator({"iterations": 0}, secure=True).fit(sites)
    assert key_of("three") in keys and key_of("two") not in keys
    assert 'own models read them: "two".' in model.result_["notes"][0]


def with_edge_types(seed, types, is_labelled=True):
    nodes, edges = payment_network(60, seed)
    edges = edges[["source", "target"]].assign(type=np.resize(types, len(edges)))
    return Graph.from_tables(nodes if is_labelled else nodes.assign(label=None), edges)


@pytest.mark.parametrize(
    ("holders", "unlabelled", "group_size", "is_weighed"),
    [
        ({0, 1, 2}, (), None, True),
        ({0, 1}, (), None, False),
        ({0, 4, 5}, (4, 5), None, False),
        ({0, 2, 4, 1}, (), 3, False),  # the groups are the even sites and the odd ones
    ],
)
def test_an_edge_type_gets_weights_only_if_three_sites_of_every_group_train_on_it(
    monkeypatch, holders, unlabelled, group_size, is_weighed
):
    def stop(rounds, meta_features, *rest):
        raise Killed(set(meta_features.relations))

    monkeypatch.setattr(coordinator, "search_portfolio", stop)
    types = [["pays", "owns", *["rare"] * (k in holders)] for k in range(6)]
    sites = [with_edge_types(k, types[k], k not in unlabelled) for k in range(6)]
    with pytest.raises(Killed) as stopped:
        estimator(SEARCH | {"baselines": "none", "group_size": group_size}, secure=True).fit(sites)
    assert stopped.value.args[0] == {"pays", "owns", *["rare"] * is_weighed}


def test_a_class_that_the_sites_spell_differently_is_noted():
    sites = [replace(GRAPHS[name], classes=(first, "b", "c", "d")) for name, first in zip("abc", "Aaa", strict=True)]
    notes = estimator({"iterations": 0}, secure=True).fit(sites, 0).result_["notes"]
    assert sum('count as different: "A", "a". If' in note for note in notes) == 1


@pytest.mark.parametrize("task", ["classification", "regression", "multilabel"])
def test_the_sums_before_and_after_the_pooled_rule_do_not_differ_by_a_small_sites_counts(task, monkeypatch):
    sums, exchange = [], SecureChannel.exchange

    def recorded(channel, requests):
        replies = exchange(channel, requests)
        if isinstance(requests, list) and isinstance(requests[0], messages.Decide):
            sums.append(messages.encode(replies[0]))
        return replies

    monkeypatch.setattr(SecureChannel, "exchange", recorded)
    sites = [graph_for("regression" if task == "classification" else task, n, n) for n in (32, 200, 240)]
    if task == "classification":
        sites = [replace(x, labels=(x.labels > 170) * 1, classes=("no", "yes"), reading={}) for x in sites]
    kind, metric = (FederatedRegressor, None) if task == "regression" else (FederatedClassifier, "roc_auc")
    kind("random", jobs=1, metric=metric, settings=QUICK_FEDERATION | {"baselines": "none"}, secure=True).fit(sites, 0)
    assert len(sums) == 2 and sums[0] == sums[1]


@pytest.mark.parametrize(("task", "metric", "least"), [("regression", "r2", 0.5), ("multilabel", "roc_auc", 0.8)])
def test_numbers_and_sets_are_learned(task, metric, least):
    kind = FederatedRegressor if task == "regression" else FederatedClassifier
    settings = QUICK_FEDERATION | {"baselines": "fedavg", "networks": "mlp", "rounds": 60, "iterations": 0}
    settings |= {"dropout": 0, "input_dropout": 0}
    result = kind("random", jobs=1, settings=settings, secure=True).fit(sites_for(task), 0).result_
    assert result["baselines"]["fedavg"]["test"][metric] > least and result["details"]["interval"]


def test_timed_tables_share_aggregates():
    settings = {"baselines": "fedavg", "rounds": 30, "trials": 1}
    result = estimator(settings, secure=True).fit([linked_sites.timed(seed) for seed in range(3)]).result_
    assert result["scores"]["test"]["accuracy"] > 0.75  # the accounts' own columns say nothing


@pytest.mark.parametrize("unlabelled", [(), (3, 4)])
def test_the_aggregates_of_a_single_site_with_labels_are_not_offered(monkeypatch, unlabelled):
    monkeypatch.setattr("graphwright.federation.secure.descriptions.of_offer", None)
    sites = [linked_sites.with_edge_columns(0), linked_sites.plain(1), linked_sites.plain(2)]
    sites += [replace(x, labels=np.full(x.n_nodes, -1)) for x in map(linked_sites.with_edge_columns, unlabelled)]
    assert "no aggregate in common" in estimator({"iterations": 0}, secure=True).fit(sites).result_["notes"][0]


def test_a_site_without_labels_gets_a_model_and_two_sites_with_test_labels_pool_none():
    graph = GRAPHS["c"]
    train, validation, test = graph.splits
    sites = THREE | {"c": replace(graph, splits=(train, validation, test & False))}
    sites["d"] = replace(GRAPHS["d"], labels=np.full(GRAPHS["d"].n_nodes, -1))
    model = estimator({"rounds": 12}, secure=True).fit(sites, 0)
    assert np.mean(model.predict(GRAPHS["d"], "d") == GRAPHS["d"].labels) > 0.6
    assert model.result_["scores"]["test"] is None and model.result_["sites"]["a"]["scores"]["test"]


@pytest.mark.parametrize(
    ("sites", "settings", "options", "message"),
    [
        ("ab", {}, {"secure": True}, "at least three sites, and this run has 2. Of two, each could subtract"),
        ("ab", {}, {"epsilon": 4}, "at least three sites"),
        ("abc", {"baselines": "local,fedpub"}, {"secure": True}, "cannot run: fedpub"),
        ("abc", {"optimiser_at": "sites"}, {"secure": True}, "coordinator takes every step"),
        ("abc", {"group_size": 2}, {"secure": True}, "group_size"),
        ("abc", {"group_size": 3}, {}, "Pass --secure"),
        ("abc", {}, {"epsilon": 0}, "epsilon"),
        ("abc", {}, {"epsilon": float("inf")}, "epsilon"),
        ("abc", {}, {"epsilon": 1, "delta": 0.5}, "delta"),
        ("abc", {}, {"delta": 1e-5}, "goes with --epsilon"),
    ],
)
def test_what_cannot_be_protected_is_refused(sites, settings, options, message):
    with pytest.raises(InputError, match=message):
        estimator(settings, **options).fit({name: GRAPHS[name] for name in sites}, 0)


def test_across_machines_the_results_are_those_of_one_process_and_no_site_tells_its_own(in_one_process, tmp_path):
    lines = lines_to(THREE, tmp_path, a=(True, None, None))
    model = across(lines, SEARCH, out=tmp_path / "hub", secure=True)
    assert outcome(FederatedClassifier.load(tmp_path / "hub")) == outcome(in_one_process)
    assert_only_masked(sent(lines))
    for site, graph in THREE.items():
        found = NodeClassifier.load(tmp_path / "run" / site).predict_proba(graph)
        assert np.array_equal(found, in_one_process.predict_proba(graph, site))
        told = model.result_["sites"][site]
        assert (told["nodes"], told["classes"], told["baselines"], told["scores"]["test"]) == ({}, {}, {}, None)
    assert "The pooled accuracy" in federated(model.result_, tmp_path)
    assert "only sums over 3 sites" in joined(lines.members["a"].result, tmp_path)
    assert "Sum of TrainMany,Masked" in (tmp_path / "run" / "a" / "sent.csv").read_text()


def test_a_killed_site_and_a_killed_coordinator_reuse_no_mask_and_change_nothing(in_one_process, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_INTERVAL", 0)
    lines, once = lines_to(THREE, tmp_path), {"site", "reply", "coordinator"}

    def before(site, request):
        if site == "b" and is_round(request, "candidate 0", 1) and "site" in once:
            once.remove("site")
            lines.start("b")

    def meddle(site, request, reply):
        if site == "a" and is_round(request, "fedavg gcn", 2) and "reply" in once:
            once.remove("reply")
            raise ConnectionError
        return reply

    def killing(channel, requests):
        if is_round(requests, "finalist 1", 2) and "coordinator" in once:
            once.remove("coordinator")
            exchange(channel, requests)
            raise Killed
        return exchange(channel, requests)

    lines.before, lines.meddle, exchange = before, meddle, remote.RemoteChannel.exchange
    monkeypatch.setattr(remote.RemoteChannel, "exchange", killing)
    with pytest.raises(Killed):
        across(lines, SEARCH, out=tmp_path / "hub", secure=True)
    with pytest.raises(InputError, match="secure"):
        across(lines, SEARCH, out=tmp_path / "hub", resume=True)
    assert outcome(across(lines, SEARCH, out=tmp_path / "hub", resume=True, secure=True)) == outcome(in_one_process)
    repeated = [x.number for site, x, _ in lines.replies if site == "a" and is_round(x, "candidate 0", 1)]
    assert not once and repeated[1] == repeated[0] + 1
    assert_only_masked(sent(lines))


def test_no_sum_goes_on_without_a_site_of_its_group(tmp_path, monkeypatch):
    lines = lines_to({name: GRAPHS[name] for name in "abcd"}, tmp_path)

    def leave_after_a_round(site, request, reply):
        if site == "d" and is_round(request, "fedavg gcn", 0):
            lines.stop("d")
            monkeypatch.setattr(remote, "_PATIENCE", 1)  # only now, so that a slow start cannot end the run
        return reply

    lines.meddle = leave_after_a_round
    with pytest.raises(InputError, match="needs every site of its group, and these cannot go on: site d"):
        across(lines, minimum=3, timeout=BRIEF, secure=True)
    without_d = lines_to(THREE, tmp_path, "second")
    with pytest.raises(InputError, match="site a: its data or its folder"):
        across(without_d, secure=True)
    assert any("differ by the part of single sites" in text for text in without_d.told)


def test_groups_choose_their_own_operators_and_go_on_without_one_whose_site_is_away(tmp_path):
    lines = lines_to(GRAPHS, tmp_path)

    def before(site, request):
        if site == "b" and is_round(request, "candidate 0", 1):
            lines.stop("b")
        if site == "a" and is_round(request, "finalist 1", 1) and not lines.is_open("b"):
            lines.start("b")

    lines.before = before
    model = across(lines, {"group_size": 3, "candidates": 4}, minimum=3, timeout=BRIEF, secure=True)
    result, designs = model.result_, [entry["architectures"] for entry in model._run.search["candidates"]]
    assert result["privacy"]["groups"] == [["a", "c", "e"], ["b", "d", "f"]]
    assert all(x[:2] * 3 == x for x in designs) and any(x[0] != x[1] for x in designs)
    causes = {entry["site"]: entry["cause"] for entry in result["consortium"]["missed"]}
    assert causes == {"b": "it was not connected"} | dict.fromkeys("df", "a site of its group was away")
    assert result["consortium"]["without_model"] == result["consortium"]["not_in_pooled_scores"] == []
    assert NodeClassifier.load(tmp_path / "run" / "b").result_["scores"]["test"]["accuracy"] > 0.35
    assert_only_masked(sent(lines))


def test_a_site_that_demands_it_refuses_a_run_in_the_clear(tmp_path):
    lines = lines_to(THREE, tmp_path, b=(True, None, None))
    with pytest.raises(InputError, match=r"^site b: it demands --secure.\nMend"):
        across(lines)
    assert {type(messages.decode(x)) for site, x in sent(lines) if site == "b"} == {
        messages.Hello,
        messages.Failed,
        messages.Done,
    }
    assert any("began a run without --secure" in text for text in lines.told)


def test_a_site_in_a_secure_run_answers_nothing_in_the_clear(tmp_path):
    lines = lines_to(THREE, tmp_path)
    across(lines, secure=True)
    inner = [messages.decode(x.request.numpy().tobytes()) for _, x, _ in lines.replies if isinstance(x, messages.Sum)]
    requests = {type(request): request for request in inner if not isinstance(request, messages.Describe)}
    assert len(requests) == 6
    steps = replace(
        messages.Sum.of(replace(requests[messages.TrainMany].rounds[0], kind="network"), 0, 3), number=10**6
    )
    for request in (*requests.values(), steps):
        assert messages.decode(lines.members["a"].reply_to(messages.encode(request))) == messages.Failed("input")


def test_a_masked_answer_that_is_wrong_stops_the_run(tmp_path):
    def meddle(site, request, reply):
        is_target = site == "c" and is_round(request, "fedavg gcn", 1)
        return replace(reply, words=reply.words + 1) if is_target else reply

    lines = lines_to(THREE, tmp_path)
    lines.meddle = meddle
    with pytest.raises(InputError, match="the masks did not cancel"):
        across(lines, secure=True)
