import sys

import pytest
from builders import write

from graphwright.cli import main
from graphwright.readers.synthetic import payment_network


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds a graph named `bank`. Return its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "bank", *payment_network(300))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["graphwright", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
