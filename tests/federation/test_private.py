"""Differential privacy: what one node can move, the noise, the ledger, and whole runs."""

import itertools
import json
import math
import signal
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import torch
from federation import linked_sites
from federation.other_tasks import graph_for
from federation.secure_sites import THREE, Killed, across, assert_only_masked, inside, lines_to
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.canaries import lower_bound
from graphwright import FederatedClassifier, FederatedRegressor, Graph, InputError, NodeClassifier, TableOptions
from graphwright.cli.federation_summary import federated, joined
from graphwright.features import blocks
from graphwright.features.agreement import summarise
from graphwright.features.encoding import Encoder
from graphwright.federation import messages, remote
from graphwright.federation.channel import InProcessChannel
from graphwright.federation.private import noise, training
from graphwright.federation.private.accounting import epsilon_of
from graphwright.federation.private.features import wide_scales
from graphwright.federation.private.histograms import BINS, histogram, sample_of
from graphwright.federation.private.ledger import Charge, Ledger
from graphwright.federation.private.statistics import Statistics
from graphwright.federation.protection import Protection
from graphwright.federation.remote import RemoteSites
from graphwright.federation.secure.summing import Summing
from graphwright.federation.site import Site
from graphwright.graph.example_rows import examples_of
from graphwright.graph.example_splits import split_by_id
from graphwright.readers.synthetic import planted_classes
from graphwright.targets.transform import Moments

BUDGET = messages.PrivacyBudget(4, 1e-6)
ONLY_SHARED = {"baselines": "none"}

pytestmark = [pytest.mark.usefixtures("patient"), pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture
def seeded_noise(monkeypatch):
    """For tests of scores, which must not fail once in a while."""
    monkeypatch.setattr(noise, "gaussian", np.random.default_rng(0).standard_normal)


def table(nodes, draw, task="classification"):
    """The label follows from a skewed number and from which of two vocabularies the words come."""
    random = np.random.default_rng(draw)
    amount, topic = random.normal(size=nodes), random.integers(0, 2, nodes)
    signal = amount + 2 * topic - 1 + 0.3 * random.normal(size=nodes)
    labels = {
        "classification": np.where(signal > 0, "high", "low"),
        "regression": 500 + 100 * signal,
        "multilabel": np.where(signal > 0, "high;", "low;") + np.where(topic, "art", "law"),
    }
    return pd.DataFrame(
        {
            "id": [f"{draw}-{k}" for k in range(nodes)],
            "amount": np.exp(8 + amount).round(2),
            "opened": pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 700, nodes), "D"),
            "region": random.choice(["north", "south"], nodes),
            "tags": [";".join(f"w{10 * k + word}" for word in random.choice(10, 4)) for k in topic],
            "label": labels[task],
        }
    )


def graph_of(nodes, task="classification", seed=0):
    ends = np.random.default_rng(seed).choice(nodes["id"], (2 * len(nodes), 2))
    return Graph.from_tables(nodes, pd.DataFrame(ends, columns=["source", "target"]), task=task)


def every_statistic(graph, model):
    found = Statistics(graph, split_by_id(examples_of(graph), None, 0))
    values = [found.size(), found.columns(model), found.features(model), found.covariance(model), found.gradient(model)]
    if graph.task == "regression":
        return [*values, found.numbers()]
    return [*values, np.array([found.names()[name] for name in ("high", "low", "art", "law", "canary")], float)]


