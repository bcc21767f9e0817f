from dataclasses import replace

import numpy as np
import pytest

from graphwright.base.errors import InputError
from graphwright.graph.graph import Graph
from graphwright.graph.splits import make_split


def parts(split):
    return [part.tolist() for part in (split.train, split.validation, split.test)]


def test_fractions_are_stratified_and_seeded(table):
    graph = table(label=["a"] * 100 + ["b"] * 10 + [None] * 5)
    split = make_split(graph, None, 0)
    assert [np.bincount(graph.labels[rows]).tolist() for rows in parts(split)] == [[60, 6], [20, 2], [20, 2]]
    assert sorted(row for rows in parts(split) for row in rows) == list(range(110))
    assert parts(split) == parts(make_split(graph, "60/20/20", 0)) != parts(make_split(graph, None, 1))
    assert list(map(len, parts(make_split(graph, (0.5, 0.2, 0), 0)))) == [55, 22, 0]


def test_tiny_classes_reach_training_and_the_rest_reach_every_part(table):
    graph = table(label=list("abbccc"))
    train, validation, test = (set(graph.labels[rows]) for rows in parts(make_split(graph, "0.1/0.1/0.8", 0)))
    assert train == {0, 1, 2}
    assert 2 in validation & test


def test_a_graph_without_labels_has_an_empty_split(table):
    assert parts(make_split(table(x=[1, 2]), None, 0)) == [[], [], []]


def test_a_column(table):
    graph = table(Part=["Train", "val", "VALID", None, "test", "train"], label=[*"aabba", None])
    split = make_split(graph, "part", 0)
    assert (parts(split), split.column) == ([[0], [1, 2], [4]], "Part")


def test_a_split_that_came_with_the_graph(table):
    masks = np.array([[[1, 0, 0], [0, 0, 1]], [[0, 1, 0], [0, 1, 0]], [[1, 0, 1], [1, 0, 0]]], bool)
    graph = replace(table(label=list("aba")), splits=tuple(masks))
    assert parts(make_split(graph, "1", 0)) == [[2], [1], [0]]
    with pytest.raises(InputError, match="1 node in more than one"):
        make_split(graph, 0, 0)
    with pytest.raises(InputError, match="from 0 to 1"):
        make_split(graph, 2, 0)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (0, "no splits"),
        ("0.8/0.2", "three fractions"),
        ("0.8/0.2/0.2", "at most 1"),
        ("nan/0/0", "at most 1"),
        ("fold", 'columns are: "part"'),
        ("part", 'node "n1" has "tset"'),
    ],
)
def test_a_bad_split_names_its_fault(table, spec, message):
    with pytest.raises(InputError, match=message):
        make_split(table(part=["train", "tset"], label=["a", "b"]), spec, 0)


@pytest.mark.parametrize("seed", range(5))
def test_every_label_of_three_nodes_or_more_is_in_every_part(seed):
    random = np.random.default_rng(seed)
    labels = (random.random((600, 12)) < 0.3).astype(np.int8)
    labels[:, 4:] = 0
    for column, size in enumerate([3, 3, 4, 5, 6, 8, 10, 20], 4):
        labels[random.choice(600, size, replace=False), column] = 1
    split = make_split(Graph.from_scipy(np.zeros((600, 600)), labels=labels), None, seed)
    for rows, share in zip((split.train, split.validation, split.test), (0.6, 0.2, 0.2), strict=True):
        assert labels[rows].any(0).all() and abs(len(rows) - 600 * share) <= 10
        assert labels[rows, :4].sum(0) == pytest.approx(share * labels[:, :4].sum(0), abs=4)


def test_numbers_are_split_within_quantile_bins():
    values = np.random.default_rng(0).lognormal(size=500)
    split = make_split(Graph.from_scipy(np.zeros((500, 500)), labels=values), None, 0)
    assert np.bincount(values.argsort().argsort()[split.test] // 50).tolist() == [10] * 10
