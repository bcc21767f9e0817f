import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from relational.databases import SHOP_KEYS, database_of, graph, shop, shop_examples, shop_frames

from graphwright.base.errors import InputError
from graphwright.relational import candidates
from graphwright.relational.aggregator import MAX_WIDTH, Aggregator

EXAMPLES = shop_examples()


@pytest.fixture(scope="module")
def aggregator():
    return Aggregator.fit(shop(shop_frames(0)), *EXAMPLES)


@pytest.fixture(scope="module")
def table(aggregator):
    return aggregator.transform(shop(shop_frames(0)), *EXAMPLES)


def test_the_columns_are_standardised_named_and_all_different(aggregator, table):
    assert table.dtype == np.float32 and table.shape == (200, MAX_WIDTH)
    table = table[shop_frames(0)["customers"].time.to_numpy()[EXAMPLES[0]] <= EXAMPLES[1].max()]  # these set the scales
    varied = np.nanstd(table, 0) > 1e-6
    np.testing.assert_allclose(np.nanmean(table[:, varied], 0), 0, atol=0.05)
    np.testing.assert_allclose(np.nanstd(table[:, varied], 0), 1, atol=0.3)
    assert len(set(aggregator.names)) == MAX_WIDTH == len(aggregator.tables)
    assert set(aggregator.tables) == set(shop_frames(0))


def test_a_narrow_table_keeps_the_nearest_paths():
    narrow = Aggregator.fit(shop(shop_frames(0)), *EXAMPLES, max_width=12)
    assert narrow.width == 12 and all(len(aggregate.path) <= 1 for aggregate in narrow.aggregates)


def test_it_is_the_same_after_json_and_pickle(aggregator, table):
    loaded = Aggregator.from_json(json.loads(json.dumps(aggregator.to_json(), allow_nan=False)))
    assert loaded == aggregator
    prepared = pickle.loads(pickle.dumps(loaded.over(shop(shop_frames(0)))))
    np.testing.assert_array_equal(prepared.transform(*EXAMPLES), table)
    with pytest.raises(InputError, match="newer Graphwright"):
        Aggregator.from_json(aggregator.to_json() | {"format": 2})


def test_tables_keys_and_columns_may_be_in_another_order_or_new(aggregator, table):
    frames = {name: frame.iloc[:, ::-1] for name, frame in reversed(shop_frames(0).items())}
    frames["orders"] = frames["orders"].rename(columns={"amount": "Amount"}).assign(club="k1", note="new")
    frames["visits"] = pd.DataFrame({"customer": ["c1"], "time": [0.0]})
    keys = dict(reversed(SHOP_KEYS.items())) | {("visits", "customer"): "customers", ("orders", "club"): "clubs"}
    np.testing.assert_array_equal(aggregator.transform(database_of(frames, keys, "customers"), *EXAMPLES), table)


def test_numbers_as_text_and_infinities_are_read_like_a_nodes(aggregator, table):
    frames = shop_frames(0)
    amounts = frames["orders"].amount
    frames["orders"]["amount"] = amounts.map(lambda x: "" if np.isnan(x) else f"{x:.2f}".replace(".", ",")).astype(str)
    np.testing.assert_array_equal(aggregator.transform(shop(frames), *EXAMPLES), table)
    frames["orders"]["amount"] = amounts.fillna(np.inf)
    np.testing.assert_array_equal(aggregator.transform(shop(frames), *EXAMPLES), table)


@pytest.mark.parametrize("emptied", ["orders", "products", "transfers", "clubs"])
def test_a_table_may_be_empty(aggregator, emptied):
    frames = shop_frames(0)
    frames[emptied] = frames[emptied].iloc[:0]
    for fitted in (aggregator, Aggregator.fit(shop(frames), *EXAMPLES)):
        assert not np.isinf(fitted.transform(shop(frames), *EXAMPLES)).any()


def test_what_is_missing_is_named(aggregator):
    frames = shop_frames(0)
    whole = shop(frames)
    cases = {
        'lacks 1 table.*"clubs"': replace(whole, tables={x: whole.tables[x] for x in frames if x != "clubs"}),
        '"orders" lacks 1 column.*"amount"': shop(frames | {"orders": frames["orders"].drop(columns="amount")}),
        '"orders" had times': shop(frames | {"orders": frames["orders"].drop(columns="time")}),
        'column "branch" of table "customers"': replace(whole, links=whole.links[1:]),
        "Times were dates": replace(whole, clock="numbers"),
        '--table "customers"': replace(whole, main="orders"),
    }
    for message, database in cases.items():
        with pytest.raises(InputError, match=message):
            aggregator.over(database)


@pytest.mark.parametrize(("node", "time", "message"), [(40, 0, "node 40"), (-1, 0, "node -1"), (0, np.nan, "NaN")])
def test_bad_examples_are_refused(aggregator, node, time, message):
    with pytest.raises(ValueError, match=message):
        aggregator.transform(shop(shop_frames(0)), np.array([node]), np.array([time]))


def test_there_may_be_no_examples_or_no_columns(aggregator):
    assert aggregator.transform(shop(shop_frames(0)), np.zeros(0, int), np.zeros(0)).shape == (0, MAX_WIDTH)
    database, examples = graph([], [], 3), (np.arange(3), np.full(3, np.inf))
    assert Aggregator.fit(database, *examples).transform(database, *examples).shape == (3, 0)


def test_windows_follow_the_pace_of_the_rows():
    rng = np.random.default_rng(0)
    ends, times = rng.integers(20, size=(2, 600)), rng.random(600)

    def spans(factor):
        fitted = Aggregator.fit(graph(*ends, 20, time=factor * times), np.arange(20), np.full(20, np.inf))
        return sorted({aggregate.span for aggregate in fitted.aggregates if aggregate.span})

    assert len(spans(1)) >= 3 and max(spans(1)) < 1
    np.testing.assert_allclose(spans(1000), 1000 * np.array(spans(1)))


def test_large_tables_give_fewer_quantities(monkeypatch):
    monkeypatch.setattr(candidates, "_MOST_CELLS", 5000)
    fitted = Aggregator.fit(shop(shop_frames(0)), *EXAMPLES)
    of_orders = {
        each.quantity for each, table in zip(fitted.aggregates, fitted.tables, strict=True) if table == "orders"
    }
    assert 1 <= len(of_orders - {None}) <= 3
