"""Aggregates against plain pandas."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from relational.databases import DAY, START, database_of, graph, shop, shop_examples, shop_frames

from graphwright.relational import selection
from graphwright.relational.aggregator import Aggregator


def table_of(database, nodes, times, **changes) -> pd.DataFrame:
    with mock.patch.object(selection, "_ALIKE", 2):  # so that no column gives way for being like another
        aggregator = replace(Aggregator.fit(database, nodes, times, max_width=3000), **changes)
    return pd.DataFrame(aggregator.over(database).unscaled(nodes, times), columns=aggregator.names)


class Shop:
    """No two orders share a time, so that pandas and the index agree on the latest."""

    def __init__(self) -> None:
        self.frames = shop_frames(0)
        self.frames["orders"]["time"] += np.arange(1500)
        nodes, times = shop_examples(60)
        self.nodes, self.times = np.append(nodes, [0, 1, 2]), np.append(times, [np.inf] * 3)
        self.table = table_of(shop(self.frames), self.nodes, self.times, sample=2000)

    def seen(self, table: str, time: float) -> pd.DataFrame:
        return self.frames[table][self.frames[table].time <= time].sort_values("time")

    def check(self, name: str, by_hand) -> None:
        expected = [by_hand(f"c{node}", time) for node, time in zip(self.nodes, self.times, strict=True)]
        np.testing.assert_allclose(self.table[name], np.array(expected, float), rtol=1e-5, atol=1e-6)


@pytest.fixture(scope="module")
def case():
    return Shop()


def dated(rows):
    return rows[rows.time < np.inf]


def spread(values):
    return values.std(ddof=0) if values.count() > 1 else np.nan


OF_ORDERS = {
    "count": lambda rows, now: len(rows),
    "sum of amount": lambda rows, now: rows.amount.sum(),
    "mean of amount": lambda rows, now: rows.amount.mean(),
    "min of amount": lambda rows, now: rows.amount.min(),
    "max of amount": lambda rows, now: rows.amount.max(),
    "spread of amount": lambda rows, now: spread(rows.amount),
    "mean of log amount": lambda rows, now: np.log1p(rows.amount).mean(),
    "mean of amount is blank": lambda rows, now: rows.amount.isna().mean(),
    "distinct channel": lambda rows, now: rows.channel.nunique(),
    "sum of channel = web": lambda rows, now: (rows.channel == "web").sum(),
    "sum of amount where channel = web": lambda rows, now: rows.amount[rows.channel == "web"].sum(),
    "last amount": lambda rows, now: dated(rows).amount.tail(1).mean(),
    "the last row's amount, if channel = web": lambda rows, now: (
        dated(rows).tail(1).query("channel == 'web'").amount.mean()
    ),
    "mean of amount, last 5 rows": lambda rows, now: dated(rows).amount.tail(5).mean(),
    "time since the last row": lambda rows, now: now - dated(rows).time.max(),
    "time since the first row": lambda rows, now: now - dated(rows).time.min(),
    "time since the last channel = web": lambda rows, now: now - dated(rows[rows.channel == "web"]).time.max(),
    "max of time between rows": lambda rows, now: dated(rows).time.diff().max(),
    "count, last 14 days": lambda rows, now: (dated(rows).time > now - 14 * DAY).sum(),
    "sum of amount, last 14 days": lambda rows, now: dated(rows).query("time > @now - 14 * 86400").amount.sum(),
}


@pytest.mark.parametrize("name", OF_ORDERS)
def test_the_aggregates_of_children(case, name):
    latest = max(dated(frame).time.max() for frame in case.frames.values() if "time" in frame)

    def by_hand(customer, time):
        orders = case.seen("orders", time)
        return OF_ORDERS[name](orders[orders.customer == customer], time if time < np.inf else latest)

    case.check(f"orders by customer: {name}", by_hand)


def test_the_columns_and_aggregates_of_partners(case):
    def products(customer, time):
        orders = case.seen("orders", time)
        known = case.seen("products", time).set_index("id")[["price", "tags"]]
        known["sold"] = orders.groupby("product").size()
        return orders[orders.customer == customer].join(known, on="product", how="inner").sort_values("time")

    path = "orders by customer > product"
    case.check(f"{path}: price (mean)", lambda *example: products(*example).price.mean())
    case.check(f"{path}: tags has a (mean)", lambda *example: products(*example).tags.str.contains("a").mean())
    case.check(f"{path} > orders by product: count (mean)", lambda *example: products(*example).sold.mean())
    case.check(f"{path} > orders by product: count (min)", lambda *example: products(*example).sold.min())

    def recent(customer, time):
        latest = max(dated(frame).time.max() for frame in case.frames.values() if "time" in frame)
        rows = dated(products(customer, time))
        return rows[rows.time > (time if time < np.inf else latest) - 14 * DAY]

    case.check(f"{path}: price, last 14 days (mean)", lambda *example: recent(*example).price.mean())


def test_a_node_and_its_parent_are_read_once_the_node_is_known(case):
    def customer(name, time):
        return case.seen("customers", time).query("id == @name")

    sizes = case.frames["branches"].set_index("id")["size"]
    case.check("branch: size", lambda *example: customer(*example).branch.map(sizes).astype(float).mean())
    born = case.frames["customers"].born.to_numpy("datetime64[D]").astype(float)[case.nodes]
    known = (case.frames["customers"].time.to_numpy()[case.nodes] <= case.times) & (case.times < np.inf)
    found = case.table["customers: born in days from now"]
    np.testing.assert_allclose(found[known], (born - case.times / DAY)[known])


def test_a_shared_parent_is_a_category_and_a_node_is_not(case):
    clubs = case.frames["memberships"].query("club != 'k6'")
    name = "memberships by customer > club: id = k0 (mean)"
    case.check(name, lambda customer, time: (clubs.club[clubs.customer == customer] == "k0").mean())
    assert not any("id = c" in name for name in case.table)


def test_repeated_edges_count_and_replies_are_found():
    database = graph([0, 0, 0, 1, 0, 2], [1, 1, 2, 0, 1, 3], 4, time=[1, 2, 3, 4, 5, 6], fee=[2, 2, 2, 5, 2, 7])
    table = table_of(database, np.array([0, 0, 1, 2, 3]), np.array([4, np.inf, np.inf, np.inf, np.inf]))
    assert table["edges by source: count"].tolist() == [3, 4, 1, 1, 0]
    assert table["edges by target: count"].tolist() == [1, 1, 3, 1, 1]
    assert table["edges by source: distinct target"].tolist() == [2, 2, 1, 1, 0]
    assert table["edges by source: distinct fee"].tolist() == [1, 1, 1, 1, 0]
    np.testing.assert_array_equal(table["edges by source: mean of replies to target"], [0, 0.25, 1, 0, np.nan])


def test_an_event_is_compared_with_its_parents_earlier_events():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"card": rng.choice(list("abc"), 300), "shop": rng.choice(list("wxyz"), 300)})
    rows = rows.assign(amount=rng.integers(1, 99, 300), time=START + rng.integers(1, 9000, 300).cumsum())
    frames = {"payments": rows, "cards": pd.DataFrame({"id": list("abc")}), "shops": pd.DataFrame({"id": list("wxyz")})}
    database = database_of(frames, {("payments", "card"): "cards", ("payments", "shop"): "shops"}, "payments")
    table, cards = table_of(database, np.arange(300), rows.time.to_numpy()), rows.groupby("card")
    earlier = (cards.amount.cumsum() - rows.amount) / cards.cumcount()
    expected = {
        "count": cards.cumcount() + 1,
        "this row's time between rows": cards.time.diff(),
        "the previous row's amount": cards.amount.shift(),
        "this row's repeats of shop": rows.groupby(["card", "shop"]).cumcount(),
        "this row's time since the same shop": rows.groupby(["card", "shop"]).time.diff(),
        "this row's amount against the others' mean": (rows.amount - earlier) / (rows.amount + earlier),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(table[f"card > payments by card: {name}"], values, atol=1e-9)
    assert table["payments: day of the week"].tolist() == pd.to_datetime(rows.time, unit="s").dt.day_of_week.tolist()


def test_only_the_latest_partners_are_pooled_but_counts_stay_exact():
    # Node 0 writes to 1, 2 and 3 in turn, which have received one, two and three edges.
    database = graph([0, 0, 0, 4, 4, 4], [1, 2, 3, 2, 3, 3], 5, time=[1, 2, 3, 0, 0, 0])
    table = table_of(database, np.arange(5), np.full(5, np.inf), sample=2)
    assert table["edges by source > target > edges by target: count (mean)"][0] == 2.5
    assert table["edges by source: count"][0] == 3


def test_a_sample_of_untimed_rows_does_not_follow_their_order():
    rng = np.random.default_rng(0)
    sources, targets = np.divmod(rng.choice(2500, 900, replace=False), 50)
    nodes, times, order = np.arange(50), np.full(50, np.inf), rng.permutation(900)
    aggregator = replace(Aggregator.fit(graph(sources, targets, 50), nodes, times), sample=4)
    first, second = graph(sources, targets, 50), graph(sources[order], targets[order], 50)
    np.testing.assert_array_equal(aggregator.transform(first, nodes, times), aggregator.transform(second, nodes, times))
