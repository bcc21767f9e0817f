"""The manual's examples run, its lists are complete, its links lead somewhere and its figures are the stored ones."""

import dataclasses
import html
import inspect
import json
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pandas as pd
import pytest
import typer.main
from browser import laid_out, needs_chromium
from bs4 import BeautifulSoup
from linked.data import shop

import graphwright
from benchmarks import plot, tables
from graphwright.cli import app, main
from graphwright.federation.settings import FederationSettings
from graphwright.nn.operators import OPERATORS
from graphwright.readers.synthetic import payment_network
from graphwright.readers.synthetic_payments import dated_payments
from graphwright.search.methods import METHODS
from graphwright.search.settings import AutoHegSettings, AutoSettings, ControllerSettings
from graphwright.training.config import TrainConfig

ROOT = Path(__file__).parent.parent


def example_tables(page, name, seed):
    if name == "bank" or page == "README.md":
        return dict(zip(("nodes", "edges", "labels"), dated_payments(300, 6, seed), strict=True))
    if name.startswith(("shop", "store")):
        tables, labels = shop(40, seed)
        return tables | {"labels": labels[["customer_id", "time", "label"]]}
    nodes, edges = payment_network(200, seed)
    return {"nodes": nodes.assign(income=nodes.index % 17), "edges": edges}


def run_command(line, monkeypatch):
    monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 0, line


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/fitting.md",
        "docs/targets.md",
        "docs/linked.md",
        "docs/after-training.md",
        "docs/federation.md",
        "docs/privacy.md",
        "docs/serving.md",
    ],
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = "accounts accounts-next-week bank bank-a bank-b north south store-a store-b bank-c shop"
    for seed, name in enumerate(folders.split()):
        (tmp_path / name).mkdir()
        for file, table in example_tables(page, name, seed).items():
            table.to_csv(tmp_path / name / f"{file}.csv", index=False)
    text = re.sub(r"(time.limit.)\d+", r"\g<1>1", (ROOT / page).read_text())
    for line in re.findall(r"^graphwright (?!warm-up|serve).*", text, re.MULTILINE):  # those have their own tests
        run_command(line, monkeypatch)
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, {})
    assert list(tmp_path.rglob("predictions.csv"))
    if page == "docs/serving.md":
        assert "ACC-00017" in (tmp_path / "why.html").read_text(encoding="utf-8")


class Terminal:
    """Runs the tutorial's shell commands, with the server on a free port."""

    def __init__(self, monkeypatch, stack):
        self.monkeypatch, self.stack, self.answers = monkeypatch, stack, []

    def run(self, line):
        match shlex.split(line):
            case ["python", script, *arguments]:
                self.monkeypatch.setattr(sys, "argv", [script, *arguments])
                runpy.run_path(str(ROOT / script), run_name="__main__")
            case ["cd", folder]:
                self.monkeypatch.chdir(folder)
            case ["graphwright", "serve", *arguments, "--port", "8000"]:
                command = [sys.executable, "-m", "graphwright", "serve", *arguments, "--port", "0"]
                server = self.stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
                self.stack.callback(server.terminate)
                said = next(said for said in server.stderr if said.startswith("Serving"))
                self.port = re.search(r"127\.0\.0\.1(:\d+)", said)[1]
            case ["curl", "-H", header, "-d", body, address]:
                request = Request(address.replace(":8000", self.port), body.encode(), dict([header.split(": ")]))
                with build_opener(ProxyHandler({})).open(request, timeout=60) as answer:
                    sys.stdout.write(content := answer.read().decode())
                self.answers.append(json.loads(content))
            case _:
                run_command(line, self.monkeypatch)


def without_scores(text):
    return " ".join(re.sub(r"[+-]?\d+\.\d+", "#", text).split())


