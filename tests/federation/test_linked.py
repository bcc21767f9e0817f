"""Federations of sites with edge columns, linked tables and timed examples."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from federation.fake_lines import FakeLines
from federation.linked_sites import MONTH, START, from_payments, payments, plain, shop, timed, with_edge_columns

from graphwright import FederatedClassifier, FederatedRegressor, Graph, InputError, NodeClassifier
from graphwright.federation import messages
from graphwright.federation.checks import BadReply, check
from graphwright.federation.partitions import as_known
from graphwright.federation.remote import RemoteSites
from graphwright.federation.site_data import SiteData
from graphwright.graph.example_rows import examples_of
from graphwright.graph.example_splits import split_examples
from graphwright.relational.sharing import HashedAggregate, in_common
from graphwright.runs.requests import Asked, request_of
from graphwright.runs.run import predict_within

QUICK = {"trials": 3, "local_trials": 3, "rounds": 12, "iterations": 1, "candidates": 1, "candidate_rounds": 1}
QUICK |= {"finalists": 1, "width": 16, "layers": 1, "networks": "sage", "fine_tune": 2}
FRACTIONS = "0.5/0.25/0.25"


def federate(sites, split=FRACTIONS, kind=FederatedClassifier, options=None, **settings):
    return kind("evolution", jobs=1, settings=QUICK | settings, **(options or {})).fit(sites, split, log=print)


def table_of(federation, site, name="predictions.csv"):
    return pd.read_csv(io.BytesIO(federation._run.sites[site].files()[name]))


def notes_of(federation):
    return " ".join(federation.result_["notes"])


def data_of(graph):
    return SiteData(graph, split_examples(examples_of(graph), None, 0))


@pytest.fixture(scope="module")
def in_time():
    return federate({"a": timed(0), "b": timed(1)}, baselines="local,fedavg,fedpub")


def test_each_site_is_split_and_scored_on_its_own_periods(in_time):
    site = in_time.sites_["a"].result_
    ends = {part: [pd.Timestamp(x) for x in period] for part, period in site["periods"].items()}
    assert ends["train"][1] < ends["validation"][0] <= ends["validation"][1] < ends["test"][0]
    assert ends["test"][1] == START + 6 * MONTH and site["nodes"]["all"] == 240
    assert list(table_of(in_time, "a"))[:3] == ["id", "time", "prediction"] and len(table_of(in_time, "a")) == 240
    periods = json.loads(in_time._run.sites["a"].files()["insights.json"])["by_period"]
    assert sum(period["nodes"] for period in periods) == site["nodes"]["test"]


def test_the_federated_networks_read_the_tables_and_nothing_needs_edges(in_time):
    result = in_time.result_
    assert result["baselines"]["fedavg"]["test"]["roc_auc"] > 0.8 and result["scores"]["test"]["roc_auc"] > 0.85
    assert set(result["baselines"]) == {"local", "fedavg", "majority"}
    assert "did not run: PFGNAS, fedpub" in notes_of(in_time)
    assert not any(x.predictor.architecture.layers for x in in_time._run.sites["a"].model.pipelines[0].members)


def test_a_saved_model_predicts_rows_and_a_time_of_a_later_graph(in_time, tmp_path):
    in_time.save(tmp_path / "run")
    saved = NodeClassifier.load(tmp_path / "run" / "sites" / "a")
    nodes, edges, labels = payments(0)
    _, more, truth = payments(0, months=8)
    later = pd.concat([edges, more[more["time"] > START + 6 * MONTH]])
    graph, model = Graph.from_tables(nodes, later, reading=saved.reading_), saved._run.model

    def predicted(**asked):
        return predict_within(None, model, request_of(saved._run, graph, Asked(**asked)).inputs).values[:, 0]

    known = table_of(in_time, "a")["probability_large"]
    assert np.allclose(predicted(rows=labels[["id", "time"]]), known, atol=1e-4)
    is_large = truth["label"][-40:] == "large"
    found = predicted(at=str(START + 8 * MONTH))
    assert found[is_large].mean() > found[~is_large].mean() + 0.2


def test_later_rows_and_test_labels_change_no_earlier_prediction(in_time):
    """The last month's payments and labels are rewritten at both sites, and one gets later examples too."""

    def rewritten(seed):
        nodes, edges, labels = payments(seed)
        is_late = edges["time"] > START + 5 * MONTH
        edges.loc[is_late, ["amount", "channel"]] = 1e6, "cheque"
        edges.loc[is_late, "target"] = nodes["id"][0]
        labels.loc[labels["time"] == START + 6 * MONTH, "label"] = ["small", "large"] * 20
        if seed:
            labels = pd.concat([labels, labels.assign(time=labels["time"] + 6 * MONTH, label=None)])
        return from_payments(nodes, edges, labels)

    changed = federate({"a": rewritten(0), "b": rewritten(1)}, baselines="local,fedavg,fedpub")
    for site in "ab":
        before, after = table_of(in_time, site), table_of(changed, site)
        pd.testing.assert_frame_equal(before[:200], after[:200], check_exact=True)
        assert not before[200:].equals(after[200:240])


