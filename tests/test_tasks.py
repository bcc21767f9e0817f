"""Numbers and sets of labels, through every method and all that follows a fit."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from builders import QUICK
from sklearn import metrics
from task_graphs import graph_of, numbers_graph, sets_graph, with_other_test_labels

from graphwright import InputError, NodeClassifier, NodeRegressor
from graphwright.runtime import checkpoint

TASKS = {"regression": (NodeRegressor, numbers_graph()), "multilabel": (NodeClassifier, sets_graph())}
AUTO = {"trials": 12}
METHODS = {
    "auto": ("auto", AUTO),
    "autoheg": ("autoheg", QUICK | {"operators": "gcn,sage,gprgnn", "drop": 1, "epochs": 60}),
    "the paper's": ("autoheg-paper", QUICK | {"operators": "gcn,sage", "shrink_rounds": 0, "epochs": 60, "trials": 0}),
    "snag": ("snag", {"operators": "gcn,sage", "iterations": 1, "candidates": 2, "candidate_epochs": 5, "trials": 0}),
    "sage": ("sage", {"epochs": 60}),
    "mini-batches": ("sage", {"epochs": 20, "batch": 32}),
    "linear": ("linear", {"epochs": 100}),
    "lightgbm": ("lightgbm", {}),
}
each_task = pytest.mark.parametrize("task", TASKS)


def answers(model, graph):
    if isinstance(model, NodeRegressor):
        return np.column_stack([model.predict(graph), model.predict_interval(graph)])
    return np.hstack([model.predict_proba(graph), model.predict(graph)])


def written(model):
    return pd.read_csv(io.BytesIO(model._run.extras["predictions.csv"]), keep_default_na=False)


@pytest.fixture(scope="module")
def fitted():
    return {task: kind(jobs=1, settings=AUTO).fit(graph, 0) for task, (kind, graph) in TASKS.items()}


@each_task
@pytest.mark.parametrize("way", METHODS)
def test_every_method_learns_and_no_test_label_changes_a_prediction(task, way):
    (kind, graph), (method, settings) = TASKS[task], METHODS[way]
    model = kind(method, jobs=1, settings=settings).fit(graph, 0)
    result = model.result_
    assert result["task"] == task
    assert result["scores"]["test"][result["metric"]] > result["baselines"]["majority"]["test"][result["metric"]] + 0.2
    other = kind(method, jobs=1, settings=settings).fit(with_other_test_labels(graph), 0, log=lambda message: None)
    assert other.result_["scores"]["test"] != result["scores"]["test"]
    pd.testing.assert_frame_equal(written(other)[written(model).columns], written(model), check_exact=True)


def test_the_scores_of_numbers_follow_from_the_written_predictions(fitted):
    graph, model = TASKS["regression"][1], fitted["regression"]
    table, test = written(model), graph.splits[2][0]
    assert list(table) == ["id", "prediction", "lower", "upper"]
    true, (predicted, lower, upper) = graph.labels[test], table.iloc[test, 1:].to_numpy().T
    expected = {
        "r2": metrics.r2_score(true, predicted),
        "rmse": metrics.root_mean_squared_error(true, predicted),
        "mae": metrics.mean_absolute_error(true, predicted),
        "coverage": np.mean((lower <= true) & (true <= upper)),
    }
    assert model.result_["scores"]["test"] == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(answers(model, graph)[test], table.iloc[test, 1:], rtol=1e-6)


def test_the_scores_of_sets_follow_from_the_written_predictions(fitted):
    graph, model = TASKS["multilabel"][1], fitted["multilabel"]
    table, test = written(model), graph.splits[2][0]
    assert list(table) == ["id", "prediction", *(f"probability_{name}" for name in graph.classes)]
    decided = np.array([[name in cell.split(";") for name in graph.classes] for cell in table["prediction"]])
    true, probabilities = graph.labels[test], table.iloc[test, 2:]
    expected = {
        "average_precision": metrics.average_precision_score(true, probabilities),
        "roc_auc": metrics.roc_auc_score(true, probabilities),
        "macro_f1": metrics.f1_score(true, decided[test], average="macro"),
        "micro_f1": metrics.f1_score(true, decided[test], average="micro"),
    }
    assert model.result_["scores"]["test"] == pytest.approx(expected)
    thresholds = [row["threshold"] for row in model.result_["details"]["per_label"]]
    assert (decided == model.predict(graph)).all() and (decided == (model.predict_proba(graph) >= thresholds)).all()


@each_task
def test_the_graph_is_found_to_help(fitted, task):
    assert fitted[task].result_["gain_from_graph"]["verdict"] == "better"


@each_task
def test_a_saved_model_predicts_the_same_and_only_its_own_estimator_opens_it(fitted, task, tmp_path):
    (kind, graph), model = TASKS[task], fitted[task]
    model.save(tmp_path)
    np.testing.assert_array_equal(answers(kind.load(tmp_path), graph), answers(model, graph))
    with pytest.raises(InputError, match=f"Open it with {kind.__name__}.load"):
        ({NodeClassifier, NodeRegressor} - {kind}).pop().load(tmp_path)


@each_task
def test_few_labels_are_cross_validated_and_refitted(task):
    kind, graph = TASKS[task]
    result = kind(jobs=1, settings={"trials": 6}).fit(replace(graph, splits=None)).result_
    assert (result["folds"], result["refitted"]) == (5, True) and result["scores"]["test"][result["metric"]] > 0.7


@each_task
def test_a_killed_run_resumes_to_the_same_predictions(fitted, task, tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def kill(step, done):
        if done > 0.4:
            shutil.copytree(tmp_path / "first", tmp_path / "killed", ignore=shutil.ignore_patterns(".*"))
            raise Killed

    monkeypatch.setattr(checkpoint, "_INTERVAL", 0)
    monkeypatch.setattr(checkpoint, "_SHARE_OF_TIME", np.inf)
    kind, graph = TASKS[task]
    with pytest.raises(Killed):
        kind(jobs=1, settings=AUTO).fit(graph, 0, out=tmp_path / "first", progress=kill)
    resumed = kind(jobs=1, settings=AUTO).fit(graph, 0, out=tmp_path / "killed", resume=True)
    assert resumed.result_["seconds"]["before_resuming"] > 0
    np.testing.assert_allclose(answers(resumed, graph), answers(fitted[task], graph), rtol=1e-5)


@pytest.mark.parametrize("method", ["lightgbm", "mlp"])
def test_a_skewed_number_is_predicted_as_a_mean_or_as_a_median(method):
    random = np.random.default_rng(0)
    features = random.normal(size=(6000, 1))
    median = 100 * np.exp(0.7 * features[:, 0])
    graph = graph_of(np.zeros((2, 0), int), features, median * random.lognormal(size=6000))
    for metric, truth in (("rmse", median * np.exp(0.5)), ("mae", median)):
        settings = {"dropout": 0, "epochs": 150} if method == "mlp" else {}
        model = NodeRegressor(method, metric=metric, jobs=1, settings=settings).fit(graph, 0)
        assert np.median(model.predict(graph) / truth) == pytest.approx(1, abs=0.15)
        lower, upper = model.predict_interval(graph).T
        assert lower.min() >= 0 and np.median(upper - truth) > 2 * np.median(truth - lower)


def test_intervals_hold_nine_in_ten_and_are_wider_where_the_model_knows_less():
    random = np.random.default_rng(0)
    features = random.normal(size=(6000, 3))
    is_noisy = features[:, 1] > 0
    labels = 3 * features[:, 0] + np.where(is_noisy, 1.0, 0.25) * random.normal(size=6000)
    graph = graph_of(np.zeros((2, 0), int), features, labels)
    lower, upper = NodeRegressor("linear", jobs=1).fit(graph, 0).predict_interval(graph).T
    covered, test = (lower <= labels) & (labels <= upper), graph.splits[2][0]
    assert covered[test].mean() == pytest.approx(0.9, abs=0.025)
    assert [covered[test & group].mean() for group in (is_noisy, ~is_noisy)] == pytest.approx([0.9, 0.9], abs=0.05)
    assert np.mean((upper - lower)[is_noisy]) > 2.5 * np.mean((upper - lower)[~is_noisy])


def test_intervals_widen_on_a_graph_without_the_known_labels(fitted):
    graph, model = TASKS["regression"][1], fitted["regression"]
    with pytest.warns(UserWarning, match="has none of those nodes"):
        elsewhere = model.predict_interval(replace(graph, ids=graph.ids + "x"))
    assert np.diff(elsewhere).mean() > 1.3 * np.diff(model.predict_interval(graph)).mean()


@pytest.mark.parametrize(("shift", "unit"), [(0, 1e-9), (1.7e9, 100), (-5e20, 1e18)])
def test_the_labels_unit_does_not_matter(shift, unit):
    plain, moved = (numbers_graph(of=of) for of in (lambda x: x, lambda x: shift + unit * x))
    first, second = (NodeRegressor("lightgbm", jobs=1).fit(graph, 0) for graph in (plain, moved))
    np.testing.assert_allclose((written(second)["prediction"] - shift) / unit, first.predict(plain), atol=1e-2)


def test_each_labels_probability_is_calibrated():
    random = np.random.default_rng(0)
    features = random.normal(size=(6000, 3))
    truth = 1 / (1 + np.exp([0, 2, 4] - features * [1, 2, 1.5]))
    labels = (random.random(truth.shape) < truth).astype(np.int8)
    graph = graph_of(np.zeros((2, 0), int), features, labels, ("a", "b", "c"))
    undertrained = NodeClassifier("mlp", jobs=1, settings={"epochs": 12}).fit(graph, 0)
    assert (np.abs(undertrained.predict_proba(graph) - truth).mean(0) < [0.06, 0.06, 0.025]).all()


@pytest.mark.parametrize(
    ("task", "metric", "words"),
    [
        ("regression", "accuracy", "among r2, rmse, mae"),
        ("multilabel", "accuracy", "among average_precision, roc_auc, macro_f1"),
        ("multilabel", "mae", "or --task regression"),
    ],
)
def test_a_metric_of_another_task_is_refused(task, metric, words):
    kind, graph = TASKS[task]
    with pytest.raises(InputError, match=words):
        kind("lightgbm", metric=metric).fit(graph, 0)


@pytest.mark.parametrize(("task", "words"), [("regression", "has the label 1,"), ("multilabel", "has the same labels")])
def test_constant_labels_are_refused(task, words):
    kind, graph = TASKS[task]
    with pytest.raises(InputError, match=words):
        kind("lightgbm").fit(replace(graph, labels=np.ones_like(graph.labels)), 0)


def test_a_label_that_never_occurs_gets_a_warning_and_no_probability():
    graph = sets_graph()
    graph = replace(graph, labels=np.pad(graph.labels, ((0, 0), (1, 0))), classes=("ghost", *graph.classes))
    with pytest.warns(UserWarning, match='never occur on a training node.*"ghost"'):
        model = NodeClassifier("lightgbm", jobs=1).fit(graph, 0)
    assert not model.predict_proba(graph)[:, 0].any() and model.predict_proba(graph)[:, 1].any()


def test_a_far_label_gets_a_warning():
    graph = numbers_graph()
    row = np.flatnonzero(graph.splits[0][0])[0]
    graph.labels[row] = 1e6
    with pytest.warns(UserWarning, match=f'Node "n{row}" has the label 1e.06'):
        NodeRegressor("lightgbm", jobs=1).fit(graph, 0)


@each_task
def test_a_column_that_knows_the_label_gets_a_warning(task):
    kind, graph = TASKS[task]
    copy = np.log(graph.labels) if task == "regression" else graph.labels[:, 2]
    with pytest.warns(UserWarning, match='Column "copy" alone tells whether'):
        kind("lightgbm", jobs=1).fit(replace(graph, features=pd.DataFrame({"copy": copy})), 0)


def test_each_estimator_takes_its_own_labels():
    graph = numbers_graph()
    with pytest.raises(InputError, match="Fit a NodeRegressor"):
        NodeClassifier().fit(graph)
    counts = ((graph.labels - graph.labels.min()) // 20).astype(int)
    as_classes = replace(graph, labels=counts, classes=tuple(map(str, range(counts.max() + 1))))
    models = [NodeRegressor("lightgbm", jobs=1).fit(x, 0) for x in (as_classes, replace(graph, labels=counts * 1.0))]
    np.testing.assert_array_equal(models[0].predict(graph), models[1].predict(graph))
