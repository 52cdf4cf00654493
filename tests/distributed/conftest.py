import logging

import pytest
from distributed import Client, LocalCluster
from waiting import wait_for_restarts, wait_until


def _cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
    }
    return LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=None, **options)


@pytest.fixture(scope="module")
def cluster():
    with _cluster() as running, Client(running, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(cluster):
    """Two worker processes. Every test must leave the scheduler without a task of ours."""

    def left():
        return [key for key in cluster.cluster.scheduler.tasks.copy() if "sagafit" in str(key)]

    wait_for_restarts(cluster)
    yield cluster
    wait_until(lambda: not left(), 15, left)
