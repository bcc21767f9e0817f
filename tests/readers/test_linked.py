"""Linked tables: their keys, their columns, and reading a later graph alike."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from graphwright import Graph, InputError, TableOptions
from graphwright.cli.diagram import diagram
from graphwright.graph.description import describe_database
from graphwright.graph.fingerprint import fingerprint
from graphwright.readers.arrays import check_consistent


def shop():
    """The ids of all three tables count from 1."""
    customers = pd.DataFrame({"id": range(1, 21), "age": range(30, 50), "label": ["stays", "leaves"] * 10})
    products = pd.DataFrame({"id": range(1, 9), "price": np.arange(8) + 0.5})
    orders = pd.DataFrame(
        {
            "orderId": range(1, 61),
            "customerId": np.arange(60) % 20 + 1,
            "product_id": np.arange(60) % 8 + 1,
            "status_id": np.arange(60) % 3 + 1,
            "quantity": np.arange(60) % 7 + 1,
        }
    )
    return {"customers": customers, "orders": orders, "products": products}


def saved(tables, folder):
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def keys_of(graph):
    return {f"{link.table}.{link.column}": link.parent for link in graph.database.links}


def link_of(graph, column):
    return next(link for link in graph.database.links if link.column == column)


def said(graph):
    return "\n".join(graph.notes)


def test_a_folder_and_a_dict_give_the_same_database(tmp_path):
    for graph in (Graph.from_tables(shop()), Graph.load(saved(shop(), tmp_path))):
        check_consistent(graph)
        assert keys_of(graph) == {"orders.customerId": "customers", "orders.product_id": "products"}
        assert (graph.database.main, graph.n_edges, graph.classes) == ("customers", 0, ("leaves", "stays"))
        assert graph.ids.tolist() == graph.database.tables["customers"].ids.tolist() == list(map(str, range(1, 21)))
        assert link_of(graph, "product_id").rows.tolist() == (np.arange(60) % 8).tolist()
        orders = graph.database.tables["orders"]
        assert list(orders.columns) == ["status_id", "quantity"] and orders.schema.kinds == {"status_id": "category"}
        assert not graph.warnings


def test_an_ambiguous_key_offers_the_link_that_settles_it():
    tables = shop()
    tables["orders"] = tables["orders"].rename(columns={"product_id": "item_id"})
    with pytest.raises(InputError, match=r'--link "orders\.item_id=products" or --link "orders\.item_id=customers"'):
        Graph.from_tables(tables)
    assert keys_of(Graph.from_tables(tables, links="orders.item_id=products"))["orders.item_id"] == "products"
    assert "orders.item_id" not in keys_of(Graph.from_tables(tables, kinds={"orders.item_id": "category"}))


@pytest.mark.parametrize("column", ["buyer_id", "buyer", "customer", "billing_customer_id", "CUSTOMER_ID"])
def test_a_key_is_found_under_other_names(column):
    tables = shop()
    tables["orders"] = tables["orders"].rename(columns={"customerId": column})
    assert keys_of(Graph.from_tables(tables))[f"orders.{column}"] == "customers"


def test_keys_of_text_are_found_by_their_values():
    tables = shop()
    tables["products"] = pd.DataFrame({"sku": list("abcdefgh"), "price": 1.5})
    tables["orders"] = tables["orders"].drop(columns="product_id").assign(article=list("abcdef") * 10)
    assert keys_of(Graph.from_tables(tables))["orders.article"] == "products"


@pytest.mark.parametrize(
    ("column", "width", "offered"), [("Referred By", 1, True), ("friend", 4, True), ("rank", 1, False)]
)
def test_a_column_of_ids_that_is_not_taken_for_a_key_is_offered_as_one(column, width, offered, tmp_path):
    tables = shop()
    del tables["products"]
    ids = tables["customers"]["id"].astype(str).str.zfill(width)
    tables["customers"] = tables["customers"].assign(**{"id": ids, column: np.tile(ids[:10], 2)})
    tables["orders"]["customerId"] = np.tile(ids, 3)
    graph, link = Graph.load(saved(tables, tmp_path)), f"customers.{column}=customers"
    assert f"customers.{column}" not in keys_of(graph) and (f'--link "{link}"' in said(graph)) == offered
    assert keys_of(Graph.load(tmp_path, links=link))[f"customers.{column}"] == "customers"


def test_a_workbook_of_linked_tables_is_refused_with_a_remedy(tmp_path):
    with pd.ExcelWriter(tmp_path / "shop.xlsx") as book:
        for name, table in shop().items():
            table.to_excel(book, sheet_name=name, index=False)
    with pytest.raises(InputError, match="save each as a file"):
        Graph.load(tmp_path / "shop.xlsx")


def test_a_table_with_a_row_for_each_customer_refers_to_the_customers():
    tables = shop()
    tables["customers"] = tables["customers"].rename(columns={"id": "customerId"})
    tables["profiles"] = pd.DataFrame({"customerId": range(20, 0, -1), "income": 1.5})
    keys = keys_of(Graph.from_tables(tables))
    assert keys["profiles.customerId"] == keys["orders.customerId"] == "customers"


def test_dangling_and_blank_keys_are_counted():
    tables = shop()
    tables["orders"]["customerId"] = ["99", "98", "", "\\N", "5.0", *tables["orders"]["customerId"][5:].astype(str)]
    graph = Graph.from_tables(tables)
    assert link_of(graph, "customerId").rows[:6].tolist() == [-1, -1, -1, -1, 4, 5]
    assert '"99" in column "customerId" names no row of "customers" (2 dangling keys)' in said(graph)
    lines = diagram(json.loads(json.dumps(describe_database(graph))))
    assert any("customerId → customers" in line and "2 dangling, 2 blank" in line for line in lines)
    tables["orders"]["customerId"] = "nobody"
    with pytest.raises(InputError, match="Nor does any other"):
        Graph.from_tables(tables)


def test_flags_name_a_column_of_every_table_or_of_one():
    tables = {name: table.assign(note="1,5") for name, table in shop().items()}
    graph = Graph.from_tables(tables, ignore="orders.note", kinds={"note": "number", "quantity": "category"})
    database = graph.database.tables
    assert ["note" in table.columns for table in database.values()] == [True, False, True]
    assert database["products"].schema.notation["note"] == database["customers"].schema.notation["note"] == ","
    assert database["orders"].schema.kinds["quantity"] == "category"
    with pytest.raises(InputError, match='no column "size"'):
        Graph.from_tables(tables, ignore="orders.size")


def test_no_table_holds_a_split_or_the_label():
    tables = shop()
    tables["customers"]["part"] = ["train", "test"] * 10
    tables["orders"] = tables["orders"].assign(Label="x", split=["train", "test"] * 30)
    with pytest.raises(InputError, match="--table"):
        Graph.from_tables(tables)
    graph = Graph.from_tables(tables, table="customers")
    assert list(graph.features) == ["age", "part"]
    assert [list(table.columns) for table in graph.database.tables.values()][:2] == [["age"], ["status_id", "quantity"]]


def test_the_labels_show_which_table_is_predicted():
    tables = shop()
    labels = pd.DataFrame({"product_id": [1, 2, 3], "label": ["a", "b", "a"]})
    assert Graph.from_tables(tables, labels=labels).database.main == "products"
    with pytest.raises(InputError, match="Pass --table"):
        Graph.from_tables(tables, labels=labels.rename(columns={"product_id": "id"}))


def test_a_table_that_no_key_reaches_is_left_out_with_a_warning():
    graph = Graph.from_tables(shop() | {"weather": pd.DataFrame({"rain": [0.5, 0.5]})})
    assert "weather" not in graph.database.tables and "weather" in graph.warnings[0]


def test_one_table_of_events(tmp_path):
    events = pd.DataFrame({"from": list("abac"), "to": ["b", "c", "\\N", "a"], "amount": 1.5, "label": list("xyxy")})
    path = saved({"payments": events}, tmp_path) / "payments.csv"
    with pytest.raises(InputError, match="--link"):
        Graph.load(path)
    links = ["from", "payments.to"]
    graphs = Graph.load(path, links=links), Graph.load(tmp_path, links=links), Graph.from_tables(events, links=links)
    for graph in graphs:
        assert graph.ids.tolist() == list("0123") and list(graph.features) == ["amount"]
        assert graph.database.tables["from"].ids.tolist() == list("abc")
        assert link_of(graph, "to").rows.tolist() == [0, 1, -1, 2]
    both = Graph.load(path, links={"from": "accounts", "to": "accounts"})
    assert link_of(both, "to").rows.tolist() == [1, 2, -1, 0]
    assert keys_of(Graph.from_tables(events, reading=both.reading)) == keys_of(both)


def test_a_table_that_pairs_nodes_gives_the_edges():
    follows = pd.DataFrame({"follower_id": range(1, 20), "followee_id": range(2, 21)})
    graph = Graph.from_tables({"users": shop()["customers"], "follows": follows})
    assert graph.edges.tolist() == [list(range(19)), list(range(1, 20))]


def test_a_later_graph_keeps_the_keys_and_the_columns(tmp_path):
    tables = shop()
    tables["orders"] = tables["orders"].rename(columns={"customerId": "buyer_id"})
    first = Graph.from_tables(tables)
    reading = json.loads(json.dumps(first.reading))
    assert fingerprint(Graph.from_tables(tables, reading=reading)) == fingerprint(first)
    tables["orders"] = tables["orders"].head(2).rename(columns=str.upper).assign(customer_id=1)
    tables["customers"] = tables["customers"].drop(columns="label")
    later = Graph.load(saved(tables, tmp_path), reading=reading)
    assert keys_of(later) == keys_of(first) and list(later.database.tables["orders"].columns) == [
        "status_id",
        "quantity",
    ]
    with pytest.raises(InputError, match='lacks: "products"'):
        Graph.from_tables({name: tables[name] for name in ("customers", "orders")}, reading=reading)


def test_a_subgraph_drops_the_rows_that_refer_to_dropped_nodes():
    graph = Graph.from_tables(shop() | {"returns": pd.DataFrame({"order_id": [1, 2, 23], "refund": [1.5, 2.5, 3.5]})})
    part = graph.subgraph([2, 0])
    check_consistent(part)
    assert [len(table) for table in part.database.tables.values()] == [2, 6, 8, 2]
    assert link_of(part, "customerId").rows.tolist() == [1, 0] * 3 and link_of(part, "order_id").rows.tolist() == [0, 3]
    with pytest.raises(InputError, match="main table"):
        check_consistent(replace(part, database=graph.database))


def test_the_fingerprint_covers_the_other_tables():
    tables = shop()
    before = fingerprint(Graph.from_tables(tables))
    tables["products"].loc[0, "price"] = 9
    assert fingerprint(Graph.from_tables(tables)) != before


NODES = pd.DataFrame({"id": list("abc"), "label": list("xyx")})
EDGES = pd.DataFrame({"source": list("abc"), "target": list("bac")})


@pytest.mark.parametrize(
    ("edges", "columns"),
    [
        (EDGES, None),
        (EDGES.assign(weight=2, type="pays", edge_id=[7, 8, 9], blank=""), None),
        (pd.concat([EDGES.assign(type="pays"), EDGES.assign(type="calls")]), None),
        (pd.concat([EDGES, EDGES]), []),
        (EDGES.assign(weight=2, amount=1.5, type="pays", split="train"), ["weight", "amount", "type"]),
    ],
)
def test_an_edge_table_is_a_linked_table_if_it_says_more_than_the_edges(edges, columns):
    graph = Graph.from_tables(NODES, edges, directed=False)
    assert (graph.database and list(graph.database.tables["edges"].columns)) == columns
    if columns is not None:
        assert np.array_equal([link.rows for link in graph.database.links], graph.edges)


def test_edges_that_run_both_ways_have_a_row_for_each_way():
    edges = EDGES.assign(Type=["Directed", "Directed", "Undirected"], amount=[1, 2, 3])
    edges.loc[2, "target"] = "a"
    graph = Graph.from_tables(NODES, edges)
    assert graph.database.tables["edges"].columns["amount"].tolist() == [1, 2, 3, 3] and graph.n_edges == 4


def test_a_model_without_a_database_reads_none():
    reading = Graph.from_tables(NODES, EDGES).reading
    labels = NODES.assign(time="soon")
    later = Graph.from_tables(NODES, EDGES.assign(date="2024-01-31"), labels=labels, time="date", reading=reading)
    assert later.database is None and later.timed_labels is None and not later.warnings


def test_a_node_column_links_the_nodes_that_share_a_value():
    options = TableOptions(links="nodes.device", unknown_nodes="add", ignore="edges.amount")
    graph = Graph.from_tables(NODES.head(2).assign(device="d1"), EDGES.assign(amount=1), options=options)
    assert link_of(graph, "device").rows.tolist() == [0, 0, -1] and graph.features.shape == (3, 0)
    assert graph.database.tables["edges"].columns.shape == (3, 0)


def test_a_key_need_not_be_the_first_column():
    tables = shop()
    tables["products"] = pd.DataFrame({"title": list("stuvwxyz"), "sku": list("abcdefgh")})
    tables["orders"] = tables["orders"].drop(columns="product_id").assign(sku=list("abcdef") * 10)
    graph = Graph.from_tables(tables)
    assert keys_of(graph)["orders.sku"] == "products" and list(graph.database.tables["products"].columns) == ["title"]


def test_a_later_table_may_have_no_rows_and_must_be_of_the_same_layout(tmp_path):
    tables = shop()
    tables["orders"]["day"] = "2024-01-31"
    reading = Graph.from_tables(tables, time="day").reading
    later = Graph.load(saved(tables | {"orders": tables["orders"].head(0)}, tmp_path), reading=reading)
    assert later.database.tables["orders"].times.shape == (0,) and fingerprint(later)
    with pytest.raises(InputError, match="trained on the linked tables"):
        Graph.from_tables(NODES, EDGES, reading=reading)
    with pytest.raises(InputError, match="trained on nodes and edges"):
        Graph.from_tables(tables, reading=Graph.from_tables(NODES, EDGES).reading)


def test_frames_may_keep_their_ids_in_the_index():
    tables = {name: table.set_index(table.columns[0]).rename_axis(None) for name, table in shop().items()}
    graph = Graph.from_tables(tables)
    assert graph.ids[0] == "1" and list(graph.features) == ["age"] and link_of(graph, "customerId").rows.min() == 0


def test_an_unknown_label_column_is_refused():
    for table in (None, "customers"):
        with pytest.raises(InputError, match='column "churn"'):
            Graph.from_tables(shop(), label="churn", table=table)
