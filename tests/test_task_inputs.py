"""Numbers and sets of labels as users really have them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from task_graphs import numbers_graph

from graphwright import Graph, InputError, NodeRegressor, TableOptions
from graphwright.targets.leakage_warnings import leakage_warnings, without_repeats
from graphwright.targets.thresholds import threshold_for_f1

EDGES = pd.DataFrame({"source": [0, 1], "target": [1, 2]})


def loaded(cells, task="multilabel", **keywords):
    return Graph.from_tables(pd.DataFrame({"id": range(len(cells)), "label": cells}), EDGES, task=task, **keywords)


def sets_of(graph):
    return [None if row[0] < 0 else set(np.array(graph.classes)[row == 1]) for row in graph.labels]


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("(a);(b)", {"(a)", "(b)"}),
        ("[x] y;[z]", {"[x] y", "[z]"}),
        ("['a', nan, None, 'NA']", {"a", "NA"}),
        ("{a,NULL}", {"a"}),
        ("[np.str_('a'), np.str_('b')]", {"a", "b"}),
        ("[1. 2.]", {"1", "2"}),
        ('c("a", "b")', {"a", "b"}),
        ('"a";"b"', {"a", "b"}),
    ],
)
def test_a_cell_of_labels(cell, labels):
    assert sets_of(loaded([cell, "p;q", "[]"])) == [labels, {"p", "q"}, set()]


@pytest.mark.parametrize(
    "form", [str, np.array, lambda row: ";".join(map(str, row)), lambda row: str([*map(bool, row)])]
)
def test_lists_of_0_and_1_are_a_column_for_each_label(form):
    assert sets_of(loaded([form([0, 1, 1]), None, form([1, 0, 0])])) == [{"1", "2"}, None, {"0"}]


def test_a_name_that_joins_others_gets_a_warning():
    assert '"a b" is read as one label' in loaded(["a b", "a", "b"]).warnings[0]
    assert not loaded(["new york", "york", "b"]).warnings


def test_a_row_for_each_node_and_label():
    labels = pd.DataFrame({"id": [0, 2, 0], "label": ["a", "b", "b"]})
    assert sets_of(Graph.from_tables(None, EDGES, labels=labels, task="multilabel")) == [{"a", "b"}, None, {"b"}]
    with pytest.raises(InputError, match="several columns"):
        loaded([1, 0, 1], label=["label", "id"])


def test_numbers_that_stand_for_no_label():
    graph = loaded(["1.5", "-999.00", "#DIV/0!"], "regression", options=TableOptions(unlabelled=["-999"]))
    assert graph.labelled.tolist() == [True, False, False] and '"#DIV/0!" left unlabelled' in " ".join(graph.notes)


def test_many_zeros_do_not_blow_up_the_intervals():
    graph = numbers_graph()
    ranks = pd.Series(graph.labels).rank(pct=True).to_numpy()
    graph = replace(graph, labels=np.where(ranks < 0.8, 0, 100 * np.exp(8 * (ranks - 0.8))))
    upper = NodeRegressor("lightgbm", jobs=1).fit(graph, 0, log=print).predict_interval(graph)[:, 1]
    assert upper.max() < 2 * np.nanmax(graph.labels)


def test_a_rare_label_without_skill_goes_to_no_node():
    assert threshold_for_f1(np.full(300, 0.007)) > 0.007


def test_a_column_that_only_tells_nodes_apart_is_no_leak_of_their_lasting_labels():
    random = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(80), "noise": random.random(80), "label": random.random(80) < 0.5})
    graph, rows = Graph.from_tables(nodes, EDGES), np.tile(np.arange(80), 10)
    examples = replace(graph, ids=graph.ids[rows], labels=graph.labels[rows], features=graph.features.take(rows))
    assert leakage_warnings(examples, np.arange(800))
    assert not leakage_warnings(examples, without_repeats(examples, np.arange(800)))


@pytest.mark.parametrize(("last", "nodes"), [(7.5, 3), (4.0, 4)])
def test_a_row_that_sums_the_labels_is_no_node(last, nodes):
    table = pd.DataFrame({"id": ["0", "1", "2", "Total"], "label": [1.5, 2.0, 4.0, last]})
    assert Graph.from_tables(table, EDGES, task="regression").n_nodes == nodes
