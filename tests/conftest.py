import pytest


@pytest.fixture
def eight_cores(monkeypatch):
    """Fits start as many threads as they would on such a machine."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("marginfit.runtime.threads._usable_cores", lambda: 8)
