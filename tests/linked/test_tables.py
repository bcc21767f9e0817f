"""Edge columns, repeated edges and linked tables without times, from the tables to the predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from linked.data import library, transfers

from graphwright import Graph, InputError, NodeClassifier
from graphwright.relational.encoding import LinkedEncoder
from graphwright.relational.typed_graph import whole_graph


def auc(model):
    return model.result_["scores"]["test"]["roc_auc"]


@pytest.mark.parametrize("sign", ["amount", "repeats"])
@pytest.mark.parametrize("method", ["auto", "lightgbm", "linear"])
def test_edge_columns_and_repeats_count(sign, method, tmp_path):
    graph, settings = Graph.from_tables(*transfers(sign=sign)), {"trials": 5} if method == "auto" else {}
    model = NodeClassifier(method, jobs=1, settings=settings).fit(graph, "split")
    assert auc(model) > 0.85
    model.save(tmp_path)
    np.testing.assert_array_equal(NodeClassifier.load(tmp_path).predict_proba(graph), model.predict_proba(graph))


def test_messages_read_the_edges_columns():
    recipe = {"architecture": {"layers": [{"operator": "gine"}], "direction": "apart", "dropout": 0.0}}
    assert auc(NodeClassifier(jobs=1, architecture=recipe).fit(Graph.from_tables(*transfers()), "split")) > 0.85


def test_a_method_that_reads_only_the_ends_says_so():
    model = NodeClassifier("sage", jobs=1, settings={"epochs": 30}).fit(Graph.from_tables(*transfers()), "split")
    assert auc(model) < 0.7 and "reads only which nodes are linked" in model.result_["notes"][0]


def test_a_model_of_repeats_predicts_a_graph_that_has_none_or_whose_edges_were_replaced():
    nodes, edges = transfers(sign="repeats")
    graph, distinct = Graph.from_tables(nodes, edges), Graph.from_tables(nodes, edges.drop_duplicates())
    model = NodeClassifier("lightgbm", jobs=1).fit(graph, "split")
    assert distinct.database is None and not model.predict(distinct).any()
    np.testing.assert_array_equal(
        model.predict_proba(replace(graph, edges=distinct.edges)), model.predict_proba(distinct)
    )


def test_a_later_graph_without_an_edge_column_is_refused():
    nodes, edges = transfers()
    model = NodeClassifier("lightgbm", jobs=1).fit(Graph.from_tables(nodes, edges), "split")
    with pytest.raises(InputError, match=r'Table "edges" lacks 1 column.*"amount"'):
        model.predict(Graph.from_tables(nodes, edges.drop(columns="amount")))


def test_rows_pick_nodes_and_a_time_is_refused_for_untimed_labels():
    graph = Graph.from_tables(*transfers())
    model = NodeClassifier("lightgbm", jobs=1).fit(graph, "split")
    np.testing.assert_array_equal(
        model.predict_proba(graph, rows=pd.DataFrame({"id": [9, 2]})), model.predict_proba(graph)[[9, 2]]
    )
    with pytest.raises(InputError, match="predicts no node at a time"):
        model.predict(graph, at="2024-01-01")


def test_rows_become_nodes_and_a_link_table_edges():
    graph = Graph.from_tables(library(6))
    linked = LinkedEncoder.fit(graph, "tables", np.arange(6), np.full(6, np.inf), for_layers=True)
    typed = whole_graph(graph.database, linked.tables)
    assert typed.context.shape[0] == 6 + 18 + 45 and typed.edge_type_names == ("papers.venue_id", "authorships")
    assert typed.edges[:, typed.edge_types == 1].T.tolist() == [[paper // 3, 6 + paper] for paper in range(18)]


MASKED = {
    "architecture": {"layers": [{"operator": "sage_mean", "residual": True}] * 4, "dropout": 0.0, "labels": "masked"}
}


@pytest.mark.parametrize(
    "arguments",
    [{"method": "lightgbm"}, {"architecture": MASKED}, {"settings": {"trials": 14}}],
    ids=["trees", "network", "auto"],
)
def test_known_labels_travel_along_keys_and_test_labels_do_not(arguments, tmp_path):
    tables = library()
    graph = Graph.from_tables(tables)
    model = NodeClassifier(jobs=1, **arguments).fit(graph, "split", log=print)
    assert model.result_["scores"]["test"]["accuracy"] > 0.9
    authors = tables["authors"].assign(label=lambda x: x["label"].where(x["split"] != "test", "art"))
    other = NodeClassifier(jobs=1, **arguments).fit(
        Graph.from_tables(tables | {"authors": authors}), "split", log=print
    )
    other.save(tmp_path)
    np.testing.assert_array_equal(NodeClassifier.load(tmp_path).predict_proba(graph), model.predict_proba(graph))


def test_few_labels_of_linked_tables_are_cross_validated_and_refitted():
    result = NodeClassifier(jobs=1, settings={"trials": 5}).fit(Graph.from_tables(library()), log=print).result_
    assert (result["folds"], result["refitted"]) == (5, True) and result["scores"]["test"]["accuracy"] > 0.9


def test_a_fixed_network_refuses_linked_tables():
    with pytest.raises(InputError, match="gcn cannot use linked tables"):
        NodeClassifier("gcn").fit(Graph.from_tables(library()))
