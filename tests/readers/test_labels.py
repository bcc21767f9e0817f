"""Labels in a table of their own, labels that are not classes, and splits that come as masks."""

import numpy as np
import pandas as pd
import pytest

from graphwright import Graph, InputError, TableOptions
from graphwright.graph.splits import make_split, own_split, with_validation

NO_EDGES = pd.DataFrame(columns=["source", "target"])


def labelled(labels, **options):
    nodes = pd.DataFrame({"id": range(len(labels)), "label": labels})
    return Graph.from_tables(nodes, NO_EDGES, options=TableOptions(**options))


def label_of(graph):
    return {node: graph.classes[code] for node, code in zip(graph.ids, graph.labels, strict=True) if code >= 0}


@pytest.mark.parametrize("word", ["unknown", "Unlabeled", "not labelled", "NA", "?", "-1", "-1.0", "-999"])
def test_a_word_for_no_label_gets_a_warning_whose_advice_works(word):
    labels = ["0", "1", word, word, "2"]
    (warning,) = labelled(labels).warnings
    assert f'--unlabelled "{word}"' in warning and "2 nodes" in warning
    graph = labelled(labels, unlabelled=word.lower().removesuffix(".0"))
    assert (graph.classes, graph.labels.tolist(), graph.warnings) == (("0", "1", "2"), [0, 1, -1, -1, 2], ())
    again = Graph.from_tables(pd.DataFrame({"id": ["a"], "label": [word]}), NO_EDGES, reading=graph.reading)
    assert again.labels.tolist() == [-1]


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (np.random.default_rng(0).poisson(12, 300), "amount"),
        (np.random.default_rng(0).geometric(0.3, 3000).clip(max=14), "amount"),
        (np.arange(18, 80).repeat(20), "amount"),
        (["red", "blue", "red;blue"] * 9, "several labels"),
        (["a|b", "b|c", "a|c", "a|b|c"] * 9, "several labels"),
        ([["a"], ["b"], ["a", "b"]] * 9, "several labels"),
        (["red", "blue", "red, blue"] * 9, "several labels"),
    ],
)
def test_amounts_and_sets_get_a_warning(labels, words):
    (warning,) = labelled(labels).warnings
    assert words in warning and '"label"' in warning


@pytest.mark.parametrize(
    "labels",
    [
        [-1, 1] * 9,
        ["NA", "EU", "AF"] * 9,
        [-2, -1, 0, 1, 2] * 9,
        np.arange(40).repeat(np.random.default_rng(0).integers(5, 500, 40)),
        ["Risk, high", "Risk, low", "Arts, crafts"] * 9,
        ["dark red", "red", "light blue"] * 9,
        ["0,5", "1", "1,5", "5"] * 9,
    ],
)
def test_plain_classes_get_no_warning(labels):
    assert labelled(labels).warnings == ()


@pytest.mark.parametrize("numbers", [[0, 1, 12], [1100, 2200, 5400], [1, 2, 3]])
def test_class_numbers_that_no_node_has_are_not_classes(numbers):
    graph = Graph.from_scipy(np.zeros((4, 4)), labels=[*numbers[::-1], -1])
    assert (graph.classes, graph.labels.tolist()) == (tuple(map(str, numbers)), [2, 1, 0, -1])


@pytest.mark.parametrize("header", ["id,label\n", "node,class\n", ""])
def test_labels_in_their_own_file_are_joined_by_id(tmp_path, read, header):
    (tmp_path / "labels.csv").write_text(header + "c,x\na,y\nd,x\n")
    for graph in (read("id,size\na,1\nb,2\nc,3\nd,4\n"), read("id\na\nb\nc\nd\n", labels=tmp_path / "labels.csv")):
        assert label_of(graph) == {"a": "y", "c": "x", "d": "x"}
        assert not any("not read" in note for note in graph.notes)


def test_the_node_tables_labels_lose_to_a_named_file_and_are_no_feature(tmp_path, read):
    (tmp_path / "labels.csv").write_text("id,label\na,new\n")
    unnamed = read("id,label\na,old\n")
    assert unnamed.classes == ("old",) and 'not read: "labels.csv"' in unnamed.notes[-1]
    named = read("id,label\na,old\n", labels=tmp_path / "labels.csv")
    assert (named.classes, list(named.features)) == (("new",), [])


def test_a_label_table_may_hold_the_split(tmp_path, shop):
    nodes, edges = shop
    labels = pd.DataFrame({"id": ["n02", "n00", "n01"], "y": [1, 0, 1], "part": ["test", "train", "val"]})
    graph = Graph.from_tables(nodes.drop(columns="label"), edges, labels=labels)
    np.savez(tmp_path / "g.npz", node_features=np.eye(4), edges=[[0, 1]])
    labels.assign(id=[2, 0, 1]).to_csv(tmp_path / "labels.csv", index=False)
    for loaded in (graph, Graph.load(tmp_path / "g.npz", options=TableOptions(labels=tmp_path / "labels.csv"))):
        split = make_split(loaded, "part", 0)
        assert [rows.tolist() for rows in (split.train, split.validation, split.test)] == [[0], [1], [2]]
        assert loaded.labels[:4].tolist() == [0, 1, 1, -1]


