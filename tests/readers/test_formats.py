"""A graph as another tool saves it loads as the same graph."""

import bz2
import gzip
import io
import lzma
import tracemalloc
import zipfile
from decimal import Decimal

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse

from graphwright import Graph, InputError, TableOptions
from graphwright.features.encoding import Encoder
from graphwright.tables import limits


def pairs(graph):
    ends = [tuple(pair) for pair in graph.ids[graph.edges].T]
    return sorted(ends if graph.directed else (tuple(sorted(pair)) for pair in ends))


def assert_is(graph, nodes, edges, directed=True):
    expected = Graph.from_tables(nodes, edges, directed=directed)
    assert (graph.directed, pairs(graph)) == (directed, pairs(expected))
    order = pd.Index(graph.ids).get_indexer(expected.ids)
    assert sorted(order) == list(range(graph.n_nodes))
    assert (graph.classes, graph.labels[order].tolist()) == (expected.classes, expected.labels.tolist())
    np.testing.assert_allclose(
        Encoder.fit(graph).transform(graph)[order], Encoder.fit(expected).transform(expected), atol=1e-6
    )


def network_of(nodes, edges, kind=nx.DiGraph):
    network = kind()
    network.add_nodes_from((row.pop("id"), row.dropna().to_dict()) for _, row in nodes.iterrows())
    network.add_edges_from(edges.to_numpy().tolist())
    return network


def write_parts(folder, frame, write, suffix):
    folder.mkdir()
    (folder / "_SUCCESS").touch()
    for number, part in enumerate((frame[:10], frame[:0], frame[10:])):
        write(part, folder / f"part-{number}{suffix}")
        (folder / f".part-{number}{suffix}.crc").write_bytes(b"\x00crc")


PART_WRITERS = {
    ".csv": lambda frame, path: frame.to_csv(path, index=False),
    ".csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    ".snappy.parquet": lambda frame, path: frame.to_parquet(path, index=False),
}


@pytest.mark.parametrize("suffix", PART_WRITERS)
@pytest.mark.parametrize("with_extension", [True, False])
def test_folders_of_part_files(tmp_path, shop, suffix, with_extension):
    extension = (".parquet" if "parquet" in suffix else ".csv") * with_extension
    for name, frame in zip(("nodes", "edges"), shop, strict=True):
        write_parts(tmp_path / f"{name}{extension}", frame, PART_WRITERS[suffix], suffix)
    assert_is(Graph.load(tmp_path), *shop)


def test_an_error_names_the_part_file_and_its_own_line(tmp_path, shop):
    nodes, edges = shop
    edges.loc[12, "target"] = "ghost"
    write_parts(tmp_path / "edges", edges, PART_WRITERS[".csv"], ".csv")
    with pytest.raises(InputError, match=r'edges/part-2.csv, line 4: node "ghost"'):
        Graph.from_tables(nodes, tmp_path / "edges")
    edges[["target", "source"]].to_csv(tmp_path / "edges/part-3.csv", index=False)
    with pytest.raises(InputError, match="different columns"):
        Graph.from_tables(nodes, tmp_path / "edges")


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [(".bz2", bz2.compress), (".xz", lzma.compress), (".zst", lambda raw: pa.compress(raw, "zstd", asbytes=True))],
)
def test_other_compressions(tmp_path, shop, suffix, compress):
    (tmp_path / f"nodes.csv{suffix}").write_bytes(compress(shop[0].to_csv(index=False).encode()))
    assert_is(Graph.from_tables(tmp_path / f"nodes.csv{suffix}", shop[1]), *shop)


def test_parquet_compressed_inside_or_outside(tmp_path, shop):
    shop[0].to_parquet(tmp_path / "nodes.parquet.gzip", compression="gzip")
    (tmp_path / "edges.parquet.gz").write_bytes(gzip.compress(shop[1].to_parquet()))
    assert_is(Graph.load(tmp_path), *shop)


