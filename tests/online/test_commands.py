"""The commands and the page."""

import json
import re
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest
from browser import laid_out, needs_chromium
from bs4 import BeautifulSoup
from online.cases import RUNS, fitted, plain

from graphwright.cli import main

HOSTILE = "</svg></td>\"'><script>document.title='x'</script><img src=x>{{7*7}}\x1b[31m" + "long" * 20
STORED = RUNS / "format-1" / "model", RUNS / "format-1" / "tables"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["graphwright", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A run and its graph, in which a column, a class and every id are markup."""
    folder, tables = (
        tmp_path_factory.mktemp("hostile"),
        plain(lambda own, near: (own > 0).map({True: HOSTILE, False: "b"})),
    )
    nodes = tables["nodes"].rename(columns={"cause": HOSTILE})
    tables = {
        "nodes": nodes.assign(id=nodes["id"].astype(str) + HOSTILE),
        "edges": tables["edges"].astype(str) + HOSTILE,
    }
    fitted(tables, architecture={"layers": [{"operator": "sage_mean"}]}).model.save(folder / "run")
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return "explain", folder / "run", folder, "--node", f"3{HOSTILE}", "--outcome", HOSTILE


def test_explain_prints_a_short_table_or_json(run):
    code, table, _ = run("explain", *STORED, "--node", "ACC-00001")
    found = json.loads(run("explain", *STORED, "--node", "ACC-00001", "--json")[1])
    assert code == 0 and table.startswith(f"ACC-00001: {found['prediction']}\n") and len(table.splitlines()) <= 18
    assert found["features"][0]["name"] in table and found["neighbours"][0]["id"] in table
    code, _, error = run("explain", *STORED, "--node", "nobody")
    assert code == 2 and 'node "nobody" is not in the graph' in error


def test_users_text_stays_text_and_a_page_is_not_replaced_unasked(run, hostile, tmp_path):
    table = run(*hostile, "--out", tmp_path / "why.html")[1]
    assert "\x1b" not in table and table.count("<script>") >= 4
    found = json.loads(run(*hostile, "--json")[1])
    assert found["features"][0]["name"] == HOSTILE and found["neighbours"][0]["id"].endswith(HOSTILE)
    soup = BeautifulSoup((tmp_path / "why.html").read_text(encoding="utf-8"), "html.parser")
    assert HOSTILE in soup.h1.text and not soup.select("script, img, link, iframe, [src], [href]")
    assert len(soup.select("svg circle")) == 1 + len(found["neighbours"])
    assert "--overwrite" in run(*hostile, "--out", tmp_path / "why.html")[2]
    assert ".html file" in run(*hostile, "--out", tmp_path / "why.csv")[2]


@needs_chromium
def test_in_a_browser_the_page_fits_a_phone_and_runs_nothing(run, hostile, tmp_path):
    run(*hostile, "--out", tmp_path / "why.html")
    pages = laid_out([tmp_path / "why.html"], tmp_path)
    assert len(pages) == 2
    assert all(title.startswith("Graphwright: 3<") and excess <= 0 and height > 100 for title, excess, height in pages)


def test_serve_refuses_another_address_before_it_reads_anything(run, monkeypatch):
    monkeypatch.delenv("GRAPHWRIGHT_TOKEN", raising=False)
    code, _, error = run("serve", "no-such-run", "no-such-graph", "--host", "0.0.0.0")
    assert code == 2 and "GRAPHWRIGHT_TOKEN" in error


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C as a signal")
def test_serve_listens_on_loopback_until_ctrl_c():
    command = [sys.executable, "-m", "graphwright", "serve", *STORED, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stderr if line.startswith("Serving"))
            address = re.search(r"http://127\.0\.0\.1:\d+", line)[0]
            assert json.load(build_opener(ProxyHandler({})).open(f"{address}/health", timeout=60)) == {"status": "ok"}
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0 and not server.stderr.read()
