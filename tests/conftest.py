import os
from pathlib import Path

import pytest

# Test processes share the cores, and threads that spin for each other on a busy machine are slow. OpenMP reads this
# when it is loaded.
os.environ["OMP_WAIT_POLICY"] = "passive"


@pytest.fixture(autouse=True)
def _one_core():
    from graphwright.kernels.blocks import cores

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