@settings(max_examples=24, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["classification", "regression", "multilabel"]),
    st.sampled_from([0, -1e300, 1e12, math.nan]),
    st.sampled_from([1e-3, 1.0, 1e30, math.nan]),
    st.integers(0, 999),
)
def test_one_node_and_its_edges_move_no_statistic_by_more_than_one(task, amount, size_of_weights, seed):
    nodes, random = table(40, 0, task), torch.Generator().manual_seed(seed)
    label = {"classification": "canary", "regression": 1e30, "multilabel": "canary;high;low;art;law"}[task]
    added = nodes[:1].assign(id=f"canary {seed}", amount=amount, tags="w1;w2;w3;" * 9, label=label)
    graphs = graph_of(nodes, task), graph_of(pd.concat([added, nodes], ignore_index=True), task, seed=1)
    encoder = Encoder.agree([summarise(graphs[0])])
    read = np.flatnonzero(abs(encoder.transform(graphs[1])).sum(0).A1)
    outputs = {"classification": 3, "regression": 1, "multilabel": 2}[task]
    basis, weights = (size_of_weights * torch.randn(x, generator=random) for x in ((len(read), 6), (7, outputs)))
    names, moments = ("high", "low"), Moments(40, 500.0, 1e4, 0.0, False)
    model = messages.SharedModel(task, encoder.to_json(), names, (), moments, tuple(read.tolist()), basis, weights)
    moves = [np.linalg.norm(x - y) for x, y in zip(*(every_statistic(x, model) for x in graphs), strict=True)]
    assert 0.5 < max(moves) <= 1 + 1e-9 and np.isfinite(moves).all()


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_one_row_of_a_matrix_moves_no_statistic_by_more_than_one(form):
    features = np.random.default_rng(0).normal(size=(41, 50)) * np.append(np.ones(40), 1e20)[:, None]
    whole = replace(planted_classes(41, 0.9, 0), features=form(features.astype(np.float32)))
    encoder = Encoder.agree([summarise(whole)])
    assert wide_scales(encoder).all()
    model = messages.SharedModel("classification", encoder.to_json(), ("0",), (), None, (*range(50),))
    model = replace(model, basis=torch.ones(50, 3), weights=torch.zeros(4, 2))
    both = (every_statistic(graph, model) for graph in (whole, whole.subgraph(np.arange(40))))
    assert 0.99 < max(np.linalg.norm(x - y) for x, y in zip(*both, strict=True)) <= 1 + 1e-6


@pytest.mark.parametrize("spec", [None, "0.5/0.3/0.1", "0"])
def test_a_nodes_part_of_the_split_depends_on_no_other_node(spec):
    graph = planted_classes(2000, 0.9, 0)
    graph = replace(graph, splits=(np.ones((1, 2000), bool), np.zeros((1, 2000), bool), np.zeros((1, 2000), bool)))
    whole, half = (split_by_id(examples_of(x), spec, 3) for x in (graph, graph.subgraph(np.arange(1000))))
    shares = {None: (0.6, 0.2, 0.2), "0.5/0.3/0.1": (0.5, 0.3, 0.1), "0": (1, 0, 0)}[spec]
    for part, share in zip(("train", "validation", "test"), shares, strict=True):
        nodes = getattr(whole, part)
        assert np.array_equal(nodes[nodes < 1000], getattr(half, part)) and abs(len(nodes) / 2000 - share) < 0.04


def test_the_noise_is_normal_and_no_seed_repeats_it():
    def drawn():
        torch.manual_seed(0)
        np.random.seed(0)
        return noise.noised(np.zeros((400, 500)), 30.0)

    first, second = drawn().ravel(), drawn().ravel()
    assert scipy.stats.kstest(first / 30, "norm").pvalue > 1e-9 and abs(np.corrcoef(first, second)[0, 1]) < 0.02
    assert np.array_equal(first, np.rint(first * 64) / 64)


@pytest.mark.parametrize("epsilon", [0.01, 1, 8, 1000])
def test_the_account_is_not_below_the_exact_one_of_the_gaussian_mechanism(epsilon):
    """By the formula of Balle and Wang 2018."""
    whole = training.whole_charge("", messages.PrivacyBudget(epsilon, 1e-6)).multiplier
    assert 0.99 * epsilon < epsilon_of([3 * whole] * 9, 0.9e-6) <= epsilon
    first, second = scipy.stats.norm.logcdf(np.array([0.5, -0.5]) / whole - epsilon * whole)
    assert 1e-9 < math.exp(first) - math.exp(epsilon + second) <= 0.9e-6


