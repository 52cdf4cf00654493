import logging
import time

import pytest
from distributed import Client, LocalCluster


def _cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
    }
    return LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=None, **options)


@pytest.fixture(scope="package")
def cluster():
    with _cluster() as running, Client(running, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(cluster):
    """Two worker processes. Every test must leave the scheduler without a task of ours."""
    cluster.wait_for_workers(2, timeout=60)
    yield cluster
    deadline = time.monotonic() + 15
    while left := [key for key in cluster.cluster.scheduler.tasks.copy() if "sagafit" in str(key)]:
        assert time.monotonic() < deadline, left
        time.sleep(0.05)
