"""Splits that follow time."""

from itertools import pairwise

import numpy as np
import pytest

from graphwright import InputError
from graphwright.graph.time_splits import split_by_time


def periods(times, *arguments):
    split = split_by_time(times, np.ones(len(times), bool), *arguments)
    return [np.unique(times[part]).tolist() for part in (split.train, split.validation, split.test)]


def test_whole_times_are_dealt_out_in_order():
    times = np.tile(np.arange(10.0), 5)
    assert periods(times) == periods(times, None, 1) == [[0, 1, 2, 3, 4, 5], [6, 7], [8, 9]]
    assert periods(times, None, 2) == [[0, 1, 2, 3], [5, 6], [8, 9]]
    assert periods(times, (0.8, 0.2, 0)) == [list(range(8)), [8, 9], []]
    assert periods(times, (0.3, 0.1, 0.1)) == [[5, 6, 7], [8], [9]]
    assert periods(np.array([1.0, 2, *[3] * 98, np.inf])) == [[1], [2], [3]]


@pytest.mark.parametrize("seed", range(10))
def test_every_label_is_known_before_the_next_part_starts(seed):
    random = np.random.default_rng(seed)
    times, labelled, delay = random.integers(0, 40, 200).astype(float), random.random(200) < 0.7, random.uniform(0, 15)
    split = split_by_time(times, labelled, None, delay)
    for earlier, later in pairwise((split.train, split.validation, split.test)):
        assert times[earlier].max() + delay <= times[later].min() and labelled[earlier].all()


def test_too_few_times():
    with pytest.raises(InputError, match="at 2 times, and a split by time needs 3"):
        periods(np.array([1.0, 2, 2]))
    with pytest.raises(InputError, match="--label-delay"):
        periods(np.arange(4.0), None, 2)