def test_a_hive_partition_of_nulls_is_unlabelled(tmp_path, shop):
    pq.write_to_dataset(pa.Table.from_pandas(shop[0]), tmp_path / "nodes.parquet", partition_cols=["label"])
    assert (tmp_path / "nodes.parquet/label=__HIVE_DEFAULT_PARTITION__").is_dir()
    assert_is(Graph.from_tables(tmp_path / "nodes.parquet", shop[1]), *shop)


def test_timestamps_as_spark_writes_them_do_not_wrap_round(tmp_path):
    days = np.array(["9999-12-31", "2022-02-27"], "datetime64[us]")
    pq.write_table(pa.table({"id": ["a", "b"], "to": days}), tmp_path / "n.pq", use_deprecated_int96_timestamps=True)
    graph = Graph.from_tables(tmp_path / "n.pq", pd.DataFrame({"source": ["a"], "target": ["b"]}))
    assert [day.year for day in graph.features["to"]] == [9999, 2022]


def test_sql_decimals_are_numbers_whatever_their_scale(tmp_path):
    def decimals(values, scale):
        return pa.array([None if x is None else Decimal(x) for x in values], pa.decimal128(38, scale))

    columns = {
        "id": decimals(["1", "2", "12345678901234567890123"], 10),
        "rate": decimals(["1.118", "8.994", None], 3),
        "size": ["1,5", "2,25", "3"],
        "label": decimals(["0", "2", None], 10),
    }
    pq.write_table(pa.table(columns), tmp_path / "nodes.parquet")
    (tmp_path / "edges.csv").write_text("source,target\n1,12345678901234567890123\n")
    for nodes in (tmp_path / "nodes.parquet", pd.read_parquet(tmp_path / "nodes.parquet")):
        graph = Graph.from_tables(nodes, tmp_path / "edges.csv")
        assert (graph.edges.tolist(), graph.classes) == ([[0], [2]], ("0", "2"))
        assert graph.features["rate"].tolist()[:2] == [1.118, 8.994]


def test_a_model_whose_reading_has_no_version_gets_the_ids_and_columns_that_it_knows():
    ids = [Decimal("1.00"), Decimal("2.00")]
    nodes = pd.DataFrame({"id": ids, "train_mask": [True, False], "test_mask": [False, True]})
    graph = Graph.from_tables(nodes, pd.DataFrame({"source": ids[:1], "target": ids[1:]}), reading={"id": "id"})
    assert (graph.ids.tolist(), list(graph.features)) == (["1.00", "2.00"], ["train_mask", "test_mask"])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        page.sheet_state = "hidden" if title == "old" else "visible"
        for row in rows:
            page.append(row)
    book.active = len(sheets) - 1
    book.save(path)
    return path


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    no_edges = pd.DataFrame(columns=["source", "target"])
    path = workbook(tmp_path / "n.xlsx", old=[["id"], ["a"], ["b"], ["c"]], current=[["id"], ["x"]])
    graph = Graph.from_tables(path, no_edges)
    assert graph.ids.tolist() == ["x"] and 'not the hidden "old"' in graph.notes[0]
    assert Graph.from_tables(path, no_edges, options=TableOptions(sheet="old")).n_nodes == 3


def test_escapes_and_uncalculated_formulas_in_a_workbook(tmp_path):
    rows = [["id", "label", "twice"], ["img_x0041_", "red_x000D_", "=1+1"], ["b", "red", "=2+2"], ["c", None, None]]
    graph = Graph.from_tables(workbook(tmp_path / "n.xlsx", nodes=rows), pd.DataFrame(columns=["source", "target"]))
    assert (graph.ids[0], graph.classes) == ("img_x0041_", ("red",))
    (warning,) = graph.warnings
    assert '"twice" (2 cells)' in warning and '"label"' not in warning


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("extension", ["gml", "graphml", "gexf", "graphml.gz"])
def test_graph_files(tmp_path, shop, extension, directed):
    nodes, edges = shop
    network = network_of(nodes.rename(columns={"label": "colour"}), edges, nx.DiGraph if directed else nx.Graph)
    getattr(nx, f"write_{extension.removesuffix('.gz')}")(network, tmp_path / f"g.{extension}")
    graph = Graph.load(tmp_path / f"g.{extension}", label="colour")
    assert_is(graph, nodes, edges, directed)
    assert (sorted(graph.features), graph.edge_types) == (["size", "zone"], None)
    assert Graph.load(tmp_path / f"g.{extension}", reading=graph.reading).classes == graph.classes