def test_canaries_bound_epsilon_below_the_claim_and_above_it_without_noise(monkeypatch):
    assert 0.3 < lower_bound(4, 1e-6, runs=10) < 4
    monkeypatch.setattr(noise, "gaussian", np.zeros)
    assert lower_bound(4, 1e-6, runs=10) > 4


def test_a_ledger_survives_its_process_and_holds_all_runs_to_the_sites_own_budget(tmp_path):
    file, quarter = tmp_path / "ledger.json", 2 * training.whole_charge("", BUDGET).multiplier

    def allowed(run, asked):
        return sum(Ledger(file, BUDGET).spend(Charge(run, "gradient", quarter), asked) for _ in range(9))

    assert allowed("first", messages.PrivacyBudget(2.8, 1e-6)) == 2
    assert allowed("second", messages.PrivacyBudget(1000, 0.01)) == 2
    assert Ledger(file).spent(1e-6, "first") < 2.8 < 3.9 < Ledger(file).spent(1e-6) <= 4
    assert not Ledger(None).spend(Charge("run", "names", 1e6, delta=1e-6), BUDGET)
    file.write_text(file.read_text()[:-20])
    with pytest.raises(InputError, match="cannot be read"):
        Ledger(file)


def test_a_ledger_of_format_1_is_read_and_a_later_one_is_refused(tmp_path):
    text = '{"format": 1, "charges": [{"run": "7f", "statistic": "names", "multiplier": 2.0, "delta": 1e-07}]}'
    (tmp_path / "ledger.json").write_text(text)
    assert Ledger(tmp_path / "ledger.json").charges == (Charge("7f", "names", 2.0, 1e-7),)
    (tmp_path / "ledger.json").write_text(text.replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match="newer Graphwright"):
        Ledger(tmp_path / "ledger.json")


@pytest.mark.usefixtures("seeded_noise")
@pytest.mark.parametrize("task", ["classification", "regression", "multilabel"])
def test_a_site_without_labels_learns_from_the_others(task):
    truth, kind = table(300, 9, task), FederatedRegressor if task == "regression" else FederatedClassifier
    sites = {str(draw): graph_of(table(500, draw, task), task) for draw in range(3)}
    sites["new"] = graph_of(truth.assign(label=None), task)
    model = kind(jobs=1, settings=ONLY_SHARED, epsilon=4).fit(sites)
    metric = {"classification": "accuracy", "regression": "r2", "multilabel": "roc_auc"}[task]
    assert model.result_["scores"]["test"][metric] > 0.7
    assert model.sites_["new"].score(graph_of(truth, task)) > 0.7
    assert 3.95 < model.sites_["new"].result_["privacy"]["spent"] <= 4


@pytest.mark.usefixtures("seeded_noise")
def test_the_graph_layer_is_the_sites_own_and_no_edge_bears_on_what_it_sends(monkeypatch):
    models, run = [], training.PrivateTraining.run
    monkeypatch.setattr(training.PrivateTraining, "run", lambda self, x: (run(self, x), models.append(self.model)))
    designs = []
    for homophily in (0.95, 0.0):
        monkeypatch.setattr(noise, "gaussian", np.random.default_rng(0).standard_normal)
        edges = planted_classes(400, homophily, 0).edges
        sites = [replace(planted_classes(400, 0.9, 0, draw), edges=edges) for draw in range(3)]
        result = FederatedClassifier(jobs=1, settings=ONLY_SHARED, epsilon=4).fit(sites).result_
        designs.append((result["sites"]["1"]["architecture"], result["scores"]["test"]["accuracy"]))
    assert messages.encode(messages.Release("size", 1, models[0])) == messages.encode(
        messages.Release("size", 1, models[1])
    )
    assert [name for name, _ in designs] == ["appnp_10", "linear model without the graph"]
    assert designs[0][1] > designs[1][1] + 0.15 > 0.65


