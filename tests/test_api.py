"""What the command line does, from Python."""

import json
import shutil
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import small_graph, write

import graphwright
from graphwright import Graph, InputError, NodeClassifier, TableOptions, consortium
from graphwright.readers.synthetic import payment_network
from graphwright.transport.kits import Kit

NODES, EDGES = payment_network(200)
GRAPH = Graph.from_tables(NODES, EDGES)


def quick():
    return NodeClassifier("sage", jobs=1, settings={"epochs": 3})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    quick().fit(GRAPH, out=folder)
    return folder


@pytest.fixture
def own_run(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


def test_without_a_graph_the_runs_own_predictions_are_saved(own_run, tmp_path):
    NodeClassifier.load(own_run).save_predictions(tmp_path / "own.csv")
    assert (tmp_path / "own.csv").read_bytes() == (own_run / "predictions.csv").read_bytes()
    (own_run / "predictions.csv").unlink()
    with pytest.raises(InputError, match="missing or was changed"):
        NodeClassifier.load(own_run).save_predictions(tmp_path / "own.csv")


@pytest.mark.parametrize("as_function", [False, True])
def test_saved_predictions_are_those_of_the_graph_that_is_given(as_function, run, tmp_path):
    model, other = NodeClassifier.load(run), Graph.from_tables(*payment_network(150, seed=1))
    model.save_predictions(str(tmp_path / "new.csv"), (lambda: other) if as_function else other)
    saved = pd.read_csv(tmp_path / "new.csv")
    assert list(saved.columns) == ["id", "prediction", "probability_fraud", "probability_honest"]
    assert list(saved["id"]) == list(other.ids) and list(saved["prediction"]) == list(model.predict(other))
    np.testing.assert_allclose(saved.iloc[:, 2:], model.predict_proba(other), atol=1e-6)


def test_predictions_replace_earlier_ones_and_nothing_else_unasked(run, tmp_path):
    model, path = NodeClassifier.load(run), tmp_path / "file.csv"
    path.write_text("id,notes\n1,mine\n")
    with pytest.raises(InputError, match="exists"):
        model.save_predictions(path, lambda: pytest.fail("the graph was loaded before the refusal"))
    assert path.read_text() == "id,notes\n1,mine\n"
    model.save_predictions(path, overwrite=True)
    assert len(pd.read_csv(path)) == 200
    model.save_predictions(path, GRAPH.subgraph(np.arange(150)))
    assert len(pd.read_csv(path)) == 150


def test_drift_goes_to_the_log_or_else_is_a_warning(run, tmp_path):
    model, drifted, lines = NodeClassifier.load(run), Graph.from_tables(NODES.assign(region="abroad"), EDGES), []
    with pytest.warns(UserWarning, match='"region"') as caught:
        model.save_predictions(tmp_path / "new.csv", drifted)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error", category=UserWarning):
        model.save_predictions(tmp_path / "new.csv", drifted, log=lines.append)
    assert lines == [f"Warning: {caught[0].message}"]


def test_the_reading_of_a_saved_model_reads_another_graph_alike(tmp_path):
    nodes = NODES.rename(columns={"label": "verdict"})
    write(tmp_path / "data", nodes, EDGES.rename(columns={"source": "b", "target": "a"})[["a", "b"]])
    graph = Graph.load(tmp_path / "data", label="verdict", directed=True, options=TableOptions(source="b", target="a"))
    quick().fit(graph, out=tmp_path / "run")
    model = NodeClassifier.load(tmp_path / "run")
    model.reading_.clear()  # a copy
    again = Graph.load(tmp_path / "data", reading=model.reading_)
    assert again.directed and np.array_equal(again.edges, graph.edges) and "verdict" not in again.features
    assert not np.array_equal(Graph.load(tmp_path / "data", label="verdict").edges, graph.edges)


def test_a_function_that_loads_the_graph_gives_the_same_model(run):
    model = quick().fit(partial(Graph.from_tables, NODES, EDGES))
    assert np.array_equal(model.predict_proba(GRAPH), NodeClassifier.load(run).predict_proba(GRAPH))
    with pytest.raises(InputError, match="expected a Graph, not a DataFrame"):
        quick().fit(lambda: NODES)


def test_a_taken_folder_is_refused_before_the_graph_is_loaded(own_run):
    with pytest.raises(InputError, match="--overwrite"):
        quick().fit(lambda: pytest.fail("the graph was loaded before the refusal"), out=own_run)


def test_a_log_hears_of_a_warning_before_the_training_and_none_is_raised():
    leaky = Graph.from_tables(NODES.assign(case=NODES["label"].map({"fraud": "closed", "honest": "open"})), EDGES)
    lines = []
    with warnings.catch_warnings(action="error", category=UserWarning):
        model = quick().fit(leaky, log=lines.append, progress=lambda step, done: lines.append("progress"))
    (warning,) = (sentence for sentence in model.result_["warnings"] if '"case"' in sentence)
    assert lines.index(f"Warning: {warning}") < lines.index("progress")


def test_the_clock_and_the_time_limit_count_from_started():
    model = NodeClassifier("sage", jobs=1, time_limit=5000, settings={"epochs": 3, "trials": 2})
    on_time = model.fit(GRAPH).result_
    late = model.fit(GRAPH, started=time.monotonic() - 6000).result_
    assert on_time["seconds"]["total"] < 5000 and on_time["trials"] == 3
    assert late["seconds"]["total"] >= late["seconds"]["loading"] >= 6000
    assert "The time limit shortened the tuning to 0 of 2 trials." in late["notes"]


def test_describe_gives_a_graphs_figures_as_json():
    nodes = pd.DataFrame({"id": list("abcde"), "size": [0.5, 1.5, 2.5, 3.5, 4.5], "label": ["x", "x", "y", "y", None]})
    edges = pd.DataFrame({"source": list("abc"), "target": list("bcd")})
    figures = graphwright.describe(Graph.from_tables(nodes, edges, directed=False))
    assert json.loads(json.dumps(figures, allow_nan=False)) == figures
    assert [figures[name] for name in ("nodes", "edges", "labelled", "isolated_nodes", "components")] == [5, 3, 4, 1, 2]
    assert figures["classes"] == {"x": 2, "y": 2} and figures["homophily"]["edge"] == pytest.approx(2 / 3)


def test_write_report_restores_a_runs_page(own_run):
    page = (own_run / "report.html").read_bytes()
    (own_run / "report.html").unlink()
    assert graphwright.write_report(str(own_run)) == own_run / "report.html"
    assert (own_run / "report.html").read_bytes() == page


def test_write_report_keeps_a_page_whose_figures_it_cannot_draw_again(own_run):
    page = (own_run / "report.html").read_bytes()
    (own_run / "insights.json").unlink()
    with pytest.raises(InputError, match="would lack its figures"):
        graphwright.write_report(own_run)
    assert (own_run / "report.html").read_bytes() == page


def test_write_report_writes_the_pages_of_a_federations_sites_too(tmp_path):
    stored = Path(__file__).parent / "runs" / "format-1" / "federation"
    folder = shutil.copytree(stored, tmp_path / "run", ignore=shutil.ignore_patterns("report.html"))
    assert graphwright.write_report(folder) == folder / "report.html"
    assert {page.parent for page in folder.rglob("report.html")} == {folder, folder / "sites/1", folder / "sites/2"}


def test_create_returns_the_coordinators_kit_and_then_each_sites(tmp_path):
    pytest.importorskip("nvflare")
    hub, *sites = consortium.create(("north", "east"), "127.0.0.1:8002", str(tmp_path / "kits"))
    assert Kit.open(hub, "coordinator").card.sites == ("north", "east")
    kits = [Kit.open(site, "site") for site in sites]
    assert [(kit.card.name, kit.address) for kit in kits] == [("north", "127.0.0.1:8002"), ("east", "127.0.0.1:8002")]


@pytest.mark.parametrize(
    ("sites", "address", "cause"),
    [
        (["a", "b"], "127.0.0.1", "not a host and a port"),
        (["a", "A"], "127.0.0.1:8002", "is taken"),
        ([], "127.0.0.1:8002", "1 to 100 sites"),
    ],
)
def test_create_refuses_wrong_choices_and_writes_nothing(sites, address, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        consortium.create(sites, address, tmp_path / "kits")
    assert not (tmp_path / "kits").exists()


def test_what_a_user_adds_to_the_result_is_saved(tmp_path):
    model = NodeClassifier("mlp", jobs=1, settings={"epochs": 2}).fit(small_graph(), 0)
    model.result_["owner"] = "risk"
    model.save(tmp_path / "first")
    NodeClassifier.load(tmp_path / "first").save(tmp_path / "second")
    assert NodeClassifier.load(tmp_path / "second").result_["owner"] == "risk"


@pytest.mark.parametrize("started", [time.time(), float("nan"), "now"], ids=["wall clock", "nan", "text"])
def test_a_start_that_is_not_on_the_monotonic_clock_is_refused(started):
    with pytest.raises(InputError, match=r"time\.monotonic"):
        NodeClassifier("mlp").fit(small_graph(), started=started)


def test_a_reading_must_be_a_dict(tmp_path):
    with pytest.raises(InputError, match="reading is a str"):
        Graph.load(tmp_path, reading="run")
