"""Nothing that is computed for an example depends on a later row, or on the other examples."""

import numpy as np
import pandas as pd
import pytest
from relational.databases import DAY, END, START, Frames, shop, shop_examples, shop_frames

from graphwright.relational.aggregator import Aggregator
from graphwright.relational.index import Index
from graphwright.relational.neighbours import as_of_neighbours


@pytest.fixture(scope="module")
def aggregator():
    return Aggregator.fit(shop(shop_frames(0)), *shop_examples(), max_width=2000)


def with_another_future(frames: Frames, moment: float, seed: int) -> Frames:
    """Delete half of the later rows, rewrite the rest, add others, and scatter them all among the earlier ones."""
    rng, changed = np.random.default_rng(seed), dict(frames)
    rewritten, added = shop_frames(100 + seed), shop_frames(200 + seed, new_ids="new")
    for name, frame in frames.items():
        if "time" in frame:
            later = (frame.time > moment).to_numpy()
            kept = rewritten[name][later & (rng.random(len(frame)) < 0.5)]
            future = pd.concat([kept, added[name].sample(frac=0.5, random_state=seed)])
            future["time"] = rng.choice([np.nextafter(moment, np.inf), moment + DAY, 2 * END, np.inf], len(future))
            if "amount" in future:
                future["amount"] *= 1e12
                future["channel"] = rng.choice(["web", "post"], len(future))
            places = np.append(np.sort(rng.random((~later).sum())), rng.random(len(future)))
            changed[name] = pd.concat([frame[~later], future]).iloc[np.argsort(places)]
    return changed


def examples_up_to(frames: Frames, moment: float) -> tuple[np.ndarray, np.ndarray]:
    """Return ids and times. Some examples are earlier than their own node's row."""
    ids = frames["customers"].id[frames["customers"].time <= moment].to_numpy()
    return np.tile(ids, 3), np.repeat([moment, moment - 0.25 * DAY, moment - 15 * DAY], len(ids))


def rows_of(frames: Frames, ids: np.ndarray) -> np.ndarray:
    return pd.Index(frames["customers"].id).get_indexer(ids)


def assert_same_bits(first: np.ndarray, second: np.ndarray) -> None:
    assert first.shape == second.shape
    assert first.tobytes() == second.tobytes()


@pytest.fixture(params=range(4))
def two_futures(request):
    frames, moment = shop_frames(0), START + (5 + 25 * request.param) * DAY
    return moment, frames, with_another_future(frames, moment, request.param)


def test_aggregates_do_not_change_with_later_rows(aggregator, two_futures):
    moment, *both = two_futures
    ids, times = examples_up_to(both[0], moment)
    prepared = [aggregator.over(shop(frames)) for frames in both]
    assert_same_bits(*(each.transform(rows_of(x, ids), times) for each, x in zip(prepared, both, strict=True)))
    first, second = (each.unscaled(rows_of(x, ids), times) for each, x in zip(prepared, both, strict=True))
    np.testing.assert_array_equal(first, second)
    untimed = [each.unscaled(rows_of(x, ids), times + np.inf) for each, x in zip(prepared, both, strict=True)]
    assert not np.array_equal(*untimed, equal_nan=True)


def test_fitting_reads_no_row_after_the_last_example(two_futures):
    moment, *both = two_futures
    ids, times = examples_up_to(both[0], moment)
    first, second = (Aggregator.fit(shop(frames), rows_of(frames, ids), times) for frames in both)
    assert first.width and first == second


def test_label_summaries_do_not_change_with_later_rows_or_labels(aggregator, two_futures):
    moment, *both = two_futures
    ids, times = examples_up_to(both[0], moment)
    rng = np.random.default_rng(0)
    known, since, values = rng.choice(ids, 300), moment - rng.integers(20, size=300) * DAY, rng.normal(size=(300, 2))
    found = []
    for frames in both:
        n_later = rng.integers(50, 100)
        nodes = np.append(rng.integers(len(frames["customers"]), size=n_later), rows_of(frames, known))
        labels = np.append(np.full(n_later, moment + 1), since), np.vstack([1e9 * rng.random((n_later, 2)), values])
        found.append(aggregator.over(shop(frames)).label_summary(nodes, *labels, rows_of(frames, ids), times))
    assert found[0].any(0).all()
    assert_same_bits(*found)


def test_neighbours_do_not_change_with_later_rows(two_futures):
    moment, *both = two_futures
    ids, times = examples_up_to(both[0], moment)
    first, second = (as_of_neighbours(Index(shop(frames)), rows_of(frames, ids), times, 4) for frames in both)

    def assert_same_rows(table: str, *rows: np.ndarray) -> None:
        np.testing.assert_array_equal(rows[0] >= 0, rows[1] >= 0)
        cells = (x[table].iloc[some[some >= 0]].reset_index(drop=True) for x, some in zip(both, rows, strict=True))
        pd.testing.assert_frame_equal(*cells)

    for one, other in zip(first, second, strict=True):
        assert_same_bits(one.ages, other.ages)
        assert_same_rows(one.key.table, one.rows, other.rows)
        for key in one.partners:
            assert_same_rows(key.parent, one.partners[key], other.partners[key])


def test_an_example_alone_gets_the_same_row(aggregator):
    prepared, (nodes, times) = aggregator.over(shop(shop_frames(0))), shop_examples()
    known = nodes, times + DAY, np.random.default_rng(0).normal(size=(len(nodes), 1))
    table, summary = prepared.transform(nodes, times), prepared.label_summary(*known, nodes, times)
    for place in range(0, len(nodes), 20):
        one = slice(place, place + 1)
        assert_same_bits(prepared.transform(nodes[one], times[one]), table[one])
        assert_same_bits(prepared.label_summary(*known, nodes[one], times[one]), summary[one])


def test_an_example_before_all_times_sees_no_timed_row(aggregator):
    nodes, times = np.arange(40), np.full(40, -np.inf)
    frames = shop_frames(0)
    other = shop_frames(1) | {name: frames[name] for name in ("customers", "memberships")}
    assert_same_bits(aggregator.transform(shop(frames), nodes, times), aggregator.transform(shop(other), nodes, times))