def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = re.sub(r'(trials(=|": ))10', r"\g<1>2", (ROOT / "docs" / "tutorial.md").read_text())
    needs_all_trials = re.compile(r" +(Method|Model|\d+%|tickets:|tickets by) |C-\d+ 2025")
    names, printed = {}, ""
    with ExitStack() as stack:
        terminal = Terminal(monkeypatch, stack)
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            if language == "sh":
                for line in block.splitlines():
                    terminal.run(line)
            elif language == "python":
                exec(block, names)
            elif language:
                shown = [without_scores(line) for line in block.splitlines() if not needs_all_trials.match(line)]
                assert [line for line in shown if line not in printed] == []
            else:
                files = "".join(f"{path.name}\n{path.read_text()}" for path in Path("shop").iterdir())
                assert [row for row in re.split(r"\s{2,}|\n", block) if row not in files] == []
            printed = without_scores("".join(capsys.readouterr()))

    leaking, honest = (json.loads(Path(run, "result.json").read_text()) for run in ("first", "run"))
    assert leaking["scores"]["test"]["average_precision"] > 0.99 and not honest["warnings"]
    assert 0.4 < honest["scores"]["test"]["average_precision"] < 0.55 and 0.4 < names["later_score"] < 0.55
    predicted, explained = terminal.answers
    january = pd.read_csv("january.csv", index_col="id")["probability_leaves"]
    assert predicted["predictions"][0]["probabilities"]["leaves"] == pytest.approx(january["C-0412"], abs=1e-5)
    assert "topic = delivery" in explained["features"][0]["name"]


def test_the_readmes_files_load_as_printed(tmp_path):
    _, *lines = re.search(r"```\n(bank/nodes.csv.*?)\n```", (ROOT / "README.md").read_text(), re.DOTALL)[1].splitlines()
    for name, rows in zip(("nodes", "edges", "labels"), zip(*map(str.split, lines), strict=True), strict=True):
        (tmp_path / f"{name}.csv").write_text("\n".join(rows))
    graph = graphwright.Graph.load(tmp_path, options=graphwright.TableOptions(time="time"))
    assert graph.classes == ("fraud", "honest") and graph.n_edges == len(graph.timed_labels) == 3


@pytest.mark.parametrize(
    ("page", "kinds", "names"),
    [
        ("methods", [AutoHegSettings, ControllerSettings, TrainConfig], [*METHODS, *OPERATORS]),
        ("auto", [AutoSettings], []),
        ("federation", [FederationSettings], []),
    ],
)
def test_every_setting_is_documented(page, kinds, names):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    names = [*names, *(field.name for kind in kinds for field in dataclasses.fields(kind))]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_reference_names_every_command_flag_member_and_keyword():
    text = (ROOT / "docs" / "reference.md").read_text()
    commands = typer.main.get_command(app).commands
    names = {x for command in commands.values() for option in command.params for x in option.opts if x[0] == "-"}
    for kind in (
        graphwright.Graph,
        graphwright.NodeClassifier,
        graphwright.NodeRegressor,
        graphwright.FederatedClassifier,
    ):
        names |= {name for name in dir(kind) if not name.startswith("_")} | set(inspect.signature(kind).parameters)
    names |= {*commands, *graphwright.__all__, *inspect.signature(graphwright.TableOptions).parameters}
    assert [name for name in sorted(names) if not re.search(rf"[` ]{name}[` (]", text)] == []


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda page: page.name)
def test_the_tables_are_those_of_the_results_files(page):
    assert tables.filled(page.read_text()) == page.read_text(), "run python -m benchmarks.tables"


def test_the_plot_is_that_of_the_results_files():
    drawn = re.search(r"<dc:description>(.*)</dc:description>", plot.PATH.read_text("utf-8"))[1]
    assert html.unescape(drawn) == plot.description(), "run python -m benchmarks.plot"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", folder], cwd=ROOT, check=True)
    return folder


def test_the_site_loads_only_its_own_files_and_documents_every_public_name(site):
    pages = {path.name: BeautifulSoup(path.read_text("utf-8"), "html.parser") for path in site.glob("*.html")}
    del pages["404.html"]  # which a server shows at any depth, so its paths start from the root
    loaded = {x.get("src") or x["href"] for page in pages.values() for x in page.select("[src], link[href]")}
    assert loaded and [path for path in loaded if not (site / path).is_file()] == []
    assert not any(re.search(r"url\(['\"]?(https?:)?//", path.read_text("utf-8")) for path in site.rglob("*.css"))

    documented = {heading["id"].rpartition(".")[2] for heading in pages["python.html"].select(".doc-heading")}
    kinds = graphwright.Graph, graphwright.NodeClassifier, graphwright.NodeRegressor, graphwright.FederatedClassifier
    methods = {name for kind in kinds for name, _ in inspect.getmembers(kind, callable) if not name.startswith("_")}
    assert {*graphwright.__all__, *methods} - documented == set()


@needs_chromium
def test_the_sites_pages_fit_a_phone_and_a_desktop(site, tmp_path):
    pages = laid_out([site / f"{name}.html" for name in ("index", "tutorial", "reference", "python")], tmp_path, "h1")
    assert [(title, excess) for title, excess, height in pages if excess > 0 or not height] == []
