import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import laid_out, needs_chromium
from bs4 import BeautifulSoup
from builders import QUICK, QUICK_FEDERATION, small_graph
from search.controllers.toy import FakeModel

from graphwright import FederatedClassifier, Graph, NodeClassifier
from graphwright.cli import main
from graphwright.readers.synthetic import payment_network
from graphwright.report.pages import federation_page

HOSTILE = "</svg></td>\"'><script>document.title='x'</script><img src=x>{{7*7}}" + "long" * 40


def page(folder):
    return BeautifulSoup((folder / "report.html").read_text(encoding="utf-8"), "html.parser")


def hostile_graph(seed=0):
    nodes, edges = payment_network(300, seed)
    return Graph.from_tables(nodes.replace({"fraud": HOSTILE}).rename(columns={"age_days": HOSTILE}), edges)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    NodeClassifier(jobs=1, settings={"trials": 4}).fit(hostile_graph(), out=folder / "auto")
    NodeClassifier("autoheg", jobs=1, settings=QUICK).fit(small_graph(), 0, out=folder / "autoheg")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("graphwright.federated.connect", lambda name, seed: FakeModel())
        federation = FederatedClassifier(llm="fake", jobs=1, settings=QUICK_FEDERATION)
        federation.fit({"north": hostile_graph(), "south": hostile_graph(1)}, out=folder / "federation")
    return folder


def test_it_leads_with_the_score_its_interval_and_the_baselines(runs):
    result, soup = json.loads((runs / "auto" / "result.json").read_text()), page(runs / "auto")
    lead = soup.get_text(" ").split("The model")[0]
    alone, (low, high) = result["baselines"]["without_graph"]["test"], result["details"]["interval"]
    metric, floor = "average_precision", result["baselines"]["majority"]["test"]
    assert soup.h1.text.startswith(f"{result['scores']['test'][metric]:.3f} average precision")
    assert f"Ranking at random{floor[metric]:.3f}" in soup.select_one(".bars").text
    for words in (f"{low:.3f} to {high:.3f}", f"{alone[metric]:.3f}"):
        assert words in lead
    assert len(soup.select("circle")) == len(soup.select("details tbody tr")) == 4


@pytest.mark.parametrize("run", ["auto", "federation", "federation/sites/north"])
def test_users_text_stays_text_and_nothing_is_fetched(runs, run):
    soup = page(runs / run)
    assert HOSTILE in soup.get_text() and not soup.select("script, img, link, iframe, [src], [href]")


def test_a_federation_shows_each_site_and_the_llms_words_as_text(runs):
    result, search = (json.loads((runs / "federation" / f"{x}.json").read_text()) for x in ("result", "search"))
    search["transcript"][0] |= {"reply": HOSTILE, "error": "too few"}
    soup = BeautifulSoup(federation_page(result, search), "html.parser")
    quoted = [block.text for block in soup.select("pre")]
    assert HOSTILE in quoted and "too few" in quoted
    assert search["transcript"][0]["messages"][-1]["content"].strip() in map(str.strip, quoted)
    site, row = result["sites"]["south"], soup.select("tbody")[0].select("tr")[1].text
    gain = site["scores"]["test"][result["metric"]] - site["baselines"]["local"]["test"][result["metric"]]
    assert site["architecture"].split(" + ")[0] in row and f"{gain:+.3f}" in row
    assert f"{site['classes']['honest'] / sum(site['classes'].values()):.0%}" in soup.select("tbody")[1].text


def test_autoheg_shows_the_operators_that_each_round_dropped(runs):
    table = next(x for x in page(runs / "autoheg").select("table") if x.th.text == "layer 1")
    filled = np.array([[bool(cell.text) for cell in row.select("td")] for row in table.select("tbody tr")])
    assert filled.sum(0).tolist() == [18, 15, 12, 9]
    kept = json.loads((runs / "autoheg" / "search.json").read_text())["searches"][0]["architecture"]["layers"][0]
    assert [x.text for x in table.select("tbody th") if "✓" in x.text] == [f"{kept['operator']} ✓"]