def test_the_class_of_one_node_is_not_told_and_its_site_still_knows_it(monkeypatch):
    names, totals = set(), Summing.totals

    def recorded(*arguments, **keywords):
        found = totals(*arguments, **keywords)
        names.update(found[0].named)
        return found

    monkeypatch.setattr(Summing, "totals", recorded)
    tables = [table(300, draw).assign(part=["train", "train", "validation"] * 100) for draw in range(3)]
    tables[0].loc[0, "label"] = "canary"
    model = FederatedClassifier(jobs=1, settings={"local_trials": 2}, epsilon=8).fit([*map(graph_of, tables)], "part")
    assert names == {"high", "low"}
    assert list(model.sites_["1"].classes_) == ["canary", "high", "low"] and "canary" not in model.sites_["2"].classes_


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_with_too_few_labels_for_the_noise_each_site_keeps_its_own_model(task):
    kind, sites = (
        FederatedRegressor if task == "regression" else FederatedClassifier,
        [graph_for(task, 200, k) for k in range(3)],
    )
    result = kind(jobs=1, settings={"local_trials": 4}, epsilon=0.05).fit(sites, 0).result_
    assert "too few to stand out from the noise" in result["notes"][0]
    assert result["scores"]["test"][result["metric"]] > result["baselines"]["local"]["test"][result["metric"]] - 0.02


@pytest.mark.usefixtures("seeded_noise")
def test_linked_tables_share_their_own_columns_alone():
    sites = [linked_sites.shop(seed) for seed in range(3)]
    result = FederatedClassifier(jobs=1, settings={"local_trials": 3}, epsilon=8).fit(sites).result_
    assert result["sites"]["1"]["architecture"] == "linear model without the graph"
    assert result["scores"]["test"]["accuracy"] > 0.8


def test_what_has_no_account_is_refused(monkeypatch):
    with pytest.raises(InputError, match="does not serve timed examples"):
        FederatedClassifier(epsilon=4).fit([linked_sites.timed(seed) for seed in range(3)])
    with pytest.raises(InputError, match="own columns, and they have none"):
        FederatedClassifier(epsilon=4).fit([graph_of(table(50, draw)[["id", "label"]]) for draw in range(3)])
    monkeypatch.setitem(sys.modules, "opacus", None)
    with pytest.raises(InputError, match=r"\[privacy\]"):
        Protection.of(False, 4, None)


def ledger_of(folder):
    return json.loads((folder / "ledger.json").read_text())["charges"]


def test_a_kill_in_one_process_refunds_nothing(tmp_path, monkeypatch):
    carry, exchanges = InProcessChannel.carry, []

    def killed(channel, requests):
        exchanges.append(carry(channel, requests))
        if len(exchanges) == 20:
            raise Killed
        return exchanges[-1]

    monkeypatch.setattr(InProcessChannel, "carry", killed)
    model = FederatedClassifier(jobs=1, settings=ONLY_SHARED, epsilon=8)
    with pytest.raises(Killed):
        model.fit(THREE, 0, out=tmp_path)
    before = ledger_of(tmp_path / "sites" / "a")
    result = model.fit(THREE, 0, out=tmp_path, resume=True).result_
    after = ledger_of(tmp_path / "sites" / "a")
    assert after[: len(before)] == before and sum(x["statistic"] == "gradient" for x in after) == training.ROUNDS
    assert "had 29 of its 30 rounds" in result["notes"][0] and model.sites_["a"].result_["privacy"]["spent"] <= 8
    privacy = model.fit(THREE, 0, out=tmp_path, overwrite=True).sites_["a"].result_["privacy"]
    assert privacy["spent"] <= 8 < 12 < privacy["spent_in_all_runs"]


