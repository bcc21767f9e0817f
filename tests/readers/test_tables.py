import gzip
import json

import numpy as np
import pandas as pd
import pytest
from builders import column_of

from graphwright.base.errors import InputError
from graphwright.cli.flags import parse_kinds
from graphwright.features.encoding import Encoder
from graphwright.graph.graph import Graph
from graphwright.tables import limits
from graphwright.tables.options import TableOptions

NODES = "id,size,label\n007,1.5,10\nNA,2.25,2\nZoë,-3,\n9223372036854775807,4,NA\n"
EDGES = "source,target\n007,NA\nNA,Zoë\n9223372036854775807,007\n"
IDS = ["007", "NA", "Zoë", "9223372036854775807"]


def assert_is_the_example(graph):
    assert graph.ids.tolist() == IDS
    assert graph.edges.tolist() == [[0, 1, 3], [1, 2, 0]]
    assert graph.classes == ("2", "10", "NA")
    assert graph.labels.tolist() == [1, 0, -1, 2]
    (name,) = graph.features.columns
    assert column_of(graph, name).numbers().tolist() == [1.5, 2.25, -3, 4]


FORMS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "aligned with spaces": lambda text: text.replace(",", "   "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "commas in a title": lambda text: "Sales, 2024\nby A, B\n" + text.replace(",", ";").replace(".", ","),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "Excel's Unicode text": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Windows text": lambda text: text.encode("cp1252"),
    "carriage returns": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "title": lambda text: "Accounts,,\n\n" + text,
    "metadata": lambda text: "Exported,2024-01-01\nBy,Ann\n\n" + text,
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "empty rows": lambda text: text.replace("\n", "\n\n,\n"),
    "stray spaces": lambda text: text.replace(",", " , ").replace("\n", " \n"),
    "quotes after spaces": lambda text: '"' + text.rstrip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "header case": lambda text: text.split("\n")[0].upper() + text[text.index("\n") :],
    "header as a comment": lambda text: "# " + text,
    "comments": lambda text: "# made, by hand\n" + text.replace("\nNA", "\n# a remark\nNA"),
    "repeated header": lambda text: text.replace("\nNA", "\n" + text.split("\n")[0] + "\nNA"),
    "psql footer": lambda text: text + "(4 rows)\n\n",
    "psql footer among spaces": lambda text: text.replace(",", " ") + "(1 row)\n",
    "psql table": lambda text: text.replace(",", " | ").replace("\n", "\n----+----\n", 1) + "(4 rows)\n",
    "saved index": lambda text: "".join(f"{row or ''},{line}\n" for row, line in enumerate(text.split())),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_graph(read, form):
    assert_is_the_example(read(FORMS[form](NODES), FORMS[form](EDGES)))


@pytest.mark.parametrize(
    "edges",
    [
        "007 NA\nNA Zoë\n9223372036854775807 007\n",
        "# Directed graph\n# FromNodeId\tToNodeId\n007\tNA\nNA\tZoë\n9223372036854775807\t007\n",
        "payer,payee\n007,NA\nNA,Zoë\n9223372036854775807,007\n",
        "to,from\nNA,007\nZoë,NA\n007,9223372036854775807\n",
    ],
)
def test_edge_lists_with_another_header_or_none(read, edges):
    assert_is_the_example(read(NODES, edges))


def test_graph_database_headers(read):
    nodes = "~label,~id,runways:int,code:string\nairport,1,3,ATL\nairport,2,2,AUS\n"
    edges = "~id,~from,~to,~label,dist:int\n9,2,1,route,809\n"
    for label in ("runways:int", "Runways"):
        graph = read(nodes, edges, label=label, weight="dist")
        assert graph.classes == ("2", "3")
        assert graph.edges.tolist() == [[1], [0]]
        assert (graph.edge_weights.tolist(), graph.edge_type_names) == ([809], ("route",))
    graph = read("name,code:ID,:LABEL\nx,a,P\ny,b,Q\n", ":TYPE,:END_ID,:START_ID\nKNOWS,a,b\n")
    assert (graph.ids.tolist(), graph.classes, graph.edges.tolist()) == (["a", "b"], ("P", "Q"), [[1], [0]])


def test_an_edge_list_and_labels_alone(read):
    graph = read("ann x\nbob y\ncat x\n", "bob cat\ncat dan\n", unknown_nodes="add")
    assert graph.ids.tolist() == ["ann", "bob", "cat", "dan"]
    assert graph.labels.tolist() == [0, 1, 0, -1]
    assert graph.features.shape == (4, 0)


def test_the_header_line_can_be_given(read):
    assert read("id\na\nb\n", "a,b\nb,a\n", edge_header=1).edges.tolist() == [[1], [0]]
    assert read("x,y\ncode,class\na,1\n", node_header=2).ids.tolist() == ["a"]


def test_hashtags_are_ids_and_a_column_may_be_called_hash(read):
    assert read("id,label\n#a,x\n#b,\n", "#a,#b\n").edges.tolist() == [[0], [1]]
    assert read("#,label\n1,x\n2,y\n").ids.tolist() == ["1", "2"]


def test_lists_in_cells_do_not_become_the_separator(read):
    graph = read("code,tags\n" + "".join(f"n{row},a;b;c;d{row}\n" for row in range(9)))
    assert list(graph.features) == ["tags"]


def test_errors_count_lines_past_titles_gaps_and_line_breaks(read):
    nodes = 'Title\n\nid,note\na,"two\nlines"\n\nb,x\na,y\n'
    with pytest.raises(InputError, match=r'nodes.csv, line 8: id "a" is also on line 4 \(1 such row\)'):
        read(nodes)
    graph = read(nodes, duplicate_ids="drop")
    assert graph.features["note"].tolist() == ["two\nlines", "x"]
    assert any("Dropped 1 such row" in note for note in graph.notes)


def test_edges_to_unknown_nodes(read):
    edges = "source,target,weight\n007,NA,1\n\n7,NA,2\nNA,x,3\nNA,007,4\n"
    with pytest.raises(InputError, match=r'edges.csv, line 4: node "7" is not in nodes.csv \(2 such edges\)'):
        read(NODES, edges)
    assert read(NODES, edges, unknown_nodes="drop").edge_weights.tolist() == [1, 4]


def test_repeats_and_self_loops_are_kept_and_counted(read):
    graph = read(NODES, "source,target,relation\n007,NA,b\n007,NA,a\nNA,NA,\n")
    assert (graph.edge_types.tolist(), graph.edge_type_names) == ([1, 0, -1], ("a", "b"))
    assert {"The graph has 1 repeated edge.", "The graph has 1 self-loop."} <= set(graph.notes)


@pytest.mark.parametrize("edges", ["", "source,target", "payer,payee\n", "# nothing"])
def test_a_graph_may_have_no_edges(read, edges):
    assert read(NODES, edges).edges.shape == (2, 0)


def test_a_row_of_totals_is_dropped_unless_it_is_a_node(read):
    assert_is_the_example(read(NODES + "Total,4.75,\n", EDGES))
    assert read(NODES + "Total,4.75,\n", EDGES + "Total,NA\n").n_nodes == 5


@pytest.mark.parametrize("accounts", [[1, 2, 3, 4], [2, 0, 3, 1]])
@pytest.mark.parametrize("edges", ["source,target\n1,2\n2,3\n", ",source,target\n0,1,2\n1,2,3\n"])
def test_a_saved_index_does_not_win_a_tie_for_the_ids(read, accounts, edges):
    nodes = ",x,account\n" + "".join(f"{row},0.5,{account}\n" for row, account in enumerate(accounts))
    with pytest.raises(InputError, match='--id "account" or --id "Unnamed: 0"'):
        read(nodes, edges)
    graph = read(nodes, edges, id="account")
    assert graph.ids[graph.edges].tolist() == [["1", "2"], ["2", "3"]]
    assert read(nodes, edges, id="Unnamed: 0").edges.tolist() == [[1, 2], [2, 3]]


def test_the_edges_choose_between_a_saved_index_and_another_column(read):
    nodes = ",account\n0,1\n1,2\n2,3\n"
    assert read(nodes, ",source,target\n0,1,3\n").edges.tolist() == [[0], [2]]
    assert read(nodes, "source,target\n0,2\n").ids.tolist() == ["0", "1", "2"]
    assert read(",account\n0,0\n1,1\n", "source,target\n0,1\n").edges.tolist() == [[0], [1]]


def test_nearly_a_class_for_each_node(read):
    def labelled(labels, **options):
        return read("id,label\n" + "".join(f"n{row},{label}\n" for row, label in enumerate(labels)), **options)

    with pytest.raises(InputError, match="90 different values on 90 nodes"):
        labelled(np.arange(90) / 7, task="classification")
    assert any("80 different labels on 90 nodes" in note for note in labelled(np.arange(90) % 80).notes)
    assert not any("different labels" in note for note in labelled(np.arange(90) % 12 / 2).notes)


def test_no_id_becomes_a_feature(read):
    rows = "".join(f"{row},c{row},c{row},{row % 3}\n" for row in range(12))
    assert list(read("id,code,copy,x\n" + rows, id="code").features) == ["x"]


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        (NODES, {"label": "fraud"}, 'no column "fraud". Pass --label one of: "id", "size", "label"'),
        (NODES, {"ignore": ["age"]}, "--ignore"),
        (NODES, {"kinds": {"age": "number"}}, "--kind"),
        (NODES, {"label": "id"}, "both the id and the label"),
        (NODES, {"encoding": "klingon"}, "--encoding"),
        (NODES, {"separator": "::"}, "--separator"),
        ("", {}, "is empty"),
        ("id,label\n", {}, "no rows"),
        ("id,x,x\na,1,2\n", {}, 'more than one column called "x"'),
        ("id,x\na,1\n,2\n", {}, "line 3: the id"),
        ("id,x\na,1\nb,2\nc,3,4\n", {}, "line 4: 3 cells"),
        ('id,x\na,"1\nb,2\nc,3\n', {}, "line 2: a quotation mark"),
        ("id,x\n1.23457E+18,1\n", {}, "rounded"),
        ('id,x\na,950\nb,"1,234"\n', {}, 'line 3: "1,234".*--decimal'),
        ("id;x\na;950\nb;1.234\n", {}, 'line 3: "1.234".*--decimal'),
        ("id,x\na,01/02/2024\n", {}, 'line 2: "01/02/2024".*--date-order'),
        (bytes(range(256)), {}, "does not look like text"),
        ("id,label\n" + "".join(f"n{row},c{row}\n" for row in range(2_000)), {}, "2,000 classes"),
        ("id,label\n" + "".join(f"n{row},{row}\n" for row in range(200)), {}, "not classes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_names_its_cause(read, nodes, options, message):
    with pytest.raises(InputError, match=message):
        Encoder.fit(read(nodes, **options))


def test_ambiguity_is_settled_by_a_flag_or_by_the_rest_of_the_table(read):
    def values(nodes, **options):
        return column_of(read(nodes, **options), "x").numbers().tolist()

    assert values("id;x\na;950\nb;1,234\n", decimal=".") == [950, 1234]
    assert values("id;x\na;950\nb;1,234\n", decimal=",") == [950, 1.234]
    assert values("id;x;y\na;950;0,5\nb;1.234;1\n") == [950, 1234]
    assert values("id,x\na,950\nb,1.234\n") == [950, 1.234]


def test_a_graph_for_prediction_reuses_the_reading_and_may_lack_columns(read):
    trained = read(
        "note,key,day,fraud\nx,a,13/02/2024,1\ny,b,01/02/2024,0\n",
        "v,u\na,b\n",
        **{"id": "key", "label": "fraud", "ignore": ["note"], "source": "u", "target": "v"},
    )
    reading = json.loads(json.dumps(trained.reading))
    graph = read("Day,Key\n02/01/1970,c\n03/01/1970,d\n", "v,u\nc,d\n", reading=reading)
    assert (graph.ids.tolist(), graph.labels.tolist()) == (["c", "d"], [-1, -1])
    assert graph.edges.tolist() == [[1], [0]]
    assert column_of(graph, "Day").days().tolist() == [1, 2]


def test_control_characters_do_not_reach_the_terminal(read):
    with pytest.raises(InputError) as raised:
        read(NODES, "source,target\n007,\x1b[31m\x9bx\n")
    assert str(raised.value).replace("\n", "").isprintable()


@pytest.mark.parametrize("what", ["nodes", "edges", "columns"])
def test_limits(read, monkeypatch, what):
    monkeypatch.setitem(limits.LIMITS, what, 2)
    with pytest.raises(InputError, match=f"{what}, and the limit is 2"):
        read(NODES if what != "edges" else "id\n007\nNA\n", "source,target\n" + "007,NA\n" * 3)


def test_a_frame_may_hold_its_ids_in_the_index():
    edges = pd.DataFrame({"source": ["b"], "target": ["a"]})
    nodes = pd.DataFrame({"x": [1, 2], "label": [1.0, np.nan]}, index=["a", "b"])
    for frame in (nodes, nodes.rename_axis("key")):
        graph = Graph.from_tables(frame, edges)
        assert (graph.ids.tolist(), graph.classes, list(graph.features)) == (["a", "b"], ("1",), ["x"])


def test_one_workbook_may_hold_both_tables(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"about": ["us"]}).to_excel(book, sheet_name="Cover")
        for name, text in (("Edges", EDGES), ("Nodes", NODES)):
            header, *rows = (line.split(",") for line in text.split())
            pd.DataFrame(rows, columns=header).to_excel(book, sheet_name=name, index=False, startrow=2)
    assert_is_the_example(Graph.from_tables(tmp_path / "book.xlsx", tmp_path / "book.xlsx"))


@pytest.mark.parametrize("name", ["nodes.csv.gz", "nodes.parquet", "nodes.xlsx"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(NODES.encode())[:-12])
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        Graph.from_tables(tmp_path / name, pd.DataFrame(columns=["source", "target"]))


def test_a_missing_or_doubtful_source_is_named(tmp_path):
    with pytest.raises(InputError, match=r"does not exist.*cora"):
        Graph.load(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"no nodes\.csv"):
        Graph.load(tmp_path)
    (tmp_path / "nodes.csv").touch()
    (tmp_path / "nodes.xlsx").touch()
    with pytest.raises(InputError, match="Say which"):
        Graph.load(tmp_path)


def test_options_are_checked():
    assert parse_kinds(["a=b=Text"]) == {"a=b": "text"}
    with pytest.raises(InputError, match="COLUMN=KIND"):
        parse_kinds(["zip"])
    with pytest.raises(InputError, match="unknown kind"):
        TableOptions(kinds={"zip": "postcode"})
    with pytest.raises(InputError, match="--unknown-nodes"):
        TableOptions(unknown_nodes="skip")


def test_airport_codes_that_look_missing_survive(real_data):
    graph = Graph.load(real_data / "tables/airports", label="continent")
    assert {"NAN", "INF", "NUL"} <= set(graph.ids)
    assert "NA" in graph.classes
    assert (graph.n_nodes, graph.labels.min()) == (3504, 0)
