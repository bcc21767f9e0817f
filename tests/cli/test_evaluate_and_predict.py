"""`evaluate`, and the other answers and formats of `predict`."""

import json

import openpyxl
import pandas as pd
import pytest
from browser import laid_out, needs_chromium
from bs4 import BeautifulSoup
from builders import write

from graphwright.readers.synthetic import payment_network

FRAUD = "=<b>fraud</b>"
IDS = ["007", "=1+1", "NA", 'a,"b']


@pytest.fixture
def run(cli, tmp_path):
    nodes, edges = payment_network(600)
    renamed = dict(zip(nodes["id"], IDS, strict=False))
    write(tmp_path / "odd", nodes.replace(renamed | {"fraud": FRAUD}), edges.replace(renamed))
    assert cli("fit", "odd", "--method", "lightgbm", "--split", "0.5/0.25/0.25", "--out", "run")[0] == 0
    return json.loads((tmp_path / "run" / "result.json").read_text())


def read(name):
    return pd.read_csv(name, keep_default_na=False, dtype={"id": str})


def test_evaluate_prints_and_writes_the_scores(cli, run, tmp_path):
    status, out, _ = cli("evaluate", "run", "odd", "--json")
    assert status == 0 and json.loads(out)["scores"] == pytest.approx(run["scores"]["test"])
    for _ in range(2):
        status, out, _ = cli("evaluate", "run", "odd", "--out", "page.html")
        assert status == 0 and "cannot be told from its score at training" in out and f'ranked as "{FRAUD}"' in out
    page = BeautifulSoup((tmp_path / "page.html").read_text(encoding="utf-8"), "html.parser")
    assert FRAUD in page.h1.text and not page.h1.b and "The nodes ranked highest" in page.text
    assert "exists" in cli("evaluate", "run", "odd", "--out", "run/report.html")[2]
    assert "Name an .html file" in cli("evaluate", "run", "odd", "--out", "scores.json")[2]
    (tmp_path / "run" / "split.csv").unlink()
    assert "split.csv is missing" in cli("evaluate", "run", "odd")[2]


@needs_chromium
def test_in_a_browser_the_page_fits_a_phone_and_a_desktop(cli, run, tmp_path):
    cli("evaluate", "run", "odd", "--out", "page.html")
    pages = laid_out([tmp_path / "page.html"], tmp_path, "table")
    assert [(title, excess <= 0, height > 100) for title, excess, height in pages] == [
        ("Graphwright: evaluation", True, True)
    ] * 2


def test_the_top_nodes_or_a_precision_are_flagged(cli, run):
    assert cli("predict", "run", "odd", "--top", 7, "--out", "top.csv")[0] == 0
    table = read("top.csv").sort_values(f"probability_{FRAUD}", ascending=False, kind="stable")
    assert (table["prediction"] == FRAUD).tolist() == [True] * 7 + [False] * 593

    status, _, said = cli("predict", "run", "--precision", 0.5, "--out", "top.csv")
    assert status == 0 and "95% interval" in said
    held_out = read("run/held_out.csv").query("split == 'validation'").set_index("id")
    flagged = read("top.csv").set_index("id")["prediction"][held_out.index] == FRAUD
    is_fraud, chances = held_out["label"] == FRAUD, held_out[f"probability_{FRAUD}"]
    assert is_fraud[flagged].mean() >= 0.5
    assert all(is_fraud[chances >= lower].mean() < 0.5 for lower in chances[~flagged])
    for flags in (["--top", 0], ["--precision", 90], ["--top", 3, "--precision", 0.5]):
        assert cli("predict", "run", *flags, "--out", "top.csv")[0] == 2


def test_parquet_and_xlsx_keep_text_as_text(cli, run, tmp_path):
    for name in ("new.parquet", "new.xlsx") * 2:
        assert cli("predict", "run", "--out", name)[0] == 0
    expected = read("run/predictions.csv")
    pd.testing.assert_frame_equal(pd.read_parquet("new.parquet"), expected)
    book = openpyxl.load_workbook("new.xlsx")
    rows = list(book.active.iter_rows(min_row=2))
    assert [(row[0].value, row[0].data_type) for row in rows[:4]] == [(name, "s") for name in IDS]
    assert [(row[1].value, row[1].data_type) for row in rows] == [(name, "s") for name in expected["prediction"]]
    assert [row[2].value for row in rows] == pytest.approx(expected.iloc[:, 2].tolist())
    book.create_sheet("my notes")
    book.save("new.xlsx")
    (tmp_path / "other.xlsx").write_text("no workbook")
    assert all("exists" in cli("predict", "run", "--out", name)[2] for name in ("new.xlsx", "other.xlsx"))
