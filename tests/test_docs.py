"""The manual's examples run, its lists are complete, its links lead somewhere and its figures are the stored ones."""

import dataclasses
import inspect
import re
import shlex
import sys
from pathlib import Path

import pytest
import typer.main
from linked.data import shop

import graphwright
from benchmarks import tables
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
    if page == "README.md":
        return dict(zip(("nodes", "edges", "labels"), dated_payments(300, 6, seed), strict=True))
    if page == "docs/linked.md" or name.startswith("store"):
        tables, labels = shop(40, seed)
        return tables | {"labels": labels[["customer_id", "time", "label"]]}
    nodes, edges = payment_network(200, seed)
    return {"nodes": nodes.assign(income=nodes.index % 17), "edges": edges}


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/fitting.md",
        "docs/targets.md",
        "docs/linked.md",
        "docs/after-training.md",
        "docs/federation.md",
    ],
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(
        ["shop", "shop-next-week", "bank", "bank-a", "bank-b", "north", "south", "store-a", "store-b"]
    ):
        (tmp_path / name).mkdir()
        for file, table in example_tables(page, name, seed).items():
            table.to_csv(tmp_path / name / f"{file}.csv", index=False)
    text = re.sub(r"(time.limit.)\d+", r"\g<1>1", (ROOT / page).read_text())
    for line in re.findall(r"^graphwright .*", text, re.MULTILINE):
        monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
        with pytest.raises(SystemExit) as stop:
            main()
        assert stop.value.code == 0, line
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, {})
    assert list(tmp_path.rglob("predictions.csv"))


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
