"""Edges find the nodes that they are meant to, and where they cannot, the advice leads to the right graph."""

import io

import numpy as np
import pandas as pd
import pytest

from graphwright import Graph, InputError, TableOptions


def refusal(nodes, edges, **options):
    with pytest.raises(InputError) as raised:
        Graph.from_tables(nodes, edges, options=TableOptions(**options))
    return str(raised.value)


def chain(ids):
    return pd.DataFrame({"source": ids[:-1], "target": ids[1:]})


def test_edges_that_name_another_column(shop):
    nodes, edges = shop
    nodes = nodes.rename(columns={"id": "code"}).assign(id=range(24))
    message = refusal(nodes, edges)
    assert '--id "code"' in message and "--unknown-nodes" not in message
    assert Graph.from_tables(nodes, edges, id="code").n_edges == 48
    (warning,) = Graph.from_tables(nodes, edges, options=TableOptions(unknown_nodes="add")).warnings
    assert '--id "code"' in warning


@pytest.mark.parametrize(
    ("ids", "edges", "advice"),
    [
        (list("abc"), pd.DataFrame({"u": ["a"], "how": ["pays"], "v": ["b"]}), '--source "u" --target "v"'),
        (["007", "008"], chain([7, 8]), '"7" for the node "007"'),
        (["Ann", "Bob"], chain(["ann", "bob"]), '"ann" for the node "Ann"'),
        ([1, 2, 3, 4], chain([0, 1, 2, 3]), "from 0, and the node table from 1"),
        ([0, 1, 2, 3], chain([1, 2, 3, 4]), "from 1, and the node table from 0"),
        (list("abc"), chain([0, 1, 2]), "count the node table's rows"),
        (list("abc"), chain(list("xyz")), "No edge names any id"),
    ],
)
def test_adding_or_dropping_is_not_offered_where_it_gives_a_wrong_graph(ids, edges, advice):
    message = refusal(pd.DataFrame({"id": ids}), edges)
    assert advice in message and "--unknown-nodes" not in message


def test_a_table_of_some_of_the_nodes_is_offered_add_alone():
    message = refusal(pd.DataFrame({"id": ["a", "c"]}), chain(list("abcdef")))
    assert "--unknown-nodes add" in message and "drop" not in message


@pytest.mark.parametrize("n_items", [12, 90])
@pytest.mark.parametrize("names", [("user_id", "user_id", "item_id"), ("id", "user", "movie")])
def test_two_kinds_of_node_with_the_same_numbers(names, n_items):
    nodes = pd.DataFrame({names[0]: range(48)})
    edges = pd.DataFrame({names[1]: np.arange(96) % 48, names[2]: np.arange(96) % n_items})
    message = Graph.from_tables(nodes, edges).warnings[0] if n_items < 48 else refusal(nodes, edges)
    assert f'Column "{names[2]}"' in message and "prefix" in message
    edges[names[2]] = "i" + edges[names[2]].astype(str)
    graph = Graph.from_tables(nodes, edges, options=TableOptions(unknown_nodes="add"))
    assert (graph.n_nodes, graph.warnings) == (48 + n_items, ())


def test_friends_are_not_another_kind_of_node():
    edges = pd.DataFrame({"user_id": range(48), "friend_id": np.arange(48) * 7 % 48})
    assert Graph.from_tables(pd.DataFrame({"user_id": range(48)}), edges).warnings == ()


def test_advice_on_repeated_ids():
    edges = chain([0, 1]).assign(graph_id=0)
    several = pd.DataFrame({"graph_id": [0, 0, 1, 1], "id": [0, 1, 0, 1]})
    assert 'only within column "graph_id"' in refusal(several, edges)
    assert "graph_id" in Graph.from_tables(several, edges, options=TableOptions(duplicate_ids="drop")).warnings[0]
    wrong_column = pd.DataFrame({"shop": [0, 0, 1, 1], "node_id": range(4)})
    assert '--id "node_id"' in refusal(wrong_column, edges)
    by_month = pd.DataFrame({"id": [0, 1, 0, 1], "month": [1, 1, 2, 2]})
    assert 'differ in column "month"' in refusal(by_month, edges)
    assert not any("--duplicate-ids" in refusal(nodes, edges) for nodes in (several, wrong_column, by_month))
    assert "--duplicate-ids drop" in refusal(pd.DataFrame({"id": [0, 1, 0, 1], "x": [5, 6, 5, 6]}), edges)


def test_whole_numbers_written_as_floats_are_the_same_ids(read):
    text = io.StringIO()
    np.savetxt(text, [[0, 100_000], [100_000, 12]])
    for edges in (text.getvalue(), "source,target\n0.0,100000.0\n100000.0,12.0\n", "from,to\n0,1e+05\n1e+05,12\n"):
        assert read("id\n0\n12\n100000\n", edges).edges.tolist() == [[0, 2], [2, 1]]
    assert read("id\n0.0\n12.0\n", "source,target\n12,0\n").edges.tolist() == [[1], [0]]
    assert read("id\n1.1\n1.10\n1\n1.0\n", "source,target\n1.10,1.0\n").edges.tolist() == [[1], [3]]