def test_the_figures_equal_those_worked_out_from_the_predictions(runs):
    graph, found = small_graph(), json.loads((runs / "autoheg" / "insights.json").read_text())
    predicted, test = pd.read_csv(runs / "autoheg" / "predictions.csv")["prediction"].to_numpy(), graph.splits[2][0]
    one_hot, linked = np.eye(4), np.zeros((120, 120))
    linked[tuple(graph.edges)] = linked[tuple(graph.edges[::-1])] = 1
    np.fill_diagonal(linked, 0)
    assert found["confusion"] == (one_hot[graph.labels[test]].T @ one_hot[predicted[test]]).tolist()
    for kind, classes in {"true": graph.labels, "predicted": predicted}.items():
        counts = one_hot[classes[test]].T @ linked[test] @ one_hot[graph.labels]
        np.testing.assert_allclose(found["connections"][kind], counts / counts.sum(1, keepdims=True).clip(1), atol=1e-4)
    right, degrees = predicted == graph.labels, linked.sum(1)
    alike = (linked * (graph.labels[:, None] == graph.labels)).sum(1) / degrees.clip(1)
    for table, name, group in [
        ("by_degree", "4 to 7", degrees // 4 == 1),
        ("by_homophily", "80% or more", alike >= 0.8),
    ]:
        assert {"group": name, "nodes": (test & group).sum(), "accuracy": right[test & group].mean()} in found[table]


def test_errors_into_classes_that_are_not_shown_still_count(tmp_path):
    graph = small_graph(600)
    graph = replace(graph, labels=np.arange(600) % 25, classes=tuple(f"a long class name {k}" for k in range(25)))
    result = NodeClassifier("mlp", jobs=1, settings={"epochs": 3}).fit(graph, 0, out=tmp_path).result_
    found, sizes = json.loads((tmp_path / "insights.json").read_text()), result["details"]["per_class"]
    counts = np.array(found["confusion"])
    assert counts.shape == (20, 21) and counts[:, -1].any()
    assert counts.sum(1).tolist() == [row["nodes"] for row in sizes if row["class"] in found["classes"]]
    np.testing.assert_allclose(np.sum(found["connections"]["true"], 1), 1, atol=1e-2)
    table = page(tmp_path).select_one(".matrix")
    assert [x.text for x in table.select("thead th")] == ["", *map(str, range(1, 21)), "others"]
    assert table.select_one("tbody th").text == f"1. {found['classes'][0]}"


def test_a_ranking_metric_names_its_class_its_chance_level_and_how_few_nodes_it_rests_on(tmp_path):
    model = NodeClassifier("gcn", metric="average_precision", jobs=1, settings={"epochs": 5})
    result = model.fit(Graph.from_tables(*payment_network(300)), out=tmp_path).result_
    fraud, honest = (row["nodes"] for row in result["details"]["per_class"])
    chance, soup = result["baselines"]["majority"]["test"], page(tmp_path)
    assert chance["average_precision"] == pytest.approx(fraud / (fraud + honest)) == 1 - chance["accuracy"]
    assert "for “fraud”" in soup.h1.text and f"{chance['average_precision']:.3f}" in soup.select_one(".bars").text
    assert f"“fraud” has only {fraud} test nodes" in soup.text and "the column “label” of 300 nodes" in soup.text


@pytest.mark.parametrize("sparse", [False, True])
def test_the_column_that_carries_the_label_matters_most(sparse):
    random, graph = np.random.default_rng(0), small_graph(400)
    table = pd.DataFrame({"noise": random.random(400), "signal": graph.labels + random.normal(0, 0.3, 400)})
    table = table.assign(town=random.choice([f"t{k}" for k in range(40 if sparse else 2)], 400))
    model = NodeClassifier("mlp", jobs=1, settings={"epochs": 150}).fit(replace(graph, features=table), 0)
    first, *rest = json.loads(model._run.extras["insights.json"])["importance"]["columns"]
    assert model._run.model.encoder.sparse == sparse and len(rest) == 2
    assert first["column"] == "signal" and first["score_fall"] > 0.2 > max(x["score_fall"] for x in rest)


@pytest.mark.parametrize("name", ["model", "federation"])
def test_the_command_writes_a_report_for_a_run_without_one(name, tmp_path, monkeypatch, capsys):
    shutil.copytree(Path(__file__).parent.parent / "runs" / "format-1" / name, tmp_path / name)
    monkeypatch.setattr(sys, "argv", ["graphwright", "report", str(tmp_path / name)])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 0 and capsys.readouterr().out.strip() == str(tmp_path / name / "report.html")
    assert "test nodes" in page(tmp_path / name).h1.text


@needs_chromium
def test_in_a_browser_no_page_is_wider_than_a_phone_or_a_desktop(runs, tmp_path):
    names = ["auto", "autoheg", "federation"]
    pages = laid_out([runs / name / "report.html" for name in names], tmp_path)
    assert len(pages) == 6
    assert all(title.startswith("Graphwright") and excess <= 0 and height > 100 for title, excess, height in pages)
