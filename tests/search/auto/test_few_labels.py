"""Without a split, few labels are cross-validated."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from builders import small_graph, task_of

from graphwright import NodeClassifier
from graphwright.cli import summaries
from graphwright.graph.splits import make_split
from graphwright.runs import fitting, preparing
from graphwright.runtime.context import RunContext
from graphwright.search import jobs, refit
from graphwright.search.auto.search import task_for_auto

GRAPH = replace(small_graph(200), splits=None)


def fitted(graph, split=None, trials=6):
    return NodeClassifier(jobs=1, settings={"trials": trials}).fit(graph, split)


@pytest.fixture
def no_time_to_refit(monkeypatch):
    monkeypatch.setattr(fitting, "seconds_to_predict", lambda *_: 1e9)


def test_each_example_is_held_out_once_and_its_label_is_then_hidden():
    whole = task_of(small_graph(202))
    task = whole.cross_validated(5, seed=0)
    assert sorted(task.validation.nodes) == sorted(whole.train_and_validation.nodes)
    assert np.array_equal(np.concatenate([part.validation.nodes for part in task.parts]), task.validation.nodes)
    for part in task.parts:
        assert sorted([*part.train.nodes, *part.validation.nodes]) == sorted(task.train.nodes)
        assert np.flatnonzero(part.inputs.visible_labels >= 0).tolist() == sorted(part.train.nodes)
    assert np.ptp([np.bincount(part.validation.y) for part in task.parts], axis=0).max() <= 1


@pytest.mark.parametrize(("nodes", "may", "folds"), [(200, True, 5), (1000, True, 3), (2000, True, 1), (200, False, 1)])
def test_folds_are_for_few_labels_without_a_split(nodes, may, folds):
    assert task_for_auto(task_of(small_graph(nodes)), may, 0).folds == folds


def test_test_labels_change_no_choice(monkeypatch):
    split = make_split(GRAPH, None, 0)
    monkeypatch.setattr(preparing, "split_examples", lambda *_: split)
    monkeypatch.setattr(fitting, "refit", lambda *_: None)
    labels = GRAPH.labels.copy()
    labels[split.test] = (labels[split.test] + 1) % 4
    first, second = fitted(GRAPH), fitted(replace(GRAPH, labels=labels))
    assert np.array_equal(first.predict_proba(GRAPH), second.predict_proba(GRAPH))
    assert first.result_["scores"]["test"]["accuracy"] > 0.7 > second.result_["scores"]["test"]["accuracy"]


def test_the_validation_score_is_out_of_fold():
    noise = replace(GRAPH, labels=np.random.default_rng(0).permutation(GRAPH.labels))
    model = fitted(noise)
    assert model.result_["folds"] == 5 and model.result_["scores"]["validation"]["accuracy"] < 0.5
    assert model.predict_proba(noise).max(1).mean() < 0.5


def test_the_folds_models_stand_in_for_a_refit_that_the_time_does_not_allow(no_time_to_refit, tmp_path):
    model = NodeClassifier(jobs=1, time_limit=1000, settings={"trials": 4}).fit(GRAPH, out=tmp_path)
    members = model._run.model.members
    assert not model.result_["refitted"] and len(members) == 5 * len(model.result_["members"])
    assert sum(member.weight for member in members) == pytest.approx(1)
    assert np.array_equal(NodeClassifier.load(tmp_path).predict_proba(GRAPH), model.predict_proba(GRAPH))


def test_a_refit_that_does_not_fit_in_memory_says_so(monkeypatch):
    monkeypatch.setattr(jobs, "least_bytes", lambda _, shape: np.inf if shape.labelled == GRAPH.n_nodes else 0)
    result = fitted(GRAPH, trials=2).result_
    assert not result["refitted"]
    assert any("refit on every label did not fit in the memory" in note for note in result["notes"])


def test_the_tables_of_the_search_are_freed_before_the_refit(monkeypatch):
    held = {}

    def look(_, task, *rest):
        held.update({name: bool(entries) for name, entries in vars(task.inputs.cache).items()})

    monkeypatch.setattr(fitting, "refit", look)
    fitted(replace(small_graph(2000), splits=None), trials=2)
    assert held["_kept"] and not held["_of_labels"] and not held["_recent"]


def test_with_a_split_validation_labels_are_neither_trained_on_nor_read():
    graph = small_graph(200)
    model = fitted(graph, 0)
    assert "folds" not in model.result_ and len(model._run.model.members) == len(model.result_["members"])
    assert not (model.inputs(graph).visible_labels[~graph.splits[0][0]] >= 0).any()


def test_the_summary_and_the_report_tell_of_the_folds(tmp_path):
    result = NodeClassifier(jobs=1, settings={"trials": 2}).fit(GRAPH, out=tmp_path).result_
    for text in (summaries.fitted(result, tmp_path), (tmp_path / "report.html").read_text("utf-8")):
        assert "cross-validated in 5 folds of 160 nodes" in text


@pytest.mark.parametrize(("seconds", "searching"), [(None, 0.88), (100, 0.88), (10, 0.8), (3, 0.7), (0, 0.7)])
def test_a_short_limit_keeps_seconds_for_the_refit(seconds, searching):
    steps = SimpleNamespace(refits=True, task=SimpleNamespace(folds=5), context=RunContext().lasting(seconds))
    assert fitting._Steps._search_share.fget(steps) == pytest.approx(searching, abs=0.02)


def test_a_shortened_refit_counts_the_members_that_the_result_lists(monkeypatch):
    monkeypatch.setattr(refit, "_seconds_afresh", lambda output, _: 1e9 * (output.trial.number % 2))
    result = NodeClassifier(jobs=1, time_limit=1000, settings={"trials": 10}).fit(GRAPH).result_
    trials = [member["trial"] for member in result["members"]]
    counted = f"{sum(number % 2 == 0 for number in trials)} of {len(trials)} members were trained anew"
    assert any(counted in note for note in result["notes"])


def test_the_leaderboard_names_an_optimiser_only_for_networks():
    board = fitted(GRAPH, trials=12).leaderboard()
    others = board["architecture"].str.startswith(("boosted trees", "kernel ridge"))
    assert others.any() and board["optimiser"].isna().equals(others)
