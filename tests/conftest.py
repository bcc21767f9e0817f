import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from graphwright import Graph, TableOptions

# Test processes share the cores, and threads that spin for each other on a busy machine are slow. OpenMP reads this
# when it is loaded.
os.environ["OMP_WAIT_POLICY"] = "passive"
# Runs, and the processes that tests start, see two cores on any machine.
os.environ["NUMBA_NUM_THREADS"] = "2"


@pytest.fixture(autouse=True)
def _ctrl_c_raises():
    """A shell starts a background job with SIGINT ignored, and child processes would inherit that."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture(autouse=True)
def _no_gpu(monkeypatch):
    """Tests expect the CPU's exact results, also from ``--device auto``."""
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(autouse=True)
def _one_core():
    from graphwright.kernels.threads import cores

    with cores(1):
        yield


@pytest.fixture(autouse=True)
def _errors_in_trials_are_raised(monkeypatch):
    monkeypatch.setattr("graphwright.search.executors.base._SURVIVED", ())


@pytest.fixture
def real_data():
    """The folder that holds pyg/, npz/ and tables/."""
    if not os.environ.get("GRAPHWRIGHT_DATA"):
        pytest.skip("GRAPHWRIGHT_DATA is not set")
    return Path(os.environ["GRAPHWRIGHT_DATA"]).parent


@pytest.fixture
def read(tmp_path):
    """Load a graph from the text, or bytes, of its two files."""

    def read(nodes, edges="source,target\n", reading=None, **options):
        for name, content in (("nodes.csv", nodes), ("edges.csv", edges)):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Graph.load(tmp_path, options=TableOptions(**options), reading=reading)

    return read


@pytest.fixture
def table():
    """Make a graph without edges from feature columns."""

    def table(kinds=None, **columns):
        nodes = pd.DataFrame(columns)
        nodes.insert(0, "id", [f"n{row}" for row in range(len(nodes))])
        return Graph.from_tables(nodes, pd.DataFrame(columns=["source", "target"]), kinds=kinds)

    return table


@pytest.fixture
def shop():
    """Return the node and edge tables of a small graph: 24 nodes, 21 of them labelled, and 48 edges."""
    rows = np.arange(24)
    ids = np.array([f"n{row:02d}" for row in rows], object)
    labels = np.array(["red", "green", "blue"], object)[rows % 3]
    labels[-3:] = None
    nodes = pd.DataFrame({"id": ids, "size": rows + 0.25, "zone": ["east", "west"] * 12, "label": labels})
    edges = pd.DataFrame({"source": np.repeat(ids, 2), "target": ids[(np.repeat(rows, 2) + [1, 5] * 24) % 24]})
    return nodes, edges