def test_a_label_in_a_graph_file_is_the_class_if_it_repeats(tmp_path, shop):
    nx.write_gexf(network_of(*shop), tmp_path / "g.gexf")
    assert_is(Graph.load(tmp_path / "g.gexf"), *shop)
    nodes = " ".join(f'node [ id {row} label "{name}" ]' for row, name in enumerate("aab"))
    (tmp_path / "g.gml").write_text(f"graph [ {nodes} edge [ source 0 target 2 ] ]")
    graph = Graph.load(tmp_path / "g.gml")
    assert (graph.ids.tolist(), graph.labels.tolist()) == (["0", "1", "2"], [0, 0, 1])


def test_graphml_defaults_apply(tmp_path):
    network = nx.Graph([("a", "b")], node_default={"label": "red"})
    network.nodes["a"]["label"] = "blue"
    nx.write_graphml(network, tmp_path / "g.graphml")
    assert Graph.load(tmp_path / "g.graphml").classes == ("blue", "red")


@pytest.mark.parametrize("name", ["g.gml", "g.graphml", "g.gexf"])
@pytest.mark.parametrize("content", ["", "<graph", "<a/>", "graph [ edge [ source 0 ] ]"])
def test_a_damaged_graph_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        Graph.load(tmp_path / name)


def test_neo4j_exports_nodes_and_edges_in_one_file(tmp_path, shop):
    nodes, edges = shop
    rows = nodes.rename(columns={"id": "_id"}).assign(_labels=None)
    links = edges.set_axis(["_start", "_end"], axis="columns").assign(_type="LINKS")
    pd.concat([rows, links]).to_csv(tmp_path / "export.csv", index=False)
    graph = Graph.load(tmp_path / "export.csv")
    assert_is(graph, nodes, edges)
    assert graph.edge_type_names == ("LINKS",)


@pytest.mark.parametrize("symmetric", [True, False])
def test_matrix_market(tmp_path, symmetric):
    matrix = np.array([[0, 2.5, 0], [2.5 * symmetric, 0, 0], [0, 0, 0]])
    scipy.io.mmwrite(tmp_path / "edges.mtx", scipy.sparse.coo_matrix(matrix))
    for ids, expected in (([3, 2, 1], ("1", "2")), ([0, 1, 2], ("0", "1")), (list("abc"), ("a", "b"))):
        graph = Graph.from_tables(pd.DataFrame({"id": ids}), tmp_path / "edges.mtx")
        assert (pairs(graph), graph.directed, graph.edge_weights.tolist()) == ([expected], not symmetric, [2.5])
    assert Graph.from_tables(None, tmp_path / "edges.mtx", weight="3").n_nodes == 3


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("edges.adjlist", nx.write_adjlist),
        ("edges.txt", nx.write_edgelist),
        ("edges.csv", lambda network, path: nx.write_edgelist(network, path, delimiter=",")),
    ],
)
def test_edge_files_of_networkx(tmp_path, shop, name, write):
    network = network_of(*shop)
    network.edges["n00", "n05"].update(weight=np.float64(2.5), note="paid late")
    write(network, tmp_path / name)
    graph = Graph.from_tables(shop[0], tmp_path / name)
    assert_is(graph, *shop)
    if "adjlist" not in name:
        assert graph.edge_weights[:3].tolist() == [1, 2.5, 1]