def test_labels_of_nodes_that_the_graph_lacks(shop):
    nodes, edges = shop
    labels = pd.DataFrame({"id": ["ghost", "n01"], "label": ["x", "y"]})
    with pytest.raises(InputError, match='row 1: node "ghost" is not in the graph'):
        Graph.from_tables(nodes, edges, labels=labels)
    with pytest.raises(InputError, match=r'nor is any other.\n.*"n00"'):
        Graph.from_tables(None, edges, labels=labels[:1])
    dropped = Graph.from_tables(nodes, edges, labels=labels, options=TableOptions(unknown_nodes="drop"))
    assert (label_of(dropped), dropped.classes) == ({"n01": "y"}, ("y",))
    alone = Graph.from_tables(None, edges, labels=labels)
    assert (label_of(alone), alone.n_nodes, len(alone.features)) == ({"ghost": "x", "n01": "y"}, 25, 25)


def test_a_node_has_one_label(shop):
    with pytest.raises(InputError, match='row 2: node "n01" has an earlier row'):
        Graph.from_tables(*shop, labels=pd.DataFrame({"id": ["n01", "n01"], "label": ["x", "y"]}))


def test_an_array_label_can_be_marked_as_none(tmp_path):
    np.savez(tmp_path / "g.npz", node_labels=[0, 255, 1], edges=[[0, 1]])
    graph = Graph.load(tmp_path / "g.npz", options=TableOptions(unlabelled=255))
    assert (graph.classes, graph.labels.tolist()) == (("0", "1"), [0, -1, 1])


@pytest.mark.parametrize("names", [("train_mask", "val_mask", "test_mask"), ("is_train", "is_valid", "IsTest")])
def test_mask_columns_are_a_split_and_not_features(shop, names):
    nodes, edges = shop
    masks = {name: np.arange(24) // 8 == part for part, name in enumerate(names)}
    graph = Graph.from_tables(nodes.assign(**masks), edges)
    assert list(graph.features) == ["size", "zone"]
    for spec in (own_split(graph), names[0]):
        split = make_split(graph, spec, 0)
        assert [len(rows) for rows in (split.train, split.validation, split.test)] == [8, 8, 5]


def test_a_column_called_train_may_be_a_feature(shop):
    graph = Graph.from_tables(shop[0].assign(train=[0, 1] * 12, test=[1, 1, 0] * 8), shop[1])
    assert (list(graph.features)[2:], own_split(graph)) == (["train", "test"], None)


def test_a_split_without_validation_takes_it_from_training(shop):
    graph = Graph.from_tables(shop[0].assign(part=["train"] * 12 + ["test"] * 12), shop[1])
    given = make_split(graph, "part", 0)
    split = with_validation(graph, given, 0)
    assert (len(split.validation), split.test.tolist()) == (3, given.test.tolist())
    assert sorted([*split.train, *split.validation]) == given.train.tolist()
    assert not len(with_validation(graph, make_split(graph, "0.8/0/0.2", 0), 0).validation)


@pytest.mark.parametrize("text", ["label,node\nx,2\ny,0\n", ",node,label\n0,2,x\n1,0,y\n", ",y\n2,x\n0,y\n"])
def test_a_label_tables_ids_need_no_flag(tmp_path, read, text):
    (tmp_path / "known.csv").write_text(text)
    assert label_of(read("id\n0\n1\n2\n", labels=tmp_path / "known.csv")) == {"2": "x", "0": "y"}


def test_a_folders_labels_that_cannot_be_read_get_a_warning(tmp_path, read):
    (tmp_path / "labels.csv").write_text("label\nx\ny\n")
    assert "has one column" in read("id\na\nb\n").warnings[0]
    with pytest.raises(InputError, match="has one column"):
        read("id\na\nb\n", labels=tmp_path / "labels.csv")


def test_a_node_column_with_the_labels_name_is_no_feature(shop):
    nodes, edges = shop
    graph = Graph.from_tables(nodes.drop(columns="label"), edges, labels=nodes[["id", "zone"]])
    assert (graph.classes, list(graph.features)) == (("east", "west"), ["size"])


def test_labels_that_pad_their_ids_add_no_nodes():
    with pytest.raises(InputError, match='"01" for the node "1"'):
        edges = pd.DataFrame({"source": [1], "target": [10]})
        Graph.from_tables(None, edges, labels=pd.DataFrame({"id": ["01", "10"], "label": ["x", "y"]}))


def test_overlapping_flags_are_features(shop):
    graph = Graph.from_tables(shop[0].assign(is_train=[0, 1] * 12, is_valid=[1, 1, 0] * 8), shop[1])
    assert (list(graph.features)[2:], graph.splits) == (["is_train", "is_valid"], None)