def test_across_machines_kills_refund_nothing_and_only_noisy_sums_leave_a_site(tmp_path, monkeypatch):
    lines, once = lines_to(THREE, tmp_path, a=(False, 8, None)), {"site", "coordinator"}

    def meddle(site, request, reply):
        if site == "a" and getattr(inside(request), "round", 0) == 5 and "site" in once:
            once.remove("site")
            lines.start("a")
            raise ConnectionError
        return reply

    def killing(channel, requests):
        replies = exchange(channel, requests)
        if getattr(inside(requests), "round", 0) == 9 and "coordinator" in once:
            once.remove("coordinator")
            raise Killed
        return replies

    lines.meddle, exchange = meddle, remote.RemoteChannel.exchange
    monkeypatch.setattr(remote.RemoteChannel, "exchange", killing)
    with pytest.raises(Killed):
        across(lines, out=tmp_path / "hub", epsilon=8)
    across(lines, out=tmp_path / "hub", resume=True, epsilon=8)
    result = FederatedClassifier.load(tmp_path / "hub").result_
    assert not once and "had 28 of its 30 rounds" in result["notes"][0]
    rounds = {x: sum(y["statistic"] == "gradient" for y in ledger_of(lines.safeguards[x].kit.path)) for x in "ab"}
    assert rounds == {"a": 30, "b": 30}
    assert_only_masked([(site, content) for site, _, content in lines.replies])
    assert {x.kind for _, x, _ in lines.replies if isinstance(x, messages.Sum)} == {"Release"}
    assert result["scores"] == {"validation": None, "test": None} and not result["sites"]["a"]["nodes"]
    assert "No score leaves a site" in federated(result, tmp_path)
    assert b"No score leaves a site" in (tmp_path / "hub" / "report.html").read_bytes()
    own = NodeClassifier.load(tmp_path / "run" / "a").result_
    assert own["scores"]["test"]["accuracy"] > 0.8 and "This site spent ε" in joined(own, tmp_path)

    again = lines_to(THREE, tmp_path, "second", a=(False, 8, None))
    with pytest.raises(InputError, match="site a: this run would pass its own privacy budget"):
        across(again, epsilon=1)
    with pytest.raises(InputError, match="site a: it demands --epsilon"):
        across(again, secure=True)


def test_a_site_stops_at_its_own_budget_whatever_the_coordinator_asks(tmp_path, monkeypatch):
    lines, honest = lines_to(THREE, tmp_path, a=(False, 4, None)), training.whole_charge
    monkeypatch.setattr(training, "whole_charge", lambda run, _: honest(run, messages.PrivacyBudget(6, 1e-6)))
    assert "has spent its privacy budget" in across(lines, epsilon=4).result_["notes"][0]
    assert 3.5 < Ledger(lines.safeguards["a"].kit.path / "ledger.json").spent(1e-6) <= 4
    for request in (messages.Describe(0), messages.Score(("result",))):
        asked = replace(messages.Sum.of(request, 0, 3), number=10**6)
        assert messages.decode(lines.members["a"].reply_to(messages.encode(asked))) == messages.Failed("input")


@pytest.fixture
def after_a_run(tmp_path):
    """Site a's way of answering, with the model that it was last sent. It has no budget left."""
    tables = {
        name: table(200, draw).assign(remark=None, label=lambda x: (x["label"] == "high") * 1)
        for draw, name in enumerate("abc")
    }
    lines = lines_to({name: graph_of(nodes) for name, nodes in tables.items()}, tmp_path, a=(False, 8, None))
    FederatedClassifier(jobs=1, settings=ONLY_SHARED, epsilon=8).fit(RemoteSites.of(lines, None, 300), log=print)
    numbers = itertools.count(10**6)

    def answer(request):
        if isinstance(request, messages.Release):
            request = replace(messages.Sum.of(request, 0, 3), number=next(numbers))
        return messages.decode(lines.members["a"].reply_to(messages.encode(request)))

    return lines, answer, {type(x): x for _, x, _ in lines.replies}


