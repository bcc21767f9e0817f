"""An effect is what a real change to the graph would do."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from linked.data import day
from online.cases import MAKERS, case_of, scorer_of

from graphwright import InputError


def value_on(case, graph, explanation, at=None):
    place = case.model._run.model.target.texts.index(explanation.outcome) if explanation.outcome else 0
    return case.values(graph, explanation.id, at)[place]


def without(case, node, neighbour):
    """Return the graph without the links between a node and a neighbour."""
    other = neighbour["id"]
    if "payments" in case.tables:
        table = case.tables["payments"]
        cut = table["id"].astype(str) == (other if neighbour["table"] == "payments" else node)
        return case.graph(payments=table.assign(card=table["card"].mask(cut)))
    name = next(name for name in ("edges", "orders", "authorships") if name in case.tables)
    ends = case.tables[name].filter(regex="source|target|(customer|product|author|paper)_id").astype(str).to_numpy()
    cut = (ends == [node, other]).all(1) | ((ends == [other, node]).all(1) & (name == "edges"))
    assert cut.sum() == neighbour["links"]
    return case.graph(**{name: case.tables[name][~cut]})


@pytest.mark.parametrize("name", MAKERS)
def test_the_top_neighbours_effect_is_that_of_removing_its_links(name):
    case, at = case_of(name), day(200) if name.startswith("timed") else None
    graph = case.graph()
    explanation = scorer_of(name).explain(graph.ids[-2], at=at)
    assert explanation.value == pytest.approx(value_on(case, graph, explanation, at), rel=1e-6)
    for entries in (explanation.features, explanation.neighbours):
        sizes = [abs(entry["effect"]) for entry in entries]
        assert sizes == sorted(sizes, reverse=True)
    top = explanation.neighbours[0]
    fall = explanation.value - value_on(case, without(case, explanation.id, top), explanation, at)
    assert fall != 0 and top["effect"] == pytest.approx(fall, rel=0.01)
    json.dumps(explanation.to_json(), allow_nan=False)


def test_a_columns_effect_is_that_of_giving_it_its_quartiles():
    case, explanation = case_of("numbers"), scorer_of("numbers").explain(3)
    nodes, top = case.tables["nodes"], explanation.features[0]
    quartiles = nodes["cause"].quantile([0.25, 0.75], "nearest")
    graphs = [case.graph(nodes=nodes.assign(cause=nodes["cause"].mask(nodes["id"] == 3, x))) for x in quartiles]
    fall = explanation.value - np.mean([value_on(case, graph, explanation) for graph in graphs])
    assert top == {"name": "cause", "of": "node", "value": str(nodes["cause"][3]), "effect": pytest.approx(fall, 1e-3)}


def test_a_cause_in_the_node_is_told_from_one_in_its_neighbours():
    for outcome, side in (("big", "node"), ("near", "neighbours")):
        firsts = [scorer_of("sets").explain(node, outcome=outcome).features[0] for node in range(20)]
        assert sum((x["name"], x["of"]) == ("cause", side) for x in firsts) >= 15


def test_linked_tables_are_explained_by_aggregates_and_partners_as_of_the_time():
    orders, at = case_of("timed trees").tables["orders"], day(210)
    toys = orders[(orders["product_id"] % 4 == 0) & orders["ordered"].between(day(180), at)]
    for customer, product in toys.drop_duplicates("customer_id", keep=False)[["customer_id", "product_id"]].values[:3]:
        explanation = scorer_of("timed trees").explain(customer, at=at, outcome="plays")
        assert explanation.time == "2024-07-29" and "kind = toy" in explanation.features[0]["name"]
        assert (explanation.neighbours[0]["table"], explanation.neighbours[0]["id"]) == ("products", str(product))
        seen = orders[(orders["customer_id"] == customer) & (orders["ordered"] <= at)]["product_id"].astype(str)
        assert all(x["links"] == (seen == x["id"]).sum() for x in explanation.neighbours)


def test_known_labels_along_keys_are_named():
    top = scorer_of("table labels").explain(119).features[0]
    assert top["of"] == "labels" and "venue_id" in top["name"] and top["effect"] > 0


@pytest.mark.parametrize("bound", ["_MOST_NODES", "_MOST_EDGES"])
def test_a_hub_is_explained_from_some_neighbours_and_says_so(bound, monkeypatch):
    for name in ("_FEWEST_NODES", bound):
        monkeypatch.setattr(f"graphwright.online.surroundings.{name}", 40)
    case = case_of("sets")
    graph = case.graph(edges=pd.concat([case.tables["edges"], pd.DataFrame({"source": 0, "target": range(1, 200)})]))
    explanation = case.model.scorer(graph).explain(0)
    assert re.fullmatch(r"The node has many links, and only 3\d neighbours were examined.", explanation.notes[0])
    assert explanation.value == pytest.approx(value_on(case, graph, explanation))


@pytest.mark.parametrize(
    ("name", "node", "outcome", "message"),
    [
        ("sets", 1, "huge", '"huge" is not a label'),
        ("numbers", 1, "big", "no outcomes"),
        ("sets", {"columns": {}}, None, "only a node of the graph"),
        ("sets", "nobody", None, "not in the graph"),
    ],
)
def test_a_wrong_question_is_refused(name, node, outcome, message):
    with pytest.raises(InputError, match=message):
        scorer_of(name).explain(node, outcome=outcome)
