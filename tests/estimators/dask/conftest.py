import os
from unittest import mock

import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def client():
    """Two worker processes on the loopback address."""
    options = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    # Dask leaves its workers' thread limits in this process's environment.
    with (
        mock.patch.dict(os.environ),
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **options) as cluster,
        Client(cluster) as connected,
    ):
        yield connected


@pytest.fixture
def memory_for(monkeypatch):
    """Sets the bytes of X that a fit may hold, so that small data takes the route of large."""

    def limit(n_bytes):
        for module in ("estimators.dask.inputs", "matrix.dask.partitions"):
            monkeypatch.setattr(f"marginfit.{module}.memory_for_blocks", lambda: n_bytes)

    return limit