@pytest.mark.parametrize("total", ["Total,,7", "TOTAL:,2,7", "Grand total,,"])
def test_a_row_of_totals_among_edges_is_dropped(read, tmp_path, total):
    edges = f"source,target,weight\n1,2,3\n2,3,4\n{total}\n"
    for graph in (read("id\n1\n2\n3\n", edges), Graph.from_tables(None, tmp_path / "edges.csv")):
        assert (graph.n_nodes, graph.edge_weights.tolist()) == (3, [3, 4])
        assert any("row of totals" in note for note in graph.notes)


def test_a_node_may_be_called_total(read):
    assert read("id\nShell\n", "source,target\nTotal,Shell\n", unknown_nodes="add").n_edges == 1


@pytest.mark.parametrize("header", ["", "source target\n", "payer payee\n"])
def test_edges_alone_name_the_nodes(tmp_path, header):
    (tmp_path / "edges.txt").write_text(header + "bob ann\nann cat\ncat bob\n")
    for graph in (Graph.from_tables(None, tmp_path / "edges.txt"), Graph.load(tmp_path)):
        assert (graph.ids.tolist(), graph.edges.tolist()) == (["bob", "ann", "cat"], [[0, 1, 2], [1, 2, 0]])
        assert (graph.labels.tolist(), graph.features.shape) == ([-1] * 3, (3, 0))


def test_ids_in_an_integer_index():
    labels = ["a", "b"] * 3
    for columns in ({"size": np.arange(6) + 0.5, "label": labels}, {"label": labels, "size": [3, 3, 4, 4, 5, 5]}):
        graph = Graph.from_tables(pd.DataFrame(columns, index=range(100, 106)), chain(range(100, 106)))
        assert (graph.ids[0], graph.n_edges, list(graph.features)) == ("100", 5, ["size"])


def test_a_first_column_and_an_index_that_both_match_the_edges():
    def frame(name, values):
        return pd.DataFrame({name: values, "x": 0.5})

    edges = chain(range(6))
    assert '--id "rank" or --id "(index)"' in refusal(frame("rank", range(5, -1, -1)), edges)
    by_index = Graph.from_tables(frame("rank", range(5, -1, -1)), edges, id="(index)")
    assert (by_index.ids[0], list(by_index.features)) == ("0", ["rank", "x"])
    assert Graph.from_tables(frame("user_id", range(5, -1, -1)), edges).ids[0] == "5"
    assert list(Graph.from_tables(frame("account", range(6)), edges).features) == ["x"]
    assert Graph.from_tables(frame("account", range(1, 7)), chain(range(1, 6))).ids[0] == "1"


def test_a_default_index_does_not_displace_ids_with_a_gap_or_in_another_order(tmp_path):
    assert 'node "1" is not' in refusal(pd.DataFrame({"account": [0, 2, 3, 4], "x": 0.5}), chain([0, 1, 2, 3]))
    shuffled = pd.DataFrame({"account": [2, 0, 3, 1], "x": 0.5})
    shuffled.to_parquet(tmp_path / "nodes.parquet", index=False)
    for nodes, n_warnings in ((shuffled, 1), (tmp_path / "nodes.parquet", 0)):
        graph = Graph.from_tables(nodes, chain(range(4)))
        assert (graph.ids.tolist(), len(graph.warnings)) == (["2", "0", "3", "1"], n_warnings)


def test_a_hierarchy_is_not_two_kinds_of_node():
    edges = pd.DataFrame({"employee_id": range(1, 150), "boss_id": np.arange(1, 150) // 4})
    assert Graph.from_tables(pd.DataFrame({"employee_id": range(150)}), edges).warnings == ()


@pytest.mark.parametrize("other", ["movieId", "gadget"])
def test_two_kinds_of_node_in_edges_alone(other):
    edges = pd.DataFrame({"userId": np.arange(96) % 48, other: np.arange(96) % 12})
    assert f'Column "{other}"' in Graph.from_tables(None, edges).warnings[0]


def test_edge_ids_or_types_in_the_first_two_columns(shop):
    nodes, edges = shop
    by_id = pd.DataFrame({"tx": [f"t{k}" for k in range(48)], "a": edges["source"], "b": edges["target"]})
    triples = pd.DataFrame({"a": edges["source"], "how": "pays", "b": edges["target"]})
    numbered = pd.DataFrame({"edge_id": range(48), "a": np.arange(48) % 24, "b": np.arange(48) * 5 % 24})
    messages = [Graph.from_tables(None, table).warnings[0] for table in (by_id, triples, numbered)]
    messages += [refusal(nodes, by_id), refusal(nodes.assign(id=range(24)), numbered)]
    assert all('--source "a" --target "b"' in message for message in messages)
