"""Whole federations for numbers and for sets of labels."""

import json
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from builders import QUICK_FEDERATION
from federation.fake_lines import FakeLines
from federation.other_tasks import answers, graph_for, sites_for, with_other_test_labels
from search.controllers.chat_server import ChatServer
from sklearn import metrics
from typer.testing import CliRunner

from graphwright import FederatedClassifier, FederatedRegressor, InputError, NodeClassifier, NodeRegressor
from graphwright.cli import app
from graphwright.cli.federation_summary import federated, joined
from graphwright.federated import FederatedEstimator
from graphwright.federation import messages
from graphwright.federation.partitions import partition
from graphwright.federation.remote import RemoteSites
from graphwright.runtime import checkpoint
from graphwright.search.controllers import Controller

ESTIMATORS = {"regression": FederatedRegressor, "multilabel": FederatedClassifier}
AT_A_SITE = {"regression": NodeRegressor, "multilabel": NodeClassifier}
LEARNING = {"rounds": 12, "learning_rate": 0.03, "dropout": 0, "input_dropout": 0, "trials": 4, "iterations": 1}
BRIEF = {"trials": 3, "local_trials": 1, "iterations": 1}
EVERY_BASELINE = "local,fedavg,darts,fedpub,flagnns,fedsage"

each_task = pytest.mark.parametrize("task", ESTIMATORS)


class Killed(BaseException):
    pass


def estimator(task, settings=None, **options):
    return ESTIMATORS[task](jobs=1, settings=QUICK_FEDERATION | (settings or {}), **options)


def quiet(model, graphs, split=0, **arguments):
    return model.fit(graphs, split, log=print, **arguments)


def outcome(model):
    history = [{**entry, "seconds": 0} for entry in model._run.search["candidates"]]
    return json.dumps([history, *(model.result_[key] for key in ("scores", "baselines", "chosen", "sites"))])


@cache
def learned(task):
    return quiet(estimator(task, LEARNING | {"baselines": EVERY_BASELINE}), sites_for(task))


@cache
def refitted(task):
    return quiet(estimator(task, BRIEF), sites_for(task), None)


def as_classes(graph):
    names, labels = np.unique(graph.labels.round().astype(int), return_inverse=True)
    return replace(graph, labels=labels, classes=tuple(map(str, names)), reading={})


def without_labels(graph):
    return replace(graph, labels=np.full(graph.n_nodes, -1), classes=(), reading={})


@each_task
def test_the_result_and_every_baseline_beat_the_constant(task):
    result = learned(task).result_
    scores = {name: x["test"][result["metric"]] for name, x in result["baselines"].items()}
    floor = scores.pop("majority")
    assert (result["task"], set(scores)) == (task, set(EVERY_BASELINE.split(",")))
    assert result["scores"]["test"][result["metric"]] > 0.7 and min(scores.values()) > floor + 0.1


@each_task
def test_the_pooled_scores_are_those_of_the_saved_models(task, tmp_path):
    learned(task).save(tmp_path)
    model, parts = ESTIMATORS[task].load(tmp_path), []
    for name, graph in sites_for(task).items():
        test = graph.splits[2][0]
        parts.append((graph.labels[test], answers(AT_A_SITE[task].load(tmp_path / "sites" / name), graph)[test]))
        assert np.array_equal(model.predict(graph, name), learned(task).predict(graph, name))
    true, found = map(np.concatenate, zip(*parts, strict=True))
    scores = model.result_["scores"]["test"]
    if task == "regression":
        assert scores["r2"] == pytest.approx(metrics.r2_score(true, found[:, 0]), abs=1e-5)
        assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(true, found[:, 0]), rel=1e-5)
        assert 0.8 < scores["coverage"] == np.mean((found[:, 1] <= true) & (true <= found[:, 2]))
    else:
        assert scores["macro_f1"] == pytest.approx(metrics.f1_score(true, found[:, 3:], average="macro"))
        assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(true, found[:, :3]), 0.01)
    page, summary = (tmp_path / "report.html").read_text(), federated(model.result_, tmp_path)
    assert ("lie in their 90% intervals" if task == "regression" else "that have each label") in page
    assert f"{scores[model.result_['metric']]:.3f}" in summary and "majority" not in summary
    other = FederatedClassifier if task == "regression" else FederatedRegressor
    with pytest.raises(InputError, match=f"Use a {ESTIMATORS[task].__name__}"):
        other.load(tmp_path)


@each_task
def test_test_labels_change_no_prediction(task):
    sites = sites_for(task)
    changed = {name: with_other_test_labels(graph) for name, graph in sites.items()}
    second = quiet(estimator(task, LEARNING | {"baselines": EVERY_BASELINE}), changed)
    for name, graph in sites.items():
        assert np.array_equal(answers(learned(task).sites_[name], graph), answers(second.sites_[name], graph))
    for name, scores in second.result_["baselines"].items():
        first = learned(task).result_["baselines"][name]
        assert scores["validation"] == first["validation"] and scores["test"] != first["test"]
    assert any('"new"' in warning for warning in second.result_["warnings"]) == (task == "multilabel")


