"""What loading finds reaches a run: its labels, its split and its warnings."""

import json
from dataclasses import replace

import numpy as np
import pytest
from builders import QUICK_FEDERATION, small_graph

from graphwright import FederatedClassifier, Graph, InputError, NodeClassifier
from graphwright.readers.synthetic import payment_network

QUICKLY = ["--method", "mlp", "--set", "epochs=2", "--set", "trials=0", "--jobs", "1", "--json"]


def fitted(cli, *arguments):
    status, output, errors = cli("fit", *arguments, "--out", "run", "--overwrite", *QUICKLY)
    assert status == 0, errors
    return json.loads(output)


def test_edges_and_labels_alone_fit_and_predict(cli, tmp_path):
    nodes, _ = payment_network(300)
    nodes[nodes["label"] != ""][["id", "label"]].to_csv("known.csv", index=False)
    status, _, errors = cli("fit", "--edges", "bank/edges.csv", "--out", "run")
    assert status == 2 and "--labels" in errors
    result = fitted(cli, "--edges", "bank/edges.csv", "--labels", "known.csv")
    assert sum(result["nodes"][part] for part in ("train", "validation", "test")) == (nodes["label"] != "").sum()
    assert cli("predict", "run", "--edges", "bank/edges.csv", "--out", "new.csv")[0] == 0
    assert (tmp_path / "new.csv").read_text().startswith("id,prediction,probability_fraud,probability_honest\n")


def test_a_run_repeats_the_warnings_about_its_data_until_their_advice_is_taken(cli):
    nodes, edges = payment_network(300)
    nodes.loc[5, "logins_per_week"] = 999_999_999
    nodes.replace({"label": {"": "unknown"}}).to_csv("bank/nodes.csv", index=False)
    edges.assign(type=edges["source"].map(nodes.set_index("id")["label"])).to_csv("bank/edges.csv", index=False)
    for warning, words in zip(fitted(cli, "bank")["warnings"], ('"unknown"', '"type"', "999999999"), strict=True):
        assert words in warning
    (warning,) = fitted(cli, "bank", "--unlabelled", "unknown", "--ignore", "type")["warnings"]
    assert '"logins_per_week"' in warning


def test_mask_columns_are_the_split_and_lend_validation_nodes(cli):
    nodes, _ = payment_network(300)
    nodes = nodes.assign(label=["a", "b"] * 150, train_mask=nodes.index < 200, test_mask=nodes.index >= 200)
    nodes.to_csv("bank/nodes.csv", index=False)
    result = fitted(cli, "bank")
    assert (result["nodes"], result["refitted"]) == ({"all": 300, "train": 150, "validation": 50, "test": 100}, False)
    assert any("50 of its training nodes" in note for note in result["notes"])


def test_a_wide_table_is_summed_up(cli):
    nodes, _ = payment_network(300)
    wide = np.random.default_rng(0).integers(0, 2, (300, 90))
    nodes.assign(**{f"w{k}": column for k, column in enumerate(wide.T)}).to_csv("bank/nodes.csv", index=False)
    assert len(cli("inspect", "bank")[1].splitlines()) < 30
    assert len(cli("fit", "bank", "--out", "run", *QUICKLY)[2].splitlines()) < 30


@pytest.mark.filterwarnings("ignore:Column", "ignore:Site")
def test_a_federation_repeats_the_warnings_and_lends_validation_nodes():
    nodes, edges = payment_network(200)
    nodes = nodes.replace({"label": {"": "unknown"}}).assign(part=["train", "test"] * 100)
    graph = Graph.from_tables(nodes, edges)
    for graphs in (graph, {"north": graph}):
        result = FederatedClassifier(settings=QUICK_FEDERATION, jobs=1).fit(graphs, "part").result_
        assert "--unlabelled" in result["warnings"][0]
        assert sum(site["nodes"]["validation"] for site in result["sites"].values()) == 25


def test_an_outlying_weight_is_clipped_in_training_and_in_prediction():
    graph = small_graph()
    weights = np.random.default_rng(0).uniform(1, 2, graph.n_edges)
    weights[0] = 999_999_999
    graph = replace(graph, edge_weights=weights)
    with pytest.warns(UserWarning, match="Weights are clipped"):
        model = NodeClassifier("linear", settings={"epochs": 2, "trials": 0}).fit(graph, 0)
    assert model.inputs(graph).store.edge_weights.max() < 2


def test_estimators_check_a_graph_from_the_constructor():
    graph = small_graph()
    for estimator in (NodeClassifier("lightgbm"), FederatedClassifier()):
        with pytest.raises(InputError, match="names row 120, and there are 120 nodes"):
            estimator.fit(replace(graph, edges=graph.edges + 1))
