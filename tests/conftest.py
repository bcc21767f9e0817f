import os
import signal
from pathlib import Path

import pytest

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
