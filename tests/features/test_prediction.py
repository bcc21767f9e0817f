"""A graph for prediction is read as the training graph was."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from graphwright.base.errors import InputError
from graphwright.features.agreement import summarise
from graphwright.features.encoding import Encoder
from graphwright.graph.graph import Graph
from graphwright.targets.statistics import describe


def csv(*cells):
    return "id,x\n" + "".join(f'n{row},"{cell}"\n' for row, cell in enumerate(cells))


def fitted(graph):
    return Encoder.from_json(json.loads(json.dumps(Encoder.fit(graph).to_json())))


def values(encoder, graph):
    block = encoder.columns["x"]
    return pytest.approx((encoder.transform(graph)[:, 0] * block.deviation + block.mean).tolist(), abs=0.01)


@pytest.mark.parametrize(
    ("cells", "options"),
    [(["2.025", "2.274"], {"decimal": ","}), (["2.025,50", "2.274"], {}), (["950", "2000"], {"decimal": ","})],
)
def test_the_decimal_mark_of_training_holds_unless_cells_or_a_flag_differ(read, cells, options):
    trained = read(csv(*cells), **options)
    encoder = fitted(trained)
    for reading in (None, trained.reading):
        assert values(encoder, read(csv("2.025", "2.274"), reading=reading)) == [2025, 2274]
    assert values(encoder, read("id,x,y\na,2.025,0.5\n")) == [2025]
    encoder = fitted(read(csv("0,5", "3000")))
    assert values(encoder, read(csv("2.025", "2.5"))) == [2.025, 2.5]
    assert values(encoder, read(csv("2.025"), decimal=".")) == [2.025]


def test_ambiguous_dates_wait_for_an_encoder(read):
    graph = read(csv("02/01/1970"))
    assert values(fitted(read(csv("13/01/1970", "20/03/1970"))), graph) == [1]
    assert values(fitted(read(csv("01/13/1970", "03/20/1970"))), graph) == [31]
    for use in (Encoder.fit, describe, summarise, fitted(read(csv("1970-01-01", "1970-03-01"))).transform):
        with pytest.raises(InputError, match=r'nodes.csv, line 2: "02/01/1970".*--date-order'):
            use(graph)


def test_an_agreed_encoder_and_edge_weights_follow_the_stored_reading(read):
    edges = "source,target,weight\nn0,n0,1.500\n"
    site = read(csv(*(f"2.{row:03}" for row in range(0, 900, 30))), edges, decimal=",")
    graph = read(csv("2.025"), edges, reading=site.reading)
    assert values(Encoder.agree([summarise(site)]), graph) == [2025]
    assert graph.edge_weights.tolist() == [1500]


@pytest.mark.parametrize("gaps", [10, 60])
def test_a_repeated_word_among_numbers_is_a_gap(table, gaps):
    graph = table(x=[*map(str, range(30)), *["Unknown"] * gaps])
    encoder = fitted(graph)
    assert encoder.guesses[0][1:] == ("number", f'from 0 to 29, {gaps} missing; "unknown" counts as missing')
    assert encoder.transform(graph)[:, 1].sum() == gaps
    assert encoder.transform(table(x=["unknown"] * 5)).tolist() == [[0, 1]] * 5
    assert encoder.drift_warnings(graph) == encoder.drift_warnings(table(x=["3", "unknown"])) == []


@pytest.mark.parametrize("repeats", [1, 2])
def test_other_columns_of_mostly_numbers_suggest_a_kind(table, repeats):
    (guess, *_) = Encoder.fit(table(x=[*map(str, range(30)), *"abcdegh"] * repeats)).guesses
    assert 'most cells are numbers: pass --kind "x=number"' in guess.reason


def test_misfits(table):
    def columns(seed, n):
        random = np.random.default_rng(seed)
        return {
            "amount": ["about 3" if row % 50 == 0 else f"{random.random():.2f}" for row in range(n)],
            "city": [f"c{level}" for level in random.integers(0, 80, n)],
            "note": [" ".join(f"w{word}" for word in random.zipf(1.5, 6)) for _ in range(n)],
            "zip": random.choice(["01234", "02345"], n),
        }

    encoder = fitted(table(**columns(0, 100)))
    assert encoder.drift_warnings(table(**columns(0, 100))) == encoder.drift_warnings(table(**columns(1, 300))) == []
    changed = {"amount": ["12 kg"] * 9 + ["1"] * 91, "city": [""] * 100, "note": ["neu"] * 100, "zip": [1234] * 100}
    assert [sentence.split(". ")[0] for sentence in encoder.drift_warnings(table(**changed))] == [
        'Column "amount" has 9 cells that cannot be read as a number and count as missing, such as "12 kg".',
        'Column "city" is blank for every node, and had values in training.',
        'Column "note": 100% of its words are unknown to the model, such as "neu"',
        'Column "zip": 100% of its values are unknown to the model, such as "1234"',
    ]
    matrix = Graph.from_scipy(np.eye(2), np.eye(2))
    assert fitted(matrix).drift_warnings(matrix) == []


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([1, 2], True), ([1.0, np.nan], True), ([1, None], True), (["1", "2"], False), ([True, False], False)],
)
def test_integer_labels_are_marked(table, labels, expected):
    network = nx.Graph()
    network.add_nodes_from((node, {"label": label}) for node, label in enumerate(labels))
    for graph in (table(label=labels), Graph.from_networkx(network), Graph.from_scipy(np.eye(2), None, labels)):
        assert graph.reading["integer_labels"] is expected


def test_labels_from_text_or_with_fractions_are_not_integers(read, table):
    assert not read("id,label\na,1\nb,2\n", reading={"integer_labels": True}).reading["integer_labels"]
    assert not table(label=[1.5, 2.0]).reading["integer_labels"]
    assert table(label=pd.array([1, None], "Int64")).reading["integer_labels"]


def test_pyg_data_with_a_transposed_adjacency():
    adjacency = torch.tensor([[0, 0, 0], [2.0, 0, 0], [0, 1, 0]]).to_sparse()
    graph = Graph.from_pyg(Data(adj_t=adjacency, y=torch.tensor([0, 1, 0])))
    assert (graph.edges.tolist(), graph.edge_weights.tolist()) == ([[0, 1], [1, 2]], [2, 1])
    assert graph.reading["integer_labels"]
    with pytest.raises(InputError, match="neither an edge_index nor an adj_t"):
        Graph.from_pyg(Data(x=torch.eye(2)))