def test_a_release_whose_error_or_length_would_tell_of_the_nodes_is_refused(after_a_run, monkeypatch):
    _, answer, sent = after_a_run
    model, refused = sent[messages.Conclude].model, messages.Failed("input")
    encoder = Encoder.from_json(model.encoder)

    def reading(name, block):
        return replace(model, encoder=replace(encoder, columns=encoder.columns | {name: block}).to_json())

    unsound = [
        replace(model, weights=model.weights[:, 0]),
        replace(model, weights=model.weights[:, :1]),
        replace(model, basis=model.basis[None]),
        replace(model, features=(10**9, *model.features[1:])),
        replace(model, task="regression", moments=Moments(9, 0.0, 1.0, 0.0, False), weights=model.weights[:, :1]),
        reading("region", encoder.columns["amount"]),
        reading("label", encoder.columns["region"]),
        reading("tags", blocks.Terms("tokens", ["w1"], [])),
        reading("amount", blocks.Vectors([0.0], [1.0])),
        # These could ask for any amount of memory for each node.
        reading("remark", blocks.Vectors([0.0] * 5000, [1.0] * 5000)),
        reading("Amount_", encoder.columns["amount"]),
        replace(model, features=model.features[:1] * len(model.features)),
        replace(model, features=tuple(range(600)), basis=torch.zeros(600, len(model.weights) - 1)),
        replace(model, basis=torch.zeros(len(model.features), 999), weights=torch.zeros(1000, model.weights.shape[1])),
        replace(model, names=tuple(map(str, range(2000))), weights=torch.zeros(len(model.weights), 2001)),
    ]
    for multiplier in (1e6, 1):  # the budget has no room for the second, so only the request can be its reason
        assert [answer(messages.Release("gradient", multiplier, x)) for x in unsound] == [refused] * len(unsound)
    assert answer(messages.Release("numbers", 1e6, model)) == refused
    assert answer(replace(sent[messages.Conclude], model=replace(model, task="regression"))) == refused
    monkeypatch.setattr(Statistics, "of", None)  # with the budget spent, nothing is computed
    assert len(answer(messages.Release("gradient", 1, model)).words) == 2 + model.weights.numel()


def test_a_site_keeps_its_task_and_takes_no_blank_column_for_a_split(tmp_path):
    """Either would succeed on this table, and fail on one with another node."""
    nodes = table(50, 0).assign(remark=None, label=[0, 1] * 25)
    site = lines_to({"a": graph_of(nodes)}, tmp_path).members["a"]

    def answer(run, **changes):
        return messages.decode(site.reply_to(messages.encode(replace(messages.Begin(run, 0, None), **changes))))

    for changes in ({"task": "regression"}, {"split": "remark"}):
        assert answer("clear", **changes) == messages.Done()
        assert answer("private", **changes, privacy=BUDGET) == messages.Failed("input")
    assert answer("private", task="classification", privacy=BUDGET) == messages.Done()


def test_a_run_goes_on_only_under_the_protection_that_it_began_with(tmp_path):
    lines = lines_to({"a": THREE["a"]}, tmp_path)

    def answer(**protection):
        lines.start("a")
        return messages.decode(
            lines.members["a"].reply_to(messages.encode(messages.Begin("run", 0, "0", **protection)))
        )

    assert answer(privacy=BUDGET) == answer(privacy=BUDGET) == messages.Done()
    weaker = ({}, {"secure": True}, {"privacy": replace(BUDGET, epsilon=100)})
    assert [answer(**protection) for protection in weaker] == [messages.Failed("input")] * 3


def test_a_site_that_dies_before_the_last_message_still_gets_its_model(tmp_path):
    lines = lines_to(THREE, tmp_path)
    lines.before = lambda site, request: site == "a" and isinstance(request, messages.Finish) and lines.stop("a")
    across(lines, ONLY_SHARED, timeout=4, epsilon=8)
    lines.start("a")
    lines.members["a"].conclude()
    assert NodeClassifier.load(tmp_path / "run" / "a").result_["scores"]["test"]["accuracy"] > 0.5


