import pytest


@pytest.fixture
def patient(monkeypatch):
    """Time-outs are short here, and a run must not give up while all its sites wait for a kernel to compile."""
    monkeypatch.setattr("graphwright.federation.remote._PATIENCE", 300)
