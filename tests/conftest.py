import os
from pathlib import Path

import pytest

from graphwright.kernels.blocks import cores


@pytest.fixture(autouse=True)
def _one_core(monkeypatch):
    """Test processes share the cores, and threads that wait for each other on a busy machine are slow."""
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    with cores(1):
        yield


@pytest.fixture
def real_data():
    """The folder that holds pyg/, npz/ and tables/."""
    if not os.environ.get("GRAPHWRIGHT_DATA"):
        pytest.skip("GRAPHWRIGHT_DATA is not set")
    return Path(os.environ["GRAPHWRIGHT_DATA"]).parent