def test_a_new_run_that_is_killed_before_its_first_release_resumes_with_a_whole_budget(tmp_path, monkeypatch):
    def killed(*_):
        raise Killed

    model = FederatedClassifier(jobs=1, settings=ONLY_SHARED, epsilon=8)
    model.fit(THREE, 0, out=tmp_path)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(training.PrivateTraining, "run", killed)
        model.fit(THREE, 0, out=tmp_path, overwrite=True)
    assert model.fit(THREE, 0, out=tmp_path, resume=True).result_["notes"] == []
    assert len({charge["run"] for charge in ledger_of(tmp_path / "sites" / "a")}) == 2


def test_a_site_whose_labels_do_not_suit_the_metric_takes_another():
    tables = [table(300, draw, "regression").assign(part=["train", "train", "validation"] * 100) for draw in range(3)]
    tables[0].loc[tables[0]["part"] == "validation", "label"] = 500.0
    model = FederatedRegressor(jobs=1, metric="r2", settings=ONLY_SHARED, epsilon=8)
    model.fit([graph_of(nodes, "regression") for nodes in tables], "part")
    assert [site.result_["metric"] for site in model.sites_.values()] == ["rmse", "r2", "r2"]
    assert "Site 1 is scored by rmse, as r2 does not suit its labels." in model.result_["notes"]


def test_a_class_that_the_sites_spell_differently_is_noted():
    tables = [table(300, draw) for draw in range(3)]
    tables[0]["label"] = tables[0]["label"].replace("high", "High")
    notes = FederatedClassifier(jobs=1, settings=ONLY_SHARED, epsilon=8).fit([*map(graph_of, tables)]).result_["notes"]
    assert sum('count as different: "High", "high". If' in note for note in notes) == 1


def with_vectors(nodes, width, **options):
    """Three sites, of which the last leaves the column of vectors blank."""
    vectors = [json.dumps(row) for row in np.random.default_rng(0).normal(size=(nodes, width)).round(2).tolist()]
    tables = [table(nodes, draw).assign(vector=vectors if draw < 2 else None) for draw in range(3)]
    edges = [pd.DataFrame({"source": x["id"], "target": x["id"].to_numpy()[::-1]}) for x in tables]
    return [Graph.from_tables(*pair, options=TableOptions(**options)) for pair in zip(tables, edges, strict=True)]


@pytest.mark.usefixtures("seeded_noise")
def test_a_site_may_leave_a_column_of_vectors_blank_though_its_kind_is_set():
    sites = with_vectors(500, 8, kinds={"vector": "embedding"})
    result = FederatedClassifier(jobs=1, settings=ONLY_SHARED, epsilon=8).fit(sites).result_
    assert result["scores"]["test"]["accuracy"] > 0.7


def test_a_blank_column_of_long_vectors_is_refused_before_any_site_pays(monkeypatch):
    monkeypatch.setattr(Ledger, "spend", None)
    with pytest.raises(InputError, match='site 3 leaves the column "vector" blank'):
        FederatedClassifier(jobs=1, settings=ONLY_SHARED, epsilon=8).fit(with_vectors(30, 4_100))


def test_a_site_builds_its_model_only_when_it_has_left_and_goes_on_alone_after_a_kill(tmp_path, monkeypatch):
    lines, handled = lines_to(THREE, tmp_path), []
    with monkeypatch.context() as patch:
        patch.setattr(Site, "handle", lambda site, request: handled.append(request))
        FederatedClassifier(settings={"local_trials": 2}, epsilon=8).fit(RemoteSites.of(lines, None, 300), log=print)
    begin = next(x for _, x, _ in lines.replies if isinstance(x, messages.Begin))
    assert not handled and messages.decode(lines.members["a"].reply_to(messages.encode(begin))) == messages.Failed(
        "input"
    )
    lines.start("a")
    assert lines.members["a"].is_done()
    lines.members["a"].conclude()
    result = NodeClassifier.load(tmp_path / "run" / "a").result_
    assert result["privacy"]["groups"] == [["a", "b", "c"]] and result["scores"]["test"]["accuracy"] > 0.8


