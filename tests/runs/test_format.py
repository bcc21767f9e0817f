"""Run folders of every released format must keep opening.

The folders in format-1/ were written by Graphwright 0.1.0 from the generated graphs beside them. Never write them anew.
`ensemble` holds the default search's whole portfolio, narrow and briefly trained, with known labels and stand-ins.
Those in format-2/ are runs of the default search on the same graphs, or on the tables in their own `data`.
Never write them anew either.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from graphwright import FederatedClassifier, Graph, NodeClassifier, NodeRegressor

FORMAT_1, FORMAT_2 = (Path(__file__).parent / f"format-{number}" for number in (1, 2))
GRAPH_OF = {
    **dict.fromkeys(["model", "ensemble", "federation/sites/1", "federation/sites/2"], "tables"),
    **dict.fromkeys(["typed-network", "typed-means", "typed-trees"], "typed-tables"),
    "dense": "dense.npz",
    "sparse": "sparse.npz",
}


def graph_of(folder):
    return Graph.load(FORMAT_1 / GRAPH_OF[folder], directed=True if folder.startswith("typed") else None)


def stored(folder):
    return json.loads((FORMAT_1 / folder / "model.json").read_text())


@pytest.mark.parametrize("folder", GRAPH_OF)
def test_a_model_of_format_1_predicts_as_it_did(folder):
    model, graph = NodeClassifier.load(FORMAT_1 / folder), graph_of(folder)
    then = pd.read_csv(FORMAT_1 / folder / "predictions.csv")
    np.testing.assert_allclose(model.predict_proba(graph), then.iloc[:, 2:], atol=1e-4)
    assert list(map(str, model.predict(graph))) == list(map(str, then["prediction"]))
    assert [f"probability_{name}" for name in model.classes_] == list(then.columns[2:])


def test_the_stored_models_hold_every_kind_of_feature():
    columns = dict(stored("typed-network")["encoder"]["columns"])
    assert {name: (block["block"], block.get("log"), block.get("kind")) for name, block in columns.items()} == {
        "height": ("number", False, None),
        "income": ("number", True, None),
        "member": ("boolean", None, None),
        "joined": ("date", None, None),
        "colour": ("category", None, None),
        "remark": ("terms", None, "text"),
        "tags": ("terms", None, "tokens"),
        "position": ("vectors", None, None),
    }
    assert [stored(folder)["encoder"]["matrix"]["block"] for folder in ("dense", "sparse")] == ["vectors", "unscaled"]
    assert any(block.get("buckets") for _, block in stored("federation/sites/1")["encoder"]["columns"])


def test_a_stored_network_holds_the_operators_for_edge_types_both_norms_and_the_max_join():
    (member,) = stored("typed-network")["members"]
    layers = [(layer["operator"], layer["norm"]) for layer in member["architecture"]["layers"]]
    assert layers == [("relational", "layer"), ("high_pass", "batch"), ("gcn", "layer")]
    assert member["architecture"]["join"] == "max"


@pytest.mark.parametrize("folder", ["typed-network", "typed-means", "typed-trees"])
@pytest.mark.parametrize("field", ["edge_weights", "edge_types"])
def test_the_stored_predictions_depend_on_edge_weights_and_types(folder, field):
    model, graph = NodeClassifier.load(FORMAT_1 / folder), graph_of(folder)
    shuffled = replace(graph, **{field: np.random.default_rng(0).permutation(getattr(graph, field))})
    assert np.abs(model.predict_proba(shuffled) - model.predict_proba(graph)).max() > 0.01


@pytest.mark.parametrize(
    ("kind", "folder"),
    [*((NodeClassifier, folder) for folder in GRAPH_OF if "/" not in folder), (FederatedClassifier, "federation")],
)
def test_a_run_of_format_1_opens_whole(kind, folder, tmp_path):
    model = kind.load(FORMAT_1 / folder)
    assert model.leaderboard()["score"].notna().all() and model.result_["scores"]["test"]["accuracy"] > 0
    model.save(tmp_path)
    names = [{path.relative_to(root) for path in root.rglob("*")} for root in (FORMAT_1 / folder, tmp_path)]
    assert names[0] <= names[1]


@pytest.mark.parametrize(("folder", "graph_like"), [("stacked", "typed-network"), ("folds", "model")])
def test_a_run_of_format_2_opens_and_predicts_as_it_did(folder, graph_like):
    model, then = NodeClassifier.load(FORMAT_2 / folder), pd.read_csv(FORMAT_2 / folder / "predictions.csv")
    np.testing.assert_allclose(model.predict_proba(graph_of(graph_like)), then.iloc[:, 2:], atol=1e-4)
    assert len(model.leaderboard()) == model.result_["trials"] == 6


def test_the_runs_of_format_2_hold_ridges_offsets_and_folds():
    members = json.loads((FORMAT_2 / "stacked" / "model.json").read_text())["members"]
    assert {member["kind"] for member in members} == {"ridge", "network"}
    assert all(any(member["offsets"]) for member in members)
    assert NodeClassifier.load(FORMAT_2 / "folds").result_["folds"] == 5


@pytest.mark.parametrize("name", ["numbers", "sets", "timed", "tables", "edge-columns"])
def test_a_run_of_another_task_or_of_linked_tables_predicts_as_it_did(name):
    model = (NodeRegressor if name == "numbers" else NodeClassifier).load(FORMAT_2 / name / "run")
    graph = Graph.load(FORMAT_2 / name / "data", reading=model.reading_)
    rows = (pd.read_csv(FORMAT_2 / name / "run" / "split.csv")["split"] != "validation").to_numpy()
    pd.testing.assert_frame_equal(model.predict_frame(graph)[rows], model.predict_frame()[rows], atol=1e-4)
    metric = model.result_["metric"]
    assert model.evaluate(graph)["scores"][metric] == pytest.approx(model.result_["scores"]["test"][metric], abs=1e-3)