def test_across_machines_the_results_are_the_same_and_no_name_leaves(in_time, tmp_path):
    lines = FakeLines(tmp_path, {"a": timed(0), "b": timed(1)})
    found = federate(RemoteSites.of(lines, None, 300), baselines="local,fedavg,fedpub")
    assert found.result_["scores"] == in_time.result_["scores"]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "b" / "predictions.csv"), table_of(in_time, "b"))
    assert any(isinstance(request, messages.Survey) for _, request, _ in lines.replies)
    assert not any(word in sent for _, _, sent in lines.replies for word in (b"secret", b"amount", b"A0-", b"2024-"))


@pytest.mark.parametrize(
    ("make", "task", "metric", "least"),
    [
        (timed, "regression", "r2", 0.5),
        (timed, "multilabel", "roc_auc", 0.8),
        (shop, "classification", "roc_auc", 0.85),
        (shop, "regression", "r2", 0.5),
        (with_edge_columns, "multilabel", "roc_auc", 0.85),
    ],
)
def test_every_task_is_learned_and_refitted(make, task, metric, least):
    kind, sites = FederatedRegressor if task == "regression" else FederatedClassifier, [make(k, task) for k in (0, 1)]
    federation = federate(sites, None, kind, local_trials=2)
    assert federation.result_["refitted"] and federation.result_["scores"]["test"][metric] > least
    assert federation.result_["baselines"]["fedavg"]["test"][metric] > least - 0.25
    assert len(federation.predict(sites[0], "1")) == len(examples_of(sites[0]).nodes)


def test_a_site_without_labels_or_times_gets_a_model_of_timed_examples():
    nodes, edges, labels = payments(2)
    unlabelled = Graph.from_tables(nodes, edges, time="time")
    federation = federate({"a": timed(0), "b": timed(1), "new": unlabelled}, local_trials=1)
    found = table_of(federation, "new")
    assert list(found["id"]) == list(nodes["id"]) and found["time"].nunique() == 1
    assert np.mean(found["prediction"].to_numpy() == labels["label"][-40:].to_numpy()) > 0.7


def test_a_plain_site_joins_one_with_edge_columns_in_every_baseline():
    sites = {"columns": with_edge_columns(0), "plain": plain(1)}
    names = "local,fedavg,darts,fedpub,flagnns,fedsage"
    federation = federate(sites, baselines=names, rounds=1, local_trials=1, trials=2)
    assert set(federation.result_["baselines"]) == {*names.split(","), "majority"}
    for name, graph in sites.items():
        shared = federation._run.sites[name].model.pipelines[0].linked.aggregator.names
        assert "edges by source: count" in shared and not any("amount" in x for x in shared)
        assert np.allclose(
            federation.predict_proba(graph, name)[:, 0], table_of(federation, name)["probability_large"], atol=1e-4
        )


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (with_edge_columns, timed, "examples of site 2 have times, and those of site 1 have none"),
        (shop, plain, "site 1 has linked tables, and site 2 has nodes and edges"),
    ],
)
def test_forms_that_cannot_share_a_network_are_refused(first, second, words):
    with pytest.raises(InputError, match=words):
        federate([first(0), second(1)])


def test_tables_with_other_names_share_nothing_and_the_run_says_so():
    other = shop(1)
    tables, (link,) = dict(other.database.tables), other.database.links
    tables["sales"] = tables.pop("orders")
    other = replace(other, database=replace(other.database, tables=tables, links=(replace(link, table="sales"),)))
    federation = federate([shop(0), other], trials=1)
    assert "no aggregate in common" in notes_of(federation) and federation.result_["scores"]["test"]["roc_auc"] > 0.8


def test_a_leak_through_a_table_is_warned_of_at_its_site():
    federation = federate({"leaky": shop(0, leak=True), "sound": shop(1)}, baselines="none", trials=1)
    found = {name: " ".join(site.result_["warnings"]) for name, site in federation.sites_.items()}
    assert 'Column "amount" of table "orders"' in found["leaky"] and "orders" not in found["sound"]


