"""Timed data as it comes: later exports, placeholder dates, and tables or splits that hold the future."""

import numpy as np
import pandas as pd
import pytest
from linked.data import day, shop, timed

from graphwright import Graph, InputError, NodeClassifier, describe

TABLES, LABELS = shop()


def quiet(message):
    pass


def said_by(model, graph, tmp_path, **keywords):
    said = []
    model.save_predictions(tmp_path / "new.csv", graph, log=said.append, **keywords)
    return " ".join(said)


@pytest.fixture(scope="module")
def model():
    return NodeClassifier("lightgbm", jobs=1).fit(timed(TABLES, LABELS[: 6 * 120]), log=quiet)


def test_stored_labels_never_go_to_other_rows_of_a_table_without_ids(tmp_path):
    random = np.random.default_rng(0)
    events = pd.DataFrame({"step": range(900), "card": random.integers(0, 40, 900), "amount": random.random(900)})
    events["label"] = events["card"] % 3 == 0
    fitted = NodeClassifier("lightgbm", jobs=1)
    fitted.fit(Graph.from_tables(events[:600], time="step", links=["card"], label_delay=5), log=quiet)
    whole, moved = (
        Graph.from_tables(x.reset_index(drop=True), reading=fitted.reading_) for x in (events, events[::-1])
    )
    assert len(fitted.inputs(whole).history.nodes) == 600 and "none of those nodes" in said_by(fitted, moved, tmp_path)
    with pytest.warns(UserWarning):
        assert not fitted.inputs(moved).has_labels
    assert fitted.evaluate(moved)["scored"] == fitted.evaluate(whole)["scored"] == 300


def test_a_given_split_leaves_the_label_delay_as_a_gap():
    result = (
        NodeClassifier("lightgbm", jobs=1).fit(timed(TABLES, LABELS, label_delay="60d"), "split", log=quiet).result_
    )
    assert result["nodes"]["train"] == 3 * 120 and "Left out of training: 120 examples" in " ".join(result["notes"])
    assert "50% of the test examples are earlier" in " ".join(result["warnings"])


@pytest.mark.parametrize(("rows", "words"), [("all", 'Column "status" of table "crm"'), ("closed", 'Table "crm"')])
def test_an_untimed_side_table_that_knows_the_future_gets_a_warning(rows, words):
    labels = LABELS.assign(label=(LABELS["customer_id"] % 4 == 0) & (np.random.default_rng(0).random(960) < 0.25))
    crm = pd.DataFrame({"crm_id": range(500, 620), "customer_id": range(120), "owner": ["a", "b", "c"] * 40})
    crm["status"] = np.where(crm["customer_id"].isin(labels["customer_id"][labels["label"]]), "closed", "open")
    tables = TABLES | {"crm": crm if rows == "all" else crm[crm["status"] == "closed"]}
    result = NodeClassifier("lightgbm", jobs=1).fit(timed(tables, labels), "split", log=quiet).result_
    assert f"{words} has no time, and seems to know the future" in " ".join(result["warnings"])


def test_a_time_for_the_predicted_rows_does_not_vouch_for_a_column_filled_in_later():
    labels = LABELS.assign(label=(LABELS["customer_id"] % 4 == 0) & (np.random.default_rng(0).random(960) < 0.25))
    customers = TABLES["customers"].assign(ordered=TABLES["orders"]["ordered"].min())
    customers["status"] = np.where(
        customers["customer_id"].isin(labels["customer_id"][labels["label"]]), "closed", "open"
    )
    graph = timed(TABLES | {"customers": customers}, labels)
    assert graph.database.tables["customers"].times is not None
    warnings = NodeClassifier("lightgbm", jobs=1).fit(graph, "split", log=quiet).result_["warnings"]
    assert 'Column "status" of table "customers" has no time, and seems to know the future' in " ".join(warnings)


@pytest.mark.parametrize("placeholder", ["1970-01-01", "1900-01-01", "9999-12-31", "0001-01-01"])
def test_a_placeholder_is_no_time(placeholder):
    orders = TABLES["orders"].astype({"ordered": str})
    orders.loc[:4, "ordered"] = f"{placeholder} 00:00:00"
    graph = timed(TABLES | {"orders": orders}, LABELS)
    assert np.isinf(graph.database.tables["orders"].times).sum() == 5 and "5 unreadable times" in graph.warnings[0]


def test_a_later_database_that_is_broken_stale_or_richer_gets_a_warning(model, tmp_path):
    past, orders = LABELS[: 6 * 120], TABLES["orders"]
    assert said_by(model, timed(TABLES, past), tmp_path, at=day(240)) == ""
    blank = timed(TABLES | {"orders": orders.assign(amount=np.nan)}, past, reading=model.reading_)
    assert 'Column "amount" of table "orders" has no readable value' in said_by(model, blank, tmp_path)
    assert 'rows of "orders" for each node' in said_by(model, timed(TABLES | {"orders": orders[:300]}, past), tmp_path)
    assert "long before the time of 120 examples" in said_by(model, timed(TABLES, past), tmp_path, at=day(900))
    assert "120 labels from after" in said_by(model, timed(TABLES, LABELS), tmp_path, at=day(240))
    assert said_by(model, timed(TABLES, LABELS), tmp_path, at=day(240), fresh_labels=True) == ""
    with pytest.raises(InputError, match=r"reading=model\.reading_"):
        model.predict(Graph.from_tables(TABLES, table="customers"), at=day(240))


def with_an_order_of(date):
    orders = TABLES["orders"]
    mistyped = orders[:1].assign(order_id=len(orders), ordered=pd.Timestamp(date))
    return timed(TABLES | {"orders": pd.concat([orders, mistyped], ignore_index=True)}, LABELS[: 6 * 120])


@pytest.mark.parametrize("date", ["2004-03-05", "2042-03-05"])
def test_a_mistyped_year_does_not_hide_that_the_tables_end(model, tmp_path, date):
    graph = with_an_order_of(date)
    assert "long before" not in said_by(model, graph, tmp_path, at=day(240))
    assert "long before the time of 120 examples" in said_by(model, graph, tmp_path, at=day(900))


def test_a_scorer_warns_if_a_mistyped_year_is_the_time_at_which_it_predicts(model):
    with pytest.warns(UserWarning, match=r"\(but for 1 row up to 2042-03-05\), long before the time of 120 examples"):
        model.scorer(with_an_order_of("2042-03-05"))


def test_other_tables_columns_are_described_and_weighed(model, tmp_path):
    figures = describe(timed(TABLES, LABELS))
    assert figures["classes"] == LABELS["label"].value_counts().to_dict()
    kinds = {column["name"]: column["kind"] for column in figures["database"]["columns"]}
    assert kinds == {"orders.amount": "number", "products.kind": "category"}
    model.save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.split("Which columns mattered")[1].split("<span>")[1].startswith("products.kind")
