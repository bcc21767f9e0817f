"""Timed examples from the tables to the predictions: nothing later than an example's time reaches it."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linked.data import day, shop, timed

from graphwright import Graph, InputError, NodeClassifier, NodeRegressor
from graphwright.runtime import checkpoint

TABLES, LABELS = shop()
GRAPH = timed(TABLES, LABELS)
AUTO = {"trials": 12}
GINE = {
    "architecture": {"layers": [{"operator": "gine"}] * 2, "dropout": 0.0, "tables": 1, "labels": "summary"},
    "training": {"epochs": 30},
}
MAKERS = {
    "auto": lambda: NodeClassifier(jobs=1, settings=AUTO),
    "gine": lambda: NodeClassifier(jobs=1, architecture=GINE),
    "mini-batches": lambda: NodeClassifier(jobs=1, architecture=GINE, settings={"batch": 128, "epochs": 4}),
    "lightgbm": lambda: NodeClassifier("lightgbm", jobs=1),
}


def written(model, name="predictions.csv"):
    return pd.read_csv(io.BytesIO(model._run.extras[name]))


def rewritten_after(time, seed):
    """Return the data with everything later than a time deleted, changed or added, labels included."""
    random, (other, _) = np.random.default_rng(seed), shop(seed=seed + 1)
    orders, labels = TABLES["orders"], LABELS.copy()
    added = other["orders"][other["orders"]["ordered"] > time].sample(frac=0.6, random_state=seed)
    added = added.assign(order_id=added["order_id"] + 10**6, amount=added["amount"] * 1000)
    later = labels["time"] > time
    labels.loc[later, "label"] = random.choice(["plays", "works"], later.sum())
    labels = labels[~later | (random.random(len(labels)) < 0.8)]
    return TABLES | {"orders": pd.concat([added, orders[orders["ordered"] <= time]], ignore_index=True)}, labels


@pytest.fixture(scope="module")
def fitted():
    return {name: make().fit(GRAPH, "split", log=lambda message: None) for name, make in MAKERS.items()}


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.floats(1, 239), st.integers(0, 100))
def test_rewriting_all_that_is_later_changes_no_prediction(fitted, days, seed):
    time = day(days).round("s")
    rows = pd.DataFrame({"id": range(0, 120, 3), "time": time})
    graph = timed(*rewritten_after(time, seed))
    for model in fitted.values():
        np.testing.assert_allclose(
            model.predict_proba(graph, rows=rows), model.predict_proba(GRAPH, at=time)[::3], atol=1e-6
        )
        assert np.abs(model.predict_proba(graph, at=day(240)) - model.predict_proba(GRAPH, at=day(240))).max() > 1e-3


@pytest.mark.parametrize("way", ["auto", "gine"])
def test_nor_does_it_change_the_model_that_is_fitted(fitted, way):
    tables, labels = rewritten_after(day(210), 0)
    labels.loc[labels["split"] == "test", "label"] = labels["label"][::-1].to_numpy()[labels["split"] == "test"]
    first, second = written(fitted[way]), written(MAKERS[way]().fit(timed(tables, labels), "split", log=print))
    earlier = 7 * 120
    pd.testing.assert_frame_equal(first[:earlier], second[:earlier], atol=1e-6)


def test_a_window_two_keys_away_is_found_and_reported(fitted, tmp_path):
    model = fitted["auto"]
    result = model.result_
    assert result["scores"]["test"]["accuracy"] > 0.95 and result["gain_from_graph"]["verdict"] == "better"
    assert result["periods"]["test"] == ["2024-07-29", "2024-08-28"]
    assert 'as "kind = toy, last 30 days (sum)"' in result["warnings"][0]
    model.save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "240 test examples from 2024-07-29 to 2024-08-28" in page and "The score by period" in page
    assert page.split("Which tables mattered")[1].split("<span>")[1].startswith("products")


def test_a_network_alone_finds_it_among_the_sampled_rows():
    recipe = {
        "architecture": {"layers": [{"operator": "gine"}] * 2, "dropout": 0.0},
        "training": {"epochs": 150, "learning_rate": 0.02},
    }
    result = NodeClassifier(jobs=1, architecture=recipe).fit(GRAPH, "split").result_
    assert result["scores"]["test"]["accuracy"] > 0.8


@pytest.mark.parametrize("way", MAKERS)
def test_a_saved_model_predicts_its_own_file_again(fitted, way, tmp_path):
    fitted[way].save(tmp_path / "run")
    NodeClassifier.load(tmp_path / "run").save_predictions(tmp_path / "new.csv", GRAPH)
    table = pd.read_csv(tmp_path / "new.csv")
    assert list(table)[:3] == ["id", "time", "prediction"] and (pd.to_datetime(table["time"]) == LABELS["time"]).all()
    pd.testing.assert_frame_equal(table, written(fitted[way]), atol=1e-6)


def test_without_labels_every_node_is_predicted_at_the_latest_time(fitted):
    model = fitted["lightgbm"]
    graph = Graph.from_tables(TABLES, reading=model.reading_)
    np.testing.assert_array_equal(
        model.predict_proba(graph), model.predict_proba(GRAPH, at=TABLES["orders"]["ordered"].max())
    )


def test_without_a_split_the_parts_follow_time_and_leave_the_delay_as_a_gap():
    model = NodeClassifier(jobs=1, settings={"trials": 3}).fit(timed(TABLES, LABELS, label_delay="45d"))
    parts = written(model, "split.csv").groupby("time")["split"].unique().map(list).tolist()
    assert parts[-5:] == [["gap"], ["validation"], ["gap"], ["test"], ["test"]] and parts[:3] == [["train"]] * 3
    assert model.result_["refitted"] and "folds" not in model.result_


@pytest.mark.parametrize(("delay", "is_read"), [("30d", True), ("0d", True), ("400d", False)])
def test_a_label_is_read_only_once_it_is_old_enough(delay, is_read):
    """Each customer keeps one random label, so only their own earlier labels tell it."""
    labels = LABELS.assign(label=np.random.default_rng(0).permutation(120)[LABELS["customer_id"]] % 2)
    tables = TABLES | {"customers": TABLES["customers"][["customer_id"]], "orders": TABLES["orders"][:20]}
    result = (
        NodeClassifier("lightgbm", jobs=1).fit(timed(tables, labels, label_delay=delay), "split", log=print).result_
    )
    assert (result["scores"]["test"]["accuracy"] > 0.95) == is_read


def test_an_example_never_reads_its_own_label_even_with_no_delay():
    labels = LABELS.assign(label=np.random.default_rng(0).integers(0, 2, len(LABELS)))
    model = NodeClassifier("lightgbm", jobs=1).fit(timed(TABLES, labels, label_delay="0d"), "split")
    assert model.result_["scores"]["validation"]["accuracy"] < 0.62 > model.result_["scores"]["test"]["accuracy"]


def test_numbers_at_times_come_with_intervals():
    model = NodeRegressor(jobs=1, settings={"trials": 4}).fit(timed(TABLES, LABELS, "toys"), "split")
    scores = model.result_["scores"]["test"]
    assert scores["r2"] > 0.3 and 0.8 < scores["coverage"] < 0.97
    assert list(written(model)) == ["id", "time", "prediction", "lower", "upper"]


def test_one_table_of_events_is_linked_by_shared_values():
    random = np.random.default_rng(0)
    events = pd.DataFrame({"step": range(1500), "card": random.integers(0, 60, 1500), "amount": random.random(1500)})
    events["label"] = events.groupby("card")["amount"].shift().fillna(0) > 0.5
    model = NodeClassifier("lightgbm", jobs=1).fit(Graph.from_tables(events, time="step", links=["card"]), log=print)
    assert model.result_["scores"]["test"]["accuracy"] > 0.9 and model.result_["periods"]["test"] == ["1200", "1499"]


def test_a_killed_run_resumes_to_the_same_predictions(fitted, tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def kill(step, done):
        if done > 0.4:
            shutil.copytree(tmp_path / "first", tmp_path / "killed", ignore=shutil.ignore_patterns(".*"))
            raise Killed

    monkeypatch.setattr(checkpoint, "_INTERVAL", 0.2)
    with pytest.raises(Killed):
        MAKERS["auto"]().fit(GRAPH, "split", out=tmp_path / "first", progress=kill)
    resumed = MAKERS["auto"]().fit(GRAPH, "split", out=tmp_path / "killed", resume=True)
    pd.testing.assert_frame_equal(written(resumed), written(fitted["auto"]), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: NodeClassifier("gcn"), "gcn cannot use examples with times"),
        (lambda: NodeClassifier("autoheg"), "Pass --method auto"),
        (
            lambda: NodeClassifier(architecture={"architecture": {"layers": [{"operator": "cheb"}]}}),
            "could read rows later",
        ),
    ],
)
def test_a_method_that_could_read_the_future_says_so(make, words):
    with pytest.raises(InputError, match=words):
        make().fit(GRAPH, "split")


def warnings_with(tables, labels=LABELS):
    return NodeClassifier("lightgbm", jobs=1).fit(timed(tables, labels), "split", log=print).result_["warnings"]


def test_a_column_of_another_table_that_gives_the_label_away_gets_a_warning():
    notes = LABELS[["customer_id", "time"]].rename(columns={"time": "ordered"}).assign(outcome=LABELS["label"])
    warning = " ".join(warnings_with(TABLES | {"notes": notes}))
    assert 'Column "outcome" of table "notes"' in warning and "--ignore notes.outcome" in warning


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (TABLES["orders"].groupby("customer_id").size(), "the later ones included"),
        (TABLES["orders"].groupby("customer_id")["ordered"].max(), "after their own time"),
        (np.arange(120) < 30, 'all of class "plays"'),
    ],
)
def test_an_untimed_column_that_knows_the_future_gets_a_warning(column, words):
    labels = LABELS.assign(label=LABELS["label"].where(LABELS["customer_id"] < 30, "works"))
    warnings = warnings_with(TABLES | {"customers": TABLES["customers"].assign(summary=np.asarray(column))}, labels)
    assert any('"summary" of table "customers" has no time' in x and words in x for x in warnings)


def test_a_given_split_that_ignores_time_gets_a_warning():
    *_, warning = warnings_with(TABLES, LABELS.assign(split=np.resize(["train", "validation", "test"], len(LABELS))))
    assert "Leave out --split to split by time" in warning