@pytest.mark.parametrize("lone_node", [True, False])
def test_an_adjacency_list_under_another_name_is_recognised(tmp_path, shop, lone_node):
    lines = [" ".join([node, *rows["target"]]) for node, rows in shop[1].groupby("source")]
    lines[3] = "n03" if lone_node else lines[3]
    (tmp_path / "edges.txt").write_text("\n".join(lines))
    with pytest.raises(InputError, match=r"extension \.adjlist"):
        Graph.from_tables(shop[0], tmp_path / "edges.txt")


def test_an_adjacency_matrix_is_not_taken_for_edges(tmp_path):
    np.savetxt(tmp_path / "edges.csv", np.eye(6)[::-1], fmt="%d", delimiter=",")
    with pytest.raises(InputError, match="adjacency matrix"):
        Graph.from_tables(pd.DataFrame({"id": range(6)}), tmp_path / "edges.csv")


def test_sif(tmp_path):
    (tmp_path / "edges.sif").write_text("gene a\tpd\tb\tc\nb\tpp\tc\nlone\n")
    graph = Graph.from_tables(None, tmp_path / "edges.sif")
    assert (graph.ids.tolist(), graph.edges.tolist()) == (["gene a", "b", "c", "lone"], [[0, 0, 1], [1, 2, 2]])
    assert (graph.edge_type_names, graph.edge_types.tolist()) == (("pd", "pp"), [0, 0, 1])


def test_gephis_type_is_a_direction(read):
    nodes, header = "Id\na\nb\nc\n", "Source,Target,Type,Label,Weight\n"
    graph = read(nodes, header + "a,b,Undirected,,1\nb,c,Undirected,,2\n")
    assert (graph.directed, graph.edge_types) == (False, None)
    mixed = read(nodes, header + "a,b,Directed,x,1\nb,c,Undirected,y,2\n")
    assert (mixed.directed, mixed.edges.tolist()) == (True, [[0, 1, 2], [1, 2, 1]])
    assert (mixed.edge_weights.tolist(), mixed.edge_types.tolist()) == ([1, 2, 2], [0, 1, 1])


def test_ogb(tmp_path):
    files = {
        "raw/edge": "0,1\n1,2\n",
        "raw/node-feat": "0.5,1\n1.5,2\n2.5,3\n3.5,4\n",
        "raw/node-label": "1\n0\nnan\n1\n",
        "raw/num-node-list": "4\n",
        "raw/node_year": "2001\n2002\n2003\n2004\n",
        **{"split/time/train": "0\n1\n", "split/time/valid": "2\n", "split/time/test": "3\n"},
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))
    graph = Graph.load(tmp_path)
    assert (graph.edges.tolist(), graph.labels.tolist()) == ([[0, 1], [1, 2]], [1, 0, -1, 1])
    assert graph.features[:, 0].tolist() == [0.5, 1.5, 2.5, 3.5]
    assert [np.flatnonzero(mask[0]).tolist() for mask in graph.splits] == [[0, 1], [2], [3]]
    assert "node_year" in graph.notes[-1]


def test_files_that_are_passed_over_get_a_note(tmp_path, read):
    for name in ("features.json", "README.txt", "photo.png"):
        (tmp_path / name).write_text("{}")
    assert 'not read: "features.json". ' in read("id\na\n").notes[-1]


def test_a_named_encoding_is_binding(read):
    nodes = "id,label\na,rosé\n".encode() + "b,rosé\n".encode("cp1252")
    with pytest.raises(InputError, match=r"nodes.csv, line 3: the byte 0xE9 is not UTF-8"):
        read(nodes, encoding="utf-8")
    assert read("id,label\na,é\n", encoding="latin-1").classes == ("Ã©",)
    assert read("id,label\na,é\n".encode("utf-8-sig"), encoding="utf-8").classes == ("é",)


