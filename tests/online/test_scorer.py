"""A scorer gives what a pass over the whole graph would."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from linked.data import day
from online.cases import FRESH, MAKERS, RUNS, case_of, scorer_of

from graphwright import Graph, InputError, NodeClassifier, NodeRegressor
from graphwright.graph.store import GraphStore
from graphwright.online.nearby_nodes import NearbyNodes


def values(name, nodes, at=None):
    scorer = scorer_of(name)
    return scorer.predict(nodes, at=at)[:, None] if name == "numbers" else scorer.predict_proba(nodes, at=at)


@pytest.mark.parametrize("name", MAKERS)
def test_a_node_of_the_graph_gets_the_prediction_of_a_whole_pass(name):
    case = case_of(name)
    graph = case.graph()
    at = case.tables["orders"]["ordered"].max() if "orders" in case.tables else None
    ids = graph.ids[[7, 2, 7]]
    np.testing.assert_allclose(values(name, ids), [case.values(graph, node, at) for node in ids], rtol=1e-6)


@pytest.mark.parametrize("name", ["ensemble", "sets", "edge trees"])
def test_its_answers_have_the_form_of_the_estimators(name):
    case = case_of(name)
    model, graph = NodeClassifier._of(case.model._run, 1, None), case.graph()
    np.testing.assert_array_equal(scorer_of(name).predict(graph.ids), model.predict(graph))
    assert scorer_of(name).predict_proba([]).shape == (0, len(model.classes_))
    with pytest.raises(InputError, match="no intervals"):
        scorer_of(name).predict_interval(graph.ids)


def test_a_number_comes_with_its_interval_also_for_a_new_node():
    case, scorer = case_of("numbers"), scorer_of("numbers")
    new, grown = case.twin_of(3)
    model = NodeRegressor._of(case.model._run, 1, None)
    expected = [model.predict_interval(case.graph())[5], model.predict_interval(grown)[-1]]
    np.testing.assert_allclose(scorer.predict_interval([5, new]), expected, rtol=1e-4)
    with pytest.raises(InputError, match="no probabilities"):
        scorer.predict_proba([5])


@pytest.mark.parametrize("name", ["timed trees", "timed network", "events"])
def test_a_node_is_predicted_at_another_time(name):
    case, at = case_of(name), day(110.5)
    graph = case.graph()
    expected = [case.values(graph, node, at) for node in (4, 11, 30)]
    np.testing.assert_allclose(values(name, [4, 11, 30], "2024-04-20 12:00"), expected, atol=1e-6)
    assert not np.allclose(values(name, [4, 11, 30]), expected, atol=1e-4)


@pytest.mark.parametrize("name", MAKERS)
def test_a_new_node_gets_the_prediction_of_a_graph_that_has_it(name):
    case = case_of(name)
    at = day(200) if "orders" in case.tables else None
    for node in case.graph().ids[[5, -1]]:
        new, grown = case.twin_of(node)
        np.testing.assert_allclose(values(name, [new], at)[0], case.values(grown, FRESH, at), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["ensemble", "typed-network", "edge network", "table network", "timed network"])
def test_a_new_node_may_have_no_links_and_is_not_kept(name):
    case, at = case_of(name), day(200) if name == "timed network" else None
    graph, own = case.graph(), case.tables[case.main]
    before, columns = values(name, graph.ids, at), case.twin_of(graph.ids[3])[0]["columns"]
    grown = case.graph(**{case.main: pd.concat([own, pd.DataFrame([{case.key: FRESH, **columns}])])})
    np.testing.assert_allclose(values(name, {"columns": columns}, at)[0], case.values(grown, FRESH, at), atol=1e-4)
    np.testing.assert_array_equal(values(name, graph.ids, at), before)


def test_an_event_may_bring_a_value_that_no_row_shares():
    case = case_of("events")
    columns = {"card": "unseen", "amount": 70, "paid": "2024-06-01"}
    row = pd.DataFrame([columns | {"id": FRESH, "paid": pd.Timestamp(columns["paid"])}])
    grown = case.graph(payments=pd.concat([case.tables["payments"], row], ignore_index=True))
    with pytest.warns(UserWarning, match="long before the time of 1 example"):
        found = values("events", {"columns": columns})[0]
    np.testing.assert_allclose(found, case.values(grown, FRESH), atol=1e-6)


@pytest.mark.parametrize("file", ["dense", "sparse"])
def test_beside_a_matrix_a_new_nodes_columns_are_a_list(file):
    model, graph = NodeClassifier.load(RUNS / "format-1" / file), Graph.load(RUNS / "format-1" / f"{file}.npz")
    count, features = graph.n_nodes, graph.features[[*range(graph.n_nodes), 0]]
    edges = np.hstack([graph.edges, [[count, 9], [4, count]]])
    grown = replace(graph, ids=np.append(graph.ids, "x"), labels=np.append(graph.labels, -1), splits=None)
    row = features[0].tolist()
    new = {"id": "x", "columns": row, "edges": [{"target": graph.ids[4]}, {"source": graph.ids[9], "target": "x"}]}
    scorer, expected = model.scorer(graph), model.predict_proba(replace(grown, features=features, edges=edges))
    np.testing.assert_allclose(scorer.predict_proba([new]), expected[-1:], atol=1e-4)
    assert scorer.explain(graph.ids[0]).features[0]["name"].startswith("feature ")
    with pytest.raises(InputError, match=f"a list of {len(row)} numbers"):
        scorer.predict_proba([new | {"columns": row[1:]}])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("ensemble", {"id": "ACC-00001"}, "in the graph already"),
        ("ensemble", {"colums": {}}, 'no field "colums"'),
        ("ensemble", {"columns": {"hue": 1}}, 'no column "hue"'),
        ("ensemble", {"columns": {"kind": "personal"}}, 'lacks .* "age_days"'),
        ("ensemble", {"columns": {"age_days": "old"}}, '"age_days" holds numbers, and "old"'),
        ("ensemble", {"columns": {"opened": "soon"}}, '"opened" holds dates, and "soon"'),
        ("ensemble", {"columns": {"kind": {"a": 1}}}, '"kind" cannot hold'),
        ("ensemble", {"columns": [1, 2]}, "needs values by name"),
        ("ensemble", {"edges": [{"target": "nobody"}]}, '"target" names "nobody"'),
        ("ensemble", {"edges": [{"source": "ACC-00001", "target": "ACC-00002"}]}, "does not link the new node"),
        ("ensemble", {"edges": [{"source": FRESH}]}, "does not link the new node"),
        ("ensemble", {"edges": [{"target": "ACC-00001", "fee": 1}]}, 'no column "fee"'),
        ("typed-means", {"edges": [{"target": "n1", "weight": "heavy"}]}, '"weight" holds numbers'),
        ("timed trees", {"edges": [{"target": 1}]}, 'by table: "orders"'),
        ("timed trees", {"rows": {"visits": []}}, 'no table "visits"'),
        ("timed trees", {"rows": {"orders": [{"product_id": 1}]}}, 'Give its column "ordered"'),
    ],
)
def test_a_wrong_new_node_is_refused_with_the_cause(name, change, message):
    case = case_of(name)
    with pytest.raises(InputError, match=message):
        values(name, [case.twin_of(case.graph().ids[3])[0] | change])


def test_an_unknown_id_and_a_wrong_time_are_refused():
    with pytest.raises(InputError, match='node "A-17" is not in the graph'):
        values("ensemble", ["ACC-00001", "A-17"])
    with pytest.raises(InputError, match="without times"):
        values("ensemble", ["ACC-00001"], "2024-01-01")
    with pytest.raises(InputError, match='"soon" is not a time'):
        values("timed trees", [1], "soon")
    with pytest.raises(InputError, match="cannot hold"):
        values("timed trees", [1], "\ud800")


def test_a_graph_that_lacks_what_the_model_reads_gets_a_warning():
    case = case_of("typed-means")
    with pytest.warns(UserWarning, match="reads edge weights"):
        case.model.scorer(replace(case.graph(), edge_weights=None))


def test_the_walk_around_a_hub_is_bounded_and_first_completes_the_small_neighbours():
    # Node 0 has the neighbours 1, which has 3 and 4, and 2, which has a thousand.
    edges = np.array([[0, 0, 1, 1, *[2] * 1000], [1, 2, 3, 4, *range(5, 1005)]])
    nearby = NearbyNodes(GraphStore.plain(np.zeros((1005, 1)), edges, np.arange(1005).astype(str)))
    found = nearby.around(np.array([0]), 2, 20)
    assert len(found.nodes) == 20 and set(found.nodes[:5]) == {0, 1, 2, 3, 4}
    np.testing.assert_array_equal(found.nodes[found.ends], edges[:, np.isin(edges, found.nodes).all(0)])
