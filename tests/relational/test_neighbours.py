import numpy as np
import pandas as pd
from relational.databases import database_of, graph, shop, shop_examples, shop_frames

from graphwright.relational.index import Index
from graphwright.relational.neighbours import as_of_neighbours
from graphwright.relational.paths import Key


def test_edges_come_latest_first_in_each_direction():
    index = Index(graph([0, 0, 0, 2, 0], [1, 2, 1, 0, 3], 4, time=[3, 1, 2, 2, np.inf]))
    sent, received = as_of_neighbours(index, np.array([0, 0, 0, 3]), np.array([2.5, 9, np.inf, 9]), 2)
    assert sent.rows.tolist() == [[2, 1], [0, 2], [4, 0], [-1, -1]]
    assert sent.partners[received.key].tolist() == [[1, 2], [1, 1], [3, 1], [-1, -1]]
    np.testing.assert_array_equal(sent.ages, [[0.5, 1.5], [6, 7], [np.nan, 0], [np.nan, np.nan]])
    assert received.rows[:, 0].tolist() == [3, 3, 3, -1]


def test_siblings_leave_out_the_node_itself():
    frames = {"payments": pd.DataFrame({"card": list("aaba"), "time": range(4)}), "cards": pd.DataFrame({"id": ["a"]})}
    index = Index(database_of(frames, {("payments", "card"): "cards"}, "payments"))
    (found,) = as_of_neighbours(index, np.arange(4), np.arange(4.0), 2)
    assert found.siblings and found.rows.tolist() == [[-1, -1], [0, -1], [-1, -1], [1, 0]]


def test_children_and_their_partners_agree_with_pandas():
    frames, (nodes, times) = shop_frames(0), shop_examples(30)
    orders, products = frames["orders"], frames["products"]
    orders["time"] += np.arange(len(orders))
    found = {each.key: each for each in as_of_neighbours(Index(shop(frames)), nodes, times, 5)}
    found = found[Key("orders", "customer", "customers")]
    partners = found.partners[Key("orders", "product", "products")]
    for place, (node, time) in enumerate(zip(nodes, times, strict=True)):
        latest = orders[(orders.customer == f"c{node}") & (orders.time <= time)].nlargest(5, "time")
        known = {name: row for row, name in products.id[products.time <= time].items()}
        padding = [-1] * (5 - len(latest))
        assert found.rows[place].tolist() == [*latest.index, *padding]
        assert partners[place].tolist() == [*(known.get(name, -1) for name in latest["product"]), *padding]
