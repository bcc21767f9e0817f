"""Numbers and sets of labels at the command line and in the report."""

import json

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from builders import write
from task_graphs import numbers_graph, sets_graph

HOSTILE = "<script>x</script>"


@pytest.fixture
def folders(cli, tmp_path):
    numbers, sets = numbers_graph(), sets_graph()
    names = pd.Index([HOSTILE, *sets.classes[1:]])
    cells = {
        "numbers": (numbers.labels // 10).astype(int),
        "sets": ["|".join(names[row == 1]) or "[]" for row in sets.labels],
    }
    for name, graph in (("numbers", numbers), ("sets", sets)):
        nodes = pd.DataFrame(graph.features).add_prefix("x").assign(id=graph.ids, label=cells[name])
        write(tmp_path / name, nodes, pd.DataFrame(graph.ids[graph.edges.T], columns=["source", "target"]))
    return tmp_path


@pytest.mark.parametrize(
    ("name", "task", "described", "printed", "shown"),
    [
        ("numbers", "regression", "assortativity", "lie in their 90% intervals", "True against predicted values"),
        ("sets", "multilabel", "overlap", "average precision  precision  recall", HOSTILE),
    ],
)
def test_inspect_fit_predict_and_report(cli, folders, name, task, described, printed, shown):
    assert f"--task {task}" in cli("inspect", name)[2]
    status, out, errors = cli("inspect", name, "--task", task)
    assert status == 0 and described in out and "Warning" not in errors
    status, out, _ = cli("fit", name, "--task", task, "--out", "run", "--set", "trials=4", "--jobs", 1)
    assert status == 0 and printed in out and "The graph" in out
    for _ in range(2):  # the second replaces the first
        assert cli("predict", "run", name, "--out", "new.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), pd.read_csv("run/predictions.csv"))
    page = (folders / "run" / "report.html").read_text(encoding="utf-8")
    assert shown in BeautifulSoup(page, "html.parser").get_text() and "<script" not in page
    assert cli("report", "run")[0] == 0 and (folders / "run" / "report.html").read_text(encoding="utf-8") == page


def test_an_error_is_shown_in_the_labels_unit_and_less_is_better(cli, folders):
    status, out, _ = cli(
        "fit", "numbers", "--task", "regression", "--metric", "mae", "--out", "run", "--set", "trials=4"
    )
    result = json.loads((folders / "run" / "result.json").read_text())
    assert status == 0 and f"MAE {result['scores']['test']['mae']:.4g} on" in out and "helped (-" in out
    soup = BeautifulSoup((folders / "run" / "report.html").read_text(encoding="utf-8"), "html.parser")
    scores = [float(row.td.text) for row in soup.select("details tbody tr")]
    assert scores == sorted(scores) and scores[0] > 0 and "Always the median" in soup.text


def test_a_metric_for_numbers_on_classes_offers_the_task(cli, folders):
    status, _, errors = cli("fit", "numbers", "--metric", "r2", "--out", "run")
    assert status == 2 and "--task regression" in errors.splitlines()[-1]