@each_task
def test_across_machines_the_results_are_those_of_one_process(task, tmp_path):
    lines = FakeLines(tmp_path, sites_for(task))
    found = quiet(estimator(task, BRIEF), RemoteSites.of(lines, None, 300), None)
    assert outcome(found) == outcome(refitted(task)) and found.result_["refitted"]
    for name, graph in lines.graphs.items():
        saved = AT_A_SITE[task].load(tmp_path / name)
        assert np.array_equal(answers(saved, graph), answers(refitted(task).sites_[name], graph))
        assert ("90% intervals" in joined(saved.result_, tmp_path)) == (task == "regression")


@each_task
def test_a_killed_run_resumes_exactly(task, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_INTERVAL", 0)
    monkeypatch.setattr(checkpoint, "_SHARE_OF_TIME", np.inf)

    def progress(step, done):
        if step == "finalists" and done > 0.5:
            raise Killed

    sites = sites_for(task)
    with pytest.raises(Killed):
        quiet(estimator(task, BRIEF), sites, None, out=tmp_path, progress=progress)
    resumed = quiet(estimator(task, BRIEF), sites, None, out=tmp_path, resume=True)
    assert outcome(resumed) == outcome(refitted(task))
    assert np.array_equal(*(answers(model.sites_["a"], sites["a"]) for model in (resumed, refitted(task))))


@each_task
def test_a_site_with_impossible_counts_is_left_out_of_its_round(task, tmp_path):
    lines = FakeLines(tmp_path, sites_for(task))

    def meddle(site, request, reply):
        if site == "b" and isinstance(request, messages.Train) and (request.job, request.round) == ("finalist 1", 1):
            return replace(reply, validation=replace(reply.validation, histogram=2 * reply.validation.histogram))
        return reply

    lines.meddle = meddle
    model = estimator(task, {"baselines": "flagnns,fedpub", "iterations": 1, "finalists": 1})
    (missed,) = quiet(model, RemoteSites.of(lines, None, 300)).result_["consortium"]["missed"]
    assert (missed["site"], missed["rounds"]) == ("b", [1]) and "counts" in missed["cause"]


@each_task
@pytest.mark.parametrize("split", [0, None])
def test_sites_that_lack_something_still_get_a_model(task, split, tmp_path):
    graph = graph_for(task, 120, 1)
    train, validation, test = graph.splits
    sites = {
        "whole": graph_for(task, 240),
        "no training": replace(graph, splits=(train & False, validation, test)),
        "no validation": replace(graph, splits=(train, validation & False, test)),
        "no labels": without_labels(graph),
        "no edges": replace(graph, edges=graph.edges[:, :0]),
        "equal labels": replace(graph, labels=graph.labels[[0] * 120]).subgraph(range(12)),
        "three nodes": graph.subgraph([mask[0].argmax() for mask in graph.splits]),
    }
    baselines = "local" if split is None else "local,fedavg,darts,fedpub,fedsage"
    settings = LEARNING | {"baselines": baselines, "rounds": 8, "local_trials": 1}
    quiet(estimator(task, settings), sites, split, out=tmp_path)
    assert not any(re.search("NaN|Infinity", path.read_text()) for path in tmp_path.rglob("*.json"))
    model = ESTIMATORS[task].load(tmp_path)
    for name in ("no training", "no validation", "no labels"):
        found = answers(model.sites_[name], graph)
        if task == "regression":
            assert metrics.r2_score(graph.labels, found[:, 0]) > 0.4
            assert np.mean((found[:, 1] <= graph.labels) & (graph.labels <= found[:, 2])) > 0.75
        else:
            assert metrics.f1_score(graph.labels, found[:, 3:], average="macro") > 0.55
    sentence = "errors at all sites" if task == "regression" else "pooled thresholds"
    told = {x.partition(":")[0] for x in model.result_["warnings"] if sentence in x}
    assert "Site three nodes" in told and "Site whole" not in told


def test_after_the_refit_intervals_are_still_wider_where_the_labels_are_noisy():
    graphs = [graph_for("regression", 700, draw) for draw in range(2)]
    model = quiet(estimator("regression", LEARNING | {"baselines": "none", "labels": False}), graphs, None)
    lower, upper = model.predict_interval(graphs[0], "1").T
    widths, noisy = (upper - lower) / model.predict(graphs[0], "1"), graphs[0].features[:, 2] > 0
    assert model.result_["refitted"] and widths[noisy].mean() > 1.5 * widths[~noisy].mean()


@each_task
def test_a_dirichlet_partition_skews_the_labels_and_the_uncut_graph_is_scored(task):
    graph = graph_for(task, 400)

    def spread(beta):
        return np.std([graph.labels[rows].mean(0) for rows in partition(graph, 4, "dirichlet", beta, 0)], 0).sum()

    assert spread(0.2) > 3 * spread(1000)
    result = quiet(estimator(task, LEARNING | {"beta": 0.5}, partition="dirichlet"), graph).result_
    assert result["scores"]["whole_graph"][result["metric"]] > 0.6


@pytest.mark.parametrize("controller", ["random", "evolution", "rl", "llm"])
def test_a_controller_is_told_errors_without_their_unit(controller, monkeypatch):
    told, tell = [], Controller.tell
    monkeypatch.setattr(Controller, "tell", lambda self, *pair: (told.append(pair[1]), tell(self, *pair)))
    sites = sites_for("regression")
    with ChatServer() as server:
        server.use(monkeypatch)
        choices = {"controller": controller, "llm": server.model if controller == "llm" else None, "metric": "mae"}
        model = quiet(estimator("regression", {"baselines": "none", "proposals": 1}, **choices), sites)
    deviation = np.concatenate([graph.labels[~graph.splits[2][0]] for graph in sites.values()]).std()
    errors = model.leaderboard()["score"]
    assert errors.is_monotonic_increasing and all(feedback.figures.keys() == {"r2"} for feedback in told)
    assert sorted({x.score for x in told}, reverse=True) == pytest.approx(list(1 - errors / deviation))
    assert ("predict a number for each node" in str(server.requests)) == (controller == "llm")


def test_numbers_that_loaded_as_classes_are_read_anew_in_one_process():
    sites = [graph_for("regression"), as_classes(graph_for("regression", 40, 1))]
    model = quiet(FederatedEstimator(jobs=1, settings=QUICK_FEDERATION), sites)
    assert model.result_["task"] == model.sites_["2"].reading_["task"] == "regression"


def test_across_machines_the_task_must_be_named_if_the_sites_differ(tmp_path, monkeypatch):
    first, second, third = sites_for("regression").values()
    lines = FakeLines(tmp_path, {"a": first, "b": as_classes(second), "c": without_labels(third)})
    with pytest.raises(InputError, match=r"regression, classification, none\.\nPass --task"):
        quiet(FederatedEstimator(), RemoteSites.of(lines, None, 300))
    monkeypatch.setattr("graphwright.consortium.connect", lambda kit, task, **_: RemoteSites.of(lines, None, 300, task))
    flags = ["--kit=any", "--task=regression", "--metric=rmse", "--split=0", "--jobs=1", f"--out={tmp_path / 'run'}"]
    ended = CliRunner().invoke(app, ["federate", *flags, *(f"--set={k}={x}" for k, x in QUICK_FEDERATION.items())])
    assert "Each site's RMSE" in ended.output and "Change in error" in (tmp_path / "run" / "report.html").read_text()
    assert [NodeRegressor.load(tmp_path / name).reading_["task"] for name in "abc"] == ["regression"] * 3


@each_task
def test_across_machines_a_site_without_labels_takes_the_others_task(task, tmp_path):
    lines = FakeLines(tmp_path, {"a": graph_for(task), "b": without_labels(graph_for(task, draw=1))})
    quiet(FederatedEstimator(jobs=1, settings=QUICK_FEDERATION), RemoteSites.of(lines, None, 300))
    assert AT_A_SITE[task].load(tmp_path / "b").reading_["task"] == task


@pytest.mark.parametrize(
    ("model", "tasks", "cause"),
    [
        (FederatedRegressor(metric="accuracy"), ["regression"], "among r2, rmse, mae"),
        (FederatedClassifier(metric="accuracy"), ["multilabel"], "among average_precision"),
        (FederatedClassifier(), ["regression"], "Use a FederatedRegressor"),
        (FederatedEstimator(), ["regression", "multilabel"], "site 2: the labels were read for the task multilabel"),
    ],
)
def test_a_metric_or_labels_of_another_task_are_refused(model, tasks, cause):
    with pytest.raises(InputError, match=cause):
        model.fit([graph_for(task) for task in tasks])


@pytest.mark.parametrize("labels", [True, False])
def test_a_sites_own_search_may_read_positions_unless_labels_are_off(labels, monkeypatch):
    seen = []

    def auto(task, *arguments):
        seen.append(task.inputs.store.positions is not None)
        raise Killed

    monkeypatch.setattr("graphwright.search.methods.auto", auto)
    with pytest.raises(Killed):
        quiet(estimator("multilabel", {"baselines": "local", "labels": labels}), sites_for("multilabel"))
    assert seen == [labels]