def test_nodes_that_only_edges_name_move_no_statistic():
    nodes, options = table(40, 0), TableOptions(unknown_nodes="add")
    edges = pd.DataFrame({"source": "0-0", "target": ["0-1", *(f"outside {k}" for k in range(50))]})
    graphs = [Graph.from_tables(nodes, x, options=options) for x in (edges[:1], edges)]
    encoder = Encoder.agree([summarise(graphs[0])])
    model = messages.SharedModel("classification", encoder.to_json(), features=tuple(range(0, 300)))
    model = replace(model, basis=torch.ones(300, 2), weights=torch.ones(3, 1))
    assert graphs[1].n_nodes == 90
    assert all(map(np.allclose, *(every_statistic(graph, model) for graph in graphs)))


def test_ctrl_c_wastes_no_budget(tmp_path, monkeypatch):
    carry, exchanges = InProcessChannel.carry, itertools.count()

    def interrupted(channel, requests):
        if next(exchanges) == 20:
            signal.raise_signal(signal.SIGINT)
        return carry(channel, requests)

    monkeypatch.setattr(InProcessChannel, "carry", interrupted)
    model = FederatedClassifier(jobs=1, settings=ONLY_SHARED, epsilon=8)
    assert model.fit(THREE, 0, out=tmp_path).result_["interrupted"]
    assert model.fit(THREE, 0, out=tmp_path, resume=True).result_["notes"] == []


def test_after_ctrl_c_at_the_coordinator_the_sites_wait_and_the_run_resumes(tmp_path):
    lines, rounds = lines_to(THREE, tmp_path), itertools.count()

    def before(site, request):
        if site == "a" and getattr(inside(request), "statistic", None) == "gradient" and next(rounds) == 5:
            signal.raise_signal(signal.SIGINT)

    lines.before = before
    assert across(lines, ONLY_SHARED, out=tmp_path / "hub", epsilon=8).result_["interrupted"]
    assert not any(isinstance(request, messages.Conclude) for _, request, _ in lines.replies)
    assert not list(tmp_path.glob("run/*/run.json"))

    resumed = across(lines, ONLY_SHARED, out=tmp_path / "hub", resume=True, epsilon=8).result_
    assert not resumed["interrupted"] and resumed["notes"] == []
    at_site = NodeClassifier.load(tmp_path / "run" / "a").result_
    assert 7.9 < at_site["privacy"]["spent"] <= 8 and at_site["scores"]["test"]["accuracy"] > 0.5


def test_only_the_site_that_has_nothing_to_learn_from_ends_without_a_model(tmp_path):
    sites = {"none": replace(THREE["a"], labels=np.full(240, -1))} | THREE
    FederatedClassifier(jobs=1, settings={"local_trials": 1}, epsilon=0.01, delta=0.005).fit(sites, 0, out=tmp_path)
    model = FederatedClassifier.load(tmp_path)
    assert list(model.sites_) == ["a", "b", "c"] and model.sites_["a"].result_["privacy"]["spent"] <= 0.01
    assert (
        "Site none has no model" in model.result_["warnings"][-1] and "Lower --delta" in model.result_["warnings"][-2]
    )


def test_numbers_at_one_site_and_words_at_another_are_refused():
    tables = [table(50, 0), table(50, 1), table(50, 2).assign(amount=["some", "much"] * 25)]
    with pytest.raises(InputError, match="number at site 1, category at site 3"):
        FederatedClassifier(epsilon=4).fit([*map(graph_of, tables)])


def test_a_noisy_histogram_gives_a_columns_scale_or_none():
    random = np.random.default_rng(0)
    counts = histogram(random.lognormal(10.5, 0.4, 1500))
    samples = [sample_of(counts + 60 * random.normal(size=BINS), 60) for _ in range(300)]
    assert all(0.5 < x.std() / 16_400 < 2 for x in samples if len(x)) and sum(map(np.any, samples)) > 290
    assert not any(len(sample_of(60 * random.normal(size=BINS), 60)) for _ in range(300))
