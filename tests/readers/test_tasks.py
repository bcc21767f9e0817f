"""Labels that are numbers or sets: how they are read, inferred, and refused."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from graphwright import Graph, InputError, TableOptions
from graphwright.graph.tasks import with_task

NO_EDGES = pd.DataFrame(columns=["source", "target"])


def labelled(labels, **options):
    nodes = pd.DataFrame({"id": [f"n{row}" for row in range(len(labels))], "label": labels})
    return Graph.from_tables(nodes, NO_EDGES, options=TableOptions(**options))


def sets_of(graph):
    return [None if row[0] < 0 else set(np.array(graph.classes)[row == 1]) for row in graph.labels]


@pytest.mark.parametrize(
    "text",
    [
        "id,label\na,1200.5\nb,\nc,-3\nd,NA\n",
        'id,label\na,"$1,200.50"\nb,\nc,($3)\nd,n/a\n',
        "id;label\na;1.200,5\nb;\nc;-3,0\nd;#N/A\n",
        "id,label\na,1.2005e3\nb, \nc,\N{MINUS SIGN}3\nd,nan\n",
    ],
)
def test_numbers_as_people_write_them(read, text):
    graph = read(text, task="regression")
    np.testing.assert_array_equal(graph.labels, [1200.5, np.nan, -3, np.nan])
    assert (graph.task, graph.classes, graph.labelled.tolist()) == ("regression", (), [True, False, True, False])


def test_another_column_settles_the_labels_decimal_mark(read):
    assert read("id\tsize\tlabel\na\t0,5\t1,234\nb\t2,25\t2,5\n", task="regression").labels.tolist() == [1.234, 2.5]
    assert read("id\tsize\tlabel\na\t0,5\t1,234\n", task="regression").labels.tolist() == [1.234]


@pytest.mark.parametrize(
    ("cell", "words"), [("high", 'line 3: the label "high" is not a number'), ("-inf", "line 3: the label -inf")]
)
def test_a_label_that_is_no_finite_number_names_its_row(read, cell, words):
    with pytest.raises(InputError, match=words):
        read(f"id,label\na,1.5\nb,{cell}\n", task="regression")
    assert read(f"id,label\na,1.5\nb,{cell}\n", task="regression", unlabelled=cell).labelled.tolist() == [True, False]


def test_a_number_that_may_mean_no_label_gets_a_warning_whose_advice_works():
    values = [3.5, -999.0, 8.0, -999.0]
    assert '--unlabelled "-999"' in labelled(values, task="regression").warnings[0]
    graph = labelled(values, task="regression", unlabelled="-999")
    assert (graph.labelled.tolist(), graph.warnings) == ([True, False, True, False], ())


@pytest.mark.parametrize(
    "cells",
    [
        ["a;b c", "", "[]", "b c"],
        ["b c | a", None, "|", "b c"],
        ["a; b c; a;", " ", ";", "b c;"],
        ["a,b c", "", "[]", "b c"],
        ['["a", "b c"]', "", "[]", '["b c"]'],
        ["['a', 'b c']", "", "[]", "['b c']"],
        ["['a' 'b c']", "", "[]", "['b c']"],
        ['{a,"b c"}', "", "{}", '{"b c"}'],
        ["('a', 'b c')", "", "()", "('b c',)"],
        [["a", "b c"], None, [], ["b c"]],
        [{"a", "b c"}, np.nan, set(), np.array(["b c"])],
    ],
)
def test_sets_as_people_write_them(cells):
    assert sets_of(labelled(cells, task="multilabel")) == [{"a", "b c"}, None, set(), {"b c"}]


def test_a_comma_is_part_of_a_name_where_something_else_separates():
    assert labelled(["Arts, crafts;x", "x"], task="multilabel").classes == ("Arts, crafts", "x")


@pytest.mark.parametrize("cell", ['["a", "b', "[a;b", '[["a"]]', '{"a": 1}'])
def test_a_cell_that_is_no_list_of_labels_names_its_row(cell):
    with pytest.raises(InputError, match=r"row 2: .* is not a list of labels"):
        labelled(["a", cell], task="multilabel")


def test_a_word_for_no_label_among_sets_gets_a_warning():
    (warning,) = labelled(["a;b", "none"], task="multilabel").warnings
    assert "write []" in warning and '--unlabelled "none"' in warning


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (np.arange(90) / 7, "regression"),
        (np.arange(3000) ** 2, "regression"),
        (
            [f"t{row // 40};t{row % 40}" for row in range(1_400)] + [f"t{k};t{k + 41};u" for k in range(300)],
            "multilabel",
        ),
        (np.arange(900) % 30 / 2, "classification"),
        (["a", "b", "a;b"] * 9, "classification"),
    ],
)
def test_only_labels_that_cannot_be_classes_are_another_task(labels, task):
    graph = labelled(labels)
    assert graph.task == task
    assert task != "classification" or "--task" in graph.warnings[0]


@pytest.mark.parametrize("labels", [np.arange(3000) % 1500, [f"0{row}" for row in range(2000)]])
def test_many_class_numbers_or_codes_are_not_taken_for_amounts(labels):
    with pytest.raises(InputError, match=r"the limit is 1,000.*--task regression"):
        labelled(labels)


@pytest.mark.parametrize(
    ("task", "cells"), [("regression", [*(np.arange(300) % 30 / 2 - 3), None]), ("multilabel", ["a", "b", "a;b", ""])]
)
def test_classes_read_anew_equal_labels_read_for_the_task(task, cells):
    as_classes, direct = labelled(cells), labelled(cells, task=task)
    converted = with_task(as_classes, task)
    np.testing.assert_array_equal(converted.labels, direct.labels)
    assert as_classes.warnings and (converted.classes, converted.warnings) == (direct.classes, ())
    later = Graph.from_tables(pd.DataFrame({"id": ["x"], "label": cells[:1]}), NO_EDGES, reading=converted.reading)
    assert later.task == task


def test_negative_class_numbers_are_not_lost_as_numbers():
    edges = np.zeros((3, 3))
    with pytest.raises(InputError, match="negative ones were taken for unlabelled"):
        with_task(Graph.from_scipy(edges, labels=[2, -4, 7]), "regression")
    assert Graph.from_scipy(edges, labels=[2, -4, 7], task="regression").labels.tolist() == [2, -4, 7]


def test_arrays_of_fractions_and_matrices_need_no_task(tmp_path):
    edges, matrix = np.zeros((3, 3)), np.array([[1, 1], [0, 0], [-1, -1]])
    assert Graph.from_scipy(edges, labels=[[0.5], [-1], [np.nan]]).labelled.tolist() == [True, True, False]
    np.savez(tmp_path / "g.npz", node_labels=matrix, edges=[[0, 1]])
    for graph in (
        Graph.load(tmp_path / "g.npz"),
        Graph.from_scipy(edges, labels=np.where(matrix < 0, np.nan, matrix)),
        Graph.from_scipy(edges, labels=scipy.sparse.csr_array(matrix)),
        Graph.from_scipy(edges, labels=[["0", "1"], [], None], task="multilabel"),
    ):
        assert sets_of(graph) == [{"0", "1"}, set(), None]
    assert Graph.from_scipy(edges, labels=pd.DataFrame(matrix, columns=["x", "y"])).classes == ("x", "y")


@pytest.mark.parametrize(
    ("matrix", "words"), [([[1, 1], [0, np.nan]], "row 1"), ([[1, 1], [0.5, 2]], "row 1"), (np.eye(2), "argmax")]
)
def test_a_matrix_that_holds_no_sets(matrix, words):
    with pytest.raises(InputError, match=words):
        Graph.from_scipy(np.zeros((2, 2)), labels=matrix)


@pytest.mark.parametrize(("task", "cells"), [("regression", [1.5, 0.0]), ("multilabel", ["a;b", "[]"])])
def test_labels_in_their_own_table_leave_other_nodes_unlabelled(task, cells):
    labels = pd.DataFrame({"id": ["c", "a"], "label": cells})
    graph = Graph.from_tables(pd.DataFrame({"id": [*"abc"]}), NO_EDGES, labels=labels, task=task)
    assert graph.labelled.tolist() == [True, False, True] and graph.labels[2].all() and not graph.labels[0].any()