@pytest.mark.parametrize(
    ("limit", "line", "cause"),
    [("edges", b"a,b\n", "too many edges"), ("edges", b"a,b\r", "too many edges"), ("bytes of text", b"aaaa", "bytes")],
)
def test_a_small_file_that_unpacks_past_a_limit_is_refused_in_little_memory(tmp_path, monkeypatch, limit, line, cause):
    monkeypatch.setitem(limits.LIMITS, limit, 60 * 2**20 // (4 if limit == "edges" else 1))
    (tmp_path / "edges.csv.gz").write_bytes(gzip.compress(line * 2**18) * 64)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"{cause}.*the limit is"):
            Graph.load(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_an_npz_file_is_refused_by_its_headers(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<i8", "fortran_order": False, "shape": (10**9, 2)})
    with zipfile.ZipFile(tmp_path / "g.npz", "w") as archive:
        archive.writestr("edges.npy", header.getvalue())
    with pytest.raises(InputError, match="1,000,000,000 edges"):
        Graph.load(tmp_path / "g.npz")


def test_running_out_of_memory_is_not_called_damage(read, monkeypatch):
    def exhausted(*arguments, **keywords):
        raise pa.ArrowMemoryError

    monkeypatch.setattr("pyarrow.csv.read_csv", exhausted)
    with pytest.raises(InputError, match="does not fit in the memory"):
        read("id\na\n")


def test_an_adjacency_list_may_have_commas(tmp_path):
    (tmp_path / "edges.adjlist").write_text("a,b, c\nb,c,\nc\n")
    assert Graph.load(tmp_path).edges.tolist() == [[0, 0, 1], [1, 2, 2]]


@pytest.mark.parametrize("name", ["edges.txt", "edges.adjlist"])
def test_a_multiline_adjacency_list_is_named(tmp_path, shop, name, monkeypatch):
    monkeypatch.setattr("sys.argv", ["export.py"])  # networkx writes this as the first comment
    nx.write_multiline_adjlist(network_of(*shop), tmp_path / name)
    with pytest.raises(InputError, match="multiline"):
        Graph.from_tables(shop[0], tmp_path / name)


def test_a_comment_of_one_word_does_not_hide_that_spaces_separate(read):
    assert pairs(read("id\na\nb\nc\n", "#export.py\na b\nb c\n")) == [("a", "b"), ("b", "c")]


def test_a_markdown_fence_is_no_node(read):
    assert read("```csv\nid,label\na,x\nb,y\n```\n").ids.tolist() == ["a", "b"]


def test_matrix_market_under_another_name_and_with_ids_from_zero(tmp_path):
    (tmp_path / "edges.txt").write_text("%%MatrixMarket matrix coordinate pattern general\n3 3 1\n1 3\n")
    assert pairs(Graph.from_tables(pd.DataFrame({"id": [1, 2, 0]}), tmp_path / "edges.txt")) == [("0", "2")]


def test_an_edge_index_saved_as_it_is(tmp_path):
    np.savetxt(tmp_path / "edges.txt", [np.arange(30) % 20, np.arange(30) * 3 % 20], fmt="%d")
    with pytest.raises(InputError, match="transpose"):
        Graph.from_tables(pd.DataFrame({"id": range(20)}), tmp_path / "edges.txt")


def test_a_model_whose_reading_has_no_version_gets_the_cells_that_it_knows(tmp_path):
    no_edges = pd.DataFrame(columns=["source", "target"])
    days = pa.table({"id": ["a"], "to": np.array(["9999-12-31"], "datetime64[us]")})
    pq.write_table(days, tmp_path / "n.pq", use_deprecated_int96_timestamps=True, store_schema=False)
    assert Graph.from_tables(tmp_path / "n.pq", no_edges, reading={"id": "id"}).features["to"][0].year == 1816
    book = workbook(tmp_path / "n.xlsx", nodes=[["id", "zone"], ["a", "east_x000D_"]])
    assert Graph.from_tables(book, no_edges, reading={"id": "id"}).features["zone"][0] == "east_x000D_"
