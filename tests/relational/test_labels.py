import numpy as np
import pandas as pd
import pytest
from relational.databases import database_of, graph, shop, shop_frames

from graphwright.graph.database import ALWAYS, NEVER
from graphwright.relational.aggregator import Aggregator


def blocks_of(database, known_nodes, known_from, known_values, nodes, times, folds=None) -> dict[str, np.ndarray]:
    nodes, times = np.array(nodes), np.array(times, float)
    aggregator = Aggregator.fit(database, nodes, times)
    summary = aggregator.over(database).label_summary(known_nodes, known_from, known_values, nodes, times, folds)
    parts = np.split(summary, aggregator.n_label_blocks, axis=1)
    return {block.name: part for block, part in zip(aggregator.label_blocks, parts, strict=True)}


def block(sums: list[float], count: int) -> list[float]:
    return [*(np.array(sums) / (count + 0.5)), np.log1p(count) / 2]


def test_neighbours_labels_count_by_direction_and_with_repeats():
    database = graph([0, 0, 0, 3, 0], [1, 1, 2, 0, 0], 4)
    found = blocks_of(database, range(4), [ALWAYS] * 4, np.eye(2)[[0, 0, 1, 1]], [0], [NEVER], np.zeros(4, int))
    np.testing.assert_allclose(found["labels of edges by source > target"], [block([2, 1], 3)])
    np.testing.assert_allclose(found["labels of edges by target > source"], [block([0, 1], 1)])
    assert "own earlier labels" not in found


def test_a_timed_label_is_read_from_its_time_and_over_earlier_edges():
    database = graph([1], [0], 2, time=[4])
    found = blocks_of(database, [0] * 4, [1, 2, 3, 5], [[1], [2], [4], [8]], [0, 0, 0, 1, 1], [0, 3, 5, 3, 4])
    nothing = block([0], 0)
    np.testing.assert_allclose(found["own earlier labels"], [nothing, block([7], 3), block([15], 4), nothing, nothing])
    np.testing.assert_allclose(found["own earlier labels, last 3"][2], block([14], 3))
    np.testing.assert_allclose(found["labels of edges by source > target"][3:], [nothing, block([7], 3)])


def test_labels_travel_through_a_shared_parent_without_sampling():
    rows = pd.DataFrame({"card": ["a", "b"] * 1000, "time": np.arange(2000.0)})
    frames = {"payments": rows, "cards": pd.DataFrame({"id": ["a", "b"]})}
    database = database_of(frames, {("payments", "card"): "cards"}, "payments", "numbers")
    labels = np.random.default_rng(0).random((2000, 1))
    found = blocks_of(database, rows.index, rows.time + 100, labels, [1998], [1998])
    seen = labels[:1899:2]
    name = "labels of card > payments by card"
    np.testing.assert_allclose(found[name], [block(seen.sum(0), len(seen))], rtol=1e-6)
    np.testing.assert_allclose(found[f"{name}, last 16"], [block(seen[-16:].sum(0), 16)], rtol=1e-6)


def test_labels_travel_through_link_tables_and_back():
    frames = {
        "authors": pd.DataFrame({"id": list("abcd")}),
        "wrote": pd.DataFrame({"author": list("abcd"), "paper": list("ppqr")}),
        "papers": pd.DataFrame({"id": list("pqr"), "venue": list("vvw")}),
        "venues": pd.DataFrame({"id": list("vw")}),
    }
    keys = {("wrote", "author"): "authors", ("wrote", "paper"): "papers", ("papers", "venue"): "venues"}
    found = blocks_of(database_of(frames, keys, "authors"), [1, 2, 3], [ALWAYS] * 3, np.eye(3), [0], [NEVER])
    out, back = "labels of wrote by author > paper", "wrote by paper > author"
    np.testing.assert_allclose(found[f"{out} > {back}"], [block([1, 0, 0], 1)])
    np.testing.assert_allclose(found[f"{out} > venue > papers by venue > {back}"], [block([1, 1, 0], 2)])


@pytest.mark.parametrize("time", [NEVER, 18_090 * 86400.0])
def test_an_untimed_label_leaves_no_trace_in_its_own_row(time):
    database, nodes, times = shop(shop_frames(0)), np.tile(np.arange(40), 2), np.full(80, time)
    aggregator = Aggregator.fit(database, nodes, times)
    prepared, folds, values = aggregator.over(database), np.arange(40) % 4, np.random.default_rng(0).random((40, 1))

    def summary(changed):
        labels = np.where(changed[:, None], 1e9, values)
        return prepared.label_summary(np.arange(40), np.full(40, ALWAYS), labels, nodes, times, folds)

    before = summary(np.zeros(40, bool))
    for node in (0, 1, 7):
        after = summary(np.arange(40) == node)
        assert after[node].tobytes() == before[node].tobytes() and (after != before).any()
    returning = np.repeat([each.returns for each in aggregator.label_blocks], 2)
    np.testing.assert_array_equal(summary(folds == 0)[:40:4, returning], before[:40:4, returning])


def test_no_labels_give_zeros_and_untimed_ones_need_folds():
    database = graph([0], [1], 2)
    assert not np.any(list(blocks_of(database, [], [], np.zeros((0, 3)), [0, 1], [NEVER] * 2).values()))
    with pytest.raises(ValueError, match="need a fold"):
        blocks_of(database, [0], [ALWAYS], [[1]], [0, 1], [NEVER] * 2)
