"""The manual's examples run, and its tables of settings are complete."""

import dataclasses
import re
import shlex
import sys
from pathlib import Path

import pytest

from graphwright.cli import main
from graphwright.data.synthetic import payment_network
from graphwright.federation.settings import FederationSettings
from graphwright.nn.operators import OPERATORS
from graphwright.search.methods import METHODS
from graphwright.search.settings import AutoHegSettings, AutoSettings, ControllerSettings
from graphwright.training.loop import Training

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/fitting.md", "docs/federation.md"])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["shop", "shop-next-week", "bank-a", "bank-b"]):
        (tmp_path / name).mkdir()
        for file, table in zip(("nodes.csv", "edges.csv"), payment_network(200, seed), strict=True):
            table.to_csv(tmp_path / name / file, index=False)
    text = re.sub(r"(time.limit.)\d+", r"\g<1>1", (ROOT / page).read_text())
    for line in re.findall(r"^graphwright .*", text, re.MULTILINE):
        monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
        with pytest.raises(SystemExit) as stop:
            main()
        assert stop.value.code == 0, line
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, {})
    assert list(tmp_path.rglob("predictions.csv"))


@pytest.mark.parametrize(
    ("page", "kinds", "names"),
    [
        ("methods", [AutoHegSettings, ControllerSettings, Training], [*METHODS, *OPERATORS]),
        ("auto", [AutoSettings], []),
        ("federation", [FederationSettings], []),
    ],
)
def test_every_setting_is_documented(page, kinds, names):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    names = [*names, *(field.name for kind in kinds for field in dataclasses.fields(kind))]
    assert [name for name in names if f"`{name}`" not in text] == []