@pytest.mark.parametrize("make", [timed, shop, with_edge_columns])
def test_one_graph_is_cut_with_its_examples_and_its_split(make):
    graph = make(0)
    examples = examples_of(graph)
    federation = federate(graph, options={"clients": 2}, baselines="fedavg", trials=1, rounds=2)
    parts = pd.concat([table_of(federation, site, "split.csv") for site in "12"])
    tested = examples.graph.ids[split_examples(examples, FRACTIONS, 0).test]
    assert len(parts) == len(examples.nodes) and sorted(parts["id"][parts["split"] == "test"]) == sorted(tested)
    is_scored = bool(federation.result_["scores"].get("whole_graph"))
    assert is_scored == (make is with_edge_columns) == ("uncut graph" not in notes_of(federation))


def test_a_partition_reads_no_later_edge():
    graph = timed(0)
    times = graph.database.tables["edges"].times
    assert np.array_equal(as_known(graph, np.median(times)).edges, graph.edges[:, times <= np.median(times)])


def test_a_site_takes_another_sites_windows_and_keeps_its_own_scales():
    nodes, edges, labels = payments(1)
    slower = [
        x.assign(time=START + 10 * (x["time"] - START)) for x in (edges.assign(amount=edges["amount"] * 100), labels)
    ]
    sites = data_of(timed(0)), data_of(from_payments(nodes, *slower))
    assert {x.span for x in sites[0].catalogue.chosen} != {x.span for x in sites[1].catalogue.chosen}
    shared = in_common([x.catalogue.chosen for x in sites], [x.catalogue.digests for x in sites])
    first, second = (x.linked_encoder(shared).aggregator for x in sites)
    assert first.names == second.names and len(set(shared) & set(sites[0].catalogue.chosen)) > 0.9 * len(shared)
    column, known = first.names.index("edges by source: mean of amount"), sites[1].split.train_and_validation
    values = second.transform(sites[1].graph.database, sites[1].rows.nodes[known], sites[1].rows.times[known])[
        :, column
    ]
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=1e-3)
    with pytest.raises(InputError, match="an aggregate that these tables do not give"):
        sites[0].linked_encoder((HashedAggregate("0" * 16),))


def test_single_tables_of_events_share_aggregates_whatever_their_files_are_called(tmp_path):
    def catalogue(seed):
        edges = payments(seed)[1].drop(columns="target")
        edges.assign(label=np.where(edges["amount"] > 20, "large", "small")).to_csv(
            tmp_path / f"{seed}bank.csv", index=False
        )
        return data_of(Graph.load(tmp_path / f"{seed}bank.csv", links=["source"], time="time")).catalogue

    first, second = catalogue(0), catalogue(1)
    assert len(in_common([first.chosen], [first.digests, second.digests])) > len(first.chosen) / 2 > 10


def test_a_resumed_run_keeps_its_aggregates_without_asking_the_sites_again(tmp_path):
    class Killed(BaseException):
        pass

    def kill(step, done):
        if step.startswith("baseline"):
            raise Killed

    def run(**arguments):
        estimator = FederatedClassifier("evolution", jobs=1, settings=QUICK | {"baselines": "fedavg", "trials": 1})
        return estimator.fit(RemoteSites.of(lines, 1, 300), FRACTIONS, out=tmp_path / "run", log=print, **arguments)

    lines = FakeLines(tmp_path, {"a": shop(0), "b": shop(1)})
    with pytest.raises(Killed):
        run(progress=kill)
    lines.start("b")
    run(resume=True)
    asked = [request for site, request, _ in lines.replies if site == "b"]
    first, second = (request.aggregates for request in asked if isinstance(request, messages.Agree))
    assert first == second != () and sum(isinstance(request, messages.Survey) for request in asked) == 1


ONE, OTHER = "a" * 16, "b" * 16


@pytest.mark.parametrize(
    "offer",
    [
        messages.Offer((ONE, ONE), ()),
        messages.Offer((ONE,), (HashedAggregate(OTHER),)),
        messages.Offer((ONE,), (HashedAggregate(ONE),) * 2),
        messages.Offer((ONE,), tuple(HashedAggregate(ONE, span) for span in range(1, 302))),
        messages.Offer(tuple(f"{k:016x}" for k in range(3001)), ()),
        messages.Done(),
    ],
)
def test_a_bad_offer_is_refused(offer):
    with pytest.raises(BadReply):
        check(messages.Survey("timed"), offer, None, None)


@pytest.mark.parametrize("fields", [("amount", None), (ONE, 0.0), (ONE, float("inf"))])
def test_an_aggregate_travels_only_as_a_hash_and_a_span(fields):
    with pytest.raises(ValueError, match="HashedAggregate"):
        HashedAggregate(*fields)
